"""Answers a POST with its path and its body, on the port in the first argument."""

import sys
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingTCPServer


class Echo(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = self.path.encode() + b" " + self.rfile.read(int(self.headers["Content-Length"]))
        with Path("served").open("a") as served:
            served.write("x")
        self.send_response(201)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        pass


ThreadingTCPServer(("0.0.0.0", int(sys.argv[1])), Echo).serve_forever()

"""The toolbox that the wheel carries."""

import asyncio
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any

import pytest

from sandplug import DeniedError, Host, Policy, UsageError


class Page(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"reached")


@pytest.fixture
def address() -> Iterator[str]:
    with HTTPServer(("127.0.0.1", 0), Page) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


def test_its_rules_are_those_of_each_call(address: str) -> None:
    host = Host()

    def fetch(**rules: Any) -> object:
        with host.toolbox(**rules) as box:
            return box.call("exec", {"command": f"curl -sf http://{address}"})["stdout"]

    assert fetch(allow=[address]) == "reached"
    assert fetch() == ""
    assert fetch(allow=(address,), deny=["127.0.0.1"]) == ""


def test_it_takes_what_start_takes() -> None:
    async def read_lent() -> object:
        host = Host()
        async with await host.acreate_sandbox() as sandbox:
            await sandbox.awrite("note", "lent")
            async with await host.atoolbox(lend={"workspace": sandbox}) as box:
                return (await box.acall("exec", {"command": "cat note"}))["stdout"]

    assert asyncio.run(read_lent()) == "lent"
    with Host().toolbox(Policy("version = 1")) as box, pytest.raises(DeniedError):
        box.call("exec", {"command": "true"})


def test_it_is_recorded_in_a_new_file(tmp_path: Path) -> None:
    file = tmp_path / "run.recording"
    with Host().toolbox(record=file, max_recording_size=1 << 20) as box:
        box.call("exec", {"command": "echo told $((6 * 7))"})
    assert b"told 42" in file.read_bytes()
    with pytest.raises(UsageError, match="exists"):
        Host().toolbox(record=file)


def test_unfit_options_are_refused() -> None:
    toolbox: Any = Host().toolbox
    with pytest.raises(UsageError, match="not a network rule"):
        toolbox(allow=["not a host"])
    with pytest.raises(UsageError):
        toolbox(allow="pypi.org")
    with pytest.raises(UsageError, match="NAME:TAG"):
        toolbox(image="Not An Image")
    with pytest.raises(TypeError, match="deny"):
        toolbox(Policy("version = 1"), deny=["pypi.org"])
    with pytest.raises(TypeError, match="network"):
        toolbox(network=["pypi.org"])

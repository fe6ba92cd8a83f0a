"""A socket that speaks only HTTP, by sending each request over `wasi:http`.

Every client that is written in Python ends in a socket, so all of them work as they are.
"""

import errno
import io
import re
import socket
from contextlib import AbstractContextManager
from http import HTTPStatus
from typing import Any

from sandplug_guest import http
from sandplug_guest._errors import SandplugError, TimedOutError

_REQUEST_START = re.compile(rb"[A-Z]+ [/*]")
# These describe one connection, which is the host's.
_HOP_HEADERS = {"connection", "host", "keep-alive", "te", "transfer-encoding", "content-length"}
_PHRASES = {status.value: status.phrase for status in HTTPStatus}
_ONLY_HTTP = "a plugin's sockets carry only HTTP/1 requests; run other clients in a sandbox"


class RequestError(OSError):
    """What a client expects of a socket. However it is wrapped, the tool fails with its cause."""


class RequestTimeoutError(RequestError, TimeoutError):
    pass


class Socket(AbstractContextManager["Socket"]):
    def __init__(self, family: int = -1, type: int = -1, *_: object, **__: object) -> None:
        if type not in (-1, socket.SOCK_STREAM):
            raise OSError(errno.ENOTSUP, _ONLY_HTTP)
        self.family, self.is_secure = family, False
        self._address: tuple[str, int] = ("", 0)
        self._timeout = socket.getdefaulttimeout()
        self._request = bytearray()
        self._answer: io.BufferedReader | None = None

    def connect(self, address: tuple[Any, ...]) -> None:
        self._address = (address[0], address[1])

    def getpeername(self) -> tuple[str, int]:
        return self._address

    def settimeout(self, seconds: float | None) -> None:
        self._timeout = seconds

    def gettimeout(self) -> float | None:
        return self._timeout

    def setsockopt(self, *_: object) -> None:
        """They tune a connection that does not exist."""

    def send(self, data: bytes) -> int:
        if not self._request and not _REQUEST_START.match(data):
            raise OSError(errno.ENOTSUP, _ONLY_HTTP)
        self._request += data
        return memoryview(data).nbytes

    sendall = send

    def makefile(self, *_: object, **__: object) -> io.BufferedReader:
        """It outlives the socket, as a real one does."""
        return io.BufferedReader(_Answer(self._exchange))

    def recv(self, size: int) -> bytes:
        self._answer = self._answer or self.makefile()
        return self._answer.read1(size)

    def shutdown(self, _: int) -> None:
        self.close()

    def close(self, *_: object) -> None:
        if self._answer:
            self._answer.close()

    __exit__ = close

    def __getattr__(self, name: str) -> Any:  # noqa: ANN401
        if name in {"accept", "bind", "connect_ex", "fileno", "listen", "sendto", "setblocking"}:
            raise OSError(errno.ENOTSUP, _ONLY_HTTP)
        raise AttributeError(name)

    def _exchange(self) -> http.Response:
        if not self._request:
            raise OSError(errno.ENOTSUP, _ONLY_HTTP)
        method, path, headers, body = _parse(io.BytesIO(self._request))
        host, port = self._address
        scheme = "https" if self.is_secure else "http"
        url = f"{scheme}://{f'[{host}]' if ':' in host else host}:{port}{path}"
        return http.request(method, url, headers=headers, data=body, timeout=self._timeout)


def _parse(request: io.BytesIO) -> tuple[str, str, dict[str, str], bytes]:
    method, path, _ = request.readline().decode("latin-1").split(" ")
    headers: dict[str, str] = {}
    while line := request.readline().decode("latin-1").strip():
        name, _, value = line.partition(":")
        earlier = f"{headers[name.lower()]}, " if name.lower() in headers else ""
        headers[name.lower()] = earlier + value.strip()
    chunks = []
    while "transfer-encoding" in headers and (size := int(request.readline(), 16)):
        chunks.append(request.read(size + 2)[:size])
    body = b"".join(chunks) if "transfer-encoding" in headers else request.read()
    return method, path, {it: headers[it] for it in headers if it not in _HOP_HEADERS}, body


class _Answer(io.RawIOBase):
    """The response as HTTP/1.1. The request goes at the first read, when it is surely whole."""

    def __init__(self, exchange: Any) -> None:  # noqa: ANN401
        self._exchange, self._head = exchange, io.BytesIO()
        self._response: http.Response | None = None

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:  # noqa: ANN401
        try:
            if not self._response:
                self._response = self._exchange()
                self._head = io.BytesIO(_head_of(self._response))
            return self._head.readinto(buffer) or self._response.readinto1(buffer)
        except SandplugError as error:
            kind = RequestTimeoutError if isinstance(error, TimedOutError) else RequestError
            raise kind(f"{error.code}: {error}") from error

    def close(self) -> None:
        if self._response:
            self._response.close()
        super().close()


def _head_of(response: http.Response) -> bytes:
    status = f"HTTP/1.1 {response.status} {_PHRASES.get(response.status, '')}".encode()
    fields = [name.encode() + b": " + value for name, value in response.raw_headers]
    return b"\r\n".join([status, *fields, b"connection: close", b"", b""])


def _getaddrinfo(host: str | bytes, port: int, *_: object, **__: object) -> list[tuple[Any, ...]]:
    """The host looks the name up, once the policy has allowed it."""
    name = host.decode() if isinstance(host, bytes) else host
    return [(socket.AF_INET, socket.SOCK_STREAM, 0, "", (name, port))]


def _no_lookup(*_: object) -> None:
    raise socket.gaierror(errno.ENOTSUP, _ONLY_HTTP)


def install() -> None:
    lookups = ("gethostbyaddr", "gethostbyname", "gethostbyname_ex", "getnameinfo")
    vars(socket).update(dict.fromkeys(lookups, _no_lookup), socket=Socket, getaddrinfo=_getaddrinfo)
    for name, value in {"TCP_NODELAY": 1, "SOL_TCP": 6, "SO_KEEPALIVE": 9}.items():
        vars(socket).setdefault(name, value)

"""The plugin's own HTTP requests, over `wasi:http`. Needs `http`.

The host adds the secrets that are bound to a server. No redirect is followed, and any status is a
response. `urllib`, `requests` and `httpx` go through this too.
"""

import io
import json
import weakref
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import quote, urlsplit

from componentize_py_types import Err, Ok
from wit_world.imports import http, outgoing_handler, streams, types

from ._errors import InvalidError, SandplugError
from ._host import CHUNK_BYTES, Data, binary, error_of, host_call, millis, pairs, text
from ._values import encode

__all__ = ["Response", "get", "post", "request"]

# The most that WASI writes at once.
_WRITE_BYTES = 4096


class Response(io.BufferedReader):
    """A response, whose body comes as it is read: whole, by the piece or by the line.

    Attributes:
        status: Such as 200.
        headers: With their names in lower case. Repeated ones are joined by commas.
        raw_headers: The same, each as it came.
    """

    def __init__(self, response: types.IncomingResponse) -> None:
        self.status = response.status()
        self.headers: dict[str, str] = {}
        with response, response.headers() as fields:
            self.raw_headers: list[tuple[str, bytes]] = fields.entries()
            for name, value in self.raw_headers:
                earlier = f"{self.headers[name]}, " if name in self.headers else ""
                self.headers[name] = earlier + value.decode(errors="replace")
            body = response.consume()
        super().__init__(_Body(body))

    def text(self) -> str:
        """The rest of the body, with U+FFFD for what is not UTF-8."""
        return self.read().decode(errors="replace")

    def json(self) -> Any:  # noqa: ANN401
        """The rest of the body as JSON. What is not fails as `http.not-json`."""
        try:
            return json.loads(self.read())
        except ValueError as error:
            raise SandplugError("http.not-json", f"the response is not JSON: {error}") from None


class _Body(io.RawIOBase):
    def __init__(self, body: types.IncomingBody) -> None:
        self._stream = body.stream()
        # This keeps both from the collector, which would drop them in any order.
        self._release = weakref.finalize(self, _drop_in_order, self._stream, body)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:  # noqa: ANN401
        chunk = b""
        while len(buffer) and not chunk and self._release.alive:
            try:
                chunk = self._stream.blocking_read(min(len(buffer), CHUNK_BYTES))
            except Err as error:
                if not isinstance(error.value, streams.StreamError_Closed):
                    raise _failure() from None
                # At once, since the traceback can keep this frame until the next collection.
                self._release()
        buffer[: len(chunk)] = chunk
        return len(chunk)

    def close(self) -> None:
        self._release()
        super().close()


def _drop_in_order(stream: streams.InputStream, body: types.IncomingBody) -> None:
    """The host traps if a body goes before its stream."""
    stream.__exit__(None, None, None)
    body.__exit__(None, None, None)


@host_call
def request(
    method: str,
    url: str,
    *,
    headers: Mapping[str, str] | None = None,
    data: Data | None = None,
    json: object = None,
    timeout: float | None = None,
) -> Response:
    """Sends a request, and returns at the head of its response.

    Args:
        method: Such as `GET`.
        url: The whole URL.
        headers: Its headers, such as those of a `PortUrl`.
        data: The body.
        json: The body, as anything that a tool could return.
        timeout: Seconds for which the server may be silent. Default: any.
    """
    if data is not None and json is not None:
        raise ValueError("give `data` or `json`, not both")
    fields = {name.lower(): value for name, value in pairs(headers)}
    if json is not None:
        data = encode(json)
        fields.setdefault("content-type", "application/json")
    content = binary(data or b"")
    if content or method not in ("GET", "HEAD"):
        fields["content-length"] = str(len(content))

    outgoing, options = _head(text(method), text(url), fields), types.RequestOptions()
    if timeout is not None:
        options.set_first_byte_timeout(millis(timeout) * 1_000_000)
        options.set_between_bytes_timeout(millis(timeout) * 1_000_000)
    body = outgoing.body()
    try:
        pending = outgoing_handler.handle(outgoing, options)
    except Err:
        raise _failure() from None
    # If the body is not taken, the response or its absence says why.
    with suppress(Err), body.write() as stream:
        for start in range(0, len(content), _WRITE_BYTES):
            stream.blocking_write_and_flush(content[start : start + _WRITE_BYTES])
    with suppress(Err):
        types.OutgoingBody.finish(body, None)
    with pending, pending.subscribe() as ready:
        ready.block()
        match pending.get():
            case Ok(Ok(response)):
                return Response(response)
    raise _failure()


def get(url: str, **options: Any) -> Response:  # noqa: ANN401
    """A `request` with the method `GET`."""
    return request("GET", url, **options)


def post(url: str, **options: Any) -> Response:  # noqa: ANN401
    """A `request` with the method `POST`."""
    return request("POST", url, **options)


def _head(method: str, url: str, fields: Mapping[str, str]) -> types.OutgoingRequest:
    entries = [(name, value.encode()) for name, value in fields.items()]
    parts = urlsplit(url)
    path = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
    schemes = {"http": types.Scheme_Http(), "https": types.Scheme_Https()}
    if parts.scheme not in schemes or not parts.netloc:
        raise InvalidError("http.url", "give a whole URL, such as https://example.com/")
    problem = ("http.header", "a header is malformed, or only the host may set it")
    with suppress(Err):
        outgoing = types.OutgoingRequest(types.Fields.from_list(entries))
        problem = ("http.method", "the HTTP method is not valid")
        outgoing.set_method(types.Method_Other(method))
        problem = ("http.url", "the URL is malformed, or too long")
        outgoing.set_scheme(schemes[parts.scheme])  # type: ignore[arg-type]
        outgoing.set_authority(parts.netloc)
        outgoing.set_path_with_query(quote(path, safe="%/?:@!$&'()*+,;=[]"))
        return outgoing
    raise InvalidError(*problem)


def _failure() -> SandplugError:
    """The host says more than WASI's code can."""
    failure = http.take_failure()
    return error_of(failure) if failure else SandplugError("http.failed", "the request failed")

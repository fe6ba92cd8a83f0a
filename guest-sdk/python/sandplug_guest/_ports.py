"""Reaching the servers in a sandbox."""

from dataclasses import dataclass, field

from wit_world.imports import ports, sandboxes

from ._host import MAX_U16, host_call, millis, unsigned


@dataclass(frozen=True)
class PortUrl:
    """The way to a port.

    Attributes:
        url: The scheme, host and port, with no slash at the end.
        headers: What every request must carry. For a private port, they hold its token.
    """

    url: str
    headers: dict[str, str] = field(repr=False)


class Ports:
    """A sandbox's TCP ports. Needs `ports`."""

    def __init__(self, sandbox: sandboxes.Sandbox) -> None:
        self._sandbox = sandbox

    @host_call
    def list(self) -> list[int]:
        """Those that its programs listen on, in order."""
        return ports.list_ports(self._sandbox)

    @host_call
    def wait(self, port: int, timeout: float | None = None) -> bool:
        """Waits until a program listens on `port`. Returns false after `timeout` seconds."""
        return ports.wait_for_port(self._sandbox, unsigned(port, MAX_U16), millis(timeout))

    @host_call
    def url(self, port: int) -> PortUrl:
        """Where HTTP and WebSocket requests reach a port, whether or not it listens yet."""
        way = ports.url_of(self._sandbox, unsigned(port, MAX_U16))
        return PortUrl(way.url, dict(way.headers))

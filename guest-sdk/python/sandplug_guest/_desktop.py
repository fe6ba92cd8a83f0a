"""A sandbox's screen, mouse and keyboard."""

from collections.abc import Iterable

from wit_world.imports import desktop, sandboxes
from wit_world.imports.desktop import Window as Window

from ._host import host_call, signed, text, texts, unsigned
from ._ports import PortUrl


class Desktop:
    """Must be started first. Places are pixels from the top left."""

    def __init__(self, sandbox: sandboxes.Sandbox) -> None:
        self._sandbox = sandbox

    @host_call
    def start(self, width: int = 1024, height: int = 768) -> None:
        """Starts it, and returns once it takes input. One that runs must have this size."""
        desktop.start(self._sandbox, unsigned(width), unsigned(height))

    @host_call
    def stop(self) -> None:
        """Ends it, with its windows."""
        desktop.stop(self._sandbox)

    @host_call
    def screenshot(self) -> bytes:
        """The whole screen, as a PNG."""
        return desktop.screenshot(self._sandbox)

    @host_call
    def move_mouse(self, x: int, y: int) -> None:
        """Moves the pointer."""
        desktop.move_mouse(self._sandbox, unsigned(x), unsigned(y))

    @host_call
    def click(self, x: int, y: int, button: str = "left") -> None:
        """Clicks the `left`, `middle` or `right` button there."""
        desktop.click(self._sandbox, unsigned(x), unsigned(y), text(button))

    @host_call
    def double_click(self, x: int, y: int) -> None:
        """Clicks the left button there twice."""
        desktop.double_click(self._sandbox, unsigned(x), unsigned(y))

    @host_call
    def hold(self, button: str = "left") -> None:
        """Presses a button where the pointer is."""
        desktop.hold(self._sandbox, text(button))

    @host_call
    def release(self, button: str = "left") -> None:
        """Lets it go."""
        desktop.release(self._sandbox, text(button))

    @host_call
    def drag(self, x: int, y: int, to_x: int, to_y: int) -> None:
        """Drags with the left button."""
        desktop.drag(self._sandbox, unsigned(x), unsigned(y), unsigned(to_x), unsigned(to_y))

    @host_call
    def scroll(self, x: int, y: int, steps: int) -> None:
        """Turns the wheel there by up to 1,000 steps: down, or if negative up."""
        desktop.scroll(self._sandbox, unsigned(x), unsigned(y), signed(steps))

    @host_call
    def type_text(self, content: str) -> None:
        """Types up to 64 KiB."""
        desktop.type_text(self._sandbox, text(content))

    @host_call
    def press(self, keys: str) -> None:
        """Presses a key or a chord, such as `enter` or `ctrl+shift+t`."""
        desktop.press(self._sandbox, text(keys))

    @host_call
    def launch(self, argv: Iterable[str]) -> None:
        """Starts a program on it, and returns at once."""
        desktop.launch(self._sandbox, texts(argv))

    @host_call
    def stop_stream(self) -> None:
        """Stops serving it to browsers."""
        desktop.stop_stream(self._sandbox)

    @host_call
    def start_stream(self) -> PortUrl:
        """Serves it to browsers, at a URL that holds a password. Needs `ports`."""
        way = desktop.start_stream(self._sandbox)
        return PortUrl(way.url, dict(way.headers))

    @host_call
    def size(self) -> tuple[int, int] | None:
        """The width and height of its screen, if it is running."""
        size = desktop.size(self._sandbox)
        return None if size is None else (size.x, size.y)

    @host_call
    def pointer(self) -> tuple[int, int]:
        """Where the pointer is."""
        place = desktop.pointer(self._sandbox)
        return place.x, place.y

    @host_call
    def windows(self) -> list[Window]:
        """Its windows that have a title."""
        return desktop.windows(self._sandbox)

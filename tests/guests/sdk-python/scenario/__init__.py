"""A tool for each part of the SDK, with plain JSON results."""

from collections.abc import Callable

from sandplug_guest import SandplugError

Json = dict[str, object]


def code(action: Callable[[], object]) -> str | None:
    """The code that an action fails with."""
    try:
        action()
    except SandplugError as error:
        return error.code
    return None

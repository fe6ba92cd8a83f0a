"""The frameworks that are installed only on request."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def require(extra: str) -> Iterator[None]:
    """Around the imports of a framework, so that a failure names the command that installs it."""
    try:
        yield
    except ImportError as error:
        fix = f'run `pip install "sandplug[{extra}]"`, or add `[{extra}]` to the path of its wheel'
        raise ImportError(f"{error}; {fix}", name=error.name) from error

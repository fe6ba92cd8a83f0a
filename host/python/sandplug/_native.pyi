from collections.abc import Callable
from typing import NoReturn

_Event = tuple[str, str, Handle | None, list[bytes]]

class Handle:
    def cancel(self) -> None: ...
    def answer(self, json: str) -> None: ...

class Bridge:
    def make(self, request: str, listener: Callable[[_Event], object]) -> _Event: ...
    def begin(
        self,
        request: str,
        handles: list[Handle],
        content: bytes | None,
        listener: Callable[[_Event], object],
    ) -> Handle: ...
    def shut_down(self) -> None: ...

def run_command(arguments: list[str], own_command: list[str]) -> NoReturn: ...

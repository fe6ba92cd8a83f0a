"""Commands that outlast a call of the SDK's shell tool."""

import asyncio
import codecs
from contextlib import suppress

from agents.sandbox.session.pty_types import PtyExecUpdate, truncate_text_by_tokens

from .. import CommandResult, Process, ProviderError
from .._reopen import is_gone

_MAX_UPDATE = 8 << 20


def exit_code(ran: CommandResult) -> int:
    """As a shell reports it."""
    return 128 + (ran.signal or 0) if ran.exit_code is None else ran.exit_code


class RunningCommand:
    """A process whose output is collected for a while at a time."""

    def __init__(self, id: int, process: Process, *, tty: bool) -> None:
        self.id = id
        self._process = process
        self._tty = tty
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._collecting = asyncio.Lock()
        # A read outlasts the wait for it, so that no output is lost between updates.
        self._reading = asyncio.create_task(process.aread())

    async def write(self, text: str) -> None:
        if not self._tty:
            # The SDK's tool knows this error by its words.
            raise RuntimeError("stdin is not available for this process")
        try:
            await self._process.awrite(text.encode())
        except ProviderError as error:
            # If it has ended, the update that follows says how.
            if error.code not in ("process.stdin-closed", "process.not-found"):
                raise

    async def update(self, wait_millis: int, max_tokens: int | None) -> PtyExecUpdate:
        """The output until the process ends, the time is up, or there is much of it."""
        output, code = bytearray(), None
        async with self._collecting:
            with suppress(TimeoutError):
                async with asyncio.timeout(wait_millis / 1000):
                    while len(output) < _MAX_UPDATE and (
                        chunk := await asyncio.shield(self._reading)
                    ):
                        output += chunk.data
                        self._reading = asyncio.create_task(self._process.aread())
            if self._reading.done() and self._reading.result() is None:
                code = exit_code(await self._process.await_())
            text = self._decoder.decode(output, final=code is not None)
        text, tokens = truncate_text_by_tokens(text, max_tokens)
        return PtyExecUpdate(self.id if code is None else None, text.encode(), code, tokens)

    async def kill(self) -> None:
        try:
            await self._process.akill()
        except ProviderError as error:
            if not is_gone(error):
                raise
        finally:
            self._reading.cancel()
            await asyncio.gather(self._reading, return_exceptions=True)

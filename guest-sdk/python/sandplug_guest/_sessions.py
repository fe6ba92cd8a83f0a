"""Shell sessions: scripts that share a working folder, variables and functions."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Literal, Self, Unpack, cast, overload

from wit_world.imports import sandboxes, sessions

from ._commands import CommandOptions, Commands, RunOptions
from ._errors import GoneError
from ._host import Path, host_call, known, pairs, text
from ._output import CommandResult
from ._process import OnText, Process


class Session:
    """A bash that runs one script at a time. It lasts until `close` or the end of a `with` block.

    It lasts through a pause. A stop may end it, and so may `exit` or a script that is killed.
    Scripts then fail as `session.not-found`.

    Attributes:
        session_id: An opaque id, for `connect`.
    """

    def __init__(self, sandbox: sandboxes.Sandbox, session_id: str) -> None:
        self.session_id = session_id
        self._sandbox = sandbox

    @overload
    def run(
        self, script: str, *, background: Literal[True], **options: Unpack[RunOptions]
    ) -> Process: ...

    @overload
    def run(
        self,
        script: str,
        *,
        background: Literal[False] = False,
        on_stdout: OnText | None = None,
        on_stderr: OnText | None = None,
        **options: Unpack[RunOptions],
    ) -> CommandResult: ...

    @host_call
    def run(
        self,
        script: str,
        *,
        background: bool = False,
        on_stdout: OnText | None = None,
        on_stderr: OnText | None = None,
        **options: Unpack[RunOptions],
    ) -> CommandResult | Process:
        """Like `Commands.run`, for a script that runs after those that came before it."""
        known(options, RunOptions.__optional_keys__)
        commands = Commands(self._sandbox, self.session_id)
        settings = cast(CommandOptions, options)
        return commands._run(text(script), settings, background, on_stdout, on_stderr)

    @host_call
    def close(self) -> None:
        """Ends it, and kills its running scripts. Succeeds if it has ended."""
        sessions.close_session(self._sandbox, self.session_id)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(GoneError):  # It ended with its sandbox.
            self.close()


class Sessions:
    """A sandbox's shell sessions. Needs `processes`."""

    def __init__(self, sandbox: sandboxes.Sandbox) -> None:
        self._sandbox = sandbox

    @host_call
    def create(self, *, cwd: Path | None = None, envs: Mapping[str, str] | None = None) -> Session:
        """Opens one in `cwd`, by default `/home/user`, with `envs` over the sandbox's own."""
        options = sessions.SessionOptions()
        if cwd is not None:
            options.set_cwd(text(cwd))
        for name, value in pairs(envs):
            options.set_env(name, value)
        return Session(self._sandbox, sessions.open_session(self._sandbox, options))

    def connect(self, session_id: str) -> Session:
        """One that was opened earlier. Its first script shows whether it is still open."""
        return Session(self._sandbox, text(session_id))

"""Starting commands and terminals."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal, NamedTuple, TypedDict, Unpack, overload

from wit_world.imports import processes, sandboxes, terminals

from ._host import (
    CHUNK_BYTES,
    MAX_U16,
    Data,
    Path,
    binary,
    host_call,
    known,
    millis,
    pairs,
    text,
    texts,
    unsigned,
)
from ._output import CommandResult
from ._process import OnText, Process, Terminal, result_of

Command = str | Sequence[Path]


class RunOptions(TypedDict, total=False):
    """The keyword options that a script in a session takes too. `None` is the default.

    Attributes:
        timeout: Seconds until it and its children are killed. Default: never.
        max_output: How many unread bytes are kept. Default and ceiling: `limits.output`.
        retain: Whether the provider keeps its output for `replay` until `forget`.
            Default: only for a while after its end, if at all.
    """

    timeout: float | None
    max_output: int | None
    retain: bool | None


class CommandOptions(RunOptions, total=False):
    """The keyword options of a command, with those of `RunOptions`. `None` is the default.

    Attributes:
        envs: Environment variables, over the sandbox's own.
        secret_envs: For each variable, the name of a secret. Needs that secret's `env`.
        cwd: The working folder. Default: `/home/user`.
        user: Who runs it. Default: `user`.
        stdin: All of its input, or `True` to leave it open for `send_stdin`. Default: empty.
        shell: Which shell runs a script. Default: `bash`.
        login: Whether that shell reads the login profile. Default: no.
    """

    envs: Mapping[str, str] | None
    secret_envs: Mapping[str, str] | None
    cwd: Path | None
    user: str | None
    stdin: Data | bool | None
    shell: str | None
    login: bool | None


@dataclass(frozen=True)
class ProcessInfo:
    """A running process: the id that `connect` takes, its command, and its shell session."""

    pid: str
    argv: list[str]
    session: str | None = None


class PtySize(NamedTuple):
    """A terminal's size, in characters."""

    rows: int
    cols: int


class Commands:
    """A sandbox's processes. A string is a shell script; a list is a program and its arguments."""

    def __init__(self, sandbox: sandboxes.Sandbox, session_id: str | None = None) -> None:
        self._sandbox = sandbox
        self._session_id = session_id

    @overload
    def run(
        self, cmd: Command, *, background: Literal[True], **options: Unpack[CommandOptions]
    ) -> Process: ...

    @overload
    def run(
        self,
        cmd: Command,
        *,
        background: Literal[False] = False,
        on_stdout: OnText | None = None,
        on_stderr: OnText | None = None,
        **options: Unpack[CommandOptions],
    ) -> CommandResult: ...

    @host_call
    def run(
        self,
        cmd: Command,
        *,
        background: bool = False,
        on_stdout: OnText | None = None,
        on_stderr: OnText | None = None,
        **options: Unpack[CommandOptions],
    ) -> CommandResult | Process:
        """Runs a command to its end, or only starts it in the `background`.

        A non-zero exit is a result. With a callback, the result is that of `Process.stream`.
        """
        return self._run(cmd, options, background, on_stdout, on_stderr)

    def _run(
        self,
        cmd: Command,
        options: CommandOptions,
        background: bool,
        on_stdout: OnText | None,
        on_stderr: OnText | None,
    ) -> CommandResult | Process:
        if background and (on_stdout or on_stderr):
            raise TypeError("a background command takes its callbacks in `stream`")
        command = _command(cmd, options)
        if self._session_id is not None:
            command.set_session(self._session_id)
        if not (background or on_stdout or on_stderr):
            return result_of(processes.run(self._sandbox, command))
        process = Process(processes.spawn(self._sandbox, command))
        return process if background else _follow(process, on_stdout, on_stderr, CHUNK_BYTES)

    def run_live(
        self, cmd: Command, *, keep: int = CHUNK_BYTES, **options: Unpack[CommandOptions]
    ) -> CommandResult:
        """Shows the embedder a command's output live, and keeps each stream's last `keep` bytes."""
        show = partial(print, end="", flush=True)
        process = self.run(cmd, background=True, **options)
        return _follow(process, show, partial(show, file=sys.stderr), keep)

    @host_call
    def connect(self, pid: str) -> Process:
        """Connects to a running process, for its output from now on."""
        return Process(processes.attach(self._sandbox, text(pid)))

    @host_call
    def replay(self, pid: str) -> Process:
        """Connects to a process, running or ended, for its output from the start.

        What the provider no longer has is `Interrupted`.
        """
        return Process(processes.replay(self._sandbox, text(pid)))

    @host_call
    def forget(self, pid: str) -> None:
        """Kills a process, and discards its output. Succeeds if there is none."""
        processes.forget(self._sandbox, text(pid))

    @host_call
    def list(self) -> list[ProcessInfo]:
        """The running processes that `run` started."""
        return [
            ProcessInfo(it.id, it.argv, it.session)
            for it in processes.list_processes(self._sandbox)
        ]


class Pty:
    """A sandbox's terminals."""

    def __init__(self, sandbox: sandboxes.Sandbox) -> None:
        self._sandbox = sandbox

    @host_call
    def create(
        self,
        size: tuple[int, int] = (24, 80),
        *,
        cmd: Command = ("bash",),
        raw: bool = False,
        **options: Unpack[CommandOptions],
    ) -> Terminal:
        """Starts a command on a new terminal, whose `size` is rows and columns.

        A `raw` one passes bytes unchanged: no echo, line editing or signal keys.
        """
        settings = terminals.TerminalOptions(*(unsigned(length, MAX_U16) for length in size))
        settings.set_raw(bool(raw))
        return Terminal(terminals.open(self._sandbox, _command(cmd, options), settings))

    @host_call
    def connect(self, pid: str) -> Terminal:
        """Connects to a running terminal, for its output from now on."""
        return Terminal(terminals.attach(self._sandbox, text(pid)))

    @host_call
    def list(self) -> list[ProcessInfo]:
        """The running terminals."""
        return [
            ProcessInfo(it.id, it.argv, it.session)
            for it in terminals.list_terminals(self._sandbox)
        ]


def _follow(
    process: Process, on_stdout: OnText | None, on_stderr: OnText | None, keep: int
) -> CommandResult:
    # If a callback raises, nobody else could stop the process.
    with process:
        result = process.stream(on_stdout, on_stderr, keep=keep)
        process.close()
        return result


def _command(cmd: Command, options: CommandOptions) -> processes.Command:
    known(options, CommandOptions.__optional_keys__)
    if isinstance(cmd, str):
        command = processes.Command.shell(text(cmd))
    elif argv := texts(cmd):
        command = processes.Command(argv[0], argv[1:])
    else:
        raise ValueError("the command is an empty list; start it with a program")

    for name, value in pairs(options.get("envs")):
        command.set_env(name, value)
    for name, secret in pairs(options.get("secret_envs")):
        command.set_secret_env(name, secret)
    if (cwd := options.get("cwd")) is not None:
        command.set_cwd(text(cwd))
    if (user := options.get("user")) is not None:
        command.set_user(text(user))
    if (stdin := options.get("stdin")) is True:
        command.set_stdin_open()
    elif stdin is not None and stdin is not False:
        command.set_stdin(binary(stdin))
    if (timeout := options.get("timeout")) is not None:
        command.set_timeout_millis(millis(timeout))
    if (max_output := options.get("max_output")) is not None:
        command.set_max_output_bytes(unsigned(max_output))
    if (shell := options.get("shell")) is not None:
        command.set_shell(text(shell))
    if options.get("login"):
        command.set_login(True)
    if options.get("retain"):
        command.set_retain(True)
    return command

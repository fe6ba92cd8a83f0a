"""Commands, with the habits of envd that a client has to work around."""

import e2b
import pytest
from e2b import AsyncSandbox

pytestmark = pytest.mark.anyio


async def until(sandbox: AsyncSandbox, condition: str) -> None:
    await sandbox.commands.run(f"until {condition}; do sleep 0.02; done")


async def test_a_command_gets_its_settings(sandbox: AsyncSandbox) -> None:
    result = await sandbox.commands.run("pwd; echo $A >&2", envs={"A": "a b"}, cwd="/tmp")
    assert result == e2b.CommandResult(stdout="/tmp\n", stderr="a b\n", exit_code=0, error=None)
    assert (await sandbox.commands.run("whoami; pwd")).stdout == "user\n/home/user\n"
    assert (await sandbox.commands.run("whoami", user="root")).stdout == "root\n"


async def test_long_output_survives_being_split(sandbox: AsyncSandbox) -> None:
    result = await sandbox.commands.run("yes €€ | head -n 50000")
    assert result.stdout == "€€\n" * 50_000


@pytest.mark.parametrize(
    ("script", "code", "error"),
    [("exit 3", 3, "exit status 3"), ("kill -KILL $$", -1, "signal: killed")],
)
async def test_a_failure_sets_error(
    sandbox: AsyncSandbox, script: str, code: int, error: str
) -> None:
    with pytest.raises(e2b.CommandExitException) as raised:
        await sandbox.commands.run(f"echo before; {script}")
    failure = raised.value
    assert (failure.stdout, failure.exit_code, failure.error) == ("before\n", code, error)


async def test_a_missing_program_starts_and_exits_127(sandbox: AsyncSandbox) -> None:
    with pytest.raises(e2b.CommandExitException) as raised:
        await sandbox.commands.run("true", shell=["/no/such/shell", "-c"])
    assert raised.value.exit_code == 127


async def test_a_missing_folder_or_user_is_refused(sandbox: AsyncSandbox) -> None:
    with pytest.raises(e2b.InvalidArgumentException):
        await sandbox.commands.run("true", cwd="/no/such/folder")
    with pytest.raises(e2b.AuthenticationException):
        await sandbox.commands.run("true", user="nosuchuser")


async def test_input_is_sent_and_closed(sandbox: AsyncSandbox) -> None:
    command = await sandbox.commands.run("od -An -tx1", background=True, stdin=True)
    await command.send_stdin(b"\x00\xff")
    await command.send_stdin("a")
    await command.close_stdin()
    assert (await command.wait()).stdout == " 00 ff 61\n"


async def test_input_that_cannot_arrive_is_an_internal_error(sandbox: AsyncSandbox) -> None:
    closed = await sandbox.commands.run("sleep 600", background=True)
    with pytest.raises(e2b.SandboxException, match=r"(?i)internal"):
        await closed.send_stdin("a")
    piped = await sandbox.commands.run("sleep 600", background=True, stdin=True)
    with pytest.raises(e2b.SandboxException, match=r"(?i)internal"):
        await sandbox.pty.send_stdin(piped.pid, b"a")
    await closed.disconnect()
    await piped.disconnect()


async def test_list_and_kill(sandbox: AsyncSandbox) -> None:
    assert await sandbox.commands.list() == []
    command = await sandbox.commands.run("sleep 600", background=True, envs={"A": "b"}, cwd="/tmp")
    assert await sandbox.commands.list() == [
        e2b.ProcessInfo(
            command.pid, None, "/bin/bash", ["-l", "-c", "sleep 600"], {"A": "b"}, "/tmp"
        )
    ]
    assert await command.kill()
    with pytest.raises(e2b.CommandExitException, match="code -1"):
        await command.wait()
    assert not await sandbox.commands.kill(4_000_000)
    with pytest.raises(e2b.NotFoundException):
        await sandbox.commands.connect(4_000_000)


async def test_a_process_outlives_its_stream_and_nothing_is_replayed(sandbox: AsyncSandbox) -> None:
    # More than a pipe holds, so `before` has been read by the time the file appears.
    script = "echo before; head -c 200000 /dev/zero; touch said; read -r; echo after"
    first = await sandbox.commands.run(script, background=True, stdin=True)
    await first.disconnect()
    await until(sandbox, "test -e said")
    second = await sandbox.commands.connect(first.pid)
    await second.send_stdin("\n")
    assert (await second.wait()).stdout.lstrip("\0") == "after\n"


async def test_an_ended_process_still_gives_its_status(sandbox: AsyncSandbox) -> None:
    first = await sandbox.commands.run("echo gone", background=True)
    await first.wait()
    result = await (await sandbox.commands.connect(first.pid)).wait()
    assert (result.exit_code, result.stdout) == (0, "")


async def test_the_end_waits_for_the_pipes(sandbox: AsyncSandbox) -> None:
    script = "(sleep 0.5; echo late) & echo early"
    assert (await sandbox.commands.run(script)).stdout == "early\nlate\n"


async def test_a_signal_reaches_one_pid(sandbox: AsyncSandbox) -> None:
    script = "sleep 600 >/dev/null 2>&1 & echo $! >child; wait"
    command = await sandbox.commands.run(script, background=True)
    await until(sandbox, "test -s child")
    assert await command.kill()
    with pytest.raises(e2b.CommandExitException):
        await command.wait()
    state = await sandbox.commands.run("cut -d' ' -f3 /proc/$(cat child)/stat")
    assert state.stdout in ("S\n", "R\n")


async def test_the_deadline_of_start_kills_even_after_a_disconnect(sandbox: AsyncSandbox) -> None:
    command = await sandbox.commands.run("echo $$ >pid; exec sleep 600", background=True, timeout=3)
    await command.disconnect()
    await until(sandbox, "test -s pid && ! kill -0 $(cat pid)")
    with pytest.raises(e2b.TimeoutException):
        await sandbox.commands.run("sleep 600", timeout=0.3)


async def test_the_deadline_of_connect_only_ends_the_stream(sandbox: AsyncSandbox) -> None:
    command = await sandbox.commands.run("head -n 1", background=True, stdin=True)
    with pytest.raises(e2b.TimeoutException):
        await (await sandbox.commands.connect(command.pid, timeout=0.3)).wait()
    await command.send_stdin("alive\n")
    assert (await command.wait()).stdout == "alive\n"

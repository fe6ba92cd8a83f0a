"""Commands, their logs, sessions and terminals."""

import base64

import pytest
from daytona import v2

pytestmark = pytest.mark.anyio


async def test_a_failing_command_is_a_result(sandbox: v2.AsyncSandbox) -> None:
    result = await sandbox.exec("printf $A$PWD; printf e >&2; exit 3", cwd="/tmp", env={"A": "é"})
    assert (result.stdout, result.stderr, result.exit_code) == ("é/tmp", "e", 3)
    with pytest.raises(v2.ProcessStartFailedError):
        await sandbox.exec("true", cwd="/missing")


async def test_output_past_the_first_page_is_fetched(sandbox: v2.AsyncSandbox) -> None:
    result = await sandbox.exec(argv=["seq", "300000"])
    assert result.stdout.split() == [str(number) for number in range(1, 300001)]


async def test_a_log_is_followed_and_resumed_by_cursor(sandbox: v2.AsyncSandbox) -> None:
    process = await sandbox.process.start(r"printf '\377'; cat", stdin="open")
    async for first in process.stream_logs(encoding="base64"):
        if isinstance(first, v2.StreamLogFrameEvent):
            break
    assert isinstance(first, v2.StreamLogFrameEvent)
    assert base64.b64decode(first.frame.data) == b"\xff"

    await process.write_stdin("more")
    await process.close_stdin()
    rest = [event async for event in process.stream_logs(cursor=first.cursor)]
    assert [event.type for event in rest] == ["log", "state", "eof"]
    assert [frame.data for frame in (await process.logs(cursor=first.cursor)).items] == ["more"]


async def test_a_wait_that_runs_out_stops_nothing(sandbox: v2.AsyncSandbox) -> None:
    process = await sandbox.process.start("sleep 600")
    assert (await process.wait(timeout=0.1)).reason == "timed_out"
    assert [each.id for each in (await sandbox.process.list(state="running")).items] == [process.id]

    await process.kill(signal="KILL")
    assert (await process.wait()).signal == "KILL"
    await process.delete()
    with pytest.raises(v2.ProcessNotFoundError):
        await process.get()


async def test_an_execution_timeout_kills(sandbox: v2.AsyncSandbox) -> None:
    process = await sandbox.process.start("sleep 600", execution_timeout=0.1)
    assert (await process.wait()).reason == "timed_out"
    assert (await process.get()).state == "terminal"


async def test_a_session_keeps_its_state(sandbox: v2.AsyncSandbox) -> None:
    session = await sandbox.process.create_session(env={"A": "1"})
    await session.run("cd /tmp; B=2")
    assert (await session.run("echo $A$B $PWD")).stdout == "12 /tmp\n"
    await session.delete()
    with pytest.raises(v2.SessionNotFoundError):
        await session.run("true")


async def test_a_terminal_talks_over_its_socket(sandbox: v2.AsyncSandbox) -> None:
    size = v2.TerminalSize(cols=80, rows=24)
    terminal = await sandbox.pty.attach("read; stty size", terminal=size)
    await terminal.resize(120, 40)
    await terminal.write("\n")
    seen = b""
    while chunk := await terminal.read():
        seen += chunk
    assert seen == b"\r\n40 120\r\n"

"""Pausing and resuming, metrics and logs."""

import asyncio
from datetime import UTC, datetime, timedelta
from uuid import uuid4

import e2b
import pytest
from e2b import AsyncSandbox, Sandbox, SandboxQuery, SandboxState
from e2b.api.client.api.sandboxes import get_v_2_sandboxes_sandbox_id_logs as logs_route
from e2b.api.client.models import LogLevel, LogsDirection, SandboxLogsV2Response
from e2b.api.client_sync import get_api_client

pytestmark = pytest.mark.anyio


async def until_paused(sandbox: AsyncSandbox) -> None:
    for _ in range(1200):
        if (await sandbox.get_info()).state == SandboxState.PAUSED:
            return
        await asyncio.sleep(0.05)
    pytest.fail("it never paused")


async def test_a_pause_cuts_streams_and_keeps_processes(sandbox: AsyncSandbox) -> None:
    command = await sandbox.commands.run("head -n 1", background=True, stdin=True)
    assert await sandbox.pause(strict=True)
    with pytest.raises(e2b.SandboxNotRunningException):
        await command.wait()

    await sandbox.connect(timeout=900)
    info = await sandbox.get_info()
    assert (info.state, (info.end_at - info.started_at).seconds) == (SandboxState.RUNNING, 900)
    again = await sandbox.commands.connect(command.pid)
    await sandbox.commands.send_stdin(command.pid, "still here\n")
    assert (await again.wait()).stdout == "still here\n"


async def test_a_paused_sandbox_is_listed_but_takes_no_changes(sdk: type[AsyncSandbox]) -> None:
    metadata = {"job": str(uuid4())}
    sandbox = await sdk.create(metadata=metadata)
    assert (await sandbox.pause(), await sandbox.pause()) == (True, False)
    assert not await sandbox.is_running()
    for call in (sandbox.set_timeout(60), sandbox.update_network({}), sandbox.create_snapshot()):
        with pytest.raises(e2b.SandboxNotFoundException):
            await call
    with pytest.raises(e2b.SandboxException, match="409"):
        await sandbox.fork()

    for states, count in ((None, 1), ([SandboxState.PAUSED], 1), ([SandboxState.RUNNING], 0)):
        assert len(await sdk.list(SandboxQuery(metadata, states)).next_items()) == count
    assert (await sandbox.kill(), await sandbox.kill()) == (True, False)


@pytest.mark.parametrize(("mode", "on_resume"), [("filesystem", "restore"), ("full", "reboot")])
async def test_a_reboot_keeps_only_the_files(
    sandbox: AsyncSandbox, mode: e2b.SnapshotMode, on_resume: e2b.SandboxOnResume
) -> None:
    await sandbox.commands.run("echo kept > note; sleep 600 >/dev/null 2>&1 &")
    await sandbox.pause(mode=mode)
    await sandbox.connect(on_resume={"action": on_resume, "memory_mb": 1024})
    assert (await sandbox.commands.run("cat note /proc/*/comm")).stdout.count("sleep") == 0
    assert await sandbox.files.read("note") == "kept\n"
    assert (await sandbox.get_info()).memory_mb == 1024


async def test_it_pauses_at_its_timeout_and_a_request_wakes_it(sdk: type[AsyncSandbox]) -> None:
    sandbox = await sdk.create(lifecycle={"on_timeout": "pause", "auto_resume": True})
    await sandbox.files.write("note", "k")
    await sandbox.set_timeout(0)
    await until_paused(sandbox)
    assert await sandbox.files.read("note") == "k"
    info = await sandbox.get_info()
    assert info.lifecycle
    assert (info.lifecycle["on_timeout"], info.lifecycle["auto_resume"]) == ("pause", True)
    assert await sandbox.kill()


async def test_a_retention_runs_while_it_is_paused(sdk: type[AsyncSandbox]) -> None:
    sandbox = await sdk.create(
        lifecycle={
            "on_timeout": {"action": "pause", "mode": "filesystem"},
            "paused_retention": 3600,
        }
    )
    assert (await sandbox.get_info()).paused_expires_at is None
    await sandbox.pause()
    for seconds in (3600, 7200):
        expiry = (await sandbox.get_info()).paused_expires_at
        assert expiry
        assert (expiry - datetime.now(UTC)).total_seconds() == pytest.approx(seconds, abs=60)
        await sandbox.set_paused_retention(7200)
    with pytest.raises(e2b.SandboxException, match="400"):
        await sandbox.set_paused_retention(60)
    await sandbox.set_paused_retention(None)
    assert (await sandbox.get_info()).paused_expires_at is None
    assert await sandbox.kill()


async def test_metrics_start_empty(sandbox: AsyncSandbox) -> None:
    assert await sandbox.get_metrics() == []
    [sample] = await sandbox.get_metrics()
    assert 0 < sample.mem_used <= sample.mem_total
    assert 0 <= sample.cpu_used_pct <= 100
    assert await sandbox.get_metrics(start=sample.timestamp + timedelta(hours=1)) == []


def test_logs_through_the_generated_client(sync_sandbox: Sandbox) -> None:
    sync_sandbox.pause()
    answer = logs_route.sync(
        sync_sandbox.sandbox_id,
        client=get_api_client(e2b.ConnectionConfig()),
        direction=LogsDirection.BACKWARD,
        level=LogLevel.INFO,
    )
    assert isinstance(answer, SandboxLogsV2Response)
    assert [entry.message for entry in answer.logs] == ["paused", "created"]

"""Rest, timers, copies and volumes."""

import asyncio

import pytest
from daytona import AsyncDaytona, DaytonaConfig, v2

pytestmark = pytest.mark.anyio


async def test_only_a_persistent_sandbox_rests(daytona: AsyncDaytona) -> None:
    with pytest.raises(v2.ConflictError):
        await (await daytona.v2.create()).pause()


async def test_a_pause_keeps_processes_and_a_stop_only_files(sandbox: v2.AsyncSandbox) -> None:
    process = await sandbox.process.start("echo k > f; sleep 600")
    await sandbox.pause()
    with pytest.raises(v2.SandboxNotRunningError):
        await sandbox.exec("true")
    await sandbox.resume()
    assert (await process.get()).state == "running"

    await sandbox.stop()
    await sandbox.start()
    assert (await sandbox.exec("cat f")).stdout == "k\n"
    with pytest.raises(v2.ProcessNotFoundError):
        await process.get()


@pytest.mark.parametrize("has_events", [True, False])
async def test_a_timeout_is_awaited(sandbox: v2.AsyncSandbox, *, has_events: bool) -> None:
    config = DaytonaConfig(events=v2.SandboxEventsConfig(enabled=has_events))
    async with AsyncDaytona(config) as client:
        watched = await client.v2.get(sandbox.id)
        await sandbox.update_lifecycle_policy(timeout_seconds=2, on_timeout="pause")
        await asyncio.wait_for(watched.wait(until="paused"), 60)
        assert watched.raw_state == "paused"


async def test_a_short_idle_time_is_raised(sandbox: v2.AsyncSandbox) -> None:
    policy = await sandbox.update_lifecycle_policy(idle_expiry_seconds=5, on_idle_timeout="stop")
    assert (policy.idle_expiry_seconds, policy.on_timeout) == (60, "pause")
    reset = await sandbox.reset_idle_timer()
    assert reset.idle_timeout_at is not None
    assert policy.idle_timeout_at is not None
    assert reset.idle_timeout_at >= policy.idle_timeout_at


async def test_copies_hold_the_files(daytona: AsyncDaytona, sandbox: v2.AsyncSandbox) -> None:
    await sandbox.exec("echo k > f")
    snapshot, image = await sandbox.create_snapshot("one"), await sandbox.capture_image(name="two")
    await daytona.v2.snapshots.get(snapshot.id, wait="ready")
    await daytona.v2.images.get(image.id, wait="ready")
    copies = [
        await sandbox.fork(),
        await daytona.v2.create_from_snapshot(snapshot.id),
        await daytona.v2.create(image.id),
    ]
    for copy in copies:
        assert (await copy.exec("cat f")).stdout == "k\n"

    assert [each.name for each in (await daytona.v2.snapshots.list()).items] == ["one"]
    await daytona.v2.snapshots.delete(snapshot.id)
    await daytona.v2.images.delete(image.id)
    with pytest.raises(v2.SnapshotNotFoundError):
        await daytona.v2.snapshots.get(snapshot.id)


async def test_a_volume_outlives_a_sandbox(daytona: AsyncDaytona) -> None:
    volume = await daytona.v2.volumes.create(name="data")
    assert (await daytona.v2.volumes.get("data")).id == volume.id
    mounts = [v2.VolumeMount(volume_id=volume.id, mount_path="/mnt/data")]
    for expected in ("k\n", "k\nk\n"):
        sandbox = await daytona.v2.create(volumes=mounts, persistent=True)
        assert (await sandbox.exec("echo k >> /mnt/data/f; cat /mnt/data/f")).stdout == expected
        with pytest.raises(v2.ConflictError):
            await sandbox.pause()
        await sandbox.delete()
    await daytona.v2.volumes.delete(volume.id)
    assert not (await daytona.v2.volumes.list()).items

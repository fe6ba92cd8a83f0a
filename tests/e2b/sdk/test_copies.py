"""Forks and snapshots."""

from uuid import uuid4

import e2b
import pytest
from e2b import AsyncSandbox

pytestmark = pytest.mark.anyio


async def test_forks_start_alike_and_part_ways(sandbox: AsyncSandbox) -> None:
    await sandbox.files.write("note", "source")
    first, second = await sandbox.fork(count=2, timeout=600)
    assert not isinstance(first, Exception)
    assert not isinstance(second, Exception)
    await first.files.write("note", "first")
    notes = [await each.files.read("note") for each in (sandbox, first, second)]
    assert notes == ["source", "first", "source"]
    assert (await first.kill(), await second.kill()) == (True, True)


async def test_a_snapshot_outlives_its_source(sdk: type[AsyncSandbox]) -> None:
    source = await sdk.create(metadata={"of": "source"})
    await source.files.write("note", "then")
    snapshot = await source.create_snapshot(f"n-{uuid4()}", mode="filesystem")
    await source.files.write("note", "now")
    await source.kill()

    restored = await sdk.create(snapshot.snapshot_id)
    assert await restored.files.read("note") == "then"
    assert (await restored.get_info()).metadata == {}
    with pytest.raises(e2b.TemplateException, match="400"):
        await sdk.delete_snapshot(snapshot.snapshot_id)
    await restored.kill()
    assert [await sdk.delete_snapshot(snapshot.snapshot_id) for _ in range(2)] == [True, False]
    with pytest.raises(e2b.SandboxException, match="404"):
        await sdk.create(snapshot.snapshot_id)


async def test_snapshots_are_paged_and_filtered(
    sdk: type[AsyncSandbox], sandbox: AsyncSandbox
) -> None:
    name = f"n-{uuid4()}"
    a, b, c = [await sandbox.create_snapshot(each) for each in (None, name, None)]
    assert (a.names, b.snapshot_id) == ([], f"{b.names[0]}:default")

    paginator = sdk.list_snapshots(sandbox.sandbox_id, limit=2)
    assert [await paginator.next_items(), await paginator.next_items()] == [[c, b], [a]]
    assert not paginator.has_next
    assert await sdk.list_snapshots(name=name).next_items() == [b]
    for snapshot in (a, b, c):
        assert await sdk.delete_snapshot(snapshot.snapshot_id)
    assert await sdk.list_snapshots(sandbox.sandbox_id).next_items() == []

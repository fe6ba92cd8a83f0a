"""Volumes, their content and their mounts."""

import io
from collections.abc import AsyncIterator
from uuid import uuid4

import e2b
import pytest
from e2b import AsyncSandbox, AsyncVolume, VolumeFileType, VolumeInfo

pytestmark = pytest.mark.anyio


@pytest.fixture
async def volume(volumes: type[AsyncVolume]) -> AsyncIterator[AsyncVolume]:
    volume = await volumes.create(f"V_{uuid4()}")
    yield volume
    await volumes.destroy(volume.volume_id)


async def test_a_volume_is_found_until_it_is_destroyed(
    volumes: type[AsyncVolume], volume: AsyncVolume
) -> None:
    assert VolumeInfo(volume.volume_id, volume.name) in await volumes.list()
    with pytest.raises(e2b.VolumeException, match="400"):
        await volumes.create(volume.name)
    await volume.write_file("/note", "kept")
    again = await volumes.connect(volume.volume_id)
    assert again.token != volume.token
    assert await again.read_file("/note") == "kept"
    with pytest.raises(e2b.AuthenticationException):
        await again.read_file("/note", token="wrong")

    assert [await volumes.destroy(volume.volume_id) for _ in range(2)] == [True, False]
    with pytest.raises(e2b.VolumeNotFoundException):
        await volumes.connect(volume.volume_id)


async def test_files_are_replaced_only_by_force(volume: AsyncVolume) -> None:
    path, content = "/a b&é", bytes(range(256)) * 2000
    entry = await volume.write_file(path, io.BytesIO(content), uid=1, gid=2, mode=0o640)
    assert (entry.name, entry.type, entry.size) == ("a b&é", VolumeFileType.FILE, len(content))
    assert (entry.uid, entry.gid, entry.mode) == (1, 2, 0o640)
    with pytest.raises(e2b.VolumeException, match="409"):
        await volume.write_file(path, "other")
    assert await volume.read_file(path, format="bytes") == content

    changed = await volume.update_metadata(path, gid=3, mode=0o600)
    assert (changed.uid, changed.gid, changed.mode) == (1, 3, 0o600)
    assert await volume.get_info(path) == changed
    await volume.write_file(path, "other", force=True)
    assert await volume.read_file(path) == "other"


async def test_folders_are_made_listed_and_removed(volume: AsyncVolume) -> None:
    with pytest.raises(e2b.VolumePathNotFoundException):
        await volume.make_dir("/a/b")
    made = await volume.make_dir("/a/b", mode=0o750, force=True)
    assert (made.type, made.mode) == (VolumeFileType.DIRECTORY, 0o750)
    assert [entry.path for entry in await volume.list("/")] == ["/a"]
    assert [entry.path for entry in await volume.list("/", depth=2)] == ["/a", "/a/b"]

    await volume.remove("/a")
    assert not await volume.exists("/a")
    for call in (volume.remove("/a"), volume.list("/a"), volume.read_file("/a")):
        with pytest.raises(e2b.VolumePathNotFoundException):
            await call


async def test_a_sandbox_shares_what_it_mounts(
    sdk: type[AsyncSandbox], volume: AsyncVolume
) -> None:
    await volume.write_file("/in", "shared")
    sandbox = await sdk.create(volume_mounts={"/mnt/data": volume.name})
    assert (await sandbox.get_info()).volume_mounts == [{"name": volume.name, "path": "/mnt/data"}]
    await sandbox.commands.run("cp in out; ln -s out link", cwd="/mnt/data")
    await sandbox.kill()
    assert await volume.read_file("/out") == "shared"
    link = await volume.get_info("/link")
    assert (link.type, link.target) == (VolumeFileType.SYMLINK, "out")

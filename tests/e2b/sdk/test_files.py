"""Files and folders, and signed URLs."""

import io
import random
from datetime import UTC, datetime, timedelta

import e2b
import httpx
import pytest
from e2b import AsyncSandbox, FileType

pytestmark = pytest.mark.anyio

NOISE = random.Random(1).randbytes(300_000)


@pytest.mark.parametrize("upload", ["multipart", "octet-stream", "gzip", "file object"])
async def test_every_kind_of_upload_arrives_whole(sandbox: AsyncSandbox, upload: str) -> None:
    name = "a b&c+%20é.bin"
    written = await sandbox.files.write(
        f"new/{name}",
        io.BytesIO(NOISE) if upload == "file object" else NOISE,
        use_octet_stream=upload != "multipart",
        gzip=upload == "gzip",
    )
    assert written == e2b.WriteInfo(name, FileType.FILE, f"/home/user/new/{name}")
    assert await sandbox.files.read(written.path, format="bytes") == NOISE
    assert await sandbox.files.read(written.path, format="bytes", gzip=True) == NOISE
    assert (await sandbox.commands.run("cat new/* | wc -c")).stdout == "300000\n"


async def test_many_files_go_in_one_request(sandbox: AsyncSandbox) -> None:
    written = await sandbox.files.write_files(
        [
            {"path": "/tmp/x/a", "data": "1"},
            {"path": "~/b", "data": b""},
            {"path": "c", "data": "3"},
        ]
    )
    assert [file.path for file in written] == ["/tmp/x/a", "/home/user/b", "/home/user/c"]
    assert [await sandbox.files.read(file.path) for file in written] == ["1", "", "3"]


async def test_a_repeated_path_fails_after_the_first_is_written(sandbox: AsyncSandbox) -> None:
    with pytest.raises(e2b.InvalidArgumentException):
        await sandbox.files.write_files([{"path": "a", "data": "1"}, {"path": "a", "data": "2"}])
    assert await sandbox.files.read("a") == "1"


async def test_an_upload_truncates_in_place(sandbox: AsyncSandbox) -> None:
    await sandbox.commands.run("echo a long line >file; ln file twin")
    await sandbox.files.write("file", "short")
    assert await sandbox.files.read("twin") == "short"


async def test_metadata_is_lower_cased_and_each_upload_replaces_it(sandbox: AsyncSandbox) -> None:
    written = await sandbox.files.write("a", "1", metadata={"Made-By": "Test 1"})
    assert written.metadata == (await sandbox.files.get_info("a")).metadata == {"made-by": "Test 1"}
    await sandbox.files.write("a", "2")
    assert (await sandbox.files.get_info("a")).metadata is None


async def test_stat_describes_a_file(sandbox: AsyncSandbox) -> None:
    await sandbox.commands.run("printf 12345 >file; chmod 640 file; touch empty")
    info = await sandbox.files.get_info("file")
    assert (info.name, info.path, info.type) == ("file", "/home/user/file", FileType.FILE)
    assert (info.size, info.mode, info.permissions) == (5, 0o640, "-rw-r-----")
    assert (info.owner, info.group) == ("user", "user")
    assert abs(datetime.now(UTC) - info.modified_time) < timedelta(minutes=5)
    assert (await sandbox.files.get_info("empty")).size == 0


async def test_a_link_has_its_targets_type_and_odd_entries_none(sandbox: AsyncSandbox) -> None:
    await sandbox.commands.run(
        "mkdir -p d/real; cd d; ln -s real near; ln -s near far; ln -s no dangling; mkfifo pipe"
    )
    far = await sandbox.files.get_info("d/far")
    assert (far.type, far.symlink_target) == (FileType.DIR, "/home/user/d/real")
    assert far.permissions.startswith("L")
    assert (await sandbox.files.get_info("d/dangling")).type is None
    assert [entry.name for entry in await sandbox.files.list("d")] == ["far", "near", "real"]


async def test_list_goes_as_deep_as_asked(sandbox: AsyncSandbox) -> None:
    await sandbox.files.write("/tmp/top/a/b/c", "")
    paths = [entry.path for entry in await sandbox.files.list("/tmp/top", depth=2)]
    assert paths == ["/tmp/top/a", "/tmp/top/a/b"]
    await sandbox.files.make_dir("empty")
    assert await sandbox.files.list("empty") == []


async def test_folders_are_made_moved_and_removed(sandbox: AsyncSandbox) -> None:
    files = sandbox.files
    assert await files.make_dir("a/b")
    assert not await files.make_dir("a/b")
    await files.write("a/b/file", "x")
    with pytest.raises(e2b.InvalidArgumentException):
        await files.make_dir("a/b/file")
    moved = await files.rename("a", "new/parent/z")
    assert (moved.path, moved.type) == ("/home/user/new/parent/z", FileType.DIR)
    assert await files.read("new/parent/z/b/file") == "x"
    await files.remove("new")
    await files.remove("new")
    assert not await files.exists("new")
    assert not await files.exists("a")


async def test_an_empty_path_is_the_home(sandbox: AsyncSandbox) -> None:
    assert (await sandbox.files.get_info("")).path == "/home/user"


async def test_what_is_missing_or_a_folder_cannot_be_read(sandbox: AsyncSandbox) -> None:
    files = sandbox.files
    for call in (files.read("no"), files.get_info("no"), files.list("no"), files.rename("no", "b")):
        with pytest.raises(e2b.FileNotFoundException):
            await call
    with pytest.raises(e2b.InvalidArgumentException):
        await files.read("/tmp")


async def test_the_user_sets_the_home(sandbox: AsyncSandbox) -> None:
    assert (await sandbox.files.write("a", "1", user="root")).path == "/root/a"
    assert (await sandbox.files.get_info("a", user="root")).path == "/root/a"
    assert await sandbox.files.read("/root/a") == "1"
    for call in (sandbox.files.read("a", user="nosuch"), sandbox.files.exists("a", user="nosuch")):
        with pytest.raises(e2b.AuthenticationException):
            await call


async def test_a_signed_url_allows_only_what_was_signed(sandbox: AsyncSandbox) -> None:
    # The real URL names the sandbox in its host, which a loopback address cannot.
    routing = {"E2b-Sandbox-Id": sandbox.sandbox_id, "E2b-Sandbox-Port": "49983"}
    upload = sandbox.upload_url("a b", use_signature_expiration=600)
    download = sandbox.download_url("a b", user="user")
    expired = sandbox.download_url("a b", use_signature_expiration=-600)
    async with httpx.AsyncClient(headers=routing, timeout=60) as browser:
        assert (await browser.post(upload, files={"file": b"signed"})).status_code == 200
        assert (await browser.post(download, files={"file": b"forged"})).status_code == 401
        assert (await browser.get(download)).content == b"signed"
        part = await browser.get(download, headers={"Range": "bytes=1-3"})
        assert (part.status_code, part.content) == (206, b"ign")
        for refused in (upload, expired, download.replace("a%20b", "other")):
            assert (await browser.get(refused)).status_code == 401

"""Files, and the ways in that need no key."""

import asyncio
from urllib.parse import urlsplit

import httpx
import pytest
from daytona import AsyncDaytona, v2

pytestmark = pytest.mark.anyio

HOME = "/home/user"
FILE = f"{HOME}/a b&é.txt"


async def test_bytes_go_up_and_down(sandbox: v2.AsyncSandbox) -> None:
    await sandbox.fs.write_bytes(FILE, bytes(range(256)))
    assert await sandbox.fs.read_bytes(FILE) == bytes(range(256))
    with pytest.raises(v2.FileNotFoundError):
        await sandbox.fs.read_bytes(f"{HOME}/missing")


async def test_a_bulk_call_succeeds_whatever_its_files_do(sandbox: v2.AsyncSandbox) -> None:
    written = await sandbox.fs.write_many({FILE: b"one", f"{FILE}/below": b"two"})
    assert ([file.path for file in written.files], len(written.errors)) == ([FILE], 1)
    read = await sandbox.fs.read_many([FILE, f"{HOME}/missing"])
    assert (dict(read.files), [it.code for it in read.errors]) == (
        {FILE: b"one"},
        ["FILE_NOT_FOUND"],
    )


async def test_text_and_names_are_found(sandbox: v2.AsyncSandbox) -> None:
    await sandbox.fs.write_text(FILE, "one\nt.o\n")
    [match] = (await sandbox.fs.grep(HOME, "t.o")).items
    assert (match.file, match.line, match.content) == (FILE, 2, "t.o")
    assert list((await sandbox.fs.glob(HOME, "a?b*")).items) == [FILE]
    [result] = (await sandbox.fs.replace([FILE], ".", "w")).items
    assert (result.success, await sandbox.fs.read_text(FILE)) == (True, "one\ntwo\n")


async def test_a_watch_reports_a_new_file(sandbox: v2.AsyncSandbox) -> None:
    await sandbox.fs.mkdir(f"{HOME}/watched")
    events: asyncio.Queue[v2.FilesystemEvent] = asyncio.Queue()
    watch = await sandbox.fs.watch_dir(f"{HOME}/watched", events.put_nowait)
    await sandbox.exec("touch watched/new")
    event = await asyncio.wait_for(events.get(), 60)
    assert (event.type, event.name) == ("create", "new")
    await watch.stop()


async def test_a_token_opens_only_its_scope(
    daytona: AsyncDaytona, sandbox: v2.AsyncSandbox
) -> None:
    token = await sandbox.create_access_token(operations=["toolbox:fs"], ttl_seconds=600)
    narrow = await daytona.v2.get(sandbox.id, access_token=token.access_token)
    await narrow.fs.write_text(FILE, "text")
    with pytest.raises(v2.ForbiddenError):
        await narrow.exec("true")


async def test_signed_urls_work_until_the_key_is_rotated(sandbox: v2.AsyncSandbox) -> None:
    up = await sandbox.fs.presigned_upload_url(FILE, expires_in_seconds=600)
    down = await sandbox.fs.presigned_download_url(FILE, expires_in_seconds=600)
    assert (await visit(up, files={"file": b"text"})).is_success
    assert (await visit(down)).text == "text"
    await sandbox.rotate_signing_key()
    assert await is_soon_refused(down)


async def test_a_private_port_needs_a_token_or_a_signed_link(sandbox: v2.AsyncSandbox) -> None:
    await sandbox.process.start("python3 -m http.server 8000")
    await sandbox.exec("until : 2>/dev/null </dev/tcp/127.0.0.1/8000; do sleep 0.05; done")
    assert 8000 in (await sandbox.ports.list()).items
    link = await sandbox.ports.preview_link(8000)
    signed = await sandbox.ports.signed_preview_link(8000)
    assert (await visit(link.url)).status_code == httpx.codes.UNAUTHORIZED
    assert (await visit(f"{link.url}?daytona_token={link.token}")).is_success
    assert (await visit(signed.url)).is_success
    await sandbox.ports.expire_signed_preview_links()
    assert await is_soon_refused(signed.url)


async def is_soon_refused(url: str) -> bool:
    """Revocation takes up to half a minute."""
    for _ in range(150):
        if (await visit(url)).is_client_error:
            return True
        await asyncio.sleep(0.2)
    return False


async def visit(url: str, files: dict[str, bytes] | None = None) -> httpx.Response:
    """Requests a URL of the stand-in, with no lookup of its host."""
    parts = urlsplit(url)
    local = parts._replace(netloc=f"127.0.0.1:{parts.port}").geturl()
    async with httpx.AsyncClient(headers={"host": parts.netloc}) as client:
        return await client.request("POST" if files else "GET", local, files=files)

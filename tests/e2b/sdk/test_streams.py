"""Terminals, watches and streamed transfers, where the sync and async SDKs differ."""

import asyncio
import time
from collections.abc import AsyncIterator

import e2b
import pytest
from e2b import AsyncSandbox, FilesystemEvent, FilesystemEventType, PtySize, Sandbox

CHUNKS = [bytes([number]) * 100_000 for number in range(20)]
PATIENCE = 60


def test_sync_terminal(sync_sandbox: Sandbox) -> None:
    pty = sync_sandbox.pty
    first = pty.create(PtySize(rows=24, cols=80))
    pty.send_stdin(first.pid, b"stty size\n")
    screen = bytearray()
    for _, _, chunk in first:
        screen += chunk or b""
        if b"24 80" in screen:
            break
    first.disconnect()

    second = pty.connect(first.pid)
    pty.resize(second.pid, PtySize(rows=30, cols=100))
    pty.stream_input(second.pid, [b"echo $(stty size) $TERM;", b" exit\n"])
    assert second.wait(on_pty=screen.extend).exit_code == 0
    assert b"30 100 xterm-256color\r\n" in screen


@pytest.mark.anyio
async def test_async_terminal(async_sandbox: AsyncSandbox) -> None:
    pty, screen = async_sandbox.pty, asyncio.StreamReader()
    terminal = await pty.create(PtySize(rows=24, cols=80), on_data=screen.feed_data)
    async with asyncio.timeout(PATIENCE):
        await pty.send_stdin(terminal.pid, b"stty size\n")
        await screen.readuntil(b"24 80\r\n")
        await pty.resize(terminal.pid, PtySize(rows=30, cols=100))
        await pty.send_stdin(terminal.pid, b"stty size\n")
        await screen.readuntil(b"30 100\r\n")
    with pytest.raises(e2b.SandboxException, match=r"(?i)internal"):
        await async_sandbox.commands.send_stdin(terminal.pid, "a")
    assert await pty.kill(terminal.pid)
    with pytest.raises(e2b.CommandExitException, match="code -1"):
        await terminal.wait()


def test_sync_streamed_input(sync_sandbox: Sandbox) -> None:
    command = sync_sandbox.commands.run("cat", background=True, stdin=True)
    sync_sandbox.commands.stream_input(command.pid, ["one ", b"two"])
    command.close_stdin()
    assert command.wait().stdout == "one two"


@pytest.mark.anyio
async def test_async_streamed_input(async_sandbox: AsyncSandbox) -> None:
    command = await async_sandbox.commands.run("cat", background=True, stdin=True)
    async with async_sandbox.commands.stream_input(command.pid) as stdin:
        await stdin.send("one ")
        await stdin.send(b"two")
    await command.close_stdin()
    assert (await command.wait()).stdout == "one two"


def test_sync_streamed_file(sync_sandbox: Sandbox) -> None:
    sync_sandbox.files.write("big", iter(CHUNKS), gzip=True)
    assert b"".join(sync_sandbox.files.read("big", format="stream")) == b"".join(CHUNKS)


@pytest.mark.anyio
async def test_async_streamed_file(async_sandbox: AsyncSandbox) -> None:
    async def chunks() -> AsyncIterator[bytes]:
        for chunk in CHUNKS:
            yield chunk

    await async_sandbox.files.write("big", chunks())
    reader = await async_sandbox.files.read("big", format="stream")
    assert b"".join([chunk async for chunk in reader]) == b"".join(CHUNKS)


CHANGES = "cd d; echo 1 >sub/a; chmod 600 sub/a; mv sub/a b; rm b"
EXPECTED = {
    ("sub/a", FilesystemEventType.CREATE),
    ("sub/a", FilesystemEventType.WRITE),
    ("sub/a", FilesystemEventType.CHMOD),
    ("sub/a", FilesystemEventType.RENAME),
    ("b", FilesystemEventType.CREATE),
    ("b", FilesystemEventType.REMOVE),
}


def test_sync_watch_is_polled(sync_sandbox: Sandbox) -> None:
    sync_sandbox.files.make_dir("d/sub")
    watch = sync_sandbox.files.watch_dir("d", recursive=True)
    assert watch.get_new_events() == []
    sync_sandbox.commands.run(CHANGES)
    seen: set[tuple[str, FilesystemEventType]] = set()
    deadline = time.monotonic() + PATIENCE
    while ("b", FilesystemEventType.REMOVE) not in seen and time.monotonic() < deadline:
        seen |= {(event.name, event.type) for event in watch.get_new_events()}
        time.sleep(0.02)
    assert seen == EXPECTED
    assert watch.get_new_events() == []
    watch.stop()
    with pytest.raises(e2b.NotFoundException):
        watch.stop()
    with pytest.raises(e2b.FileNotFoundException):
        sync_sandbox.files.watch_dir("missing")


@pytest.mark.anyio
async def test_async_watch_is_streamed(async_sandbox: AsyncSandbox) -> None:
    files, events = async_sandbox.files, asyncio.Queue[FilesystemEvent]()
    await files.make_dir("d/sub")
    watch = await files.watch_dir("d", events.put_nowait, recursive=True, include_entry=True)
    await async_sandbox.commands.run(CHANGES)
    seen: set[tuple[str, FilesystemEventType]] = set()
    async with asyncio.timeout(PATIENCE):
        while ("b", FilesystemEventType.REMOVE) not in seen:
            event = await events.get()
            seen.add((event.name, event.type))
        await files.make_dir("d/stays")
        entry = (await events.get()).entry
    await watch.stop()
    assert seen == EXPECTED
    assert entry is not None
    assert (entry.path, entry.type) == ("/home/user/d/stays", e2b.FileType.DIR)
    with pytest.raises(e2b.FileNotFoundException):
        await files.watch_dir("missing", events.put_nowait)

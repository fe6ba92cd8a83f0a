"""The SDK's half of the request comparison.

Each line of stdin is a JSON array: an operation, then its arguments. Each is answered with a
line of JSON once it is done. This uses the async SDK, the one that watches through a stream.
"""

import asyncio
import json
import sys
import time
from collections.abc import AsyncIterator
from datetime import UTC, datetime

from e2b import AsyncCommandHandle, AsyncSandbox, AsyncVolume, PtySize, SandboxQuery, SandboxState

from loopback import require_stand_in

HOME = "/home/user"
FILE = f"{HOME}/a b&é.txt"


class Operations:
    """Each method has a twin of the same name in `certification/operations.rs`."""

    sandbox: AsyncSandbox
    process: AsyncCommandHandle[str]
    labels: dict[str, str]
    snapshot_id: str
    volume: AsyncVolume

    async def create(self) -> None:
        self.labels = {"k &=": "a b&c=d+%é"}
        self.sandbox = await AsyncSandbox.create(
            "base",
            timeout=600,
            metadata=self.labels,
            envs={"A": "b"},
            allow_internet_access=False,
            cpu_count=1,
            memory_mb=512,
        )

    async def create_with_egress(self) -> None:
        await AsyncSandbox.create(
            timeout=300, network={"allow_out": ["allowed.invalid"], "deny_out": ["0.0.0.0/0"]}
        )

    async def connect(self) -> None:
        self.sandbox = await AsyncSandbox.connect(self.sandbox.sandbox_id, timeout=900)

    async def list_filtered(self) -> None:
        states = [SandboxState.RUNNING, SandboxState.PAUSED]
        query = SandboxQuery(self.labels, states, datetime.fromtimestamp(1e9, UTC), "base")
        assert len(await AsyncSandbox.list(query, order="asc").next_items()) == 2

    async def list_pages(self) -> None:
        paginator = AsyncSandbox.list(limit=3)
        assert [len(await paginator.next_items()) for _ in range(2)] == [3, 1]

    async def info(self) -> None:
        await self.sandbox.get_info()

    async def timeout(self) -> None:
        await self.sandbox.set_timeout(1200)

    async def health(self) -> None:
        assert await self.sandbox.is_running()

    async def kill(self) -> None:
        assert await self.sandbox.kill()

    async def run(self) -> None:
        await self.sandbox.commands.run("echo hi", envs={"B": "c"}, cwd="/tmp", user="root")

    async def spawn(self) -> None:
        self.process = await self.sandbox.commands.run(
            "cat; sleep 600", background=True, stdin=True, cwd=HOME
        )

    async def stdin(self) -> None:
        await self.process.send_stdin(b"\x00\xfb\xff")

    async def close_stdin(self) -> None:
        await self.process.close_stdin()

    async def list_processes(self) -> None:
        assert len(await self.sandbox.commands.list()) == 1

    async def attach(self) -> None:
        await self.process.disconnect()
        self.process = await self.sandbox.commands.connect(self.process.pid)

    async def kill_process(self) -> None:
        await self.process.disconnect()
        assert await self.process.kill()

    async def pty_create(self) -> None:
        size = PtySize(rows=24, cols=80)
        self.process = await self.sandbox.pty.create(size, lambda _: None, cwd=HOME)

    async def pty_input(self) -> None:
        await self.sandbox.pty.send_stdin(self.process.pid, b"true\n")

    async def pty_resize(self) -> None:
        await self.sandbox.pty.resize(self.process.pid, PtySize(rows=30, cols=100))
        await self.process.disconnect()

    async def write(self) -> None:
        await self.sandbox.files.write(FILE, "text")

    async def write_as_user(self) -> None:
        await self.sandbox.files.write("/tmp/roots", "text", user="root")

    async def write_many(self) -> None:
        await self.sandbox.files.write_files(
            [{"path": f"{HOME}/one", "data": "1"}, {"path": f"{HOME}/sub/é 2", "data": "2"}]
        )

    async def write_stream(self) -> None:
        async def chunks() -> AsyncIterator[bytes]:
            yield b"te"
            yield b"xt"

        await self.sandbox.files.write(FILE, chunks())

    async def write_gzip(self) -> None:
        await self.sandbox.files.write(FILE, "text", gzip=True)

    async def write_metadata(self) -> None:
        await self.sandbox.files.write(FILE, "text", metadata={"made-by": "a test"})

    async def read(self) -> None:
        assert await self.sandbox.files.read(FILE) == "text"

    async def read_stream(self) -> None:
        reader = await self.sandbox.files.read(FILE, format="stream", user="root")
        assert b"".join([chunk async for chunk in reader]) == b"text"

    async def read_gzip(self) -> None:
        assert await self.sandbox.files.read(FILE, gzip=True) == "text"

    async def stat(self) -> None:
        await self.sandbox.files.get_info(FILE, user="root")

    async def list_dir(self) -> None:
        await self.sandbox.files.list(HOME, depth=2)

    async def make_dir(self) -> None:
        assert await self.sandbox.files.make_dir(f"{HOME}/made")

    async def move(self) -> None:
        await self.sandbox.files.rename(f"{HOME}/made", f"{HOME}/moved")

    async def remove(self) -> None:
        await self.sandbox.files.remove(f"{HOME}/moved")

    async def watch(self) -> None:
        watch = await self.sandbox.files.watch_dir(HOME, lambda _: None)
        await watch.stop()

    async def pause(self) -> None:
        assert await self.sandbox.pause(strict=True, mode="full")

    async def resume(self) -> None:
        await self.sandbox.connect(timeout=900)

    async def stop(self) -> None:
        assert await self.sandbox.pause(strict=True, mode="filesystem")

    async def start(self) -> None:
        await self.resume()

    async def retention(self) -> None:
        await self.sandbox.set_paused_retention(7200)

    async def network(self) -> None:
        await self.sandbox.update_network({"allow_out": ["b.invalid"], "deny_out": ["0.0.0.0/0"]})

    async def metrics(self) -> None:
        await self.sandbox.get_metrics()

    async def fork(self) -> None:
        assert len(await self.sandbox.fork(count=2, timeout=600)) == 2

    async def snapshot(self) -> None:
        self.snapshot_id = (await self.sandbox.create_snapshot("theirs")).snapshot_id

    async def list_snapshots(self) -> None:
        assert len(await AsyncSandbox.list_snapshots().next_items()) == 2

    async def delete_snapshot(self) -> None:
        assert await AsyncSandbox.delete_snapshot(self.snapshot_id)

    async def create_volume(self) -> None:
        self.volume = await AsyncVolume.create("theirs")

    async def open_volume(self) -> None:
        self.volume = await AsyncVolume.connect(self.volume.volume_id)

    async def volume_write(self) -> None:
        await self.volume.write_file("/a b&é", "text", force=True)

    async def volume_read(self) -> None:
        assert await self.volume.read_file("/a b&é") == "text"

    async def volume_list(self) -> None:
        await self.volume.list("/", depth=2)

    async def delete_volume(self) -> None:
        assert await AsyncVolume.destroy(self.volume.volume_id)

    async def signed_url(self, sandbox_id: str, use: str, user: str | None, end: int | None) -> str:
        """The URL for any sandbox, so that both clients can sign with the same token."""
        sandbox = await AsyncSandbox.connect(sandbox_id)
        sign = sandbox.upload_url if use == "upload" else sandbox.download_url
        while True:
            now = int(time.time())
            url = sign(FILE, user, end - now if end else None)
            # The SDK reads the clock too, and has to have seen the same second.
            if int(time.time()) == now:
                return url


async def serve() -> None:
    operations = Operations()
    while line := await asyncio.to_thread(sys.stdin.readline):
        name, *arguments = json.loads(line)
        print(json.dumps(await getattr(operations, name)(*arguments)), flush=True)


if __name__ == "__main__":
    require_stand_in()
    asyncio.run(serve())

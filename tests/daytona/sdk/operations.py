"""The SDK's half of the request comparison.

Each line of stdin is a JSON array with the name of an operation, and is answered with a line
once that is done.
"""

import asyncio
import json
import sys
from datetime import UTC, datetime

from daytona import AsyncDaytona, DaytonaConfig, v2

from loopback import require_stand_in

HOME = "/home/user"
FILE = f"{HOME}/a b&é.txt"
LABELS = {"k &=": "a b&c=d+%é"}
TEN_MINUTES: v2.LifecyclePolicyOptions = {"timeout_seconds": 600, "on_timeout": "delete"}
CLOSED: v2.NetworkPolicyInput = {"block_all": True, "allow_cidrs": []}


class Operations:
    """Each method has a twin of the same name in `certification/operations.rs`."""

    sandbox: v2.AsyncSandbox
    process: v2.AsyncProcessHandle
    session: v2.AsyncSession
    snapshot: v2.Snapshot
    volume: v2.Volume

    def __init__(self, daytona: AsyncDaytona) -> None:
        self.daytona = daytona

    async def create(self) -> None:
        self.sandbox = await self.daytona.v2.create(
            "built",
            env={"A": "b"},
            labels=LABELS,
            resources=v2.Resources(cpu=2, cpu_max=2, memory_mib=512, memory_max_mib=512),
            persistent=True,
            user="user",
            region="eu",
            lifecycle_policy=TEN_MINUTES,
            network_policy=CLOSED,
        )

    async def create_spot(self) -> None:
        await self.daytona.v2.create(
            "built",
            spot=True,
            persistent=False,
            user="user",
            lifecycle_policy=TEN_MINUTES,
            network_policy=CLOSED,
        )

    async def create_gpu(self) -> None:
        await self.daytona.v2.create_gpu(
            "built",
            gpu_type="h100",
            gpu_count=2,
            user="user",
            lifecycle_policy=TEN_MINUTES,
            network_policy=CLOSED,
        )

    async def create_macos(self) -> None:
        await self.daytona.v2.create_macos(
            "base-macos", persistent=True, lifecycle_policy=TEN_MINUTES, network_policy=CLOSED
        )

    async def get(self) -> None:
        await self.daytona.v2.get(self.sandbox.id)

    async def search(self) -> None:
        await self.daytona.v2.search(
            labels=LABELS,
            states=["paused"],
            name_prefix="a b",
            created_start_at=datetime.fromtimestamp(10**9, UTC),
            sort="created_at",
            order="asc",
            limit=200,
        )

    async def labels(self) -> None:
        await self.sandbox.set_labels({"c": "d"})

    async def timers(self) -> None:
        await self.sandbox.update_lifecycle_policy(idle_expiry_seconds=900, on_idle_timeout="stop")

    async def reset_idle_timer(self) -> None:
        await self.sandbox.reset_idle_timer()

    async def update_env(self) -> None:
        await self.sandbox.update_env({"B": "c"})

    async def network(self) -> None:
        rules: v2.NetworkPolicyInput = {**CLOSED, "allow_domains": ["allowed.invalid"]}
        etag = (await self.sandbox.get_network_policy()).etag
        await self.sandbox.update_network_policy(network_policy=rules, if_match=etag)

    async def metrics(self) -> None:
        await self.sandbox.metrics()

    async def entrypoint_log(self) -> None:
        await self.sandbox.entrypoint_logs()

    async def build_log(self) -> None:
        await self.sandbox.follow_build_logs(on_logs=lambda _: None)

    async def run(self) -> None:
        await self.sandbox.exec(argv=["echo", "hi"], cwd=HOME, env={"B": "c"}, execution_timeout=60)

    async def spawn(self) -> None:
        self.process = await self.sandbox.process.start(
            argv=["sleep", "600"], cwd=HOME, stdin="open", keep_logs="until_cleanup"
        )

    async def stdin(self) -> None:
        await self.process.write_stdin(b"\xff")

    async def close_stdin(self) -> None:
        await self.process.close_stdin()

    async def list_processes(self) -> None:
        await self.sandbox.process.list(state="running")

    async def signal(self) -> None:
        await self.process.kill(signal="TERM")
        await self.process.wait()

    async def replay(self) -> None:
        async for _ in self.process.stream_logs(encoding="base64"):
            pass

    async def forget(self) -> None:
        await self.process.delete()

    async def open_session(self) -> None:
        self.session = await self.sandbox.process.create_session(
            cwd=HOME, env={"B": "c"}, shell="bash"
        )

    async def run_in_session(self) -> None:
        await self.session.run("echo hi")

    async def close_session(self) -> None:
        await self.session.delete()

    async def terminal(self) -> None:
        size = v2.TerminalSize(cols=80, rows=24)
        self.process = await self.sandbox.pty.start("cat", cwd=HOME, terminal=size)

    async def resize(self) -> None:
        await self.process.resize(120, 40)

    async def terminal_socket(self) -> None:
        await (await self.process.attach()).close()

    async def write(self) -> None:
        await self.sandbox.fs.write_text(FILE, "text")

    async def read(self) -> None:
        await self.sandbox.fs.read_bytes(FILE)

    async def write_many(self) -> None:
        await self.sandbox.fs.write_many({FILE: b"text", f"{HOME}/b": b"more"})

    async def read_many(self) -> None:
        await self.sandbox.fs.read_many([FILE, f"{HOME}/b"])

    async def find_text(self) -> None:
        await self.sandbox.fs.grep(HOME, "t&x")

    async def find_names(self) -> None:
        await self.sandbox.fs.glob(HOME, "a *")

    async def replace_text(self) -> None:
        await self.sandbox.fs.replace([FILE], "t", "é")

    async def watch(self) -> None:
        await (await self.sandbox.fs.watch_dir(HOME, lambda _: None, recursive=True)).stop()

    async def list_ports(self) -> None:
        await self.sandbox.ports.list()

    async def port_url(self) -> None:
        await self.sandbox.ports.preview_link(8000)

    async def signed_port_url(self) -> None:
        await self.sandbox.ports.signed_preview_link(8000, expires_in_seconds=600)

    async def signed_file_url(self) -> None:
        await self.sandbox.fs.presigned_download_url(FILE, expires_in_seconds=600)

    async def revoke_urls(self) -> None:
        await self.sandbox.rotate_signing_key()
        await self.sandbox.ports.expire_signed_preview_links()

    async def access_token(self) -> None:
        await self.sandbox.create_access_token(
            operations=["toolbox:fs"], ports=[8000], ttl_seconds=3600
        )

    async def pause(self) -> None:
        await self.sandbox.pause()

    async def resume(self) -> None:
        await self.sandbox.resume()

    async def stop(self) -> None:
        await self.sandbox.stop()

    async def start(self) -> None:
        await self.sandbox.start()

    async def fork(self) -> None:
        await self.sandbox.fork(memory=False)

    async def take_snapshot(self) -> None:
        self.snapshot = await self.sandbox.create_snapshot("theirs")
        await self.daytona.v2.snapshots.get(self.snapshot.id, wait="ready")

    async def capture(self) -> None:
        await self.sandbox.capture_image(name="theirs")

    async def restore(self) -> None:
        await self.daytona.v2.create_from_snapshot(self.snapshot.id, lifecycle_policy=TEN_MINUTES)

    async def delete_snapshot(self) -> None:
        await self.daytona.v2.snapshots.delete(self.snapshot.id)

    async def create_volume(self) -> None:
        self.volume = await self.daytona.v2.volumes.create(name="theirs")

    async def delete_volume(self) -> None:
        await self.daytona.v2.volumes.delete(self.volume.id)

    async def delete(self) -> None:
        await self.sandbox.delete()


async def serve() -> None:
    config = DaytonaConfig(events=v2.SandboxEventsConfig(enabled=False))
    async with AsyncDaytona(config) as daytona:
        operations = Operations(daytona)
        while line := await asyncio.to_thread(sys.stdin.readline):
            [name] = json.loads(line)
            print(json.dumps(await getattr(operations, name)()), flush=True)


if __name__ == "__main__":
    require_stand_in()
    asyncio.run(serve())

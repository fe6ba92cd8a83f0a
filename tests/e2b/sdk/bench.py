"""The official SDK's half of the benchmark: `bench.py COMMANDS MIB` prints its figures as JSON.

Each figure is in seconds, once for the sync SDK and once for the async one.
"""

import asyncio
import json
import statistics
import sys
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager

from e2b import AsyncSandbox, Sandbox

from loopback import require_stand_in

MIB = bytes(range(256)) * 4096
TRANSFERS = 3

Samples = dict[str, list[float]]


@contextmanager
def timed(samples: Samples, name: str, clock: Callable[[], float]) -> Iterator[None]:
    started = clock()
    yield
    samples.setdefault(name, []).append(clock() - started)


def with_sync(commands: int, mib: int) -> Samples:
    samples: Samples = {}
    with Sandbox.create(timeout=3600) as sandbox:
        for _ in range(commands // 10):
            sandbox.commands.run("echo hi")
        with timed(samples, "cpu", time.process_time):
            for _ in range(commands):
                assert sandbox.commands.run("echo hi").stdout == "hi\n"
        for _ in range(TRANSFERS):
            with timed(samples, "up", time.perf_counter):
                sandbox.files.write("big", (MIB for _ in range(mib)))
            with timed(samples, "down", time.perf_counter):
                size = sum(map(len, sandbox.files.read("big", format="stream")))
            assert size == mib * len(MIB)
            sandbox.files.remove("big")
    return samples


async def with_async(commands: int, mib: int) -> Samples:
    async def chunks() -> AsyncIterator[bytes]:
        for _ in range(mib):
            yield MIB

    samples: Samples = {}
    async with await AsyncSandbox.create(timeout=3600) as sandbox:
        for _ in range(commands // 10):
            await sandbox.commands.run("echo hi")
        with timed(samples, "cpu", time.process_time):
            for _ in range(commands):
                assert (await sandbox.commands.run("echo hi")).stdout == "hi\n"
        for _ in range(TRANSFERS):
            with timed(samples, "up", time.perf_counter):
                await sandbox.files.write("big", chunks())
            with timed(samples, "down", time.perf_counter):
                reader = await sandbox.files.read("big", format="stream")
                size = sum([len(chunk) async for chunk in reader])
            assert size == mib * len(MIB)
            await sandbox.files.remove("big")
    return samples


if __name__ == "__main__":
    require_stand_in()
    commands, mib = map(int, sys.argv[1:])
    runs = [with_sync(commands, mib), asyncio.run(with_async(commands, mib))]
    print(json.dumps({name: [statistics.median(run[name]) for run in runs] for name in runs[0]}))

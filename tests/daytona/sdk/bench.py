"""The official SDK's half of the benchmark: `bench.py COMMANDS` prints its figures as JSON.

The figure is seconds of CPU, once for the sync SDK and once for the async one.
"""

import asyncio
import json
import sys
import time

from daytona import AsyncDaytona, Daytona, v2

from loopback import require_stand_in

AN_HOUR: v2.LifecyclePolicyOptions = {"timeout_seconds": 3600}


def with_sync(commands: int) -> float:
    with Daytona() as client:
        sandbox = client.v2.create(lifecycle_policy=AN_HOUR)
        for count in (commands // 10, commands):
            started = time.process_time()
            for _ in range(count):
                assert sandbox.exec("echo hi").stdout == "hi\n"
        spent = time.process_time() - started
        sandbox.delete()
    return spent


async def with_async(commands: int) -> float:
    async with AsyncDaytona() as client:
        sandbox = await client.v2.create(lifecycle_policy=AN_HOUR)
        for count in (commands // 10, commands):
            started = time.process_time()
            for _ in range(count):
                assert (await sandbox.exec("echo hi")).stdout == "hi\n"
        spent = time.process_time() - started
        await sandbox.delete()
    return spent


if __name__ == "__main__":
    require_stand_in()
    commands = int(sys.argv[1])
    print(json.dumps({"cpu": [with_sync(commands), asyncio.run(with_async(commands))]}))

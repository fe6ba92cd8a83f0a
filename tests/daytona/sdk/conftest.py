"""Certification: the official SDK, unmodified, drives the stand-in.

The SDK checks each answer against its own models. Its sync client runs the async one on a
thread, so these tests use the async one, and one of them the sync one.
"""

from collections.abc import AsyncIterator

import pytest
from daytona import AsyncDaytona, v2

from loopback import require_stand_in

require_stand_in()


@pytest.fixture(scope="session")
def anyio_backend() -> str:
    return "asyncio"


@pytest.fixture
async def daytona() -> AsyncIterator[AsyncDaytona]:
    async with AsyncDaytona() as client:
        yield client
        for sandbox in [each async for each in client.v2.iter()]:
            if sandbox.raw_state not in ("deleting", "deleted"):
                await sandbox.delete()


@pytest.fixture
async def sandbox(daytona: AsyncDaytona) -> v2.AsyncSandbox:
    return await daytona.v2.create(persistent=True)

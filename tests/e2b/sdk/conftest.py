"""Certification: the official SDK, unmodified, drives the stand-in.

A test that takes `sdk`, `sandbox` or `volumes` runs twice, on the async SDK and on the sync one.
"""

import inspect
from collections.abc import AsyncIterator, Iterator
from typing import cast

import pytest
from e2b import (
    AsyncSandbox,
    AsyncVolume,
    CommandHandle,
    Sandbox,
    SandboxPaginator,
    SnapshotPaginator,
    Volume,
)

from loopback import require_stand_in

require_stand_in()


class Awaited:
    """Gives an object of the sync SDK the signatures of its async twin."""

    def __init__(self, target: object) -> None:
        self._target = target

    def __getattr__(self, name: str) -> object:
        member = getattr(self._target, name)
        if name in ("commands", "files", "pty"):
            return Awaited(member)
        if not inspect.isroutine(member):
            return member

        def call(*args: object, **options: object) -> object:
            return awaited(member(*args, **options))

        async def coroutine(*args: object, **options: object) -> object:
            return call(*args, **options)

        is_plain = name.endswith("_url") or name in ("get_host", "list_snapshots")
        return call if is_plain or (self._target is Sandbox and name == "list") else coroutine


def awaited(result: object) -> object:
    if isinstance(result, list):
        return [awaited(item) for item in result]
    twins = Sandbox | CommandHandle | SandboxPaginator | SnapshotPaginator | Volume
    return Awaited(result) if isinstance(result, twins) else result


@pytest.fixture(scope="session")
def anyio_backend() -> str:
    return "asyncio"


@pytest.fixture(params=["sync", "async"])
def sdk(request: pytest.FixtureRequest) -> type[AsyncSandbox]:
    return cast(type[AsyncSandbox], Awaited(Sandbox)) if request.param == "sync" else AsyncSandbox


@pytest.fixture
def volumes(sdk: type[AsyncSandbox]) -> type[AsyncVolume]:
    return AsyncVolume if sdk is AsyncSandbox else cast(type[AsyncVolume], Awaited(Volume))


@pytest.fixture
async def sandbox(sdk: type[AsyncSandbox]) -> AsyncIterator[AsyncSandbox]:
    sandbox = await sdk.create()
    yield sandbox
    await sandbox.kill()


@pytest.fixture
def sync_sandbox() -> Iterator[Sandbox]:
    with Sandbox.create() as sandbox:
        yield sandbox


@pytest.fixture
async def async_sandbox() -> AsyncIterator[AsyncSandbox]:
    async with await AsyncSandbox.create() as sandbox:
        yield sandbox

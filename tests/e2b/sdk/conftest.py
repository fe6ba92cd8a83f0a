"""Certification: the official SDK, unmodified, drives the stand-in.

A test that takes `sdk` or `sandbox` runs twice, on the async SDK and on the sync one.
"""

import inspect
from collections.abc import AsyncIterator, Iterator
from typing import cast

import pytest
from e2b import AsyncSandbox, CommandHandle, Sandbox, SandboxPaginator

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
            result = member(*args, **options)
            has_twin = isinstance(result, Sandbox | CommandHandle | SandboxPaginator)
            return Awaited(result) if has_twin else result

        async def coroutine(*args: object, **options: object) -> object:
            return call(*args, **options)

        is_plain = name.endswith("_url") or (self._target is Sandbox and name == "list")
        return call if is_plain else coroutine


@pytest.fixture(scope="session")
def anyio_backend() -> str:
    return "asyncio"


@pytest.fixture(params=["sync", "async"])
def sdk(request: pytest.FixtureRequest) -> type[AsyncSandbox]:
    return cast(type[AsyncSandbox], Awaited(Sandbox)) if request.param == "sync" else AsyncSandbox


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

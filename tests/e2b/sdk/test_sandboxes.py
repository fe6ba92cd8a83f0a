"""The control plane, and the proxy in front of envd."""

from datetime import UTC, datetime, timedelta
from uuid import uuid4

import e2b
import pytest
from e2b import AsyncSandbox, AsyncSandboxPaginator, SandboxQuery, SandboxState

pytestmark = pytest.mark.anyio


async def pages(paginator: AsyncSandboxPaginator) -> list[list[str]]:
    found = []
    while paginator.has_next:
        found.append([info.sandbox_id for info in await paginator.next_items()])
    return found


async def seconds_left(sandbox: AsyncSandbox) -> float:
    return ((await sandbox.get_info()).end_at - datetime.now(UTC)).total_seconds()


async def test_create_keeps_its_settings(sdk: type[AsyncSandbox]) -> None:
    sandbox = await sdk.create(
        timeout=600, metadata={"job": "a"}, envs={"WHO": "zoë"}, allow_internet_access=False
    )
    info = await sandbox.get_info()
    assert (info.sandbox_id, info.state) == (sandbox.sandbox_id, SandboxState.RUNNING)
    assert (info.name, info.metadata, info.allow_internet_access) == ("base", {"job": "a"}, False)
    assert (info.end_at - info.started_at).total_seconds() == pytest.approx(600, abs=30)
    assert (await sandbox.commands.run("echo $WHO")).stdout == "zoë\n"
    assert await sandbox.kill()


async def test_an_idempotency_key_makes_one_sandbox(sdk: type[AsyncSandbox]) -> None:
    key = str(uuid4())
    first, again = [await sdk.create(idempotency_key=key) for _ in range(2)]
    assert first.sandbox_id == again.sandbox_id
    assert await first.kill()


@pytest.mark.parametrize("lifetime", [0, 10_000_000])
async def test_create_refuses_a_bad_lifetime(sdk: type[AsyncSandbox], lifetime: int) -> None:
    with pytest.raises(e2b.SandboxException, match="400"):
        await sdk.create(timeout=lifetime)


async def test_a_wrong_key_is_refused(sdk: type[AsyncSandbox]) -> None:
    with pytest.raises(e2b.AuthenticationException):
        await sdk.create(api_key="e2b_wrong")


async def test_a_malformed_id_is_not_a_missing_one(sdk: type[AsyncSandbox]) -> None:
    with pytest.raises(e2b.SandboxException, match="400"):
        await sdk.get_info("Not_An_Id")
    with pytest.raises(e2b.SandboxNotFoundException):
        await sdk.get_info("nosuchsandbox")


async def test_connect_only_extends(sdk: type[AsyncSandbox], sandbox: AsyncSandbox) -> None:
    await sandbox.files.write("note", "kept")
    again = await sdk.connect(sandbox.sandbox_id, timeout=900)
    assert await again.files.read("note") == "kept"
    await sdk.connect(sandbox.sandbox_id, timeout=10)
    assert await seconds_left(sandbox) == pytest.approx(900, abs=60)


async def test_set_timeout_shortens_and_clamps(sandbox: AsyncSandbox) -> None:
    await sandbox.set_timeout(120)
    assert await seconds_left(sandbox) == pytest.approx(120, abs=60)
    await sandbox.set_timeout(10_000_000)
    assert 3000 < await seconds_left(sandbox) <= 86_400


async def test_a_sandbox_ends_at_its_timeout_and_cuts_its_streams(sandbox: AsyncSandbox) -> None:
    command = await sandbox.commands.run("sleep 600", background=True)
    await sandbox.set_timeout(1)
    with pytest.raises(e2b.SandboxNotRunningException):
        await command.wait()


async def test_a_killed_sandbox_is_404_to_the_api_and_502_to_envd(sandbox: AsyncSandbox) -> None:
    assert await sandbox.is_running()
    assert await sandbox.kill()
    assert not await sandbox.kill()
    assert not await sandbox.is_running()
    for api_call in (sandbox.get_info(), sandbox.set_timeout(60), sandbox.connect()):
        with pytest.raises(e2b.SandboxNotFoundException):
            await api_call
    files = sandbox.files
    for envd_call in (sandbox.commands.run("true"), files.read("a"), files.exists("a")):
        with pytest.raises(e2b.SandboxNotRunningException):
            await envd_call


async def test_list_filters_orders_and_pages(sdk: type[AsyncSandbox]) -> None:
    # Each of these characters is lost if the filter is decoded too few or too many times.
    metadata = {"k &=": f"a b&c=d+%25/é {uuid4()}"}
    sandboxes = [await sdk.create(metadata=metadata) for _ in range(3)]
    other = await sdk.create(metadata={"k &=": "another"})
    a, b, c = (sandbox.sandbox_id for sandbox in sandboxes)

    assert await pages(sdk.list(SandboxQuery(metadata), limit=2)) == [[c, b], [a]]
    assert await pages(sdk.list(SandboxQuery(metadata), limit=2, order="asc")) == [[a, b], [c]]
    both = [SandboxState.RUNNING, SandboxState.PAUSED]
    hour, now = timedelta(hours=1), datetime.now(UTC)
    everything = SandboxQuery(metadata, both, started_after=now - hour, template="base")
    assert await pages(sdk.list(everything)) == [[c, b, a]]
    assert await pages(sdk.list(SandboxQuery(metadata, [SandboxState.PAUSED]))) == [[]]
    assert await pages(sdk.list(SandboxQuery(metadata, started_after=now + hour))) == [[]]
    for sandbox in (*sandboxes, other):
        assert await sandbox.kill()
    assert await pages(sdk.list(SandboxQuery(metadata))) == [[]]


async def test_envd_checks_the_token_except_for_health(sandbox: AsyncSandbox) -> None:
    routing = {"E2b-Sandbox-Id": sandbox.sandbox_id, "E2b-Sandbox-Port": "49983"}
    stranger = e2b.Sandbox(
        sandbox_id=sandbox.sandbox_id,
        sandbox_domain=None,
        envd_version=sandbox._envd_version,
        envd_access_token="wrong",
        traffic_access_token=None,
        connection_config=e2b.ConnectionConfig(
            extra_sandbox_headers={**routing, "X-Access-Token": "wrong"}
        ),
    )
    assert stranger.is_running()
    with pytest.raises(e2b.AuthenticationException):
        stranger.commands.run("touch made")
    with pytest.raises(e2b.AuthenticationException):
        stranger.files.make_dir("made")
    with pytest.raises(e2b.AuthenticationException):
        stranger.files.write("made", "")
    assert not await sandbox.files.exists("made")

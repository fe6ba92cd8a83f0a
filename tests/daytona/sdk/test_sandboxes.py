"""Creating, finding and changing sandboxes."""

import asyncio
import os

import pytest
from daytona import AsyncDaytona, Daytona, DaytonaConfig, v2

pytestmark = pytest.mark.anyio


def test_the_sync_client_runs_a_command() -> None:
    with Daytona() as client:
        sandbox = client.v2.create()
        assert sandbox.exec("echo hi").stdout == "hi\n"
        sandbox.delete()


async def test_a_record_says_what_was_asked_for(daytona: AsyncDaytona) -> None:
    size = v2.Resources(cpu=1, memory_mib=512, disk_mib=2048)
    made = await daytona.v2.create(labels={"a": "é &"}, resources=size, region="eu", spot=True)
    found = await daytona.v2.get(made.id)
    assert (found.raw_state, found.labels, found.region) == ("running", {"a": "é &"}, "eu")
    assert (found.cpu, found.memory_mib, found.disk_mib) == (1, 512, 2048)
    assert (found.spot, found.persistent, found.sandbox_class) == (True, False, "linux")


async def test_gpus_and_macos_have_routes_of_their_own(daytona: AsyncDaytona) -> None:
    gpu = await daytona.v2.create_gpu("built", gpu_type="h100", gpu_count=2)
    mac = await daytona.v2.create_macos("base-macos")
    await asyncio.gather(gpu.refresh_data(), mac.refresh_data())
    assert (gpu.sandbox_class, gpu.gpu_count, mac.sandbox_class) == ("gpu", 2, "macos")


async def test_a_repeated_name_is_the_same_sandbox(daytona: AsyncDaytona) -> None:
    first, second = await daytona.v2.create(name="twice"), await daytona.v2.create(name="twice")
    assert second.id == first.id
    assert (await second.exec("echo minted")).stdout == "minted\n"
    with pytest.raises(v2.ConflictError):
        await daytona.v2.create(name="twice", labels={"other": "body"})


async def test_an_image_must_be_registered(daytona: AsyncDaytona) -> None:
    with pytest.raises(v2.ImageNotFoundError):
        await daytona.v2.create("debian")


async def test_the_index_keeps_the_deleted(daytona: AsyncDaytona) -> None:
    labels = {"job": "search"}
    made = [await daytona.v2.create(labels=labels) for _ in range(3)]
    await made[0].delete()
    assert (await daytona.v2.get(made[0].id)).raw_state in ("deleting", "deleted")

    for _ in range(600):
        if (await daytona.v2.search(labels=labels)).total == len(made):
            break
        await asyncio.sleep(0.1)
    pages = daytona.v2.search_iter(labels=labels, sort="created_at", order="asc", limit=2)
    assert [found.id async for found in pages] == [sandbox.id for sandbox in made]
    with pytest.raises(v2.NotFoundError):
        await daytona.v2.get("sbx_unknown")


async def test_labels_and_variables_change(sandbox: v2.AsyncSandbox) -> None:
    assert (await sandbox.set_labels({"b": "c"}))["b"] == "c"
    await sandbox.update_env({"A": "1", "B": "2"})
    await sandbox.update_env({}, unset=["B"])
    assert (await sandbox.exec("echo $A$B")).stdout == "1\n"


async def test_a_network_policy_is_guarded_by_its_etag(sandbox: v2.AsyncSandbox) -> None:
    before = await sandbox.get_network_policy()
    assert before.desired is None
    rules: v2.NetworkPolicyInput = {"allow_domains": ["a.invalid"]}
    after = await sandbox.update_network_policy(network_policy=rules, if_match=before.etag)
    assert after.desired is not None
    assert after.desired.block_all
    with pytest.raises(v2.PreconditionFailedError):
        await sandbox.reset_network_policy(if_match=before.etag)
    assert (await sandbox.reset_network_policy(if_match=after.etag)).desired is None


async def test_metrics_and_logs_are_read(daytona: AsyncDaytona) -> None:
    sandbox = await daytona.v2.create("built")
    assert (await sandbox.metrics()).memory_total_bytes > 0
    assert "is up" in await sandbox.entrypoint_logs()
    assert await sandbox.build_logs() == "step 1\ndone\n"
    parts: list[str] = []
    end = await sandbox.follow_build_logs(on_logs=parts.append)
    assert "".join(parts).endswith("\nstep 1\ndone\n")
    assert (end.status, end.output_complete) == ("ready", True)


async def test_a_jwt_is_exchanged(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.delenv("DAYTONA_API_KEY")
    jwt, project = os.environ["SANDPLUG_STANDIN_JWT"], os.environ["SANDPLUG_STANDIN_PROJECT_ID"]
    async with AsyncDaytona(DaytonaConfig(jwt_token=jwt, project_id=project)) as client:
        assert len((await client.v2.images.list()).items) >= 1
    async with AsyncDaytona(DaytonaConfig(api_key="wrong")) as client:
        with pytest.raises(v2.AuthenticationError):
            await client.v2.list()

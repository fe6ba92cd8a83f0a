"""Images, secrets, Docker, volume pulls and the desktop."""

import base64
from pathlib import Path
from uuid import uuid4

import anyio
import pytest
from daytona import AsyncDaytona, v2

pytestmark = pytest.mark.anyio


async def test_an_image_is_built_from_a_context_and_promoted(
    daytona: AsyncDaytona, tmp_path: Path
) -> None:
    (tmp_path / "big").write_bytes(bytes(300_000))
    builder = v2.ImageBuilder.from_registry("debian").add_local_file(tmp_path / "big", "/srv/big")
    images, log = daytona.v2.images, list[str]()
    image = await images.build(builder.run_commands("wc -c < /srv/big"))
    await images.follow_build_logs(image.id, on_logs=lambda text: log.append(str(text)))
    assert "300000" in "".join(log)
    assert (await images.promote(image.id, f"i-{uuid4()}")).status == "ready"
    assert [it.status for it in (await images.list_builds(image.id)).items] == ["succeeded"]


async def test_a_secret_is_set_attached_and_deleted(
    daytona: AsyncDaytona, sandbox: v2.AsyncSandbox
) -> None:
    secrets = daytona.v2.secrets
    await secrets.set("KEY", "value", allowed_domains=["api.invalid"])
    assert [it.name for it in (await secrets.list()).items] == ["KEY"]
    assert (await secrets.get("KEY")).allowed_domains == ("api.invalid",)
    await sandbox.replace_secrets(secrets=["KEY"], if_match=(await sandbox.get_secrets()).etag)
    assert list((await sandbox.get_secrets()).secrets) == ["KEY"]
    await secrets.delete("KEY")


async def test_docker_and_a_volume_say_how_they_are(sandbox: v2.AsyncSandbox) -> None:
    assert (await sandbox.docker.status()).state == "not_present"
    assert (await sandbox.volumes.pull("vol_1", request_id="r1")).status == "unchanged"


async def test_an_exposed_port_is_listed_and_withdrawn(sandbox: v2.AsyncSandbox) -> None:
    await sandbox.ports.expose(8000)
    assert [it.port for it in (await sandbox.ports.list_endpoints()).items] == [8000]
    await sandbox.ports.unexpose(8000)
    assert not (await sandbox.ports.list_endpoints()).items


async def test_the_desktop_takes_input(sandbox: v2.AsyncSandbox) -> None:
    desktop = sandbox.computer_use
    await desktop.start()
    assert (await desktop.status()).desktop == "ready"
    assert (await desktop.service.status())["xvfb"].running
    await desktop.service.restart("xvfb")
    assert (await desktop.service.logs("xvfb")).logs == (
        await desktop.service.errors("xvfb")
    ).errors
    assert (await desktop.display.info()).displays[0].width == 1024
    await sandbox.process.start("DISPLAY=:0 xterm -T pad -e sh -c 'head -n 1 > typed'")
    with anyio.fail_after(60):
        while not (await desktop.display.windows()).windows:  # noqa: ASYNC110
            await anyio.sleep(0.05)

    recording = await desktop.recording.start()
    await desktop.mouse.move(x=1, y=1)
    await desktop.mouse.drag(start_x=1, start_y=1, end_x=9, end_y=9)
    await desktop.mouse.scroll(x=9, y=9, direction="down")
    await desktop.mouse.click(x=30, y=20)
    assert (await desktop.mouse.position()).x == 30
    assert (await desktop.a11y.tree(scope="all")).root.role == "desktop frame"
    [pad] = (await desktop.a11y.find(scope="all", name="pad")).matches
    await desktop.a11y.focus(id=pad.id)
    await desktop.a11y.invoke(id=pad.id)
    await desktop.a11y.set_value(id=pad.id, value="a")
    await desktop.keyboard.type(text="b")
    await desktop.keyboard.hotkey(keys="shift+c")
    assert base64.b64decode((await desktop.screen.screenshot()).screenshot)[1:4] == b"PNG"
    await desktop.keyboard.key(key="enter")
    typed = await sandbox.exec("until [ -s typed ]; do sleep 0.05; done; cat typed", timeout=60)
    assert typed.stdout == "abC\n"

    await desktop.recording.stop(id=recording.id)
    assert (await desktop.recording.get(recording.id)).status == "completed"
    await desktop.recording.delete(recording.id)
    assert not (await desktop.recording.list()).recordings
    await desktop.stop()

"""`sandplug.openai_agents`: what the SDK's examples do, with scripted models."""

import asyncio
import http.client
import io
import json
import re
import uuid
from pathlib import Path

import pytest
from agents import RunConfig, Runner, RunState, function_tool
from agents.sandbox import Manifest, SandboxAgent, SandboxPathGrant, SandboxRunConfig, errors
from agents.sandbox.capabilities import Filesystem, Shell
from agents.sandbox.entries import Dir, DockerVolumeMountStrategy, File, LocalDir, S3Mount
from agents.sandbox.manifest import Environment
from agents.sandbox.snapshot import LocalSnapshotSpec, NoopSnapshotSpec
from agents.sandbox.types import User
from agents.testing import ScriptedModel, assistant_message, function_call
from openai.types.responses import ResponseCustomToolCall

from sandplug.openai_agents import SandplugSandboxClient, SandplugSandboxClientOptions

NOTES = Manifest(entries={"notes.txt": File(content=b"first\n")})


@pytest.fixture
def labels():
    return {"test": uuid.uuid4().hex}


@pytest.fixture
def sandboxes(host, labels):
    return lambda: host.list_sandboxes(labels=labels)


@pytest.fixture
def client(host, options, labels, sandboxes):
    yield SandplugSandboxClient(host, labels=labels, **options)
    left = sandboxes()
    for it in left:
        host.open_sandbox(it.id).destroy()
    assert left == []


def call(tool, **arguments):
    return [function_call(tool, arguments, call_id=uuid.uuid4().hex)]


def patch(text):
    text = f"*** Begin Patch\n{text}\n*** End Patch"
    kind, id = "custom_tool_call", uuid.uuid4().hex
    return [ResponseCustomToolCall(type=kind, call_id=id, name="apply_patch", input=text)]


def agent(*steps, **settings):
    model = ScriptedModel([*steps, [assistant_message("Done")]])
    return SandboxAgent(name="Coder", model=model, capabilities=[Shell(), Filesystem()], **settings)


def config(**sandbox):
    sandbox = SandboxRunConfig(**{"snapshot": NoopSnapshotSpec(), **sandbox})
    return RunConfig(sandbox=sandbox, tracing_disabled=True)


def outputs(result):
    return [item.output for item in result.new_items if item.type == "tool_call_output_item"]


def stored(client, session):
    payload = json.loads(json.dumps(client.serialize_session_state(session.state)))
    return client.deserialize_session_state(payload)


async def text(session, path):
    return (await session.read(Path(path))).read().decode()


async def test_an_agent_works_in_its_manifest_with_shell_and_file_tools(
    client, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tools").mkdir()
    (tmp_path / "tools/greet").write_text('#!/bin/sh\necho "$GREETING"\n')
    (tmp_path / "tools/greet").chmod(0o755)
    manifest = Manifest(
        entries={
            "bin": LocalDir(src=Path("tools")),
            "src": Dir(children={"a.txt": File(content=b"old\n")}),
        },
        environment=Environment(value={"GREETING": "$HOME; hello"}),
    )
    coder = agent(
        patch("*** Update File: src/a.txt\n@@\n-old\n+new"),
        patch("*** Add File: docs/b.txt\n+added"),
        call("exec_command", cmd="bin/greet; cat src/a.txt docs/b.txt; exit 3"),
        default_manifest=manifest,
    )

    said = outputs(await Runner.run(coder, "Work", run_config=config(client=client)))[-1]

    assert "$HOME; hello\nnew\nadded" in said
    assert "exited with code 3" in said


async def test_an_agent_types_on_a_terminal(client):
    def answer(model_call):
        id = re.search(r"session ID (\d+)", model_call.input[-1]["output"])[1]
        return call("write_stdin", session_id=int(id), chars="6\n", yield_time_ms=30_000)

    asking = "test -t 0 && read n && echo answer $((n * 7))"
    coder = agent(
        call("exec_command", cmd=asking, tty=True, yield_time_ms=250), {"responder": answer}
    )

    said = outputs(await Runner.run(coder, "Work", run_config=config(client=client)))[-1]

    assert "answer 42" in said
    assert "exited with code 0" in said


async def test_a_stored_run_goes_on_with_its_files_after_an_approval(client, tmp_path, sandboxes):
    @function_tool(needs_approval=True)
    def publish() -> str:
        return "published"

    coder = agent(
        call("exec_command", cmd="echo second >> notes.txt"),
        call("publish"),
        call("exec_command", cmd="cat notes.txt"),
        default_manifest=NOTES,
        tools=[publish],
    )
    settings = config(client=client, snapshot=LocalSnapshotSpec(base_path=tmp_path))
    waiting = await Runner.run(coder, "Work", run_config=settings)
    assert sandboxes() == []

    state = await RunState.from_json(coder, json.loads(json.dumps(waiting.to_state().to_json())))
    state.approve(state.get_interruptions()[0])

    assert "first\nsecond" in outputs(await Runner.run(coder, state, run_config=settings))[-1]


async def test_runs_share_a_session_that_they_are_lent(client):
    async with await client.create(manifest=NOTES) as session:
        for word in ("second", "third"):
            coder = agent(call("exec_command", cmd=f"echo {word} >> notes.txt"))
            await Runner.run(coder, "Work", run_config=config(session=session))

        assert await text(session, "notes.txt") == "first\nsecond\nthird\n"
    assert not await session.running()


async def test_a_snapshot_fills_a_new_sandbox_but_for_what_is_ephemeral(client, tmp_path):
    manifest = Manifest(entries={"a b*": File(content=b"fresh", ephemeral=True)})
    snapshot = LocalSnapshotSpec(base_path=tmp_path)
    async with await client.create(manifest=manifest, snapshot=snapshot) as first:
        await first.exec("echo used > 'a b*'; echo kept > 'a bc'; chmod 775 'a bc'; ln -s 'a bc' l")

    async with await client.resume(stored(client, first)) as second:
        assert second.state.sandbox_id != first.state.sandbox_id
        assert (await second.exec("cat 'a b*' l; stat -c %a 'a bc'")).stdout == b"freshkept\n775\n"


async def test_a_paused_session_resumes_in_the_same_sandbox(client, sandboxes):
    pausing = SandplugSandboxClientOptions(pause_on_exit=True)
    async with await client.create(manifest=NOTES, options=pausing) as first:
        await first.write(Path("notes.txt"), io.BytesIO(b"changed"))
    await client.delete(first)
    with pytest.raises(errors.WorkspaceStartError, match="`resume`"):
        await first.start()
    assert [it.state for it in sandboxes()] == ["paused"]

    state = stored(client, first).model_copy(update={"pause_on_exit": False})
    async with await client.resume(state) as second:
        assert second.state.sandbox_id == first.state.sandbox_id
        assert await text(second, "notes.txt") == "changed"


async def test_an_exposed_port_answers(host, options, labels, client):
    exposing = SandplugSandboxClientOptions(exposed_ports=(8123,))
    with pytest.raises(ValueError, match="`exposed_ports`"):
        await client.create(options=exposing)
    public = SandplugSandboxClient(host, labels=labels, public_ports=True, **options)

    async with await public.create(manifest=NOTES, options=exposing) as session:
        await session.pty_exec_start("python3 -m http.server 8123", yield_time_s=0)
        await (await host.aopen_sandbox(session.state.sandbox_id)).await_for_port(8123, timeout=60)
        endpoint = await session.resolve_exposed_port(8123)

        def fetch():
            # Every target listens on loopback, and some choose the port by the host's name.
            connection = http.client.HTTPConnection("127.0.0.1", endpoint.port)
            connection.request(
                "GET", "/notes.txt", None, {"Host": f"{endpoint.host}:{endpoint.port}"}
            )
            return connection.getresponse().read()

        assert await asyncio.to_thread(fetch) == b"first\n"


async def test_an_agent_runs_as_a_user_that_the_manifest_adds(client):
    coder = agent(call("exec_command", cmd="id -un; touch notes.txt"), run_as=User(name="reviewer"))

    result = await Runner.run(coder, "Work", run_config=config(client=client, manifest=NOTES))

    assert re.search("reviewer\n.*Permission denied", outputs(result)[-1])


async def test_failures_are_the_sdk_s_own(client):
    async with await client.create(manifest=NOTES) as session:
        assert await session.read_bounded(Path("notes.txt"), max_bytes=3) == b"fir"
        assert (await session.exec("sh", "-c", "kill -9 $$", shell=False)).exit_code == 137
        with pytest.raises(errors.WorkspaceReadNotFoundError):
            await session.read(Path("missing"))
        with pytest.raises(errors.WorkspaceArchiveWriteError):
            await session.write(Path("notes.txt/child"), io.BytesIO())
        with pytest.raises(errors.WorkspaceArchiveWriteError):
            await session.hydrate_workspace(io.BytesIO(b"not an archive"))
        await session.exec("ln -s /tmp out")
        with pytest.raises(errors.InvalidManifestPathError):
            await session.write(Path("out/file"), io.BytesIO())
        with pytest.raises(errors.ExecTimeoutError):
            await session.exec("sleep 3600", timeout=0.5)
        with pytest.raises(errors.ExecTransportError, match="8 MiB"):
            await session.exec("head -c 9M /dev/zero")


async def test_stopping_ends_the_commands_that_still_run(client):
    async with await client.create() as session:
        update = await session.pty_exec_start("echo $$ > pid; exec sleep 3600", yield_time_s=0)
        await session.exec("until test -s pid; do sleep 0.05; done")
        with pytest.raises(RuntimeError, match="stdin is not available"):
            await session.pty_write_stdin(session_id=update.process_id, chars="x")

        await session.stop()

        waiting = "while kill -0 $(cat pid); do sleep 0.05; done"
        assert (await session.exec(waiting, timeout=60)).ok()


async def test_a_run_that_fails_or_is_cancelled_leaves_no_sandbox(client, sandboxes):
    with pytest.raises(OSError, match="no model"):
        await Runner.run(agent(OSError("no model")), "Work", run_config=config(client=client))
    assert sandboxes() == []

    asked = asyncio.Event()

    async def think(_):
        asked.set()
        await asyncio.Future()

    coder = agent(call("exec_command", cmd="sleep 3600", yield_time_ms=250), {"responder": think})
    run = asyncio.create_task(Runner.run(coder, "Work", run_config=config(client=client)))
    await asyncio.wait_for(asked.wait(), 120)
    run.cancel()
    with pytest.raises(asyncio.CancelledError):
        await run
    assert sandboxes() == []


async def test_a_session_that_cannot_start_leaves_no_sandbox(client, sandboxes):
    session = await client.create(manifest=Manifest(root="/proc/workspace"))

    with pytest.raises(errors.WorkspaceStartError, match="`root`"):
        await session.start()

    assert sandboxes() == []


async def test_what_cannot_be_honoured_is_refused_by_name(client, tmp_path):
    mount = S3Mount(bucket="data", mount_strategy=DockerVolumeMountStrategy(driver="rclone"))
    grant = SandboxPathGrant(path="/data", host_path=str(tmp_path))

    with pytest.raises(ValueError, match="S3Mount"):
        await client.create(manifest=Manifest(entries={"data": mount}))
    with pytest.raises(ValueError, match="`host_path`"):
        await client.create(manifest=Manifest(extra_path_grants=(grant,)))
    with pytest.raises(ValueError, match="gpus"):
        SandplugSandboxClientOptions(gpus=1)
    with pytest.raises(TypeError, match="gpus"):
        SandplugSandboxClient(gpus=1)


@pytest.mark.short
def test_the_manual_s_example_runs(manual_example, monkeypatch, tmp_path):
    steps = [call("exec_command", cmd="tr a-z A-Z < todo.txt"), [assistant_message("Milk")]]
    names = {"model": ScriptedModel(steps)}
    # The SDK keeps its default snapshots there.
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))

    exec(manual_example("OpenAI Agents SDK"), names)

    assert "BUY MILK" in outputs(names["result"])[0]

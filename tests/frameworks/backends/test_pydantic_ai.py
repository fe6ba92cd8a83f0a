"""`sandplug.pydantic_ai`: the framework's own suite, and agents with scripted models."""

import asyncio
import uuid

import pytest
from pydantic_ai import Agent, ModelResponse, RunContext, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.workspaces import (
    WorkspaceOutputLimitError,
    WorkspaceRef,
    WorkspaceTimeoutError,
    WorkspaceUnavailableError,
)
from pydantic_ai.workspaces.conformance import WorkspaceBackendSuite

from sandplug.pydantic_ai import SandplugBackend, SandplugWorkspace, toolset


@pytest.fixture(scope="module")
def workspace(host, options):
    labels = {"test": uuid.uuid4().hex}
    yield SandplugWorkspace(host, labels=labels, **options)
    for left in host.list_sandboxes(labels=labels):
        host.open_sandbox(left.id).destroy()


@pytest.fixture
async def backend(workspace):
    backend = workspace.backend()
    yield backend
    await backend.destroy()


class TestConformance(WorkspaceBackendSuite):
    @pytest.fixture
    def backend(self, backend):
        return backend

    @pytest.fixture
    def fresh_backend(self, backend):
        return lambda: backend

    @pytest.fixture
    def attach_backend(self, workspace):
        return workspace.backend

    @pytest.fixture
    def destroy_environment(self):
        return SandplugBackend.destroy


def scripted(*calls):
    """A model that makes these calls, and then answers with the last result."""
    left = list(calls)

    def reply(messages, _):
        if left:
            return ModelResponse([ToolCallPart(*left.pop(0))])
        return ModelResponse([TextPart(str(messages[-1].parts[0].content))])

    return FunctionModel(reply)


async def shell(ctx: RunContext, command: str) -> str:
    return (await ctx.workspace.run(command, shell=True)).stdout


async def test_a_later_run_continues_in_the_sandbox_of_its_history(workspace):
    agent = Agent(capabilities=[workspace], tools=[shell])
    read = ("shell", {"command": "cat note || echo none"})

    first = await agent.run("Write", model=scripted(("shell", {"command": "echo kept > note"})))
    later = await agent.run("Read", model=scripted(read), message_history=first.all_messages())
    other = await agent.run("Read", model=scripted(read))

    assert (later.output, other.output) == ("kept\n", "none\n")
    for run in (first, other):
        await workspace.backend(run.workspace.ref).destroy()
    with pytest.raises(WorkspaceUnavailableError):
        await agent.run("Read", model=scripted(read), message_history=first.all_messages())


async def test_a_run_that_uses_no_workspace_creates_no_sandbox(workspace):
    result = await Agent(scripted(), capabilities=[workspace]).run("Hello")

    assert result.workspace.ref is None


async def test_a_cancelled_first_operation_keeps_its_sandbox(host, options):
    labels = {"test": uuid.uuid4().hex}
    backend = SandplugBackend(host, labels=labels, **options)
    first = asyncio.create_task(backend.working_dir())
    await asyncio.sleep(0)
    first.cancel()

    await backend.working_dir()

    assert [it.id for it in await host.alist_sandboxes(labels=labels)] == [backend.ref.id]
    await backend.destroy()
    assert await host.alist_sandboxes(labels=labels) == []


async def test_a_paused_sandbox_is_resumed_by_its_ref(workspace, backend):
    await backend.write_bytes("/home/user/note", b"kept")
    await (await backend.sandbox()).apause()

    assert await workspace.backend(backend.ref).read_bytes("/home/user/note") == b"kept"


async def test_a_command_that_ends_badly_says_how(backend):
    assert (await backend.run("kill -9 $$", shell=True)).exit_code == 137
    with pytest.raises(WorkspaceTimeoutError) as late:
        await backend.run("echo so far; sleep 3600", shell=True, timeout=3)
    assert late.value.stdout == "so far\n"
    with pytest.raises(WorkspaceOutputLimitError):
        await backend.run(["head", "-c", "17M", "/dev/zero"])
    with pytest.raises(ValueError, match="timeout"):
        await backend.run(["true"], timeout=0)


async def test_a_ref_does_not_open_a_sandbox_with_other_labels(host, options, backend):
    await backend.working_dir()
    other = SandplugBackend(host, ref=backend.ref, labels={"test": "another"}, **options)

    with pytest.raises(ValueError, match="`labels`"):
        await other.write_bytes("/home/user/note", b"")

    assert not await backend.exists("/home/user/note")


def test_what_cannot_be_honoured_is_refused_by_name(host):
    with pytest.raises(TypeError, match="gpus"):
        SandplugWorkspace(host, gpus=1)
    with pytest.raises(ValueError, match="`key`"):
        SandplugWorkspace(host, key="shared")
    with pytest.raises(ValueError, match="modal"):
        SandplugBackend(host, ref=WorkspaceRef(provider="modal", id="1"))


def test_the_model_reads_a_toolset_s_results_and_failures(host, options):
    model = scripted(
        ("exec", {"command": 1}),
        ("read_file", {"path": "missing"}),
        ("exec", {"command": "echo $((6 * 7))"}),
    )
    with host.toolbox(**options) as box:
        result = Agent(model, toolsets=[toolset(box)]).run_sync("Work")

    misfit, failure, success = (message.parts[0] for message in result.all_messages()[2::2])
    assert (misfit.outcome, "`command`" in misfit.content) == ("retried", True)
    assert (failure.outcome, "file.not-found" in failure.content) == ("failed", True)
    assert success.content["stdout"] == "42\n"


@pytest.mark.short
def test_the_manual_s_example_runs(manual_example):
    names = {"model": scripted(("shell", {"command": "uname"}))}

    exec(manual_example("Pydantic AI"), names)

    assert names["result"].output == "Linux\n"
    asyncio.run(names["workspace"].backend(names["result"].workspace.ref).destroy())

"""The standard sandbox tests of langchain-tests, and an agent with a scripted model."""

import anyio
import pytest
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_tests import integration_tests

from sandplug.deepagents import SandplugBackend


class TestStandard(integration_tests.SandboxIntegrationTests):
    @pytest.fixture(scope="class")
    @classmethod
    def sandbox(cls, host, options):
        # Two checks run `python`, which Debian has only as `python3`.
        env = {"PATH": "/usr/local/bin:/usr/bin:/bin:/home/user/bin"}
        with SandplugBackend(host, env=env, **options) as backend:
            assert (
                backend.execute("mkdir bin; ln -s $(command -v python3) bin/python").exit_code == 0
            )
            yield backend


class ScriptedModel(GenericFakeChatModel):
    def bind_tools(self, tools, **_):
        return self


@pytest.fixture
def backend(host, options):
    with SandplugBackend(host, **options) as backend:
        yield backend


@pytest.mark.short
def test_the_manuals_agent_runs_a_command(manual_example):
    call = {"id": "1", "name": "execute", "args": {"command": "uname"}}
    names = {"model": ScriptedModel(messages=iter([AIMessage("", tool_calls=[call]), "Done."]))}
    exec(manual_example("deepagents"), names)
    assert names["result"]["messages"][-2].content.startswith("Linux\n")


def test_output_keeps_its_order_and_a_timeout_is_a_result(backend):
    ran = backend.execute("echo 1; echo 2 >&2; echo 3; kill -TERM $$")
    assert (ran.output, ran.exit_code) == ("1\n2\n3\n", 143)
    assert "syntax error" in backend.execute("fi").output
    late = backend.execute("sleep 600", timeout=1)
    assert (late.exit_code, "timed out" in late.output) == (124, True)


async def test_cancelling_stops_the_command(backend):
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(backend.aexecute, "echo $$ >new; mv new pid; sleep 600")
        await backend.aexecute("until [ -e pid ]; do sleep 0.05; done")
        tasks.cancel_scope.cancel()
    ended = await backend.aexecute("while kill -0 $(cat pid); do sleep 0.05; done", timeout=60)
    assert ended.exit_code == 0


def test_closing_destroys_only_its_own_sandbox(host, backend):
    with SandplugBackend(sandbox=backend.sandbox) as borrower:
        assert borrower.id == backend.id
    assert backend.execute("true").exit_code == 0
    with pytest.raises(ValueError, match="`cpus`"):
        SandplugBackend(sandbox=backend.sandbox, cpus=1)
    backend.close()
    assert backend.id not in [info.id for info in host.list_sandboxes()]

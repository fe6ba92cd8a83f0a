"""Inspect's own checks of a sandbox environment, and tasks with a scripted model."""

import os
import subprocess
import sys

import pytest
from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.log import read_eval_log
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.solver import solver
from inspect_ai.util import OutputLimitExceededError, SandboxEnvironmentSpec, sandbox
from inspect_ai.util._sandbox.self_check import *  # noqa: F403

from sandplug.inspect_ai import SandplugConfig, SandplugEnvironment


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch, host):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    monkeypatch.setenv("INSPECT_DISPLAY", "none")
    monkeypatch.setenv("INSPECT_SANDPLUG_PROVIDER", host.provider)


@pytest.fixture
async def sandbox_env(options):
    config = SandplugConfig(**options)
    environments = await SandplugEnvironment.sample_init("checks", config, {})
    yield environments["default"]
    await SandplugEnvironment.sample_cleanup("checks", config, environments, False)


@pytest.fixture
def left(host):
    """Gives the ids of the sandboxes that Inspect has created and not destroyed."""
    return lambda: {info.id for info in host.list_sandboxes(labels={"framework": "inspect"})}


@solver
def script(text):
    async def solve(state, generate):
        ran = await sandbox().exec(["sh", "-c", text])
        if not ran.success:
            raise RuntimeError(ran.stderr)
        state.output.completion = ran.stdout
        return state

    return solve


def run(config, text="true", samples=1, **settings):
    dataset = [Sample(input="Go.", files={"number": str(it)}) for it in range(samples)]
    task = Task(dataset, solver=script(text), sandbox=SandboxEnvironmentSpec("sandplug", config))
    return eval(task, model="mockllm/model", **settings)[0]


def outputs(log):
    assert log.status == "success", log.error
    return [sample.output.completion for sample in log.samples]


@pytest.mark.short
def test_the_manuals_task_passes(manual_example, left):
    def answer(messages, *_):
        if messages[-1].role == "tool":
            output = ModelOutput.from_content("mockllm", messages[-1].text)
        else:
            output = ModelOutput.for_tool_call("mockllm", "bash", {"command": "uname"})
        # Without a count, Inspect downloads a tokenizer.
        output.usage = ModelUsage()
        return output

    names = {"model": get_model("mockllm/model", custom_outputs=answer)}
    exec(manual_example("Inspect"), names)
    assert names["log"].results.scores[0].metrics["accuracy"].value == 1
    assert not left()


def test_each_sample_has_its_own_sandbox_and_the_log_has_the_config(options, left):
    config = SandplugConfig(workdir="/tmp", env={"WORD": "hi"}, **options)
    log = run(config, "echo $WORD $PWD $(cat number)", samples=2)
    assert outputs(log) == ["hi /tmp 0\n", "hi /tmp 1\n"]
    assert read_eval_log(log.location).eval.sandbox.config == config
    assert not left()


def test_a_failed_sample_leaves_nothing(options, left):
    assert run(SandplugConfig(**options), "false").status == "error"
    assert not left()


def test_the_cleanup_command_destroys_only_what_inspect_has_kept(host, options, left):
    run(SandplugConfig(**options), samples=2, sandbox_cleanup=False)
    first, second = left()

    def cleanup(*id):
        command = [sys.executable, "-m", "inspect_ai._cli.main", "sandbox", "cleanup", "sandplug"]
        return subprocess.run([*command, *id], check=False).returncode

    with host.create_sandbox(**options) as other:
        assert cleanup(other.id) != 0
        assert (cleanup(first), left()) == (0, {second})
        assert (cleanup(), left()) == (0, set())
        assert other.run("true").exit_code == 0


if os.environ.get("BACKEND_TARGET") in ("image", "docker"):

    def test_an_image_or_a_dockerfile_is_the_config(tmp_path, options):
        image = options.get("image") or os.environ["SANDPLUG_DOCKER_IMAGE"]
        assert outputs(run(image, "ls /usr/sbin/adduser")) == ["/usr/sbin/adduser\n"]
        (tmp_path / "Dockerfile").write_text(f"FROM {image.removeprefix('oci://')}\nCOPY a /a\n")
        for word in ("one", "two"):
            (tmp_path / "a").write_text(word)
            assert outputs(run(None, "cat /a")) == [word]


@pytest.mark.short
async def test_what_cannot_be_honoured_is_refused_by_name():
    with pytest.raises(ValueError, match=r"the Compose file compose\.yaml"):
        await SandplugEnvironment.task_init("task", "compose.yaml")
    with pytest.raises(ValueError, match="no provider `lokal`"):
        await SandplugEnvironment.task_init("task", SandplugConfig(provider="lokal"))
    with pytest.raises(ValueError, match="gpus"):
        SandplugConfig(gpus=1)


async def test_too_much_output_is_an_error(sandbox_env):
    with pytest.raises(OutputLimitExceededError):
        await sandbox_env.exec(["head", "-c", "11M", "/dev/zero"])

"""Prints how many seconds one Inspect task takes on each sandbox, all with the same image."""

import json
import os
import sys
import time

from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import includes
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import bash
from inspect_ai.util import SandboxEnvironment, SandboxEnvironmentSpec, sandboxenv, subprocess

from sandplug.inspect_ai import SandplugConfig

# As Inspect's Docker sandbox has by default.
AT_ONCE = 2 * os.cpu_count()


async def docker(*args):
    ran = await subprocess(["docker", *args])
    assert ran.success, ran.stderr
    return ran.stdout.strip()


@sandboxenv(name="docker-command")
class DockerCommand(SandboxEnvironment):
    """One `docker` command for each step. Inspect's own sandbox refuses Debian 12's engine."""

    def __init__(self, container):
        super().__init__()
        self.container = container

    @classmethod
    async def sample_init(cls, task_name, config, metadata):
        container = await docker("run", "--detach", "--network=none", config, "sleep", "600")
        return {"default": cls(container)}

    @classmethod
    async def sample_cleanup(cls, task_name, config, environments, interrupted):
        await docker("rm", "--force", environments["default"].as_type(cls).container)

    async def exec(self, cmd, input=None, *_, **__):
        return await subprocess(["docker", "exec", "-i", self.container, *cmd], input=input or "")

    async def write_file(self, file, contents):
        assert (await self.exec(["tee", file], contents)).success

    async def read_file(self, file, text=True):
        raise NotImplementedError("the task reads no file")


def answer(messages, *_):
    if messages[-1].role == "tool":
        output = ModelOutput.from_content("mockllm", messages[-1].text)
    else:
        output = ModelOutput.for_tool_call("mockllm", "bash", {"command": "cat note.txt"})
    # Without a count, Inspect downloads a tokenizer.
    output.usage = ModelUsage()
    return output


def seconds(sandbox, samples):
    notes = [f"This is note {number}." for number in range(samples)]
    dataset = [Sample(input="Read it.", target=note, files={"note.txt": note}) for note in notes]
    task = Task(dataset, solver=[use_tools(bash()), generate()], scorer=includes(), sandbox=sandbox)
    model = get_model("mockllm/model", custom_outputs=answer)
    started = time.perf_counter()
    [log] = eval(task, model=model, max_sandboxes=AT_ONCE, display="none")
    elapsed = time.perf_counter() - started
    assert log.status == "success", log.error
    assert log.results.scores[0].metrics["accuracy"].value == 1
    return elapsed


def main(image, samples):
    sandboxes = {
        name: SandboxEnvironmentSpec("sandplug", SandplugConfig(provider=name, image=image))
        for name in ("local", "docker")
    }
    sandboxes["command"] = SandboxEnvironmentSpec("docker-command", image)
    figures = {}
    for name, sandbox in sandboxes.items():
        # The first run pays for imports.
        seconds(sandbox, 1)
        figures[name] = seconds(sandbox, int(samples))
    print(json.dumps(figures))


if __name__ == "__main__":
    main(*sys.argv[1:])

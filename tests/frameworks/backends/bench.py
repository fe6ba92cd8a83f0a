"""Prints how many seconds one Inspect task takes on each sandbox, all with the same image."""

import json
import sys
import time
from pathlib import Path

from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import includes
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import bash
from inspect_ai.util import SandboxEnvironmentSpec

from sandplug.inspect_ai import SandplugConfig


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
    started = time.perf_counter()
    [log] = eval(task, model=get_model("mockllm/model", custom_outputs=answer), display="none")
    elapsed = time.perf_counter() - started
    assert log.status == "success", log.error
    assert log.results.scores[0].metrics["accuracy"].value == 1
    return elapsed


def main(image, samples):
    # The settings of the file that Inspect writes for a task that has none.
    service = {
        "image": image,
        "x-local": True,
        "command": "tail -f /dev/null",
        "init": True,
        "network_mode": "none",
        "stop_grace_period": "1s",
    }
    Path("compose.yaml").write_text(json.dumps({"services": {"default": service}}))
    sandboxes = {
        name: SandboxEnvironmentSpec("sandplug", SandplugConfig(provider=name, image=image))
        for name in ("local", "docker")
    }
    sandboxes["inspect"] = SandboxEnvironmentSpec("docker", "compose.yaml")
    figures = {}
    for name, sandbox in sandboxes.items():
        # The first run pays for imports.
        seconds(sandbox, 1)
        figures[name] = seconds(sandbox, int(samples))
    print(json.dumps(figures))


if __name__ == "__main__":
    main(*sys.argv[1:])

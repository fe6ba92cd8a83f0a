"""The manual's Python for embedders, so that it is type-checked against the package."""

from langchain.agents import create_agent

from sandplug import Host, Instance, Policy
from sandplug.adapters import langchain_tools


def with_the_toolbox() -> None:
    with Host().toolbox() as box:
        print(box.call("exec", {"command": "uname -a"})["stdout"])


def first() -> None:
    plugin = Host().load("toolbox.wasm")  # or Host("e2b"), Host(Daytona(api_key=...))
    with plugin.start(Policy.from_file("policy.toml")) as instance:
        print(instance.call("exec", {"command": "uname -a"})["stdout"])


def with_langchain(model: str, instance: Instance) -> object:
    agent = create_agent(model, langchain_tools(instance))
    return agent


def with_everything(key: str) -> Instance:
    host = Host(audit="audit.jsonl")
    with host.create_sandbox() as sandbox:
        sandbox.write("notes.txt", "yours to edit")
        instance = host.load("toolbox.wasm").start(
            Policy.from_file("policy.toml"),  # or Policy(toml_text), Policy({"version": 1, ...})
            tenant="acme",
            lend={"workspace": sandbox},
            settings={"result-size": "16KiB"},
            folders={"repo": "my-project"},
            secrets={"model": key},
            functions={"lookup": lambda input: {"found": input}},
            approve=lambda action: action.name != "git.push" or "nobody has reviewed it",
            on_report=print,  # Log, Progress and Output
        )
    return instance


def with_a_sandbox() -> object:
    with Host().create_sandbox(image="python:3.13", allow=["pypi.org"], memory_mib=1024) as sandbox:
        sandbox.copy_in("my-project", "project", exclude=[".venv"])
        result = sandbox.run("python -m unittest", cwd="project", timeout=60, on_stdout=print)
        sandbox.copy_out("project/report.html", "report.html")
    return result

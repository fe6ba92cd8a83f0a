"""The manual's Python for plugins, in functions, so that it is type-checked against the SDK."""

from dataclasses import dataclass

from sandplug_guest import Sandbox, functions, http, plugin, state, templates, tool

plugin(capabilities=["sandboxes", "processes"])


@tool
def passes(script: str, timeout: float = 60) -> bool:
    """Runs a script.

    Args:
        script: Bash.
        timeout: In seconds.
    """
    with Sandbox.create() as sandbox:
        return sandbox.commands.run(script, timeout=timeout).ok


@dataclass
class Count:
    words: int


@tool
def count(text: str) -> Count:
    """Counts the words in a text."""
    with Sandbox.create() as sandbox:
        result = sandbox.commands.run(["wc", "-w"], stdin=text)
        return Count(words=int(result.stdout))


def lasting() -> None:
    def install(sandbox: Sandbox) -> None:
        sandbox.commands.run(["python3", "-m", "venv", "env"])

    with Sandbox.get_or_create("workspace", setup=install, on_timeout="pause") as sandbox:
        sandbox.commands.run("python3 -m http.server 8000", background=True)
        sandbox.ports.wait(8000, timeout=30)
        state.set("url", sandbox.ports.url(8000).url)

    with Sandbox.get_or_create("workspace", setup=install, on_timeout="pause") as sandbox:
        sandbox.commands.run("make test")


def agents(sandbox: Sandbox, request: object, messages: list[str]) -> object:
    answer = http.post("https://api.openai.com/v1/chat/completions", json=request).json()
    reply = functions.call("model", {"messages": messages})

    git = sandbox.git("project")
    git.clone("https://github.com/acme/project.git", secret="github")
    git.create_branch("fix")
    git.add()
    git.commit("Fix the mean", author=("Bot", "bot@example.com"))
    git.push(set_upstream=True, secret="github")

    sandbox.code.run("import pandas as pd; df = pd.read_csv('sales.csv')")
    chart = sandbox.code.run("df.plot()", timeout=60).results[-1].png
    return answer, reply, chart


def platform() -> bytes:
    recipe = templates.Recipe().image("python:3.13").context("repo")
    name = recipe.install("pip", ["pandas"]).copy("src", "app").build(on_log=print)
    sandbox = Sandbox.create(template=name)

    screen = sandbox.desktop
    screen.start(1024, 768)
    screen.launch(["xterm"])
    screen.click(30, 20)
    screen.type_text("hello")
    png = screen.screenshot()
    return png

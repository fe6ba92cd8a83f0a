"""Templates, the desktop, language servers, vendors' services and the account."""

from sandplug_guest import Sandbox, templates, tool
from sandplug_guest import account as whole_account

from . import Json, code


@tool
def template(image: str) -> Json:
    """Builds a template, and starts from it."""
    recipe = templates.Recipe().context("data")
    recipe = (recipe.image(image) if image else recipe).workdir("app")
    recipe = recipe.copy("note", "./").env("A", "b").run("echo $A$((6 * 7)) | tee -a note")
    log: list[str] = []
    name = recipe.skip_cache().build("own", on_log=log.append)
    with Sandbox.create(template=name) as sandbox:
        note = sandbox.files.read("app/note")
    listed = templates.names()
    templates.delete(name)
    return {"seen": ["b42" in "".join(log), note, listed, templates.names()]}


@tool
def desktop(text: str) -> Json:
    """Opens a window, types into it, and returns the screenshot."""
    with Sandbox.create() as sandbox:
        screen = sandbox.desktop
        screen.start()
        screen.launch(["xterm", "-T", "pad", "-e", "tee", "typed"])
        while not screen.windows():
            pass
        screen.click(30, 20)
        screen.type_text(text)
        screen.press("enter")
        typed = sandbox.commands.run("until grep . typed; do sleep 0.05; done").stdout
        seen = [screen.windows()[0].title, screen.pointer()[0], typed]
        return {"seen": seen, "png": list(screen.screenshot())}


@tool
def complete() -> Json:
    """Asks a language server about a file."""
    with Sandbox.create() as sandbox, sandbox.language_server(["pylsp"]) as server:
        sandbox.files.write("a.py", "crab = 1\ncra")
        server.open_file("a.py", "python")
        label = server.completions("a.py", 1, 3)[0].label
        seen = [label, server.document_symbols("a.py")[0].path]
        # This server has neither.
        codes = [code(lambda: server.workspace_symbols("crab")), code(lambda: server.request("a"))]
        server.close_file("a.py")
        return {"seen": seen, "refused": [it is not None for it in codes]}


@tool
def account() -> Json:
    """Asks for what the policy leaves out, and for the account's secrets, which it grants."""
    refused = [
        code(lambda: Sandbox.create(header_rules={"a.invalid": {"b": "c"}})),
        code(lambda: Sandbox.create(identities={"a": "b"})),
        code(lambda: Sandbox.create(platform_secrets={"A": "b"})),
        code(lambda: Sandbox.create(proxy="http://a.invalid")),
        code(lambda: Sandbox.create(vendor_options={"a": 1})),
    ]
    secrets = [code(whole_account.list_secrets), code(lambda: whole_account.delete_secret("a"))]
    with Sandbox.create() as sandbox:
        return {"refused": refused, "mcp": code(sandbox.services.mcp), "secrets": secrets}

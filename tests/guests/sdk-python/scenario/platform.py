"""Sessions and finding, and what only some providers have: replays, sharing and placement."""

from datetime import UTC, datetime, timedelta

from sandplug_guest import Sandbox, supports, tool

from . import Json, code


@tool
def session() -> Json:
    """Runs commands in a session, and reads a command's output again."""
    with Sandbox.create() as sandbox:
        with sandbox.sessions.create(cwd="/usr", envs={"A": "1"}) as shell:
            shell.run("cd bin; B=2")
            seen = sandbox.sessions.connect(shell.session_id).run("echo $A$B $PWD").stdout
        replayed = None
        if supports("processes.replay"):
            pid = sandbox.commands.run("echo again", background=True, retain=True).pid
            text = sandbox.commands.replay(pid).wait().stdout
            sandbox.commands.forget(pid)
            replayed = [text, code(lambda: sandbox.commands.replay(pid))]
        return {"seen": seen, "closed": code(lambda: shell.run("true")), "replayed": replayed}


@tool
def find() -> Json:
    """Finds text and names, and replaces text."""
    with Sandbox.create() as sandbox:
        files = sandbox.files
        files.write("d/a.txt", "one\ntwo é\ntwo\n")
        return {
            "lines": [
                [it.path, it.line, it.content] for it in files.find_text("d", "two", limit=1)
            ],
            "names": files.find_names(".", "?.txt"),
            "missing": code(lambda: files.replace_text(["d/a.txt", "gone"], "two", "2")),
            "text": files.read("d/a.txt"),
        }


@tool
def share() -> Json:
    """Leaves a sandbox running, and gives out the ways into it."""
    sandbox = Sandbox.create()
    sandbox.files.write("f", "shared")
    sharing = sandbox.sharing
    result: Json = {"files": None, "port": None, "token": None}
    if supports("sharing.revoke"):
        sharing.revoke_urls()
    if supports("sharing"):
        down, up = sharing.download_url("f", lifetime=600), sharing.upload_url("f", lifetime=600)
        lasts = down.expires_at > datetime.now(UTC) + timedelta(minutes=5)
        result["files"] = {"down": down.url, "up": up.url, "lasts": lasts}
    if supports("sharing.ports"):
        result["port"] = sharing.port_url(8000, lifetime=600).url
    if supports("sharing.tokens"):
        token = sharing.create_token(lifetime=600, processes=True, ports=[8000])
        result["token"] = [token.url, token.token]
    return {**result, "too_wide": code(lambda: sharing.create_token(lifetime=600, files=True))}


@tool
def place() -> Json:
    """Asks for each placement, and reads the logs of a template that the provider has built."""
    refused = [
        code(lambda: Sandbox.create(region="eu")),
        code(lambda: Sandbox.create(gpus=1, gpu_type="h100")),
        code(lambda: Sandbox.create(os="macos")),
    ]
    if not supports("sandbox.spot"):
        return {"refused": refused, "placed": None}
    with Sandbox.create("built", spot=True, ephemeral=True) as sandbox:
        info, parts = sandbox.get_info(), list(sandbox.build_log())
        placed = {
            "info": [info.region, info.spot, info.ephemeral, info.gpus, info.os],
            "build": [b"".join(part.data for part in parts).decode(), parts[-1].outcome],
            "entrypoint": sandbox.get_entrypoint_log(6).decode(),
        }
    return {"refused": refused, "placed": placed}

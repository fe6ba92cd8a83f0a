"""Resting, copying, mounting and serving."""

from sandplug_guest import Sandbox, SandplugError, Volume, supports, tool

from . import Json, code


@tool
def rest() -> Json:
    """Pauses, stops and resumes a sandbox."""
    with Sandbox.create(metadata={"role": "rest"}, on_timeout="pause") as sandbox:
        sandbox.files.write("log", "1")
        sandbox.pause()
        paused = sandbox.get_info().state
        refused = code(lambda: sandbox.files.read("log"))
        resting = [info.sandbox_id for info in Sandbox.list(state="paused")]
        sandbox.resume()
        woke = sandbox.wait_for_state("running", timeout=60)
        sandbox.stop()
        stopped = sandbox.get_info().state
        sandbox.resume()
        log = sandbox.files.read("log")
        if supports("lifecycle.retention"):
            sandbox.set_timers(retention=2 * 3600)
        return {
            "paused": paused,
            "refused": refused,
            "listed": resting == [sandbox.sandbox_id],
            "woke": woke,
            "stopped": stopped,
            "log": log,
        }


@tool
def amend() -> Json:
    """Changes what the provider lets it, and asks what was observed."""
    result: Json = {"labels": None, "env": None, "idle": None}
    with Sandbox.create(envs={"A": "1", "B": "2"}) as sandbox:
        if supports("sandbox.relabel"):
            sandbox.set_metadata({"k": "v"})
            result["labels"] = sandbox.get_info().metadata
        if supports("sandbox.update-env"):
            sandbox.update_envs({"A": "3", "B": None})
            result["env"] = sandbox.commands.run("echo $A$B").stdout
        if supports("lifecycle.idle"):
            sandbox.set_timers(idle_timeout=600, on_idle="pause")
            sandbox.reset_idle_timer()
            result["idle"] = True
        result["metrics"] = sandbox.get_metrics() is not None
        result["logs"] = len(sandbox.get_logs())
    return result


def read_and_kill(sandbox: Sandbox | SandplugError) -> str:
    if isinstance(sandbox, SandplugError):
        raise sandbox
    with sandbox:
        return sandbox.files.read("f")


@tool
def copy() -> Json:
    """Takes a snapshot, and later forks."""
    with Sandbox.create() as sandbox:
        sandbox.files.write("f", "a")
        name = sandbox.create_snapshot("one", memory=False)
        sandbox.files.write("f", "b")
        forks = [read_and_kill(fork) for fork in sandbox.fork(2)]
        restored = read_and_kill(Sandbox.create(snapshot=name))
        before = Sandbox.list_snapshots()
        Sandbox.delete_snapshot(name)
        after = Sandbox.list_snapshots()
        return {"forks": forks, "restored": restored, "before": before, "after": after}


@tool
def volume() -> Json:
    """Passes files through a volume, both ways."""
    data = Volume.create("data")
    if has_files := supports("volumes.files"):
        data.files.write("/x", "in")
    with Sandbox.create(volume_mounts={"/mnt/data": data}) as sandbox:
        seen = sandbox.commands.run("cat /mnt/data/x; printf out > /mnt/data/y").stdout
    written = data.files.read("/y") if has_files else None
    before = [it.name for it in Volume.list()]
    data.delete()
    after = [it.name for it in Volume.list()]
    return {"seen": seen, "written": written, "before": before, "after": after}


@tool
def serve() -> Json:
    """Leaves a web server running, and narrows the network for a while."""
    sandbox = Sandbox.create()
    sandbox.commands.run("python3 -m http.server 8000", background=True)
    sandbox.ports.wait(8000, timeout=60)
    ports, way = sandbox.ports.list(), sandbox.ports.url(8000)
    sandbox.network.set(allow=["a.example.invalid"])
    narrowed = sandbox.network.get()["allow"]
    sandbox.commands.run(": </dev/tcp/b.example.invalid/80; true")
    refusals = sandbox.network.refusals() if supports("network.log") else []
    sandbox.network.reset()
    return {
        "refused": [[it.destination, it.message] for it in refusals],
        "ports": ports,
        "url": way.url,
        "headers": way.headers,
        "narrowed": narrowed,
        "reset": sandbox.network.get()["allow"],
    }

"""Commands, streams and terminals."""

from sandplug_guest import CommandResult, Sandbox, tool, wait_any

from . import Json


def summary(result: CommandResult) -> Json:
    return {
        "code": result.exit_code,
        "stdout": result.stdout,
        "stderr": result.stderr,
        "dropped": result.dropped_bytes,
    }


@tool
def commands() -> Json:
    """Runs commands to their end, with every setting."""
    with Sandbox.create() as sandbox:
        run, script = sandbox.commands.run, "echo $A $PWD $(whoami); cat"
        return {
            "failing": summary(run("printf o; printf e >&2; exit 3")),
            "capped": summary(run("printf 0123456789", max_output=4)),
            "argv": run(["printf", "%s|", "a b", "$HOME", "-n", ""]).stdout,
            "settings": run(script, envs={"A": "é"}, cwd="/tmp", user="root", stdin="input").stdout,
            "shell": run("echo $0", shell="sh").stdout,
            "login": run("shopt -q login_shell", login=True).ok,
            "missing": run(["no-such-program"]).exit_code,
        }


@tool
def streaming() -> Json:
    """Talks to a process line by line, across a detach."""
    with Sandbox.create() as sandbox:
        commands = sandbox.commands
        first = commands.run("cat; echo done >&2; echo bye", background=True, stdin=True)
        first.send_stdin("one 🦀\n")
        reply = first.stdout.readline().decode()
        running = first.poll() is None
        first.disconnect()

        listed = any(process.pid == first.pid for process in commands.list())
        second = commands.connect(first.pid)
        second.send_stdin("two\n")
        second.close_stdin()
        split: list[str] = []
        commands.run(r"printf '\360\237'; sleep 0.2; printf '\246\200'", on_stdout=split.append)
        return {
            "reply": reply,
            "running": running,
            "listed": listed,
            "rest": second.stdout.read().decode(),
            "end": summary(second.wait()),
            "split": "".join(split),
        }


@tool
def live(script: str, keep: int) -> Json:
    """Shows a script's output live, and keeps the end of it."""
    with Sandbox.create() as sandbox:
        return summary(sandbox.commands.run_live(script, keep=keep))


@tool
def signals() -> Json:
    """Ends one process with a signal that it handles, and kills another."""
    with Sandbox.create() as sandbox:
        script = "trap 'exit 7' TERM; echo; while :; do sleep 0.1; done"
        polite = sandbox.commands.run(script, background=True)
        next(iter(polite))
        polite.send_signal("terminate")
        stubborn = sandbox.commands.run(["sleep", "600"], background=True)
        stubborn.kill()
        return {"handled": polite.wait().exit_code, "killed": stubborn.wait().exit_code}


@tool
def terminal() -> Json:
    """Resizes a terminal across a detach, and passes control bytes through a raw one."""
    with Sandbox.create() as sandbox:
        first = sandbox.pty.create(cmd="stty -echo; stty size; read line; stty size; echo $line")
        before = first.stdout.readline().decode()
        first.disconnect()

        listed = any(terminal.pid == first.pid for terminal in sandbox.pty.list())
        second = sandbox.pty.connect(first.pid)
        second.resize(40, 120)
        second.send_stdin("héllo\n")

        with sandbox.pty.create(cmd=["head", "-c", "3"], raw=True) as raw:
            raw.send_stdin(b"\x03\r\n")
            return {
                "before": before,
                "listed": listed,
                "after": second.stdout.read().decode(),
                "raw": list(raw.wait().stdout_bytes),
            }


@tool
def parallel() -> Json:
    """Starts three processes, releases them out of order, and reports who `wait_any` saw end."""
    with Sandbox.create() as sandbox:
        a, b, c = (sandbox.commands.run(["cat"], background=True, stdin=True) for _ in range(3))
        exits = [process.subscribe_exit() for process in (a, b, c)]
        idle = wait_any(exits, timeout=0.02)
        b.send_stdin("x\n")
        readable = wait_any([a.subscribe(), b.subscribe()])
        c.close_stdin()
        first = wait_any(exits)
        a.close_stdin()
        a.poll(timeout=None)
        return {"idle": idle, "readable": readable, "first": first, "then": wait_any(exits)}


@tool
def timeout() -> Json:
    """Lets a command run into its timeout."""
    with Sandbox.create() as sandbox:
        result = sandbox.commands.run("echo a; sleep 600; echo b", timeout=2)
        return {"timed_out": result.timed_out, "output": summary(result)}

"""What a whole agent needs: git, cells, HTTP, secrets and the embedder's functions."""

from sandplug_guest import Execution, Sandbox, Stdout, functions, http, tool

from . import Json, code


@tool
def git() -> Json:
    """Uses every git operation."""
    with Sandbox.create() as sandbox:
        repo, copy, files = sandbox.git("r"), sandbox.git("copy"), sandbox.files
        repo.init(initial_branch="main")
        repo.set_user("A", "a@a.invalid")
        files.write("r/é f", "one")
        status = repo.status()
        repo.add([status.files[0].path])
        staged = repo.diff(staged=True).startswith(b"diff") and not repo.diff()
        repo.commit("first")
        repo.create_branch("topic")
        repo.checkout("main")
        repo.delete_branch("topic")

        sandbox.git("hub").init(initial_branch="main", bare=True)
        repo.add_remote("origin", "/home/user/hub")
        no_upstream = code(repo.push)
        repo.push(set_upstream=True)
        copy.clone("hub", branch="main")
        files.write("r/é f", "two")
        repo.add()
        repo.commit("second", author=("B", "b@b.invalid"))
        repo.push(timeout=60)
        copy.fetch()
        copy.pull()

        log = [[it.message, it.author_name, len(it.parents)] for it in repo.log()]
        repo.reset("HEAD~", mode="soft")
        repo.restore(["."], staged=True)
        repo.restore(["."])
        branches = repo.branches()
        return {
            "new": [status.branch, status.files[0].path, status.files[0].unstaged],
            "staged": staged,
            "log": log,
            "branches": [branches.names, branches.current],
            "remotes": list(repo.remotes().items()),
            "no_upstream": no_upstream,
            "pulled": files.read("copy/é f"),
            "undone": files.read("r/é f"),
            "config": [repo.get_config("user.name"), repo.get_config("user.name", scope="global")],
            "store": code(lambda: repo.store_credential("token")),
        }


def _error(ran: Execution) -> str | None:
    return ran.error.name if ran.error else None


@tool
def cells() -> Json:
    """Runs cells in the shared context, in none, and in one of its own."""
    with Sandbox.create() as sandbox:
        run = sandbox.code.run
        first = run("n = 20; print('é'); n / 0")
        endless = run("while True: pass", timeout=1)
        image = run(r"type('P', (), {'_repr_png_': lambda _: b'\xff'})()")
        with sandbox.code.start("print('x', end='', flush=True)\nwhile True: pass") as cell:
            early = next(iter(cell))
            cell.interrupt()
            streamed = [isinstance(early, Stdout) and early.data.decode(), cell.wait().interrupted]

        context = sandbox.code.create_context(cwd="/tmp")
        cwd = run("import os; os.getcwd()", context=context).text
        listed = context in sandbox.code.list_contexts()
        sandbox.code.restart_context(context)
        restarted = _error(run("os", context=context))
        sandbox.code.remove_context(context)
        return {
            "first": [first.stdout, _error(first)],
            "timed_out": endless.timed_out,
            "value": run("n + 1", language="python").text,
            "png": list(image.results[0].png or b""),
            "streamed": streamed,
            "isolated": _error(run("n", isolated=True)),
            "own": [cwd, listed, restarted, code(lambda: run("1", context=context))],
        }


@tool
def outside(url: str, other: str) -> Json:
    """Makes requests, to a server and to its own sandbox, and calls the embedder."""
    with http.post(f"{url}/a b?c=d", headers={"X-Own": "own"}, data=bytes(100_000)) as response:
        answer = [response.status, response.headers["x-seen"], response.text()]
    with Sandbox.create() as sandbox:
        serve = "printf $T > page; exec python3 -m http.server 8000"
        sandbox.commands.run(serve, background=True, secret_envs={"T": "token"})
        sandbox.ports.wait(8000, timeout=60)
        way = sandbox.ports.url(8000)
        port = http.get(f"{way.url}/page", headers=way.headers).text()
    refused = code(lambda: functions.call("other"))
    return {
        "answer": answer,
        "elsewhere": code(lambda: http.get(other)),
        "port": port,
        "functions": [functions.names(), functions.call("twice", "é"), refused],
    }

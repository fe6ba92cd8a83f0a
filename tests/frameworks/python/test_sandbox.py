"""The sandbox API, on a real local sandbox."""

import asyncio
import contextlib
import gc
import inspect
import shutil
import time
import urllib.request
import uuid

import pytest

import sandplug
from sandplug import Host, ProviderError, UsageError


@pytest.fixture
def box(host):
    with host.create_sandbox() as sandbox:
        yield sandbox


def fails(code):
    return pytest.raises(ProviderError, check=lambda error: error.code == code)


def eventually(holds):
    deadline = time.monotonic() + 60
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_every_method_that_waits_has_a_twin():
    classes = [sandplug.Sandbox, sandplug.Process, sandplug.Git, sandplug.Writer, Host]
    waiting = [
        (it, name)
        for it in classes
        for name, method in inspect.getmembers(it)
        if hasattr(method, "__wrapped__") and not inspect.iscoroutinefunction(method)
    ]
    assert len(waiting) > 60
    for it, name in waiting:
        assert inspect.iscoroutinefunction(getattr(it, "await_" if name == "wait" else f"a{name}"))


@pytest.mark.parametrize("provider", ["local", "e2b", "daytona"])
def test_a_command_takes_its_options_and_streams_its_output(provider):
    out, err = [], []
    with Host(provider).create_sandbox() as box:
        ran = box.run(
            'cat; echo " $A $PWD"; echo warned >&2',
            cwd="/tmp",
            env={"A": "$(b)"},
            stdin="é",
            on_stdout=out.append,
            on_stderr=err.append,
        )
    assert ran.stdout == b"".join(out) == "é $(b) /tmp\n".encode()
    assert (ran.stderr, b"".join(err), ran.exit_code) == (b"warned\n", b"warned\n", 0)


def test_results_tell_of_users_signals_timeouts_and_dropped_output(box):
    assert box.run(["id", "-un"], user="root").stdout == b"root\n"
    assert box.run("cat", stdin=b"\xff\0").stdout == b"\xff\0"
    killed = box.run("kill -TERM $$")
    assert (killed.exit_code, killed.signal) == (None, 15)
    assert box.run("sleep 900", timeout=0.1).timed_out
    seen = []
    for callback in (None, seen.append):
        flood = box.run("head -c 20M /dev/zero", max_output=10, on_stdout=callback)
        assert (len(flood.stdout), flood.dropped_bytes) == (10, (20 << 20) - 10)
    assert sum(map(len, seen)) == 20 << 20


def test_bad_arguments_are_refused_by_name(host, box):
    with pytest.raises(TypeError, match="folder"):
        box.run("true", folder="/")
    with pytest.raises(TypeError):
        box.write("file", 5)
    with pytest.raises(UsageError, match="image"):
        host.create_sandbox(image="localhost/a", template="base")
    with pytest.raises(UsageError):
        host.create_sandbox(allow="example.com")
    with fails("command.cwd"):
        box.run("true", cwd="missing")


def test_an_exception_in_a_callback_stops_the_command(box):
    def refuse(_):
        raise KeyError("enough")

    with pytest.raises(KeyError, match="enough"):
        box.run("echo a; sleep 900", on_stdout=refuse)
    eventually(lambda: not box.processes())


@pytest.mark.anyio
async def test_cancelling_a_task_kills_its_command(box):
    started = asyncio.Event()

    async def note(_):
        started.set()

    task = asyncio.create_task(box.arun("echo a; sleep 900", on_stdout=note))
    await started.wait()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    await asyncio.to_thread(eventually, lambda: not box.processes())


def test_a_background_process_is_found_again_and_a_terminal_is_resized(host, box):
    process = box.spawn(["cat"], stdin=True)
    process.write("one")
    assert process.read() == sandplug.Output("stdout", b"one")
    process.detach()
    other = host.open_sandbox(box.id)
    assert [it.argv for it in other.processes()] == [["cat"]]
    process = other.attach(process.id)
    process.write(b"two")
    process.close_stdin()
    assert b"".join(it.data for it in process) == b"two"
    assert process.wait().exit_code == 0

    with box.open_terminal("read; stty size") as terminal:
        terminal.resize(30, 100)
        terminal.write("\n")
        assert b"30 100" in terminal.wait().stdout


def test_file_calls(box):
    box.write("a/b.txt", "one\ntwo\n")
    box.chmod("a/b.txt", 0o600)
    box.symlink("a/link", "b.txt")
    box.make_dir("a/c")
    box.replace_text("a/b.txt", "two", "three")
    listed = [(it.path[11:], it.kind, it.target) for it in box.list("a")]
    assert listed == [
        ("a/b.txt", "file", None),
        ("a/c", "dir", None),
        ("a/link", "symlink", "b.txt"),
    ]
    assert (box.stat("a/b.txt").mode, box.stat("a/b.txt").size) == (0o600, 10)
    assert box.find_text("a", "three") == [sandplug.TextMatch("/home/user/a/b.txt", 2, "three")]
    assert box.find_names("a", "*.txt") == ["/home/user/a/b.txt"]
    with fails("file.too-large"):
        box.read("a/link", max_bytes=3)
    box.rename("a", "z")
    with fails("file.not-empty"):
        box.remove("z")
    box.remove("z", recursive=True)
    assert not box.exists("z")


def test_streams_replace_a_file_only_when_they_are_whole(box):
    large = bytes(range(256)) * 40_000
    box.write("large", large)
    with box.watch(".") as watch, box.write_stream("copy") as writer:
        for piece in box.read_stream("large"):
            writer.write(piece)
        assert writer.finish() == len(large)
        assert watch.read().path == "copy"
    with contextlib.suppress(KeyError), box.write_stream("copy") as writer:
        writer.write("half")
        raise KeyError
    assert box.read("copy") == large
    assert [it.path for it in box.list()] == ["/home/user/copy", "/home/user/large"]
    with fails("file.is-dir"), box.write_stream("/tmp") as writer:
        writer.write("x")


def test_trees_and_files_are_copied_in_and_out(box, tmp_path):
    (tmp_path / "in/sub").mkdir(parents=True)
    (tmp_path / "in/sub/kept").write_text("kept")
    (tmp_path / "in/left.log").write_text("left")
    assert box.copy_in(tmp_path / "in", "tree", exclude=["*.log"]) == sandplug.Copied(1, 4)
    box.copy_in(tmp_path / "in/left.log", "tree/single")
    box.copy_out("tree", tmp_path / "new/out")
    box.copy_out("tree/single", tmp_path / "one")
    assert (tmp_path / "new/out/sub/kept").read_text() == "kept"
    assert (tmp_path / "new/out/single").read_text() == (tmp_path / "one").read_text() == "left"


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_git(box):
    git = box.git("repo")
    git.init(branch="main")
    box.write("repo/a", "1\n")
    git.add()
    first = git.commit("First", author=("A", "a@example.com"))
    box.write("repo/a", "2\n")
    assert git.status().files == [sandplug.FileStatus("a", None, None, "modified")]
    assert b"+2" in git.diff()
    git.restore("a")
    git.create_branch("side")
    assert git.branches() == ["main", "side"]
    assert [(it.id, it.author_name) for it in git.log()] == [(first, "A")]


def test_cells_share_variables_within_a_context(box):
    box.run_code("x = 41")
    ran = box.run_code("print('hi'); x + 1")
    assert (ran.text, ran.stdout, ran.results) == ("42", b"hi\n", [{"text/plain": b"42"}])
    assert box.run_code("x", context=box.create_context()).error.name == "NameError"


def test_a_sandbox_is_paused_copied_and_found_by_its_key(host):
    key = str(uuid.uuid4())
    assert host.find_sandbox(key) is None
    with host.create_sandbox(key=key, cpus=1, labels={"a": "b"}) as box:
        box.write("note", "kept")
        with fails("sandbox.exists"):
            host.create_sandbox(key=key)
        snapshot = box.snapshot(f"s-{key}")
        with box.fork() as fork, host.create_sandbox(snapshot=snapshot.id) as restored:
            assert fork.read("note") == restored.read("note") == b"kept"
            assert fork.info().key is None
        assert host.list_snapshots(prefix=snapshot.name) == [snapshot]
        host.delete_snapshot(snapshot.id)

        box.pause()
        info = Host().find_sandbox(key, keep_alive=True).info()
        assert (info.id, info.state, info.labels, info.cpus) == (box.id, "paused", {"a": "b"}, 1)
        box.resume()
        assert [it.state for it in host.list_sandboxes(labels={"a": "b"})] == ["running"]


def test_a_port_has_a_url(box):
    box.write("page", "served")
    box.spawn(["python3", "-m", "http.server", "8000"])
    assert box.wait_for_port(8000)
    assert box.ports() == [8000]
    url = box.port_url(8000)
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    request = urllib.request.Request(f"{url.url}/page", headers=url.headers)
    assert opener.open(request).read() == b"served"


def test_a_sandbox_is_kept_alive_only_while_its_object_lives(host):
    box = host.create_sandbox(lifetime=3, keep_alive=True)
    id, first = box.id, box.info().expires_at
    eventually(lambda: box.info().expires_at > first)  # noqa: F821 (it runs before the `del`)
    del box
    gc.collect()
    eventually(lambda: id not in [it.id for it in host.list_sandboxes()])

import asyncio
import json
import os
import signal
import subprocess
import sys
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import sandplug
from desk import SANDPLUG, SLEEPER, eventually, sandboxes, sleeper_runs, steps
from sandplug import Host, Log, Output, Policy, Progress

ASK = {"steps": [{"do": "call", "name": "model", "text": "[1]"}]}


def sh(instance, command):
    return instance.call("exec", {"command": command})["stdout"]


@pytest.mark.parametrize("provider", ["local", "e2b", "daytona", sandplug.E2b(retries=0)])
def test_every_provider_runs_the_toolbox(provider, policy):
    plugin = Host(provider).load(Path("toolbox.wasm").read_bytes())
    with plugin.start(policy) as instance:
        assert sh(instance, "echo é🦀") == "é🦀\n"


@pytest.mark.skipif("SANDPLUG_DOCKER_IMAGE" not in os.environ, reason="no engine")
def test_docker_runs_the_toolbox_and_takes_its_settings(policy):
    with Host("docker").load("toolbox.wasm").start(policy) as instance:
        assert sh(instance, "echo é🦀") == "é🦀\n"
    elsewhere = sandplug.Docker(host=f"unix://{Path.cwd()}/other.sock")
    with pytest.raises(sandplug.ProviderError, match="no container engine answers"):
        Host(elsewhere).create_sandbox()


def test_a_preview_outlives_the_python_that_asked_for_it(instance):
    script = """
import json, sandplug
with sandplug.Host().load("toolbox.wasm").start(sandplug.Policy.from_file("toolbox.toml")) as box:
    box.call("exec", {"command": "python3 -m http.server 8000 &>log &", "workspace": "site"})
    print(json.dumps(box.call("preview", {"port": 8000, "workspace": "site"})))
"""
    way = json.loads(subprocess.check_output([sys.executable, "-c", script]))
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    assert direct.open(urllib.request.Request(way["url"], headers=way["headers"])).status == 200
    instance.call("reset", {"workspace": "site"})


@pytest.mark.skipif("TOOLBOX_REFERENCE" not in os.environ, reason="no docker-registry")
def test_a_plugin_loads_from_a_registry(host, policy):
    reference = os.environ["TOOLBOX_REFERENCE"]
    with host.load(reference).start(policy) as instance:
        assert sh(instance, "echo hi") == "hi\n"
    with pytest.raises(sandplug.SandplugError) as caught:
        host.load(f"{reference}-absent")
    assert caught.value.code == "registry.not-found"


def test_a_providers_settings_are_used_and_its_key_is_never_shown(policy):
    wrong = sandplug.Daytona(api_key="hunter2")
    with pytest.raises(sandplug.ProviderError) as caught:
        Host(wrong).create_sandbox()
    assert caught.value.kind == "unauthenticated"
    assert "hunter2" not in f"{caught.value} {wrong!r}"


def test_errors_are_typed_and_the_instance_goes_on(host, toolbox, instance, probe):
    with toolbox.start(Policy({"version": 1})) as powerless, probe() as crashing:
        for error, code, attempt in [
            (sandplug.UsageError, "file.unreadable", lambda: host.load("absent.wasm")),
            (sandplug.UsageError, "policy.invalid", lambda: Policy("version = 1\n[typo]")),
            (sandplug.UsageError, "setting.invalid", lambda: Host("aws")),
            (sandplug.InputError, "tool.unknown", lambda: instance.call("no_such")),
            (sandplug.InputError, "tool.input", lambda: instance.call("exec", {"command": 7})),
            (
                sandplug.ToolError,
                "file.not-found",
                lambda: instance.call("read_file", {"path": "x"}),
            ),
            (sandplug.DeniedError, "policy.sandboxes", lambda: sh(powerless, "true")),
            (sandplug.TrapError, "plugin.crashed", lambda: crashing.call("steps", steps("panic"))),
        ]:
            with pytest.raises(error) as caught:
                attempt()
            assert (caught.value.code, caught.value.was_reset) == (
                code,
                error is sandplug.TrapError,
            )
    assert sh(instance, "echo on") == "on\n"
    with pytest.raises(sandplug.UsageError, match="has ended"):
        sh(powerless, "true")
    with pytest.raises(TypeError, match="aprove"):
        probe(aprove=print)

    hasty = Policy(Path("toolbox.toml").read_text().replace('"10m"', '"1s"'))
    with toolbox.start(hasty) as late, pytest.raises(sandplug.DeadlineError):
        sh(late, SLEEPER)


def test_reports_come_in_order_before_the_result(probe):
    reports = []
    with probe(on_report=reports.append) as instance:
        instance.call("steps", steps("log", "print", "progress"))
        with pytest.raises(ZeroDivisionError):
            instance.call("steps", steps("log"), on_report=lambda _: 1 / 0)
    assert reports == [
        Log("info", "log"),
        Output("stdout", b"print"),
        Progress("progress", 1, None),
    ]


def test_another_thread_runs_during_a_call_and_can_cancel_it(instance):
    sh(instance, "touch kept")
    with ThreadPoolExecutor() as threads:
        call = threads.submit(sh, instance, SLEEPER)
        eventually(sleeper_runs)
        instance.cancel()
        assert isinstance(call.exception(), sandplug.CancelledError)
    eventually(lambda: not sleeper_runs())
    assert sh(instance, "ls") == "kept\n"


def test_ctrl_c_cancels_the_call_and_keeps_the_workspace(instance):
    # A job in the background starts with it ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    sh(instance, "touch kept")
    with ThreadPoolExecutor() as threads:
        threads.submit(lambda: eventually(sleeper_runs) or os.kill(os.getpid(), signal.SIGINT))
        with pytest.raises(KeyboardInterrupt):
            sh(instance, SLEEPER)
    eventually(lambda: not sleeper_runs())
    assert sh(instance, "ls") == "kept\n"


@pytest.mark.anyio
async def test_the_loop_runs_during_a_call_and_a_cancelled_task_cancels_it(host, policy):
    async with await (await host.aload("toolbox.wasm")).astart(policy) as instance:
        call = asyncio.create_task(instance.acall("exec", {"command": f"touch kept; {SLEEPER}"}))
        await asyncio.to_thread(eventually, sleeper_runs)
        call.cancel()
        with pytest.raises(asyncio.CancelledError):
            await call
        eventually(lambda: not sleeper_runs())
        assert (await instance.acall("exec", {"command": "ls"}))["stdout"] == "kept\n"
    assert sandboxes() == []


async def doubling(input):
    await asyncio.sleep(0)
    return input * 2


def raising(error):
    def function(_):
        raise error

    return function


@pytest.mark.anyio
@pytest.mark.parametrize("is_async", [False, True])
async def test_a_host_function_answers_and_its_exception_reaches_the_plugin(probe, is_async):
    async def ask(function, **step):
        with probe(functions={"model": function}, secrets={"key": "hunter2"}) as instance:
            input = {"steps": [{**ASK["steps"][0], **step}]}
            if is_async:
                return await instance.acall("steps", input)
            return await asyncio.to_thread(instance.call, "steps", input)

    assert await ask(doubling) == await ask(lambda input: input * 2) == "[1,1]"
    assert await ask(lambda _: object(), **{"try": True}) == "function.failed"
    busy = sandplug.SandplugError("later", kind="unavailable", code="model.busy")
    assert await ask(raising(busy), **{"try": True}) == "model.busy"
    with pytest.raises(sandplug.ToolError, match="ValueError: bad key") as caught:
        await ask(raising(ValueError("bad key hunter2")))
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    "approve", [lambda _: "no", lambda _: None, lambda _: 1, raising(OSError())]
)
def test_only_true_approves(probe, approve):
    asked = []
    functions = {"model": asked.append}
    with (
        probe(functions=functions, approve=approve) as instance,
        pytest.raises(sandplug.DeniedError),
    ):
        instance.call("steps", ASK)
    assert asked == []
    with probe(functions=functions, approve=lambda it: it.arguments == [1]) as instance:
        instance.call("steps", ASK)
    assert asked == [[1]]


def test_a_lent_sandbox_outlives_the_instance(host, toolbox, policy):
    with host.create_sandbox(env={"WHO": "me"}, lifetime=300) as sandbox:
        sandbox.write("in/put", bytes(range(256)))
        with toolbox.start(policy, lend={"workspace": host.open_sandbox(sandbox.id)}) as instance:
            sh(instance, "cp in/put output")
        assert sandbox.read("output") == bytes(range(256))
        ran = sandbox.run(["sh", "-c", "echo $WHO; exit 3"])
        assert (ran.exit_code, ran.stdout) == (3, b"me\n")
        assert sandbox.run(SLEEPER, timeout=0.1).timed_out
    assert sandboxes() == []


def test_the_audit_trail_goes_to_a_file_or_to_a_function_that_may_refuse(policy, tmp_path):
    def record(event):
        events.append(event)
        assert "forbidden" not in event["target"]

    events = []
    with Host(audit=record).load("toolbox.wasm").start(policy, tenant="acme") as instance:
        with pytest.raises(sandplug.ToolError, match="audit"):
            sh(instance, "touch forbidden")
        assert sh(instance, "ls") == ""
    with Host(audit=tmp_path / "log").load("toolbox.wasm").start(policy) as instance:
        sh(instance, "true")
    for trail in [events, list(map(json.loads, (tmp_path / "log").read_text().splitlines()))]:
        assert {"tool.call", "processes.start"} <= {event["action"] for event in trail}
        command = [event for event in trail if event["action"] == "processes.start"][-1]
        ends = [event for event in trail if event.get("decision_id") == command["id"]]
        assert [(end["outcome"], end["exit_code"]) for end in ends] == [("exited", 0)]
    assert events[0]["tenant"] == "acme"


def test_an_instance_that_is_forgotten_is_closed(toolbox, policy):
    sh(toolbox.start(policy), "true")
    eventually(lambda: sandboxes() == [])


def test_a_fork_spares_its_parents_sandbox_and_the_exit_destroys_it():
    script = """
import os, sys
from sandplug import *
start = lambda: Host(audit=id).load("toolbox.wasm").start(Policy.from_file("toolbox.toml"))
instance = start()
instance.call("exec", {"command": "touch kept"})
if os.fork() == 0:
    try:
        instance.call("exec", {"command": "rm kept"})
    except UsageError:
        sys.exit(start().call("exec", {"command": "exit 7"})["exit_code"])
print(os.waitstatus_to_exitcode(os.wait()[1]), instance.call("exec", {"command": "ls"})["stdout"])
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "7 kept\n\n"
    assert sandboxes() == []


def test_a_worker_process_uses_its_parents_policy_and_leaves_nothing():
    script = """
import multiprocessing, sys
from sandplug import *
policy = Policy.from_file("toolbox.toml")
def work():
    global instance
    instance = Host("e2b").load("toolbox.wasm").start(policy)
    print(instance.call("exec", {"command": "true"})["exit_code"])
    sys.stdout.flush()
worker = multiprocessing.get_context("fork").Process(target=work)
worker.start()
worker.join()
"""
    listing = [SANDPLUG, "sandbox", "list", "--json", "--provider", "e2b"]
    before = subprocess.check_output(listing)
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "0\n"
    assert subprocess.check_output(listing) == before


def test_async_hooks_answer_or_are_refused_wherever_they_are_used(policy):
    async def approve(_):
        return True

    async def cancelled(_):
        raise asyncio.CancelledError

    async def main():
        with plugin.start(policy, approve=approve) as instance:
            assert sh(instance, "echo blocking") == "blocking\n"
        refused = pytest.raises(sandplug.SandplugError, match="approver")
        with plugin.start(policy, approve=cancelled) as instance, refused:
            await instance.acall("exec", {"command": "true"})

    plugin = Host().load("toolbox.wasm")
    asyncio.run(main())
    with pytest.raises(TypeError, match="plain function"):
        plugin.start(policy, on_report=approve)

"""The clients of `cargo xtask bench soak`: SANDPLUG MINUTES. Any wrong result ends it."""

import asyncio
import contextlib
import json
import os
import random
import subprocess
import sys
from pathlib import Path
from threading import Thread
from time import monotonic

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

sandplug, minutes = sys.argv[1:]
CLIENTS = 4
TASKS_PER_SESSION = 12
# So that the machine has time left for the sandboxes.
PAUSE_SECONDS = 0.25
TLS = httpx2.create_ssl_context()
totals = {"sessions": 0, "calls": 0}


class Session:
    """One client's calls, in its own sandbox or in a kept workspace."""

    def __init__(self, client, workspace):
        self.client = client
        self.where = {"workspace": workspace} if workspace else {}

    async def send(self, tool, **arguments):
        totals["calls"] += 1
        return await self.client.call_tool(tool, arguments | self.where)

    async def call(self, tool, **arguments):
        result = await self.send(tool, **arguments)
        assert not result.is_error, result
        return result.structured_content

    async def output(self, command):
        return (await self.call("exec", command=command))["stdout"]


async def files(session, word):
    await session.call("write_file", path="note", text=f"old {word}\n" * 2000)
    await session.call("edit", path="note", old_text="old", new_text="new", replace_all=True)
    assert f"new {word}" in (await session.call("read_file", path="note", limit=3))["text"]
    assert (await session.call("grep", pattern=word, include=["note"]))["matches"]


async def flood(session, word):
    assert (await session.output(f"head -c 5M /dev/zero | tr '\\0' a; echo {word}")).endswith(
        f"{word}\n"
    )


async def checkpoints(session, word):
    await session.output(f"echo {word} > mark")
    saved = [(await session.call("checkpoint"))["checkpoint"] for _ in range(2)]
    await session.output("echo later > mark")
    await session.call("rollback", checkpoint=saved[1])
    assert await session.output("cat mark") == f"{word}\n"
    for checkpoint in saved:
        await session.call("delete_checkpoint", checkpoint=checkpoint)


async def terminal(session, word):
    opened = await session.call("terminal_open", rows=24, cols=80, command="cat")
    typed = await session.call("terminal_send", id=opened["id"], text=f"{word}\n")
    assert word in typed["output"], typed
    await session.call("terminal_close", id=opened["id"])


async def cell(session, word):
    # A rollback ends the interpreter, which the next cell reports.
    first = await session.send("run_code", code="pass")
    assert not first.is_error or "interpreter.state-lost" in first.content[0].text, first
    assert (await session.call("run_code", code=f"print('{word}')"))["stdout"] == f"{word}\n"


async def timeout(session, _):
    assert (await session.call("exec", command="sleep 60", timeout_ms=50))["timed_out"]


async def cancel(session, word):
    await session.output("true")
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(session.call("exec", command="sleep 60"), 0.2)
    assert await session.output(f"sleep 600 > /dev/null 2>&1 & echo {word}") == f"{word}\n"


async def mistakes(session, word):
    assert (await session.send("read_file", path=f"missing-{word}")).is_error
    assert (await session.send("exec", unknown=word)).is_error


async def visit(url, pick):
    """A third of the sessions keep a workspace, and reset it at their end."""
    key = pick.choice([None, None, f"desk-{pick.random()}"])
    headers = {"Authorization": "Bearer soak"}
    async with (
        httpx2.AsyncClient(headers=headers, timeout=None, verify=TLS) as http,
        Client(streamable_http_client(url, http_client=http)) as client,
    ):
        session = Session(client, key)
        tasks = [files, flood, checkpoints, terminal, cell, timeout, cancel, mistakes]
        for task in pick.choices(tasks, k=TASKS_PER_SESSION):
            await task(session, f"w{pick.randrange(10**9)}")
            await asyncio.sleep(PAUSE_SECONDS)
        if key:
            await session.call("reset")
    totals["sessions"] += 1


async def keep_visiting(url, pick, until):
    while monotonic() < until:
        await visit(url, pick)


def held_by(server):
    process = Path(f"/proc/{server.pid}")
    status = dict(line.split(":", 1) for line in (process / "status").read_text().splitlines())
    sandboxes = json.loads(subprocess.check_output([sandplug, "sandbox", "list", "--json"]))
    disk = subprocess.check_output(["du", "-sk", os.environ["SANDPLUG_HOME"]]).split()[0]
    return (
        f"{int(status['VmRSS'].split()[0]) / 1024:.1f} MiB of memory, "
        f"{len(list((process / 'fd').iterdir()))} descriptors, {int(status['Threads'])} threads, "
        f"{int(disk) / 1024:.1f} MiB of disk, {len(sandboxes)} sandboxes"
    )


async def soak(server):
    url, began = server.stderr.readline().split()[-1], monotonic()
    # Or the server would block once the pipe is full.
    Thread(target=sys.stderr.writelines, args=[server.stderr], daemon=True).start()
    picks = [random.Random(seed) for seed in range(CLIENTS)]
    for tenth in range(1, 11):
        until = began + tenth * float(minutes) * 6
        await asyncio.gather(*(keep_visiting(url, pick, until) for pick in picks))
        # With no client left, and time for the last one's sandbox to be destroyed.
        await asyncio.sleep(2)
        done = f"{(monotonic() - began) / 60:.0f} minutes, {totals['sessions']} sessions"
        row = f"| After {done} and {totals['calls']} calls | {held_by(server)} | Flat |"
        print(row, flush=True)


env = {**os.environ, "SANDPLUG_MCP_TOKEN": "soak"}
command = [sandplug, "mcp", "--http=0"]
with subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True) as process:
    try:
        asyncio.run(soak(process))
    finally:
        process.terminate()

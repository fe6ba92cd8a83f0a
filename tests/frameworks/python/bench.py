"""Python's half of `cargo xtask bench frameworks`: PROBE CALLS SANDPLUG TOOLBOX POLICY CLIENTS."""

import asyncio
import json
import os
import subprocess
import sys
from statistics import median
from time import perf_counter

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from sandplug import Host, Policy

probe, calls, sandplug, toolbox, policy, clients = sys.argv[1:]


async def time_calls():
    sync, asynchronous = [], []
    with Host().load(probe).start(Policy("version = 1")) as instance:
        for _ in range(int(calls)):
            started = perf_counter()
            instance.call("steps", [])
            sync.append(perf_counter() - started)
        for _ in range(int(calls)):
            started = perf_counter()
            await instance.acall("steps", [])
            asynchronous.append(perf_counter() - started)
    return {"sync": median(sync), "async": median(asynchronous)}


def count_sandboxes():
    return len(json.loads(subprocess.check_output([sandplug, "sandbox", "list", "--json"])))


async def crowd(url):
    everyone, counts, tls = asyncio.Barrier(int(clients)), [], httpx2.create_ssl_context()

    async def visit(number):
        async with (
            httpx2.AsyncClient(
                headers={"Authorization": "Bearer bench"}, timeout=None, verify=tls
            ) as http,
            Client(streamable_http_client(url, http_client=http)) as client,
        ):
            await client.call_tool("exec", {"command": f"touch {number}"})
            await everyone.wait()
            if number == 0:
                counts.append(count_sandboxes())
            listed = await client.call_tool("exec", {"command": "ls"})
            await everyone.wait()
            return listed.structured_content["stdout"] == f"{number}\n"

    started = perf_counter()
    alone = sum(await asyncio.gather(*map(visit, range(int(clients)))))
    return {"crowd": perf_counter() - started, "alone": alone, "sandboxes": counts[0]}


figures = asyncio.run(time_calls())
Host().load(toolbox)
command = [sandplug, "mcp", toolbox, "--policy", policy, "--http=0"]
env = {**os.environ, "SANDPLUG_MCP_TOKEN": "bench"}
with subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True) as server:
    try:
        figures |= asyncio.run(crowd(server.stderr.readline().split()[-1]))
    finally:
        server.terminate()
print(json.dumps({**figures, "left": count_sandboxes()}))

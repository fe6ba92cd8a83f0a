import asyncio
import os
import subprocess
from contextlib import asynccontextmanager
from pathlib import Path

import httpx2
import pytest
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from desk import SANDPLUG, SLEEPER, eventually, sandboxes, sleeper_runs, steps

ARGS = ["mcp", "--config", "mcp.toml"]


@asynccontextmanager
async def over_stdio(**options):
    server = StdioServerParameters(command=SANDPLUG, args=ARGS, env=dict(os.environ))
    async with Client(server, **options) as client:
        yield client


@asynccontextmanager
async def over_http(**options):
    env = {**os.environ, "SANDPLUG_MCP_TOKEN": "sesame"}
    server = await asyncio.create_subprocess_exec(
        SANDPLUG, *ARGS, "--http=0", env=env, stderr=subprocess.PIPE
    )
    try:
        url = (await server.stderr.readline()).decode().split()[-1]
        async with (
            httpx2.AsyncClient(headers={"Authorization": "Bearer sesame"}, timeout=None) as http,
            Client(streamable_http_client(url, http_client=http), **options) as client,
        ):
            yield client
        eventually(lambda: sandboxes() == [])
    finally:
        server.terminate()
        await server.wait()


@pytest.fixture(autouse=True)
def config():
    table = "[plugins.{0}]\npath = '{0}.wasm'\npolicy = '{0}.toml'\n".format
    Path("mcp.toml").write_text("version = 1\n" + table("toolbox") + table("probe"))


@pytest.mark.anyio
@pytest.mark.parametrize("mode", ["auto", "legacy"])
@pytest.mark.parametrize("connect", [over_stdio, over_http])
async def test_it_lists_calls_sees_progress_and_cancels(connect, mode):
    progress, logs = asyncio.Queue(), asyncio.Queue()

    async def on_progress(done, _total, message):
        await progress.put((done, message))

    async with connect(mode=mode, logging_callback=logs.put, log_level="info") as client:
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        assert tools["toolbox_exec"].input_schema["required"] == ["command"]
        assert "stdout" in tools["toolbox_exec"].output_schema["properties"]
        with pytest.raises(MCPError, match="command"):
            await client.call_tool("toolbox_exec", {})

        await client.call_tool(
            "probe_steps", steps("log", "progress"), progress_callback=on_progress
        )
        async with asyncio.timeout(60):
            assert (await progress.get(), (await logs.get()).data) == ((1, "progress"), "log")

        call = asyncio.create_task(
            client.call_tool("toolbox_exec", {"command": f"touch kept; {SLEEPER}"})
        )
        await asyncio.to_thread(eventually, sleeper_runs)
        call.cancel()
        await asyncio.to_thread(eventually, lambda: not sleeper_runs())
        listed = await client.call_tool("toolbox_exec", {"command": "sleep 4; ls"})
        assert listed.structured_content["stdout"] == "kept\n"
    eventually(lambda: sandboxes() == [])

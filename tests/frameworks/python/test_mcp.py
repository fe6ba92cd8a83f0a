import asyncio
import json
import os
import subprocess
from contextlib import asynccontextmanager
from pathlib import Path

import httpx2
import pytest
from agents.mcp import MCPServerStdio, MCPUtil
from google.genai._mcp_utils import mcp_to_gemini_tools
from mcp import Client, StdioServerParameters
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
        refused = await client.call_tool("toolbox_exec", {})
        assert refused.is_error
        assert "command" in refused.content[0].text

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


@pytest.mark.anyio
async def test_gemini_and_strict_mode_take_every_tool():
    args = ["mcp", "toolbox.wasm", "--policy", "toolbox.toml"]
    params = {"command": SANDPLUG, "args": args, "env": dict(os.environ)}
    async with MCPServerStdio(params, client_session_timeout_seconds=120) as server:
        tools = await server.list_tools()
        assert len(mcp_to_gemini_tools(tools)) == len(tools) == 31
        strict = [MCPUtil.to_function_tool(it, server, True) for it in tools]
        assert all(it.strict_json_schema for it in strict)

        arguments = dict.fromkeys(strict[0].params_json_schema["required"])
        arguments |= {"command": "echo $A", "env": [{"name": "A", "value": "1"}]}
        result = await server.call_tool("exec", arguments)
        assert json.loads(result.content[0].text)["stdout"] == "1\n"


@pytest.fixture
def folders():
    project, out = Path("project"), Path("out")
    project.mkdir()
    out.mkdir()
    (project / "sum.sh").write_text("echo $(($1 - $2))\n")
    (project / "test.sh").write_text('[ "$(sh sum.sh 2 3)" = 5 ]\n')
    return project, out


@pytest.mark.anyio
async def test_a_project_goes_in_is_fixed_and_comes_out(folders):
    project, out = folders
    args = [
        "mcp",
        "toolbox.wasm",
        "--policy=toolbox.toml",
        "--dir=project=project",
        "--dir=out=out",
    ]
    server = StdioServerParameters(command=SANDPLUG, args=args, env=dict(os.environ))
    async with Client(server) as client:

        async def call(tool, **arguments):
            return (await client.call_tool(tool, arguments)).structured_content

        await call("copy_in", folder="project", path="p")
        assert (await call("exec", command="sh test.sh", cwd="p"))["exit_code"] == 1
        path = (await call("grep", pattern=" - "))["matches"][0]["path"]
        assert (await call("read_file", path=path))["text"] == "echo $(($1 - $2))\n"
        await call("edit", path=path, old_text="-", new_text="+")
        assert (await call("exec", command="sh test.sh", cwd="p"))["exit_code"] == 0
        await call("copy_out", path="p", folder="out")
    assert "+" in (out / "sum.sh").read_text()
    assert "-" in (project / "sum.sh").read_text()

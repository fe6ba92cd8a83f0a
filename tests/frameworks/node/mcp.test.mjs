import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { env } from "node:process";
import { createInterface } from "node:readline";
import { test } from "node:test";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

import { abortSleeper, eventually, sandboxes, SANDPLUG, steps } from "./desk.mjs";

const table = (name) => `[plugins.${name}]\npath = "${name}.wasm"\npolicy = "${name}.toml"\n`;
writeFileSync("mcp.toml", `version = 1\n${table("toolbox")}${table("probe")}`);
const args = ["mcp", "--config", "mcp.toml"];

const stdio = () => new StdioClientTransport({ command: SANDPLUG, args, env });

async function http(t) {
  const server = spawn(SANDPLUG, [...args, "--http=0"], {
    env: { ...env, SANDPLUG_MCP_TOKEN: "sesame" },
  });
  t.after(() => server.kill() && once(server, "exit"));
  const [line] = await once(createInterface(server.stderr), "line");
  const requestInit = { headers: { Authorization: "Bearer sesame" } };
  return new StreamableHTTPClientTransport(new URL(line.split(" ").at(-1)), { requestInit });
}

for (const open of [stdio, http]) {
  test(`over ${open.name} it lists, calls, sees progress and cancels`, async (t) => {
    const [client, transport] = [new Client({ name: "test", version: "1" }), await open(t)];
    await client.connect(transport);
    t.after(() => client.close());
    const exec = (command, signal) =>
      client.callTool({ name: "toolbox_exec", arguments: { command } }, { signal });

    const { tools } = await client.listTools();
    assert.deepEqual(tools.find((it) => it.name === "toolbox_exec").inputSchema.required, [
      "command",
    ]);
    assert.equal((await exec(7)).isError, true);

    const [progress, logs] = [[], []];
    client.setNotificationHandler("notifications/message", ({ params }) => logs.push(params.data));
    // This client drops progress that it reads together with the result.
    const slowly = { steps: [...steps("log", "progress").steps, { do: "sleep", millis: 1000 }] };
    await client.callTool(
      { name: "probe_steps", arguments: slowly },
      { onprogress: (it) => progress.push(it.message) },
    );
    await eventually(() => logs.length > 0);
    assert.deepEqual([progress, logs], [["progress"], ["log"]]);

    await abortSleeper(exec);
    assert.equal((await exec("sleep 4; ls")).structuredContent.stdout, "kept\n");
    await (transport.terminateSession?.() ?? client.close());
    await eventually(() => sandboxes().length === 0);
  });
}

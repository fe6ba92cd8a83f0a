import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { cwd, env, execPath } from "node:process";
import { test } from "node:test";
import { pathToFileURL, URL } from "node:url";
import * as sandplug from "sandplug";

import { abortSleeper, eventually, sandboxes, SLEEPER, steps } from "./desk.mjs";

const { Host, Policy } = sandplug;
const host = new Host();
const [toolbox, probe] = await Promise.all([host.load("toolbox.wasm"), host.load("probe.wasm")]);
const [policy, probePolicy] = ["toolbox.toml", "probe.toml"].map(Policy.fromFile);
const ASK = { do: "call", name: "model", text: "[1]" };

const sh = async (instance, command, signal) =>
  (await instance.call("exec", { command }, { signal })).stdout;
const fail = (error) => () => Promise.reject(error);

async function start(t, plugin, ...settings) {
  const instance = await plugin.start(...settings);
  t.after(() => instance.close());
  return instance;
}

test("every provider runs the toolbox", async (t) => {
  for (const provider of ["local", "daytona", { name: "e2b", retries: 0 }]) {
    const plugin = await new Host({ provider }).load(readFileSync("toolbox.wasm"));
    assert.equal(await sh(await start(t, plugin, policy), "echo é🦀"), "é🦀\n");
  }
});

const needsEngine = { skip: !env.SANDPLUG_DOCKER_IMAGE && "no engine" };

test("Docker runs the toolbox, and takes its settings", needsEngine, async (t) => {
  const plugin = await new Host({ provider: "docker" }).load("toolbox.wasm");
  assert.equal(await sh(await start(t, plugin, policy), "echo é🦀"), "é🦀\n");
  const elsewhere = new Host({ provider: { name: "docker", host: `unix://${cwd()}/other.sock` } });
  await assert.rejects(elsewhere.createSandbox(), /no container engine answers/);
});

test("a preview outlives the Node.js that asked for it", async (t) => {
  const script = `
    import { Host, Policy } from "sandplug";
    const box = await (await new Host().load("toolbox.wasm")).start(Policy.fromFile("toolbox.toml"));
    await box.call("exec", { command: "python3 -m http.server 8000 &>log &", workspace: "site" });
    console.log(JSON.stringify(await box.call("preview", { port: 8000, workspace: "site" })));
    await box.close();`;
  const { url, headers } = JSON.parse(
    execFileSync(execPath, ["--input-type=module", "-e", script]),
  );
  assert.equal((await globalThis.fetch(url, { headers })).status, 200);
  await (await start(t, toolbox, policy)).call("reset", { workspace: "site" });
});

test("a plugin loads from a registry, or by a URL", { skip: !env.TOOLBOX_REFERENCE }, async (t) => {
  const reference = env.TOOLBOX_REFERENCE;
  for (const source of [reference, new URL(reference), pathToFileURL("toolbox.wasm")]) {
    assert.equal(await sh(await start(t, await host.load(source), policy), "echo hi"), "hi\n");
  }
  await assert.rejects(host.load(`${reference}-absent`), { code: "registry.not-found" });
});

test("errors are typed, and the instance goes on", async (t) => {
  const instance = await start(t, toolbox, policy);
  const powerless = await start(t, toolbox, Policy.from({ version: 1 }));
  const hasty = Policy.from(readFileSync("toolbox.toml", "utf8").replace('"10m"', '"1s"'));
  const wrongKey = new Host({ provider: { name: "daytona", apiKey: "wrong" } });
  for (const [name, expected, attempt] of [
    ["UsageError", { code: "file.unreadable" }, () => host.load("absent.wasm")],
    ["UsageError", { code: "policy.invalid" }, async () => Policy.from("[typo]")],
    ["UsageError", { message: /maxLive`/ }, async () => new Host({ maxLive: 1 })],
    ["UsageError", { message: /aprove/ }, () => toolbox.start(policy, { aprove: () => false })],
    ["UsageError", { message: /sginal/ }, () => instance.call("exec", {}, { sginal: 1 })],
    ["InputError", { code: "tool.input" }, () => sh(instance, 7)],
    ["ToolError", { kind: "not-found" }, () => instance.call("read_file", { path: "x" })],
    ["DeniedError", { code: "policy.sandboxes" }, () => sh(powerless, "true")],
    ["DeadlineError", { kind: "timeout" }, async () => sh(await start(t, toolbox, hasty), SLEEPER)],
    ["CancelledError", { kind: "cancelled" }, () => sh(instance, "touch x", AbortSignal.abort())],
    [
      "TrapError",
      { wasReset: true },
      async () => (await start(t, probe, probePolicy)).call("steps", steps("panic")),
    ],
    ["ProviderError", { kind: "unauthenticated" }, () => wrongKey.createSandbox()],
  ]) {
    const attempted = attempt();
    await assert.rejects(attempted, sandplug[name]);
    await assert.rejects(attempted, expected);
  }
  assert.equal(await sh(instance, "ls"), "");
});

test("reports come in order, before the result", async (t) => {
  const reports = [];
  const instance = await start(t, probe, probePolicy, { onReport: (it) => reports.push(it) });
  await instance.call("steps", steps("log", "print", "progress"));
  assert.deepEqual(reports, [
    { type: "log", level: "info", message: "log" },
    { type: "stdout", data: Buffer.from("print") },
    { type: "progress", message: "progress", done: 1, total: null },
  ]);
  const onReport = () => assert.fail("mine");
  await assert.rejects(instance.call("steps", steps("log"), { onReport }), /mine/);
});

test("timers fire during a call, and an abort keeps the workspace", async (t) => {
  const instance = await start(t, toolbox, policy);
  await abortSleeper((command, signal) => sh(instance, command, signal), sandplug.CancelledError);
  assert.equal(await sh(instance, "ls"), "kept\n");
});

test("a host function answers, and its exception reaches the plugin", async (t) => {
  const ask = async (model, step) => {
    const options = { functions: { model }, secrets: { key: "hunter2" } };
    return (await start(t, probe, probePolicy, options)).call("steps", [{ ...ASK, ...step }]);
  };
  assert.equal(await ask(async (input) => [...input, 2]), "[1,2]");
  assert.equal(await ask(() => 1n, { try: true }), "function.failed");
  const busy = new sandplug.SandplugError("later", { kind: "unavailable", code: "model.busy" });
  assert.equal(await ask(fail(busy), { try: true }), "model.busy");
  await assert.rejects(
    ask(fail(new RangeError("bad key hunter2"))),
    /RangeError: bad key (?!hunter2)/,
  );
});

test("only true approves", async (t) => {
  const asked = [];
  const functions = { model: (input) => asked.push(input) };
  const ask = async (approve) =>
    (await start(t, probe, probePolicy, { functions, approve })).call("steps", [ASK]);
  for (const approve of [() => "no", () => undefined, () => 1, fail(new Error())]) {
    await assert.rejects(ask(approve), { code: "approval.refused" });
  }
  assert.deepEqual(asked, []);
  await ask(async (action) => action.target === "model");
  assert.deepEqual(asked, [[1]]);
});

test("a lent sandbox outlives the instance", async (t) => {
  const sandbox = await host.createSandbox({ env: { WHO: "me" }, lifetimeMs: 300_000 });
  t.after(() => sandbox.destroy());
  const bytes = Buffer.from([0, 200, 255]);
  await sandbox.write("in/put", bytes);
  const instance = await toolbox.start(policy, {
    lend: { workspace: await host.openSandbox(sandbox.id) },
  });
  await sh(instance, "cp in/put output");
  await instance[Symbol.asyncDispose]();
  assert.deepEqual(await sandbox.read("output"), bytes);
  const { exitCode, stdout } = await sandbox.run(["sh", "-c", "echo $WHO; exit 3"]);
  assert.deepEqual([exitCode, String(stdout)], [3, "me\n"]);
  await abortSleeper(
    (command, signal) => sandbox.run(command, { signal }),
    sandplug.CancelledError,
  );
});

test("an action waits for the audit function, which may refuse it", async (t) => {
  const events = [];
  const audit = async (event) => events.push(event) && assert(!event.target.includes("forbidden"));
  const instance = await start(t, await new Host({ audit }).load("toolbox.wasm"), policy, {
    tenant: "acme",
  });
  await assert.rejects(sh(instance, "touch forbidden"), { code: "audit.failed" });
  assert.equal(await sh(instance, "ls"), "");
  assert(events.some(({ action, tenant }) => action === "processes.start" && tenant === "acme"));
  const { id } = events.findLast(({ action }) => action === "processes.start");
  const ends = events.filter((end) => end.decision_id === id).map((end) => end.exit_code);
  assert.deepEqual(ends, [0]);
});

test("an instance that is forgotten is closed", async () => {
  await toolbox.start(policy).then((instance) => sh(instance, "true"));
  await eventually(() => globalThis.gc() ?? sandboxes().length === 0);
});

test("a program ends by itself, or exits during a call, and leaves nothing", () => {
  for (const ending of [
    "",
    `instance.call("exec", { command: "${SLEEPER}" }); setTimeout(process.exit, 300)`,
  ]) {
    const script = `
      import { Host, Policy } from "sandplug";
      const plugin = await new Host({ audit() {} }).load("toolbox.wasm");
      const instance = await plugin.start(Policy.fromFile("toolbox.toml"));
      console.log((await instance.call("exec", { command: "echo ran" })).stdout); ${ending}`;
    assert.equal(
      String(execFileSync(execPath, ["--input-type=module", "--eval", script])),
      "ran\n\n",
    );
    assert.deepEqual(sandboxes(), []);
  }
});

test("a slip in the options is refused before anything runs", async (t) => {
  const instance = await start(t, toolbox, policy);
  const touch = (options) => instance.call("exec", { command: "touch ran" }, options);
  for (const attempt of [
    async () => new Host({ maxLiveSandboxes: NaN }),
    async () => new Host("local"),
    () => toolbox.start(policy, () => false),
    () => toolbox.start(policy, { secrets: "text" }),
    () => toolbox.start(policy, { lend: { desk: "id" } }),
    () => touch(globalThis.AbortSignal.abort()),
    () => touch({ signal: new globalThis.AbortController() }),
  ]) {
    await assert.rejects(attempt, TypeError);
  }
  await assert.rejects(sh(instance, "touch ran \ud83d"), sandplug.InputError);
  await assert.rejects(toolbox.start(policy, { secrets: { pin: 1234 } }), /^\D*`pin`\D*$/);
  assert.equal(await sh(instance, "ls"), "");
});

test("a setting reaches the plugin, and a bad one stops the start", async (t) => {
  assert.ok("result-size" in toolbox.settingsSchema.properties);
  const instance = await start(t, toolbox, policy, { settings: { "result-size": "1KiB" } });
  assert.ok((await sh(instance, "seq 9999")).length < 1024);
  await assert.rejects(toolbox.start(policy, { settings: { size: 1 } }), /no setting `size`/);
});

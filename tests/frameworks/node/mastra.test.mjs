// What the examples of Mastra's manual do, on `base`, `image`, `docker`, `e2b` or `daytona`.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { Socket } from "node:net";
import { argv, env } from "node:process";
import { text } from "node:stream/consumers";
import { after, test } from "node:test";
import { Host } from "sandplug";

import { results, scripted } from "./model.mjs";

const target = argv[2];
const standIn = { e2b: "E2B_API_URL", daytona: "DAYTONA_V2_API_URL" }[target];
if (standIn) {
  assert.match(env[standIn] ?? "", /^http:\/\/127\.0\.0\.1:/, "the target must be a stand-in");
}

// Before Mastra loads. The providers' connections are native, so Node itself needs none.
env.MASTRA_TELEMETRY_DISABLED = "1";
let connections = 0;
Socket.prototype.connect = () => assert.fail(`a test made connection ${++connections}`);
after(() => assert.equal(connections, 0));

const { Mastra } = await import("@mastra/core");
const { Agent } = await import("@mastra/core/agent");
const { RequestContext } = await import("@mastra/core/request-context");
const { Workspace, WORKSPACE_TOOLS, ...errors } = await import("@mastra/core/workspace");
const { SandplugSandbox } = await import("sandplug/mastra");

const host = new Host({ provider: ["base", "image"].includes(target) ? "local" : target });
const labels = { suite: randomUUID() };
const image = target === "image" ? env.BACKEND_IMAGE : undefined;
const { SANDBOX, FILESYSTEM } = WORKSPACE_TOOLS;
const existing = () => host.listSandboxes({ labels });
after(async () => assert.deepEqual(await existing(), []));

function create(t, options = {}) {
  const sandbox = new SandplugSandbox({ host, image, labels, ...options });
  t.after(() => sandbox._destroy());
  return sandbox;
}

const agentOf = (workspace, model) =>
  new Agent({ id: "coder", name: "Coder", instructions: "Use the sandbox.", model, workspace });

/** What the model read after each of its calls. */
async function converse(workspace, calls, options = {}) {
  const model = scripted(...calls);
  await agentOf(workspace, model).generate("Work", { maxSteps: 20, ...options });
  return results(model.doGenerateCalls.at(-1).prompt).map((it) => it.value);
}

test("short: the manual's example runs, and leaves nothing", async (t) => {
  const [, example] = readFileSync("frameworks.md", "utf8").match(
    /\n## Mastra\n.*?```ts\n(.*?)```/s,
  );
  const model = scripted(
    [FILESYSTEM.WRITE_FILE, { path: "words", content: "one two" }],
    [SANDBOX.EXECUTE_COMMAND, { command: "wc -w < words" }],
  );
  globalThis.model = model;
  const printed = t.mock.method(console, "log", () => undefined);
  writeFileSync("mastra-example.mjs", `${example}\nexport { sandbox };`);
  const { sandbox } = await import("./mastra-example.mjs");
  assert.equal(results(model.doGenerateCalls.at(-1).prompt)[1].value.trim(), "2");
  assert.deepEqual([printed.mock.calls[0].arguments, sandbox.status], [["done"], "destroyed"]);
});

test("an agent reads a failure and a timeout, and goes on", async (t) => {
  const sandbox = create(t, { workingDirectory: "./work space" });
  const [failed, late, folder] = await converse(new Workspace({ sandbox }), [
    [SANDBOX.EXECUTE_COMMAND, { command: "echo oops >&2; exit 3" }],
    [SANDBOX.EXECUTE_COMMAND, { command: "sleep 600", timeout: 1 }],
    [SANDBOX.EXECUTE_COMMAND, { command: "cat; pwd" }],
  ]);
  assert.match(failed, /oops.*3/s);
  assert.match(late, /124/);
  assert.equal(folder.trim(), "/home/user/work space");
});

test("an agent starts, reads and kills a background process", async (t) => {
  const [printed, exited] = [Promise.withResolvers(), Promise.withResolvers()];
  const backgroundProcesses = { onStdout: printed.resolve, onExit: exited.resolve };
  const tools = { [SANDBOX.EXECUTE_COMMAND]: { backgroundProcesses } };
  const workspace = new Workspace({ sandbox: create(t), tools });
  const [started] = await converse(workspace, [
    [SANDBOX.EXECUTE_COMMAND, { command: "echo ready; sleep 600", background: true }],
  ]);
  assert.equal(await printed.promise, "ready\n");
  const [, pid] = started.match(/PID: (.*)\)/);
  const [output, killed] = await converse(workspace, [
    [SANDBOX.GET_PROCESS_OUTPUT, { pid }],
    [SANDBOX.KILL_PROCESS, { pid }],
  ]);
  assert.match(output, /ready/);
  assert.match(killed, /killed/);
  assert.notEqual((await exited.promise).exitCode, 0);
});

test("an agent's file tools see what its commands see", async (t) => {
  const sandbox = create(t, { workingDirectory: "project" });
  const read = await converse(new Workspace({ sandbox, filesystem: sandbox.filesystem }), [
    [FILESYSTEM.MKDIR, { path: "src" }],
    [FILESYSTEM.WRITE_FILE, { path: "src/a.txt", content: "red\n" }],
    [FILESYSTEM.EDIT_FILE, { path: "src/a.txt", old_string: "red", new_string: "blue" }],
    [SANDBOX.EXECUTE_COMMAND, { command: "cp src/a.txt src/b.txt" }],
    [FILESYSTEM.DELETE, { path: "src/a.txt" }],
    [FILESYSTEM.READ_FILE, { path: "src/b.txt" }],
    [FILESYSTEM.LIST_FILES, { path: "." }],
    [FILESYSTEM.GREP, { pattern: "bl.e" }],
    [FILESYSTEM.FILE_STAT, { path: "src/a.txt" }],
  ]);
  const [content, tree, found, missing] = read.slice(5);
  assert.match(content, /blue/);
  assert.match(tree, /src.*b\.txt/s);
  assert.doesNotMatch(tree, /a\.txt/);
  assert.match(found, /src\/b\.txt:1/);
  assert.match(missing, /not found/);
});

test("the filesystem keeps Mastra's contract", async (t) => {
  const sandbox = create(t, { workingDirectory: "files" });
  const { filesystem: files } = sandbox;
  const odd = "d/-it's $HOME.md";
  await files.appendFile(odd, "one");
  await files.appendFile(odd, new Uint8Array([0, 255]));
  await files.copyFile("d", "e", { recursive: true });
  await files.moveFile("e", "f/g");
  await sandbox.executeCommand("ln", ["-s", "f/g", "link"]);
  assert.equal(await files.readFile("link/-it's $HOME.md", { encoding: "hex" }), "6f6e6500ff");
  assert.equal((await files.stat("link")).type, "directory");
  const names = async (...args) => (await files.readdir(...args)).map((it) => it.name).sort();
  assert.deepEqual(await names("link"), ["-it's $HOME.md"]);
  assert.deepEqual(await names("f", { recursive: true }), ["g", "g/-it's $HOME.md"]);
  assert.deepEqual(await names("f", { recursive: true, extension: "ts" }), ["g"]);

  for (const [name, call] of [
    ["FileNotFoundError", () => files.readFile("absent")],
    ["FileNotFoundError", () => files.deleteFile("absent")],
    ["IsDirectoryError", () => files.readFile("d")],
    ["IsDirectoryError", () => files.deleteFile("d")],
    ["FileExistsError", () => files.writeFile(odd, "", { overwrite: false })],
    ["FileExistsError", () => files.mkdir(odd)],
    ["StaleFileError", () => files.writeFile(odd, "", { expectedMtime: new Date(0) })],
    ["DirectoryNotFoundError", () => files.writeFile("absent/a", "", { recursive: false })],
    ["DirectoryNotFoundError", () => files.readdir("absent")],
    ["NotDirectoryError", () => files.readdir(odd)],
    ["DirectoryNotEmptyError", () => files.rmdir("d")],
  ]) {
    await assert.rejects(call, errors[name], `${call} must throw ${name}`);
  }
  assert.equal((await files.stat(odd)).size, 5);
  await files.deleteFile("absent", { force: true });
  await files.rmdir("d", { recursive: true });
  assert.deepEqual(await names("."), ["f", "link"]);
});

test("commands take arguments, variables, a folder and written files", async (t) => {
  const sandbox = create(t, { env: { A: "sandbox", B: "sandbox" } });
  sandbox.setEnv((others) => ({ ...others, C: "later" }));
  const content = '#!/bin/sh\necho "$A $B $C $1 $PWD"';
  await sandbox.writeFiles([{ path: "bin/show", content, mode: 0o755 }]);
  const options = { cwd: "bin", env: { B: "command", D: undefined } };
  const { stdout } = await sandbox.executeCommand("./show", ["$(é)"], options);
  assert.equal(stdout, "sandbox command later $(é) /home/user/bin\n");
  const cut = await sandbox.executeCommand("seq 9999", [], { maxRetainedBytes: 5 });
  assert.deepEqual([cut.stdout, cut.stdoutTruncated], ["9999\n", true]);
});

test("processes take input, stream, and are listed and killed", async (t) => {
  const { processes } = create(t);
  const cat = await processes.spawn("cat");
  const echoed = text(cat.reader);
  await cat.sendStdin("one ");
  cat.writer.end("two");
  assert.deepEqual([await echoed, (await cat.wait()).success], ["one two", true]);

  const { pid } = await processes.spawn("sleep 600");
  const running = (await processes.list()).filter((it) => it.running);
  assert.deepEqual(running, [{ pid, command: "sleep 600", running: true, exitCode: undefined }]);
  assert.deepEqual([await processes.kill(pid), await processes.kill(pid)], [true, false]);
});

test("an abort, or an exception in a callback, stops the command", async (t) => {
  const sandbox = create(t);
  const [controller, script] = [new AbortController(), "echo ready; sleep 600"];
  const aborting = { abortSignal: controller.signal, onStdout: () => controller.abort() };
  assert.equal((await sandbox.executeCommand(script, [], aborting)).success, false);
  const onStdout = () => assert.fail("mine");
  await assert.rejects(sandbox.executeCommand(script, [], { onStdout }), /mine/);
  while ((await (await sandbox.started()).processes()).length > 0);
});

test("each user gets a sandbox from a resolver", async (t) => {
  const sandboxCacheKey = ({ requestContext }) => requestContext.get("user");
  const sandbox = (context) => create(t, { id: `${labels.suite}-${sandboxCacheKey(context)}` });
  const workspace = new Workspace({ sandbox, sandboxCacheKey });
  const visit = async (user) => {
    const call = [SANDBOX.EXECUTE_COMMAND, { command: `echo ${user} >> seen; cat seen` }];
    const requestContext = new RequestContext([["user", user]]);
    return (await converse(workspace, [call], { requestContext }))[0].trim();
  };
  assert.deepEqual([await visit("a"), await visit("b"), await visit("a")], ["a", "b", "a\na"]);
});

test("a shutdown pauses a sandbox with an id, which is found again, and destroys others", async (t) => {
  const outcomes = [];
  const options = { id: randomUUID(), onStart: ({ outcome }) => outcomes.push(outcome) };
  for (const sandbox of [create(t), create(t, options)]) {
    const mastra = new Mastra({ workspace: new Workspace({ sandbox }), logger: false });
    await sandbox.executeCommand("echo kept > file");
    await sandbox.processes.spawn("sleep 600");
    await mastra.shutdown();
  }
  const [{ state }, ...others] = await existing();
  assert.deepEqual([state, others], ["paused", []]);
  const again = create(t, options);
  assert.equal((await again.executeCommand("cat file")).stdout, "kept\n");
  assert.deepEqual(outcomes, ["created", "connected"]);
});

if (image) {
  test("it starts from a template that a Dockerfile made", async (t) => {
    let log = "";
    const dockerfile = `FROM ${image.replace("oci://", "")}\nRUN echo built | tee /mark`;
    await host.buildTemplate("marked", dockerfile, { onLog: (text) => (log += text) });
    const sandbox = create(t, { image: undefined, template: "marked" });
    t.after(() => host.deleteTemplate("marked"));
    assert.match(log, /^built$/m);
    assert.equal((await sandbox.executeCommand("cat /mark")).stdout, "built\n");
  });
}

test("an unknown option is refused by name", (t) => {
  assert.throws(() => create(t, { isolation: "bwrap" }), /`isolation`/);
  assert.throws(() => create(t, { key: "k" }), /`key`/);
});

import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { randomBytes } from "node:crypto";
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { buffer } from "node:stream/consumers";
import { after, test } from "node:test";
import { setImmediate } from "node:timers/promises";
import { CancelledError, Host, ProviderError, UsageError } from "sandplug";

import { abortSleeper, eventually, SLEEPER, sleeperRuns } from "./desk.mjs";

const host = new Host();
const sandbox = await host.createSandbox({ keepAlive: true });
after(() => sandbox.destroy());

const text = async (path, from = sandbox) => String(await from.read(path));
const code = (code) => (error) => error instanceof ProviderError && error.code === code;

async function readUntil(process, wanted) {
  let seen = "";
  for await (const { data } of process) if ((seen += data).includes(wanted)) return;
  assert.fail(`no ${wanted} in ${seen}`);
}

test("a command takes a folder, variables and input, and tells its signal", async () => {
  const stdin = Uint8Array.of(1, 0, 255, 1).subarray(1, 3);
  const ran = await sandbox.run('printf "$A$PWD" >&2; cat', {
    cwd: "/tmp",
    env: { A: "a" },
    stdin,
  });
  assert.deepEqual([ran.exitCode, `${ran.stderr}`, ran.stdout], [0, "a/tmp", Buffer.of(0, 255)]);
  assert.equal(`${(await sandbox.run(["cat"], { stdin: "é" })).stdout}`, "é");
  const killed = await sandbox.run("kill -TERM $$");
  assert.deepEqual([killed.exitCode, killed.signal], [null, 15]);
  await assert.rejects(sandbox.run("true", { cwd: "absent" }), code("command.cwd"));
  await assert.rejects(sandbox.run("true", { user: "absent" }), ProviderError);
});

test("callbacks get all of the output in order, however little the result keeps", async () => {
  const [pieces, errors] = [[], []];
  const ran = await sandbox.run("seq 200000; echo end >&2", {
    maxOutput: 4,
    onStdout: async (data) => pieces.push(await setImmediate(data)),
    onStderr: (data) => errors.push(data),
  });
  const all = Array.from({ length: 200000 }, (_, at) => `${at + 1}\n`).join("");
  assert.deepEqual([pieces.join("") === all, errors.join("")], [true, "end\n"]);
  assert.deepEqual([`${ran.stdout}`, ran.droppedBytes], ["1\n2\n", all.length]);
});

test("an exception or a rejection in a callback stops the command, and is thrown", async () => {
  const mine = new Error("mine");
  const throwing = () => assert.fail(mine);
  for (const onStdout of [throwing, () => eventually(sleeperRuns).then(throwing)]) {
    await assert.rejects(sandbox.run(`echo go; ${SLEEPER}`, { onStdout }), (it) => it === mine);
    await eventually(() => !sleeperRuns());
  }
});

test("an abort stops a command, also while its callback hangs", async () => {
  const onStdout = () => new Promise(() => undefined);
  const run = (command, signal) => sandbox.run(`echo go; ${command}`, { signal, onStdout });
  await abortSleeper(run, CancelledError);
});

test("an unknown option or an aborted signal is refused before anything happens", async () => {
  for (const call of [
    (options) => sandbox.run("touch made", options),
    (options) => sandbox.spawn("touch made", options),
    (options) => sandbox.write("made", "", options),
    (options) => sandbox.git("made").init(options),
    (options) => sandbox.runCode("open('made', 'w')", options),
    (options) => sandbox.destroy(options),
    (options) => host.createSandbox(options),
  ]) {
    const misspelt = (it) => it instanceof UsageError && it.message.includes("`onStdOut`");
    await assert.rejects(call({ onStdOut() {} }), misspelt);
    await assert.rejects(call({ signal: AbortSignal.abort() }), CancelledError);
  }
  await assert.rejects(sandbox.write("made", 7), TypeError);
  assert.equal(await sandbox.exists("made"), false);
});

test("a process takes input in order, and outlives an aborted wait", async () => {
  const cat = await sandbox.spawn(["cat"], { stdin: true });
  const controller = new AbortController();
  const waiting = cat.wait({ signal: controller.signal });
  controller.abort();
  await assert.rejects(waiting, CancelledError);
  const numbers = Array.from({ length: 100 }, (_, at) => `${at},`);
  await Promise.all([...numbers.map((it) => cat.write(it)), cat.closeStdin()]);
  const { exitCode, stdout } = await cat.wait();
  assert.deepEqual([exitCode, `${stdout}`], [0, numbers.join("")]);
  await cat[Symbol.asyncDispose]();
});

test("a detached process is found again, and disposing of it then kills it", async () => {
  const first = await sandbox.spawn(SLEEPER);
  await first.detach();
  await first[Symbol.asyncDispose]();
  assert((await sandbox.processes()).some(({ id }) => id === first.id));
  const second = await sandbox.attach(first.id);
  await second[Symbol.asyncDispose]();
  assert.equal((await second.wait()).signal, 9);
});

test("a terminal has a size, which can change", async () => {
  const terminal = await sandbox.openTerminal({ rows: 11, cols: 77 });
  await terminal.write("stty size\n");
  await readUntil(terminal, "11 77");
  await terminal.resize(12, 99);
  await terminal.write("stty size; exit 4\n");
  await readUntil(terminal, "12 99");
  assert.equal((await terminal.wait()).exitCode, 4);
});

test("files are made, searched, changed and removed", async () => {
  await sandbox.makeDir("tree/empty");
  await sandbox.write("tree/old.txt", "red\n");
  await sandbox.rename("tree/old.txt", "tree/new.txt");
  await sandbox.replaceText("tree/new.txt", "red", "blue");
  await sandbox.chmod("tree/new.txt", 0o600);
  await sandbox.symlink("tree/link", "new.txt");
  const path = "/home/user/tree/new.txt";
  const { modifiedAt, ...entry } = await sandbox.stat(path);
  assert.deepEqual(entry, { path, kind: "file", size: 5, mode: 0o600, target: null });
  assert(modifiedAt instanceof Date);
  const kinds = (await sandbox.list("tree")).map(({ kind }) => kind);
  assert.deepEqual(kinds.sort(), ["dir", "file", "symlink"]);
  assert.deepEqual(await sandbox.findNames("tree", "*.txt"), [path]);
  assert.deepEqual(await sandbox.findText("tree", "blue"), [{ path, line: 1, content: "blue" }]);
  await assert.rejects(sandbox.read(path, { maxBytes: 4 }), code("file.too-large"));
  await sandbox.remove("tree", { recursive: true });
  await assert.rejects(sandbox.read(path), code("file.not-found"));
});

test("large content goes whole or as a stream, whose buffer may be reused", async () => {
  const content = randomBytes(9 << 20);
  await sandbox.write("whole", content);
  assert(content.equals(await buffer(await sandbox.readStream("whole"))));
  const [writer, piece] = [await sandbox.writeStream("pieces"), Buffer.alloc(1 << 20)];
  for (let at = 0; at < content.length; at += piece.length) {
    content.copy(piece, 0, at);
    void writer.write(piece);
  }
  assert.equal(await writer.finish(), content.length);
  assert(content.equals(await sandbox.read("pieces")));
});

test("a stream that is not finished, or that lost a piece, keeps the old file", async () => {
  await sandbox.write("drafts/file", "old");
  const writer = await sandbox.writeStream("drafts/file");
  await writer.write("new");
  await assert.rejects(writer.write("lost", { signal: AbortSignal.abort() }), CancelledError);
  await assert.rejects(writer.finish(), CancelledError);
  await writer[Symbol.asyncDispose]();
  assert.deepEqual([await text("drafts/file"), (await sandbox.list("drafts")).length], ["old", 1]);
});

test("a watch tells of changes, and leaving its loop closes it", async () => {
  await sandbox.makeDir("watched");
  const changes = await sandbox.watch("watched");
  await sandbox.makeDir("watched/new");
  for await (const change of changes) {
    assert.deepEqual(change, { kind: "created", path: "new" });
    break;
  }
  await assert.rejects(changes.read(), /closed/);
});

test("a tree is copied in and out", async () => {
  mkdirSync("in/deep", { recursive: true });
  writeFileSync("in/deep/a", "abc");
  writeFileSync("in/b.log", "left out");
  const copied = await sandbox.copyIn("in", "copy", { exclude: ["*.log"] });
  assert.deepEqual(
    [copied, await sandbox.copyOut("copy", "out")],
    [{ files: 1, bytes: 3 }, copied],
  );
  assert.deepEqual([readdirSync("out"), readFileSync("out/deep/a", "utf8")], [["deep"], "abc"]);
});

test("git commits, shows changes and clones", async () => {
  const git = sandbox.git("repo");
  await git.init({ branch: "main" });
  await sandbox.write("repo/a", "one\n");
  await git.add(["a"]);
  const id = await git.commit("First", { author: ["A", "a@example.com"] });
  await git.createBranch("side");
  await git.checkout("main");
  await sandbox.write("repo/a", "two\n");
  assert.match(`${await git.diff()}`, /-one\n\+two/);
  assert.equal((await git.status()).files[0].unstaged, "modified");
  await git.restore(["a"]);
  assert.deepEqual([await text("repo/a"), await git.branches()], ["one\n", ["main", "side"]]);
  await sandbox.git("clone").clone("/home/user/repo");
  const [commit] = await sandbox.git("clone").log({ limit: 1 });
  assert.deepEqual([commit.id, commit.authoredAt instanceof Date], [id, true]);

  const clone = sandbox.git("clone");
  await clone.setConfig("user.name", "B");
  await clone.setConfig("user.email", "b@example.com");
  await clone.addRemote("other", "/home/user/repo");
  await clone.checkout("side");
  const second = await clone.commit("Second", { allowEmpty: true });
  await clone.push({ remote: "other", branch: "side" });
  await clone.reset("hard", { target: id });
  await clone.fetch();
  await clone.pull();
  assert.equal((await clone.status()).commit, second);
  await git.deleteBranch("side", { force: true });
  assert.deepEqual(await git.branches(), ["main"]);
});

test("cells share variables, but not with another context", async () => {
  await sandbox.runCode("x = 6");
  const { text, stdout, results } = await sandbox.runCode("print('hi'); x * 7");
  assert.deepEqual([text, `${stdout}`, `${results[0]["text/plain"]}`], ["42", "hi\n", "42"]);
  const context = await sandbox.createContext();
  assert.equal((await sandbox.runCode("x", { context })).error.name, "NameError");
  await sandbox.removeContext(context);
});

test("a port is waited for, and reached by its URL", async (t) => {
  await sandbox.write("site/index.html", "hello");
  assert.equal(await sandbox.waitForPort(8123, { timeoutMs: 1 }), false);
  const server = await sandbox.spawn("python3 -m http.server 8123", { cwd: "site" });
  t.after(() => server.kill());
  assert.deepEqual([await sandbox.waitForPort(8123), await sandbox.ports()], [true, [8123]]);
  const { url, headers } = await sandbox.portUrl(8123);
  assert.equal(new URL(url).hostname, "127.0.0.1");
  assert.equal(await (await globalThis.fetch(url, { headers })).text(), "hello");
});

test("a sandbox is found by its key, pauses, forks and is restored", async (t) => {
  const options = { key: "mine", labels: { team: "a" } };
  const first = await host.createSandbox(options);
  t.after(() => first.destroy());
  await assert.rejects(host.createSandbox(options), code("sandbox.exists"));
  await first.write("file", "saved");
  await first.pause();
  const [{ id, key, state }] = await host.listSandboxes({ labels: options.labels });
  assert.deepEqual(
    [id, key, state, host.supports("lifecycle")],
    [first.id, "mine", "paused", true],
  );
  await (await new Host().findSandbox("mine")).resume();
  assert.equal(await host.findSandbox("absent"), undefined);

  const snapshot = await first.snapshot("saved");
  assert.deepEqual(await host.listSnapshots({ prefix: "saved" }), [snapshot]);
  for (const copy of [await first.fork(), await host.createSandbox({ snapshot: snapshot.id })]) {
    assert.deepEqual([await text("file", copy), (await copy.info()).key], ["saved", null]);
    await copy[Symbol.asyncDispose]();
  }
  await host.deleteSnapshot(snapshot.id);
});

test("a lifetime is extended, a bad rule is refused, and a stop keeps the files", async () => {
  await assert.rejects(sandbox.setNetwork({ allow: ["not a rule"] }), /not a rule/);
  const { expiresAt } = await sandbox.info();
  await sandbox.setLifetime(3_600_000);
  assert((await sandbox.info()).expiresAt > expiresAt);
  await sandbox.write("mark", "saved");
  await sandbox.stop();
  assert.equal((await sandbox.info()).state, "stopped");
  await sandbox.resume();
  assert.equal(await text("mark"), "saved");
});

test("without Mastra, its backend names the install command", async () => {
  await assert.rejects(import("sandplug/mastra"), /npm install @mastra\/core/);
});

// The toolbox that the tarball carries.

import assert from "node:assert/strict";
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import { test } from "node:test";

import { DeniedError, Host, Policy } from "sandplug";

const host = new Host();

async function stdoutOf(command, options) {
  const box = await host.toolbox(options);
  try {
    return (await box.call("exec", { command })).stdout;
  } finally {
    await box.close();
  }
}

test("its rules are those of each call", async (t) => {
  const server = createServer((_, response) => response.end("reached")).listen(0, "127.0.0.1");
  t.after(() => server.close());
  await once(server, "listening");
  const allow = [`127.0.0.1:${server.address().port}`];
  const fetch = `curl -sf http://${allow[0]}`;
  assert.equal(await stdoutOf(fetch, { allow }), "reached");
  assert.equal(await stdoutOf(fetch), "");
  assert.equal(await stdoutOf(fetch, { allow, deny: ["127.0.0.1"] }), "");
});

test("it takes what start takes", async () => {
  await assert.rejects(stdoutOf("true", { approve: () => "not today" }), /not today/);
  await assert.rejects(stdoutOf("true", { policy: Policy.from("version = 1") }), DeniedError);
});

test("it is recorded in a new file", async () => {
  const options = { record: "toolbox.recording", maxRecordingSize: 1 << 20 };
  await stdoutOf("echo told $((6 * 7))", options);
  assert.ok((await readFile(options.record)).includes("told 42"));
  await assert.rejects(stdoutOf("true", options), /exists/);
});

test("unfit options are refused", async () => {
  const policy = Policy.from("version = 1");
  await assert.rejects(host.toolbox({ allow: ["not a host"] }), /not a network rule/);
  await assert.rejects(host.toolbox({ image: "Not An Image" }), /NAME:TAG/);
  await assert.rejects(host.toolbox({ policy, deny: ["pypi.org"] }), /either a policy/);
  await assert.rejects(host.toolbox(policy), /\{ policy \}/);
  await assert.rejects(host.toolbox({ network: ["pypi.org"] }), /network/);
});

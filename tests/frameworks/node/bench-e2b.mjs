// E2B's JS SDK in the benchmark: `bench-e2b.mjs COMMANDS` prints its CPU time in microseconds.

import assert from "node:assert/strict";
import { argv, cpuUsage, env, stdout } from "node:process";
import { Sandbox } from "e2b";

// With any other settings, the SDK could reach the live service.
assert.equal(env.E2B_DOMAIN, "sbx.invalid");
for (const url of [env.E2B_API_URL, env.E2B_SANDBOX_URL]) {
  assert.match(url, /^http:\/\/127\.0\.0\.1:\d+$/);
}

const sandbox = await Sandbox.create({ timeoutMs: 3_600_000 });
async function echo(count) {
  for (let done = 0; done < count; done++) {
    assert.equal((await sandbox.commands.run("echo hi")).stdout, "hi\n");
  }
}

// As many to warm up, since V8 compiles as it goes.
await echo(Number(argv[2]));
const before = cpuUsage();
await echo(Number(argv[2]));
const { user, system } = cpuUsage(before);
await sandbox.kill();
stdout.write(`${user + system}`);

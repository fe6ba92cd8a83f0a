// Node's part of `tests/bench/src/transfer.rs`: SANDBOX.

import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { performance } from "node:perf_hooks";
import { argv, stdin } from "node:process";
import { createInterface } from "node:readline";
import { Host } from "sandplug";

const sandbox = await new Host().openSandbox(argv[2]);
const content = Buffer.alloc(256 << 20, 7);
const piece = content.subarray(0, 1 << 20);

async function whole() {
  await sandbox.write("big", content);
  return (await sandbox.read("big")).length;
}

async function streamed() {
  const writer = await sandbox.writeStream("big");
  for (let count = 0; count < 256; count++) await writer.write(piece);
  await writer.finish();
  let size = 0;
  for await (const { length } of await sandbox.readStream("big")) size += length;
  return size;
}

for await (const way of createInterface(stdin)) {
  const started = performance.now();
  assert.equal(await { whole, streamed }[way](), content.length);
  console.log(`${(performance.now() - started) / 1000}`);
}

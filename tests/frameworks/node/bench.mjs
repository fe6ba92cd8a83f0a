// Node's half of `cargo xtask bench frameworks`: PROBE CALLS.

import { performance } from "node:perf_hooks";
import { argv } from "node:process";
import { Host, Policy } from "sandplug";

const instance = await (await new Host().load(argv[2])).start(Policy.from("version = 1"));
const times = [];
while (times.length < argv[3]) {
  const started = performance.now();
  await instance.call("steps", []);
  times.push((performance.now() - started) / 1000);
}
console.log(JSON.stringify({ node: times.sort((a, b) => a - b)[times.length >> 1] }));

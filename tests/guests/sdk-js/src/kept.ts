// What outlives the instance.

import { Sandbox, state, tool, z } from "@sandplug/guest";

import { code } from "./caught.ts";

const Key = z.object({ key: z.string() });

export const workspace = tool({
  description: "Adds to the log of a kept sandbox.",
  input: Key,
  run({ key }) {
    using sandbox = Sandbox.getOrCreate(key, {}, (it) => it.commands.run("printf s >> log"));
    sandbox.commands.run("printf u >> log");
    return { id: sandbox.id, log: sandbox.files.read("log"), keys: Sandbox.keys() };
  },
});

export const forget = tool({
  description: "Frees a key.",
  input: Key,
  run({ key }) {
    using claim = Sandbox.claim(key);
    claim.forget();
    return { keys: Sandbox.keys() };
  },
});

export const borrow = tool({
  description: "Reads from a lent sandbox, and tries to end it.",
  run() {
    using desk = Sandbox.lent("desk");
    if (!desk) throw new Error("lend a sandbox as `desk`");
    using same = Sandbox.open(desk.id);
    return {
      note: same.files.read("note"),
      refused: code(() => desk.destroy()),
      other: Sandbox.lent("other") !== undefined,
    };
  },
});

export const remember = tool({
  description: "Sets, swaps and removes values.",
  run() {
    state.set("a/1", "x");
    const swaps = [
      state.compareAndSwap("a/1", "y", "z"),
      state.compareAndSwap("a/1", "x", "z"),
      state.compareAndSwap("a/2", undefined, "w"),
    ];
    const [keys, value] = [state.keys("a/"), state.get("a/1")];
    for (const key of keys) state.remove(key);
    return { swaps, keys, value, removed: state.get("a/1") === undefined };
  },
});

// What the SDK itself adds to the host's calls.

import { Sandbox, state, tool, z } from "@sandplug/guest";

import { code } from "./caught.ts";

export const scopes = tool({
  description: "Disposes of sandboxes in several ways, and counts those that are left after each.",
  run() {
    Sandbox.open(Sandbox.create().id)[Symbol.dispose]();
    const owned = Sandbox.list().length;

    const setup = code(() => Sandbox.getOrCreate("key", {}, (it) => it.files.read("nope")));
    const failed = Sandbox.list().length;

    const made = Sandbox.create();
    using claim = Sandbox.claim("key");
    claim.keep(Sandbox.open(made.id));
    claim.release();
    made[Symbol.dispose]();
    Sandbox.open(made.id)[Symbol.dispose]();
    const kept = Sandbox.list().length;

    made.destroy();
    return { setup, left: [owned, failed, kept], keys: Sandbox.keys() };
  },
});

export const pages = tool({
  description: "Searches three sandboxes two at a time, and gives the sizes of the pages.",
  run() {
    const all = [Sandbox.create(), Sandbox.create(), Sandbox.create()];
    const first = Sandbox.search({ limit: 2 });
    const last = Sandbox.search({ limit: 2, cursor: first.next });
    if (last.next !== undefined) throw new Error("there is a third page");
    for (const sandbox of all) sandbox.destroy();
    return [first.sandboxes.length, last.sandboxes.length];
  },
});

export const values = tool({
  description: "Stores nothing at all, and what is not text.",
  run() {
    state.set("empty", "");
    state.set("binary", Uint8Array.of(255, 0));
    return {
      empty: state.get("empty"),
      absent: state.compareAndSwap("empty", undefined, "x"),
      bytes: [...(state.getBytes("binary") ?? [])],
      text: code(() => state.get("binary")),
    };
  },
});

export const impatient = tool({
  description: "Sets a kept sandbox up with an async function.",
  run: () => Sandbox.getOrCreate("key", {}, () => Promise.reject(new Error("too late"))).id,
});

export const replace = tool({
  description: "Keeps `rounds` sandboxes under one key, each in place of the last.",
  input: z.object({ rounds: z.int() }),
  run({ rounds }) {
    using claim = Sandbox.claim("key");
    for (let round = 0; round < rounds; round++) claim.keep(Sandbox.create());
    claim.forget();
  },
});

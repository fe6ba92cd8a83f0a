// The ways that a tool can fail.

import { Failure, Sandbox, tool, z } from "@sandplug/guest";

import { caught } from "./caught.ts";

const FORBIDDEN = "/tmp/forbidden";

export const denial = tool({
  description: "Catches a denial, and looks whether anything happened.",
  run() {
    using sandbox = Sandbox.create();
    const failure = caught(() => sandbox.files.write(FORBIDDEN, "x"));
    return { kind: failure?.kind, code: failure?.code, written: sandbox.files.exists(FORBIDDEN) };
  },
});

export const fail = tool({
  description: "Fails.",
  input: z.object({ how: z.enum(["denied", "denied-io", "custom", "plain"]) }),
  run({ how }) {
    using sandbox = Sandbox.create();
    if (how === "custom") throw new Failure("conflict", "scenario.busy", "try later");
    if (how === "plain") throw new Error("it broke");
    const cause = caught(() => sandbox.files.write(FORBIDDEN, "x"));
    throw new (how === "denied" ? Error : TypeError)("while saving", { cause });
  },
});

export const panic = tool({
  description: "Crashes while it has a sandbox.",
  run() {
    using sandbox = Sandbox.create();
    throw new RangeError(`on purpose, in ${sandbox.id}`);
  },
});

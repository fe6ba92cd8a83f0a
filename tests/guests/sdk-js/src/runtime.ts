// Sandboxes, and what the language's own runtime needs from the host.

import {
  Sandbox,
  log,
  progress,
  provider,
  stdout,
  supports,
  tool,
  waitAny,
  z,
} from "@sandplug/guest";
import { SandboxOptions } from "sandplug:host/sandboxes@0.1.1";

import { caught, code } from "./caught.ts";

export const sandboxes = tool({
  description: "Takes a sandbox through its life.",
  run() {
    using pending = Sandbox.start({
      template: "base",
      labels: { job: "é" },
      env: { A: "1" },
      lifetimeSeconds: 120,
    });
    waitAny([pending]);
    const sandbox = Sandbox.open(pending.finish().id);
    const { template, state, labels, expiresAt } = sandbox.info();
    sandbox.setLifetime(240);
    const extended = Number(sandbox.info().expiresAt) > Number(expiresAt);
    const found = ["é", "x"].map((job) => Sandbox.list({ labels: { job } }).length);
    const env = sandbox.commands.run("printf $A").stdout;
    sandbox.destroy();
    const sizes = [{ cpus: 1 }, { memoryMib: 512 }, { diskMib: 512 }];
    return {
      provider: provider(),
      supports: [supports("files"), supports("time-travel")],
      info: { template, state, labels },
      extended,
      found,
      env,
      destroyed: caught(() => sandbox.commands.run(["true"]))?.kind,
      sized: sizes.map((size) => code(() => Sandbox.create(size))),
    };
  },
});

export const random = tool({
  description: "Returns a random number from the language's usual source, as text.",
  run: () => String(Math.random()),
});

const leaked: SandboxOptions[] = [];

export const leak = tool({
  description: "Leaks `count` handles, and their sandbox.",
  input: z.object({ count: z.int().min(0) }),
  run({ count }) {
    Sandbox.create();
    // The SDK holds no handle but a stream's, and streams have a lower limit of their own.
    for (let made = 0; made < count; made++) leaked.push(new SandboxOptions());
  },
});

export const report = tool({
  description: "Prints, logs and reports progress.",
  run() {
    stdout.write("out 🦀");
    console.error("err");
    log("warn", "careful");
    progress("starting");
    progress("halfway", { done: 1, total: 2 });
  },
});

export const echo = tool({
  description: "Repeats a text.\n\nIts schema shows what the SDK makes of zod's.",
  input: z.object({
    text: z.string().describe("What to repeat."),
    times: z.int().min(0).default(1).describe("How often."),
  }),
  output: z.object({ text: z.string().describe("The text, repeated.") }),
  run: ({ text, times }) => ({ text: text.repeat(times) }),
});

// What only the TypeScript SDK has to get right.

import { Sandbox, tool, waitAny, z } from "@sandplug/guest";

import { code } from "./caught.ts";

const Tree = z.object({
  label: z.object({ text: z.string().refine((text) => text !== "bad", "is a bad label") }),
  get children() {
    return z.array(Tree).optional();
  },
});

function size({ children = [] }: z.infer<typeof Tree>): number {
  return children.reduce((sum, child) => sum + size(child), 1);
}

export const tree = tool({
  description: "Counts the nodes of a tree, and allows for only three.",
  input: Tree,
  output: z.int().max(3),
  run: size,
});

function stumble(): never {
  throw new RangeError("stumbled");
}

export const later = tool({
  description: "Waits for a timer, and then gives a UUID or fails.",
  input: z.object({ fail: z.enum(["throw", "fetch"]).optional() }),
  async run({ fail }) {
    await new Promise((resolve) => setTimeout(resolve, 1));
    if (fail === "throw") stumble();
    if (fail === "fetch") await fetch("data:,");
    return crypto.randomUUID();
  },
});

export const misuse = tool({
  description: "Makes the mistakes that no compiler catches in plain JavaScript.",
  run() {
    using sandbox = Sandbox.create();
    const touch = (options: object): unknown => sandbox.commands.run("touch ran", options);
    const detached = sandbox.commands.start(["sleep", "600"]);
    detached.detach();
    return {
      options: [{ timeout: 1 }, { timeoutMs: -1 }, { maxOutputBytes: 2 ** 32 }].map((it) =>
        code(() => touch(it)),
      ),
      settings: [
        { onTimeout: "kill" },
        { onIdle: "stop" },
        { idle: 1 },
        { network: { allow: "a.example.invalid" } },
      ].map((it: object) => code(() => Sandbox.create(it))),
      ran: sandbox.files.exists("ran"),
      closed: code(() => detached.write("x")),
    };
  },
});

export const churn = tool({
  description: "Uses the SDK `rounds` times over without disposing of anything.",
  input: z.object({ rounds: z.int() }),
  run({ rounds }) {
    using kept = Sandbox.create();
    kept.files.write("lines", "a\r\nb");
    let lines: string[] = [];
    for (let round = 0; round < rounds; round++) {
      const sandbox = Sandbox.open(kept.id);
      const reader = sandbox.files.open("lines");
      waitAny([reader]);
      lines = [...reader.lines()];
      sandbox.info();
      Sandbox.list();
      code(() => sandbox.setTimers({ retentionSeconds: NaN }));
      code(() => sandbox.commands.run(["true"], { timeoutMs: NaN }));
      sandbox.commands.start(["true"]).finish();
    }
    return lines;
  },
});

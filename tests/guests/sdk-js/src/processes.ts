// Commands, streams and terminals.

import { Sandbox, tool, waitAny, z } from "@sandplug/guest";
import type { Output, Process, Waitable, WaitOptions } from "@sandplug/guest";

function summary({ exitCode, stdout, stderr, droppedBytes }: Output): object {
  return { code: exitCode, stdout, stderr, dropped: droppedBytes };
}

const text = (process: Process): string => [...process.lines()].join("");

export const commands = tool({
  description: "Runs commands to their end, with every setting.",
  run() {
    using sandbox = Sandbox.create();
    const { commands } = sandbox;
    const settings = { env: { A: "é" }, cwd: "/tmp", user: "root", stdin: "input" };
    return {
      failing: summary(commands.run("printf o; printf e >&2; exit 3")),
      capped: summary(commands.run("printf 0123456789", { maxOutputBytes: 4 })),
      argv: commands.run(["printf", "%s|", "a b", "$HOME", "-n", ""]).stdout,
      settings: commands.run("echo $A $PWD $(whoami); cat", settings).stdout,
      shell: commands.run("echo $0", { shell: "sh" }).stdout,
      login: commands.run("shopt -q login_shell", { login: true }).ok,
      missing: commands.run(["no-such-program"]).exitCode,
    };
  },
});

export const streaming = tool({
  description: "Talks to a process line by line, across a detach.",
  run() {
    using sandbox = Sandbox.create();
    const first = sandbox.commands.start("cat; echo done >&2; echo bye", { stdinOpen: true });
    first.write("one 🦀\n");
    const reply = first.readLine();
    const running = !first.wait({ timeoutMs: 0 });
    first.detach();

    const listed = sandbox.commands.list().some(({ id }) => id === first.id);
    using second = sandbox.commands.attach(first.id);
    second.write("two\n");
    second.closeStdin();
    const rest = text(second);
    using split = sandbox.commands.start(
      String.raw`printf '\360\237'; sleep 0.2; printf '\246\200'`,
    );
    return { reply, running, listed, rest, end: summary(second.finish()), split: text(split) };
  },
});

export const live = tool({
  description: "Shows a script's output live, and keeps the end of it.",
  input: z.object({ script: z.string(), keep: z.int().min(0) }),
  run({ script, keep }) {
    using sandbox = Sandbox.create();
    return summary(sandbox.commands.start(script).show({ keepBytes: keep }));
  },
});

export const signals = tool({
  description: "Ends one process with a signal that it handles, and kills another.",
  run() {
    using sandbox = Sandbox.create();
    using polite = sandbox.commands.start("trap 'exit 7' TERM; echo; while :; do sleep 0.1; done");
    polite.read();
    polite.kill("terminate");
    using stubborn = sandbox.commands.start(["sleep", "600"]);
    stubborn.kill();
    return { handled: polite.wait().exitCode, killed: stubborn.wait().exitCode };
  },
});

export const terminal = tool({
  description: "Resizes a terminal across a detach, and passes control bytes through a raw one.",
  run() {
    using sandbox = Sandbox.create();
    const first = sandbox.pty.create("stty -echo; stty size; read line; stty size; echo $line");
    const before = first.readLine();
    first.detach();

    const listed = sandbox.pty.list().some(({ id }) => id === first.id);
    using second = sandbox.pty.attach(first.id);
    second.resize({ rows: 40, cols: 120 });
    second.write("héllo\n");

    using raw = sandbox.pty.create(["head", "-c", "3"], { raw: true });
    raw.write("\x03\r\n");
    return { before, listed, after: text(second), raw: [...raw.finish().stdoutBytes] };
  },
});

function ready(items: Waitable[], options?: WaitOptions): number[] {
  return waitAny(items, options).map((item) => items.indexOf(item));
}

export const parallel = tool({
  description:
    "Starts three processes, releases them out of order, and reports who `waitAny` saw end.",
  run() {
    using sandbox = Sandbox.create();
    const start = (): Process => sandbox.commands.start(["cat"], { stdinOpen: true });
    using a = start(),
      b = start(),
      c = start();
    const exits = [a.exit, b.exit, c.exit];
    const idle = ready(exits, { timeoutMs: 20 });
    b.write("x\n");
    const readable = ready([a, b]);
    c.closeStdin();
    const first = ready(exits);
    a.closeStdin();
    a.wait();
    return { idle, readable, first, then: ready(exits) };
  },
});

export const timeout = tool({
  description: "Lets a command run into its timeout.",
  run() {
    using sandbox = Sandbox.create();
    const output = sandbox.commands.run("echo a; sleep 600; echo b", { timeoutMs: 2000 });
    return { timed_out: output.timedOut, output: summary(output) };
  },
});

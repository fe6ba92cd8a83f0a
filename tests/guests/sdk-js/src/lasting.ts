// Resting, copying, mounting and serving.

import { Failure, Sandbox, Volume, snapshots, supports, tool } from "@sandplug/guest";

import { code } from "./caught.ts";

const PATIENCE = { timeoutMs: 60_000 };

export const rest = tool({
  description: "Pauses, stops and resumes a sandbox.",
  run() {
    using sandbox = Sandbox.create({ labels: { role: "rest" }, onTimeout: "pause" });
    sandbox.files.write("log", "1");
    sandbox.pause();
    const paused = sandbox.info().state;
    const refused = code(() => sandbox.files.read("log"));
    const listed = Sandbox.list({ state: "paused" }).some(({ id }) => id === sandbox.id);
    sandbox.resume();
    const woke = sandbox.waitForState("running", PATIENCE);
    sandbox.stop();
    const stopped = sandbox.info().state;
    sandbox.resume();
    const log = sandbox.files.read("log");
    if (supports("lifecycle.retention")) sandbox.setTimers({ retentionSeconds: 2 * 3600 });
    return { paused, refused, listed, woke, stopped, log };
  },
});

export const amend = tool({
  description: "Changes what the provider lets it, and asks what was observed.",
  run() {
    using sandbox = Sandbox.create({ env: { A: "1", B: "2" } });
    const result: Record<string, unknown> = { labels: null, env: null, idle: null };
    if (supports("sandbox.relabel")) {
      sandbox.setLabels({ k: "v" });
      result.labels = sandbox.info().labels;
    }
    if (supports("sandbox.update-env")) {
      sandbox.updateEnv({ A: "3", B: undefined });
      result.env = sandbox.commands.run("echo $A$B").stdout;
    }
    if (supports("lifecycle.idle")) {
      sandbox.setTimers({ idleSeconds: 600, onIdle: "pause" });
      sandbox.resetIdleTimer();
      result.idle = true;
    }
    return { ...result, metrics: sandbox.metrics() !== undefined, logs: sandbox.logs().length };
  },
});

function readAndDestroy(outcome: Sandbox | Failure): string {
  if (outcome instanceof Failure) throw outcome;
  using sandbox = outcome;
  return sandbox.files.read("f");
}

export const copy = tool({
  description: "Takes a snapshot, and later forks.",
  run() {
    using sandbox = Sandbox.create();
    sandbox.files.write("f", "a");
    const snapshot = sandbox.snapshot({ name: "one", memory: false });
    sandbox.files.write("f", "b");
    const forks = sandbox.fork(2).map(readAndDestroy);
    const restored = readAndDestroy(Sandbox.create({ snapshot }));
    const before = snapshots.list();
    snapshots.delete(snapshot);
    return { forks, restored, before, after: snapshots.list() };
  },
});

export const volume = tool({
  description: "Passes files through a volume, both ways.",
  run() {
    const names = (): string[] => Volume.list().map(({ name }) => name);
    const data = Volume.create({ name: "data" });
    if (supports("volumes.files")) data.files.write("/x", "in");
    const sandbox = Sandbox.create({ volumes: { "/mnt/data": data } });
    const seen = sandbox.commands.run("cat /mnt/data/x; printf out > /mnt/data/y").stdout;
    sandbox.destroy();
    const written = supports("volumes.files") ? data.files.read("/y") : null;
    const before = names();
    data.delete();
    return { seen, written, before, after: names() };
  },
});

export const serve = tool({
  description: "Leaves a web server running, and narrows the network for a while.",
  run() {
    const { commands, ports, network } = Sandbox.create();
    commands.start("python3 -m http.server 8000").detach();
    ports.wait(8000, PATIENCE);
    const served = { ports: ports.list(), ...ports.url(8000) };
    network.set({ allow: ["a.example.invalid"] });
    const narrowed = network.get().allow;
    commands.run(": </dev/tcp/b.example.invalid/80; true");
    const refusals = supports("network.log") ? network.refusals() : [];
    const refused = refusals.map((it) => [it.destination, it.message]);
    network.reset();
    return { ...served, narrowed, refused, reset: network.get().allow };
  },
});

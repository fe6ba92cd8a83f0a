// The folder that `host/cli/tests/cli/frameworks.rs` runs these tests in.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { env, pid } from "node:process";
import { setTimeout } from "node:timers/promises";

export const { SANDPLUG } = env;
export const SLEEPER = `sleep 600.${pid}`;

export const sandboxes = () => JSON.parse(execFileSync(SANDPLUG, ["sandbox", "list", "--json"]));

export const steps = (...kinds) => ({ steps: kinds.map((kind) => ({ do: kind, text: kind })) });

export function sleeperRuns() {
  return readdirSync("/proc").some((entry) => {
    try {
      return readFileSync(`/proc/${entry}/cmdline`, "utf8") === `${SLEEPER.replace(" ", "\0")}\0`;
    } catch {
      return false;
    }
  });
}

export async function eventually(holds) {
  const deadline = Date.now() + 120_000;
  while (!holds()) {
    assert(Date.now() < deadline, "gave up waiting");
    await setTimeout(20);
  }
}

/** Aborts a call once its command runs, and sees that the command ends. */
export async function abortSleeper(call, expected = Error) {
  const controller = new AbortController();
  const rejected = assert.rejects(call(`touch kept; ${SLEEPER}`, controller.signal), expected);
  await eventually(sleeperRuns);
  controller.abort();
  await rejected;
  await eventually(() => !sleeperRuns());
}

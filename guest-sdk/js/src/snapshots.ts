import * as wit from "sandplug:host/snapshots@0.1.1";

import { host } from "./failure.ts";
import { configured } from "./handle.ts";
import { duration, refuseUnknown, whole } from "./options.ts";

/** Settings for a snapshot. */
export interface SnapshotOptions {
  /** Up to 128 bytes. One in use fails as `snapshot.exists`. Default: a random name. */
  name?: string | undefined;
  /** Whether it holds the running processes too. Default: where the provider can. */
  memory?: boolean | undefined;
  /** Whether it outlives the instance, until it is deleted. Needs `kept.snapshots`. */
  kept?: boolean | undefined;
}

/** Settings for forks. */
export interface ForkOptions {
  /** When the provider ends them. Default: `sandboxes.lifetime`. */
  lifetimeSeconds?: number | undefined;
  /** Whether they have the running processes too. Default: where the provider can. */
  memory?: boolean | undefined;
}

/** What `sandbox.snapshot()` has saved. Needs `snapshots`. */
export const snapshots = {
  /** The names of the instance's snapshots and of those that its scope keeps, in order. */
  list(): string[] {
    return host(() => wit.listSnapshots());
  },

  /** Deletes one. While a sandbox that was started from it exists, some providers refuse. */
  delete(name: string): void {
    host(() => wit.deleteSnapshot(name));
  },
};

export function createSnapshot(sandbox: wit.Sandbox, options: SnapshotOptions): string {
  const { name, memory, kept = false, ...unknown } = options;
  refuseUnknown(unknown);
  const settings = configured(new wit.SnapshotOptions(), (it) => {
    if (name !== undefined) it.setName(name);
    if (memory !== undefined) it.setMemory(memory);
    it.setKept(kept);
  });
  return wit.createSnapshot(sandbox, settings);
}

export function fork(
  sandbox: wit.Sandbox,
  count: number,
  { lifetimeSeconds, memory, ...unknown }: ForkOptions,
): ReturnType<typeof wit.fork> {
  refuseUnknown(unknown);
  const settings = configured(new wit.ForkOptions(whole("count", count)), (it) => {
    if (lifetimeSeconds !== undefined)
      it.setLifetimeSeconds(duration("lifetimeSeconds", lifetimeSeconds));
    if (memory !== undefined) it.setMemory(memory);
  });
  return wit.fork(sandbox, settings);
}

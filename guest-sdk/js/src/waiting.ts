import * as wit from "sandplug:host/waiting@0.1.1";

import { host } from "./failure.ts";
import { duration, refuseUnknown } from "./options.ts";

export const subscribe = Symbol("subscribe");

/** What {@link waitAny} takes: a process, its `exit`, a reader, a watcher or a pending sandbox. */
export interface Waitable {
  /** Gives nothing once the source has been released, which counts as ready. */
  [subscribe](): wit.Waitable | undefined;
}

/** A bound on a wait. */
export interface WaitOptions {
  /** How long to wait, in milliseconds. Default: as long as the tool call lasts. */
  timeoutMs?: number | undefined;
}

export function waitMillis({ timeoutMs = Infinity, ...unknown }: WaitOptions): number {
  refuseUnknown(unknown);
  return duration("timeoutMs", timeoutMs);
}

/**
 * Waits until one of `items` is ready, and returns all that are, or none after the timeout.
 *
 * With no items it is a sleep that a cancelled call cuts short.
 */
export function waitAny<T extends Waitable>(items: Iterable<T>, options: WaitOptions = {}): T[] {
  const millis = waitMillis(options);
  const all = [...items];
  const subscriptions: (wit.Waitable | undefined)[] = [];
  try {
    for (const item of all) subscriptions.push(item[subscribe]());
    const live = subscriptions.filter((subscription) => subscription !== undefined);
    const indices = host(() => wit.waitAny(live, live.length < all.length ? 0 : millis));
    const ready = new Set([undefined, ...Array.from(indices, (index) => live[index])]);
    return all.filter((_, index) => ready.has(subscriptions[index]));
  } finally {
    for (const subscription of subscriptions) subscription?.[Symbol.dispose]();
  }
}

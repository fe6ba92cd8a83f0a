import * as wit from "sandplug:host/state@0.1.1";

import { toBytes, toText, type Data } from "./bytes.ts";
import { host } from "./failure.ts";

/**
 * A small key-value store that outlives the instance. Needs `state`.
 *
 * It is private to the scope: the plugin's name and the tenant. A key is 1 to 512 bytes. A write
 * past `state.max-size` or `state.max-keys` fails as `limit`, and changes nothing.
 */
export const state = {
  /** A key's value as text, if it has one. One that is not UTF-8 fails as `state.not-text`. */
  get(key: string): string | undefined {
    const value = state.getBytes(key);
    return value && toText(key, value, "state.not-text");
  },

  /** A key's value, if it has one. */
  getBytes(key: string): Uint8Array | undefined {
    return host(() => wit.get(key));
  },

  /** Gives a key a value. */
  set(key: string, value: Data): void {
    host(() => wit.set(key, toBytes(value)));
  },

  /** Removes a key. Succeeds if there is none. */
  remove(key: string): void {
    host(() => wit.remove(key));
  },

  /**
   * Changes a key to `value` only if it is `expected` now, and says whether it was.
   *
   * For both, `undefined` means that the key does not exist.
   */
  compareAndSwap(key: string, expected: Data | undefined, value: Data | undefined): boolean {
    const [from, to] = [expected, value].map((it) => (it === undefined ? it : toBytes(it)));
    return host(() => wit.compareAndSwap(key, from, to));
  },

  /** The keys that start with `prefix`, in order. */
  keys(prefix = ""): string[] {
    return host(() => wit.keys(prefix));
  },
};

import * as wit from "sandplug:host/kept@0.1.1";

import { Handle } from "./handle.ts";
import type { Sandbox } from "./sandbox.ts";
import { waitMillis, type WaitOptions } from "./waiting.ts";

export const keepWith = Symbol("keepWith");
export const ended = Symbol("ended");

/** The sandbox last seen under each key, so that its handle goes when it has left the key. */
const seen = new Map<string, Sandbox>();

/** The sole right to a key, until `release`, the end of a `using` block or of the tool call. */
export class Claim implements Disposable {
  readonly #handle: Handle<wit.Claim>;
  readonly #adopt: (resource: wit.Sandbox) => Sandbox;

  /** @internal */
  constructor(
    readonly key: string,
    options: WaitOptions,
    adopt: (resource: wit.Sandbox) => Sandbox,
  ) {
    this.#handle = new Handle(() => wit.claimKey(key, waitMillis(options)));
    this.#adopt = adopt;
  }

  /**
   * The sandbox under the key, if there is one. It may be paused or stopped.
   *
   * One that has ended fails as `sandbox.lost`, until {@link forget} or {@link keep}.
   */
  existing(): Sandbox | undefined {
    const found = this.#handle.use((it) => it.existing());
    return this.#holds(found && this.#adopt(found));
  }

  /** Keeps one of the instance's own sandboxes under the key, and destroys what was there. */
  keep(sandbox: Sandbox): void {
    this.#handle.use((it) => sandbox[keepWith](it));
    this.#holds(sandbox);
  }

  /** Destroys the sandbox under the key, if there is one, and frees the key. */
  forget(): void {
    this.#handle.use((it) => it.forget());
    this.#holds(undefined);
  }

  /** Lets others have the key. */
  release(): void {
    this.#handle.ifOpen((it) => it.release());
    this.#handle.release();
  }

  [Symbol.dispose](): void {
    this.release();
  }

  #holds(sandbox: Sandbox | undefined): Sandbox | undefined {
    const before = seen.get(this.key);
    if (before !== sandbox) before?.[ended]();
    if (sandbox) seen.set(this.key, sandbox);
    else seen.delete(this.key);
    return sandbox;
  }
}

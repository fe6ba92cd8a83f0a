import * as wit from "sandplug:host/telemetry@0.1.1";

import type { Handle } from "./handle.ts";
import { waitMillis, type WaitOptions } from "./waiting.ts";

/** A part of a build's output. */
export interface BuildLogPart {
  /** The output. It can end in the middle of a character. */
  bytes: Uint8Array;
  /** How much output before it the provider no longer has. */
  droppedBytes: number;
  /** How the build ended, in the provider's word, if this part is the last. */
  outcome: string | undefined;
}

/**
 * A reader of a build's output. Iterating gives its parts, up to the one with the outcome.
 *
 * Reading fails as `build.not-found` if the provider did not build the template.
 */
export class BuildLog implements Iterable<BuildLogPart> {
  readonly #sandbox: Handle<wit.Sandbox>;
  #cursor: string | undefined;

  /** @internal */
  constructor(sandbox: Handle<wit.Sandbox>, cursor: string | undefined) {
    this.#sandbox = sandbox;
    this.#cursor = cursor;
  }

  /** Where the next part starts. `Sandbox.buildLog` goes on from it, in any call. */
  get cursor(): string | undefined {
    return this.#cursor;
  }

  /** Returns the next part, which is empty if nothing new comes before the timeout. */
  read(options: WaitOptions = {}): BuildLogPart {
    const { bytes, droppedBytes, cursor, outcome } = this.#sandbox.use((it) =>
      wit.readBuildLog(it, this.#cursor, waitMillis(options)),
    );
    this.#cursor = cursor ?? this.#cursor;
    return { bytes, droppedBytes: Number(droppedBytes), outcome };
  }

  *[Symbol.iterator](): Generator<BuildLogPart, void> {
    let part;
    while ((part = this.read()).outcome === undefined) {
      if (part.bytes.length > 0 || part.droppedBytes > 0) yield part;
    }
    yield part;
  }
}

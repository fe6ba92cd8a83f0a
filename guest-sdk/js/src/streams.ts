import type * as wit from "sandplug:host/files@0.1.1";

import { CHUNK_BYTES, chunksOf, discard, linesOf, type Data } from "./bytes.ts";
import { Handle } from "./handle.ts";
import { whole } from "./options.ts";
import { subscribe, waitMillis, type Waitable, type WaitOptions } from "./waiting.ts";

/** How many changes one read of a watch returns. */
const MAX_CHANGES = 1024;

/** A change under a watched folder. */
export type Change = wit.Change;

/** A file that is being read. Iterating gives its chunks. It is released at its end. */
export class Reader implements Disposable, Iterable<Uint8Array>, Waitable {
  readonly #handle: Handle<wit.Reader>;
  #ended = false;

  /** @internal */
  constructor(open: () => wit.Reader) {
    this.#handle = new Handle(open);
  }

  /** Returns the next bytes, at most `maxBytes`, or nothing at the end. */
  read(maxBytes = CHUNK_BYTES): Uint8Array | undefined {
    if (whole("maxBytes", maxBytes) === 0) return new Uint8Array();
    if (this.#ended) return undefined;
    const chunk = this.#handle.use((it) => it.read(maxBytes));
    if (chunk.length > 0) return chunk;
    this.#ended = true;
    this.#handle.release();
    return undefined;
  }

  /** Fills `buffer`, unless the file ends first, and returns how many bytes it got. Leaves no garbage. */
  readInto(buffer: Uint8Array): number {
    let filled = 0;
    while (filled < buffer.length) {
      const chunk = this.read(Math.min(buffer.length - filled, CHUNK_BYTES));
      if (!chunk) break;
      buffer.set(chunk, filled);
      filled += chunk.length;
      discard(chunk);
    }
    return filled;
  }

  *[Symbol.iterator](): Generator<Uint8Array, void> {
    for (let chunk; (chunk = this.read());) yield chunk;
  }

  /** The rest of it as lines of text, each with its ending. */
  lines(): Generator<string, void> {
    return linesOf(this);
  }

  [Symbol.dispose](): void {
    this.#handle.release();
  }

  [subscribe](): wit.Waitable | undefined {
    return this.#handle.ifOpen((it) => it.subscribe());
  }
}

/** A file that is being written. Only {@link finish} makes sure that it is whole. */
export class Writer implements Disposable {
  readonly #handle: Handle<wit.Writer>;

  /** @internal */
  constructor(open: () => wit.Writer) {
    this.#handle = new Handle(open);
  }

  /** Appends to it. */
  write(data: Data): void {
    for (const chunk of chunksOf(data)) this.#handle.use((it) => it.write(chunk));
  }

  /** Completes the file, and returns its size. */
  finish(): number {
    try {
      return Number(this.#handle.use((it) => it.finish()));
    } finally {
      this.#handle.release();
    }
  }

  [Symbol.dispose](): void {
    this.#handle.release();
  }
}

/** A watch on a folder. Iterating waits for change after change. Disposing of it ends the watch. */
export class Watcher implements Disposable, Iterable<Change>, Waitable {
  readonly #handle: Handle<wit.Watcher>;

  /** @internal */
  constructor(open: () => wit.Watcher) {
    this.#handle = new Handle(open);
  }

  /** Returns the next changes, or none after the timeout. */
  read(options: WaitOptions = {}): Change[] {
    return this.#handle.use((it) => it.read(MAX_CHANGES, waitMillis(options)));
  }

  *[Symbol.iterator](): Generator<Change, never> {
    // One at a time, so that leaving a loop loses none.
    for (;;) yield* this.#handle.use((it) => it.read(1, waitMillis({})));
  }

  [Symbol.dispose](): void {
    this.#handle.release();
  }

  [subscribe](): wit.Waitable | undefined {
    return this.#handle.ifOpen((it) => it.subscribe());
  }
}

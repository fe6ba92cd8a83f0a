// A file's content in pieces, and a folder's changes.

import type { Handle } from "./native.js";
import type { Made } from "./request.js";
import { copyOf, known, Target, type Abortable, type Content } from "./target.js";

const targetOf = (handle: Handle): Target => new Target(handle, (stream) => ({ stream }));

/** Leaving a loop over it closes it, as does `await using`. */
export class Reader<T = Buffer> {
  readonly #target: Target;

  /** @internal */
  constructor(handle: Handle) {
    this.#target = targetOf(handle);
  }

  /** The next piece or change, or undefined at the end. */
  async read(options: Abortable = {}): Promise<T | undefined> {
    known(options);
    const [change, , [piece]] = await this.#target.send<T | null>("next", options);
    return change ?? (piece as T | undefined);
  }

  async *values(options: Abortable = {}): AsyncGenerator<T, void> {
    try {
      for (let next; (next = await this.read(options));) yield next;
    } finally {
      await this.close();
    }
  }

  [Symbol.asyncIterator](): AsyncGenerator<T, void> {
    return this.values();
  }

  async close(): Promise<void> {
    await this.#target.send("close", {});
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}

/** The file keeps its old content until `finish`. Without that, `await using` aborts it. */
export class Writer {
  readonly #target: Target;
  #last: Promise<unknown> = Promise.resolve();

  /** @internal */
  constructor(handle: Handle) {
    this.#target = targetOf(handle);
  }

  async write(piece: Content, options: Abortable = {}): Promise<void> {
    await this.#send("write", options, copyOf(piece));
  }

  /** Gives the file's size. */
  async finish(options: Abortable = {}): Promise<number> {
    return (await this.#send("finish", options))[0];
  }

  async abort(): Promise<void> {
    await this.#target.send("close", {});
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.abort();
  }

  /** In the order of the calls. After one has failed all do, so that no file has a hole. */
  #send(operation: string, options: Abortable, content?: Buffer): Promise<Made<number>> {
    known(options);
    const sent = this.#last.then(() => this.#target.send<number>(operation, options, { content }));
    this.#last = sent;
    return sent;
  }
}

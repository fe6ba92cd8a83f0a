// How the classes of the sandbox API reach the bridge's operations.

import { refuseOthers, requireOptions } from "./errors.js";
import type { Handle } from "./native.js";
import { request, type Made, type Traffic } from "./request.js";

export interface Abortable {
  /** Cancels the call, which then throws a `CancelledError`. */
  signal?: AbortSignal;
}

/** Text is sent as UTF-8. */
export type Content = string | Uint8Array;

type Operation = object | string;

/** @internal The options but for `signal`. JSON would lose a misspelt callback without a word. */
export function known<T extends Abortable>(options: T, ...names: (keyof T)[]): Omit<T, "signal"> {
  requireOptions(options, "{ signal }");
  const given = Object.entries(options).filter(([name]) => name !== "signal");
  refuseOthers(Object.fromEntries(given.filter(([name]) => !names.includes(name as keyof T))));
  return Object.fromEntries(given) as T;
}

/** @internal */
export function viewOf(content: Content): Buffer {
  if (typeof content === "string") return Buffer.from(content);
  if (!(content instanceof Uint8Array)) throw new TypeError("give a string or a Uint8Array");
  return Buffer.from(content.buffer, content.byteOffset, content.length);
}

/** @internal For bytes that the host still reads when the caller is free to reuse them. */
export function copyOf(content: Content): Buffer {
  return typeof content === "string" ? Buffer.from(content) : Buffer.from(viewOf(content));
}

/** The bridge gives times in milliseconds, in the fields whose names end in `At`. */
function withDates(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(withDates);
  if (typeof value !== "object" || value === null) return value;
  const fields = Object.entries(value).map(([name, it]: [string, unknown]) => [
    name,
    name.endsWith("At") && typeof it === "number" ? new Date(it) : it,
  ]);
  return Object.fromEntries(fields);
}

/** @internal One of the host's objects, and where in a request its operations go. */
export class Target {
  constructor(
    readonly handle: Handle,
    readonly wrap: (operation: Operation) => object,
  ) {}

  /** For a table of operations inside this one. */
  within(wrap: (operation: Operation) => object): Target {
    return new Target(this.handle, (operation) => this.wrap(wrap(operation)));
  }

  async send<T>(operation: Operation, { signal }: Abortable, traffic?: Traffic): Promise<Made<T>> {
    const [value, ...rest] = await request(
      this.wrap(operation),
      [this.handle],
      {},
      signal,
      traffic,
    );
    return [withDates(value) as T, ...rest];
  }

  /** For an operation that takes and gives only JSON. `fields` is null if it has none. */
  async ask<T, Options extends Abortable>(
    name: string,
    fields: object | null,
    options: Options,
    ...names: (keyof Options)[]
  ): Promise<T> {
    const given = known(options, ...names);
    return (await this.send<T>(fields ? { [name]: { ...fields, ...given } } : name, options))[0];
  }
}

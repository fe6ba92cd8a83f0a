// Requests to the native host.

import { CancelledError, decode } from "./errors.js";
import { answer, consult, decodeReport, type Hooks } from "./hooks.js";
import { bridge, type Event, type Handle } from "./native.js";

export type Made<T> = [value: T, handle: Handle, contents: Buffer[]];

/** It may return a promise, which the next output waits for. */
export type OutputCallback = (data: Buffer) => unknown;

/** Bytes that go beside the JSON, and who hears of the bytes that come back meanwhile. */
export interface Traffic {
  content?: Buffer;
  output?: Partial<Record<string, OutputCallback>>;
}

function encode(body: object | string): string {
  // JSON would have null for these, and so a limit of NaN would be no limit.
  return JSON.stringify(body, (name, value: unknown) => {
    if (typeof value !== "number" || Number.isFinite(value)) return value;
    throw new TypeError(`\`${name}\` is ${value}; give a finite number`);
  });
}

function conclude<T>([kind, json, handle, contents]: Event): Made<T> {
  if (kind === "failed") throw decode(json);
  return [JSON.parse(json) as T, handle, contents];
}

export function make<T>(body: object, listener: (event: Event) => void = () => undefined): Made<T> {
  return conclude(bridge().make(encode(body), listener));
}

/** An abort, or an exception in a callback, cancels it, and is thrown once it has stopped. */
export async function request<T>(
  body: object | string,
  handles: Handle[],
  hooks: Hooks = {},
  signal?: AbortSignal,
  { content, output }: Traffic = {},
): Promise<Made<T>> {
  const thrown: unknown[] = [];
  let asking: AbortController | undefined;
  let showing = Promise.resolve();
  let end: (event: Event) => void;
  const ended = new Promise<Event>((resolve) => (end = resolve));

  function fail(error: unknown): void {
    thrown.push(error);
    cancel();
  }

  async function show(stream: string, data?: Buffer, waiting?: Handle): Promise<void> {
    if (thrown.length > 0 || signal?.aborted) return;
    if (data) await output?.[stream]?.(data);
    waiting?.answer("null");
  }

  function listen(event: Event): void {
    const [kind, json, handle, [data]] = event;
    if (kind === "done" || kind === "failed") return end(event);
    if (kind === "output") {
      showing = showing.then(() => show(JSON.parse(json) as string, data, handle)).catch(fail);
      return;
    }
    if (kind !== "report") {
      const { signal } = (asking ??= new AbortController());
      return void answer(handle, () => consult(hooks, kind, json, signal));
    }
    try {
      hooks.onReport?.(decodeReport(json, data));
    } catch (error) {
      fail(error);
    }
  }

  if (signal !== undefined && !(signal instanceof AbortSignal)) {
    throw new TypeError("`signal` is not an AbortSignal");
  }
  if (signal?.aborted) throw cancelled();
  const running = bridge().begin(encode(body), handles, content, listen);
  const cancel = (): void => running.cancel();
  signal?.addEventListener("abort", cancel);
  const last = await ended;
  signal?.removeEventListener("abort", cancel);
  asking?.abort();
  if (last[0] === "done") await showing;
  if (thrown.length > 0) throw thrown[0];
  return conclude(last);
}

function cancelled(): CancelledError {
  const message = "the call was cancelled";
  return new CancelledError(message, { kind: "cancelled", code: "call.cancelled" });
}

// Cells of code that share their variables.

import type { Made } from "./request.js";
import type { Abortable } from "./target.js";

/** An abort or a timeout interrupts the cell. */
export interface CellOptions extends Abortable {
  /** Runs it in the context that this language's cells share. Default: `python`. */
  language?: string;
  /** An id from `createContext`, in place of `language`. */
  context?: string;
  timeoutMs?: number;
}

export interface Execution {
  /** The value of the last expression. */
  text: string | null;
  stdout: Buffer;
  stderr: Buffer;
  /** What it displayed, each by media type, such as `image/png`. */
  results: Record<string, Buffer>[];
  /** What the code raised. */
  error: { name: string; message: string; traceback: string } | null;
  timedOut: boolean;
  /** Whether the context lost its variables. */
  stateLost: boolean;
  droppedBytes: number;
}

/** @internal */
export function executionOf([facts, , contents]: Made<{ results: string[][] }>): Execution {
  const next = contents.values();
  const [stdout, stderr] = [next.next().value, next.next().value];
  const results = facts.results.map((types) =>
    Object.fromEntries(types.map((type) => [type, next.next().value])),
  );
  return { ...facts, stdout, stderr, results } as Execution;
}

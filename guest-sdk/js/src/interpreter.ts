import * as wit from "sandplug:host/interpreter@0.1.1";

import { Handle, configured } from "./handle.ts";
import { duration, refuseUnknown } from "./options.ts";
import { subscribe, waitMillis, type WaitOptions, type Waitable } from "./waiting.ts";

/** A kernel with variables of its own. */
export type CodeContext = wit.Context;

/** Where a cell runs: by default in the context that all such cells of Python share. */
export interface CellOptions {
  /** Its language, which has a shared context of its own. */
  language?: string | undefined;
  /** The id of a context. */
  context?: string | undefined;
  /** Runs it in a new context, which ends with it. */
  isolated?: boolean | undefined;
  /** Interrupts it after this long, which keeps the variables. */
  timeoutMs?: number | undefined;
}

/** Something that a cell showed. */
export interface CellResult {
  /** Whether it is the value of the cell's last expression. */
  isMain: boolean;
  /** As plain text. */
  text: string | undefined;
  /** Its content by media type, such as `image/png`. */
  formats: Map<string, Uint8Array>;
}

/** How a cell ended. */
export interface CellEnd extends Omit<wit.CellEnd, "exception"> {
  /** The exception, unless it was the interrupt. */
  error: wit.CellError | undefined;
}

/** What a finished cell gave. */
export interface Execution extends CellEnd {
  /** The value of its last expression. */
  text: string | undefined;
  /** Standard output. */
  stdout: string;
  /** Standard error. */
  stderr: string;
  /** What it showed, in order. */
  results: CellResult[];
  /** How much there was no room to keep. */
  droppedBytes: number;
}

/** The next thing that a cell did. */
export type CellEvent =
  | { type: "stdout" | "stderr"; bytes: Uint8Array }
  | { type: "result"; result: CellResult }
  | { type: "dropped"; size: number }
  | { type: "end"; end: CellEnd };

/** A sandbox's code interpreter. Needs `processes`. */
export class Interpreter {
  readonly #sandbox: Handle<wit.Sandbox>;

  /** @internal */
  constructor(sandbox: Handle<wit.Sandbox>) {
    this.#sandbox = sandbox;
  }

  /** Runs a cell to its end. An exception is a result. */
  run(code: string, options: CellOptions = {}): Execution {
    using cell = this.start(code, options);
    return cell.finish();
  }

  /** Starts a cell, to follow its output or to interrupt it. */
  start(code: string, options: CellOptions = {}): Cell {
    return new Cell(this.#sandbox.use((it) => wit.startCell(it, toWit(code, options))));
  }

  /** Starts a kernel with variables of its own. */
  createContext(options: { language?: string; cwd?: string } = {}): CodeContext {
    const { language = "python", cwd, ...unknown } = options;
    refuseUnknown(unknown);
    return this.#sandbox.use((it) => wit.createContext(it, language, cwd));
  }

  /** Its contexts, the shared ones included. */
  contexts(): CodeContext[] {
    return this.#sandbox.use((it) => wit.listContexts(it));
  }

  /** Gives a context a new kernel, with no variables. */
  restartContext(id: string): void {
    this.#sandbox.use((it) => wit.restartContext(it, id));
  }

  /** Ends a context. Succeeds if there is none. */
  removeContext(id: string): void {
    this.#sandbox.use((it) => wit.removeContext(it, id));
  }
}

/** A cell that runs, or waits for its turn. `using` interrupts it at the end of the block. */
export class Cell implements Disposable, Waitable, Iterable<CellEvent> {
  readonly #handle: Handle<wit.Cell>;

  /** @internal */
  constructor(resource: wit.Cell) {
    this.#handle = new Handle(() => resource);
  }

  /** The next thing that it did, or nothing after the timeout. The end repeats for ever. */
  nextEvent(options: WaitOptions = {}): CellEvent | undefined {
    const event = this.#handle.use((it) => it.read(waitMillis(options)));
    switch (event?.tag) {
      case undefined:
        return undefined;
      case "shown":
        return { type: "result", result: toResult(event.val) };
      case "dropped":
        return { type: "dropped", size: Number(event.val) };
      case "ended":
        return { type: "end", end: toEnd(event.val) };
      case "stdout":
      case "stderr":
        return { type: event.tag, bytes: event.val };
    }
  }

  *[Symbol.iterator](): Generator<CellEvent, void> {
    let event;
    while (event?.type !== "end") {
      event = this.nextEvent();
      if (event) yield event;
    }
  }

  /** Waits for the end, and returns what has not been read. */
  finish(): Execution {
    const done = this.#handle.use((it) => it.finish());
    const results = done.results.map(toResult);
    return {
      ...toEnd(done.end),
      text: results.find((it) => it.isMain)?.text,
      stdout: decode(done.stdout),
      stderr: decode(done.stderr),
      results,
      droppedBytes: Number(done.droppedBytes),
    };
  }

  /** Stops it as Ctrl-C would, which keeps the variables. */
  interrupt(): void {
    this.#handle.ifOpen((it) => it.interrupt());
  }

  [subscribe](): wit.Waitable | undefined {
    return this.#handle.ifOpen((it) => it.subscribe());
  }

  [Symbol.dispose](): void {
    this.#handle.release();
  }
}

function toWit(code: string, options: CellOptions): wit.CellOptions {
  const { language, context, isolated = false, timeoutMs, ...unknown } = options;
  refuseUnknown(unknown);
  return configured(new wit.CellOptions(code), (it) => {
    if (language !== undefined) it.setLanguage(language);
    if (context !== undefined) it.setContext(context);
    if (timeoutMs !== undefined) it.setTimeoutMillis(duration("timeoutMs", timeoutMs));
    it.setIsolated(isolated);
  });
}

function toResult(result: wit.CellResult): CellResult {
  const formats = new Map(result.formats);
  const plain = formats.get("text/plain");
  return { isMain: result.isMain, text: plain && decode(plain), formats };
}

function toEnd({ exception, ...end }: wit.CellEnd): CellEnd {
  return { ...end, error: exception };
}

function decode(bytes: Uint8Array): string {
  return new TextDecoder().decode(bytes);
}

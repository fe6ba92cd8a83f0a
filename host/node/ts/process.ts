// Commands, background processes and terminals.

import type { Made, OutputCallback } from "./request.js";
import { copyOf, known, Target, type Abortable, type Content } from "./target.js";

const SIGKILL = 9;

export interface CommandOptions extends Abortable {
  /** Default: `/home/user`. */
  cwd?: string;
  env?: Record<string, string>;
  user?: string;
  timeoutMs?: number;
  /** How many bytes of both streams together are kept. Default: 8 MiB. */
  maxOutput?: number;
}

/** The command waits for a callback's promise. An exception kills it, and reaches the caller. */
export interface RunOptions extends CommandOptions {
  stdin?: Content;
  onStdout?: OutputCallback;
  onStderr?: OutputCallback;
}

export interface SpawnOptions extends CommandOptions {
  /** All of its input, or `true` to keep it open for `write`. */
  stdin?: Content | boolean;
}

export interface TerminalOptions extends CommandOptions {
  /** Default: `bash`. */
  command?: string | readonly string[];
  /** Default: 24. */
  rows?: number;
  /** Default: 80. */
  cols?: number;
}

/** @internal */
export const COMMAND_OPTIONS = ["cwd", "env", "user", "timeoutMs", "maxOutput"] as const;

/** How a command ended. */
export interface CommandResult<Bytes = Buffer> {
  /** Null if a signal ended it. */
  exitCode: number | null;
  /** The number of that signal. */
  signal: number | null;
  timedOut: boolean;
  stdout: Bytes;
  stderr: Bytes;
  droppedBytes: number;
  /** Whether a dropped connection may have lost some output. */
  interrupted: boolean;
}

export interface Output {
  stream: "stdout" | "stderr";
  data: Buffer;
}

export interface ProcessInfo {
  id: string;
  argv: string[];
  terminal: boolean;
}

/** @internal */
export function resultOf([status, , [stdout, stderr]]: Made<object>): CommandResult {
  return { ...status, stdout, stderr } as CommandResult;
}

/** A running command. It outlives this object, but `await using` kills it unless it is detached. */
export class Process {
  readonly id: string;
  readonly #target: Target;
  #input: Promise<unknown> = Promise.resolve();
  #isDetached = false;

  /** @internal */
  constructor([id, handle]: Made<string>) {
    this.id = id;
    this.#target = new Target(handle, (process) => ({ process }));
  }

  /** The next output, or undefined at the end. */
  async read(options: Abortable = {}): Promise<Output | undefined> {
    known(options);
    const [stream, , [data]] = await this.#target.send<Output["stream"]>("read", options);
    return data && { stream, data };
  }

  /** Its output, as it comes. */
  async *values(options: Abortable = {}): AsyncGenerator<Output, void> {
    for (let output; (output = await this.read(options));) yield output;
  }

  [Symbol.asyncIterator](): AsyncGenerator<Output, void> {
    return this.values();
  }

  async write(data: Content, options: Abortable = {}): Promise<void> {
    await this.#sendInput("write", options, copyOf(data));
  }

  async closeStdin(options: Abortable = {}): Promise<void> {
    await this.#sendInput("closeStdin", options);
  }

  /** For a terminal. */
  async resize(rows: number, cols: number, options: Abortable = {}): Promise<void> {
    await this.#target.ask("resize", { rows, cols }, options);
  }

  /** Sends one of Linux's signals 1, 2, 3, 9, 10, 12 and 15. */
  async signal(number: number, options: Abortable = {}): Promise<void> {
    known(options);
    await this.#target.send({ signal: number }, options);
  }

  kill(options: Abortable = {}): Promise<void> {
    return this.signal(SIGKILL, options);
  }

  /** Gives the output that has not been read. An abort ends only the wait. */
  async wait(options: Abortable = {}): Promise<CommandResult> {
    known(options);
    return resultOf(await this.#target.send("wait", options));
  }

  /** Leaves it running, and stops collecting its output. `Sandbox.attach` finds it again. */
  async detach(options: Abortable = {}): Promise<void> {
    await this.#target.ask("detach", null, options);
    this.#isDetached = true;
  }

  async [Symbol.asyncDispose](): Promise<void> {
    if (!this.#isDetached) await this.kill();
  }

  /** In the order of the calls, also if nobody awaits them. */
  #sendInput(operation: string, options: Abortable, content?: Buffer): Promise<unknown> {
    known(options);
    const send = (): Promise<unknown> => this.#target.send(operation, options, { content });
    return (this.#input = this.#input.then(send, send));
  }
}

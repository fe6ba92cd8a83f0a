// Mastra builds `executeCommand` and its background tools on these.

import { StringDecoder } from "node:string_decoder";

import {
  ProcessHandle,
  SandboxProcessManager,
  type CommandResult,
  type ProcessInfo,
  type SpawnProcessOptions,
} from "@mastra/core/workspace";

import type { Process } from "../process.js";
import type { SandplugSandbox } from "./sandbox.js";

/** As Mastra's own sandbox and `timeout` report it. */
const TIMED_OUT = 124;

class Handle extends ProcessHandle {
  readonly pid: string;
  exitCode: number | undefined;
  readonly #process: Process;
  readonly #result: Promise<CommandResult>;

  constructor(process: Process, options: SpawnProcessOptions) {
    super(options);
    this.pid = process.id;
    this.#process = process;
    this.#result = this.#follow();
    // Nobody need wait for a background process. Whoever does gets the error.
    this.#result.catch(() => (this.exitCode = 1));
  }

  async #follow(): Promise<CommandResult> {
    const started = Date.now();
    const decoders = { stdout: new StringDecoder(), stderr: new StringDecoder() };
    const emit = (stream: "stdout" | "stderr", text: string): void => {
      if (text) this[stream === "stdout" ? "emitStdout" : "emitStderr"](text);
    };
    try {
      for await (const { stream, data } of this.#process) {
        emit(stream, decoders[stream].write(data));
      }
    } catch (error) {
      await this.#process.kill().catch(() => undefined);
      throw error;
    }
    emit("stdout", decoders.stdout.end());
    emit("stderr", decoders.stderr.end());
    const { exitCode, signal, timedOut, droppedBytes, interrupted } = await this.#process.wait();
    // Mastra's result counts only what Mastra has dropped.
    if (droppedBytes > 0 || interrupted) emit("stderr", "\n[Some of the output was lost.]\n");
    this.exitCode = timedOut ? TIMED_OUT : (exitCode ?? 128 + (signal ?? 0));
    return {
      success: this.exitCode === 0,
      exitCode: this.exitCode,
      stdout: this.stdout,
      stderr: this.stderr,
      executionTimeMs: Date.now() - started,
      killed: exitCode === null,
      timedOut,
    };
  }

  override wait(): Promise<CommandResult> {
    return this.#result;
  }

  async kill(): Promise<boolean> {
    if (this.exitCode !== undefined) return false;
    await this.#process.kill();
    return true;
  }

  sendStdin(data: string): Promise<void> {
    return this.#process.write(data);
  }

  override closeStdin(): Promise<void> {
    return this.#process.closeStdin();
  }
}

export class Processes extends SandboxProcessManager<SandplugSandbox> {
  override async spawn(command: string, options: SpawnProcessOptions = {}): Promise<ProcessHandle> {
    const sandbox = await this.sandbox.started();
    const env = Object.entries(options.env ?? {}).flatMap(([name, value]) =>
      value === undefined ? [] : [[name, value] as const],
    );
    const process = await sandbox.spawn(command, {
      cwd: this.sandbox.resolve(options.cwd),
      env: Object.fromEntries(env),
      stdin: options.stdinMode !== "ignore",
      timeoutMs: options.timeout ? Math.ceil(options.timeout) : undefined,
    });
    const handle = new Handle(process, options);
    this._tracked.set(handle.pid, handle);
    return handle;
  }

  override list(): Promise<ProcessInfo[]> {
    const listed = [...this._tracked.values()].map(({ pid, command, exitCode }) => ({
      pid,
      command,
      exitCode,
      running: exitCode === undefined,
    }));
    return Promise.resolve(listed);
  }

  /** Kills those that still run, and waits for their ends. */
  async killAll(): Promise<void> {
    const end = async (handle: ProcessHandle): Promise<unknown> =>
      (await handle.kill()) && handle.wait().catch(() => undefined);
    await Promise.all([...this._tracked.values()].map(end));
  }
}

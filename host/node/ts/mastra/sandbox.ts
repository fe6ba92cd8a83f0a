import { randomUUID } from "node:crypto";
import { posix } from "node:path";

import {
  MastraSandbox,
  SandboxAbortError,
  SandboxNotReadyError,
  validateSandboxFileMode,
  type MastraSandboxOptions,
  type ProviderStatus,
  type SandboxFileInput,
  type SandboxNetworking,
  type SandboxStartOptions,
  type WriteFilesOptions,
} from "@mastra/core/workspace";

import { requireOptions } from "../errors.js";
import { Host } from "../host.js";
import { SANDBOX_OPTIONS, type Sandbox, type SandboxOptions } from "../sandbox.js";
import { known, type Abortable } from "../target.js";
import { Filesystem } from "./filesystem.js";
import { Processes } from "./processes.js";

const HOME = "/home/user";

export interface SandplugSandboxOptions
  extends Omit<MastraSandboxOptions, "processes">, Omit<SandboxOptions, "env" | "key"> {
  /** Default: a host with the `local` provider. */
  host?: Host;
  /** The sandbox's key. Starting finds the one that has it, also from another program. */
  id?: string;
}

/** For the `sandbox` of a Mastra `Workspace`. It is created on first use. */
export class SandplugSandbox extends MastraSandbox<Sandbox> {
  readonly id: string;
  readonly name = "Sandplug";
  readonly provider = "sandplug";
  status: ProviderStatus = "pending";
  declare readonly processes: Processes;
  /** For the `filesystem` of the same workspace, so that file tools see what commands see. */
  readonly filesystem = new Filesystem(this);
  override readonly networking: SandboxNetworking = {
    getPortUrl: async (port) =>
      this.status === "running" ? (await (await this.started()).portUrl(port)).url : null,
  };
  readonly #host: Host;
  readonly #options: SandboxOptions;
  #sandbox?: Sandbox;

  constructor(options: SandplugSandboxOptions = {}) {
    requireOptions(options, '{ image: "python:3.13" }');
    const { host, id, env, workingDirectory = HOME, onStart, onStop, onDestroy, ...rest } = options;
    known<SandboxOptions & Abortable>(rest, ...SANDBOX_OPTIONS.filter((name) => name !== "key"));
    super({
      name: "Sandplug",
      processes: new Processes(),
      workingDirectory: posix.resolve(HOME, workingDirectory),
      ...{ env, onStart, onStop, onDestroy },
    });
    this.id = id ?? randomUUID();
    this.#host = host ?? new Host();
    this.#options = { keepAlive: true, ...rest, key: id };
  }

  /** The provider's id, once it has started. */
  get sandboxId(): string | undefined {
    return this.#sandbox?.id;
  }

  /** Starts it if need be, and gives the whole sandbox API. */
  async started(): Promise<Sandbox> {
    await this.ensureRunning();
    if (!this.#sandbox) throw new SandboxNotReadyError(this.id);
    return this.#sandbox;
  }

  /** The absolute form of a path that may be relative to the working directory. */
  resolve(path = "."): string {
    return posix.resolve(this.workingDirectory ?? HOME, path);
  }

  protected override async find(options?: SandboxStartOptions): Promise<Sandbox | undefined> {
    const { key, keepAlive, lifetimeMs } = this.#options;
    if (this.#sandbox || key === undefined) return this.#sandbox;
    return this.#host.findSandbox(key, { keepAlive, lifetimeMs, signal: options?.abortSignal });
  }

  protected override async connect(sandbox: Sandbox, options?: SandboxStartOptions): Promise<void> {
    const signal = options?.abortSignal;
    this.#sandbox = sandbox;
    if ((await sandbox.info({ signal })).state !== "running") {
      await sandbox.resume({ lifetimeMs: this.#options.lifetimeMs, signal });
    }
    await sandbox.makeDir(this.resolve(), { signal });
  }

  protected override async create(options?: SandboxStartOptions): Promise<void> {
    const signal = options?.abortSignal;
    this.#sandbox = await this.#host.createSandbox({ ...this.#options, signal });
    await this.#sandbox.makeDir(this.resolve(), { signal });
  }

  /** Mastra's shutdown calls only this, so one that nobody could find again is destroyed. */
  override async stop(): Promise<void> {
    if (this.#options.key === undefined) return this.destroy();
    await this.processes.killAll();
    await this.#sandbox?.pause();
  }

  override async destroy(): Promise<void> {
    // One that cannot be killed ends with the sandbox.
    await this.processes.killAll().catch(() => undefined);
    await this.#sandbox?.destroy();
    this.#sandbox = undefined;
  }

  override async writeFiles(files: SandboxFileInput[], options?: WriteFilesOptions): Promise<void> {
    const signal = options?.abortSignal;
    for (const { mode } of files) if (mode !== undefined) validateSandboxFileMode(mode);
    const sandbox = await this.started();
    try {
      for (const { path, content, mode } of files) {
        await sandbox.write(this.resolve(path), content, { signal });
        if (mode !== undefined) await sandbox.chmod(this.resolve(path), mode, { signal });
      }
    } catch (error) {
      throw signal?.aborted ? new SandboxAbortError("writeFiles", signal.reason) : error;
    }
  }

  override getInstructions(): string {
    return `Commands run in an isolated Linux sandbox, in ${this.resolve()} by default.`;
  }
}

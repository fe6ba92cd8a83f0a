import { executionOf, type CellOptions, type Execution } from "./cells.js";
import { Files } from "./files.js";
import { Git } from "./git.js";
import type { Handle } from "./native.js";
import {
  COMMAND_OPTIONS,
  Process,
  resultOf,
  type CommandResult,
  type ProcessInfo,
  type RunOptions,
  type SpawnOptions,
  type TerminalOptions,
} from "./process.js";
import type { Made } from "./request.js";
import { copyOf, known, Target, type Abortable } from "./target.js";

/** As in a policy's `sandbox.network`. With no `allow` there is no network. */
export interface NetworkRules {
  allow?: readonly string[];
  deny?: readonly string[];
}

export interface SandboxOptions extends NetworkRules {
  /** Default: `base`. */
  template?: string;
  /** Such as `python:3.13`, in place of `template`. */
  image?: string;
  /** The id of a snapshot to start from. */
  snapshot?: string;
  env?: Record<string, string>;
  labels?: Record<string, string>;
  /** For `findSandbox`. No two sandboxes have the same. */
  key?: string;
  lifetimeMs?: number;
  /** Renews the lifetime while the object lives, so a crash leaves only what expires. */
  keepAlive?: boolean;
  /** Default: `destroy`. */
  onTimeout?: "destroy" | "pause" | "stop";
  cpus?: number;
  memoryMib?: number;
  diskMib?: number;
  /** Whether the URLs of its ports work without their headers. */
  publicPorts?: boolean;
}

/** @internal */
export const SANDBOX_OPTIONS = [
  ...(["template", "image", "snapshot", "env", "labels", "key", "allow", "deny"] as const),
  ...(["lifetimeMs", "keepAlive", "onTimeout", "cpus", "memoryMib", "diskMib"] as const),
  "publicPorts",
] as const;

export type OpenOptions = Abortable & Pick<SandboxOptions, "keepAlive" | "lifetimeMs">;

export interface SandboxInfo {
  id: string;
  key: string | null;
  template: string;
  /** `running`, `paused`, `stopped`, or a word of the provider's. */
  state: string;
  labels: Record<string, string>;
  createdAt: Date;
  /** Null if the provider will never end it. */
  expiresAt: Date | null;
  cpus: number | null;
  memoryMib: number | null;
  diskMib: number | null;
}

export interface Snapshot {
  id: string;
  name: string;
}

/** A script, or a program with its arguments. */
type Command = string | readonly string[];

/** A Linux machine. It lives until it is destroyed or expires, and `await using` destroys it. */
export class Sandbox extends Files {
  readonly id: string;
  /** @internal */
  readonly handle: Handle;
  readonly #target: Target;
  readonly #cells: Target;

  /** @internal */
  constructor([id, handle]: Made<string>) {
    const target = new Target(handle, (sandbox) => ({ sandbox }));
    super(target);
    this.id = id;
    this.handle = handle;
    this.#target = target;
    this.#cells = target.within((cells) => ({ cells }));
  }

  /** Runs a command to its end. An abort kills it. */
  async run(command: Command, options: RunOptions = {}): Promise<CommandResult> {
    const given = known(options, ...COMMAND_OPTIONS, "stdin", "onStdout", "onStderr");
    const { stdin, onStdout: stdout, onStderr: stderr, ...rest } = given;
    const run = { ...rest, command, streams: Boolean(stdout ?? stderr) };
    const content = stdin === undefined ? undefined : copyOf(stdin);
    return resultOf(
      await this.#target.send({ run }, options, { content, output: { stdout, stderr } }),
    );
  }

  /** Starts a command in the background. The signal cancels only the start. */
  async spawn(command: Command, options: SpawnOptions = {}): Promise<Process> {
    const { stdin = false, ...rest } = known(options, ...COMMAND_OPTIONS, "stdin");
    const spawn = { ...rest, command, openStdin: stdin === true };
    const content = typeof stdin === "boolean" ? undefined : copyOf(stdin);
    return new Process(await this.#target.send({ spawn }, options, { content }));
  }

  /** Starts a command on a terminal. All of its output comes as `stdout`. */
  async openTerminal(options: TerminalOptions = {}): Promise<Process> {
    const given = known(options, ...COMMAND_OPTIONS, "command", "rows", "cols");
    const { command = ["bash"], rows = 24, cols = 80, ...rest } = given;
    const spawn = { ...rest, command, terminal: [rows, cols], openStdin: true };
    return new Process(await this.#target.send({ spawn }, options));
  }

  /** Finds a running process by its id. */
  async attach(id: string, options: Abortable = {}): Promise<Process> {
    return new Process(await this.#target.send({ attach: { id, ...known(options) } }, options));
  }

  processes(options: Abortable = {}): Promise<ProcessInfo[]> {
    return this.#target.ask("processes", null, options);
  }

  git(folder: string): Git {
    return new Git(this.#target.within((operation) => ({ git: { folder, operation } })));
  }

  /** Runs a cell. What the code raises is in the result. */
  async runCode(code: string, options: CellOptions = {}): Promise<Execution> {
    const run = { code, ...known(options, "language", "context", "timeoutMs") };
    return executionOf(await this.#cells.send({ run }, options));
  }

  /** Gives the id of a context with variables of its own. */
  createContext(options: Abortable & { language?: string; cwd?: string } = {}): Promise<string> {
    return this.#cells.ask("createContext", {}, options, "language", "cwd");
  }

  async removeContext(id: string, options: Abortable = {}): Promise<void> {
    await this.#cells.ask("removeContext", { id }, options);
  }

  /** Those that something listens on. */
  ports(options: Abortable = {}): Promise<number[]> {
    return this.#target.ask("ports", null, options);
  }

  /** Where a port is reached from outside, and the headers that a request needs. */
  portUrl(
    port: number,
    options: Abortable = {},
  ): Promise<{ url: string; headers: Record<string, string> }> {
    return this.#target.ask("portUrl", { port }, options);
  }

  /** Gives whether something listened within `timeoutMs`. Default: 30 seconds. */
  async waitForPort(
    port: number,
    options: Abortable & { timeoutMs?: number } = {},
  ): Promise<boolean> {
    const { timeoutMs = 30_000 } = known(options, "timeoutMs");
    return (await this.#target.send<boolean>({ waitForPort: { port, timeoutMs } }, options))[0];
  }

  info(options: Abortable = {}): Promise<SandboxInfo> {
    return this.#target.ask("info", null, options);
  }

  /** Counts from now. */
  async setLifetime(lifetimeMs: number, options: Abortable = {}): Promise<void> {
    await this.#target.ask("setLifetime", { lifetimeMs }, options);
  }

  /** Replaces all of its rules. */
  async setNetwork(options: NetworkRules & Abortable): Promise<void> {
    await this.#target.ask("setNetwork", {}, options, "allow", "deny");
  }

  /** Freezes it with its memory and its processes. */
  async pause(options: Abortable = {}): Promise<void> {
    await this.#target.ask("pause", null, options);
  }

  /** Ends its processes, and keeps its files. */
  async stop(options: Abortable = {}): Promise<void> {
    await this.#target.ask("stop", null, options);
  }

  /** Runs a paused or stopped one again. */
  async resume(options: Abortable & { lifetimeMs?: number } = {}): Promise<void> {
    await this.#target.ask("resume", {}, options, "lifetimeMs");
  }

  /** Saves it, for the `snapshot` of `createSandbox`. */
  snapshot(name: string, options: Abortable = {}): Promise<Snapshot> {
    return this.#target.ask("snapshot", { name }, options);
  }

  /** Starts a copy of it. */
  async fork(options: OpenOptions = {}): Promise<Sandbox> {
    const fork = known(options, "lifetimeMs", "keepAlive");
    return new Sandbox(await this.#target.send({ fork }, options));
  }

  /** Ends it, with its processes and files. Once that has begun, an abort does not stop it. */
  async destroy(options: Abortable = {}): Promise<void> {
    await this.#target.ask("destroy", null, options);
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.destroy();
  }
}

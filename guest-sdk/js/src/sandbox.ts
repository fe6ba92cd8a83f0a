import { Filesystem } from "sandplug:host/files@0.1.1";
import * as kept from "sandplug:host/kept@0.1.1";
import * as lifecycle from "sandplug:host/lifecycle@0.1.1";
import * as wit from "sandplug:host/sandboxes@0.1.1";

import { BuildLog } from "./build-log.ts";
import { Claim, ended, keepWith } from "./claim.ts";
import { Commands, Terminals } from "./commands.ts";
import { Failure, fromWit, host } from "./failure.ts";
import { Files } from "./files.ts";
import { Desktop } from "./desktop.ts";
import { Git } from "./git.ts";
import { LanguageServer } from "./language-server.ts";
import { Services } from "./services.ts";
import { Handle } from "./handle.ts";
import { Interpreter } from "./interpreter.ts";
import { Network } from "./network.ts";
import { duration, refuseUnknown } from "./options.ts";
import { Ports } from "./ports.ts";
import { list, search, toInfo } from "./search.ts";
import type { Filter, Page, Query, SandboxInfo } from "./search.ts";
import { Sessions } from "./sessions.ts";
import { toSettings, toTimers, type SandboxOptions, type Timers } from "./settings.ts";
import { Sharing } from "./sharing.ts";
import { createSnapshot, fork, type ForkOptions, type SnapshotOptions } from "./snapshots.ts";
import { latestMetrics, readEntrypointLog, readLogs } from "./telemetry.ts";
import type { LogEntry, LogOptions, Metrics } from "./telemetry.ts";
import { subscribe, waitMillis, type WaitOptions, type Waitable } from "./waiting.ts";

/** A sandbox that is being created. */
export interface PendingSandbox extends Disposable, Waitable {
  /** Waits for the sandbox, or for the reason that there is none. */
  finish(): Sandbox;
}

/**
 * A Linux machine. `using` destroys it at the end of the block, unless it is kept or lent.
 *
 * Otherwise it lives on between tool calls, until it is destroyed or the instance closes.
 */
export class Sandbox implements Disposable {
  /** One object for each, so that opening a sandbox on every call takes no more handles. */
  static readonly #known = new Map<string, Sandbox>();

  /** Its processes. */
  readonly commands: Commands;
  /** Its shell sessions. */
  readonly sessions: Sessions;
  /** Its terminals. */
  readonly pty: Terminals;
  /** Its files. */
  readonly files: Files;
  /** Its code interpreter. */
  readonly code: Interpreter;
  /** Its servers. */
  readonly ports: Ports;
  /** What it may reach. */
  readonly network: Network;
  /** The ways to let others into it. */
  readonly sharing: Sharing;
  readonly #handle: Handle<wit.Sandbox>;
  /** Whether this instance made it and has not kept it: only then may `using` destroy it. */
  #owned = false;

  /** @param id The id that {@link open} takes. */
  private constructor(
    readonly id: string,
    resource: wit.Sandbox,
  ) {
    const gone = (): Failure => new Failure("gone", "sandbox.gone", `sandbox ${id} was destroyed`);
    this.#handle = new Handle(() => resource, gone);
    this.commands = new Commands(this.#handle);
    this.sessions = new Sessions(this.#handle);
    this.pty = new Terminals(this.#handle);
    this.files = new Files(() => this.#handle.use((it) => new Filesystem(it)));
    this.code = new Interpreter(this.#handle);
    this.ports = new Ports(this.#handle);
    this.network = new Network(this.#handle);
    this.sharing = new Sharing(this.#handle);
  }

  /** Creates a sandbox and waits until it runs. */
  static create(options: SandboxOptions = {}): Sandbox {
    return Sandbox.#own(host(() => wit.create(toSettings(options))));
  }

  /** Starts to create a sandbox, so that several can be on their way at once. */
  static start(options: SandboxOptions = {}): PendingSandbox {
    const pending = new Handle(() => wit.startCreate(toSettings(options)));
    return {
      finish() {
        try {
          return Sandbox.#own(pending.use((it) => it.finish()));
        } finally {
          pending.release();
        }
      },
      [Symbol.dispose]: () => pending.release(),
      [subscribe]: () => pending.ifOpen((it) => it.subscribe()),
    };
  }

  /**
   * Resumes the sandbox that is kept under `key`, or creates one, sets it up and keeps it.
   *
   * Others who want the key wait meanwhile. If `setup` throws, nothing is left. A sandbox that
   * has ended fails as `sandbox.lost`, until a {@link claim} forgets it. Needs `kept`.
   */
  static getOrCreate(
    key: string,
    options: SandboxOptions = {},
    setup?: (sandbox: Sandbox) => unknown,
  ): Sandbox {
    // A bad option shows now, and not on the day that the key is free.
    toSettings(options)[Symbol.dispose]();
    using claim = Sandbox.claim(key);
    const existing = claim.existing();
    if (existing) {
      existing.resume();
      return existing;
    }
    using created = Sandbox.create(options);
    const outcome = setup?.(created);
    if (outcome instanceof Promise) {
      outcome.catch(() => undefined);
      throw new TypeError("`setup` cannot be async; use `Sandbox.claim` to await something");
    }
    claim.keep(created);
    return created;
  }

  /**
   * Claims a key of up to 128 bytes, which is private to the scope. Needs `kept`.
   *
   * Fails as `claim.held` if this instance has it, or another still does after the timeout.
   */
  static claim(key: string, options: WaitOptions = {}): Claim {
    return new Claim(key, options, Sandbox.#adopt);
  }

  /** The keys of the scope's kept sandboxes, in order, lost ones included. Needs `kept`. */
  static keys(): string[] {
    return host(() => kept.listKeys());
  }

  /** The sandbox that the embedder lent under this name, to work in but not to change. */
  static lent(name: string): Sandbox | undefined {
    const found = host(() => wit.lent(name));
    return found && Sandbox.#adopt(found);
  }

  /** Finds a sandbox that is owned, kept or lent. Any other id is `not-found`. */
  static open(id: string): Sandbox {
    return Sandbox.#adopt(host(() => wit.open(id)));
  }

  /** The sandboxes that {@link open} would find, oldest first. */
  static list(filter: Filter = {}): SandboxInfo[] {
    return list(filter);
  }

  /** One page of {@link list}. */
  static search(query: Query = {}): Page {
    return search(query);
  }

  static #adopt(this: void, resource: wit.Sandbox): Sandbox {
    const id = resource.id();
    const known = Sandbox.#known.get(id);
    if (known) resource[Symbol.dispose]();
    const sandbox = known ?? new Sandbox(id, resource);
    Sandbox.#known.set(id, sandbox);
    return sandbox;
  }

  static #own(resource: wit.Sandbox): Sandbox {
    const sandbox = Sandbox.#adopt(resource);
    sandbox.#owned = true;
    return sandbox;
  }

  /** The repository at, or above, a folder. That need not exist yet. */
  git(path = "."): Git {
    return new Git(this.#handle, path);
  }

  /** Its screen, mouse and keyboard. */
  get desktop(): Desktop {
    return new Desktop(this.#handle);
  }

  /** What only some vendors' sandboxes can do. */
  get services(): Services {
    return new Services(this.#handle);
  }

  /** Starts a server, such as `["pylsp"]`, for the project in the folder `root`. */
  languageServer(argv: readonly string[], root = "."): LanguageServer {
    return new LanguageServer(this.#handle, argv, root);
  }

  /** Asks the provider about it. */
  info(): SandboxInfo {
    return toInfo(this.#handle.use((it) => it.info()));
  }

  /** The latest sample of what it uses, if one has been taken yet. */
  metrics(): Metrics | undefined {
    return this.#handle.use(latestMetrics);
  }

  /** The provider's log about it, oldest first. */
  logs(options: LogOptions = {}): LogEntry[] {
    return this.#handle.use((it) => readLogs(it, options));
  }

  /** The last `maxBytes` (default: 1 MiB) that the program which its template starts has written. */
  entrypointLog(options: { maxBytes?: number } = {}): Uint8Array {
    return this.#handle.use((it) => readEntrypointLog(it, options));
  }

  /** The output of its template's build, from the start or from a {@link BuildLog.cursor}. */
  buildLog(cursor?: string): BuildLog {
    return new BuildLog(this.#handle, cursor);
  }

  /** Moves its timeout to this long from now, within `sandboxes.max-lifetime` of its creation. */
  setLifetime(seconds: number): void {
    this.#handle.use((it) => it.setLifetimeSeconds(duration("seconds", seconds)));
  }

  /** Changes the timers that are given, and leaves the others. */
  setTimers(timers: Timers): void {
    this.#handle.use((it) => lifecycle.setTimers(it, toTimers(timers)));
  }

  /** Restarts the idle timer, for work that the provider cannot see. */
  resetIdleTimer(): void {
    this.#handle.use((it) => lifecycle.resetIdleTimer(it));
  }

  /** Replaces all of its labels. */
  setLabels(labels: Record<string, string>): void {
    this.#handle.use((it) => lifecycle.setLabels(it, Object.entries(labels)));
  }

  /** Changes the variables of later commands. `undefined` removes one. */
  updateEnv(changes: Record<string, string | undefined>): void {
    this.#handle.use((it) => lifecycle.updateEnv(it, Object.entries(changes)));
  }

  /** Freezes it with its memory. After {@link resume}, attach to its processes again. */
  pause(): void {
    this.#handle.use((it) => lifecycle.pause(it));
  }

  /** Ends its processes and keeps its files. A paused one fails as `sandbox.paused`. */
  stop(): void {
    this.#handle.use((it) => lifecycle.stop(it));
  }

  /** Runs it again, by default for as long as at first. A running one is left alone. */
  resume({ lifetimeSeconds, ...unknown }: Pick<SandboxOptions, "lifetimeSeconds"> = {}): void {
    refuseUnknown(unknown);
    const seconds =
      lifetimeSeconds === undefined ? undefined : duration("lifetimeSeconds", lifetimeSeconds);
    this.#handle.use((it) => lifecycle.resume(it, seconds));
  }

  /** Waits until it is in `state`, such as `paused`. Returns false after the timeout. */
  waitForState(state: string, options: WaitOptions = {}): boolean {
    return this.#handle.use((it) => lifecycle.waitForState(it, state, waitMillis(options)));
  }

  /** Saves it without its volumes, and returns the name to create from. Needs `snapshots`. */
  snapshot(options: SnapshotOptions = {}): string {
    return this.#handle.use((it) => createSnapshot(it, options));
  }

  /**
   * Makes up to 256 running copies, without its volumes. Each gives its sandbox or its failure.
   *
   * If the policy has no room for all, none is made.
   */
  fork(count = 1, options: ForkOptions = {}): (Sandbox | Failure)[] {
    const forks = this.#handle.use((it) => fork(it, count, options));
    return forks.map((it) => (it.tag === "ok" ? Sandbox.#own(it.val) : fromWit(it.val)));
  }

  /** Ends it, with its processes and files, and frees its key. Succeeds if it has ended. */
  destroy(): void {
    this.#handle.ifOpen((it) => it.destroy());
    this[ended]();
  }

  [Symbol.dispose](): void {
    if (this.#owned) this.destroy();
  }

  /** @internal */
  [keepWith](claim: kept.Claim): void {
    this.#handle.use((it) => claim.keep(it));
    this.#owned = false;
  }

  /** @internal */
  [ended](): void {
    this.#handle.release();
    Sandbox.#known.delete(this.id);
  }
}

/** Who runs the sandboxes, such as `local`. */
export function provider(): string {
  return wit.provider();
}

/** Whether the provider has a feature, such as `files.watch`. */
export function supports(feature: string): boolean {
  return wit.supports(feature);
}

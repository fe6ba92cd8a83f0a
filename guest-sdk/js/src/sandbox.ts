import * as wit from "sandplug:host/sandboxes@0.1.0";

import { Commands, Terminals } from "./commands.ts";
import { Failure, host } from "./failure.ts";
import { Files } from "./files.ts";
import { Handle, configured } from "./handle.ts";
import { duration, refuseUnknown, whole } from "./options.ts";
import { subscribe, type Waitable } from "./waiting.ts";

/** Settings for a new sandbox. One that the provider cannot honour fails as `unsupported`. */
export interface SandboxOptions {
  /** What to start from. Default: the first of `sandboxes.templates`. */
  template?: string | undefined;
  /** Environment variables for every command. */
  env?: Record<string, string> | undefined;
  /** Labels to find it by. Names that start with `sandplug` are reserved. */
  labels?: Record<string, string> | undefined;
  /** When the provider ends it. Default: `sandboxes.max-lifetime`. */
  lifetimeSeconds?: number | undefined;
  /** Needs `sandboxes.max-cpus`. Default: the template's. */
  cpus?: number | undefined;
  /** Needs `sandboxes.max-memory`. Default: the template's. */
  memoryMib?: number | undefined;
  /** Needs `sandboxes.max-disk`. Default: the template's. */
  diskMib?: number | undefined;
}

/** What was true of a sandbox when it was asked. */
export interface SandboxInfo {
  /** The id that `Sandbox.open` takes. */
  id: string;
  /** What it was started from. */
  template: string;
  /** From an open set: `running`, `paused`, or the provider's own word. */
  state: string;
  /** Its labels, without the reserved ones. */
  labels: Record<string, string>;
  /** When it was created. */
  createdAt: Date;
  /** When the provider will end it. */
  expiresAt: Date;
  /** Its processors, where they are capped. */
  cpus: number | undefined;
  /** Its memory, where that is capped. */
  memoryMib: number | undefined;
  /** Its disk, where that is capped. */
  diskMib: number | undefined;
}

/** A sandbox that is being created. */
export interface PendingSandbox extends Disposable, Waitable {
  /** Waits for the sandbox, or for the reason that there is none. */
  finish(): Sandbox;
}

/**
 * A Linux machine. `using` destroys it at the end of the block.
 *
 * Otherwise it lives on between tool calls, until it is destroyed or the instance closes.
 */
export class Sandbox implements Disposable {
  /** One object for each, so that opening a sandbox on every call takes no more handles. */
  static readonly #known = new Map<string, Sandbox>();

  /** Its processes. */
  readonly commands: Commands;
  /** Its terminals. */
  readonly pty: Terminals;
  /** Its files. */
  readonly files: Files;
  readonly #handle: Handle<wit.Sandbox>;

  /** @param id The id that {@link open} takes. */
  private constructor(
    readonly id: string,
    resource: wit.Sandbox,
  ) {
    const gone = (): Failure => new Failure("gone", "sandbox.gone", `sandbox ${id} was destroyed`);
    this.#handle = new Handle(() => resource, gone);
    this.commands = new Commands(this.#handle);
    this.pty = new Terminals(this.#handle);
    this.files = new Files(this.#handle);
  }

  /** Creates a sandbox and waits until it runs. */
  static create(options: SandboxOptions = {}): Sandbox {
    return Sandbox.#adopt(host(() => wit.create(toWit(options))));
  }

  /** Starts to create a sandbox, so that several can be on their way at once. */
  static start(options: SandboxOptions = {}): PendingSandbox {
    const pending = new Handle(() => wit.startCreate(toWit(options)));
    return {
      finish() {
        try {
          return Sandbox.#adopt(pending.use((it) => it.finish()));
        } finally {
          pending.release();
        }
      },
      [Symbol.dispose]: () => pending.release(),
      [subscribe]: () => pending.ifOpen((it) => it.subscribe()),
    };
  }

  /** Finds one of this instance's sandboxes. Any other id is `not-found`. */
  static open(id: string): Sandbox {
    return Sandbox.#adopt(host(() => wit.open(id)));
  }

  /** This instance's live sandboxes that carry all of `labels`, oldest first. */
  static list(labels: Record<string, string> = {}): SandboxInfo[] {
    return host(() => wit.listSandboxes(Object.entries(labels))).map(toInfo);
  }

  static #adopt(resource: wit.Sandbox): Sandbox {
    const id = resource.id();
    const known = Sandbox.#known.get(id);
    if (known) resource[Symbol.dispose]();
    const sandbox = known ?? new Sandbox(id, resource);
    Sandbox.#known.set(id, sandbox);
    return sandbox;
  }

  /** Asks the provider about it. */
  info(): SandboxInfo {
    return toInfo(this.#handle.use((it) => it.info()));
  }

  /** Makes it end this long from now, within `sandboxes.max-lifetime` of its creation. */
  setLifetime(seconds: number): void {
    this.#handle.use((it) => it.setLifetimeSeconds(duration("seconds", seconds)));
  }

  /** Ends it, with its processes and files. Succeeds if it has already ended. */
  destroy(): void {
    this.#handle.ifOpen((it) => it.destroy());
    this.#handle.release();
    Sandbox.#known.delete(this.id);
  }

  [Symbol.dispose](): void {
    this.destroy();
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

function toWit(options: SandboxOptions): wit.SandboxOptions {
  const {
    template,
    env = {},
    labels = {},
    lifetimeSeconds,
    cpus,
    memoryMib,
    diskMib,
    ...unknown
  } = options;
  refuseUnknown(unknown);
  return configured(new wit.SandboxOptions(), (it) => {
    if (template !== undefined) it.setTemplate(template);
    for (const [name, value] of Object.entries(env)) it.setEnv(name, value);
    for (const [name, value] of Object.entries(labels)) it.setLabel(name, value);
    if (lifetimeSeconds !== undefined)
      it.setLifetimeSeconds(duration("lifetimeSeconds", lifetimeSeconds));
    if (cpus !== undefined) it.setCpus(whole("cpus", cpus));
    if (memoryMib !== undefined) it.setMemoryMib(whole("memoryMib", memoryMib));
    if (diskMib !== undefined) it.setDiskMib(whole("diskMib", diskMib));
  });
}

function toInfo(resource: wit.SandboxInfo): SandboxInfo {
  using info = resource;
  return {
    id: info.id(),
    template: info.template(),
    state: info.state(),
    labels: Object.fromEntries(info.labels()),
    createdAt: new Date(Number(info.createdAtMillis())),
    expiresAt: new Date(Number(info.expiresAtMillis())),
    cpus: info.cpus(),
    memoryMib: info.memoryMib(),
    diskMib: info.diskMib(),
  };
}

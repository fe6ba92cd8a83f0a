import { fileURLToPath } from "node:url";

import { refuseOthers, requireOptions } from "./errors.js";
import { answer, type AuditEvent } from "./hooks.js";
import type { Instance } from "./instance.js";
import type { Event, Handle } from "./native.js";
import { Plugin, type Facts } from "./plugin.js";
import { make, request } from "./request.js";
import {
  Sandbox,
  SANDBOX_OPTIONS,
  type OpenOptions,
  type SandboxInfo,
  type SandboxOptions,
  type Snapshot,
} from "./sandbox.js";
import { copyOf, known, Target, type Abortable } from "./target.js";
import { splitOptions, type ToolboxOptions } from "./toolbox.js";

interface SelfHosted {
  maxProcesses?: number;
  proxy?: string;
  noProxy?: string;
}

interface Remote {
  apiKey?: string;
  apiUrl?: string;
  proxy?: string;
  requestTimeoutMs?: number;
  retries?: number;
}

/** Who runs the sandboxes. A setting that is left out comes from the vendor's usual variable. */
export type Provider =
  | ({ name: "local"; readOnly?: string[] } & SelfHosted)
  | ({ name: "docker"; host?: string; image?: string; runtime?: string } & SelfHosted)
  | ({ name: "e2b"; domain?: string; sandboxUrl?: string } & Remote)
  | ({ name: "daytona" } & Remote);

export interface HostOptions {
  /** Default: `local`. */
  provider?: Provider | Provider["name"];
  /** Holds the compile cache and the state. Default: `SANDPLUG_HOME`. */
  home?: string;
  /** A file to append to, or a function that each action waits for, and that may throw to refuse. */
  audit?: string | ((event: AuditEvent) => unknown);
  /** For all instances together. */
  maxLiveSandboxes?: number;
  maxCreatesPerMinute?: number;
  /** In bytes. */
  maxPluginSize?: number;
}

export interface BuildOptions extends Abortable {
  /** The folder that `COPY` reads. */
  context?: string;
  /** Network rules for its steps. Default: no network. */
  allow?: readonly string[];
  onLog?: (text: string) => unknown;
}

/** Loads plugins, and gives their instances a provider. Make one, and share it. */
export class Host {
  /** The provider's name. */
  readonly provider: string;
  readonly #features: string[];
  readonly #handle: Handle;
  readonly #provider: Target;
  #toolbox?: Plugin;

  constructor(options: HostOptions = {}) {
    requireOptions(options, '{ provider: "local" }');
    const { provider = "local", audit, ...settings } = options;
    const { home, maxLiveSandboxes, maxCreatesPerMinute, maxPluginSize, ...rest } = settings;
    refuseOthers(rest);
    const host = {
      home,
      maxLiveSandboxes,
      maxCreatesPerMinute,
      maxPluginSize,
      provider: typeof provider === "string" ? { name: provider } : provider,
      audit:
        typeof audit === "function" ? "listener" : audit === undefined ? null : { file: audit },
    };
    const [facts, handle] = make<{ provider: string; features: string[] }>(
      { host },
      recorder(audit),
    );
    this.provider = facts.provider;
    this.#features = facts.features;
    this.#handle = handle;
    this.#provider = new Target(this.#handle, (provider) => ({ provider }));
  }

  /** Starts the toolbox that this package carries, by default under its own policy. */
  async toolbox(options: ToolboxOptions = {}): Promise<Instance> {
    const [policy, start] = splitOptions(options);
    if (!this.#toolbox) {
      const [facts, handle] = await request<Facts>("loadToolbox", [this.#handle]);
      this.#toolbox = new Plugin(facts, handle);
    }
    return this.#toolbox.start(policy, start);
  }

  /** Loads a component or an `oci://` reference. It is compiled once, and then cached. */
  async load(plugin: string | URL | Uint8Array): Promise<Plugin> {
    const content = plugin instanceof Uint8Array ? copyOf(plugin) : undefined;
    const body =
      plugin instanceof Uint8Array
        ? "loadBytes"
        : { loadFile: isFileUrl(plugin) ? fileURLToPath(plugin) : plugin };
    const [facts, handle] = await request<Facts>(body, [this.#handle], {}, undefined, { content });
    return new Plugin(facts, handle);
  }

  /** Whether the provider has a feature, by its name in the manual's table of providers. */
  supports(feature: string): boolean {
    return this.#features.includes(feature);
  }

  /** Creates a sandbox of your own, to work in or to lend to a plugin. */
  async createSandbox(options: SandboxOptions & Abortable = {}): Promise<Sandbox> {
    const createSandbox = known(options, ...SANDBOX_OPTIONS);
    return new Sandbox(await this.#provider.send({ createSandbox }, options));
  }

  /** Finds a sandbox by its id, also one that another program created. */
  async openSandbox(id: string, options: OpenOptions = {}): Promise<Sandbox> {
    const openSandbox = { id, ...known(options, "keepAlive", "lifetimeMs") };
    return new Sandbox(await this.#provider.send({ openSandbox }, options));
  }

  /** Finds the sandbox that was created with this key. */
  async findSandbox(key: string, options: OpenOptions = {}): Promise<Sandbox | undefined> {
    const findSandbox = { key, ...known(options, "keepAlive", "lifetimeMs") };
    const found = await this.#provider.send<string>({ findSandbox }, options);
    return found[1] ? new Sandbox(found) : undefined;
  }

  /** Those that have all of the labels. */
  async listSandboxes(
    options: Abortable & { labels?: Record<string, string> } = {},
  ): Promise<SandboxInfo[]> {
    return this.#provider.ask("listSandboxes", {}, options, "labels");
  }

  async listSnapshots(options: Abortable & { prefix?: string } = {}): Promise<Snapshot[]> {
    return this.#provider.ask("listSnapshots", {}, options, "prefix");
  }

  async deleteSnapshot(id: string, options: Abortable = {}): Promise<void> {
    await this.#provider.ask("deleteSnapshot", { id }, options);
  }

  /** Builds a template from the text of a Dockerfile. */
  async buildTemplate(name: string, dockerfile: string, options: BuildOptions = {}): Promise<void> {
    const { onLog, ...rest } = known(options, "context", "allow", "onLog");
    const output = { stdout: (data: Buffer) => onLog?.(data.toString()) };
    const buildTemplate = { name, dockerfile, ...rest };
    await this.#provider.send({ buildTemplate }, options, { output });
  }

  async deleteTemplate(name: string, options: Abortable = {}): Promise<void> {
    await this.#provider.ask("deleteTemplate", { name }, options);
  }
}

const isFileUrl = (source: string | URL): boolean =>
  source instanceof URL && source.protocol === "file:";

function recorder(audit: HostOptions["audit"]): (event: Event) => void {
  return ([, json, question]) =>
    void answer(question, async () => {
      if (typeof audit === "function") await audit(JSON.parse(json) as AuditEvent);
    });
}

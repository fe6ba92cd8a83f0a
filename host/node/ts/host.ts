import { fileURLToPath } from "node:url";

import { refuseOthers, requireOptions } from "./errors.js";
import { answer, type AuditEvent } from "./hooks.js";
import type { Event, Handle } from "./native.js";
import { Plugin, type Facts } from "./plugin.js";
import { make, request } from "./request.js";
import { Sandbox, type SandboxOptions } from "./sandbox.js";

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

/** Loads plugins, and gives their instances a provider. Make one, and share it. */
export class Host {
  /** The provider's name. */
  readonly provider: string;
  readonly #handle: Handle;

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
    [this.provider, this.#handle] = make<string>({ host }, recorder(audit));
  }

  /** Loads a component or an `oci://` reference. It is compiled once, and then cached. */
  async load(plugin: string | URL | Uint8Array): Promise<Plugin> {
    const body =
      plugin instanceof Uint8Array
        ? { loadBytes: Buffer.from(plugin).toString("base64") }
        : { loadFile: isFileUrl(plugin) ? fileURLToPath(plugin) : plugin };
    return new Plugin(...(await request<Facts>(body, [this.#handle])));
  }

  /** Creates a sandbox of your own, with no network, to lend to a plugin. */
  async createSandbox(options: SandboxOptions = {}): Promise<Sandbox> {
    return new Sandbox(...(await request<string>({ createSandbox: options }, [this.#handle])));
  }

  /** Finds a sandbox, also one that another program created. */
  async openSandbox(id: string): Promise<Sandbox> {
    return new Sandbox(...(await request<string>({ openSandbox: id }, [this.#handle])));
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

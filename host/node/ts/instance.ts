import { refuseOthers, requireOptions } from "./errors.js";
import type { Hooks, Report } from "./hooks.js";
import type { Handle } from "./native.js";
import type { Plugin } from "./plugin.js";
import { request } from "./request.js";

export interface CallOptions {
  /** Cancels the call: its commands are killed, and the sandboxes stay. */
  signal?: AbortSignal;
  /** Takes the place of the instance's own. */
  onReport?: (report: Report) => void;
}

/**
 * A plugin with one policy, its state and its sandboxes. Calls take turns.
 *
 * Close it to destroy its sandboxes. That also happens when it is collected, and at exit.
 */
export class Instance {
  readonly plugin: Plugin;
  readonly #handle: Handle;
  readonly #hooks: Hooks;

  /** @internal */
  constructor(plugin: Plugin, handle: Handle, hooks: Hooks) {
    this.plugin = plugin;
    this.#handle = handle;
    this.#hooks = hooks;
  }

  /** Runs a tool, and gives its JSON result. After any error it takes further calls. */
  async call<T = unknown>(
    tool: string,
    input: unknown = {},
    options: CallOptions = {},
  ): Promise<T> {
    requireOptions(options, "{ signal }");
    const { signal, onReport, ...rest } = options;
    refuseOthers(rest);
    const hooks = onReport ? { ...this.#hooks, onReport } : this.#hooks;
    const [result] = await request<T>({ call: [tool, input] }, [this.#handle], hooks, signal);
    return result;
  }

  /** Cancels its calls, and waits until its sandboxes are destroyed. */
  async close(): Promise<void> {
    await request("close", [this.#handle]);
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}

import * as wit from "sandplug:host/ports@0.1.1";

import type { Handle } from "./handle.ts";
import { MAX_U16, whole } from "./options.ts";
import { waitMillis, type WaitOptions } from "./waiting.ts";

/** The way to a port. */
export interface PortUrl {
  /** The scheme, host and port, with no slash at the end. */
  url: string;
  /** What every request must carry. For a private port, they hold its token. */
  headers: Record<string, string>;
}

/** A sandbox's TCP ports. Needs `ports`. */
export class Ports {
  readonly #sandbox: Handle<wit.Sandbox>;

  /** @internal */
  constructor(sandbox: Handle<wit.Sandbox>) {
    this.#sandbox = sandbox;
  }

  /** Those that its programs listen on, in order. */
  list(): number[] {
    return [...this.#sandbox.use((it) => wit.listPorts(it))];
  }

  /** Waits until a program listens on `port`. Returns false after the timeout. */
  wait(port: number, options: WaitOptions = {}): boolean {
    return this.#sandbox.use((it) =>
      wit.waitForPort(it, whole("port", port, MAX_U16), waitMillis(options)),
    );
  }

  /** Where HTTP and WebSocket requests reach a port, whether or not it listens yet. */
  url(port: number): PortUrl {
    const { url, headers } = this.#sandbox.use((it) => wit.urlOf(it, whole("port", port, MAX_U16)));
    return { url, headers: Object.fromEntries(headers) };
  }
}

import * as wit from "sandplug:host/services@0.1.1";

import type { Handle } from "./handle.ts";
import { MAX_U16, array, duration, whole } from "./options.ts";
import type { PortUrl } from "./ports.ts";

/** What only some vendors' sandboxes can do. Each returns the vendor's own JSON. */
export class Services {
  readonly #sandbox: Handle<wit.Sandbox>;

  constructor(sandbox: Handle<wit.Sandbox>) {
    this.#sandbox = sandbox;
  }

  #ask(call: (sandbox: wit.Sandbox) => string): unknown {
    return JSON.parse(this.#sandbox.use(call));
  }

  /** Its MCP endpoint. With `servers`, in the vendor's terms, it first starts a gateway to those. */
  mcp(servers?: object): PortUrl {
    const { url, headers } = this.#sandbox.use((it) =>
      wit.mcp(it, servers && JSON.stringify(servers)),
    );
    return { url, headers: Object.fromEntries(headers) };
  }

  /** Docker's state, once it has started or after the wait. */
  dockerStatus(waitMs = 0): unknown {
    return this.#ask((it) => wit.dockerStatus(it, duration("waitMs", waitMs)));
  }

  /** Fetches what others have written to a mounted volume. Repeat a `pending` pull with its id. */
  pullVolume(volume: string, requestId: string, waitMs = 0): unknown {
    return this.#ask((it) => wit.pullVolume(it, volume, requestId, duration("waitMs", waitMs)));
  }

  /** The variables that the provider's agent gives each command. */
  listVariables(): unknown {
    return this.#ask((it) => wit.listVariables(it));
  }

  /** What the sandbox uses now, by the provider's agent. */
  measure(): unknown {
    return this.#ask((it) => wit.measure(it));
  }

  /** Joins files into one, and removes them. */
  concatenate(sources: readonly string[], destination: string): unknown {
    return this.#ask((it) => wit.concatenate(it, array("sources", sources), destination));
  }

  /** The platform secrets that it has, without their values. */
  listAttachedSecrets(): unknown {
    return this.#ask((it) => wit.listAttachedSecrets(it));
  }

  /** Replaces its platform secrets. Each gets a variable of its own name. */
  attachSecrets(names: readonly string[]): unknown {
    return this.#ask((it) => wit.attachSecrets(it, array("names", names)));
  }

  /** The ports that have been given URLs. Needs `ports`. */
  listExposedPorts(): unknown {
    return this.#ask((it) => wit.listExposedPorts(it));
  }

  /** Takes a port's URL away, until it is asked for again. Needs `ports`. */
  unexposePort(port: number): unknown {
    return this.#ask((it) => wit.unexposePort(it, whole("port", port, MAX_U16)));
  }

  /** The state of each process that makes up the desktop. */
  listDesktopHelpers(): unknown {
    return this.#ask((it) => wit.listDesktopHelpers(it));
  }

  /** Restarts one of the desktop's processes. */
  restartDesktopHelper(name: string): unknown {
    return this.#ask((it) => wit.restartDesktopHelper(it, name));
  }

  /** The standard output of one of the desktop's processes, or its errors. */
  readDesktopHelperLog(name: string, stderr = false): unknown {
    return this.#ask((it) => wit.readDesktopHelperLog(it, name, stderr));
  }

  /** The accessibility tree of `focused`, `all`, or with `pid` of that process. */
  readNodeTree(scope: string, pid?: number, maxDepth?: number): unknown {
    return this.#ask((it) =>
      wit.readNodeTree(
        it,
        scope,
        pid && whole("pid", pid),
        maxDepth && whole("maxDepth", maxDepth),
      ),
    );
  }

  /** The accessibility nodes in such a scope that have this role, and this text in their names. */
  findNodes(scope: string, pid?: number, role?: string, name?: string): unknown {
    return this.#ask((it) => wit.findNodes(it, scope, pid && whole("pid", pid), role, name));
  }

  /** Gives an accessibility node the focus. */
  focusNode(id: string): unknown {
    return this.#ask((it) => wit.focusNode(it, id));
  }

  /** Does one of a node's actions, or its first. */
  invokeNode(id: string, action?: string): unknown {
    return this.#ask((it) => wit.invokeNode(it, id, action));
  }

  /** Replaces the text of a node. */
  setNodeValue(id: string, value: string): unknown {
    return this.#ask((it) => wit.setNodeValue(it, id, value));
  }

  /** Starts to record the screen. */
  startRecording(label?: string): unknown {
    return this.#ask((it) => wit.startRecording(it, label));
  }

  /** Ends a recording. Its `filePath` is then a file of the sandbox. */
  stopRecording(id: string): unknown {
    return this.#ask((it) => wit.stopRecording(it, id));
  }

  /** All recordings. */
  listRecordings(): unknown {
    return this.#ask((it) => wit.listRecordings(it));
  }

  /** One recording. */
  getRecording(id: string): unknown {
    return this.#ask((it) => wit.getRecording(it, id));
  }

  /** Deletes a recording and its file. */
  deleteRecording(id: string): unknown {
    return this.#ask((it) => wit.deleteRecording(it, id));
  }
}

import type { Handle } from "./native.js";
import { make } from "./request.js";

/** What an instance is granted. An unknown key is a `UsageError`. */
export class Policy {
  /** @internal */
  readonly handle: Handle;

  private constructor(request: object) {
    [, this.handle] = make(request);
  }

  /** TOML text, or the same tables as an object. */
  static from(policy: string | Record<string, unknown>): Policy {
    return new Policy(
      typeof policy === "string" ? { policyText: policy } : { policyTable: policy },
    );
  }

  /** @internal */
  static ofToolbox(changes: object): Policy {
    return new Policy({ toolboxPolicy: changes });
  }

  /** Reads a TOML file. */
  static fromFile(path: string): Policy {
    return new Policy({ policyFile: path });
  }
}

import * as wit from "sandplug:host/network@0.1.1";

import type { Handle } from "./handle.ts";
import { array, refuseUnknown } from "./options.ts";

/**
 * A sandbox may reach what `allow` matches and `deny` does not.
 *
 * A rule is `*`, a name, `*.name`, an address or a CIDR range, each with an optional `:port`.
 */
export interface NetworkRules {
  /** Each must lie within `sandboxes.network`. */
  allow: readonly string[];
  /** `sandboxes.network-deny` is always added. */
  deny?: readonly string[] | undefined;
}

/** Something that a sandbox tried to reach, and why it may not. */
export type Refusal = wit.Refusal;

/** A sandbox's rules, which always stay inside the policy. */
export class Network {
  readonly #sandbox: Handle<wit.Sandbox>;

  /** @internal */
  constructor(sandbox: Handle<wit.Sandbox>) {
    this.#sandbox = sandbox;
  }

  /** The rules in force, or rules that permit the same. */
  get(): { allow: string[]; deny: string[] } {
    return this.#sandbox.use((it) => wit.getRules(it));
  }

  /** Replaces all rules, and returns once new connections are held to them. */
  set(rules: NetworkRules): void {
    this.#sandbox.use((it) => wit.setRules(it, toRules(rules)));
  }

  /** Goes back to the policy's rules. */
  reset(): void {
    this.#sandbox.use((it) => wit.setRules(it, undefined));
  }

  /** What was refused since this tool call began, newest first. Needs the feature `network.log`. */
  refusals(): Refusal[] {
    return this.#sandbox.use((it) => wit.listRefusals(it));
  }
}

export function toRules({ allow, deny = [], ...unknown }: NetworkRules): wit.NetworkRules {
  refuseUnknown(unknown);
  return { allow: array("allow", allow), deny: array("deny", deny) };
}

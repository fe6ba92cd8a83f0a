import { requireOptions } from "./errors.js";
import type { StartOptions } from "./plugin.js";
import { Policy } from "./policy.js";

/** What `start` takes, and what can be changed in the toolbox's own policy. */
export interface ToolboxOptions extends StartOptions {
  /** In place of its own, and of `image`, `allow` and `deny`. */
  policy?: Policy;
  /** What its sandboxes start from, such as `python:3.13`. Default: the template `base`. */
  image?: string;
  /** What they may reach, such as `pypi.org`. Default: nothing. */
  allow?: readonly string[];
  /** The exceptions to `allow`. */
  deny?: readonly string[];
}

/** @internal */
export function splitOptions(options: ToolboxOptions): [Policy, StartOptions] {
  if (options instanceof Policy) throw new TypeError("give the policy as { policy }");
  requireOptions(options, '{ image: "python:3.13" }');
  const { policy, image, allow, deny, name = "toolbox", ...start } = options;
  if (policy !== undefined && (image ?? allow ?? deny) !== undefined) {
    throw new TypeError("give either a policy, or `image`, `allow` and `deny`");
  }
  return [policy ?? Policy.ofToolbox({ image, allow, deny }), { name, ...start }];
}

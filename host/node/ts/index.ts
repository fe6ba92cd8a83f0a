/**
 * Run WebAssembly agent tools that drive Linux sandboxes, within a policy.
 *
 * ```ts
 * const plugin = await new Host().load("toolbox.wasm");
 * await using instance = await plugin.start(Policy.fromFile("policy.toml"));
 * console.log(await instance.call("exec", { command: "uname -a" }));
 * ```
 *
 * @module
 */

export { anthropicTools, openaiTools } from "./definitions.js";
export {
  CancelledError,
  DeadlineError,
  DeniedError,
  InputError,
  ProviderError,
  SandplugError,
  ToolError,
  TrapError,
  UsageError,
  type Kind,
} from "./errors.js";
export type { Action, AuditEvent, HostFunction, Report } from "./hooks.js";
export { Host, type HostOptions, type Provider } from "./host.js";
export type { CallOptions, Instance } from "./instance.js";
export type { Annotations, Plugin, StartOptions, Tool } from "./plugin.js";
export { Policy } from "./policy.js";
export type { CommandResult, Sandbox, SandboxOptions } from "./sandbox.js";

/**
 * Run WebAssembly agent tools that drive Linux sandboxes, within a policy.
 *
 * ```ts
 * await using box = await new Host().toolbox();
 * console.log(await box.call("exec", { command: "uname -a" }));
 * ```
 *
 * @module
 */

export type { CellOptions, Execution } from "./cells.js";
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
export type { Entry, FileOptions, TextMatch, Change, Copied } from "./files.js";
export type { Commit, FileChange, Git, GitStatus, TransferOptions } from "./git.js";
export { Host, type BuildOptions, type HostOptions, type Provider } from "./host.js";
export type { CallOptions, Instance } from "./instance.js";
export type { Annotations, Plugin, StartOptions, Tool } from "./plugin.js";
export { Policy } from "./policy.js";
export type {
  CommandOptions,
  CommandResult,
  Output,
  Process,
  ProcessInfo,
  RunOptions,
  SpawnOptions,
  TerminalOptions,
} from "./process.js";
export type {
  NetworkRules,
  OpenOptions,
  Sandbox,
  SandboxInfo,
  SandboxOptions,
  Snapshot,
} from "./sandbox.js";
export type { Reader, Writer } from "./streams.js";
export type { Abortable, Content } from "./target.js";
export type { ToolboxOptions } from "./toolbox.js";

/**
 * Write Sandplug plugins in TypeScript or JavaScript.
 *
 * Every call blocks; {@link waitAny} keeps several things in flight.
 *
 * @packageDocumentation
 */

import "./globals.ts";
import "./fetch.ts";

export * as z from "zod";

export type { BuildLog, BuildLogPart } from "./build-log.ts";
export type { Data } from "./bytes.ts";
export type { Claim } from "./claim.ts";
export type {
  CommandOptions,
  Commands,
  RunOptions,
  StartOptions,
  TerminalOptions,
  Terminals,
} from "./commands.ts";
export { Failure, type FailureKind } from "./failure.ts";
export type { Entry, Files, NewFile, TextMatch } from "./files.ts";
export {
  Folder,
  type Copied,
  type CopiedRepository,
  type CopyOptions,
  type RepositoryOptions,
} from "./folder.ts";
export { functions } from "./functions.ts";
export type { Commit, ConfigScope, FileStatus, Git, GitStatus, TransferOptions } from "./git.ts";
export type {
  Cell,
  CellEnd,
  CellEvent,
  CellOptions,
  CellResult,
  CodeContext,
  Execution,
  Interpreter,
} from "./interpreter.ts";
export type { Network, NetworkRules, Refusal } from "./network.ts";
export type { ExitStatus, Output } from "./output.ts";
export {
  plugin,
  settings,
  tool,
  type Annotations,
  type Capability,
  type Plugin,
  type Tool,
} from "./plugin.ts";
export type { PortUrl, Ports } from "./ports.ts";
export type { Process, ProcessEvent, ProcessInfo, Signal } from "./process.ts";
export { log, progress, stderr, stdout, type Level } from "./reporting.ts";
export { Sandbox, provider, supports, type PendingSandbox } from "./sandbox.ts";
export type { Schema } from "./schema.ts";
export type { Filter, Page, Query, SandboxInfo } from "./search.ts";
export type { Session, SessionOptions, Sessions } from "./sessions.ts";
export type { Expiry, SandboxOptions, Timers } from "./settings.ts";
export type { AccessToken, ShareOptions, Sharing, SignedUrl, TokenOptions } from "./sharing.ts";
export { snapshots, type ForkOptions, type SnapshotOptions } from "./snapshots.ts";
export { state } from "./state.ts";
export type { Change, Reader, Watcher, Writer } from "./streams.ts";
export type { LogEntry, LogOptions, Metrics } from "./telemetry.ts";
export { Volume, type VolumeOptions } from "./volume.ts";
export { waitAny, type Waitable, type WaitOptions } from "./waiting.ts";
export { account } from "./account.ts";
export type { Desktop, DesktopWindow, Point } from "./desktop.ts";
export type { Completion, Definition, LanguageServer } from "./language-server.ts";
export type { Services } from "./services.ts";
export { Recipe, templates, type BuildOptions } from "./templates.ts";

/**
 * Write Sandplug plugins in TypeScript or JavaScript.
 *
 * Every call blocks; {@link waitAny} keeps several things in flight.
 *
 * @packageDocumentation
 */

import "./globals.ts";

export * as z from "zod";

export type {
  CommandOptions,
  Commands,
  StartOptions,
  TerminalOptions,
  Terminals,
} from "./commands.ts";
export { Failure, type FailureKind } from "./failure.ts";
export type { Entry, Files, NewFile } from "./files.ts";
export { Folder, type Copied, type CopyOptions } from "./folder.ts";
export type { ExitStatus, Output } from "./output.ts";
export { plugin, tool, type Capability, type Plugin, type Tool } from "./plugin.ts";
export type { Process, ProcessEvent, ProcessInfo, Signal } from "./process.ts";
export { log, progress, stderr, stdout, type Level } from "./reporting.ts";
export { Sandbox, provider, supports } from "./sandbox.ts";
export type { PendingSandbox, SandboxInfo, SandboxOptions } from "./sandbox.ts";
export type { Schema } from "./schema.ts";
export type { Change, Reader, Watcher, Writer } from "./streams.ts";
export type { Data } from "./bytes.ts";
export { waitAny, type Waitable, type WaitOptions } from "./waiting.ts";

// The embedder's own code, and what it is given.

import { encode } from "./errors.js";
import type { Handle } from "./native.js";

/** Something that a plugin said during a call. */
export type Report =
  | { type: "log"; level: "debug" | "info" | "warn" | "error"; message: string }
  | { type: "progress"; message: string; done: number | null; total: number | null }
  | { type: "stdout" | "stderr"; data: Uint8Array };

/** Something that the policy has allowed, and that has not happened yet. */
export interface Action {
  /** As in the audit trail, such as `processes.start`. */
  name: string;
  sandbox: string | null;
  /** The path, command, URL or name. */
  target: string;
  arguments: unknown;
}

/** A decision or its outcome, as a line of the audit file has it. */
export interface AuditEvent {
  version: number;
  time: string;
  plugin: string;
  tenant: string;
  instance: string;
  action: string;
  sandbox?: string;
  target: string;
  /** The code of the denial. */
  denied: string | null;
  /** For a sandbox's connections, how many there were. */
  count?: number;
  /** For an allowed decision, a number that is unique within the instance. */
  id?: number;
  /** For an outcome, whose action is `action.ended`, the `id` of its decision. */
  decision_id?: number;
  outcome?: "ok" | "failed" | "exited" | "unknown";
  duration_ms?: number;
  /** The code of the error that it failed with, or that left its outcome unknown. */
  error?: string;
  exit_code?: number;
  /** The Linux number of the signal that killed the command. */
  signal?: number;
  timed_out?: boolean;
}

/** With JSON in and out. The signal aborts when the call has ended. */
export type HostFunction = (input: unknown, signal: AbortSignal) => unknown;

export interface Hooks {
  /** An exception reaches the plugin as a failure. */
  functions?: Record<string, HostFunction>;
  /** Sees each action that the policy allows. Only `true` allows it; a string says why not. */
  approve?: (action: Action, signal: AbortSignal) => boolean | string | Promise<boolean | string>;
  onReport?: (report: Report) => void;
}

/** @internal */
export function decodeReport(json: string, data?: Buffer): Report {
  return { ...(JSON.parse(json) as Report), ...(data && { data }) };
}

/** @internal */
export function consult(hooks: Hooks, kind: string, json: string, signal: AbortSignal): unknown {
  if (kind === "approve") return hooks.approve?.(JSON.parse(json) as Action, signal);
  const [name, input] = JSON.parse(json) as [string, unknown];
  return hooks.functions?.[name]?.(input, signal);
}

/** @internal */
export async function answer(question: Handle, hook: () => unknown): Promise<void> {
  try {
    question.answer(JSON.stringify({ ok: (await hook()) ?? null }));
  } catch (error) {
    question.answer(JSON.stringify({ error: encode(error) }));
  }
}

import * as wit from "sandplug:host/telemetry@0.1.1";

import { CHUNK_BYTES } from "./bytes.ts";
import { invalid, refuseUnknown, whole } from "./options.ts";

/** One sample of what a sandbox uses. What the provider does not measure is `undefined`. */
export interface Metrics {
  /** When it was taken. */
  takenAt: Date;
  /** How busy its processors are together, from 0 to 1. */
  cpuLoad: number | undefined;
  /** The memory in use. */
  memoryUsedBytes: number | undefined;
  /** The memory that it has. */
  memoryTotalBytes: number | undefined;
  /** The disk in use. */
  diskUsedBytes: number | undefined;
  /** The disk that it has. */
  diskTotalBytes: number | undefined;
}

/** One line of the provider's log about a sandbox. */
export interface LogEntry extends Omit<wit.LogEntry, "writtenAtMillis"> {
  /** When it was written. */
  writtenAt: Date;
}

/** Which entries to read. */
export interface LogOptions {
  /** Default: from the start. */
  since?: Date | undefined;
  /** Default and ceiling: 1,000. */
  limit?: number | undefined;
}

export function latestMetrics(sandbox: wit.Sandbox): Metrics | undefined {
  using sample = wit.latestMetrics(sandbox);
  if (!sample) return undefined;
  const size = (bytes?: bigint): number | undefined =>
    bytes === undefined ? bytes : Number(bytes);
  return {
    takenAt: new Date(Number(sample.takenAtMillis())),
    cpuLoad: sample.cpuLoad(),
    memoryUsedBytes: size(sample.memoryUsedBytes()),
    memoryTotalBytes: size(sample.memoryTotalBytes()),
    diskUsedBytes: size(sample.diskUsedBytes()),
    diskTotalBytes: size(sample.diskTotalBytes()),
  };
}

export function readLogs(sandbox: wit.Sandbox, options: LogOptions): LogEntry[] {
  const { since = new Date(0), limit = 1000, ...unknown } = options;
  refuseUnknown(unknown);
  const millis = Math.max(Number(since), 0);
  if (!Number.isInteger(millis)) throw invalid("`since` must be a valid date");
  const entries = wit.readLogs(sandbox, BigInt(millis), whole("limit", limit));
  return entries.map(({ writtenAtMillis, ...entry }) => ({
    ...entry,
    writtenAt: new Date(Number(writtenAtMillis)),
  }));
}

export function readEntrypointLog(
  sandbox: wit.Sandbox,
  { maxBytes = CHUNK_BYTES, ...unknown }: { maxBytes?: number },
): Uint8Array {
  refuseUnknown(unknown);
  return wit.readEntrypointLog(sandbox, whole("maxBytes", maxBytes));
}

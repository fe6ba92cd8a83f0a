import * as wit from "sandplug:host/reporting@0.1.1";
import { getStderr } from "wasi:cli/stderr@0.2.0";
import { getStdout } from "wasi:cli/stdout@0.2.0";

import { chunksOf, type Data } from "./bytes.ts";
import { refuseUnknown } from "./options.ts";

/** The most that WASI takes in one blocking write. */
const WRITE_BYTES = 4096;

/** How much a log message matters. */
export type Level = wit.Level;

/** Logs one message for the embedder. */
export function log(level: Level, message: string): void {
  wit.log(level, message);
}

/** Reports what the tool is doing and, if known, how much of how much is done. */
export function progress(
  message: string,
  { done, total, ...unknown }: { done?: number; total?: number } = {},
): void {
  refuseUnknown(unknown);
  wit.progress(message, done, total);
}

function printer(open: typeof getStdout): { write(data: Data): void } {
  return {
    write(data) {
      using stream = open();
      for (const chunk of chunksOf(data, WRITE_BYTES)) stream.blockingWriteAndFlush(chunk);
    },
  };
}

/** The plugin's standard output, for bytes or part of a line. `console.log` goes there too. */
export const stdout = printer(getStdout);

/** The plugin's standard error. `console.error` goes there too. */
export const stderr = printer(getStderr);

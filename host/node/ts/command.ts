#!/usr/bin/env node
// The `sandplug` command, which the native module holds. It takes this process over, and ends it.

import { createRequire } from "node:module";
import { fileURLToPath } from "node:url";

const native = createRequire(import.meta.url)("../sandplug.node") as {
  runCommand(args: string[], ownCommand: string[]): never;
};

// The command's handlers would also call Node's, which end the process before it has cleaned up.
// Removing a signal's last listener removes Node's handler.
for (const signal of ["SIGINT", "SIGTERM"]) {
  process.on(signal, () => undefined).removeAllListeners(signal);
}

// What a JIT reserves could count against the compiler's limit on memory.
const ownCommand = [process.execPath, "--jitless", fileURLToPath(import.meta.url)];
native.runCommand(process.argv.slice(2), ownCommand);

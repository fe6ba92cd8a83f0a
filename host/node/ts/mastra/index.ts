// `sandplug/mastra`, which needs the `@mastra/core` package.

import { UsageError } from "../errors.js";
import type * as backend from "./sandbox.js";

// A static import would fail before any of our code could say what to install.
await import("@mastra/core/workspace").catch((error: NodeJS.ErrnoException) => {
  if (error.code !== "ERR_MODULE_NOT_FOUND") throw error;
  const message = "`sandplug/mastra` needs Mastra; run `npm install @mastra/core`";
  const missing = new UsageError(message, { kind: "not-found", code: "package.missing" });
  throw Object.assign(missing, { cause: error });
});

export const { SandplugSandbox } = await import("./sandbox.js");
export type SandplugSandbox = backend.SandplugSandbox;
export type { SandplugSandboxOptions } from "./sandbox.js";

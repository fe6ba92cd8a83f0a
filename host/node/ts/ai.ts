// `sandplug/ai`, which needs the `ai` package.

import { dynamicTool, jsonSchema, type ToolSet } from "ai";

import type { Instance } from "./instance.js";

/** For the Vercel AI SDK. The model reads a tool's failure, and an abort cancels the call. */
export function aiTools(instance: Instance): ToolSet {
  const tools = instance.plugin.tools.map(({ name, description, portableInputSchema }) => {
    const tool = dynamicTool({
      description,
      inputSchema: jsonSchema(portableInputSchema),
      execute: (input, { abortSignal }) => instance.call(name, input, { signal: abortSignal }),
    });
    return [name, tool] as const;
  });
  return Object.fromEntries(tools);
}

// A plugin's tools, as the models' own APIs take them.

import type { Plugin } from "./plugin.js";

type Schema = { type: "object" } & Record<string, unknown>;

/** For the `tools` of OpenAI's Chat Completions, and of the endpoints that copy it. */
export function openaiTools(
  plugin: Plugin,
): { type: "function"; function: { name: string; description: string; parameters: Schema } }[] {
  return plugin.tools.map(({ name, description, portableInputSchema }) => ({
    type: "function",
    function: { name, description, parameters: portableInputSchema as Schema },
  }));
}

/** For the `tools` of Anthropic's Messages. */
export function anthropicTools(
  plugin: Plugin,
): { name: string; description: string; input_schema: Schema }[] {
  return plugin.tools.map(({ name, description, portableInputSchema }) => ({
    name,
    description,
    input_schema: portableInputSchema as Schema,
  }));
}

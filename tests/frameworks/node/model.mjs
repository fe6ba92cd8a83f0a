import { MockLanguageModelV3 } from "ai/test";

/** The AI SDK's own fake, which makes these calls and then says "done". */
export function scripted(...calls) {
  const doGenerate = async ({ abortSignal }) => {
    abortSignal?.throwIfAborted();
    const [toolName, input] = calls.shift() ?? [];
    const call = {
      type: "tool-call",
      toolCallId: `${calls.length}`,
      toolName,
      input: JSON.stringify(input),
    };
    return {
      content: [toolName ? call : { type: "text", text: "done" }],
      finishReason: { unified: toolName ? "tool-calls" : "stop" },
      usage: { inputTokens: {}, outputTokens: {} },
      warnings: [],
    };
  };
  return new MockLanguageModelV3({ doGenerate });
}

/** What the model has read of each call. */
export const results = (prompt) =>
  prompt.filter((it) => it.role === "tool").flatMap((it) => it.content.map((part) => part.output));

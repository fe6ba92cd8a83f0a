import assert from "node:assert/strict";
import { after, test } from "node:test";
import { generateText, stepCountIs, ToolLoopAgent } from "ai";
import { anthropicTools, Host, openaiTools, Policy } from "sandplug";
import { aiTools } from "sandplug/ai";

import { abortSleeper } from "./desk.mjs";
import { results, scripted } from "./model.mjs";

const plugin = await new Host().load("toolbox.wasm");
const instance = await plugin.start(Policy.fromFile("toolbox.toml"));
const tools = aiTools(instance);
after(() => instance.close());

test("an agent reads a failure and goes on", async () => {
  const model = scripted(
    ["exec", { command: 7 }],
    ["write_file", { path: "words", text: "one two" }],
    ["exec", { command: "wc -w < words" }],
  );
  const { text } = await new ToolLoopAgent({ model, tools }).generate({
    prompt: "Count the words",
  });

  const { prompt, tools: offered } = model.doGenerateCalls.at(-1);
  assert.deepEqual(offered.find((it) => it.name === "exec").inputSchema.required, ["command"]);
  const [failed, , counted] = results(prompt);
  assert.match(failed.value, /bad input for `exec`/);
  assert.deepEqual([counted.value.stdout, text], ["2\n", "done"]);
});

test("aborting the agent ends its command", async () => {
  await abortSleeper((command, abortSignal) => {
    const model = scripted(["exec", { command }]);
    return generateText({ model, tools, prompt: "Wait", abortSignal, stopWhen: stepCountIs(2) });
  });
});

test("plain definitions keep each schema", () => {
  const { name, description, portableInputSchema: inputSchema } = plugin.tools[0];
  assert.deepEqual(anthropicTools(plugin)[0], { name, description, input_schema: inputSchema });
  assert.deepEqual(openaiTools(plugin)[0], {
    type: "function",
    function: { name, description, parameters: inputSchema },
  });
});

import { Sandbox, plugin, tool, z } from "@sandplug/guest";

const count = tool({
  description: "Counts the words in a text.",
  input: z.object({ text: z.string().describe("The text to count.") }),
  output: z.object({ words: z.int() }),
  run({ text }) {
    using sandbox = Sandbox.create();
    const { stdout } = sandbox.commands.run(["wc", "-w"], { stdin: text });
    return { words: Number(stdout) };
  },
});

export default plugin({ tools: { count }, capabilities: ["sandboxes", "processes"] });

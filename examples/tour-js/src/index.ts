// A file, a command and a terminal, from TypeScript.

import { Sandbox, plugin, tool, z } from "@sandplug/guest";

const tour = tool({
  description: "Measures a text with the sandbox's own tools, and asks a terminal for its size.",
  input: z.object({ text: z.string().describe("Any text.") }),
  output: z.object({
    bytes: z.int().describe("The size of the text, by `wc`."),
    sha256: z.string().describe("Its hash, by `sha256sum`."),
    terminal_size: z.string().describe("Rows and columns, by `stty`."),
  }),
  run({ text }) {
    using sandbox = Sandbox.create();
    sandbox.files.write("text", text);
    using terminal = sandbox.pty.create(["stty", "size"], { rows: 24, cols: 80 });
    return {
      bytes: Number(sandbox.commands.run("wc -c < text").stdout),
      sha256: sandbox.commands.run(["sha256sum", "text"]).stdout.slice(0, 64),
      terminal_size: terminal.finish().stdout.trim(),
    };
  },
});

export default plugin({
  tools: { tour },
  capabilities: ["sandboxes", "processes", "terminals", "files.write"],
});

// The manual's code for plugins. Only type-checked.

import { Sandbox, plugin, state, tool, z } from "@sandplug/guest";

const python = tool({
  description: "Runs a Python program.",
  input: z.object({ code: z.string().describe("The program's source.") }),
  run({ code }) {
    using sandbox = Sandbox.create();
    return sandbox.commands.run(["python3", "-c", code]).stdout;
  },
});

export default plugin({ tools: { python }, capabilities: ["sandboxes", "processes"] });

export function lasting(): void {
  using sandbox = Sandbox.getOrCreate("workspace", { onTimeout: "pause" }, (fresh) => {
    fresh.commands.run(["python3", "-m", "venv", "env"]);
  });
  sandbox.commands.start("python3 -m http.server 8000").detach();
  sandbox.ports.wait(8000, { timeoutMs: 30_000 });
  state.set("url", sandbox.ports.url(8000).url);
}

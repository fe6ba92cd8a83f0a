// Only compiled, against the types of the installed package.

import type { ToolSet } from "ai";
import { Host, Policy, SandplugError } from "sandplug";
import { aiTools } from "sandplug/ai";

const plugin = await new Host({ provider: { name: "e2b", retries: 1 } }).load("toolbox.wasm");
await using instance = await plugin.start(Policy.fromFile("toolbox.toml"), {
  approve: (action) => action.name !== "git.push",
  onReport: (report) => report.type === "log" && console.log(report.level),
});
export const { stdout } = await instance.call<{ stdout: string }>("exec", { command: "ls" });
export const tools: ToolSet = aiTools(instance);
export const code: string = new SandplugError("").code;

// @ts-expect-error There is no such provider.
new Host({ provider: "aws" });

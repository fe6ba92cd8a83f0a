// The manual's code for embedders. Only compiled, against the types of the installed package.

import { type LanguageModel, ToolLoopAgent } from "ai";
import { Host, type Instance, Policy } from "sandplug";
import { aiTools } from "sandplug/ai";

export async function withTheToolbox() {
  const box = await new Host().toolbox();
  console.log(await box.call("exec", { command: "uname -a" }));
  await box.close(); // or `await using`
}

export async function first() {
  const plugin = await new Host().load("toolbox.wasm"); // or new Host({ provider: "e2b" })
  const instance = await plugin.start(Policy.fromFile("policy.toml"));
  console.log(await instance.call("exec", { command: "uname -a" }));
  await instance.close(); // or `await using`
}

export function withTheAiSdk(model: LanguageModel, instance: Instance) {
  const agent = new ToolLoopAgent({ model, tools: aiTools(instance) });
  return agent;
}

export async function withEverything(apiKey: string, key: string, tomlOrObject: string) {
  const host = new Host({ provider: { name: "daytona", apiKey }, audit: "audit.jsonl" });
  await using sandbox = await host.createSandbox();
  await sandbox.write("notes.txt", "yours to edit");
  const plugin = await host.load("toolbox.wasm");
  await using instance = await plugin.start(Policy.from(tomlOrObject), {
    tenant: "acme",
    lend: { workspace: sandbox },
    settings: { "result-size": "16KiB" },
    folders: { repo: "my-project" },
    secrets: { model: key },
    functions: { lookup: async (input) => ({ found: input }) },
    approve: (action) => action.name !== "git.push" || "nobody has reviewed it",
    onReport: console.log, // logs, progress and output
  });
  await instance.call("exec", { command: "cat notes.txt" });
}

export async function ownSandboxes(host: Host) {
  await using sandbox = await host.createSandbox({ image: "python:3.13", keepAlive: true });
  await sandbox.copyIn("my-project", "project", { exclude: [".git"] });
  const { exitCode, stderr } = await sandbox.run(["python3", "-m", "unittest"], {
    cwd: "project",
    timeoutMs: 60_000,
    onStdout: (data) => process.stdout.write(data),
  });
  await using server = await sandbox.spawn("python3 -u -m http.server 8000");
  await sandbox.waitForPort(8000);
  console.log(exitCode, stderr.toString(), await sandbox.portUrl(8000));
  for await (const { stream, data } of server) console.log(stream, data.toString());
}

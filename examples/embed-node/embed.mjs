// Runs a command through the toolbox: `node embed.mjs toolbox.wasm policy.toml`.

import { argv } from "node:process";
import { DeniedError, Host, Policy } from "sandplug";

const plugin = await new Host().load(argv[2]);
const instance = await plugin.start(Policy.fromFile(argv[3]), {
  approve: (action) => (action.target.includes("rm ") ? "nothing may be removed" : true),
});
try {
  const { stdout } = await instance.call("exec", { command: "uname -s" });
  console.log(stdout.trim());
  await instance.call("exec", { command: "rm -r /tmp" });
} catch (error) {
  if (!(error instanceof DeniedError)) throw error;
  console.log(error.code);
} finally {
  await instance.close();
}

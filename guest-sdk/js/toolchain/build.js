// node build.js NAME COMPONENT, in a prepared project: makes its component.

import { writeFile } from "node:fs/promises";
import process from "node:process";
import { fileURLToPath } from "node:url";

import { componentize } from "@bytecodealliance/componentize-js";
import { _addPreopen } from "@bytecodealliance/preview2-shim/filesystem";

import { mendBindings } from "./bindings.js";
import { bundle } from "./bundle.js";

const WIT = fileURLToPath(new URL("../../../bindings/wit", import.meta.url));

/**
 * @param {string} name
 * @param {string} destination
 */
async function build(name, destination) {
  const { source, locate } = await bundle(name);
  // The bindings generator is itself a component, and reads the WIT through WASI.
  _addPreopen("/wit", WIT);
  await mendBindings();
  try {
    // @ts-expect-error -- Its types lack this form, the only one that survives a space in a path.
    const { component } = await componentize(source, {
      witPath: "/wit",
      worldName: "guest",
      disableFeatures: ["fetch-event"],
    });
    await writeFile(destination, component);
  } catch (error) {
    throw new Error(`the plugin's top level runs during the build.\n${locate(String(error))}`, {
      cause: error,
    });
  }
}

const [name = "", destination = ""] = process.argv.slice(2);
await build(name, destination).catch((/** @type {Error} */ error) => {
  process.stderr.write(`error: ${error.message}\n`);
  process.exitCode = 1;
});

// node build.js MODULE COMPONENT, in a prepared project: makes a component of its bundle.

import { readFile, writeFile } from "node:fs/promises";
import process from "node:process";
import { fileURLToPath } from "node:url";

import { componentize } from "@bytecodealliance/componentize-js";
import { _addPreopen } from "@bytecodealliance/preview2-shim/filesystem";

import { mendBindings } from "./bindings.js";

const WIT = fileURLToPath(new URL("../../../bindings/wit", import.meta.url));

/**
 * @param {string} module
 * @param {string} destination
 */
async function build(module, destination) {
  const source = await readFile(module, "utf8");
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
    throw new Error(
      `the plugin's top level runs during the build.\n${locate(String(error), source)}`,
      {
        cause: error,
      },
    );
  }
}

/**
 * Turns the bundle's positions in a text into the author's, which its last line has.
 *
 * @param {string} text
 * @param {string} source
 */
function locate(text, source) {
  /** @type {import("./bundle.js").SourceLines} */
  const lines = JSON.parse(source.slice(source.lastIndexOf("$sourceLines = ") + 15, -2));
  // The bundler names each file in a comment above its code.
  const fileAt = (/** @type {number} */ line) =>
    source
      .split("\n", line)
      .findLast((it) => /^\/\/ \S+\.[cm]?[jt]s$/.test(it))
      ?.match(/^\/\/ (node_modules\/.*)/)?.[1];
  return text.replace(
    /[^\s@]*source\.js:(\d+):\d+/g,
    (_, /** @type {string} */ line) => lines[line]?.[0]?.[1] ?? fileAt(Number(line)) ?? "the SDK",
  );
}

const [module = "", destination = ""] = process.argv.slice(2);
await build(module, destination).catch((/** @type {Error} */ error) => {
  process.stderr.write(`error: ${error.message}\n`);
  process.exitCode = 1;
});

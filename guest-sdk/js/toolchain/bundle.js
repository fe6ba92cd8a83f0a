// node bundle.js NAME MODULE: makes one module of the project, its dependencies and the SDK.

import { existsSync } from "node:fs";
import { readFile, writeFile } from "node:fs/promises";
import { isBuiltin } from "node:module";
import path from "node:path";
import process from "node:process";
import { fileURLToPath } from "node:url";

import { TraceMap, eachMapping } from "@jridgewell/trace-mapping";
import { tokenizer, tokTypes } from "acorn";
import { build } from "esbuild";
import rewritePattern from "regexpu-core";

const SDK = fileURLToPath(new URL("../src/", import.meta.url));
const ENTRIES = ["src/index.ts", "src/index.js"];

/** @typedef {Record<string, [column: number, place: string][] | undefined>} SourceLines */

/** @param {string} name */
async function bundle(name) {
  const entry = ENTRIES.find((file) => existsSync(file));
  if (!entry) throw new Error(`the entry module is missing; create ${ENTRIES.join(" or ")}`);
  const contents = `
    import { exportsOf } from ${JSON.stringify(path.join(SDK, "exports.ts"))};
    import * as entry from "./${entry}";
    const about = ${JSON.stringify({ name, ...(await readPackage()) })};
    export const tools = exportsOf(Reflect.get(entry, "default"), { about, lines: () => $sourceLines });
  `;
  const { outputFiles } = await build({
    stdin: { contents, resolveDir: ".", sourcefile: ".sandplug/entry.js" },
    outfile: "source.js",
    write: false,
    bundle: true,
    format: "esm",
    // This lowers `using`, which the engine lacks.
    target: "es2023",
    conditions: ["worker", "module"],
    sourcemap: "external",
    sourcesContent: false,
    alias: { "@sandplug/guest": path.join(SDK, "index.ts") },
    external: ["sandplug:*", "wasi:*"],
    plugins: [explainImports],
    logLevel: "warning",
  }).catch((/** @type {unknown} */ cause) => {
    throw new Error("the source does not bundle", { cause });
  });
  const [map = "", code = ""] = [".map", ".js"].map(
    (end) => outputFiles.find((file) => file.path.endsWith(end))?.text,
  );
  // Last, so that it moves none of the lines that it describes.
  return `${code.split("\n").map(spellOutProperties).join("\n")}\nconst $sourceLines = ${JSON.stringify(sourceLines(map))};\n`;
}

/**
 * The engine has no Unicode tables, so a pattern's `\p{L}` has to list its characters.
 *
 * @param {string} line
 */
function spellOutProperties(line) {
  if (!/(?<!\\)\\[pP]\{/.test(line)) return line;
  let [spelt, copied] = ["", 0];
  try {
    for (const { type, start, end } of tokenizer(line, { ecmaVersion: "latest" })) {
      if (type !== tokTypes.regexp) continue;
      const slash = line.lastIndexOf("/", end - 1);
      const [pattern, flags] = [line.slice(start + 1, slash), line.slice(slash + 1, end)];
      if (!/\\[pP]\{/.test(pattern)) continue;
      const listed = rewritePattern(pattern, flags, { unicodePropertyEscapes: "transform" });
      [spelt, copied] = [`${spelt}${line.slice(copied, start)}/${listed}/${flags}`, end];
    }
  } catch {
    // The line ends inside a template or a comment.
  }
  return spelt + line.slice(copied);
}

async function readPackage() {
  try {
    // `trim` also takes off a byte order mark.
    /** @type {{ version?: string, description?: string }} */
    const { version = "0.0.0", description } = JSON.parse(
      (await readFile("package.json", "utf8")).trim(),
    );
    return { version, description };
  } catch (cause) {
    throw new Error(`package.json: ${String(cause)}`, { cause });
  }
}

/** @type {import("esbuild").Plugin} */
const explainImports = {
  name: "sandplug",
  setup(bundler) {
    const asked = Symbol("asked");
    bundler.onResolve(
      { filter: /^(node:|[\w@][^:]*$)/ },
      async ({ path: name, kind, importer, resolveDir, pluginData }) => {
        if (pluginData === asked) return undefined;
        const { errors } = await bundler.resolve(name, {
          kind,
          importer,
          resolveDir,
          pluginData: asked,
        });
        // A package may try for an optional one with `require`, which the bundler judges itself.
        if (errors.length === 0 || (kind === "require-call" && !isBuiltin(name))) return undefined;
        const text = isBuiltin(name)
          ? `"${name}" is part of Node, and a plugin does not run on Node. Use the sandbox's files and commands, or a package that works in browsers`
          : `"${name}" is not installed. Run \`npm install\`, or add it with \`npm install PACKAGE\``;
        return { errors: [{ text }] };
      },
    );
  },
};

/**
 * As much of a source map as a stack trace needs: the author's own files. The engine keeps it as
 * objects, and with the packages' it would be most of the plugin.
 *
 * @param {string} map
 */
function sourceLines(map) {
  const isOurs = (/** @type {string} */ file) => /(^|\/)(\.sandplug|node_modules)\//.test(file);
  const traced = new TraceMap(map);
  const theirs = new Set(traced.resolvedSources.filter((file) => !isOurs(file)));
  /** @type {SourceLines} */
  const lines = {};
  eachMapping(traced, ({ source, originalLine, generatedLine, generatedColumn }) => {
    if (source === null || !theirs.has(source)) return;
    const places = (lines[generatedLine] ??= []);
    const place = `${source}:${originalLine}`;
    if (places.at(-1)?.[1] !== place) places.push([generatedColumn, place]);
  });
  return lines;
}

const [name = "", destination = ""] = process.argv.slice(2);
await bundle(name).then(
  (source) => writeFile(destination, source),
  (/** @type {Error} */ error) => {
    process.stderr.write(`error: ${error.message}\n`);
    process.exitCode = 1;
  },
);

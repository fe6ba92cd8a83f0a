// Mends the JavaScript that the pinned ComponentizeJS generates from the WIT.

/** The bindings run in a realm of their own, whose bytes and errors would fail `instanceof`. */
const SHARE_CLASSES = "const { Uint8Array, Error, TypeError } = contentGlobal;";

/** Runs the generator's output through the mends below. It has no hook of its own for that. */
export async function mendBindings() {
  const main = import.meta.resolve("@bytecodealliance/componentize-js");
  /** @type {{ splicer: { spliceBindings(...args: unknown[]): { jsBindings: string } } }} */
  const { splicer } = await import(new URL("../lib/spidermonkey-embedding-splicer.js", main).href);
  const generate = splicer.spliceBindings.bind(splicer);
  splicer.spliceBindings = (...args) => {
    const generated = generate(...args);
    const mended = guardImports(defineBareResources(generated.jsBindings));
    return { ...generated, jsBindings: SHARE_CLASSES + mended };
  };
}

/**
 * A resource with no methods, such as `waitable`, is used but gets no class.
 *
 * @param {string} bindings
 */
function defineBareResources(bindings) {
  const used = bindings.matchAll(/Object\.create\(import_(\w+)\$(\w)(\w*)\.prototype\)/g);
  const classes = Array.from(used, ([, module, initial = "", rest]) => {
    const name = `import_${module}$${initial}${rest}`;
    const resource = `${initial.toLowerCase()}${rest}`;
    if (bindings.includes(`class ${name} `)) return "";
    return `class ${name} {
      [symbolDispose]() {
        finalizationRegistry_import$${module}$${resource}.unregister(this);
        $resource_import$${module}$drop$${resource}(this[symbolRscHandle]);
      }
    }`;
  });
  return [bindings, ...new Set(classes)].join("\n");
}

/**
 * Frees the arguments of a host call when it returns. They would stay until the tool
 * does, so that no tool could write more than fits in its memory.
 *
 * Also explains a host call during the build, which would be a bare trap.
 *
 * @param {string} bindings
 */
function guardImports(bindings) {
  const imports = new Set(bindings.match(/\$import_[\w$]+/g));
  // The engine itself frees what is left when an export returns.
  const entered = bindings.replace(/^async function export_.*\{$/gm, "$& lent = [];");
  if (imports.size === 0 || entered === bindings)
    throw new Error("the bindings have an unknown form");
  return `${entered}
    let lent;
    const allocate = $realloc;
    $realloc = (old, oldSize, align, size) => {
      const pointer = allocate(old, oldSize, align, size);
      if (size > 0) lent?.push(pointer);
      return pointer;
    };
    const guarded = (call) => (...args) => {
      if (!lent) throw new Error("the host can be called only from inside a tool");
      const result = call(...args);
      while (lent.length > 0) $dealloc(lent.pop());
      return result;
    };
    ${Array.from(imports, (name) => `${name} = guarded(${name});`).join("\n")}
  `;
}

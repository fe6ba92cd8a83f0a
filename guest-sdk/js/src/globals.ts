// What the engine lacks, set before any other module runs.

// The generated bindings fall back on the same symbol.
(Symbol as { dispose?: symbol }).dispose ??= Symbol.for("dispose");

// The engine's own would trap, which ends the instance and its sandboxes.
globalThis.fetch = () =>
  Promise.reject(new TypeError("a plugin has no network; run `curl` in a sandbox instead"));

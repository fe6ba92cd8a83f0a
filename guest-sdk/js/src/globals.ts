// What the engine lacks, set before any other module runs.

// The generated bindings fall back on the same symbol.
(Symbol as { dispose?: symbol }).dispose ??= Symbol.for("dispose");

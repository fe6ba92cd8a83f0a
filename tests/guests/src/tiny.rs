//! The smallest plugin, which compiles at once.

use serde_json::Value;

/// The text of a component that describes itself with `manifest`, and whose tools return `null`.
pub fn wat(manifest: &Value, extra: &str) -> String {
    let manifest = manifest.to_string();
    let (length, escaped) = (manifest.len(), manifest.replace('\\', r"\\").replace('"', r#"\""#));
    format!(
        r#"(component
          {extra}
          (core module $m
            (memory (export "memory") 32)
            (data (i32.const 0) "\40\00\00\00")
            (data (i32.const 16) "\00\00\00\00\30\00\00\00\04\00\00\00")
            (data (i32.const 48) "null")
            (data (i32.const 64) "{escaped}")
            (func (export "realloc") (param i32 i32 i32 i32) (result i32) i32.const 0x180000)
            (func (export "describe") (result i32)
              (i32.store (i32.const 4) (i32.const {length})) i32.const 0)
            (func (export "call") (param i32 i32 i32 i32) (result i32) i32.const 16))
          (core instance $i (instantiate $m))
          (alias core export $i "memory" (core memory $memory))
          (alias core export $i "realloc" (core func $realloc))
          (type $kind (enum "invalid" "denied" "not-found" "conflict" "unsupported" "limit" "timeout"
            "cancelled" "gone" "unavailable" "unauthenticated" "failed"))
          (type $failure (record (field "kind" $kind) (field "code" string) (field "message" string)))
          (func $describe (result string) (canon lift (core func $i "describe") (memory $memory)))
          (func $call (param "tool" string) (param "input" string) (result (result string (error $failure)))
            (canon lift (core func $i "call") (memory $memory) (realloc $realloc)))
          (instance $tools (export "kind" (type $kind)) (export "failure" (type $failure))
            (export "describe" (func $describe)) (export "call" (func $call)))
          (export "sandplug:host/tools@0.1.0" (instance $tools)))"#
    )
}

/// A core module for [`wat()`]'s `extra`, whose one function keeps each local alive across each loop.
pub fn with_locals_and_loops(count: usize) -> String {
    let each =
        |text: &str| (0..count).map(|n| text.replace('N', &n.to_string())).collect::<String>();
    let (locals, uses) = (each("i32 "), each("local.get N i32.add "));
    let loops = each("(loop (br_if 0 (local.tee N (i32.add (local.get N) (i32.const 1)))))");
    format!(
        "(core module (func (export \"f\") (result i32) (local {locals}) {loops} i32.const 0 {uses}))"
    )
}

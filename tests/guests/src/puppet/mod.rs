//! A plugin, made from the WIT, that makes any host call with any bytes as its arguments.
//!
//! Its one tool, `pull`, takes [`Arguments`], and returns the host's failure or the start of its
//! result. Bytes travel as text, with a letter from `a` to `p` for each half.

mod arguments;

use std::fmt::Write;

use serde_json::json;
use wit_component::{ComponentEncoder, StringEncoding, embed_component_metadata};
use wit_parser::abi::{AbiVariant, WasmType};

pub use self::arguments::{Arguments, Manner};
use crate::{Operation, WIT};

// Its memory.
const ANSWER: u32 = 16;
const RESULT: u32 = 64;
const RESULT_TEXT: u32 = 512;
const MANIFEST: u32 = 1024;
/// The operation's index, how much of `FILLER` to fill, and then eight bytes for each argument.
const INPUT: u32 = 4096;
const FILLER: u32 = 1 << 20;
/// Past the 16 MiB that one call may move.
const FILLER_BYTES: u32 = 17 << 20;
/// Never written, so it reads as empty strings and absent options.
const ZEROS: u32 = FILLER + FILLER_BYTES;
const ZEROS_BYTES: u32 = 4 << 20;
const HEAP: u32 = ZEROS + ZEROS_BYTES;

const CAPABILITIES: &str = "sandboxes processes terminals files.read files.write folders.read \
    folders.write snapshots volumes ports sharing kept state http secrets functions templates \
    platform account";

/// The component. It imports every function of the WIT.
///
/// # Panics
///
/// If the WIT has outgrown it.
pub fn puppet() -> Vec<u8> {
    let mut module = wat::parse_str(text()).expect("the puppet is well formed");
    embed_component_metadata(&mut module, &WIT.resolve, WIT.world, StringEncoding::UTF8, false)
        .and_then(|()| ComponentEncoder::default().validate(true).module(&module)?.encode())
        .expect("the puppet fits the world")
}

fn text() -> String {
    let manifest = json!({
        "name": "puppet",
        "version": "1.0.0",
        "capabilities": CAPABILITIES.split(' ').collect::<Vec<_>>(),
        "tools": [{ "name": "pull", "input_schema": { "type": "string" } }],
    });
    let manifest = manifest.to_string();
    let (imports, thunks): (String, String) = WIT.operations.iter().map(thunk).unzip();
    let count = WIT.operations.len();
    let table = (0..count).map(|index| format!("$pull{index}")).collect::<Vec<_>>().join(" ");
    let tools = format!(
        "sandplug:host/tools@{}",
        WIT.operations[0].module.split_once('@').expect("a version").1
    );
    format!(
        r#"(module
          {imports}
          {thunks}
          (table funcref (elem {table}))
          (memory (export "memory") 1024)
          (global $free (mut i32) (i32.const {HEAP}))
          (data (i32.const {MANIFEST}) {manifest:?})
          (data (i32.const {RESULT_TEXT}) "\"{blank}\"")
          (func (export "cabi_realloc") (param i32 i32 i32) (param $size i32) (result i32)
            (global.get $free)
            (global.set $free (i32.add (global.get $free)
              (i32.and (i32.add (local.get $size) (i32.const 7)) (i32.const -8)))))
          (func (export "{tools}#describe") (result i32)
            (i32.store (i32.const 0) (i32.const {MANIFEST}))
            (i32.store (i32.const 4) (i32.const {length}))
            (i32.const 0))
          (func (export "{tools}#call") (param i32 i32) (param $text i32) (param $length i32) (result i32)
            (local $at i32) (local $failure i32)
            (loop $decode
              (i32.store8 offset={INPUT} (i32.shr_u (local.get $at) (i32.const 1))
                (i32.add (i32.const -1649) (i32.add
                  (i32.shl (i32.load8_u offset=1 (i32.add (local.get $text) (local.get $at))) (i32.const 4))
                  (i32.load8_u offset=2 (i32.add (local.get $text) (local.get $at))))))
              (local.set $at (i32.add (local.get $at) (i32.const 2)))
              (br_if $decode (i32.lt_u (i32.add (local.get $at) (i32.const 2)) (local.get $length))))
            (memory.fill (i32.const {FILLER}) (i32.const 97) (i32.load offset=4 (i32.const {INPUT})))
            (memory.fill (i32.const {RESULT}) (i32.const 0) (i32.const 16))
            (local.set $failure (call_indirect (result i32) (i32.load (i32.const {INPUT}))))
            (global.set $free (i32.const {HEAP}))
            (i32.store (i32.const {ANSWER}) (i32.ne (local.get $failure) (i32.const 0)))
            (if (local.get $failure) (then
              (memory.copy (i32.const {payload}) (local.get $failure) (i32.const 20))
              (return (i32.const {ANSWER}))))
            (local.set $at (i32.const 0))
            (loop $encode
              (i32.store16 offset={letters} (i32.shl (local.get $at) (i32.const 1))
                (i32.add (i32.const 0x6161) (i32.or
                  (i32.shr_u (i32.load8_u offset={RESULT} (local.get $at)) (i32.const 4))
                  (i32.shl (i32.and (i32.load8_u offset={RESULT} (local.get $at)) (i32.const 15)) (i32.const 8)))))
              (br_if $encode (i32.lt_u (local.tee $at (i32.add (local.get $at) (i32.const 1))) (i32.const 16))))
            (i32.store (i32.const {payload}) (i32.const {RESULT_TEXT}))
            (i32.store offset=4 (i32.const {payload}) (i32.const 34))
            (i32.const {ANSWER})))"#,
        blank = "a".repeat(32),
        length = manifest.len(),
        letters = RESULT_TEXT + 1,
        payload = ANSWER + 4,
    )
}

/// An operation's import, and a function that calls it and returns where its failure is, or 0.
fn thunk(operation: &Operation) -> (String, String) {
    let Operation { index, module, function, .. } = operation;
    let (mut parameters, results, has_pointer) = if function.name.starts_with("[resource-drop]") {
        (vec![WasmType::I32], Vec::new(), false)
    } else {
        let signature = WIT.resolve.wasm_signature(AbiVariant::GuestImport, function);
        assert!(!signature.indirect_params, "{} has too many parameters", operation.name);
        (signature.params, signature.results, signature.retptr)
    };
    let list = |types: &[WasmType]| types.iter().map(core).collect::<Vec<_>>().join(" ");
    let (name, takes, gives) = (&function.name, list(&parameters), list(&results));
    let import = format!(
        "(import {module:?} {name:?} (func $host{index} (param {takes}) (result {gives})))\n"
    );

    let mut call = format!("(call $host{index}");
    parameters.truncate(parameters.len() - usize::from(has_pointer));
    for (address, parameter) in (INPUT + 8..).step_by(8).zip(&parameters) {
        let _ = write!(call, " ({}.load (i32.const {address}))", core(parameter));
    }
    call = if has_pointer { format!("{call} (i32.const {RESULT}))") } else { call + ")" };
    if let [result] = &results[..] {
        call = format!("({}.store (i32.const {RESULT}) {call})", core(result));
    }
    let failure = match function.result.filter(|_| operation.may_fail) {
        Some(result) => RESULT as usize + WIT.payload_offset(result),
        None => 0,
    };
    let verdict = format!("(i32.mul (i32.load8_u (i32.const {RESULT})) (i32.const {failure}))");
    (import, format!("(func $pull{index} (result i32) {call} {verdict})\n"))
}

#[expect(clippy::trivially_copy_pass_by_ref, reason = "it is mapped over slices")]
fn core(ty: &WasmType) -> &'static str {
    match ty {
        WasmType::I64 | WasmType::PointerOrI64 => "i64",
        WasmType::F32 => "f32",
        WasmType::F64 => "f64",
        _ => "i32",
    }
}

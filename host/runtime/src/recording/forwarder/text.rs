//! Writes the forwarder in WebAssembly's text format.
//!
//! Its export `fN` takes what the Nth import does, with numbers for handles, and gives a list of
//! one tuple of its result. `dropN` drops a handle of the Nth resource.

use std::collections::HashMap;

use wasmtime::component::{ResourceType, Type};

use crate::recording::{
    abi::HANDLE_FIELD,
    imports::{Function, Interface},
};

const OPTIONS: &str = "(memory $memory) (realloc $realloc)";
/// As in `allocator.wat`.
const RESULT_AREA: &str = "i32.const 16";

pub(super) fn component(interfaces: &[Interface]) -> String {
    let resources: Vec<_> = interfaces.iter().flat_map(|it| &it.resources).map(|it| it.1).collect();
    let mut lines = vec!["(component".into(), include_str!("allocator.wat").into()];
    let mut exports = Scope { resources: None, lines: Vec::new(), named: HashMap::new() };
    let (mut core_imports, mut core_functions, mut lowered) = (Vec::new(), Vec::new(), Vec::new());
    let (mut functions, mut next_resource) = (0.., 0);
    for (index, interface) in interfaces.iter().enumerate() {
        lines.extend(import(index, interface, &resources, next_resource));
        for (name, _) in &interface.resources {
            let n = next_resource;
            next_resource += 1;
            lines.push(format!("(alias export $i{index} {name:?} (type $r{n}))"));
            lines.push(format!("(core func $drop{n} (canon resource.drop $r{n}))"));
            lowered.push(format!(r#"(export "drop{n}" (func $drop{n}))"#));
            core_imports.push(format!(r#"(import "host" "drop{n}" (func $drop{n} (param i32)))"#));
            core_functions.push(format!(
                r#"(func (export "drop{n}") (param i32) local.get 0 call $drop{n})"#
            ));
            let lift = format!(r#"(canon lift (core func $calls "drop{n}"))"#);
            exports.lines.push(format!(r#"(func (export "drop{n}") (param "handle" u32) {lift})"#));
        }
        for (function, n) in interface.functions.iter().zip(&mut functions) {
            let name = &function.name;
            lines.push(format!(
                "(core func $f{n} (canon lower (func $i{index} {name:?}) {OPTIONS}))"
            ));
            lowered.push(format!(r#"(export "f{n}" (func $f{n}))"#));
            let (core_import, core_function) = core_call(n, function);
            core_imports.push(core_import);
            core_functions.push(core_function);
            let parameters = exports.parameters(function);
            let result = function.result.as_ref().map_or("u8".into(), |ty| exports.name(ty));
            let lift = format!(r#"(canon lift (core func $calls "f{n}") {OPTIONS})"#);
            let result = format!("(result (list (tuple {result})))");
            exports.lines.push(format!(r#"(func (export "f{n}") {parameters} {result} {lift})"#));
        }
    }
    lines.push(r#"(core module $calls (import "allocator" "memory" (memory 1))"#.into());
    lines.push(r#"(import "allocator" "finish" (func $finish (result i32)))"#.into());
    lines.extend(core_imports.into_iter().chain(core_functions).chain([")".into()]));
    let host = format!(r#"(with "host" (instance {}))"#, lowered.join(" "));
    let allocator = r#"(with "allocator" (instance $allocator))"#;
    lines.push(format!("(core instance $calls (instantiate $calls {allocator} {host}))"));
    lines.extend(exports.lines.into_iter().chain([")".into()]));
    lines.join("\n")
}

/// Within the instance, a resource of its own has the same name as the alias that follows.
fn import(
    index: usize,
    interface: &Interface,
    resources: &[ResourceType],
    first: usize,
) -> Vec<String> {
    let opening = format!("(import {:?} (instance $i{index}", interface.name);
    let mut scope =
        Scope { resources: Some(resources), lines: vec![opening], named: HashMap::new() };
    for (n, (name, _)) in (first..).zip(&interface.resources) {
        scope.lines.push(format!("(export {name:?} (type $r{n} (sub resource)))"));
    }
    for function in &interface.functions {
        let parameters = scope.parameters(function);
        let result = function.result.as_ref().map(|ty| format!("(result {})", scope.name(ty)));
        let (name, result) = (&function.name, result.unwrap_or_default());
        scope.lines.push(format!("(export {name:?} (func {parameters} {result}))"));
    }
    scope.lines.push("))".into());
    scope.lines
}

/// The core import, and the core function that calls it.
fn core_call(n: usize, function: &Function) -> (String, String) {
    let flat = function.flat_parameters();
    let pushes: Vec<_> = (0..flat.len()).map(|index| format!("local.get {index}")).collect();
    let (parameters, pushes) = (flat.join(" "), pushes.join(" "));
    let (signature, call) = match *function.flat_result() {
        [] => (format!("(param {parameters})"), format!("{pushes} call $f{n}")),
        [core] => (
            format!("(param {parameters}) (result {core})"),
            format!("{RESULT_AREA} {pushes} call $f{n} {core}.store"),
        ),
        _ => (format!("(param {parameters} i32)"), format!("{pushes} {RESULT_AREA} call $f{n}")),
    };
    (
        format!(r#"(import "host" "f{n}" (func $f{n} {signature}))"#),
        format!(r#"(func (export "f{n}") (param {parameters}) (result i32) {call} call $finish)"#),
    )
}

/// The type of an imported instance, or the component's own exports.
struct Scope<'a> {
    /// None among the exports, which have numbers for handles.
    resources: Option<&'a [ResourceType]>,
    lines: Vec<String>,
    /// The identifier of each type that has been exported, by its definition.
    named: HashMap<String, String>,
}

impl Scope<'_> {
    fn parameters(&mut self, function: &Function) -> String {
        join(
            function
                .parameters
                .iter()
                .map(|(name, ty)| format!("(param {name:?} {})", self.name(ty))),
        )
    }

    fn name(&mut self, ty: &Type) -> String {
        let definition = match ty {
            Type::List(list) => return format!("(list {})", self.name(&list.ty())),
            Type::Option(option) => return format!("(option {})", self.name(&option.ty())),
            Type::Tuple(tuple) => {
                return format!("(tuple {})", join(tuple.types().map(|ty| self.name(&ty))));
            }
            Type::Result(result) => {
                let error = result.err().map(|ty| format!("(error {})", self.name(&ty)));
                return format!(
                    "(result {} {})",
                    self.payload(result.ok()),
                    error.unwrap_or_default()
                );
            }
            Type::Own(resource) | Type::Borrow(resource) => match self.resources {
                Some(all) => {
                    let kind = if matches!(ty, Type::Own(_)) { "own" } else { "borrow" };
                    return format!(
                        "({kind} $r{})",
                        all.iter().take_while(|it| *it != resource).count()
                    );
                }
                None => format!("(record (field {HANDLE_FIELD:?} u32))"),
            },
            Type::Record(record) => {
                let fields = record
                    .fields()
                    .map(|it| format!("(field {:?} {})", it.name, self.name(&it.ty)));
                format!("(record {})", join(fields))
            }
            Type::Variant(variant) => {
                let cases = variant
                    .cases()
                    .map(|it| format!("(case {:?} {})", it.name, self.payload(it.ty)));
                format!("(variant {})", join(cases))
            }
            Type::Enum(it) => {
                format!("(enum {})", join(it.names().map(|name| format!("{name:?}"))))
            }
            Type::Flags(it) => {
                format!("(flags {})", join(it.names().map(|name| format!("{name:?}"))))
            }
            Type::Float32 => return "f32".into(),
            Type::Float64 => return "f64".into(),
            plain => return format!("{plain:?}").to_lowercase(),
        };
        self.export(definition)
    }

    fn payload(&mut self, ty: Option<Type>) -> String {
        ty.map(|ty| self.name(&ty)).unwrap_or_default()
    }

    /// A function may use a record, a variant, an enum or flags only under a name. Any will do.
    fn export(&mut self, definition: String) -> String {
        let (n, lines, is_import) = (self.named.len(), &mut self.lines, self.resources.is_some());
        let named = self.named.entry(definition).or_insert_with_key(|definition| {
            lines.push(format!("(type $definition{n} {definition})"));
            lines.push(if is_import {
                format!(r#"(export "named-type{n}" (type $t{n} (eq $definition{n})))"#)
            } else {
                format!(r#"(export $t{n} "named-type{n}" (type $definition{n}))"#)
            });
            format!("$t{n}")
        });
        named.clone()
    }
}

fn join(parts: impl Iterator<Item = String>) -> String {
    parts.collect::<Vec<_>>().join(" ")
}

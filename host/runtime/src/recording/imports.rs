//! What a plugin imports, as its own types describe it.

use wasmtime::component::{Component, ResourceType, Type, types::ComponentItem};

pub(super) struct Interface {
    /// With its version.
    pub(super) name: String,
    /// Those that it defines, and not those that it uses of another.
    pub(super) resources: Vec<(String, ResourceType)>,
    pub(super) functions: Vec<Function>,
}

pub(super) struct Function {
    pub(super) name: String,
    pub(super) parameters: Vec<(String, Type)>,
    pub(super) result: Option<Type>,
}

pub(super) fn interfaces(component: &Component) -> Vec<Interface> {
    let (ty, engine) = (component.component_type(), component.engine());
    let (mut interfaces, mut known) = (Vec::new(), Vec::new());
    for (name, import) in ty.imports(engine) {
        let ComponentItem::ComponentInstance(instance) = import.ty else { continue };
        let (mut resources, mut functions) = (Vec::new(), Vec::new());
        for (name, item) in instance.exports(engine) {
            match item.ty {
                ComponentItem::Resource(resource) if !known.contains(&resource) => {
                    known.push(resource);
                    resources.push((name.into(), resource));
                }
                ComponentItem::ComponentFunc(function) => functions.push(Function {
                    name: name.into(),
                    parameters: function.params().map(|(name, ty)| (name.into(), ty)).collect(),
                    result: function.results().next(),
                }),
                _ => {}
            }
        }
        interfaces.push(Interface { name: name.into(), resources, functions });
    }
    interfaces
}

impl Function {
    /// The core types of its parameters.
    pub(super) fn flat_parameters(&self) -> Vec<&'static str> {
        self.parameters.iter().flat_map(|(_, ty)| flatten(ty)).collect()
    }

    pub(super) fn flat_result(&self) -> Vec<&'static str> {
        self.result.iter().flat_map(flatten).collect()
    }
}

/// As the canonical ABI does.
fn flatten(ty: &Type) -> Vec<&'static str> {
    let payloads = match ty {
        Type::S64 | Type::U64 => return vec!["i64"],
        Type::Float32 => return vec!["f32"],
        Type::Float64 => return vec!["f64"],
        Type::String | Type::List(_) => return vec!["i32"; 2],
        Type::Record(record) => return record.fields().flat_map(|it| flatten(&it.ty)).collect(),
        Type::Tuple(tuple) => return tuple.types().flat_map(|ty| flatten(&ty)).collect(),
        Type::Variant(variant) => variant.cases().map(|case| case.ty).collect(),
        Type::Option(option) => vec![Some(option.ty())],
        Type::Result(result) => vec![result.ok(), result.err()],
        _ => return vec!["i32"],
    };
    let mut flat = vec!["i32"];
    for payload in payloads.iter().flatten() {
        for (index, core) in (1..).zip(flatten(payload)) {
            match flat.get_mut(index) {
                None => flat.push(core),
                Some(shared) if *shared == core => {}
                Some(shared) if shared.ends_with("32") && core.ends_with("32") => *shared = "i32",
                Some(shared) => *shared = "i64",
            }
        }
    }
    flat
}

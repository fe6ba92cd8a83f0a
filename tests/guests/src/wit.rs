//! The WIT as data, so that no test needs a list of its own.

use std::sync::LazyLock;

use wit_parser::{
    Function, Handle, Interface, Resolve, SizeAlign, Stability, Type, TypeDefKind, TypeId, WorldId,
    WorldItem,
};

use crate::workspace;

/// That of the checkout.
pub static WIT: LazyLock<Wit> = LazyLock::new(|| {
    let (mut resolve, mut sizes) = (Resolve::default(), SizeAlign::default());
    let (package, _) = resolve.push_dir(workspace().join("wit")).expect("the WIT parses");
    let world = resolve.select_world(&[package], None).expect("the WIT has one world");
    sizes.fill(&resolve).expect("its types have sizes");
    let mut wit = Wit { resolve, sizes, world, operations: Vec::new() };
    wit.operations = wit.list_operations();
    wit
});

/// The package `sandplug:host`.
pub struct Wit {
    pub(crate) resolve: Resolve,
    pub(crate) sizes: SizeAlign,
    pub(crate) world: WorldId,
    /// All that a plugin can ask of the host.
    pub operations: Vec<Operation>,
}

/// A function of the host, or the drop of one of its resources.
pub struct Operation {
    /// Such as `files.filesystem.read`, `sandboxes.query.new` or `files.reader.drop`.
    pub name: String,
    /// The resource of each parameter that is a handle, and whether the call takes it over.
    pub handles: Vec<(String, bool)>,
    /// The resource that it gives, and where the handle is in its result.
    pub gives: Option<(String, usize)>,
    /// Whether it returns a `result`.
    pub may_fail: bool,
    pub(crate) index: usize,
    pub(crate) module: String,
    pub(crate) function: Function,
}

impl Operation {
    /// Whether it has a parameter that is no handle.
    pub fn takes_data(&self) -> bool {
        self.function.params.len() > self.handles.len()
    }

    /// Whether it takes a string, alone or in a list or an option.
    pub fn takes_text(&self) -> bool {
        self.function.params.iter().any(|it| WIT.spell(Some(it.ty)).contains("string"))
    }
}

/// A type or a function, with all of it that a plugin can depend on.
pub struct Item {
    /// One line.
    pub text: String,
    /// The version in its `@since`.
    pub since: Option<String>,
}

impl Wit {
    /// The operation of this name.
    ///
    /// # Panics
    ///
    /// If there is none.
    pub fn operation(&self, name: &str) -> &Operation {
        self.operations.iter().find(|it| it.name == name).expect(name)
    }

    /// Every item, under `import` or `export` and its interface.
    pub fn items(&self) -> Vec<Item> {
        let (world, mut items) = (&self.resolve.worlds[self.world], Vec::new());
        for (side, members) in [("import", &world.imports), ("export", &world.exports)] {
            for (_, interface) in self.interfaces(members.values()) {
                let mut add = |name: &str, shape: String, stability: &Stability| {
                    let text = format!("{side} {}.{name}: {shape}", name_of(interface));
                    let since = match stability {
                        Stability::Stable { since, .. } => Some(since.to_string()),
                        _ => None,
                    };
                    items.push(Item { text, since });
                };
                for (name, &id) in &interface.types {
                    let definition = &self.resolve.types[id];
                    if !matches!(definition.kind, TypeDefKind::Type(Type::Id(_))) {
                        add(name, self.shape(&definition.kind), &definition.stability);
                    }
                }
                for (name, function) in &interface.functions {
                    let parameters = function.params.iter().map(|it| (&it.name, Some(it.ty)));
                    let (takes, gives) = (self.members(parameters), self.spell(function.result));
                    add(name, format!("func({takes}) -> {gives}"), &function.stability);
                }
            }
        }
        items
    }

    fn interfaces<'a>(
        &'a self,
        members: impl Iterator<Item = &'a WorldItem>,
    ) -> impl Iterator<Item = (String, &'a Interface)> {
        members.map(|member| match member {
            WorldItem::Interface { id, .. } => {
                (self.resolve.id_of(*id).expect("it has a name"), &self.resolve.interfaces[*id])
            }
            _ => panic!("the world holds only interfaces"),
        })
    }

    fn list_operations(&self) -> Vec<Operation> {
        let mut operations = Vec::new();
        for (module, interface) in self.interfaces(self.resolve.worlds[self.world].imports.values())
        {
            let mut add = |name: &str, function: Function, handles| {
                operations.push(Operation {
                    name: format!("{}.{name}", name_of(interface)),
                    handles,
                    gives: function.result.and_then(|it| self.handle_in(it)),
                    may_fail: function
                        .result
                        .is_some_and(|it| matches!(self.kind(it), Some(TypeDefKind::Result(_)))),
                    index: operations.len(),
                    module: module.clone(),
                    function,
                });
            };
            for (name, function) in &interface.functions {
                let name = match name.split_once(']') {
                    Some(("[constructor", resource)) => &format!("{resource}.new"),
                    Some((_, method)) => method,
                    None => name,
                };
                let handles = function.params.iter().filter_map(|it| self.handle(it.ty));
                add(name, function.clone(), handles.collect());
            }
            for (name, &id) in &interface.types {
                if self.resolve.types[id].kind == TypeDefKind::Resource {
                    add(&format!("{name}.drop"), drop_of(name, id), vec![(name.clone(), true)]);
                }
            }
        }
        operations
    }

    /// None for a primitive.
    pub(crate) fn kind(&self, ty: Type) -> Option<&TypeDefKind> {
        let Type::Id(id) = ty else { return None };
        match &self.resolve.types[id].kind {
            TypeDefKind::Type(other) => self.kind(*other),
            kind => Some(kind),
        }
    }

    pub(crate) fn handle(&self, ty: Type) -> Option<(String, bool)> {
        match *self.kind(ty)? {
            TypeDefKind::Handle(Handle::Own(id)) => Some((self.spell(Some(Type::Id(id))), true)),
            TypeDefKind::Handle(Handle::Borrow(id)) => {
                Some((self.spell(Some(Type::Id(id))), false))
            }
            _ => None,
        }
    }

    /// Where the cases of an option or a result start.
    pub(crate) fn payload_offset(&self, ty: Type) -> usize {
        self.sizes.align(&ty).align_wasm32()
    }

    fn handle_in(&self, ty: Type) -> Option<(String, usize)> {
        let inner = match self.kind(ty)? {
            TypeDefKind::Option(inner) => *inner,
            TypeDefKind::Result(result) => result.ok?,
            _ => return Some((self.handle(ty)?.0, 0)),
        };
        self.handle_in(inner).map(|(name, at)| (name, self.payload_offset(ty) + at))
    }

    fn spell(&self, ty: Option<Type>) -> String {
        match ty {
            Some(Type::Id(id)) => {
                let definition = &self.resolve.types[id];
                definition.name.clone().unwrap_or_else(|| self.shape(&definition.kind))
            }
            Some(primitive) => format!("{primitive:?}").to_lowercase(),
            None => "_".into(),
        }
    }

    fn shape(&self, kind: &TypeDefKind) -> String {
        let list = |types: &[Option<Type>]| {
            types.iter().map(|it| self.spell(*it)).collect::<Vec<_>>().join(", ")
        };
        let inside = match kind {
            TypeDefKind::Resource => return "resource".into(),
            TypeDefKind::Record(it) => {
                self.members(it.fields.iter().map(|it| (&it.name, Some(it.ty))))
            }
            TypeDefKind::Variant(it) => self.members(it.cases.iter().map(|it| (&it.name, it.ty))),
            TypeDefKind::Enum(it) => self.members(it.cases.iter().map(|it| (&it.name, None))),
            TypeDefKind::Tuple(it) => list(&it.types.iter().copied().map(Some).collect::<Vec<_>>()),
            TypeDefKind::Result(it) => list(&[it.ok, it.err]),
            TypeDefKind::Option(it) | TypeDefKind::List(it) => list(&[Some(*it)]),
            TypeDefKind::Handle(Handle::Own(id) | Handle::Borrow(id)) => {
                list(&[Some(Type::Id(*id))])
            }
            other => panic!("not every toolchain can build a {}", other.as_str()),
        };
        format!("{}<{inside}>", kind.as_str())
    }

    fn members<'a>(&self, members: impl Iterator<Item = (&'a String, Option<Type>)>) -> String {
        let spell = |(name, ty): (&String, Option<Type>)| {
            ty.map_or_else(|| name.clone(), |ty| format!("{name}: {}", self.spell(Some(ty))))
        };
        members.map(spell).collect::<Vec<_>>().join(", ")
    }
}

fn name_of(interface: &Interface) -> &str {
    interface.name.as_deref().expect("it has a name")
}

/// The import that drops a resource, written as if the WIT declared it.
fn drop_of(name: &str, resource: TypeId) -> Function {
    let span = wit_parser::Span::default();
    Function {
        name: format!("[resource-drop]{name}"),
        kind: wit_parser::FunctionKind::Freestanding,
        params: vec![wit_parser::Param { name: "self".into(), ty: Type::Id(resource), span }],
        result: None,
        docs: wit_parser::Docs::default(),
        stability: Stability::Unknown,
        span,
        external_id: None,
    }
}

//! A component that imports all that a plugin does, and exports a function that calls each.
//!
//! Wasmtime gives no way to call what a linker holds, so this is how a recorded call gets there.
//! To the host, the forwarder is the plugin: it has the real state and the real handles.

mod text;

use std::{slice, sync::Arc};

use wasmtime::{
    Store,
    component::{Instance, InstancePre, TypedFunc},
    format_err,
};

use super::{
    Value,
    abi::Values,
    imports::{self, Interface},
};
use crate::{Error, capability::InstanceState, digest, instance::Code, load::blocking};

/// The most core values that a function takes without a pointer to them.
pub(super) const MAX_FLAT: usize = 16;

/// Compiled once for each plugin.
pub(crate) struct ForwarderCode {
    pub(super) interfaces: Vec<Interface>,
    pre: InstancePre<InstanceState>,
}

pub(super) struct Forwarder {
    store: Store<InstanceState>,
    instance: Instance,
    /// Those that have been looked up, by number.
    functions: Vec<Option<TypedFunc<Values<MAX_FLAT>, Values<2>>>>,
}

impl ForwarderCode {
    pub(crate) async fn compile(code: Arc<Code>) -> Result<Arc<Self>, Error> {
        blocking(move || {
            let unfit = |error: &dyn std::fmt::Display| {
                Error::Setting(format!("this plugin cannot be recorded: {error:#}"))
            };
            let interfaces = imports::interfaces(code.component());
            let wasm = wat::parse_str(text::component(&interfaces)).map_err(|it| unfit(&it))?;
            // Outside the pool, so that a recorded instance takes no more slots than any other.
            let (linker, digest) = (&code.host.0.linker, digest::of(&wasm));
            let engines = slice::from_ref(linker.engine());
            let (component, _) = code.host.compile(engines, "the recorder", &wasm, digest)?;
            let pre = linker.instantiate_pre(&component).map_err(|it| unfit(&it))?;
            Ok(Arc::new(Self { interfaces, pre }))
        })
        .await
    }

    pub(super) async fn start(&self, state: InstanceState) -> wasmtime::Result<Forwarder> {
        let mut store = Store::new(self.pre.engine(), state);
        // It has no loops, and what it passes on has been through the plugin's own bound.
        store.set_epoch_deadline(u64::MAX / 2);
        store.set_hostcall_fuel(usize::MAX);
        let instance = self.pre.instantiate_async(&mut store).await?;
        let count = self.interfaces.iter().map(|interface| interface.functions.len()).sum();
        Ok(Forwarder { store, instance, functions: vec![None; count] })
    }
}

impl Forwarder {
    /// Gives a list of one value, which means nothing if the function has no result.
    pub(super) async fn call(
        &mut self,
        number: usize,
        arguments: Value,
    ) -> wasmtime::Result<Value> {
        let missing = || format_err!("the recorder lacks a function");
        let function = match self.functions.get_mut(number).ok_or_else(missing)? {
            Some(function) => *function,
            unknown => *unknown
                .insert(self.instance.get_typed_func(&mut self.store, format!("f{number}"))?),
        };
        let mut result = function.call_async(&mut self.store, Values(arguments)).await?.0;
        // Out of the list of results, and out of the list that is the only one.
        for _ in 0..2 {
            let Value::List(mut items) = result else { return Err(missing()) };
            result = items.pop().ok_or_else(missing)?;
        }
        Ok(result)
    }

    pub(super) async fn drop_handle(
        &mut self,
        resource: usize,
        handle: u32,
    ) -> wasmtime::Result<()> {
        let name = format!("drop{resource}");
        let function = self.instance.get_typed_func::<(u32,), ()>(&mut self.store, name)?;
        function.call_async(&mut self.store, (handle,)).await
    }
}

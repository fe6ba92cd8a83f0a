//! Links a plugin to stand-ins for its imports, which record each call or replay its answer.

use std::{
    sync::{Arc, Mutex},
    time::Instant,
};

use wasmtime::{
    Result, bail,
    component::{Linker, LinkerInstance, ResourceType},
};

use super::{
    ForwarderCode, Recorder, Value,
    abi::Values,
    forwarder::{Forwarder, MAX_FLAT},
    imports::Function,
    player::Player,
};
use crate::{
    capability::{InstanceState, PluginPre},
    lock,
};

/// Set in a handle that an ambient call has given, such as that of stdout or of a timer.
pub(super) const AMBIENT: u32 = 1 << 31;
/// Logs, stdio, clocks and randomness, and WASI's answer that there are no folders.
const AMBIENT_INTERFACES: [&str; 5] = [
    "sandplug:host/reporting",
    "wasi:cli/",
    "wasi:clocks/",
    "wasi:random/",
    "wasi:filesystem/preopens",
];

/// What stands between one instance and the host.
#[derive(Clone)]
pub(crate) struct Interceptor {
    forwarder: Arc<ForwarderCode>,
    mode: Mode,
}

#[derive(Clone)]
enum Mode {
    Record(Arc<Recorder>),
    Replay(Arc<Mutex<Player>>),
}

/// Lasts as long as the plugin's memory. The plugin makes one call at a time.
struct Session {
    mode: Mode,
    forwarder: tokio::sync::Mutex<Forwarder>,
}

/// One imported function.
struct Import {
    session: Arc<Session>,
    /// Its number in the forwarder.
    number: usize,
    /// With its interface, but no version, so that a plugin that is built for a later one replays.
    name: String,
    parameters: Vec<String>,
    has_result: bool,
}

/// To Wasmtime, every resource of a recorded plugin is of this type.
struct AnyResource;

impl Interceptor {
    pub(crate) fn recording(forwarder: Arc<ForwarderCode>, recorder: Arc<Recorder>) -> Self {
        Self { forwarder, mode: Mode::Record(recorder) }
    }

    pub(super) fn replaying(forwarder: Arc<ForwarderCode>, player: Arc<Mutex<Player>>) -> Self {
        Self { forwarder, mode: Mode::Replay(player) }
    }

    pub(crate) fn recorder(&self) -> Option<Arc<Recorder>> {
        if let Mode::Record(recorder) = &self.mode { Some(Arc::clone(recorder)) } else { None }
    }

    /// The host's functions get `state`.
    pub(crate) async fn link(
        &self,
        code: &PluginPre<InstanceState>,
        state: InstanceState,
    ) -> Result<PluginPre<InstanceState>> {
        let forwarder = self.forwarder.start(state).await?.into();
        let session = Arc::new(Session { mode: self.mode.clone(), forwarder });
        let mut linker = Linker::new(code.engine());
        let (mut functions, mut resources) = (0.., 0..);
        for interface in &self.forwarder.interfaces {
            let mut instance = linker.instance(&interface.name)?;
            for ((name, _), number) in interface.resources.iter().zip(&mut resources) {
                let session = Arc::clone(&session);
                instance.resource_async(
                    name,
                    ResourceType::host::<AnyResource>(),
                    move |_, handle| Box::new(Arc::clone(&session).drop_handle(number, handle)),
                )?;
            }
            let unversioned = interface.name.split('@').next().unwrap_or_default();
            for (function, number) in interface.functions.iter().zip(&mut functions) {
                let import = Import {
                    session: Arc::clone(&session),
                    number,
                    name: format!("{unversioned}#{}", function.name),
                    parameters: function.parameters.iter().map(|it| it.0.clone()).collect(),
                    has_result: function.result.is_some(),
                };
                define(&mut instance, function, Arc::new(import))?;
            }
        }
        PluginPre::new(linker.instantiate_pre(code.instance_pre().component())?)
    }
}

/// Wasmtime takes the number of core values from the Rust type, so each number needs its own.
fn define(
    instance: &mut LinkerInstance<'_, InstanceState>,
    function: &Function,
    import: Arc<Import>,
) -> Result<()> {
    fn with<const PARAMETERS: usize, const RESULTS: usize>(
        instance: &mut LinkerInstance<'_, InstanceState>,
        name: &str,
        import: Arc<Import>,
    ) -> Result<()> {
        instance.func_wrap_async(name, move |_, Values::<PARAMETERS>(arguments)| {
            let import = Arc::clone(&import);
            Box::new(async move { import.call(arguments).await.map(Values::<RESULTS>) })
        })
    }
    macro_rules! by_count {
        ($($count:literal)*) => {
            match (function.flat_parameters().len(), import.has_result) {
                $(($count, false) => with::<$count, 0>(instance, &function.name, import),
                ($count, true) => with::<$count, 1>(instance, &function.name, import),)*
                _ => bail!("`{}` takes more than the {MAX_FLAT} values that can be recorded", import.name),
            }
        };
    }
    by_count!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16)
}

impl Session {
    /// Drops are not recorded, since a collector makes them at times of its own choosing.
    async fn drop_handle(self: Arc<Self>, resource: usize, handle: u32) -> Result<()> {
        if matches!(self.mode, Mode::Replay(_)) && handle & AMBIENT == 0 {
            return Ok(());
        }
        self.forwarder.lock().await.drop_handle(resource, handle & !AMBIENT).await
    }
}

impl Import {
    async fn call(&self, mut arguments: Value) -> Result<Value> {
        let is_ambient = self.is_ambient(&mut arguments);
        let named = self.with_names(arguments.clone());
        match &self.session.mode {
            Mode::Record(recorder) => {
                let started = Instant::now();
                let result = self.forward(arguments, is_ambient).await;
                recorder.import(started, &self.name, named, result.as_ref().ok(), is_ambient);
                result
            }
            Mode::Replay(player) if is_ambient => {
                if self.name.starts_with("wasi:clocks/monotonic-clock#subscribe-") {
                    // A timer that is ready at once.
                    arguments = Value::List(vec![Value::Unsigned(0)]);
                }
                let live = self.forward(arguments, true).await?;
                Ok(lock(player).ambient_answer(&self.name, &named).unwrap_or(live))
            }
            Mode::Replay(player) => lock(player).answer(&self.name, &named),
        }
    }

    /// WASI's streams and polling also serve HTTP, so their handles decide.
    fn is_ambient(&self, arguments: &mut Value) -> bool {
        let mut has_only_ambient_handles = self.name.starts_with("wasi:io/");
        for_each_handle(arguments, |handle| has_only_ambient_handles &= *handle & AMBIENT != 0);
        has_only_ambient_handles || AMBIENT_INTERFACES.iter().any(|it| self.name.starts_with(it))
    }

    fn with_names(&self, arguments: Value) -> Value {
        let Value::List(values) = arguments else { return arguments };
        Value::Record(self.parameters.iter().cloned().zip(values).collect())
    }

    async fn forward(&self, mut arguments: Value, is_ambient: bool) -> Result<Value> {
        for_each_handle(&mut arguments, |handle| *handle &= !AMBIENT);
        let mut result = self.session.forwarder.lock().await.call(self.number, arguments).await?;
        if is_ambient {
            for_each_handle(&mut result, |handle| *handle |= AMBIENT);
        }
        Ok(if self.has_result { result } else { Value::List(Vec::new()) })
    }
}

fn for_each_handle(value: &mut Value, mut visit: impl FnMut(&mut u32)) {
    value.for_each_leaf(&mut |leaf| {
        if let Value::Handle(handle) = leaf {
            visit(handle);
        }
    });
}

//! The host's side of the WIT, a file per interface. Each parses, asks the gate, and converts.

mod account;
mod command;
mod desktop;
mod failures;
mod files;
mod finding;
mod folders;
mod functions;
mod git;
mod git_values;
mod http;
mod http_client;
mod interpreter;
mod kept;
mod language_servers;
mod lifecycle;
mod network;
mod ports;
mod processes;
mod reporting;
mod sandbox_options;
mod sandboxes;
mod services;
mod sessions;
mod settings;
mod sharing;
mod snapshots;
mod state;
mod stdio;
mod streams;
mod telemetry;
mod templates;
mod terminals;
mod volumes;
mod waiting;

use std::{
    sync::Arc,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use sandplug_sandbox::{Failure, Result};
use wasmtime::{
    Engine,
    component::{HasSelf, Linker, Resource, ResourceTable},
};
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};

pub(crate) use self::bindings::{Plugin, PluginPre};
use self::{bindings::sandplug::host as wit, failures::HostResult};
use crate::{
    audit::Outcome,
    gate::Gate,
    limits::{Charge, Memory},
    report::Reporter,
};

/// The version of the WIT package.
pub(crate) const API_VERSION: &str = "0.1.1";

mod bindings {
    wasmtime::component::bindgen!({
        world: "plugin",
        imports: { default: async | trappable },
        exports: { default: async },
        trappable_error_type: { "sandplug:host/failures.failure" => super::failures::HostError },
        with: {
            "sandplug:host/waiting.waitable": super::waiting::Waitable,
            "sandplug:host/sandboxes.sandbox": crate::gate::SandboxHandle,
            "sandplug:host/sandboxes.sandbox-info": super::sandboxes::Info,
            "sandplug:host/sandboxes.sandbox-options": super::sandbox_options::SandboxOptions,
            "sandplug:host/sandboxes.timers": sandplug_sandbox::Timers,
            "sandplug:host/sandboxes.query": super::sandboxes::QueryDraft,
            "sandplug:host/sandboxes.pending-sandbox": super::sandboxes::Pending,
            "sandplug:host/processes.command": super::command::CommandDraft,
            "sandplug:host/processes.process": crate::gate::ProcessHandle,
            "sandplug:host/sessions.session-options": super::sessions::SessionDraft,
            "sandplug:host/sharing.token-options": super::sharing::TokenDraft,
            "sandplug:host/terminals.terminal-options": sandplug_sandbox::Terminal,
            "sandplug:host/files.filesystem": crate::gate::Filesystem,
            "sandplug:host/files.reader": super::streams::Reader,
            "sandplug:host/files.writer": super::streams::Writer,
            "sandplug:host/files.watcher": super::streams::Watcher,
            "sandplug:host/folders.folder": crate::gate::FolderHandle,
            "sandplug:host/folders.copy-options": super::folders::CopyDraft,
            "sandplug:host/telemetry.metrics": sandplug_sandbox::Metrics,
            "sandplug:host/snapshots.snapshot-options": super::snapshots::ArtifactDraft,
            "sandplug:host/snapshots.fork-options": sandplug_sandbox::ForkSpec,
            "sandplug:host/volumes.volume-options": super::snapshots::ArtifactDraft,
            "sandplug:host/git.transfer-options": super::git_values::TransferDraft,
            "sandplug:host/interpreter.cell-options": super::interpreter::CellDraft,
            "sandplug:host/interpreter.cell": crate::gate::CellHandle,
            "sandplug:host/templates.recipe": super::templates::RecipeDraft,
            "sandplug:host/templates.pending-template": crate::gate::PendingTemplate,
            "sandplug:host/language-servers.language-server": crate::gate::ServerHandle,
            "sandplug:host/kept.claim": crate::gate::Claim,
        },
    });
}

/// Links every interface for every plugin: imports show the toolchain, not intent.
pub(crate) fn linker(engine: &Engine) -> wasmtime::Result<Linker<InstanceState>> {
    let mut linker = Linker::<InstanceState>::new(engine);
    wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
    Plugin::add_to_linker::<_, HasSelf<_>>(&mut linker, |state| {
        state.note_guest_ran();
        state
    })?;
    http::link(&mut linker)?;
    Ok(linker)
}

/// What a guest's host calls work on.
pub(crate) struct InstanceState {
    gate: Arc<Gate>,
    reporter: Arc<Reporter>,
    table: ResourceTable,
    wasi: WasiCtx,
    http: http::Http,
    pub(crate) memory: Memory,
}

impl InstanceState {
    pub(crate) fn new(gate: Arc<Gate>, reporter: Arc<Reporter>) -> Self {
        let mut table = ResourceTable::new();
        table.set_max_capacity(gate.limits().handles as usize);
        let (wasi, memory) = (stdio::context(&reporter), Memory::new(gate.limits().memory));
        Self { http: http::Http::new(&gate), gate, reporter, table, wasi, memory }
    }

    /// A guest that runs has had its answer, and `convert_failure` has seen any that was a failure.
    ///
    /// Each host function and each epoch begins with this, since the bindings have no hook for a
    /// function's end.
    pub(crate) fn note_guest_ran(&self) {
        self.gate.trail().end_open(|| Outcome::Ok);
    }

    fn add<T: Send + 'static>(&mut self, value: T) -> wasmtime::Result<Resource<T>> {
        Ok(self.table.push(value)?)
    }

    fn release<T: 'static>(&mut self, handle: Resource<T>) -> wasmtime::Result<()> {
        self.table.delete(handle)?;
        Ok(())
    }

    /// Starts options that hold `bytes` of the guest's data.
    fn draft<T: Send + 'static>(
        &mut self,
        value: T,
        bytes: usize,
    ) -> wasmtime::Result<Resource<Draft<T>>> {
        let charge = self.memory.charge(bytes)?;
        self.add(Draft { value: Ok(value), charge })
    }

    /// Applies a setter that adds `bytes` of the guest's data.
    fn amend<T: 'static>(
        &mut self,
        draft: &Resource<Draft<T>>,
        bytes: usize,
        set: impl FnOnce(&mut T),
    ) -> wasmtime::Result<()> {
        self.try_amend(draft, bytes, |value| {
            set(value);
            Ok(())
        })
    }

    fn try_amend<T: 'static>(
        &mut self,
        draft: &Resource<Draft<T>>,
        bytes: usize,
        set: impl FnOnce(&mut T) -> Result<()>,
    ) -> wasmtime::Result<()> {
        let draft = self.table.get_mut(draft)?;
        draft.charge.merge(self.memory.charge(bytes)?);
        if let Ok(Err(failure)) = draft.value.as_mut().map(set) {
            draft.value = Err(failure);
        }
        Ok(())
    }

    fn take<T: 'static>(&mut self, draft: Resource<Draft<T>>) -> HostResult<T> {
        Ok(self.table.delete(draft)?.value?)
    }
}

impl WasiView for InstanceState {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        self.note_guest_ran();
        WasiCtxView { ctx: &mut self.wasi, table: &mut self.table }
    }
}

/// Options that a guest is filling in. They count against its memory.
///
/// Setters can't fail, so the first mistake is kept for when the options are used.
pub struct Draft<T> {
    value: Result<T>,
    charge: Charge,
}

/// The most that one call moves either way.
const MAX_TRANSFER: usize = 16 << 20;

fn check_transfer(bytes: usize) -> Result<()> {
    if bytes <= MAX_TRANSFER {
        return Ok(());
    }
    let message =
        "one call can transfer at most 16 MiB; send it in pieces, through a writer or stdin";
    Err(Failure::new(sandplug_sandbox::FailureKind::Limit, "limit.transfer", message))
}

/// Bounds what a provider returned, which no argument of the guest's did.
fn check_answer(bytes: usize) -> Result<()> {
    if bytes <= MAX_TRANSFER {
        return Ok(());
    }
    let message = "the result is larger than the 16 MiB that one call can transfer; ask for less";
    Err(Failure::new(sandplug_sandbox::FailureKind::Limit, "limit.transfer", message))
}

/// JSON that a provider or a server returned.
fn checked_answer(json: String) -> HostResult<String> {
    Ok(check_answer(json.len()).and(Ok(json))?)
}

/// JSON from the guest, for a provider or a server.
fn parse_json(text: &str) -> Result<serde_json::Value> {
    let unfit = |reason| Failure::invalid("json.invalid", format!("the JSON {reason}"));
    check_transfer(text.len())?;
    crate::json::check_size(text).map_err(|excess| unfit(excess.to_string()))?;
    serde_json::from_str(text).map_err(|error| unfit(format!("is malformed: {error}")))
}

fn read_limit(max_bytes: u32) -> usize {
    (max_bytes as usize).min(MAX_TRANSFER)
}

fn seconds(count: u32) -> Duration {
    Duration::from_secs(count.into())
}

fn millis(count: u32) -> Duration {
    Duration::from_millis(count.into())
}

fn unix_millis(time: SystemTime) -> u64 {
    let since = time.duration_since(UNIX_EPOCH).unwrap_or_default();
    u64::try_from(since.as_millis()).unwrap_or(u64::MAX)
}

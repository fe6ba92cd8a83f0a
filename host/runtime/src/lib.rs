//! An embeddable WebAssembly plugin host whose plugins drive Linux sandboxes.
//!
//! A [`Host`] loads a [`Plugin`], which is started under a [`Policy`] as an
//! [`Instance`]. The instance does only what the policy grants, and owns the
//! sandboxes that it creates. Everything runs on Tokio.
//!
//! ```no_run
//! use sandplug::{Host, Policy};
//! use serde_json::json;
//!
//! # async fn example() -> Result<(), sandplug::Error> {
//! let host = Host::builder().build()?;
//! let plugin = host.load("toolbox.wasm").await?;
//! let mut instance = plugin.start(Policy::from_file("policy.toml")?).await?;
//! let output = instance.call("exec", json!({ "command": "uname -a" })).await?;
//! println!("{}", output["stdout"]);
//! instance.close().await
//! # }
//! ```

#![allow(unreachable_pub, reason = "the generated bindings need their resource types to be `pub`")]

mod audit;
mod capability;
mod digest;
mod engine;
mod error;
mod gate;
mod host;
mod instance;
mod json;
mod limits;
mod load;
mod manifest;
mod ownership;
mod policy;
mod pool;
#[cfg(feature = "compiler")]
pub mod recording;
mod report;
mod schema;
mod store;

#[cfg(feature = "daytona")]
pub use sandplug_daytona as daytona;
#[cfg(feature = "docker")]
pub use sandplug_docker as docker;
#[cfg(feature = "e2b")]
pub use sandplug_e2b as e2b;
#[cfg(feature = "local")]
pub use sandplug_local as local;
pub use sandplug_sandbox as sandbox;

pub use audit::{AuditEvent, AuditSink, JsonLines};
pub use error::Error;
pub use gate::callbacks::Action;
pub use host::{Host, HostBuilder};
pub use instance::{Instance, Start};
#[doc(hidden)]
pub use json::check_json_size;
pub use load::Plugin;
#[cfg(feature = "compiler")]
pub use load::compiler::run_compiler_subprocess;
pub use manifest::{Annotations, Capability, Manifest, Tool};
pub use ownership::{Kind as OrphanKind, labels, orphans::Orphan};
#[doc(hidden)]
pub use policy::parse_size;
pub use policy::{
    AccountGrant, GitSecret, HttpGrant, HttpSecret, KeptGrant, Limits, PlaceholderSecret,
    PlatformGrant, Policy, PortGrant, RegistrySecret, SandboxGrant, SecretGrant, SharingGrant,
    SnapshotGrant, StateGrant, TemplateGrant, VolumeGrant,
};
pub use report::{Level, Report};
#[cfg(feature = "postgres")]
pub use store::PostgresStore;
pub use store::{MemoryStore, StateStore, StateWrite, Written};
#[cfg(feature = "sqlite")]
pub use store::{SqliteStore, copy::CopiedState};

/// Locks a mutex whose data stays consistent even if a holder panicked.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// Reads what `describe` returned, and checks that same text against each of its schemas.
#[cfg(fuzzing)]
pub fn fuzz(text: &str) {
    let Ok(manifest) = Manifest::parse(text) else { return };
    let read =
        (schema::Schemas::compile(&manifest), serde_json::from_str::<serde_json::Value>(text));
    if let (Ok(schemas), Ok(input)) = read {
        for tool in &manifest.tools {
            tool.portable_input_schema();
            let _ = schemas.of(&tool.name).map(|schema| schema.admit(&mut input.clone()));
        }
    }
}

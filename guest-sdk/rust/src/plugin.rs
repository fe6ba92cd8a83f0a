//! What a plugin exports: its manifest, and its tools by name.

use std::io::{self, Write};

use anyhow::{Context, Error, Result};
use schemars::{JsonSchema, Schema, generate::SchemaSettings};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::{Failure, FailureKind, host::failures};

/// Exports a plugin: its [`tool`](crate::tool)s, and the [`Capability`]s that it requests.
///
/// Its name, version and description are those of its Cargo package. A last entry `settings: Type`
/// declares the fields of a [`json`](crate::json) struct as its [`settings`](crate::settings()).
///
/// ```
/// # use sandplug_guest::{Result, plugin, tool};
/// # /// Checks.
/// # #[tool] fn check() -> Result<()> { Ok(()) }
/// plugin! {
///     tools: [check],
///     capabilities: [Sandboxes, FilesWrite, FolderRead("repo")],
/// }
/// # fn main() {}
/// ```
///
/// A misspelt name does not compile:
///
/// ```compile_fail,E0599
/// sandplug_guest::plugin! { tools: [], capabilities: [Sandbox] }
/// # fn main() {}
/// ```
#[macro_export]
macro_rules! plugin {
    (
        tools: [$($tool:path),* $(,)?],
        capabilities: [$($capability:ident $(($folder:expr))?),* $(,)?]
        $(, settings: $settings:ty)? $(,)?
    ) => {
        const _: () = {
            fn __manifest() -> $crate::__private::Manifest {
                $crate::__private::Manifest {
                    name: ::std::env!("CARGO_PKG_NAME"),
                    version: ::std::env!("CARGO_PKG_VERSION"),
                    description: ::std::env!("CARGO_PKG_DESCRIPTION"),
                    capabilities: &[$($crate::Capability::$capability $(($folder))?),*],
                    tools: ::std::vec![$(<$tool>::tool()),*],
                    settings: ::std::option::Option::None
                        $(.or(::std::option::Option::Some($crate::__private::input_schema::<$settings> as _)))?,
                }
            }

            // A native build exports nothing, and would take every tool for dead code.
            #[cfg(not(target_arch = "wasm32"))]
            let _ = __manifest;

            #[cfg(target_arch = "wasm32")]
            const _: () = {
                use $crate::__private::bindings as __bindings;

                struct Plugin;

                impl __bindings::exports::sandplug::host::tools::Guest for Plugin {
                    fn describe() -> ::std::string::String {
                        __manifest().describe()
                    }

                    fn call(
                        tool: ::std::string::String,
                        input: ::std::string::String,
                    ) -> ::std::result::Result<
                        ::std::string::String,
                        __bindings::sandplug::host::failures::Failure,
                    > {
                        __manifest().call(&tool, input)
                    }
                }

                __bindings::export!(Plugin with_types_in __bindings);
            };
        };
    };
}

/// Something that a plugin requests. It gets what is both requested and granted by the policy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Capability {
    /// Creating sandboxes.
    Sandboxes,
    /// Running commands in them.
    Processes,
    /// Running commands on a terminal.
    Terminals,
    /// Reading a sandbox's files.
    FilesRead,
    /// Writing a sandbox's files.
    FilesWrite,
    /// Reading the host folder of this name.
    FolderRead(&'static str),
    /// Writing the host folder of this name.
    FolderWrite(&'static str),
    /// Reading any granted host folder.
    FoldersRead,
    /// Writing any granted host folder.
    FoldersWrite,
    /// Taking snapshots, and starting from them.
    Snapshots,
    /// Creating and mounting volumes.
    Volumes,
    /// Reaching a sandbox's ports.
    Ports,
    /// Letting others into a sandbox, by signed URLs and tokens.
    Sharing,
    /// Keeping sandboxes, snapshots and volumes beyond the instance.
    Kept,
    /// Using the key-value store.
    State,
    /// Sending requests of its own.
    Http,
    /// Building templates.
    Templates,
    /// Giving its sandboxes the account's secrets, identities and proxies, and the like.
    Platform,
    /// Acting on the whole account.
    Account,
    /// Using the secret of this name.
    Secret(&'static str),
    /// Using any granted secret.
    Secrets,
    /// Calling the embedder's function of this name.
    Function(&'static str),
    /// Calling any granted function.
    Functions,
}

impl Capability {
    fn name(self) -> String {
        match self {
            Self::Sandboxes => "sandboxes".into(),
            Self::Processes => "processes".into(),
            Self::Terminals => "terminals".into(),
            Self::FilesRead => "files.read".into(),
            Self::FilesWrite => "files.write".into(),
            Self::FolderRead(name) => format!("folders.read:{name}"),
            Self::FolderWrite(name) => format!("folders.write:{name}"),
            Self::FoldersRead => "folders.read".into(),
            Self::FoldersWrite => "folders.write".into(),
            Self::Snapshots => "snapshots".into(),
            Self::Volumes => "volumes".into(),
            Self::Ports => "ports".into(),
            Self::Sharing => "sharing".into(),
            Self::Kept => "kept".into(),
            Self::State => "state".into(),
            Self::Http => "http".into(),
            Self::Templates => "templates".into(),
            Self::Platform => "platform".into(),
            Self::Account => "account".into(),
            Self::Secret(name) => format!("secrets:{name}"),
            Self::Secrets => "secrets".into(),
            Self::Function(name) => format!("functions:{name}"),
            Self::Functions => "functions".into(),
        }
    }
}

/// What `plugin!` knows.
#[doc(hidden)]
pub struct Manifest {
    pub name: &'static str,
    pub version: &'static str,
    pub description: &'static str,
    pub capabilities: &'static [Capability],
    pub tools: Vec<Tool>,
    pub settings: Option<fn() -> Schema>,
}

impl Manifest {
    pub fn describe(&self) -> String {
        json!({
            "name": self.name,
            "version": self.version,
            "description": self.description,
            "capabilities": self.capabilities.iter().map(|it| it.name()).collect::<Value>(),
            "tools": self.tools.iter().map(Tool::describe).collect::<Value>(),
            "settings_schema": self.settings.map(|schema| schema()),
        })
        .to_string()
    }

    pub fn call(&self, name: &str, input: String) -> Result<String, failures::Failure> {
        let Some(tool) = self.tools.iter().find(|tool| tool.name == name) else {
            let message = format!("there is no tool `{name}`");
            return Err(Failure::new(FailureKind::NotFound, "tool.unknown", message).into_wit());
        };
        let result = (tool.run)(input);
        // Or a last line with no newline would turn up during some later call.
        let _ = io::stdout().flush();
        result.map_err(|error| Failure::from(error).into_wit())
    }
}

/// What `#[tool]` knows.
#[doc(hidden)]
pub struct Tool {
    name: &'static str,
    schemas: fn() -> [Schema; 2],
    run: Box<dyn Fn(String) -> Result<String>>,
    pub annotations: &'static [(&'static str, bool)],
    pub needs: &'static [Capability],
}

impl Tool {
    pub fn new<I, O, E>(name: &'static str, function: fn(I) -> Result<O, E>) -> Self
    where
        I: DeserializeOwned + JsonSchema + 'static,
        O: Serialize + JsonSchema + 'static,
        E: Into<Error> + 'static,
    {
        let run = move |json: String| {
            let input = serde_json::from_str(&json).map_err(|error| {
                Failure::invalid("tool.input", format!("bad input for `{name}`: {error}"))
            })?;
            // It can be tens of MiB, and the tool may need the room.
            drop(json);
            let output = function(input).map_err(Into::into)?;
            serde_json::to_string(&output).context("the tool's result has no JSON form")
        };
        let schemas =
            || [input_schema::<I>(), schema::<O>(SchemaSettings::draft2020_12().for_serialize())];
        Self { name, schemas, run: Box::new(run), annotations: &[], needs: &[] }
    }

    fn describe(&self) -> Value {
        let [mut input, output] = (self.schemas)();
        // `#[tool]` puts the function's doc comment on its input type.
        let description = input.remove("description").unwrap_or_else(|| "".into());
        json!({
            "name": self.name,
            "description": description,
            "input_schema": input,
            "output_schema": output,
            "annotations": self.annotations.iter().copied().collect::<Value>(),
            "needs": self.needs.iter().map(|it| it.name()).collect::<Value>(),
        })
    }
}

#[doc(hidden)]
pub fn input_schema<T: JsonSchema>() -> Schema {
    schema::<T>(SchemaSettings::draft2020_12())
}

/// A schema for a model to read: few references, and no names of Rust types.
fn schema<T: JsonSchema>(mut settings: SchemaSettings) -> Schema {
    settings.inline_subschemas = true;
    settings.meta_schema = None;
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    schema.remove("title");
    schema
}

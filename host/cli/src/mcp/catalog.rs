//! The tools of all plugins, under the names that clients see.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

use futures::future::try_join_all;
use rmcp::model::{Tool, ToolAnnotations};
use sandplug::Annotations;
use serde_json::Value;

use crate::{
    exit::{Result, Stop},
    launch::{Launcher, Prepared},
};

#[derive(Default)]
pub(super) struct Catalog {
    pub(super) tools: Vec<Tool>,
    routes: HashMap<String, Route>,
}

/// A plugin to serve.
pub(super) struct Offer {
    pub(super) name: Option<String>,
    /// The only ones that exist for clients.
    pub(super) tools: Option<Vec<String>>,
    pub(super) prepared: Prepared,
}

/// Where a call goes.
pub(super) struct Route {
    /// Tells plugins apart, and is the logger that clients see.
    pub(super) plugin: String,
    /// Weak, since a connection may outlast the server, and a host tidies up when it is dropped.
    pub(super) launcher: Weak<Launcher>,
    pub(super) tool: String,
}

impl Catalog {
    pub(super) async fn load(plugins: Vec<Offer>) -> Result<(Self, Vec<Arc<Launcher>>)> {
        let are_several = plugins.len() > 1;
        let loaded =
            try_join_all(plugins.into_iter().map(async |Offer { name, tools, prepared }| {
                let launcher = prepared.load().await?;
                // A missing secret or folder should stop the server now, not fail every call later.
                launcher.start(None).await?.close().await?;
                Result::Ok((name, tools, Arc::new(launcher)))
            }));

        let (mut catalog, mut launchers) = (Self::default(), Vec::new());
        for (name, chosen, launcher) in loaded.await? {
            let manifest = launcher.plugin.manifest();
            let plugin = name.unwrap_or_else(|| manifest.name.clone());
            let prefix = if are_several { format!("{plugin}_") } else { String::new() };
            for tool in choose(&plugin, &manifest.tools, chosen.as_deref())? {
                let can_work = tool.needs.iter().all(|it| launcher.policy().grants_any(it));
                let (plugin, launcher) = (plugin.clone(), Arc::downgrade(&launcher));
                let name = format!("{prefix}{}", tool.name);
                let route = Route { plugin, launcher, tool: tool.name.clone() };
                if catalog.routes.insert(name.clone(), route).is_some() {
                    return Err(Stop::usage(format!(
                        "two tools are named `{name}`; rename one of their plugins"
                    )));
                }
                // One that is not listed can still be called, for a denial that names the line.
                catalog.tools.extend(can_work.then(|| describe(name, tool)));
            }
            launchers.push(launcher);
        }
        Ok((catalog, launchers))
    }

    pub(super) fn route(&self, name: &str) -> Option<&Route> {
        self.routes.get(name)
    }
}

fn choose<'a>(
    plugin: &str,
    tools: &'a [sandplug::Tool],
    chosen: Option<&[String]>,
) -> Result<Vec<&'a sandplug::Tool>> {
    let names: Vec<_> = tools.iter().map(|tool| tool.name.as_str()).collect();
    if let Some(unknown) = chosen.into_iter().flatten().find(|it| !names.contains(&it.as_str())) {
        let known = names.join(", ");
        return Err(Stop::usage(format!(
            "`{plugin}` has no tool `{unknown:.64}`; it has: {known}"
        )));
    }
    Ok(tools.iter().filter(|tool| chosen.is_none_or(|it| it.contains(&tool.name))).collect())
}

fn describe(name: String, tool: &sandplug::Tool) -> Tool {
    let input = tool.portable_input_schema().as_object().cloned().unwrap_or_default();
    let mut described = Tool::new(name, tool.description.clone(), input);
    let Annotations { read_only, destructive, idempotent, open_world, .. } = tool.annotations;
    described.annotations = (tool.annotations != Annotations::default())
        .then(|| ToolAnnotations::from_raw(None, read_only, destructive, idempotent, open_world));
    match &tool.output_schema {
        Some(Value::Object(output)) if output.get("type").is_some_and(|it| it == "object") => {
            let mut output = output.clone();
            output.values_mut().for_each(drop_rust_formats);
            described.with_raw_output_schema(output.into())
        }
        _ => described,
    }
}

/// Clients that check results warn of each `uint32`. Its `minimum` says as much.
fn drop_rust_formats(schema: &mut Value) {
    match schema {
        Value::Object(members) => {
            let is_rusts =
                |format: &Value| format.as_str().is_some_and(|it| it.starts_with("uint"));
            members.retain(|key, value| key != "format" || !is_rusts(value));
            members.values_mut().for_each(drop_rust_formats);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_rust_formats),
        _ => {}
    }
}

//! `sandplug inspect`.

use std::{collections::BTreeSet, path::PathBuf};

use sandplug::{Manifest, Plugin, Tool};
use serde::Serialize;
use serde_json::Value;

use crate::{compiler, exit::Result, print};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A WebAssembly component, or its `oci://` reference
    plugin: PathBuf,

    /// Print everything as JSON, with the tools' schemas
    #[arg(long)]
    json: bool,

    /// Print only the policy, to save as a file
    #[arg(long, conflicts_with = "json")]
    policy_only: bool,
}

#[derive(Serialize)]
struct Inspection<'a> {
    #[serde(flatten)]
    manifest: &'a Manifest,
    digest: &'a str,
    warnings: Vec<String>,
    policy: String,
}

pub(crate) async fn inspect(args: Args) -> Result {
    let plugin = compiler::host().build()?.load(&args.plugin).await?;
    if args.json {
        let (warnings, policy) = (plugin.warnings(), plugin.suggested_policy());
        let (manifest, digest) = (plugin.manifest(), plugin.digest());
        print::json(&Inspection { manifest, digest, warnings, policy }).await
    } else if args.policy_only {
        print::text(&plugin.suggested_policy()).await
    } else {
        print::text(&overview(&plugin)).await
    }
}

fn overview(plugin: &Plugin) -> String {
    let Manifest { name, version, description, capabilities, tools, .. } = plugin.manifest();
    let title = format!("{name} {version}").replace('\n', " ");
    [
        section(&title, [description.clone(), plugin.digest().into()]),
        section("Tools", tools.iter().map(summary)),
        section("Settings", plugin.manifest().settings().map(setting)),
        section("Requests", capabilities.iter().map(ToString::to_string)),
        section("Warnings", plugin.warnings()),
        section("A policy to edit (`--policy-only` prints it alone)", [plugin.suggested_policy()]),
    ]
    .join("\n")
}

/// Every line is indented, so that a plugin's own words cannot pass for a heading.
fn section(heading: &str, items: impl IntoIterator<Item = String>) -> String {
    let items: Vec<_> = items.into_iter().collect();
    let lines =
        items.iter().flat_map(|item| item.lines()).chain(items.is_empty().then_some("none"));
    lines.fold(format!("{heading}\n"), |text, line| text + format!("  {line}").trim_end() + "\n")
}

/// `exec(command, cwd?)`, and the first line of its description.
fn summary(tool: &Tool) -> String {
    let schema = &tool.input_schema;
    let required = schema.get("required").and_then(Value::as_array).into_iter().flatten();
    let mut fields: Vec<String> = required.filter_map(Value::as_str).map(Into::into).collect();
    let required: BTreeSet<_> = fields.iter().cloned().collect();
    let all = schema.get("properties").and_then(Value::as_object).into_iter().flatten();
    fields.extend(
        all.filter(|(name, _)| !required.contains(*name)).map(|(name, _)| format!("{name}?")),
    );
    let purpose = tool.description.lines().next().unwrap_or_default();
    format!("{}({})\n    {purpose}", tool.name, fields.join(", "))
}

fn setting((name, schema): (&String, &Value)) -> String {
    let purpose = schema.get("description").and_then(Value::as_str).unwrap_or_default();
    format!("{name}\n    {}", purpose.replace('\n', " "))
}

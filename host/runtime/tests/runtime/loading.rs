use std::{
    fs,
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
};

use anyhow::Result;
use futures::future::try_join_all;
use sandplug::{Error, Host, Plugin, Policy, sandbox::Home};
use serde_json::{Value, json};
use tempfile::tempdir;

use crate::rig::{assert_says, home};

fn component(manifest: &Value, extra: &str) -> Vec<u8> {
    wat::parse_str(sandplug_test_guests::wat(manifest, extra)).unwrap()
}

fn manifest(schema: &Value) -> Value {
    json!({ "name": "x", "version": "1", "capabilities": [], "tools": [{ "name": "t", "input_schema": schema }] })
}

fn plain(extra: &str) -> Vec<u8> {
    component(&manifest(&json!({})), extra)
}

async fn load(wasm: Vec<u8>) -> Result<Plugin, Error> {
    Host::builder().home(home()).build()?.load_bytes(wasm).await
}

#[tokio::test]
async fn what_is_not_a_plugin_gets_a_clear_message() -> Result<()> {
    let whole = plain("");
    let cases = [
        (Vec::new(), "not WebAssembly"),
        (b"#!/bin/sh".to_vec(), "not WebAssembly"),
        (wat::parse_str("(module)")?, "core WebAssembly module"),
        (whole[..whole.len() / 2].to_vec(), "truncated or damaged"),
        (wat::parse_str("(component)")?, "does not export `sandplug:host/tools`"),
        (plain(r#"(import "acme:db/query" (instance (export "f" (func))))"#), "acme:db/query"),
    ];
    for (wasm, words) in cases {
        let error = load(wasm).await.unwrap_err();
        assert!(error.is_usage());
        assert_says(&error, "plugin.invalid", words);
    }
    Ok(())
}

#[tokio::test]
async fn a_later_wit_loads_unless_the_plugin_uses_something_new() -> Result<()> {
    let import = |function| {
        format!(
            r#"(import "sandplug:host/sandboxes@0.1.9" (instance (export "{function}" (func (result string)))))"#
        )
    };
    load(plain(&import("provider"))).await?;

    let error = load(plain(&import("teleport"))).await.unwrap_err();
    assert!(error.is_usage());
    assert_says(&error, "plugin.too-new", "needs the API 0.1.9, but this host has 0.1.1");
    Ok(())
}

#[tokio::test]
async fn a_plugin_past_the_size_limit_is_refused_without_reading_it_all() -> Result<()> {
    let size = plain("").len() as u64;
    let host = Host::builder().home(home()).max_plugin_size(size).build()?;

    host.load_bytes(plain("")).await?;
    assert_says(&host.load("/dev/zero").await.unwrap_err(), "plugin.invalid", "larger than");
    Ok(())
}

#[tokio::test]
async fn memory_is_summed_over_all_of_a_plugins_memories() -> Result<()> {
    let more = "(core module $big (memory 320)) (core instance (instantiate $big))";
    let policy = || "version = 1\n[limits]\nmemory = '32MiB'".parse::<Policy>().unwrap();

    load(plain(more)).await?.start(policy()).await?;
    let twice = load(plain(&format!("{more} (core instance (instantiate $big))"))).await?;
    assert_eq!(twice.start(policy()).await.unwrap_err().code(), "limit.memory");
    Ok(())
}

#[tokio::test]
async fn a_malformed_manifest_is_refused() {
    let tool = |name| json!({ "name": name, "input_schema": {} });
    let cases = [
        ("capabilities", json!(["proceses"]), "no capability `proceses`"),
        ("capabilities", json!(["folders.read:../x"]), "not a valid folder name"),
        ("tools", json!([tool("a"), tool("a")]), "two tools named `a`"),
        ("tools", json!([tool("rm -rf")]), "not a valid tool name"),
        ("description", json!("x".repeat(1 << 20)), "longer than 1 MiB"),
    ];
    for (key, value, words) in cases {
        let mut manifest = manifest(&json!({}));
        manifest[key] = value;
        assert_says(&load(component(&manifest, "")).await.unwrap_err(), "plugin.invalid", words);
    }
}

#[tokio::test]
async fn a_schema_cannot_fetch_anything_or_take_for_ever() -> Result<()> {
    let local = tempfile::NamedTempFile::new()?;
    fs::write(&local, "{}")?;
    let chain = |links: usize, link: fn(Value) -> Value| {
        let next = |n| {
            if n < links {
                link(json!({ "$ref": format!("#/$defs/{}", n + 1) }))
            } else {
                json!({})
            }
        };
        let definitions: Value = (0..=links).map(|n| (n.to_string(), next(n))).collect();
        json!({ "$ref": "#/$defs/0", "$defs": definitions })
    };
    let cases = [
        (json!({ "$ref": format!("file://{}", local.path().display()) }), "`$ref` can name only"),
        (json!({ "items": { "$id": "urn:other" } }), "`$id` is not supported"),
        (json!({ "type": "strung" }), "strung"),
        (chain(5000, |next| next), "nested too deeply"),
        (chain(20, |next| json!({ "prefixItems": [next, next, next] })), "too large"),
    ];
    for (schema, words) in cases {
        assert_says(
            &load(component(&manifest(&schema), "")).await.unwrap_err(),
            "plugin.invalid",
            words,
        );
    }
    Ok(())
}

#[tokio::test]
async fn input_is_checked_against_the_schema_without_repeating_it() -> Result<()> {
    let schema = json!({
        "type": "object", "required": ["n"], "additionalProperties": false,
        "properties": { "n": { "type": "integer" }, "child": { "$ref": "#" } },
    });
    let mut instance = load(component(&manifest(&schema), "")).await?.start(Policy::new()).await?;
    let nested =
        |levels| (1..levels).fold(json!({ "n": 1 }), |child, _| json!({ "n": 1, "child": child }));
    assert_eq!(instance.call("t", nested(64)).await?, Value::Null);

    let cases = [
        (json!({}), r#""n" is a required property"#),
        (json!({ "n": "hunter2" }), r#"`n` is not of type "integer""#),
        (json!({ "n": 1, "child": {} }), r#"in `child`, "n" is a required property"#),
        (json!({ "n": 1, "m": "hunter2" }), "'m' was unexpected"),
        (nested(65), "64 levels"),
    ];
    for (input, words) in cases {
        let error = instance.call("t", input).await.unwrap_err();
        assert!(error.is_usage() && !error.to_string().contains("hunter2"));
        assert_says(&error, "tool.input", words);
    }
    assert_says(&instance.call("u", json!({})).await.unwrap_err(), "tool.unknown", "it has: t");
    Ok(())
}

#[tokio::test]
async fn a_schema_that_recurses_many_ways_is_checked_at_once() -> Result<()> {
    let ways = vec![json!({ "$ref": "#" }); 40];
    let nested = |last| (0..30).fold(last, |inner, _| json!({ "a": inner }));
    for keyword in ["anyOf", "allOf"] {
        let schema = json!({ "type": "object", "additionalProperties": { keyword: ways } });
        let mut instance =
            load(component(&manifest(&schema), "")).await?.start(Policy::new()).await?;

        instance.call("t", nested(json!({}))).await?;
        assert_eq!(instance.call("t", nested(json!(1))).await.unwrap_err().code(), "tool.input");
    }
    Ok(())
}

fn cache_entries(home: &Path) -> Result<Vec<PathBuf>> {
    let folder = fs::read_dir(Home::at(home).cache())?.next().unwrap()?.path();
    fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect()
}

#[tokio::test]
async fn hosts_that_share_a_cache_compile_once_and_mend_a_damaged_entry() -> Result<()> {
    let home = tempdir()?;
    let load = async || Host::builder().home(Home::at(&home)).build()?.load_bytes(plain("")).await;

    let plugins = try_join_all((0..8).map(|_| load())).await?;
    let [entry] = &cache_entries(home.path())?[..] else { panic!("expected one entry") };
    assert!(entry.to_str().unwrap().contains(plugins[0].digest().trim_start_matches("sha256:")));
    let original = entry.metadata()?;
    load().await?;
    assert_eq!(entry.metadata()?.ino(), original.ino());

    fs::remove_file(entry)?;
    fs::write(entry, "damaged")?;
    load().await?.start(Policy::new()).await?.call("t", Value::Null).await?;
    assert_eq!(entry.metadata()?.len(), original.len());

    // Two compiles order their metadata differently, so a whole entry is one that a load keeps.
    let mut flipped = fs::read(entry)?;
    flipped[usize::try_from(original.len())? / 3] ^= 1;
    fs::remove_file(entry)?;
    fs::write(entry, &flipped)?;
    load().await?;
    assert!(fs::read(entry)? != flipped);
    let mended = entry.metadata()?.ino();
    load().await?;
    assert_eq!(entry.metadata()?.ino(), mended);
    Ok(())
}

#[tokio::test]
async fn a_cache_that_others_can_write_to_is_not_used() -> Result<()> {
    let home = tempdir()?;
    let host = Host::builder().home(Home::at(&home)).build()?;
    host.load_bytes(plain("")).await?;
    let entry = cache_entries(home.path())?.remove(0);
    fs::remove_file(&entry)?;
    fs::set_permissions(entry.parent().unwrap(), fs::Permissions::from_mode(0o777))?;

    host.load_bytes(plain("")).await?;
    assert!(cache_entries(home.path())?.is_empty());
    Ok(())
}

/// The same plugin under another digest.
fn marked(mark: u8) -> Vec<u8> {
    [plain(""), vec![0, 2, 1, mark]].concat()
}

#[tokio::test]
async fn a_full_cache_drops_what_was_used_longest_ago() -> Result<()> {
    let home = tempdir()?;
    let host = |size| Host::builder().home(Home::at(&home)).max_cache_size(size).build();
    let first = host(u64::MAX)?.load_bytes(marked(b'a')).await?;
    let host = host(cache_entries(home.path())?[0].metadata()?.len() * 5 / 2)?;
    let second = host.load_bytes(marked(b'b')).await?;
    host.load_bytes(marked(b'a')).await?;

    let third = host.load_bytes(marked(b'c')).await?;

    let names = format!("{:?}", cache_entries(home.path())?);
    assert_eq!(
        [&first, &second, &third].map(|it| names.contains(&it.digest()[7..])),
        [true, false, true]
    );
    second.start(Policy::new()).await?.call("t", Value::Null).await?;
    Ok(())
}

#[tokio::test]
async fn a_pinned_policy_starts_its_own_plugin_alone() -> Result<()> {
    let home = tempdir()?;
    let host = Host::builder().home(Home::at(&home)).build()?;
    let (own, other) = (host.load_bytes(marked(b'a')).await?, host.load_bytes(marked(b'b')).await?);
    let policy: Policy =
        format!("version = 1\ndigest = '{}'", own.digest().to_uppercase()).parse()?;
    assert_eq!(policy, Policy::new().pin(own.digest())?);

    own.start(policy.clone()).await?;
    assert_eq!(other.start(policy).await.unwrap_err().code(), "plugin.digest");
    Ok(())
}

#[tokio::test]
async fn what_the_portable_schema_offers_is_taken_in_each_kind_of_a_union() -> Result<()> {
    let kind = |tag: &str, values: &str| {
        let map = json!({ "type": "object", "additionalProperties": { "type": values } });
        let fields = json!({ "do": { "const": tag }, "env": map, "tries": { "type": "integer" } });
        json!({ "type": "object", "properties": fields, "required": ["do"] })
    };
    let step = json!({ "oneOf": [kind("run", "string"), kind("count", "integer")] });
    let steps = json!({ "type": "array", "items": { "$ref": "#/$defs/step" } });
    let schema = json!({ "properties": { "steps": steps }, "$defs": { "step": step } });
    let plugin = load(component(&manifest(&schema), "")).await?;
    let offered = plugin.manifest().tools[0].portable_input_schema();
    let env = &offered["$defs"]["step"]["anyOf"][1]["properties"]["env"]["anyOf"];
    assert_eq!(env[0]["items"]["properties"]["value"], json!({ "type": "integer" }));
    assert_eq!(env[1], json!({ "type": "null" }));

    let mut instance = plugin.start(Policy::new()).await?;
    for (tag, value, fits) in
        [("run", json!("1"), true), ("count", json!("1"), true), ("run", json!(1), false)]
    {
        let step = json!({ "do": tag, "env": [{ "name": "a", "value": value }], "tries": null });
        assert_eq!(instance.call("t", json!({ "steps": [step] })).await.is_ok(), fits, "{step}");
    }
    Ok(())
}

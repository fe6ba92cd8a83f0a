//! What each release froze in `tests/frozen`, which must work for ever.

use std::{collections::BTreeSet, fs, path::PathBuf, process::Command};

use anyhow::Result;
use sandplug::{Host, Policy, sandbox::Home};
use sandplug_test_guests::{WIT, workspace};
use serde_json::json;

use crate::rig::{Steps, home};

fn releases() -> Vec<PathBuf> {
    let folders = workspace().join("tests/frozen").read_dir().unwrap().map(|it| it.unwrap().path());
    let folders: Vec<_> = folders.filter(|path| path.is_dir()).collect();
    assert!(!folders.is_empty());
    folders
}

#[test]
fn the_wit_has_changed_only_by_addition() -> Result<()> {
    let items = WIT.items();
    let current: BTreeSet<_> = items.iter().map(|item| &*item.text).collect();
    for release in releases() {
        let (text, version) =
            (fs::read_to_string(release.join("wit.txt"))?, release.file_name().unwrap());
        let frozen: BTreeSet<_> = text.lines().collect();
        let lost: Vec<_> = frozen.difference(&current).collect();
        assert!(lost.is_empty(), "changed or removed since {version:?}: {lost:#?}");

        // The WIT has versions of its own, which are not those of the releases.
        let since =
            |it: &Option<String>| it.as_deref().map(|it| semver::Version::parse(it).unwrap());
        let (old, new): (Vec<_>, Vec<_>) = items.iter().partition(|it| frozen.contains(&*it.text));
        let released = old.iter().map(|item| since(&item.since)).max().unwrap();
        for item in new {
            assert!(since(&item.since) > released, "it needs a later `@since`: {}", item.text);
            assert!(item.text.starts_with("import"), "old plugins lack it: {}", item.text);
        }
    }
    Ok(())
}

#[tokio::test]
async fn every_frozen_plugin_loads_and_the_tour_runs() -> Result<()> {
    let host = Host::builder().home(home()).build()?;
    for release in releases() {
        host.load(release.join("puppet.wasm")).await?.start(Policy::new()).await?.close().await?;

        let policy = Policy::from_file(workspace().join("examples/tour-c/policy.toml"))?;
        let mut tour = host.load(release.join("tour-c.wasm")).await?.start(policy).await?;
        let result = tour.call("tour", json!({ "text": "abc" })).await?;
        assert_eq!((&result["bytes"], &result["terminal_size"]), (&json!(3), &json!("24 80")));
        tour.close().await?;
    }
    Ok(())
}

#[test]
fn every_frozen_policy_is_read() -> Result<()> {
    for release in releases() {
        assert!(Policy::from_file(release.join("policy.toml"))?.may_write_folder("out"));
    }
    Ok(())
}

#[tokio::test]
async fn a_frozen_state_folder_opens_whole() -> Result<()> {
    for release in releases() {
        let folder = tempfile::tempdir()?;
        let mut tar = Command::new("tar");
        tar.args(["--xattrs", "--numeric-owner", "-xpzf"]).arg(release.join("state.tar.gz"));
        assert!(tar.current_dir(&folder).status()?.success());
        fs::create_dir_all(home().cache())?;
        std::os::unix::fs::symlink(home().cache(), folder.path().join("cache"))?;

        let host = Host::builder().home(Home::at(&folder)).build()?;
        assert_eq!(host.orphans().await?, []);
        let policy = Policy::from_file(release.join("state.toml"))?;
        let mut probe = host.load(release.join("probe.wasm")).await?.start(policy).await?;
        assert_eq!(probe.step(json!({ "do": "get", "key": "stored" })).await?, "value");

        let look = json!({ "do": "run", "script": "cat note /mnt/data/note; ls /etc/passwd gone 2>/dev/null" });
        let kept = json!([{ "do": "claim", "key": "desk" }, { "do": "existing" }, { "do": "resume", "seconds": 60 }, look]);
        assert_eq!(probe.step(kept).await?["stdout"], "first\nsecond\nvolume\n");
        let create = json!({ "do": "create", "snapshot": "saved", "seconds": 60 });
        assert_eq!(
            probe.step(json!([{ "do": "destroy" }, create, look])).await?["stdout"],
            "first\n"
        );
        let create = json!({ "do": "create", "template": "built", "seconds": 60 });
        assert_eq!(
            probe.step(json!([{ "do": "destroy" }, create, look])).await?["stdout"],
            "template\n/etc/passwd\n"
        );
        probe.close().await?;
    }
    Ok(())
}

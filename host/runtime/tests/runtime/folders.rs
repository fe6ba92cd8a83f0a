use std::{
    fs,
    os::unix::fs::{DirBuilderExt, MetadataExt, symlink},
};

use anyhow::Result;
use serde_json::json;
use tempfile::tempdir;

use crate::rig::{Rig, Steps, assert_says, home};

const ALL_FILES: &str = "[sandboxes]\n[files]\nread = ['/']\nwrite = ['/']";

#[tokio::test]
async fn a_folder_that_is_given_but_not_granted_is_denied() -> Result<()> {
    let (rig, folder) = (Rig::new().await?, tempdir()?);
    fs::write(folder.path().join("a"), "hi")?;
    let mut instance =
        rig.start("[folders]\nread = ['other']").folder("repo", folder.path()).await?;

    let error = instance.refused(json!({ "do": "folder-read", "name": "repo", "path": "a" })).await;
    assert_says(&error, "policy.folders.read", r#"`read = ["other", "repo"]` under `[folders]`"#);
    let error =
        instance.refused(json!({ "do": "folder-read", "name": "other", "path": "a" })).await;
    assert_says(&error, "folder.not-given", "--dir other=PATH");
    Ok(())
}

#[tokio::test]
async fn a_read_only_folder_is_read_and_never_changed() -> Result<()> {
    let (rig, folder) = (Rig::new().await?, tempdir()?);
    fs::write(folder.path().join("a"), "hi")?;
    let start = rig.start(&format!("{ALL_FILES}\n[folders]\nread = ['repo']"));
    let mut instance = start.folder("repo", folder.path()).await?;

    assert_eq!(
        instance.step(json!({ "do": "folder-read", "name": "repo", "path": "a" })).await?,
        "hi"
    );
    instance
        .step(json!([{ "do": "create" }, { "do": "copy-in", "name": "repo", "path": "r" }]))
        .await?;
    assert_eq!(rig.shell("cat r/a; printf changed > r/a").await?, "hi");

    for step in ["folder-write", "copy-out"] {
        let error =
            instance.refused(json!({ "do": step, "name": "repo", "path": "r", "to": "." })).await;
        assert_eq!(error.code(), "policy.folders.write");
    }
    assert_eq!(fs::read_dir(folder.path())?.count(), 1);
    assert_eq!(fs::read_to_string(folder.path().join("a"))?, "hi");
    Ok(instance.close().await?)
}

#[tokio::test]
async fn a_write_only_folder_is_written_and_never_read() -> Result<()> {
    let (rig, folder) = (Rig::new().await?, tempdir()?);
    let start = rig.start(&format!("{ALL_FILES}\n[folders]\nwrite = ['out']"));
    let mut instance = start.folder("out", folder.path()).await?;

    instance.step(json!({ "do": "create" })).await?;
    rig.shell("mkdir d; printf copied > d/b").await?;
    instance
        .step(json!({ "do": "folder-write", "name": "out", "path": "a", "text": "hi" }))
        .await?;
    instance.step(json!({ "do": "copy-out", "name": "out", "path": "d", "to": "d" })).await?;
    assert_eq!(fs::read_to_string(folder.path().join("a"))?, "hi");
    assert_eq!(fs::read_to_string(folder.path().join("d/b"))?, "copied");

    for step in ["folder-read", "copy-in"] {
        let error = instance.refused(json!({ "do": step, "name": "out", "path": "a" })).await;
        assert_eq!(error.code(), "policy.folders.read");
    }
    assert_eq!(rig.shell("ls").await?, "d\n");
    Ok(instance.close().await?)
}

#[tokio::test]
async fn a_copy_is_held_to_the_file_rules_too() -> Result<()> {
    let (rig, folder) = (Rig::new().await?, tempdir()?);
    fs::create_dir(folder.path().join("link"))?;
    fs::write(folder.path().join("link/a"), "hi")?;
    let policy =
        "[sandboxes]\n[files]\nwrite = ['/home/user']\n[folders]\nread = ['f']\nwrite = ['f']";
    let mut instance = rig.start(policy).folder("f", folder.path()).await?;
    instance.step(json!({ "do": "create" })).await?;
    rig.shell("mkdir r s t; ln -s /tmp r/link; ln -s ../t s/link; ln -s /tmp/a t/a").await?;

    for (step, path, key) in [
        ("copy-in", "/tmp", "write"),
        ("copy-in", "r", "write"),
        ("copy-in", "s", "write"),
        ("copy-out", "/etc", "read"),
    ] {
        let error =
            instance.refused(json!({ "do": step, "name": "f", "path": path, "to": "." })).await;
        assert_eq!(error.code(), format!("policy.files.{key}"));
    }
    assert_eq!(rig.shell("ls /tmp").await?, "");
    assert_eq!(fs::read_dir(folder.path())?.count(), 1);
    Ok(instance.close().await?)
}

#[tokio::test]
async fn writes_to_a_folder_add_up_to_their_limit() -> Result<()> {
    let (rig, folder) = (Rig::new().await?, tempdir()?);
    let start = rig.start(&format!(
        "{ALL_FILES}\n[folders]\nwrite = ['out']\n[limits]\nfolder-writes = '10KiB'"
    ));
    let mut instance = start.folder("out", folder.path()).await?;
    instance.step(json!({ "do": "create" })).await?;
    rig.shell("head -c 4096 /dev/zero > big").await?;
    let write = |path| json!({ "do": "folder-write", "name": "out", "path": path, "text": "x", "times": 4096 });
    let copy = |to| json!({ "do": "copy-out", "name": "out", "path": "big", "to": to });

    instance.step(json!([write("a"), copy("b")])).await?;
    for step in [write("c"), copy("d")] {
        assert_says(&instance.refused(step).await, "folder.too-large", "limits.folder-writes");
    }
    assert_eq!(fs::read_dir(folder.path())?.count(), 2);
    Ok(instance.close().await?)
}

#[tokio::test]
async fn empty_files_and_their_folders_count_too() -> Result<()> {
    let (rig, folder) = (Rig::new().await?, tempdir()?);
    let start = rig.start("[folders]\nwrite = ['out']\n[limits]\nfolder-writes = '1KiB'");
    let mut instance = start.folder("out", folder.path()).await?;
    let write = |top| json!({ "do": "folder-write", "name": "out", "path": format!("{top}/{}f", "a/".repeat(98)) });

    instance.step((0..10).map(write).collect()).await?;
    assert_says(&instance.refused(write(10)).await, "folder.too-large", "files and folders");
    assert_eq!(fs::read_dir(folder.path())?.count(), 10);
    Ok(())
}

#[tokio::test]
async fn a_copy_opens_nothing_to_the_hosts_other_users() -> Result<()> {
    let (rig, folder) = (Rig::new().await?, tempdir()?);
    fs::DirBuilder::new().mode(0o700).create(folder.path().join("private"))?;
    let start = rig.start(&format!("{ALL_FILES}\n[folders]\nwrite = ['out']"));
    let mut instance = start.folder("out", folder.path()).await?;
    instance.step(json!({ "do": "create" })).await?;
    rig.shell("umask 0; mkdir private new; touch private/file").await?;

    instance.step(json!({ "do": "copy-out", "name": "out", "path": ".", "to": "." })).await?;
    let mode = |path| folder.path().join(path).metadata().unwrap().mode() & 0o7777;
    assert_eq!(["private", "private/file", "new"].map(mode), [0o700, 0o664, 0o775]);
    Ok(instance.close().await?)
}

#[tokio::test]
async fn a_writable_folder_cannot_overlap_the_compile_cache() -> Result<()> {
    let (rig, links) = (Rig::new().await?, tempdir()?);
    let cache = home().cache().to_owned();
    let inside = fs::read_dir(&cache)?.next().unwrap()?.path();
    symlink(cache.parent().unwrap(), links.path().join("l"))?;

    for path in [&cache, cache.parent().unwrap(), &inside, &links.path().join("l")] {
        let error = rig.start("[folders]\nwrite = ['f']").folder("f", path).await.unwrap_err();
        assert!(error.is_usage());
        assert_says(&error, "setting.invalid", "SANDPLUG_HOME");
    }
    rig.start("[folders]\nread = ['f']").folder("f", &cache).await?;
    Ok(())
}

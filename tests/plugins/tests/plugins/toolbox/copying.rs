use std::{fs, path::Path, process::Command};

use sandplug_test_guests::machine_has;
use serde_json::json;
use tempfile::TempDir;

use super::{start, start_as};

fn sh(folder: &Path, script: &str) {
    let output = Command::new("bash").args(["-ec", script]).current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

/// `main`, its worktree `linked`, and `out`.
fn checkouts() -> TempDir {
    let top = TempDir::new().unwrap();
    let script = "mkdir out; git init -qb main main; cd main; echo .env > .gitignore; echo 1 > a
        git add .; git -c user.name=a -c user.email=a@a.invalid commit -qm first
        git remote add origin https://me:hunter2@a.invalid/r; git worktree add -qb topic ../linked
        echo hunter3 | tee .env ../linked/.env; cd ../linked; echo 2 > b; git add b";
    sh(top.path(), script);
    top
}

#[tokio::test]
async fn a_worktree_goes_in_without_its_secrets_and_files_come_out() {
    if !machine_has("git --version") {
        return;
    }
    let top = checkouts();
    let at = |path| top.path().join(path);
    let mut rig = start_as(|it| it.folder("project", at("linked")).folder("out", at("out"))).await;
    let copied = rig.twice("copy_in", json!({ "folder": "project", "path": "p" })).await;
    assert_eq!(copied["ignored"], json!([".env"]));
    let seen =
        rig.sh("cd p; git status -sb; git log --format=%s; git fsck; grep -r hunter . || :").await;
    assert_eq!(seen, "## topic\nA  b\nfirst\n");

    rig.sh("echo 3 > p/a; mkdir -p made/deep; git -C p diff > made/deep/fix.patch").await;
    assert_eq!(rig.ok("copy_out", json!({ "path": "made", "folder": "out" })).await["files"], 1);
    rig.ok("copy_out", json!({ "path": "p/a", "folder": "out" })).await;
    rig.twice("copy_out", json!({ "path": "p/.git/objects", "folder": "out" })).await;
    sh(&at("linked"), "git diff --quiet; git apply ../out/deep/fix.patch; cmp a ../out/a");

    rig.fails("copy_out", json!({ "path": "p", "folder": "project" }), "policy.folders.write")
        .await;
    rig.fails("copy_in", json!({ "folder": "out", "path": "q" }), "policy.folders.read").await;
    let input = json!({ "folder": "project", "path": "q", "include_ignored": true });
    rig.fails("copy_in", input, "tool.input").await;
    rig.close().await;
}

#[tokio::test]
async fn only_the_embedder_lets_ignored_files_in_and_no_git_file_leads_to_another_repository() {
    if !machine_has("git --version") {
        return;
    }
    let top = checkouts();
    let script = "mkdir -p p/{plain,borrowed,forged/worktrees/w}; echo x > p/.env; echo .env > p/.gitignore
        echo gitdir: $PWD/main/.git > p/plain/.git; cp linked/.git p/borrowed
        echo gitdir: worktrees/w > p/forged/.git; echo $PWD/p/forged/.git > p/forged/worktrees/w/gitdir
        echo $PWD/main/.git > p/forged/worktrees/w/commondir";
    sh(top.path(), script);
    let project = top.path().join("p");
    let mut rig =
        start_as(|it| it.folder("project", &project).setting("include-ignored", true)).await;
    rig.ok("copy_in", json!({ "folder": "project", "path": "p" })).await;
    assert_eq!(rig.sh("cat p/.env; find p -name objects").await, "x\n");
    assert_eq!(fs::read_to_string(project.join(".env")).unwrap(), "x\n");
    rig.close().await;

    let mut rig = start().await;
    rig.fails("copy_in", json!({ "folder": "project", "path": "p" }), "folder.not-given").await;
    rig.close().await;
}

//! Copying a repository, beside what git itself says of it.

use std::{collections::BTreeSet, fs, path::Path, process::Command};

use proptest::{collection::vec, prelude::*, sample::select, test_runner::Config};
use sandplug_sandbox::{CopyOptions, HostFolder, Result};
use sandplug_test_guests::machine_has;

use crate::{
    scripted::{Host, Scripted, path},
    seeded,
};

fn sh(folder: &Path, script: &str) -> String {
    let mut command = Command::new("sh");
    command.args(["-ec", script]).current_dir(folder);
    for role in ["AUTHOR", "COMMITTER"] {
        command
            .env(format!("GIT_{role}_NAME"), "A")
            .env(format!("GIT_{role}_EMAIL"), "a@a.invalid");
    }
    let output = command.output().unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// What arrives: each path, and all of the content.
fn copy(folder: &Path) -> Result<(BTreeSet<String>, String)> {
    let (folder, files) = (HostFolder::open(folder, 0).unwrap(), Scripted::default());
    let (top, options) = (path("/"), CopyOptions::default());
    let copying = folder.copy_repository_to_sandbox(".", &files, &top, &options, false);
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(copying)?;
    let written = files.written.into_inner().unwrap();
    let content = written.iter().map(|file| String::from_utf8_lossy(&file.content)).collect();
    Ok((written.iter().map(|file| file.path.as_str()[1..].into()).collect(), content))
}

fn working_files(folder: &Path) -> BTreeSet<String> {
    copy(folder)
        .unwrap()
        .0
        .into_iter()
        .filter(|path| !path.split('/').any(|it| it == ".git"))
        .collect()
}

const FILES: [&str; 9] =
    ["a", "b.log", "é f", "d/a", "d/b.log", "d/e/a", "d/e/c", "d-x/a", "e/d/a"];
const PATTERNS: [&str; 14] = [
    "a", "/a", "*.log", "!*.log", "d/", "d/*", "!d/e", "**/e/", "!a", "*", "!*/", "d/e/**", "é*",
    "# a",
];

proptest! {
    #![proptest_config(Config { cases: 40, ..seeded() })]

    #[test]
    fn exactly_what_git_tracks_or_does_not_ignore_is_copied(
        lists in vec(vec(select(&PATTERNS[..]), 0..4), 3),
        tracked in vec(select(&FILES[..]), 0..3),
        (start, ending) in (select(&["", "\u{feff}"][..]), select(&["\n", "\r\n"][..])),
        (version, hash) in (2..=4, select(&["sha1", "sha256"][..])),
    ) {
        if !machine_has("git --version") {
            return Ok(());
        }
        let host = Host::new();
        let top = host.at("");
        sh(&top, &format!("git init -q --object-format={hash}; mkdir -p d/e d-x e/d .git/info"));
        for name in FILES {
            fs::write(host.at(name), "").unwrap();
        }
        for (file, list) in [".gitignore", "d/.gitignore", ".git/info/exclude"].iter().zip(lists) {
            fs::write(host.at(file), start.to_owned() + &list.join(ending) + ending).unwrap();
        }
        for (name, how) in tracked.iter().zip(["-f", "-fN"]) {
            sh(&top, &format!("git add {how} '{name}'; git update-index --index-version {version}"));
        }

        for folder in [top.clone(), host.at("d")] {
            let listed = sh(&folder, "git ls-files -coz --exclude-standard");
            let listed: BTreeSet<_> = listed.split_terminator('\0').map(String::from).collect();
            // A folder that is ignored as a whole counts as a repository of its own.
            if folder == top || !listed.is_empty() {
                prop_assert_eq!(working_files(&folder), listed);
            }
        }
    }
}

#[test]
fn submodules_and_linked_trees_follow_their_own_rules_and_lose_their_credentials() {
    if !machine_has("git --version") {
        return;
    }
    let host = Host::new();
    let script = "git init -q inner; cd inner; echo '*.key' > .gitignore; touch kept.key
        git add -f .; git commit -qm a; cd ..; git init -q outer; cd outer
        git -c protocol.file.allow=always submodule -q add ../inner lib/sub; git commit -qm b
        git worktree add -q ../linked; echo .env >> .git/info/exclude
        echo hunter1 | tee .env ../linked/.env lib/sub/new.key
        git -C lib/sub remote set-url origin 'https://me:hun/ter2@a.invalid/r?token=hunter3'
        git config submodule.lib/sub.url https://hunter4@a.invalid
        git config branch.main.remote https://a.invalid/r?key=hunter5@b
        printf '[remote \"b\"] url = \"https://a:\\\\\\nhunter6@b.invalid\" # hunter7' >> .git/config";
    sh(&host.at(""), script);

    let (paths, content) = copy(&host.at("outer")).unwrap();
    assert!(paths.contains("lib/sub/kept.key") && paths.contains(".git/modules/lib/sub/HEAD"));
    assert!(!content.contains("hun") && content.contains("https://b.invalid"), "{content}");
    assert_eq!(working_files(&host.at("linked")), [".gitmodules".into()].into());

    sh(&host.at("outer"), "git update-index --split-index");
    assert!(copy(&host.at("outer")).unwrap_err().message().contains("--no-split-index"));
    fs::write(host.at("outer/.git/index"), "DIRC\0\0\0\x02\0\0\0\x09").unwrap();
    assert!(copy(&host.at("outer")).unwrap_err().message().contains("index is damaged"));
}

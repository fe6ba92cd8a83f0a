//! Git, over the provider's commands.

use sandplug_sandbox::{
    FailureKind::{Conflict, Failed, Invalid, NotFound},
    git::{
        CommitSpec, ConfigScope, DiffSpec, FileChange, Git, LogSpec, ResetMode, RestoreSpec,
        Transfer,
    },
};

use crate::{
    machine::{Machine, assert_fails, path},
    trial::Trial,
};

const USER: &str = "git config --global user.name A; git config --global user.email a@a.invalid";

/// A sandbox whose repository `r` has one commit of `f` on `main`, and then what `script` does.
async fn repository(trial: &Trial, script: &str) -> Option<Machine> {
    let machine = trial.machine().await;
    if machine.lacks("git --version").await {
        return None;
    }
    git(&machine, "r").init(Some("main"), false).await.unwrap();
    let first = "cd r; echo one > f; git add f; git commit -qm first";
    machine.sh(&format!("set -e; {USER}; {first}; {script}")).await;
    Some(machine)
}

fn git<'a>(machine: &'a Machine, folder: &str) -> Git<'a> {
    Git::new(machine.processes().unwrap(), path(folder))
}

async fn changes(git: &Git<'_>) -> Vec<(String, Option<FileChange>, Option<FileChange>)> {
    let files = git.status().await.unwrap().files;
    files.into_iter().map(|it| (it.path, it.staged, it.unstaged)).collect()
}

pub(crate) async fn odd_names_come_back_exactly_and_can_be_added(trial: &Trial) {
    let script = r#"touch -- 'a b.txt' café.txt 'a -> b' $'new\nline' -f '*' ':(top)' '"q"'"#;
    let Some(machine) = repository(trial, script).await else { return };
    let git = git(&machine, "r");
    let names = ["\"q\"", "*", "-f", ":(top)", "a -> b", "a b.txt", "café.txt", "new\nline"];
    assert_eq!(changes(&git).await, names.map(|it| (it.into(), None, Some(FileChange::Untracked))));

    for (before, name) in names.into_iter().enumerate() {
        git.add(&[name.into()]).await.unwrap();
        let mut staged = changes(&git).await;
        staged.retain(|(_, staged, _)| *staged == Some(FileChange::Added));
        assert_eq!(staged.len(), before + 1, "{name} is no pattern");
    }
    machine.sh("cd r; git commit -qm odd; git mv f 'g -> h'").await;
    let moved = &git.status().await.unwrap().files[0];
    assert_eq!((&*moved.path, moved.original_path.as_deref()), ("g -> h", Some("f")));
}

pub(crate) async fn every_kind_of_conflict_is_one(trial: &Trial) {
    // Renaming one file to two names leaves it deleted on both sides.
    let script = "git switch -qc other; git mv f theirs; echo 1 > both; git add .; git commit -qm o
        git switch -q main; git mv f ours; echo 2 > both; git add .; git commit -qm m
        ! git merge other; git status --short | grep -q '^DD f'";
    let Some(machine) = repository(trial, script).await else { return };
    let git = git(&machine, "r");
    let conflicted = |name: &str| (name.into(), None, Some(FileChange::Conflicted));
    assert_eq!(changes(&git).await, ["both", "f", "ours", "theirs"].map(conflicted));
    assert!(git.status().await.unwrap().has_conflicts());
    assert_fails(git.commit("m", &CommitSpec::default()).await, Conflict, "git.conflict");
}

pub(crate) async fn a_checkout_never_takes_a_file_or_an_option(trial: &Trial) {
    let Some(machine) = repository(trial, "echo edited > f").await else { return };
    let git = git(&machine, "r");
    assert_fails(git.checkout("f").await, Failed, "git.failed");
    for name in ["-f", "--force", "-", ""] {
        assert_fails(git.checkout(name).await, Invalid, "git.name");
        assert_fails(git.create_branch(name, None).await, Invalid, "git.name");
        assert_fails(git.delete_branch(name, true).await, Invalid, "git.name");
        assert_fails(git.reset(ResetMode::Soft, Some(name)).await, Invalid, "git.revision");
    }
    assert_fails(git.reset(ResetMode::Hard, Some("f")).await, Failed, "git.failed");
    assert_eq!(machine.sh("cat r/f").await, "edited\n");
}

pub(crate) async fn branches_are_listed_when_detached_or_named_like_a_tag(trial: &Trial) {
    let Some(machine) = repository(trial, "git switch -q --detach").await else { return };
    let git = git(&machine, "r");
    let listed = async || git.branches().await.map(|it| (it.names, it.current)).unwrap();
    assert_eq!(listed().await, (vec!["main".into()], None));
    assert_eq!(git.status().await.unwrap().branch, None);

    machine.sh("git -C r tag main").await;
    git.checkout("main").await.unwrap();
    assert_eq!(listed().await, (vec!["main".into()], Some("main".into())));
    assert_eq!(git.status().await.unwrap().branch.as_deref(), Some("main"));

    git.create_branch("é/$x", None).await.unwrap();
    git.delete_branch("main", false).await.unwrap();
    assert_eq!(listed().await, (vec!["é/$x".into()], Some("é/$x".into())));
}

pub(crate) async fn no_setting_hides_a_change(trial: &Trial) {
    let script = "git config status.showUntrackedFiles no; mkdir d; touch d/new";
    let Some(machine) = repository(trial, script).await else { return };
    let expected = [("d/new".into(), None, Some(FileChange::Untracked))];
    assert_eq!(changes(&git(&machine, "r/d")).await, expected);
    for folder in ["/tmp", "missing"] {
        assert_fails(git(&machine, folder).status().await, NotFound, "git.no-repository");
    }
}

pub(crate) async fn commits_are_made_listed_compared_and_undone(trial: &Trial) {
    let script = "git config diff.noprefix true; git config color.ui always; echo two > f";
    let Some(machine) = repository(trial, script).await else { return };
    let (git, all, mut spec) = (git(&machine, "r"), [".".into()], CommitSpec::default());
    let patch = String::from_utf8(git.diff(&DiffSpec::default()).await.unwrap()).unwrap();
    assert!(patch.ends_with("--- a/f\n+++ b/f\n@@ -1 +1 @@\n-one\n+two\n"), "{patch}");
    assert_fails(git.commit("m", &spec).await, Conflict, "git.nothing-to-commit");

    git.add(&all).await.unwrap();
    spec.author = Some(("É B".into(), "b@b.invalid".into()));
    let message = "--amend $(x)\n\n# kept";
    let id = git.commit(message, &spec).await.unwrap();
    let log = git.log(&LogSpec::default()).await.unwrap();
    assert_eq!((&log[0].id, &*log[0].message, &*log[0].author_name), (&id, message, "É B"));
    assert_eq!((log.len(), &log[0].parents[0]), (2, &log[1].id));

    git.reset(ResetMode::Soft, Some("HEAD~")).await.unwrap();
    assert_eq!(changes(&git).await, [("f".into(), Some(FileChange::Modified), None)]);
    let mut both = RestoreSpec::default();
    both.staged = true;
    git.restore(&all, &both).await.unwrap();
    assert_eq!((changes(&git).await, machine.sh("cat r/f").await), (vec![], "one\n".into()));
}

pub(crate) async fn commits_move_between_clones_and_each_obstacle_is_typed(trial: &Trial) {
    let Some(machine) = repository(trial, "true").await else { return };
    let (ours, theirs, plain) = (git(&machine, "r"), git(&machine, "-c"), Transfer::default());
    git(&machine, "hub").init(Some("main"), true).await.unwrap();
    ours.add_remote("origin", "/home/user/hub", false).await.unwrap();
    assert_fails(ours.push(&plain).await, Conflict, "git.no-upstream");
    assert_fails(ours.pull(&plain).await, Conflict, "git.no-upstream");
    let mut following = Transfer::default();
    following.set_upstream = true;
    ours.push(&following).await.unwrap();

    assert_fails(theirs.clone_from("--upload-pack=touch ran", &plain).await, Failed, "git.failed");
    theirs.clone_from("hub", &plain).await.unwrap();
    machine
        .sh("test ! -e ran && for r in r ./-c; do echo $r > $r/f; git -C $r commit -qam m; done")
        .await;
    theirs.push(&plain).await.unwrap();
    assert_fails(ours.push(&plain).await, Conflict, "git.rejected");
    ours.fetch(&plain).await.unwrap();
    let status = ours.status().await.unwrap();
    assert_eq!(
        (status.upstream.as_deref(), status.ahead, status.behind),
        (Some("origin/main"), 1, 1)
    );
    assert_fails(ours.pull(&plain).await, Conflict, "git.conflict");

    machine.sh("echo merged > r/f").await;
    ours.add(&["f".into()]).await.unwrap();
    ours.commit("merge", &CommitSpec::default()).await.unwrap();
    ours.push(&plain).await.unwrap();
    theirs.pull(&plain).await.unwrap();
    assert_eq!(machine.sh("cat ./-c/f").await, "merged\n");
}

pub(crate) async fn settings_and_remotes_stay_text(trial: &Trial) {
    let Some(machine) = repository(trial, "true").await else { return };
    let (git, odd) = (git(&machine, "r"), "--unset\n$(x) é");
    git.set_config("a.b", odd, ConfigScope::Local).await.unwrap();
    assert_eq!(git.config("a.b", None).await.unwrap().as_deref(), Some(odd));
    assert_eq!(git.config("a.b", Some(ConfigScope::Global)).await.unwrap(), None);
    git.set_user("-n", "n@n.invalid", ConfigScope::Local).await.unwrap();
    assert_eq!(machine.sh("git -C r config user.name").await, "-n\n");

    git.add_remote("a.b", "first", false).await.unwrap();
    assert_fails(git.add_remote("a.b", "-u", false).await, Conflict, "git.remote-exists");
    git.add_remote("a.b", "-u", true).await.unwrap();
    for url in ["https://bot:k/9#z@host.invalid/r", "https://token@host.invalid/r"] {
        assert_fails(git.add_remote("a.b", url, true).await, Invalid, "git.url");
    }
    let remotes = git.remotes().await.unwrap();
    assert!(remotes.iter().map(|it| (&*it.name, &*it.url)).eq([("a.b", "-u")]), "{remotes:?}");
}

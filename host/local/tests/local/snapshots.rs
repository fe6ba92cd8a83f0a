//! Snapshots as layers: what they keep, when their data goes, and what cannot harm them.

use std::{env, fs, path::Path, process, time::Duration};

use sandplug_local::Local;
use sandplug_sandbox::{Expiry, ForkSpec, Labels, Provider, Result};

use crate::fixture::{
    self, Machine, assert_code, entries, eventually, local_at, path, public_folder, spec,
};

pub(crate) const LAYERS: &str = "local-snapshots";
/// Everything that a copy must keep of the working folder.
pub(crate) const DESCRIBE: &str = "find . -mindepth 1 -printf '%p %y %m %l %T@' \
    '(' -type f -printf ' %s %n' , -printf '\n' ')' | sort";

async fn try_save(local: &Local, machine: &Machine, name: &str) -> Result<String> {
    Ok(local.snapshots()?.create(machine.id(), name, None).await?.id)
}

pub(crate) async fn save(local: &Local, machine: &Machine, name: &str) -> String {
    try_save(local, machine, name).await.unwrap()
}

pub(crate) async fn restore(local: &Local, id: &str) -> Machine {
    Machine::with(local, &spec(|spec| spec.snapshot = Some(id.into()))).await
}

async fn names(local: &Local) -> Vec<String> {
    let listed = local.snapshots().unwrap().list("").await.unwrap();
    listed.into_iter().map(|snapshot| snapshot.name).collect()
}

/// A checkpoint and a rollback to it, which leave only the new sandbox.
async fn roll(local: &Local, machine: Machine) -> Machine {
    let id = save(local, &machine, "round").await;
    let next = restore(local, &id).await;
    local.snapshots().unwrap().delete(&id).await.unwrap();
    next
}

#[tokio::test]
async fn a_link_in_a_snapshot_never_leads_to_the_host() {
    let home = public_folder();
    let local = local_at(home.path());
    let source = Machine::on(&local).await;
    let state = home.path().join("state");
    let outside = [state.join("local/outside"), state.join("outside"), home.path().join("outside")];
    for folder in &outside {
        fs::create_dir(folder).unwrap();
        fs::write(folder.join("x"), "host").unwrap();
        fixture::set_mode(&folder.join("x"), 0o666);
    }
    let mut targets: Vec<_> = (1..=5).map(|up| format!("{}outside/x", "../".repeat(up))).collect();
    targets.push(format!("{}/x", outside[0].display()));
    for (number, target) in targets.iter().enumerate() {
        source.sh(&format!("ln -s {target} /l{number}")).await;
    }

    let copy = restore(&local, &save(&local, &source, "links").await).await;

    for (number, target) in targets.iter().enumerate() {
        let link = path(format!("/l{number}"));
        assert_eq!(copy.fs().stat(&link).await.unwrap().target.as_ref(), Some(target));
        assert_code(copy.fs().read(&link, 99).await, "file.not-found");
        assert_code(copy.fs().write(&link, "sandbox".into()).await, "file.not-found");
    }
    copy.sh("mkdir /outside").await;
    copy.fs().write(&path("/l0"), "sandbox".into()).await.unwrap();
    assert_eq!(copy.sh("cat /outside/x").await, "sandbox");
    for folder in &outside {
        assert_eq!(fs::read_to_string(folder.join("x")).unwrap(), "host");
    }
}

#[tokio::test]
async fn an_awkward_tree_is_copied_exactly() {
    let home = public_folder();
    let local = local_at(home.path());
    let source = Machine::on(&local).await;
    let script = r"mkfifo fifo; ln -s /nowhere link; echo a > one; ln one two; touch $'\xff\n'
        truncate -s 512G sparse; echo middle >> sparse; truncate -s 1T sparse
        mkdir -p $(printf 'd/%.0s' {1..200}) closed; chmod 4751 one; touch -d @5 one
        echo secret > closed/file; rm /etc/hostname /usr/bin/yes
        rm -r /var/log /etc/profile.d /etc/ssl; mkdir /etc/ssl";
    source.sh(&format!("set -e; {script}")).await;
    let before = source.sh(&format!("{DESCRIBE} | cat -v")).await;
    source.sh("chmod 0 closed/file closed").await;

    let copy = restore(&local, &save(&local, &source, "awkward").await).await;

    assert_eq!(copy.sh("stat -c %a closed; chmod 755 closed; stat -c %a closed/*").await, "0\n0\n");
    assert_eq!(copy.sh("chmod 644 closed/file; cat closed/file").await, "secret\n");
    assert_eq!(copy.sh(&format!("{DESCRIBE} | cat -v")).await, before);
    assert_eq!(copy.sh("tail -c +$((2 ** 39 + 1)) sparse | head -c 6").await, "middle");
    copy.sh("test $(stat -c %b sparse) -lt 1000 -a one -ef two -a -z \"$(ls -A /etc/ssl)\"").await;
    copy.sh("test ! -e /etc/hostname -a ! -e /usr/bin/yes -a ! -e /var/log").await;
}

#[tokio::test]
async fn a_tree_that_is_too_deep_is_refused_and_leaves_nothing() {
    let home = public_folder();
    let local = local_at(home.path());
    let source = Machine::on(&local).await;
    source.sh("mkdir -p $(printf 'd/%.0s' {1..600})").await;

    assert_code(try_save(&local, &source, "deep").await, "snapshot.too-deep");

    assert_eq!(entries(home.path(), LAYERS), 0);
    source.sh("rm -r d").await;
    save(&local, &source, "deep").await;
}

#[tokio::test]
async fn a_snapshot_is_of_one_moment() {
    let home = public_folder();
    let local = local_at(home.path());
    let source = Machine::on(&local).await;
    source.sh("mkdir a b; touch a/{1..100} b/{1..100}; echo | tee a/n b/n").await;
    source.sh("(while :; do echo >> a/n; echo >> b/n; done) &").await;

    let copy = restore(&local, &save(&local, &source, "busy").await).await;

    let lead = copy.sh("echo $(($(wc -c < a/n) - $(wc -c < b/n)))").await;
    assert!(matches!(lead.trim(), "0" | "1"), "{lead}");
    source.sh("size=$(wc -c < a/n); while [ $(wc -c < a/n) = $size ]; do :; done").await;
}

#[tokio::test]
async fn rounds_of_checkpoint_and_rollback_match_a_sandbox_that_had_none() {
    let home = public_folder();
    let local = local_at(home.path());
    let (mut rolled, plain) = (Machine::on(&local).await, Machine::on(&local).await);
    let mut seed = 7_u32;
    let mut pick = |choices: &[&'static str]| {
        seed = seed.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        choices[(seed >> 16) as usize % choices.len()]
    };
    let places = ["a", "a/b", "a/b/c", "a/d", "e", "/var/cache", "/var/cache/f", "/var", "/opt"];
    let changes = ["rm -r $p", "mkdir -p $p", "echo $n >> $p", "touch $p/$n", "rm -r $p; mkdir $p"];
    for round in 0..36 {
        let mut change = || format!("p={}; {}", pick(&places), pick(&changes));
        let script = format!("n={round}; {}; {}; {}; true", change(), change(), change());
        rolled.sh(&script).await;
        plain.sh(&script).await;
        rolled = roll(&local, rolled).await;

        let all = "{ find . /var /opt -printf '%p %y\n'; grep -r . . /var /opt; } 2>&1 | sort";
        assert_eq!(rolled.sh(all).await, plain.sh(all).await, "after {script}");
        assert_eq!(entries(home.path(), LAYERS), 0);
    }
}

#[tokio::test]
async fn a_fork_does_not_inherit_a_pause_at_the_timeout() {
    let local = fixture::builder().build().unwrap();
    let pausing = spec(|spec| spec.timers.on_timeout = Some(Expiry::Pause));
    let source = Machine::with(&local, &pausing).await;
    let forks = local.snapshots().unwrap().fork(source.id(), &ForkSpec::default()).await.unwrap();
    let fork = Machine(forks.into_iter().next().unwrap().unwrap());

    fork.set_lifetime(Duration::from_millis(1)).await.unwrap();

    eventually("it ends", async || fork.info().await.is_err()).await;
    assert_code(fork.info().await, "sandbox.gone");
}

#[tokio::test]
async fn a_layer_goes_with_its_last_user_even_if_that_was_stopped() {
    let home = public_folder();
    let local = local_at(home.path());
    let source = Machine::on(&local).await;
    source.sh("echo kept > note").await;
    let copy = roll(&local, source).await;
    let forks = local.snapshots().unwrap().fork(copy.id(), &ForkSpec::default()).await.unwrap();
    let fork = Machine(forks.into_iter().next().unwrap().unwrap());
    drop(copy);
    fork.stop().await;
    local.list(&Labels::new()).await.unwrap();
    assert!(names(&local).await.is_empty());

    fork.resume().await;
    assert_eq!(fork.sh("cat note").await, "kept\n");
    fork.set_lifetime(Duration::from_millis(1)).await.unwrap();
    eventually("its layers are swept", async || {
        local.list(&Labels::new()).await.unwrap();
        entries(home.path(), LAYERS) == 0
    })
    .await;
}

#[tokio::test]
async fn a_folder_of_a_snapshot_can_be_moved() {
    let home = public_folder();
    let local = local_at(home.path());
    let source = Machine::on(&local).await;
    source.sh("mkdir -p old/inner full/x; echo a > old/inner/f; ln -s f old/l").await;
    let before = source.sh(&format!("chmod 500 old/inner; cd old; {DESCRIBE}")).await;
    let copy = roll(&local, source).await;

    assert_code(copy.fs().rename(&path("old"), &path("full")).await, "file.not-empty");
    copy.fs().rename(&path("old"), &path("new")).await.unwrap();

    assert_eq!(copy.sh("ls -A").await, "full\nnew\n");
    assert_eq!(copy.sh(&format!("cd new; {DESCRIBE}")).await, before);
}

#[tokio::test]
async fn a_crash_in_a_snapshot_harms_nothing_and_its_remains_are_swept() {
    let home = public_folder();
    let local = local_at(home.path());
    let source = Machine::on(&local).await;
    source.sh("echo old > note").await;
    let older = save(&local, &source, "older").await;
    let whole = entries(home.path(), LAYERS);
    source.sh("mkdir many; touch many/{1..2000}").await;

    // Until the kill comes while a copy is under way.
    while entries(home.path(), LAYERS) == whole {
        let mut copier = fixture::this_binary();
        copier.args(fixture::role("snapshots::copier")).stdout(process::Stdio::null());
        let mut copier = copier.env("COPY_IN", home.path()).env("ID", source.id()).spawn().unwrap();
        eventually("it has begun", async || entries(home.path(), LAYERS) > whole + 1).await;
        copier.kill().unwrap();
        copier.wait().unwrap();
        for finished in local.snapshots().unwrap().list("newer").await.unwrap() {
            local.snapshots().unwrap().delete(&finished.id).await.unwrap();
        }
    }

    assert_eq!(source.sh("ls many | wc -l").await, "2000\n");
    assert_eq!(names(&local).await, ["older"]);
    eventually("the remains are swept", async || {
        local.list(&Labels::new()).await.unwrap();
        entries(home.path(), LAYERS) == whole
    })
    .await;
    assert_eq!(restore(&local, &older).await.sh("cat *").await, "old\n");
}

#[tokio::test]
#[ignore = "a part of a_crash_in_a_snapshot_harms_nothing_and_its_remains_are_swept"]
async fn copier() {
    let (Some(home), Ok(id)) = (env::var_os("COPY_IN"), env::var("ID")) else { return };
    local_at(home.as_ref()).snapshots().unwrap().create(&id, "newer", None).await.unwrap();
}

#[test]
fn a_full_disk_fails_a_snapshot_or_a_write_and_harms_nothing() {
    if !fixture::is_root() {
        return;
    }
    let home = public_folder();
    let script = r#"mount -t tmpfs -o size=64m tmpfs "$SMALL_HOME" && exec "$@""#;
    let mut filler = process::Command::new("unshare");
    filler.args(["--mount", "sh", "-c", script, "sh"]).arg(env::current_exe().unwrap());
    filler.args(fixture::role("snapshots::filler")).env("SMALL_HOME", home.path());
    let output = filler.output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(report.contains("1 passed"), "{report}{}", String::from_utf8_lossy(&output.stderr));
}

#[tokio::test]
#[ignore = "a part of a_full_disk_fails_a_snapshot_or_a_write_and_harms_nothing"]
async fn filler() {
    let Some(home) = env::var_os("SMALL_HOME") else { return };
    let (home, local) = (Path::new(&home), local_at(home.as_ref()));
    let source = Machine::on(&local).await;
    source.sh("echo old > note").await;
    let older = save(&local, &source, "older").await;
    let whole = entries(home, LAYERS);

    source.sh("head -c 35M /dev/zero > large").await;
    // No sandbox may fill the disk, so another program does.
    let mut rest = std::fs::File::create(home.join("rest")).unwrap();
    for is_full in [false, true] {
        if is_full {
            std::io::copy(&mut std::io::repeat(0), &mut rest).unwrap_err();
        }
        assert_code(try_save(&local, &source, "newer").await, "snapshot.disk-full");
        assert_eq!(names(&local).await, ["older"]);
        assert_eq!(entries(home, LAYERS), whole);
    }

    let restoring = spec(|spec| spec.snapshot = Some(older.clone()));
    assert!(local.create(&restoring).await.is_err());

    // Room for part of a draft, and then for a whole one but not for its copy in place.
    assert_code(source.fs().write(&path("note"), vec![1; 9000].into()).await, "file.disk-full");
    rest.set_len(rest.metadata().unwrap().len() - (1 << 20)).unwrap();
    source.sh("ln large again").await;
    for (name, size) in [("note", 2 << 20), ("again", 36 << 20)] {
        assert_code(source.fs().write(&path(name), vec![1; size].into()).await, "file.disk-full");
    }
    source.sh("ln note twin").await;
    assert_code(
        source.fs().write(&path("note"), vec![1; 700 << 10].into()).await,
        "file.disk-full",
    );

    source.stop().await;
    source.resume().await;
    rest.set_len(0).unwrap();
    let left = source.sh("wc -c < large; cat note; ls -A | xargs").await;
    assert_eq!(left, "36700160\nold\nagain large note twin\n");
    assert_eq!(restore(&local, &older).await.sh("cat *").await, "old\n");
}

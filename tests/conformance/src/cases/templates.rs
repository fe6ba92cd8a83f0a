//! Building templates, and starting from them.

use std::{fs, sync::Mutex};

use sandplug_sandbox::{
    FailureKind::{Failed, Invalid, NotFound},
    HostFolder, Result, feature,
    templates::Recipe,
};
use tempfile::TempDir;

use crate::{
    machine::{Machine, assert_fails, eventually, once_free},
    trial::Trial,
};

fn base(trial: &Trial) -> Recipe {
    if trial.has(feature::TEMPLATES_NESTED) {
        Recipe::from_template("base")
    } else {
        Recipe::from_image("debian:12")
    }
}

fn context(files: &[(&str, &str)]) -> (TempDir, Option<HostFolder>) {
    let dir = TempDir::new().unwrap();
    for (path, text) in files {
        fs::create_dir_all(dir.path().join(path).parent().unwrap()).unwrap();
        fs::write(dir.path().join(path), text).unwrap();
    }
    let folder = HostFolder::open(dir.path(), 0).unwrap();
    (dir, Some(folder))
}

/// Returns the log.
async fn build(trial: &Trial, ending: &str, recipe: &Recipe) -> Result<String> {
    let log = Mutex::new(String::new());
    let note = |text: &str| log.lock().unwrap().push_str(text);
    trial.provider.templates()?.build(&trial.name(ending), recipe, &note).await?;
    Ok(log.into_inner().unwrap())
}

async fn start(trial: &Trial, ending: &str) -> Result<Machine> {
    trial.try_machine(|spec| spec.template = trial.name(ending)).await
}

async fn ready_names(trial: &Trial) -> Vec<String> {
    let all = trial.provider.templates().unwrap().list(&trial.name("")).await.unwrap();
    all.into_iter().filter(|it| it.status == "ready").map(|it| it.name).collect()
}

pub(crate) async fn each_step_leaves_its_mark_until_the_template_is_deleted(trial: &Trial) {
    let mut recipe = base(trial)
        .workdir("app")
        .copy("src", "lib")
        .copy("it's é", "./")
        .env("WORD", "a 'b'")
        .run(r#"echo "$WORD" > word; echo "done $((6 * 7))""#);
    let files = [("src/.a", "1"), ("src/d/b", "2"), ("src/c.log", ""), ("it's é", "3")];
    let _dir;
    (_dir, recipe.context) = context(&[&files[..], &[(".dockerignore", "**/*.log")]].concat());
    recipe.start = Some("echo up > started".into());

    assert!(build(trial, "t", &recipe).await.unwrap().contains("done 42"));

    assert_eq!(ready_names(trial).await, [trial.name("t")]);
    let machine = start(trial, "t").await.unwrap();
    let script = "cd /home/user/app; ls lib; cat lib/.a lib/d/b it* word";
    assert_eq!(machine.sh(script).await, "d\n123a 'b'\n");
    let started = "cat /home/user/app/started 2>/dev/null; true";
    eventually("it has started", async || machine.sh(started).await == "up\n").await;

    machine.destroy().await.unwrap();
    let templates = trial.provider.templates().unwrap();
    for _ in 0..2 {
        once_free(async || templates.delete(&trial.name("t")).await).await.unwrap();
    }
    assert_fails(start(trial, "t").await, NotFound, "template.not-found");
}

pub(crate) async fn a_failed_build_names_its_step_and_shows_its_log(trial: &Trial) {
    let recipe = base(trial).run("true").run("echo $((6 * 7))nd try >&2; exit 3").run("true");

    let failure = build(trial, "t", &recipe).await.unwrap_err();

    assert_eq!((failure.kind(), failure.code()), (Failed, "template.build-failed"));
    for words in ["RUN echo $((6 * 7))nd", "42nd try"] {
        assert!(failure.message().contains(words), "{failure}");
    }
    assert!(ready_names(trial).await.is_empty());
    assert!(trial.listed(&[]).await.is_empty());
}

pub(crate) async fn a_copy_cannot_leave_its_context(trial: &Trial) {
    let (dir, _) = context(&[("secret", "hidden"), ("inner/file", "")]);
    let from = |source: &str| {
        let mut recipe = base(trial).copy(source, "got/");
        recipe.context = Some(HostFolder::open(&dir.path().join("inner"), 0).unwrap());
        recipe
    };
    for source in ["../secret", "file/../../secret", "/etc/passwd"] {
        assert_fails(build(trial, "t", &from(source)).await, Invalid, "folder.escape");
    }
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink("..", dir.path().join("inner/up")).unwrap();
        std::os::unix::fs::symlink("../secret", dir.path().join("inner/link")).unwrap();
        assert_fails(build(trial, "t", &from("up/secret")).await, NotFound, "template.source");
        assert!(ready_names(trial).await.is_empty());

        build(trial, "t", &from(".")).await.unwrap();
        let machine = start(trial, "t").await.unwrap();
        assert_eq!(machine.sh("cd got; readlink link; cat link || true").await, "../secret\n");
    }
}

pub(crate) async fn a_template_builds_on_another_and_waits_until_it_is_ready(trial: &Trial) {
    build(trial, "a", &base(trial).run("echo a > marks")).await.unwrap();
    let mut recipe = Recipe::from_template(trial.name("a")).run("echo b >> marks");
    recipe.start = Some("sleep 0.3; echo c > late".into());
    recipe.ready = Some("test -s late".into());
    build(trial, "b", &recipe).await.unwrap();

    assert_eq!(start(trial, "b").await.unwrap().sh("cat marks late").await, "a\nb\nc\n");
}

pub(crate) async fn what_a_provider_cannot_build_is_refused(trial: &Trial) {
    let (mut ready, mut sized) = (base(trial), base(trial));
    (ready.ready, sized.size.memory_mib) = (Some("true".into()), Some(512));
    for (feature, recipe) in [
        (feature::TEMPLATES_IMAGES, Recipe::from_image("debian:12")),
        (feature::TEMPLATES_NESTED, Recipe::from_template("base")),
        (feature::TEMPLATES_READY, ready),
        (feature::TEMPLATES_SIZE, sized),
    ] {
        if !trial.has(feature) {
            trial.assert_unsupported(build(trial, "t", &recipe).await);
        }
    }
    let option = base(trial).install("pip", ["--index-url=x"]);
    assert_fails(build(trial, "t", &option).await, Invalid, "template.recipe");
    assert!(ready_names(trial).await.is_empty());
}

pub(crate) async fn variables_build_on_each_other_and_reach_later_steps_and_commands(
    trial: &Trial,
) {
    const TEXT: &str = r#"$(touch ran) `touch ran` "it's" \ $ é"#;
    let recipe = base(trial)
        .run(r"mkdir -p tools/bin; printf '#!/bin/sh\necho found' > tools/bin/tool; chmod +x tools/bin/tool")
        .env("A", "/home/user/tools")
        .env("B", "$A/bin")
        .env("PATH", "${B}:$PATH")
        .env("C", "${UNSET:-usual}")
        .env("TEXT", TEXT)
        .run(r#"echo "$B $(tool) $C" > step"#);
    build(trial, "t", &recipe).await.unwrap();

    let machine = start(trial, "t").await.unwrap();
    let script = r#"cat step; echo "$B $(tool) $C"; printenv TEXT; test ! -e ran"#;
    let line = "/home/user/tools/bin found usual";
    assert_eq!(machine.sh(script).await, format!("{line}\n{line}\n{TEXT}\n"));
    let own = trial.machine_with(|spec| {
        spec.template = trial.name("t");
        spec.env.insert("C".into(), "the sandbox's".into());
    });
    assert_eq!(own.await.sh("printenv C").await, "the sandbox's\n");
}

pub(crate) async fn commands_run_as_user_and_can_write_where_files_were_copied(trial: &Trial) {
    let mut recipe = base(trial).copy(".", "new/app").run("touch new/app/installed").user("root");
    let rules = ".dockerignore\nhidden\n!hidden/deep/shown";
    let files = [("a", ""), ("hidden/no", ""), ("hidden/deep/shown", ""), (".dockerignore", rules)];
    let _dir;
    (_dir, recipe.context) = context(&files);
    build(trial, "t", &recipe).await.unwrap();

    let machine = start(trial, "t").await.unwrap();
    let script = "echo $HOME; cd new/app; touch ../more more; find . -type f | sort";
    assert_eq!(
        machine.sh(script).await,
        "/home/user\n./a\n./hidden/deep/shown\n./installed\n./more\n"
    );
}

//! The coder plugin, against an endpoint that follows a script. No model takes part.

use std::{
    env, fs,
    path::Path,
    process::Command,
    sync::atomic::{AtomicUsize, Ordering},
};

use sandplug::Start;
use sandplug_standin::{
    GitServer,
    web::{Reply, Web},
};
use sandplug_test_guests::{machine_has, workspace};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::rig::{Rig, Tenant, assert_says, edited_policy};
use crate::{
    memory,
    recorded::{Recording, replayed},
};

const KEY: &str = "sk-made-up-5f3a9c1e77d0";
const TEST: &str = "python3 -B -m unittest -q";

fn sh(folder: &Path, script: &str) -> bool {
    Command::new("sh").args(["-c", script]).current_dir(folder).output().unwrap().status.success()
}

/// A repository with a failing test, or none without git.
fn repository() -> Option<TempDir> {
    let repo =
        machine_has("git --version && command -v python3").then(|| TempDir::new().unwrap())?;
    let test = "import unittest\nfrom mean import mean\nclass T(unittest.TestCase):\n    \
                def test_mean(self): self.assertEqual(mean([1, 2]), 1.5)\n";
    fs::write(repo.path().join("test_mean.py"), test).unwrap();
    fs::write(repo.path().join("mean.py"), "def mean(xs):\r\n    return sum(xs) // len(xs)\r\n")
        .unwrap();
    fs::write(repo.path().join("decoy"), "sk-made-up-decoy").unwrap();
    let commit =
        "git init -q && git add . && git -c user.name=A -c user.email=a@a.invalid commit -m a";
    assert!(sh(repo.path(), commit));
    Some(repo)
}

fn completion(message: &Value) -> Reply {
    Reply::new(200, json!({ "choices": [{ "message": message }] }).to_string())
}

fn calling(name: &str, arguments: &Value) -> Reply {
    let function = json!({ "name": name, "arguments": arguments.to_string() });
    let calls = json!([{ "id": name, "type": "function", "function": function }]);
    completion(&json!({ "role": "assistant", "content": null, "tool_calls": calls }))
}

fn saying(text: &str) -> Reply {
    completion(&json!({ "role": "assistant", "content": text }))
}

/// Gives each reply in turn, and the last for ever.
fn endpoint(replies: Vec<Reply>) -> Web {
    let next = AtomicUsize::new(0);
    let script =
        move |_: &_| replies[next.fetch_add(1, Ordering::Relaxed).min(replies.len() - 1)].clone();
    Web::start(script).unwrap()
}

/// What each of the model's calls was answered.
fn results(model: &Web) -> Vec<String> {
    let last: Value = serde_json::from_slice(&model.visits().last().unwrap().body).unwrap();
    let answers = last["messages"].as_array().unwrap().iter().filter(|it| it["role"] == "tool");
    answers.map(|it| it["content"].as_str().unwrap().into()).collect()
}

async fn start_at(tenant: &Tenant, model: &Web, repo: &Path, edits: &[(&str, &str)]) -> Rig {
    start_with(tenant, model, edits, |start| start.folder("repo", repo)).await
}

async fn start_with(
    tenant: &Tenant,
    model: &Web,
    edits: &[(&str, &str)],
    settings: impl FnOnce(Start) -> Start,
) -> Rig {
    let url = model.url();
    let own = [("api.openai.com", url.as_str()), ("from-env = \"OPENAI_API_KEY\"", "")];
    let policy = edited_policy("plugins/coder", &[&own, edits].concat());
    let plugin = tenant.load(sandplug_test_guests::rust("coder")).await;
    let secrets = |start: Start| start.secret("model", KEY).secret("git", GitServer::PASSWORD);
    tenant.start(plugin, policy, |start| settings(secrets(start))).await
}

fn task(model: &Web) -> Value {
    json!({ "task": "Fix the test", "endpoint": model.url() + "/v1/", "model": "scripted" })
}

#[tokio::test]
async fn it_fixes_a_failing_test_and_only_the_endpoint_sees_the_key() {
    let Some(repo) = repository() else { return };
    let mark = repo.path().display().to_string();
    let old = "(xs):\n    return sum(xs) //";
    let scan = "grep -rsl 'sk-made-u[p]' /home /tmp /etc /proc/[0-9]*/environ /proc/[0-9]*/cmdline";
    let model = endpoint(vec![
        Reply::new(429, "slow down").header("retry-after", "0"),
        calling("run", &json!({ "command": TEST })),
        calling(
            "edit",
            &json!({ "path": "mean.py", "old_text": old, "new_text": old.replace("//", "/") }),
        ),
        calling("write_file", &json!({ "path": "NOTES", "text": "é\n" })),
        calling("run", &json!({ "command": TEST })),
        calling("run", &json!({ "command": format!("{scan}; true") })),
        saying(&format!("{mark} is fixed, thanks to {KEY}")),
    ]);
    let mut rig = start_at(&Tenant::new(), &model, repo.path(), &[]).await;

    let solution = rig.ok("solve", task(&model)).await;
    assert_eq!((&solution["finished"], &solution["steps"]), (&json!(true), &json!(6)));
    assert_eq!(solution["summary"], format!("{mark} is fixed, thanks to [redacted]"));
    assert_eq!(rig.sandboxes().await.len(), 0);
    let results = results(&model);
    assert!(
        results[0].contains("1 != 1.5") && results[0].ends_with("[exit code 1]"),
        "{results:?}"
    );
    assert!(results[3].ends_with("OK\n[exit code 0]"), "{results:?}");
    assert!(!sh(repo.path(), TEST), "the repository itself is as it was");
    fs::write(repo.path().join("patch"), solution["patch"].as_str().unwrap()).unwrap();
    assert!(sh(repo.path(), &format!("git apply patch && test -e NOTES && {TEST}")), "{solution}");

    for visit in model.visits() {
        assert_eq!(visit.target, "/v1/chat/completions");
        assert_eq!(visit.headers["authorization"], format!("Bearer {KEY}"));
    }
    assert_eq!(results[4], "/home/user/repo/decoy\n[exit code 0]");
    let memories = memory::of_guests_with(&mark);
    assert!(memories.len() == 1 && memories[0].contains("You are a software engineer"));
    let logs = rig.reported();
    let (trail, printed) =
        (format!("{:?}", rig.tenant.trail), String::from_utf8_lossy(&logs.stdout));
    assert!(trail.contains("secrets.http") && printed.contains("1 != 1.5"));
    for place in [&*memories[0], &trail, &printed, &format!("{:?}", logs.messages)] {
        assert!(!place.contains(&KEY[11..]));
    }
    rig.close().await;
}

/// With `REMAKE_RECORDING` set, this first replaces the recording that `tests.json` names.
#[tokio::test]
async fn it_replays_a_new_recording_and_the_one_of_its_case() {
    let Some(repo) = repository() else { return };
    let model = endpoint(vec![
        calling("edit", &json!({ "path": "mean.py", "old_text": "//", "new_text": "/" })),
        calling("run", &json!({ "command": TEST })),
        saying("It divides properly now."),
    ]);
    let recording = Recording::new();
    let settings = |start| recording.of(start).folder("repo", repo.path());
    let mut rig = start_with(&Tenant::new(), &model, &[], settings).await;
    let solution = rig.ok("solve", task(&model)).await;
    rig.close().await;
    drop(model);

    let content = String::from_utf8_lossy(&fs::read(recording.path()).unwrap()).into_owned();
    for private in [KEY, repo.path().to_str().unwrap(), workspace().to_str().unwrap()] {
        assert!(!content.contains(private), "{private}");
    }
    let committed = workspace().join("plugins/coder/fix.recording");
    if env::var_os("REMAKE_RECORDING").is_some() {
        fs::copy(recording.path(), &committed).unwrap();
    }
    assert!(solution["patch"].as_str().unwrap().contains("sum(xs) / len(xs)"), "{solution}");
    for file in [recording.path(), committed] {
        let results = replayed(&sandplug_test_guests::rust("coder"), &file).await;
        assert_eq!(results, std::slice::from_ref(&solution));
    }
}

#[tokio::test]
async fn an_endpoint_that_stalls_or_sends_nonsense_ends_in_an_error_and_no_sandbox() {
    let Some(repo) = repository() else { return };
    let cases = [
        (Reply::silence(), "http.timeout", "no answer from the model"),
        (Reply::new(200, "{\"choi").then_stall(), "http.timeout", "sent nothing for 1s"),
        (Reply::new(200, "{\"choices\": [{"), "model.malformed", "EOF"),
        (Reply::new(200, "{}"), "model.malformed", "choices[0].message"),
        (Reply::new(401, format!("bad key {KEY}")), "model.refused", "401: bad key [redacted]"),
    ];
    let model = endpoint(cases.iter().map(|case| case.0.clone()).collect());
    let (mut rig, mut input) =
        (start_at(&Tenant::new(), &model, repo.path(), &[]).await, task(&model));
    input["model_timeout_ms"] = 1000.into();
    for (_, code, words) in cases {
        assert_says(&rig.fails("solve", input.clone(), code).await, words);
        assert_eq!(rig.sandboxes().await.len(), 0);
    }
    rig.close().await;
}

#[tokio::test]
async fn a_models_mistakes_go_back_to_it_until_its_steps_are_spent() {
    let Some(repo) = repository() else { return };
    let server = GitServer::start().unwrap();
    let latin =
        r"printf 'caf\351\n' > f; git -c user.name=M -c user.email=m@m.invalid commit -qam m";
    let model = endpoint(vec![
        calling("fly", &json!({})),
        calling("write_file", &json!({ "path": "../outside", "text": "" })),
        calling("edit", &json!({ "path": "f", "old_text": "two", "new_text": "" })),
        calling("run", &json!({ "command": latin })),
    ]);
    let (tenant, network) = Tenant::near(server.address());
    let network = format!("{network}\n[processes]");
    let git = format!(
        "[secrets.git]\ngit = {{ host = 'http://{}', username = 'bot' }}\n[folders]",
        server.address()
    );
    let edits = [("[processes]", network.as_str()), ("[folders]", &git)];
    let (mut rig, mut input) = (start_at(&tenant, &model, repo.path(), &edits).await, task(&model));
    input["repository"] = json!({ "git": { "url": server.url(), "secret": "git" } });
    input["max_steps"] = 4.into();

    let solution = rig.ok("solve", input).await;
    assert_eq!((&solution["finished"], model.visits().len()), (&json!(false), 4));
    assert!(results(&model).iter().all(|it| it.starts_with("error: ")), "{:?}", results(&model));
    fs::write(repo.path().join("patch"), solution["patch"].as_str().unwrap()).unwrap();
    let apply = format!("git apply {}/patch && od -An -tx1 f", repo.path().display());
    assert_eq!(server.sh(&apply).unwrap(), " 63 61 66 e9 0a\n");
    rig.close().await;
}

/// The patch of a model that runs one script, applied to the repository.
async fn applied(repo: &Path, script: &str, last: Reply) -> (Value, Vec<String>) {
    let model = endpoint(vec![calling("run", &json!({ "command": script })), last]);
    let mut rig = start_at(&Tenant::new(), &model, repo, &[]).await;
    let solution = rig.ok("solve", task(&model)).await;
    rig.close().await;
    fs::write(repo.join(".git/patch"), solution["patch"].as_str().unwrap()).unwrap();
    assert!(sh(repo, "git apply .git/patch"), "{script}: {solution}");
    (solution, results(&model))
}

#[tokio::test]
async fn the_patch_holds_the_work_whatever_the_model_does_with_git() {
    let commit = "git -c user.name=M -c user.email=m@m.invalid";
    for then in [
        "true",
        "rm -rf .git",
        "git update-index --assume-unchanged kept.log; git config diff.noprefix true",
        "git rm -q --cached kept.log; echo '*' > .git/info/exclude",
        "git init -q new; git -C new add .",
        &format!("git checkout -qb fix; git add .; {commit} commit -qm m; git checkout -q -"),
        &format!("{commit} stash -u"),
    ] {
        let Some(repo) = repository() else { return };
        assert!(sh(
            repo.path(),
            "echo '*.log' > .gitignore; echo a > kept.log; git add -f kept.log"
        ));
        let work =
            format!("echo b >> kept.log; mkdir new; echo c > new/f; touch scratch.log; {then}");

        applied(repo.path(), &work, saying("done")).await;

        let check = r#"test "$(cat kept.log new/f | xargs)" = 'a b c' && ! test -e scratch.log"#;
        assert!(sh(repo.path(), check), "{then}");
    }
}

#[tokio::test]
async fn ignored_files_never_reach_the_model_and_a_late_failure_keeps_the_work() {
    let Some(repo) = repository() else { return };
    assert!(sh(repo.path(), "echo .env > .gitignore; echo KEY=hunter2 > .env"));

    let script = "grep -r hunter[2] .; echo a > made; echo b > .env.new";
    let (solution, results) = applied(repo.path(), script, Reply::new(400, "no more")).await;

    assert_eq!(results, ["[exit code 0]"]);
    assert_eq!((&solution["finished"], &solution["steps"]), (&json!(false), &json!(1)));
    assert!(solution["error"].as_str().unwrap().starts_with("model.refused: "), "{solution}");
    assert!(repo.path().join("made").exists());
}

#[tokio::test]
async fn an_ignored_file_that_the_model_writes_is_in_the_patch() {
    let Some(repo) = repository() else { return };
    fs::write(repo.path().join(".gitignore"), "dist/").unwrap();
    let write = calling("write_file", &json!({ "path": "./dist/a b", "text": "a" }));
    let model = endpoint(vec![write, saying("done")]);
    let mut rig = start_at(&Tenant::new(), &model, repo.path(), &[]).await;

    let solution = rig.ok("solve", task(&model)).await;

    assert!(solution["patch"].as_str().unwrap().contains("+++ b/dist/a b"), "{solution}");
    rig.close().await;
}

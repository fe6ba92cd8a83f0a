//! Given one image, the plugins answer on Docker exactly as they do on `local`.

use std::{fs, sync::Arc};

use sandplug::{
    Host,
    local::Local,
    sandbox::{Home, Provider},
};
use sandplug_standin::{
    engine::Engine,
    images::{Image, Layer},
};
use sandplug_test_guests::{rust, workspace};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{
    local::rig::edited_policy,
    providers::{docker, home},
};

fn toolbox_calls() -> Vec<(&'static str, Value)> {
    let exec = |command| ("exec", json!({ "command": command }));
    vec![
        exec("id; umask; pwd; env | sort; stat -c '%U %G %a' . /tmp"),
        exec("sudo id -u && sudo touch /etc/mine && ! rm -f /etc/mine"),
        exec("echo out; echo err >&2; kill -TERM $$"),
        ("exec", json!({ "command": "echo early; sleep 600", "timeout_ms": 2000 })),
        exec("curl --silent http://example.invalid"),
        ("write_file", json!({ "path": "repo/a é.txt", "text": "one\ntwo\n" })),
        ("edit", json!({ "path": "repo/a é.txt", "old_text": "two", "new_text": "2" })),
        ("read_file", json!({ "path": "repo/a é.txt" })),
        ("list_dir", json!({ "path": "repo" })),
        ("grep", json!({ "pattern": "^2", "path": "repo" })),
        exec("git -c init.defaultBranch=main init repo"),
        ("git_status", json!({ "path": "repo" })),
        ("run_code", json!({ "code": "print('hi'); 6 * 7" })),
        ("read_file", json!({ "path": "/etc/shadow" })),
        ("write_file", json!({ "path": "/etc/mine", "text": "" })),
    ]
}

/// Each call's result, or the code of its error.
async fn answers(provider: Arc<dyn Provider>, folder: &TempDir, template: &str) -> Vec<Value> {
    let host = Host::builder().shared_provider(provider).home(Home::at(folder)).build().unwrap();
    let check = vec![("check", json!({ "command": "bash test.sh" }))];
    let mut answers = Vec::new();
    for (name, calls) in [("toolbox", toolbox_calls()), ("repo-check", check)] {
        let policy =
            edited_policy(&format!("plugins/{name}"), &[("\"base\"", &format!("'{template}'"))]);
        let mut start = host.load(rust(name)).await.unwrap().start(policy);
        if name == "repo-check" {
            start = start.folder("repo", workspace().join("examples/demo-project"));
        }
        let mut instance = start.await.unwrap();
        for (tool, input) in calls {
            let answer = instance.call(tool, input).await;
            answers.push(answer.unwrap_or_else(|error| error.code().into()));
        }
        instance.close().await.unwrap();
    }
    answers
}

#[tokio::test]
async fn the_toolbox_and_repo_check_give_equal_results() {
    let Some(engine) = Engine::shared() else { return };
    let (folder, template) = (TempDir::new().unwrap(), format!("oci://{}", engine.image()));
    fs::create_dir_all(home().cache()).unwrap();
    std::os::unix::fs::symlink(home().cache(), folder.path().join("cache")).unwrap();
    let local = Local::builder().home(Home::at(&folder)).build().unwrap();
    let (layer, archive) = (fs::read(&engine.base_image().tar).unwrap(), folder.path().join("tar"));
    fs::write(&archive, Image::of([Layer::from_tar(layer)]).docker_archive(engine.image()))
        .unwrap();
    local.import_image(archive, Some(&template), &|_| ()).await.unwrap();

    let on_local = answers(Arc::new(local), &folder, &template).await;
    let on_docker = answers(Arc::new(docker(engine, Home::at(&folder))), &folder, &template).await;

    assert_eq!(on_local[1]["stdout"], "0\n", "{on_local:#?}");
    assert_eq!(on_local.last().unwrap()["passed"], true, "{on_local:#?}");
    let differences: Vec<_> = on_local.iter().zip(&on_docker).filter(|(a, b)| a != b).collect();
    assert!(differences.is_empty(), "first on local, then on Docker: {differences:#?}");
}

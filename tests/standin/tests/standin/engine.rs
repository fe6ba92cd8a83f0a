//! The engine that tests start is a real one, and leaves nothing behind.

use std::{
    collections::BTreeMap,
    io::{BufRead, BufReader},
    path::Path,
    process::{Command, Stdio},
    thread,
    time::Duration,
};

use sandplug_standin::{
    engine::{Engine, Kind},
    images::{Image, Layer},
};
use sandplug_test_guests::wants_slow_tests;

fn run(engine: &Engine, options: &str, image: &str, script: &str) -> String {
    let start = ["run", "--network=none"].into_iter().chain(options.split(' '));
    engine.docker(start.chain([image, "sh", "-c", script]))
}

#[test]
fn each_kind_runs_pulls_and_keeps_its_data_through_a_crash() {
    if !wants_slow_tests() {
        return;
    }
    for engine in Kind::ALL.into_iter().filter_map(Engine::start_as) {
        let script = "python3 -c 'import pandas' && git init -q && awk 'BEGIN { print 1 }' > /v/a";
        run(&engine, "--name=first --volume=kept:/v", engine.image(), script);
        let registry = engine.registry();
        let pushed = registry.push("1", &[&Image::of([Layer::of_programs("sh cat")])]);

        engine.crash();
        engine.start_again();

        let image = pushed.trim_start_matches("oci://");
        assert_eq!(run(&engine, "--rm --volume=kept:/v", image, "cat /v/a"), "1");
        assert_eq!(engine.containers(), ["first"]);
        assert_eq!(engine.volumes(), ["kept"]);
        assert_eq!(engine.images(), [image, engine.image()]);
    }
}

#[test]
fn it_ends_with_a_test_that_is_killed() {
    if !wants_slow_tests() || Engine::start().is_none() {
        return;
    }
    let mut command = Command::new(env!("CARGO_BIN_EXE_sandplug-standin"));
    command.arg("docker").stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut test = command.spawn().unwrap();
    let line = BufReader::new(test.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let env: BTreeMap<String, String> = serde_json::from_str(&line).unwrap();
    let script = "docker pause $(docker run -d --network=none $SANDPLUG_DOCKER_IMAGE sleep 999)";
    assert!(Command::new("sh").args(["-c", script]).envs(&env).output().unwrap().status.success());
    let folder = Path::new(env["DOCKER_HOST"].trim_start_matches("unix://")).parent().unwrap();
    let cgroups = || {
        let mut find = Command::new("find");
        find.args(["/sys/fs/cgroup", "-name"]).args(folder.file_name()).output().unwrap().stdout
    };
    assert!(!cgroups().is_empty());

    test.kill().and_then(|()| test.wait()).unwrap();

    (0..900)
        .take_while(|_| folder.exists())
        .for_each(|_| thread::sleep(Duration::from_millis(100)));
    assert!(!folder.exists());
    // A cgroup can be removed only once it has no process.
    assert_eq!(String::from_utf8_lossy(&cgroups()), "");
}

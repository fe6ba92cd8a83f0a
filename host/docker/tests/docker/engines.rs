//! Finding the engine, and engines that are missing, old, or restarted.

use std::{
    env,
    fs::{self, Permissions},
    os::unix::{fs::PermissionsExt, net::UnixListener, process::CommandExt},
    process,
    time::Duration,
};

use sandplug_docker::Docker;
use sandplug_sandbox::{Command, FailureKind, Home, Provider, SandboxSpec, SandboxState, feature};
use sandplug_standin::{
    engine::{Engine, Kind},
    web::{Reply, Web},
};
use sandplug_test_guests::machine_has;
use serde_json::json;

use crate::fixture::{Machine, assert_code, builder_at, role, stdout};

const NOBODY: u32 = 65534;

fn docker_at(host: &str) -> Docker {
    Docker::builder().home(Home::at("/nonexistent")).host(host).build().unwrap()
}

#[tokio::test]
async fn a_missing_engine_and_a_wrong_address_name_the_fix() {
    let folder = tempfile::tempdir().unwrap();
    let socket = folder.path().join("engine.sock");
    let docker = docker_at(&format!("unix://{}", socket.display()));
    for _ in 0..2 {
        let failure =
            assert_code(docker.create(&SandboxSpec::default()).await, "docker.unavailable");
        assert!(failure.message().contains("start Docker"), "{failure}");
        assert!(!failure.message().contains("engine.sock"), "{failure}");
        // What an engine leaves when it is killed.
        drop(UnixListener::bind(&socket));
    }
    assert_code(docker_at("ssh://localhost").ping_engine().await, "docker.host");
    assert_code(Docker::builder().image("oci://localhost/a").build(), "docker.image");
}

#[tokio::test]
async fn an_engine_that_is_old_or_for_another_platform_is_refused() {
    let ours = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };
    for (api, system, architecture, code, words) in [
        ("1.40", "linux", ours, "docker.version", "upgrade it to Docker 20.10"),
        ("1.47", "windows", ours, "docker.platform", "switch it to Linux containers"),
        ("1.47", "linux", "s390x", "docker.platform", "runs on s390x"),
    ] {
        let version =
            json!({ "Version": "1", "ApiVersion": api, "Os": system, "Arch": architecture });
        let web = Web::start(move |_| Reply::new(200, version.to_string())).unwrap();
        let docker = docker_at(&format!("tcp://{}", web.address()));
        let failure = assert_code(docker.create(&SandboxSpec::default()).await, code);
        assert!(failure.message().contains(words), "{failure}");
    }
}

/// Prints what the default settings find.
#[tokio::test]
async fn finder() {
    if env::var_os("FIND").is_some() {
        let found =
            Docker::builder().home(Home::at("/nonexistent")).build().unwrap().ping_engine().await;
        eprintln!("{}", found.unwrap_or_else(|failure| failure.to_string()));
    }
}

fn found_by(finder: &mut process::Command) -> String {
    String::from_utf8(finder.env("FIND", "1").output().unwrap().stderr).unwrap()
}

#[test]
fn the_engine_is_found_by_its_variable_or_its_context() {
    let Some(engine) = Engine::shared() else { return };
    let config = tempfile::tempdir().unwrap();
    let context = config.path().join("contexts/meta/any");
    fs::create_dir_all(&context).unwrap();
    let meta = json!({ "Name": "ours", "Endpoints": { "docker": { "Host": engine.host() } } });
    fs::write(context.join("meta.json"), meta.to_string()).unwrap();
    fs::write(config.path().join("config.json"), r#"{"currentContext": "ours"}"#).unwrap();
    let find = |variables: &[(&str, &str)]| {
        let mut finder = role("engines::finder");
        found_by(finder.env_clear().env("DOCKER_CONFIG", config.path()).envs(variables.to_vec()))
    };

    let name = if engine.is_podman() { "Podman " } else { "Docker " };
    assert!(find(&[]).starts_with(name));
    assert!(find(&[("DOCKER_CONTEXT", "other")]).contains("no Docker context `other`"));
    assert!(find(&[("DOCKER_CONTEXT", "other"), ("DOCKER_HOST", engine.host())]).starts_with(name));
}

#[test]
fn a_socket_that_this_user_may_not_open_names_the_fix() {
    let folder = tempfile::tempdir().unwrap();
    fs::set_permissions(&folder, Permissions::from_mode(0o755)).unwrap();
    let socket = folder.path().join("engine.sock");
    let _listener = UnixListener::bind(&socket).unwrap();
    fs::set_permissions(&socket, Permissions::from_mode(0o000)).unwrap();
    let mut finder = role("engines::finder");
    // No mode keeps root out.
    if fs::File::options().write(true).open("/etc/passwd").is_ok() {
        finder.uid(NOBODY).gid(NOBODY).current_dir("/");
    }
    let said = found_by(finder.env("DOCKER_HOST", format!("unix://{}", socket.display())));
    assert!(said.contains("add the user to the group `docker`"), "{said}");
}

#[tokio::test(flavor = "multi_thread")]
async fn an_engine_that_restarts_in_mid_command_loses_no_file() {
    let Some(engine) = Engine::start() else { return };
    let home = tempfile::tempdir().unwrap();
    let docker = builder_at(&engine, home.path()).build().unwrap();
    let sandbox =
        docker.create(&SandboxSpec::default().lifetime(Duration::from_secs(30))).await.unwrap();
    sandbox.set_lifetime(Duration::from_hours(1)).await.unwrap();

    for (round, end) in [Engine::crash, Engine::stop].into_iter().enumerate() {
        stdout(&*sandbox, Command::shell(format!("printf {round} >> note"))).await;
        let process =
            sandbox.processes().unwrap().spawn(&Command::new(["sleep", "900"])).await.unwrap();
        end(&engine);
        let failure = process.wait().await.unwrap_err();
        assert!(failure.message().contains("keeps its files"), "{failure}");
        assert_eq!(failure.kind(), FailureKind::Unavailable);
        assert_code(sandbox.destroy().await, "docker.unavailable");

        engine.start_again();
        let reopened =
            builder_at(&engine, home.path()).build().unwrap().open(sandbox.id()).await.unwrap();
        let info = reopened.info().await.unwrap();
        // Podman's containers outlive its service.
        assert!(info.state == SandboxState::Stopped || (engine.is_podman() && round == 1));
        assert!(info.expires_at.unwrap() > info.created_at + Duration::from_mins(59));
        sandbox.lifecycle().unwrap().resume(Duration::from_hours(1)).await.unwrap();
    }
    assert_eq!(stdout(&*sandbox, Command::new(["cat", "note"])).await, "01");
    sandbox.destroy().await.unwrap();
    assert_eq!(engine.containers(), [""; 0]);
}

#[tokio::test]
async fn a_killed_container_is_found_stopped_and_runs_our_init_again() {
    let Some(machine) = Machine::new().await else { return };
    machine
        .as_root("echo kept > /note; mkdir /.sandplug-init; ln -s /note /.sandplug-launch")
        .await;
    let process =
        machine.processes().unwrap().spawn(&Command::new(["sleep", "900"])).await.unwrap();
    machine.engine.docker(["kill", &machine.container()]);

    let failure = assert_code(process.wait().await, "docker.interrupted");
    assert!(failure.message().contains("resume it"), "{failure}");
    machine.lifecycle().unwrap().resume(Duration::from_mins(1)).await.unwrap();
    assert_eq!(machine.sh("cat /note; ls -A / | grep sandplug; true").await, "kept\n");
}

#[tokio::test]
async fn a_runtime_is_used_or_refused() {
    let unknown = Machine::try_with(|builder| builder.runtime("no-such-runtime"), |_| ());
    let Some(unknown) = unknown.await else { return };
    let failure = unknown.map(drop).unwrap_err();
    assert!(failure.message().contains("no-such-runtime"), "{failure}");
}

#[tokio::test]
#[ignore = "needs gVisor"]
async fn commands_terminals_and_files_work_under_gvisor() {
    if !machine_has("PATH=$PATH:/usr/local/bin; command -v runsc") {
        return;
    }
    let Some(engine) = Engine::start_as(Kind::Docker) else { return };
    let home = tempfile::tempdir().unwrap();
    let docker = builder_at(&engine, home.path()).runtime("runsc").build().unwrap();
    let sandbox = docker.create(&SandboxSpec::default()).await.unwrap();

    sandbox.files(None).unwrap().write(&"note".parse().unwrap(), "kept".into()).await.unwrap();
    let said =
        stdout(&*sandbox, Command::shell("cat note; dmesg | grep -c 'Starting gVisor'")).await;
    assert_eq!(said, "kept1\n");
    let mut terminal = Command::new(["test", "-t", "0"]);
    terminal.terminal = Some(sandplug_sandbox::Terminal::new(24, 80));
    stdout(&*sandbox, terminal).await;
    let daemon = Command::shell("setsid sleep 900 & sleep 900").timeout(Duration::from_secs(1));
    assert!(sandbox.processes().unwrap().run(&daemon).await.unwrap().status.timed_out);
    crate::fixture::eventually("its tree has ended", async || {
        sandbox.processes().unwrap().is_idle().await.unwrap()
    })
    .await;
    sandbox.destroy().await.unwrap();
}

#[tokio::test]
#[ignore = "starts an engine of its own"]
async fn a_cap_that_a_rootless_engine_cannot_enforce_is_unsupported() {
    let Some(engine) = Engine::start_as(Kind::RootlessPodman) else { return };
    let home = tempfile::tempdir().unwrap();
    let builder = builder_at(&engine, home.path());
    let mut spec = SandboxSpec::default();
    let sandbox = builder.clone().build().unwrap().create(&spec).await.unwrap();
    assert_eq!(stdout(&*sandbox, Command::shell("sudo id -un")).await, "root\n");
    sandbox.destroy().await.unwrap();

    // The engine of these tests is given no cgroup.
    let few_processes = builder.clone().max_processes(64).build().unwrap();
    assert_code(few_processes.create(&spec).await, "docker.max-processes");
    spec.max_size.cpus = Some(1);
    assert_code(builder.clone().build().unwrap().create(&spec).await, feature::SANDBOX_CPUS);
    (spec.max_size.cpus, spec.max_size.memory_mib) = (None, Some(64));
    assert_code(builder.build().unwrap().create(&spec).await, feature::SANDBOX_MEMORY);
    assert_eq!(engine.containers(), [""; 0]);
}

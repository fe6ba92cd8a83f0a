//! `sandplug push`, `pull` and `compile`, with a real registry.

use std::{fs, path::PathBuf, process::Command};

use sandplug_standin::e2b::StandIn;
use sandplug_test_guests::{package, skip_test};
use serde_json::json;

use crate::{
    registry::Registry,
    user::{Ended, User},
};

/// Writes a plugin that no other test has, and so no cache either.
fn variant(user: &User, file: &str, mark: &str) -> Vec<u8> {
    let tools = json!([{ "name": "t", "input_schema": {} }]);
    let manifest = json!({ "name": "x", "version": "1", "capabilities": [], "tools": tools });
    let mut wasm = wat::parse_str(sandplug_test_guests::wat(&manifest, "")).unwrap();
    let name = format!("{mark} {}", user.path("").display());
    let length = u8::try_from(name.len()).unwrap();
    wasm.extend([&[0, length + 1, length], name.as_bytes()].concat());
    user.write(file, &wasm);
    wasm
}

fn blob(user: &User, digest: &str) -> PathBuf {
    user.path(&format!(
        "store/docker/registry/v2/blobs/sha256/{}/{}/data",
        &digest[7..9],
        &digest[7..]
    ))
}

fn cached(user: &User, digest: &str, extension: &str) -> Option<PathBuf> {
    let folders = fs::read_dir(user.path("home/cache")).unwrap().map(|it| it.unwrap().path());
    folders.map(|it| it.join(&digest[7..]).with_extension(extension)).find(|it| it.exists())
}

#[test]
fn a_pinned_plugin_is_pushed_pulled_and_run_and_then_needs_no_registry() {
    let mut user = User::new();
    let Some(registry) = Registry::start(&mut user) else { return };
    let name = registry.name("tools:1");
    let digest = user.run(&["push", "toolbox.wasm", &name]).ok();
    assert_eq!(user.run(&["inspect", &name, "--json"]).json()["digest"], digest.trim());
    assert_eq!(user.run(&["pull", &name, "--digest", &digest]).ok(), "tools.wasm\n");
    assert_eq!(
        fs::read(user.path("tools.wasm")).unwrap(),
        fs::read(user.path("toolbox.wasm")).unwrap()
    );

    drop(registry);
    user.write(
        "pin.toml",
        format!("version = 1\ndigest = '{}'\n[sandboxes]\n[processes]", digest.trim()),
    );
    for source in [&name, "tools.wasm"] {
        let ran =
            user.run(&["run", source, "exec", r#"{"command": "echo hi"}"#, "--policy", "pin.toml"]);
        assert_eq!(ran.json()["stdout"], "hi\n");
    }
    user.write(
        "mcp.toml",
        format!(
            "version = 1\n[plugins.a]\npath = '{name}'\ndigest = '{}'\npolicy = 'toolbox.toml'",
            digest.trim()
        ),
    );
    let list = r#"{"jsonrpc": "2.0", "id": 1, "method": "tools/list"}"#;
    assert!(user.feed(&["mcp", "--config", "mcp.toml"], list).ok().contains("read_file"));
    user.run(&["pull", &name]).assert_refused(1, &[&name]);
}

#[test]
fn a_tampered_plugin_is_neither_compiled_nor_saved() {
    let mut user = User::new();
    let Some(registry) = Registry::start(&mut user) else { return };
    let (name, good, evil) = (
        registry.name("small"),
        variant(&user, "good.wasm", "good"),
        variant(&user, "evil.wasm", "evil"),
    );
    let push = |file| user.run(&["push", file, &name]).ok().trim().to_owned();
    let pinned = push("good.wasm");
    user.write("pin.toml", format!("version = 1\ndigest = '{pinned}'"));
    let run = |source: &str| user.run(&["run", source, "t", "--policy", "pin.toml"]);

    // The registry serves other bytes, or only some.
    for served in [&evil[..], &good[..good.len() / 2]] {
        fs::write(blob(&user, &pinned), served).unwrap();
        for ended in [run(&name), user.run(&["pull", &name])] {
            assert!(
                !ended.0.status.success() && ended.stderr().contains(&name),
                "{}",
                ended.stderr()
            );
        }
        assert!(!user.path("small.wasm").exists() && cached(&user, &pinned, "wasm").is_none());
    }

    // The tag is moved.
    let other = push("evil.wasm");
    fs::remove_file(cached(&user, &other, "cwasm").unwrap()).unwrap();
    for source in [&name, "evil.wasm"] {
        run(source).assert_refused(2, &[&other, &pinned]);
    }
    assert_eq!(cached(&user, &other, "cwasm"), None);

    // The cache is damaged.
    fs::write(blob(&user, &pinned), &good).unwrap();
    push("good.wasm");
    assert_eq!(run(&name).ok(), "null\n");
    fs::write(cached(&user, &pinned, "wasm").unwrap(), evil).unwrap();
    assert_eq!(run(&name).ok(), "null\n");
    assert_eq!(fs::read(cached(&user, &pinned, "wasm").unwrap()).unwrap(), good);
}

#[test]
fn a_reference_with_a_digest_outlasts_its_tag_and_refuses_another_manifest() {
    let mut user = User::new();
    let Some(registry) = Registry::start(&mut user) else { return };
    let name = registry.name("small");
    let push = |mark: &str| {
        let wasm = variant(&user, "pushed.wasm", mark);
        user.run(&["push", "pushed.wasm", &format!("{name}:1")]).ok();
        let tag = "store/docker/registry/v2/repositories/team/small/_manifests/tags/1/current/link";
        (wasm, fs::read_to_string(user.path(tag)).unwrap())
    };
    let ((wasm, first), (_, second)) = (push("first"), push("second"));
    let reference = format!("{name}@{first}");
    user.run(&["pull", &reference]).ok();
    assert_eq!(fs::read(user.path("small.wasm")).unwrap(), wasm);
    user.run(&["push", "small.wasm", &reference]).assert_refused(2, &["push to a tag"]);

    fs::copy(blob(&user, &second), blob(&user, &first)).unwrap();
    user.run(&["pull", &reference, "--output", "other.wasm"]).assert_refused(1, &[&first]);
    assert!(!user.path("other.wasm").exists());
}

#[test]
fn each_mistake_with_a_registry_is_named() {
    let mut user = User::new();
    let Some(registry) = Registry::start(&mut user) else { return };
    let name = registry.name("absent");
    user.run(&["pull", &name]).assert_refused(1, &["no such name or tag"]);
    user.run(&["push", "toolbox.toml", &name]).assert_refused(2, &["not WebAssembly"]);
    user.run(&["pull", &name, "--digest", "abc"]).assert_refused(2, &["64 hex digits"]);
    for unfit in
        [name.to_uppercase().replace("OCI", "oci"), name.replace("oci://", ""), "oci://".into()]
    {
        user.run(&["pull", &unfit]).assert_refused(2, &["oci://REGISTRY/NAME:TAG"]);
    }
    user.write("config.json", "{}");
    user.run(&["pull", &name]).assert_refused(1, &["docker login"]);
    user.run(&["push", "toolbox.wasm", &name]).assert_refused(1, &["docker login"]);
}

#[test]
#[ignore = "`cargo xtask test --all` runs it"]
fn the_edge_host_runs_precompiled_code_on_e2b_with_no_disk_and_refuses_other_code() {
    let Some(edge) = package("debug/packages", "bin") else {
        return skip_test("run `cargo xtask test --all`, which builds the edge example");
    };
    let standin = StandIn::start().unwrap();
    let user = User::beside(&standin);
    let run = |code: &[u8]| {
        user.write("code", code);
        let mut shell = Command::new("sh");
        shell.args(["-c", r#"SANDPLUG_HOME=unused exec "$0" 'echo $((6 * 7))' < code"#]).arg(&edge);
        Ended::of(user.start(&mut shell))
    };
    let compile = |flags: &[&str]| {
        fs::read(user.path(user.run(&[&["compile"], flags].concat()).ok().trim())).unwrap()
    };

    let code = compile(&["toolbox.wasm"]);
    assert_eq!(run(&code).json()["stdout"], "42\n");
    assert!(!user.path("unused").exists());

    variant(&user, "small.wasm", "");
    let foreign = if cfg!(target_arch = "x86_64") { "aarch64" } else { "x86_64" };
    let foreign = compile(&["small.wasm", "--target", &format!("{foreign}-unknown-linux-gnu")]);
    let older = [br#"{"sandplug-precompiled":1,"release":"9"#, &code[38..]].concat();
    for (code, words) in [
        (&foreign[..], "-unknown-linux-gnu"),
        (&older, "it is from Sandplug 9."),
        (&code[..code.len() - 1], "damaged"),
        (&fs::read(user.path("toolbox.wasm")).unwrap(), "not the output of `sandplug compile`"),
    ] {
        let ended = run(code);
        assert!(ended.stderr().contains(words), "{}", ended.stderr());
    }
    user.run(&["inspect", "toolbox.cwasm"]).assert_refused(2, &["precompiled"]);
    user.run(&["compile", "small.wasm", "--target", "arm"]).assert_refused(2, &["triple"]);
}

#[test]
fn a_registrys_endless_answer_is_cut_short() {
    use std::{
        io::{BufRead, BufReader, Write},
        net::TcpListener,
    };

    let user = User::new();
    for (endless, words) in
        [("/token", "token is larger than 1 MiB"), ("/manifests/", "manifest is larger than 4 MiB")]
    {
        let server = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = server.local_addr().unwrap();
        std::thread::spawn(move || {
            for mut stream in server.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let head: String = lines.take_while(|line| !line.is_empty()).collect();
                let challenge =
                    format!("401 No\r\nWWW-Authenticate: Bearer realm=\"http://{address}/token\"");
                let is_let_in =
                    head.starts_with("GET /token?scope=") || head.contains("Bearer t0k3n");
                let status = if is_let_in { "200 OK" } else { &challenge };
                let _ = write!(stream, "HTTP/1.0 {status}\r\n\r\n{{\"token\": \"t0k3n\"}}");
                while head.contains(endless) && stream.write_all(&[b' '; 8192]).is_ok() {}
            }
        });
        user.run(&["inspect", &format!("oci://{address}/team/a:1")]).assert_refused(1, &[words]);
    }
}

//! `sandplug image`, and plugins whose sandboxes start from one.

use std::{fs, process::Command};

use rustix::process::Signal;
use sandplug_standin::{
    daytona, e2b,
    images::{Image, Layer, Registry},
    web::{Reply, Web},
};
use sandplug_test_guests::{machine_has, target_dir, wants_slow_tests};
use serde_json::json;

use crate::user::{Ended, User, eventually, send};

fn small() -> Image {
    Image::of([Layer::of_programs("sh cat").file("note", 0o644, 0, "from the image")])
}

/// Has the toolbox's policy name `template` and these further keys.
fn allow(user: &User, template: &str, keys: &str) {
    let policy = fs::read_to_string(user.path("toolbox.toml")).unwrap();
    let lines = policy
        .lines()
        .filter(|line| !line.starts_with("templates") && !line.starts_with("network"));
    let table = format!("[sandboxes]\ntemplates = ['{template}']\n{keys}");
    user.write("toolbox.toml", lines.collect::<Vec<_>>().join("\n").replace("[sandboxes]", &table));
}

#[test]
fn an_image_is_imported_listed_run_and_removed() {
    let (user, name) = (User::new(), "oci://docker.io/library/app:1");
    user.write("app.tar", small().docker_archive("app:1"));

    assert_eq!(user.run(&["image", "import", "app.tar"]).ok().trim(), name);
    assert!(user.run(&["image", "list"]).ok().starts_with(name));
    assert_eq!(user.run(&["image", "list", "--json"]).json()[0]["in_use"], false);
    let ran = user.run(&["sandbox", "exec", "--template", name, "--", "cat", "/note"]);
    assert_eq!(ran.ok(), "from the image");

    assert_eq!(user.run(&["image", "prune"]).ok().trim(), format!("removed {name}"));
    user.run(&["image", "remove", name]).assert_refused(2, &["no image"]);
    user.run(&["sandbox", "exec", "id", "--template", name, "--", "true"])
        .assert_refused(2, &["--template"]);
}

#[test]
fn a_policys_image_is_pulled_with_progress_and_no_other_is() {
    let (user, registry) = (User::new(), Registry::start());
    let (granted, other) = (registry.push("1", &[&small()]), registry.push("2", &[&small()]));
    user.add_probe(&format!("[sandboxes]\ntemplates = ['{granted}']\n[processes]"));
    let mut probe = user.calls(&crate::user::PROBE);
    let denied = probe.call("steps", &json!([{ "do": "create", "template": other }]));
    assert_eq!(denied["error"]["code"], "policy.sandboxes.templates");
    assert!(registry.web.visits().is_empty());

    allow(&user, &granted, "");
    for is_first in [true, false] {
        let ended = user.toolbox(&["exec", r#"{"command": "cat /note"}"#]);
        assert_eq!(ended.json()["stdout"], "from the image");
        assert_eq!(ended.stderr().contains("layer 1 of 1"), is_first);
    }
}

#[test]
fn with_only_busybox_the_toolbox_works_or_says_what_to_install() {
    if !machine_has("command -v busybox") {
        return;
    }
    let (user, registry) = (User::new(), Registry::start());
    let link = |layer: Layer, name| layer.symlink(name, "busybox");
    let layer =
        ["bin/sh", "bin/find", "bin/grep"].into_iter().fold(Layer::of_programs("busybox"), link);
    allow(&user, &registry.push("1", &[&Image::of([layer])]), "");
    let mut toolbox = user.start_toolbox(&[]);

    assert_eq!(toolbox.exec("echo hi > a")["ok"]["exit_code"], 0);
    assert_eq!(toolbox.call("read_file", &json!({ "path": "a" }))["ok"]["text"], "hi\n");
    for tool in ["glob", "grep"] {
        let error = &toolbox.call(tool, &json!({ "pattern": "a" }))["error"];
        assert!(error["message"].as_str().unwrap().contains("install `findutils`"), "{error}");
    }
}

#[test]
fn a_pull_that_is_interrupted_or_killed_leaves_no_image() {
    let (user, registry, image) = (User::new(), Registry::start(), small());
    let (name, layer) = (registry.push("1", &[&image]), &image.layers[0]);
    registry.spoil(layer, |tar| Reply::new(200, tar[..100_000].to_vec()).then_stall());
    allow(&user, &name, "");
    let exec = ["run", "toolbox.wasm", "exec", r#"{"command": ":"}"#, "--policy", "toolbox.toml"];

    for (count, (signal, command)) in
        (1..).zip([(Signal::INT, &exec[..]), (Signal::KILL, &["image", "pull", &name])])
    {
        let child = user.spawn(command);
        eventually(|| registry.downloads(layer) == count);
        send(signal, &child);
        Ended::of(child);
        assert_eq!(user.run(&["image", "list"]).ok(), "");
    }

    eventually(|| {
        user.run(&["image", "prune"]).ok();
        fs::read_dir(user.path("home/state/local-snapshots")).unwrap().count() == 0
    });
}

#[test]
fn a_wrong_login_is_named() {
    let mut user = User::new();
    let Some(registry) = crate::registry::Registry::start(&mut user) else { return };
    let pull = ["image", "pull", &registry.name("app:1")];
    user.run(&pull).assert_refused(2, &["no such name or tag"]);
    user.write("config.json", "{}");
    user.run(&pull).assert_refused(1, &["docker login"]);
}

#[test]
fn a_cloud_builds_an_image_once() {
    let (e2b, daytona) = (e2b::StandIn::start().unwrap(), daytona::StandIn::start().unwrap());
    let mut user = User::beside(&e2b);
    user.env.extend(daytona.env());
    allow(&user, "oci://registry.example.invalid/python:3.13", "");

    for provider in ["e2b", "daytona", "e2b", "daytona"] {
        let ended = user.toolbox(&["exec", r#"{"command": "echo hi"}"#, "--provider", provider]);
        assert_eq!(ended.json()["stdout"], "hi\n");
    }

    for requests in [e2b.requests(), daytona.requests()] {
        let builds =
            requests.iter().filter(|it| String::from_utf8_lossy(&it.body).contains("python:3.13"));
        assert_eq!(builds.count(), 1);
    }
}

/// Debian with Python, git and sudo, from this machine's apt sources. It is built once.
fn debian() -> Image {
    let tar = target_dir().join("toolchains/debian.tar");
    let script = r#"mmdebstrap --variant=apt --include=python3,python3-venv,git,procps,sudo \
        --customize-hook='rm -rf "$1"/etc/apt/sources.list* "$1"/etc/apt/apt.conf.d/99mmdebstrap' --format=tar \
        bookworm "$0.new" $(ls /etc/apt/sources.list /etc/apt/sources.list.d/* 2> /dev/null) && mv "$0.new" "$0""#;
    assert!(
        tar.exists()
            || Command::new("sh").args(["-c", script]).arg(&tar).status().unwrap().success()
    );
    Image::of([Layer::from_tar(fs::read(tar).unwrap())])
}

/// Makes a flat apt repository and a wheel. The package adds a system user if it is run as root.
const PACKAGES: &str = r#"set -e; umask 022; mkdir -p p/DEBIAN p/usr/bin w/greeting-1.dist-info
    printf 'Package: hello\nVersion: 1\nArchitecture: all\nMaintainer: a\nDescription: a\n' > p/DEBIAN/control
    printf '#!/bin/sh\n[ $(id -u) != 0 ] || useradd --system hello\n' > p/DEBIAN/postinst
    printf '#!/bin/sh\necho hello\n' > p/usr/bin/hello; chmod 755 p/DEBIAN/postinst p/usr/bin/hello
    dpkg-deb --root-owner-group --build p hello.deb
    { cat p/DEBIAN/control; echo Filename: hello.deb; echo Size: $(wc -c < hello.deb)
      echo SHA256: $(sha256sum hello.deb | cut -c-64); } > Packages
    cd w; echo 'WORD = "hi"' > greeting.py; cd greeting-1.dist-info; : > RECORD
    printf 'Metadata-Version: 2.1\nName: greeting\nVersion: 1\n' > METADATA
    printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' > WHEEL
    cd ..; python3 -m zipfile -c ../greeting-1-py3-none-any.whl *"#;

#[test]
fn the_toolbox_installs_packages_in_debian_and_rolls_back() {
    if !wants_slow_tests()
        || !machine_has("command -v mmdebstrap && command -v python3 && test $(id -u) = 0")
    {
        return;
    }
    let (user, registry) = (User::new(), Registry::start());
    Ended::of(user.start(Command::new("sh").args(["-c", PACKAGES]))).ok();
    let folder = user.path("");
    let packages = Web::start(move |visit| {
        let file = fs::read(folder.join(visit.target.rsplit('/').next().unwrap()));
        file.map_or(Reply::new(404, ""), |file| Reply::new(200, file))
    });
    let (packages, image) = (packages.unwrap(), registry.push("1", &[&debian()]));
    allow(
        &user,
        &image,
        &format!("network = ['{}']\nmax-memory = '1GiB'\nmax-disk = '1GiB'", packages.address()),
    );
    let (mut toolbox, url) = (user.start_toolbox(&[]), packages.url());

    let install = format!(
        "set -e; echo 'deb [trusted=yes] {url}/ ./' | sudo tee /etc/apt/sources.list >&2
        sudo apt-get update >&2; sudo apt-get install --yes hello >&2
        python3 -m venv v; v/bin/pip install {url}/greeting-1-py3-none-any.whl >&2
        echo 'import greeting, unittest
class T(unittest.TestCase):
    def test(self): assert greeting.WORD' > test_a.py"
    );
    let check =
        "v/bin/python -m unittest && hello && stat -c %U /usr/bin/hello && getent passwd hello";
    let installed = toolbox.exec(&install);
    assert_eq!(installed["ok"]["exit_code"], 0, "{installed}");
    let before = toolbox.exec(check)["ok"]["stdout"].clone();
    assert!(before.as_str().unwrap().starts_with("hello\n"), "{before}");

    let checkpoint = toolbox.call("checkpoint", &json!({}))["ok"].clone();
    assert_eq!(toolbox.exec("sudo apt-get remove --yes hello && rm -r v")["ok"]["exit_code"], 0);
    toolbox.call("rollback", &checkpoint);
    assert_eq!(toolbox.exec(check)["ok"]["stdout"], before);
}

#[test]
fn a_credential_helper_is_asked_for_docker_hub_by_the_name_that_docker_stores() {
    let (mut user, proxy) = (User::new(), Web::start(|_: &_| Reply::new(403, "")).unwrap());
    // A login of this kind is refused before any request.
    let helper = r#"cat > asked; echo '{"Username": "<token>", "Secret": "made-up"}'"#;
    user.write("helper", format!("#!/bin/sh\n{helper}"));
    assert!(
        user.start(Command::new("install").args(["helper", "docker-credential-own"]))
            .wait()
            .unwrap()
            .success()
    );
    user.write("config.json", r#"{"credsStore": "own"}"#);
    let path = format!("{}:/usr/bin:/bin", user.path("").display());
    let variables = [("PATH", path), ("DOCKER_CONFIG", ".".into()), ("HTTPS_PROXY", proxy.url())];
    user.env.extend(variables.map(|(name, value)| (name.into(), value)));

    let ended = user.run(&["image", "pull", "oci://docker.io/library/app:1"]);

    assert!(ended.stderr().contains("docker login") && proxy.visits().is_empty(), "{ended:?}");
    assert_eq!(fs::read_to_string(user.path("asked")).unwrap(), "https://index.docker.io/v1/");
}

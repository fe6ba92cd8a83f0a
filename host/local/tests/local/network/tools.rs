//! Real clients, which find the proxy by themselves.

use sandplug_sandbox::{Command, CopyOptions, HostFolder};
use sandplug_test_guests::machine_has;

use super::{rules, site::Site};
use crate::fixture::{Machine, path};

const MAKE_INDEX: &str = r#"mkdir -p site/simple/tiny tiny-1.0.dist-info
    echo 'print("installed")' > tiny.py
    cd tiny-1.0.dist-info
    printf 'Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n' > METADATA
    printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' > WHEEL
    touch RECORD; cd ..
    wheel=tiny-1.0-py3-none-any.whl
    python3 -m zipfile -c site/$wheel tiny.py tiny-1.0.dist-info && rm -r tiny*
    echo "<!DOCTYPE html><a href='/$wheel'>$wheel</a>" > site/simple/tiny/index.html"#;

const MAKE_REPOSITORY: &str = "git init -q work && cd work && echo cloned > note && git add note \
    && git -c user.name=a -c user.email=a@a.invalid commit -qm first \
    && git clone -q --bare . ../site/tiny.git && git -C ../site/tiny.git update-server-info";

/// Has the host serve what `make` leaves in `site`. Runs `fetch` with no grant, then with one.
async fn assert_fetches_only_if_granted(make: &str, fetch: &str, expected: &str) {
    let (site, machine) = (Site::start().await, Machine::new().await);
    machine.sh(make).await;
    let folder = HostFolder::open(site.folder.path(), 1 << 20).unwrap();
    folder
        .copy_from_sandbox(&*machine.fs(), &path("site"), ".", &CopyOptions::default())
        .await
        .unwrap();
    let fetch = format!("site=http://{}; {fetch}", site.address);

    let elsewhere = Site::start().await;
    machine.egress().unwrap().set_rules(&rules(&[&elsewhere.address])).await.unwrap();
    let refused = machine.run(Command::shell(&fetch)).await;
    let said = String::from_utf8_lossy(&[refused.stdout, refused.stderr].concat()).into_owned();
    assert!(!refused.status.success() && said.contains("403"), "{said}");
    assert_eq!(site.connections(), 0);

    machine.egress().unwrap().set_rules(&rules(&[&site.address])).await.unwrap();
    let said = machine.sh(&fetch).await;
    assert!(said.ends_with(expected), "{said}");
}

#[tokio::test]
async fn pip_installs_from_a_granted_index() {
    if !machine_has("python3 -m pip --version") {
        return;
    }
    let install = "python3 -m pip install -vv --disable-pip-version-check --retries 0 \
        --index-url $site/simple --target packages tiny && PYTHONPATH=packages python3 -m tiny";
    assert_fetches_only_if_granted(MAKE_INDEX, install, "installed\n").await;
}

#[tokio::test]
async fn git_clones_from_a_granted_server() {
    if !machine_has("git --version") {
        return;
    }
    let clone = "git clone -q $site/tiny.git copy && cat copy/note";
    assert_fetches_only_if_granted(MAKE_REPOSITORY, clone, "cloned\n").await;
}

//! Real clients, with no setting of their own.

use rustix::process::{Pid, Signal, kill_process};
use sandplug_sandbox::{Command, CopyOptions, HostFolder};
use sandplug_test_guests::machine_has;

use super::{named_hosts, rules, site::Site};
use crate::fixture::{self, Machine, path};

const MAKE_INDEX: &str = r#"mkdir -p site/simple/tiny tiny-1.0.dist-info
    echo 'print("installed")' > tiny.py
    cd tiny-1.0.dist-info
    printf 'Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n' > METADATA
    printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' > WHEEL
    touch RECORD; cd ..
    wheel=tiny-1.0-py3-none-any.whl
    python3 -m zipfile -c site/$wheel tiny.py tiny-1.0.dist-info && rm -r tiny*
    echo "<!DOCTYPE html><a href='/$wheel'>$wheel</a>" > site/simple/tiny/index.html"#;

pub(super) const MAKE_REPOSITORY: &str = "git init -q work && cd work && echo cloned > note && git add note \
    && git -c user.name=a -c user.email=a@a.invalid commit -qm first \
    && git clone -q --bare . ../site/tiny.git && git -C ../site/tiny.git update-server-info";

const MAKE_PACKAGE: &str = r"mkdir -p site tiny/DEBIAN
    printf 'Package: tiny\nVersion: 1\nArchitecture: all\nMaintainer: -\nDescription: -\n' > tiny/DEBIAN/control
    dpkg-deb -b tiny site/tiny.deb && cd site && cp ../tiny/DEBIAN/control Packages
    printf 'Filename: tiny.deb\nSize: %s\nSHA256: %s\n' $(wc -c < tiny.deb) $(sha256sum tiny.deb | head -c 64) >> Packages";

/// Has the host serve what `make` leaves in `site`.
pub(super) async fn publish(machine: &Machine, make: &str, site: &Site) {
    machine.sh(make).await;
    let folder = HostFolder::open(site.folder.path(), 1 << 20).unwrap();
    let options = CopyOptions::default();
    folder.copy_from_sandbox(&*machine.fs(), &path("site"), ".", &options).await.unwrap();
}

/// Runs `fetch` while only another name is granted, and then while `a.test` is.
async fn assert_fetches_only_if_granted(probe: &str, make: &str, fetch: &str, expected: &str) {
    if !machine_has(probe) || !named_hosts::enter() {
        return;
    }
    let (site, beside) = (Site::at("203.0.113.1:80").await, Site::at("203.0.113.2:80").await);
    let machine = Machine::new().await;
    publish(&machine, make, &site).await;

    machine.egress().unwrap().set_rules(&rules(&["b.test"])).await.unwrap();
    assert!(!machine.run(Command::shell(fetch)).await.status.success());
    assert_eq!(site.connections(), 0);

    machine.egress().unwrap().set_rules(&rules(&["a.test"])).await.unwrap();
    let said = machine.sh(fetch).await;
    assert!(said.ends_with(expected), "{said}");
    assert_eq!(beside.connections(), 0);
}

#[tokio::test]
async fn pip_installs_from_a_granted_index() {
    let install = "python3 -m pip install --disable-pip-version-check --retries 0 --trusted-host a.test \
        --index-url http://a.test/simple --target packages tiny && PYTHONPATH=packages python3 -m tiny";
    assert_fetches_only_if_granted("python3 -m pip --version", MAKE_INDEX, install, "installed\n")
        .await;
}

#[tokio::test]
async fn git_clones_from_a_granted_server() {
    let clone = "git clone -q http://a.test/tiny.git copy && cat copy/note";
    assert_fetches_only_if_granted("git --version", MAKE_REPOSITORY, clone, "cloned\n").await;
}

#[tokio::test]
async fn apt_downloads_from_a_granted_mirror() {
    let download = r#"mkdir -p apt/{lists,cache}/partial && touch apt/status
        echo 'deb [trusted=yes] http://a.test/ ./' > apt/sources.list
        echo "Dir::Etc \"$PWD/apt\"; Dir::State \"$PWD/apt\"; Dir::State::status \"$PWD/apt/status\";
            Dir::Cache \"$PWD/apt/cache\"; Acquire::Retries 0; Acquire::ForceIPv4 true;" > apt.conf
        export APT_CONFIG=apt.conf; apt-get update && apt-get download tiny && ls *.deb"#;
    assert_fetches_only_if_granted("apt-get -v", MAKE_PACKAGE, download, "tiny_1_all.deb\n").await;
}

#[tokio::test]
async fn curl_and_nodes_fetch_reach_a_granted_server() {
    let fetch = r#"curl -sS http://a.test/hello &&
        node -e 'fetch("http://a.test/hello").then((it) => it.text()).then(console.log)'"#;
    let twice = "from the hostfrom the host\n";
    assert_fetches_only_if_granted("curl -V && node -e fetch", "mkdir site", fetch, twice).await;
}

#[tokio::test]
async fn psql_queries_a_granted_database() {
    const PROGRAMS: &str = "PATH=$(ls -d /usr/lib/postgresql/*/bin | tail -1):$PATH";
    if !machine_has(&format!("{PROGRAMS}; postgres -V && psql -V")) || !named_hosts::enter() {
        return;
    }
    let folder = fixture::public_folder();
    fixture::set_mode(folder.path(), 0o777);
    let serve = format!(
        "{PROGRAMS}; initdb --no-sync -U me data >/dev/null && echo host all all all trust > data/pg_hba.conf &&
         exec postgres -D data -h 203.0.113.1,203.0.113.2 -k '' 2>/dev/null"
    );
    let mut server = std::process::Command::new("setpriv");
    // It refuses to run as root.
    server.args(
        fixture::is_root()
            .then_some(["--reuid=65534", "--regid=65534", "--clear-groups"])
            .into_iter()
            .flatten(),
    );
    server.args(["--pdeathsig=INT", "sh", "-c", &serve]).current_dir(&folder);
    let mut server = server.spawn().unwrap();

    let machine = super::machine_allowing(&["a.test"]).await;
    let ask = async |host: &str| {
        let query = format!("{PROGRAMS}; psql -h {host} -U me -Atc 'select 6 * 7' postgres");
        machine.run(Command::shell(query)).await.stdout
    };
    fixture::eventually("the database answers", async || ask("a.test").await == b"42\n").await;
    assert!(ask("b.test").await.is_empty() && ask("203.0.113.2").await.is_empty());
    kill_process(Pid::from_child(&server), Signal::INT).unwrap();
    server.wait().unwrap();
}

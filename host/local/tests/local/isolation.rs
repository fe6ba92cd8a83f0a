//! What a sandbox cannot see or touch.

use std::{env, fs, io::ErrorKind, net::TcpListener, os::unix::fs::MetadataExt};

use sandplug_sandbox::Command;

use crate::fixture::{self, Machine, SECRET, path, public_folder, set_mode};

#[test]
fn the_hosts_home_and_environment_are_hidden() {
    let home = public_folder();
    fs::write(home.path().join(".token"), SECRET).unwrap();
    let mut host = fixture::this_binary();
    host.args(fixture::role("isolation::host_with_secrets")).env("STAND_IN_TOKEN", SECRET);
    let output = host.env("HOME", home.path()).output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(report.contains("1 passed"), "{report}{}", String::from_utf8_lossy(&output.stderr));
}

#[tokio::test]
#[ignore = "a part of the_hosts_home_and_environment_are_hidden"]
async fn host_with_secrets() {
    if env::var_os("STAND_IN_TOKEN").is_none() {
        return;
    }
    let token = format!("{}/.token", env::var("HOME").unwrap());
    assert_eq!(fs::read_to_string(&token).unwrap(), SECRET);
    let machine = Machine::new().await;

    machine.refuses(&format!("cat {token}")).await;
    assert!(!machine.fs().exists(&path(&token)).await.unwrap());
    assert_eq!(machine.as_root("find /home /root /tmp -mindepth 1").await, "/home/user\n");
    assert!(!machine.sh("cat /proc/*/environ /proc/*/cmdline; true").await.contains(SECRET));
    let environment = machine.run(Command::new(["env"])).await.stdout;
    let environment = String::from_utf8(environment).unwrap();
    let names: Vec<_> = environment.lines().filter_map(|line| line.split('=').next()).collect();
    assert_eq!(names, ["HOME", "LANG", "LOGNAME", "PATH", "USER"]);
}

#[tokio::test]
async fn only_its_own_processes_and_descriptors_are_visible() {
    let machine = Machine::new().await;
    let seen = machine.sh("cd /proc; echo [0-9]* / $$").await;
    let own = seen.split_whitespace().last().unwrap();
    assert_eq!(seen, format!("1 {own} / {own}\n"));
    // The fourth is the listing's own.
    assert_eq!(machine.sh("ls /proc/self/fd").await, "0\n1\n2\n3\n");
}

#[tokio::test]
async fn every_namespace_is_its_own() {
    let machine = Machine::new().await;
    for kind in ["cgroup", "ipc", "mnt", "net", "pid", "user", "uts"] {
        let link = format!("/proc/self/ns/{kind}");
        let inside = machine.sh(&format!("readlink {link}")).await;
        assert_ne!(inside.trim(), fs::read_link(link).unwrap().to_str().unwrap());
    }
}

#[tokio::test]
async fn a_listener_on_the_host_is_out_of_reach() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let port = listener.local_addr().unwrap().port();
    let machine = Machine::new().await;

    let output = machine.run(Command::shell(format!("echo >/dev/tcp/127.0.0.1/{port}"))).await;

    // Refused, not unreachable: the sandbox's own loopback is up.
    assert!(String::from_utf8_lossy(&output.stderr).contains("Connection refused"));
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[tokio::test]
async fn neither_user_has_any_privilege() {
    let machine = Machine::new().await;
    for (user, id) in [("user", 1000), ("root", 0)] {
        let script = "id -un; id -u; grep -E '^(CapPrm|CapEff|NoNewPrivs):' /proc/self/status";
        let output = machine.run(Command::shell(script).user(user)).await;
        let none = "0000000000000000";
        let expected = format!("{user}\n{id}\nCapPrm:\t{none}\nCapEff:\t{none}\nNoNewPrivs:\t1\n");
        assert_eq!(String::from_utf8_lossy(&output.stdout), expected);
    }
    machine.refuses("test -w /proc/sys/kernel/core_pattern").await;
    machine.refuses("test -e /etc/shadow").await;
    let map = machine.sh("cat /proc/self/uid_map").await;
    assert_ne!(map.split_whitespace().nth(1), Some("0"));
}

#[tokio::test]
async fn the_init_is_out_of_reach() {
    let machine = Machine::new().await;
    for script in ["cat /proc/1/environ", ": </proc/1/mem", "ls /proc/1/fd/", "ls /proc/1/cwd/"] {
        machine.refuses(script).await;
    }
    let through_its_links = Command::new(["true"]).cwd(path("/proc/self/cwd"));
    let failure = machine.processes().unwrap().run(&through_its_links).await.unwrap_err();
    assert_eq!(failure.code(), "command.cwd");
    assert_eq!(machine.as_root("find / -xdev -type s").await, "");

    machine.as_root("for signal in STOP TERM KILL SEGV; do kill -$signal 1 || :; done").await;
    machine.sh("for signal in STOP TERM KILL SEGV; do kill -$signal 1; done").await;
    assert_eq!(machine.sh("echo alive").await, "alive\n");
}

#[tokio::test]
async fn changes_to_the_system_stay_in_one_sandbox() {
    let (first, second) = (Machine::new().await, Machine::new().await);
    let file = format!("/usr/bin/made-by-{}", first.id());
    first.sh(&format!("touch {file} /etc/mine /tmp/mine && rm /etc/hosts")).await;
    second.sh(&format!("! test -e {file} -o -e /etc/mine -o -e /tmp/mine && cat /etc/hosts")).await;
    assert!(!fs::exists(file).unwrap());
}

#[tokio::test]
async fn a_read_only_folder_can_be_read_and_not_changed() {
    let private = public_folder();
    let tools = private.path().join("a, b: c");
    fs::create_dir(&tools).unwrap();
    fs::write(tools.join("tool"), "v1").unwrap();
    fs::write(private.path().join("beside"), SECRET).unwrap();
    // Only the mount stands between the sandbox and these; and root's sandboxes cannot get there.
    for (path, mode) in [(&*tools, 0o777), (&tools.join("tool"), 0o666), (private.path(), 0o700)] {
        set_mode(path, mode);
    }
    let machine = Machine::on(&fixture::builder().read_only(&tools).build().unwrap()).await;
    let (files, tool) = (machine.fs(), path(tools.join("tool")));

    assert_eq!(machine.sh(&format!("cat '{tool}'")).await, "v1");
    assert_eq!(files.read(&tool, 9).await.unwrap(), b"v1");
    for script in ["echo v2 >tool", "touch new", "rm tool", "cat ../beside"] {
        machine.refuses(&format!("cd '{}' || exit 0; {script}", tools.display())).await;
    }
    let attempts = [
        files.write(&tool, "v2".into()).await,
        files.chmod(&tool, 0o4777).await,
        files.remove(&tool, true).await,
        files.make_dir(&path(tools.join("new"))).await,
    ];
    for attempt in attempts {
        assert_eq!(attempt.unwrap_err().code(), "file.permission");
    }
    assert_eq!(fs::read_dir(&tools).unwrap().count(), 1);
    assert_eq!(fs::read(tools.join("tool")).unwrap(), b"v1");
    assert_eq!(fs::metadata(tools.join("tool")).unwrap().mode() & 0o7777, 0o666);
}

#[tokio::test]
async fn files_that_only_root_may_read_stay_unread() {
    let shown = public_folder();
    let (file, folder) = (shown.path().join("key"), shown.path().join("keys"));
    fs::write(&file, SECRET).unwrap();
    fs::create_dir(&folder).unwrap();
    fs::write(folder.join("inner"), SECRET).unwrap();
    // An ordinary user cannot make root's files, but only root can read those with no permissions.
    set_mode(&file, if fixture::is_root() { 0o660 } else { 0 });
    set_mode(&folder, if fixture::is_root() { 0o770 } else { 0 });
    let machine = Machine::on(&fixture::builder().read_only(shown.path()).build().unwrap()).await;
    let files = machine.files(Some("root")).unwrap();

    for secret in [path(&file), path(folder.join("inner"))] {
        machine.refuses(&format!("cat {secret}")).await;
        assert_eq!(files.read(&secret, 99).await.unwrap_err().code(), "file.permission");
    }
    assert_eq!(files.list(&path(shown.path()), 9).await.unwrap().len(), 2);
    assert!(files.watch(&path(&folder), true).await.is_err());
    set_mode(&folder, 0o700);
}

#[test]
fn only_programs_show_of_the_hosts_usr() {
    if !fixture::is_root() {
        return;
    }
    // In a mount namespace, whose `/usr` has more than the machine's. Then with a mount inside it.
    let script = r#"set -e; cd "$1"; mkdir upper work; shift; umask 022
        mount -t overlay overlay -o lowerdir=/usr,upperdir=upper,workdir=work /usr
        cd /usr; mkdir -p src/a local/etc local/site local/tool/bin local/tool/conf
        echo stand-in-secret | tee src/a/b local/etc/a local/site/a local/a.txt \
            local/tool/conf/a local/tool/credentials.toml
        echo program > local/tool/bin/a; cd /
        "$@"; mount -t tmpfs tmpfs /usr/local/share; exec "$@""#;
    let folder = fixture::public_folder();
    let mut looker = std::process::Command::new("unshare");
    looker.args(["--mount", "sh", "-c", script, "sh"]).arg(folder.path());
    looker.arg(std::env::current_exe().unwrap()).args(fixture::role("isolation::looker"));
    let output = looker.env("HAS_MORE_IN_USR", "1").output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert_eq!(
        report.matches("1 passed").count(),
        2,
        "{report}{}",
        String::from_utf8_lossy(&output.stderr)
    );
}

#[tokio::test]
#[ignore = "a part of only_programs_show_of_the_hosts_usr"]
async fn looker() {
    if std::env::var_os("HAS_MORE_IN_USR").is_none() {
        return;
    }
    let home = fixture::public_folder();
    let machine = Machine::on(&fixture::local_at(home.path())).await;
    let look = "cd /usr; grep -rs -e secret -e program src local/{etc,site,tool,a.txt}; true";
    assert_eq!(machine.sh(look).await, "local/tool/bin/a:program\n");
}

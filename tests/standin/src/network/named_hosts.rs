//! A network namespace with names and public addresses, from which no packet can leave.

use std::{
    env,
    fs::{self, File, Permissions},
    net::UdpSocket,
    os::unix::fs::PermissionsExt,
    process::Command,
    sync::{Arc, Mutex},
    thread,
};

use sandplug_test_guests::machine_has;
use tempfile::TempDir;

const INSIDE: &str = "SANDPLUG_TEST_NAMED_HOSTS";

const HOSTS: &str = "127.0.0.1 localhost\n203.0.113.1 a.test x.a.test\n203.0.113.2 b.test\n\
    10.0.0.1 private.test\n198.51.100.1 own.test\n2001:db8::1 six.test\n";

/// By routes, those are addresses of no interface, so only `own.test` counts as the host.
const SET_UP: &str = "PATH=$PATH:/usr/sbin:/sbin; ip link set lo up && ip address add 198.51.100.1 dev lo &&
    ip route add local 203.0.113.0/24 dev lo && ip route add local 10.0.0.0/24 dev lo &&
    { ip -6 route add local 2001:db8::/64 dev lo && echo 1 > /proc/sys/net/ipv6/ip_nonlocal_bind; true; } &&
    echo 0 > /proc/sys/net/ipv4/ip_unprivileged_port_start &&
    mount --bind hosts /etc/hosts && mount --bind resolv.conf /etc/resolv.conf &&
    exec setpriv --ambient-caps=-all --inh-caps=-all /proc/self/fd/3 --exact \"$0\" 3<&0 </dev/null";

/// Runs the calling test again in such a namespace. Returns whether this is that run.
pub fn enter() -> bool {
    enter_with(&[])
}

/// The same, with more variables for that run.
pub fn enter_with(variables: &[(&str, &str)]) -> bool {
    if env::var_os(INSIDE).is_some() {
        return true;
    }
    if machine_has(
        "PATH=$PATH:/usr/sbin:/sbin; ip -V && unshare -V && setpriv -V && test -e /etc/resolv.conf",
    ) {
        let folder = TempDir::new().unwrap();
        fs::set_permissions(&folder, Permissions::from_mode(0o755)).unwrap();
        for (name, text) in [("hosts", HOSTS), ("resolv.conf", "nameserver 203.0.113.53\n")] {
            fs::write(folder.path().join(name), text).unwrap();
            fs::set_permissions(folder.path().join(name), Permissions::from_mode(0o644)).unwrap();
        }
        let mut test = Command::new("unshare");
        if !rustix::process::geteuid().is_root() {
            test.args(["--map-current-user", "--keep-caps"]);
        }
        test.args(["--net", "--mount", "sh", "-c", SET_UP, thread::current().name().unwrap()]);
        // By a descriptor, for a user who cannot enter the target folder.
        test.stdin(File::open("/proc/self/exe").unwrap()).current_dir(&folder).env(INSIDE, "1");
        test.env("SSL_CERT_FILE", folder.path().join("roots.pem")).env_remove("SSL_CERT_DIR");
        let output = test.envs(variables.iter().copied()).output().unwrap();
        let [report, errors] =
            [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
        assert!(output.status.success() && report.contains("1 passed"), "{report}{errors}");
    }
    false
}

/// The namespace's DNS server, which knows no name. Returns all that it is asked.
pub fn serve_dns() -> Arc<Mutex<String>> {
    let (socket, asked) =
        (UdpSocket::bind("203.0.113.53:53").unwrap(), Arc::<Mutex<String>>::default());
    let log = Arc::clone(&asked);
    thread::spawn(move || {
        let mut buffer = [0; 512];
        while let Ok((size, client)) = socket.recv_from(&mut buffer) {
            log.lock().unwrap().push_str(&String::from_utf8_lossy(buffer.split_at(size).0));
            // A response, that there is no such name.
            (buffer[2], buffer[3]) = (0x81, 0x83);
            socket.send_to(buffer.split_at(size).0, client).unwrap();
        }
    });
    asked
}

//! Tries a real sandbox, and works out why it failed.

use std::{fs, path::Path, sync::Arc, time::Duration};

use sandplug_sandbox::{Command, Processes, Result, Sandbox, SandboxSpec};

use super::{
    ids,
    launch::{self, Refusal},
    plan,
    sandbox::LocalSandbox,
    store::Store,
};
use crate::{Check, provider::Settings};

/// The first release that counts processes by user namespace.
const OLDEST_KERNEL: (u32, u32) = (5, 14);

const NEWER_KERNEL: &str = "upgrade to Linux 5.14 or later, or use another provider";
const APPARMOR: &str = "AppArmor restricts user namespaces, as on Ubuntu 24.04 and later. Run \
    `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0` (and put that setting in \
    /etc/sysctl.d/ to keep it), or give this program an AppArmor profile with the rule `userns,`";
const CONTAINER: &str = "this container forbids nested sandboxes. Start it with `--security-opt \
    seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined` \
    (and `--cap-add SYS_ADMIN` if it runs as root), and put SANDPLUG_HOME on a volume";
const NAMESPACES: &str = "allow user namespaces: `sudo sysctl user.max_user_namespaces=16384`, \
    and where it exists `sudo sysctl kernel.unprivileged_userns_clone=1`";
const ON_OVERLAY: &str = "the state folder is on overlayfs, which cannot hold another overlay. \
    Set SANDPLUG_HOME to a folder on an ordinary disk; in Docker, a volume";
const OTHER_DISK: &str = "set SANDPLUG_HOME to a folder on a local disk with extended attributes \
    (ext4, XFS, Btrfs), and make sure that the kernel has overlayfs: `sudo modprobe overlay`";
const OTHER_HOME: &str = "set SANDPLUG_HOME to a folder that this user can write to, with free \
    space, outside /usr and the read-only folders";
const READ_ONLY: &str =
    "make sure that each read-only folder exists, and that this user can reach it";
const NOT_ROOT: &str =
    "root has no spare uid here, as in a rootless container; run as another user";
const MEMFD: &str = "allow programs to run from memory (`sudo sysctl vm.memfd_noexec=0`), and make \
    sure that /proc is mounted";
const RANGE: &str = "for separate users, install `newuidmap` (the package `uidmap` or `shadow-utils`), \
    give this user 65,536 ids in /etc/subuid and /etc/subgid (`sudo usermod --add-subuids \
    100000-165535 --add-subgids 100000-165535 $USER`, if those are free), and pull the images again";
const SHELL: &str = "install bash under /usr or /bin, where sandboxes find their programs";

pub(crate) async fn doctor(settings: &Arc<Settings>) -> Vec<Check> {
    if !kernel_is_recent() {
        return vec![Check::failed("kernel", "this kernel is older than Linux 5.14", NEWER_KERNEL)];
    }
    let mut checks = vec![Check::passed("kernel")];
    let spec = SandboxSpec::default().lifetime(Duration::from_mins(1));
    let sandbox = match launch::create(settings, plan(settings, &spec, None)).await {
        Ok(sandbox) => sandbox.claim(),
        Err(refusal) => {
            checks.push(Check::failed("sandbox", refusal.to_string(), fix(&refusal, settings)));
            return checks;
        }
    };
    checks.push(Check::passed("sandbox"));
    checks.push(match try_command(&sandbox).await {
        Ok(None) => Check::passed("command"),
        Ok(Some(problem)) => Check::failed("command", problem, SHELL),
        Err(failure) => Check::failed("command", failure.message(), NEWER_KERNEL),
    });
    checks.push(users());
    checks.push(match sandbox.destroy().await {
        Ok(()) => Check::passed("clean-up"),
        Err(failure) => Check::failed("clean-up", failure.message(), OTHER_HOME),
    });
    checks
}

/// Neither mode is a problem.
fn users() -> Check {
    if ids::range().is_some() {
        return Check::passed("users: each of an image's users has its own rights");
    }
    let mut check = Check::passed("users: an image runs with one uid");
    check.fix = Some(RANGE.into());
    check
}

/// What went wrong with a shell that reads a file from the host, if anything did.
async fn try_command(sandbox: &LocalSandbox) -> Result<Option<String>> {
    sandbox.files(None)?.write(&"script".parse()?, "exit 0".into()).await?;
    let output = sandbox.run(&Command::shell(". ./script")).await?;
    let stderr = String::from_utf8_lossy(&output.stderr);
    Ok((!output.status.success()).then(|| format!("bash did not run: {}", stderr.trim())))
}

pub(super) fn kernel_is_recent() -> bool {
    let system = rustix::system::uname();
    let release = system.release().to_string_lossy();
    let mut numbers = release.split(|c: char| !c.is_ascii_digit()).map_while(|n| n.parse().ok());
    numbers.next().zip(numbers.next()).is_some_and(|version| version >= OLDEST_KERNEL)
}

fn fix(refusal: &Refusal, settings: &Settings) -> &'static str {
    let about = |words: &str| refusal.step.contains(words);
    let errno = refusal.error.raw_os_error();
    let forbidden = matches!(errno, Some(libc::EPERM | libc::EACCES));
    let on_overlay = rustix::fs::statfs(&Store::sandboxes(&settings.home).path)
        .is_ok_and(|disk| disk.f_type == 0x794C_7630);
    let restricted = fs::read_to_string("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
        .is_ok_and(|value| value.trim() == "1");
    let in_container = ["/.dockerenv", "/run/.containerenv"].iter().any(|m| Path::new(m).exists());

    match () {
        () if about("state folder") => {
            if errno == Some(libc::EINVAL) {
                NOT_ROOT
            } else {
                OTHER_HOME
            }
        }
        () if about("read-only folder") => READ_ONLY,
        () if about("start the init") => MEMFD,
        () if about("overlay") && on_overlay => ON_OVERLAY,
        () if about("overlay") && !forbidden => OTHER_DISK,
        () if forbidden && in_container => CONTAINER,
        () if forbidden && restricted => APPARMOR,
        () => NAMESPACES,
    }
}

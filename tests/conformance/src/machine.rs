//! Shorthand for driving a sandbox and judging what it answers.

use std::{
    env,
    io::{Write, stderr},
    ops::Deref,
    sync::Arc,
    time::{Duration, SystemTime},
};

use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use sandplug_sandbox::{
    Command, ExitStatus, FailureKind, Files, Output, Process, ProcessEvent, Result, Sandbox,
    SandboxPath, SandboxState,
};
use tokio::time::{sleep, timeout};

/// How long anything prompt may take on a loaded machine. The scripts' sleeps are far longer.
pub(crate) const MAX_WAIT: Duration = Duration::from_secs(90);

/// A sandbox whose every failure fails the case.
pub(crate) struct Machine(pub(crate) Arc<dyn Sandbox>);

impl Deref for Machine {
    type Target = dyn Sandbox;

    fn deref(&self) -> &Self::Target {
        &*self.0
    }
}

impl Machine {
    pub(crate) fn fs(&self) -> Arc<dyn Files> {
        self.files(None).unwrap()
    }

    pub(crate) async fn try_run(&self, command: Command) -> Result<Output> {
        self.processes()?.run(&command).await
    }

    pub(crate) async fn run(&self, command: Command) -> Output {
        self.try_run(command).await.unwrap()
    }

    /// The standard output of a command that must succeed.
    pub(crate) async fn stdout(&self, command: Command) -> String {
        let output = self.run(command.clone()).await;
        let (argv, stderr) = (command.argv(), String::from_utf8_lossy(&output.stderr));
        assert!(output.status.success(), "{argv:?} ended as {:?}: {stderr}", output.status);
        String::from_utf8(output.stdout).unwrap()
    }

    pub(crate) async fn sh(&self, script: &str) -> String {
        self.stdout(Command::shell(script)).await
    }

    /// Whether `probe` fails, for want of something in the template. The case is then skipped.
    pub(crate) async fn lacks(&self, probe: &str) -> bool {
        let lacks = !self.run(Command::shell(probe)).await.status.success();
        if lacks {
            assert!(!env::var("CI").is_ok_and(|ci| ci == "true"), "CI needs `{probe}` to work");
            let thread = std::thread::current();
            let case = thread.name().unwrap_or("a case");
            let _ = writeln!(stderr(), "\n*** SKIPPED {case}: `{probe}` fails in the sandbox\n");
        }
        lacks
    }

    pub(crate) async fn spawn(&self, command: Command) -> Process {
        self.processes().unwrap().spawn(&command).await.unwrap()
    }

    pub(crate) async fn attach(&self, id: &str) -> Process {
        self.processes().unwrap().attach(id, Command::DEFAULT_MAX_OUTPUT).await.unwrap()
    }

    pub(crate) async fn state(&self) -> SandboxState {
        self.info().await.unwrap().state
    }

    pub(crate) async fn expires_at(&self) -> SystemTime {
        self.info().await.unwrap().expires_at.expect("it never expires")
    }

    pub(crate) async fn pause(&self) {
        self.lifecycle().unwrap().pause().await.unwrap();
    }

    pub(crate) async fn stop(&self) {
        self.lifecycle().unwrap().stop().await.unwrap();
    }

    pub(crate) async fn rest_as(&self, state: &SandboxState) {
        match state {
            SandboxState::Paused => self.pause().await,
            SandboxState::Stopped => self.stop().await,
            _ => (),
        }
    }

    pub(crate) async fn resume(&self) {
        self.lifecycle().unwrap().resume(Duration::from_mins(10)).await.unwrap();
    }

    /// Brings its timeout forward, and waits for what that makes of it.
    pub(crate) async fn time_out_into(&self, state: SandboxState) {
        self.set_lifetime(Duration::from_secs(1)).await.unwrap();
        assert!(self.wait_for(&state, MAX_WAIT).await.unwrap(), "it is never {state:?}");
    }

    pub(crate) async fn await_end(&self) {
        eventually("it ends", async || self.info().await.is_err()).await;
        assert_fails(self.info().await, FailureKind::Gone, "sandbox.gone");
    }

    /// Starts a process that [`has_sleeper`](Self::has_sleeper) finds, also in a copy.
    pub(crate) async fn start_sleeper(&self) {
        self.sh("sleep 987 >/dev/null 2>&1 &").await;
        eventually("it has started", async || self.has_sleeper().await).await;
    }

    pub(crate) async fn has_sleeper(&self) -> bool {
        let script = r"cat /proc/[0-9]*/cmdline 2>/dev/null | tr '\0' :";
        self.sh(script).await.contains("sleep:987:")
    }

    /// How many of these pids still run. A zombie does not.
    pub(crate) async fn alive(&self, pids: &str) -> usize {
        let script = "for pid in $PIDS; do cut -d' ' -f3 /proc/$pid/stat; done 2>/dev/null; true";
        let pids = pids.split_whitespace().collect::<Vec<_>>().join(" ");
        let states = self.stdout(Command::shell(script).env("PIDS", pids)).await;
        states.lines().filter(|state| !matches!(*state, "Z" | "X")).count()
    }

    pub(crate) async fn await_death(&self, pids: &str) {
        eventually("the processes end", async || self.alive(pids).await == 0).await;
    }
}

pub(crate) fn path(text: &str) -> SandboxPath {
    SandboxPath::parse(text).unwrap()
}

/// A client for a sandbox's URLs. Like a browser, it knows that `*.localhost` is this machine.
pub(crate) fn web() -> reqwest::Client {
    struct Resolver;

    impl Resolve for Resolver {
        fn resolve(&self, name: Name) -> Resolving {
            Box::pin(async move {
                let host =
                    if name.as_str().ends_with(".localhost") { "127.0.0.1" } else { name.as_str() };
                let addresses: Vec<_> = tokio::net::lookup_host((host, 0)).await?.collect();
                Ok(Box::new(addresses.into_iter()) as Addrs)
            })
        }
    }
    let client = reqwest::Client::builder().no_proxy().dns_resolver(Arc::new(Resolver));
    client.tls_certs_merge(AUTHORITY.with_borrow(Clone::clone)).build().unwrap()
}

/// Bytes in which a lost, repeated or misplaced chunk shows.
pub(crate) fn noise(length: usize) -> Vec<u8> {
    (0_u32..).flat_map(|n| n.wrapping_mul(0x9e37_79b9).to_le_bytes()).take(length).collect()
}

/// Polls for what no event announces.
pub(crate) async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let polling = async {
        while !holds().await {
            sleep(Duration::from_millis(100)).await;
        }
    };
    assert!(timeout(MAX_WAIT, polling).await.is_ok(), "gave up waiting until {what}");
}

/// Deletes what a sandbox that was just destroyed may hold for a little longer.
pub(crate) async fn once_free(delete: impl AsyncFn() -> Result<()>) -> Result<()> {
    let mut outcome = Ok(());
    eventually("it is no longer in use", async || {
        outcome = delete().await;
        !outcome.as_ref().is_err_and(|failure| failure.code().ends_with(".in-use"))
    })
    .await;
    outcome
}

/// Reads standard output until it holds `wanted`, and returns all that was read.
pub(crate) async fn read_until(process: &Process, wanted: &str) -> String {
    let mut seen = Vec::new();
    loop {
        let text = String::from_utf8_lossy(&seen);
        if text.contains(wanted) {
            return text.into_owned();
        }
        match timeout(MAX_WAIT, process.read(1 << 16)).await {
            Ok(Ok(ProcessEvent::Stdout(chunk))) => seen.extend(chunk),
            other => panic!("wanted {wanted:?}, but after {text:?} came {other:?}"),
        }
    }
}

#[track_caller]
pub(crate) fn assert_fails<T>(result: Result<T>, kind: FailureKind, code: &str) {
    let Err(failure) = result else { panic!("succeeded, but should fail as `{code}`") };
    assert_eq!((failure.kind(), failure.code()), (kind, code), "{failure}");
}

/// A provider may not know which signal it was, but must not name another.
#[track_caller]
pub(crate) fn assert_killed(status: ExitStatus, signal: i32) {
    assert_eq!(status.code, None, "{status:?}");
    assert!(status.signal.is_none_or(|number| number == signal), "{status:?}");
}

/// Allows for rounding, a slow call and a provider's own clock.
#[track_caller]
pub(crate) fn assert_minutes_away(time: SystemTime, minutes: u64) {
    let expected = SystemTime::now() + Duration::from_mins(minutes);
    let error = time.duration_since(expected).unwrap_or_else(|early| early.duration());
    assert!(error < Duration::from_mins(2), "{error:?} away from {minutes} minutes from now");
}

thread_local! {
    static AUTHORITY: std::cell::RefCell<Option<reqwest::Certificate>> = const { std::cell::RefCell::new(None) };
}

/// Has this thread's case also trust a certificate, in PEM form, when it requests a sandbox's URLs.
///
/// # Panics
///
/// If it is none.
pub fn trust(certificate: &str) {
    AUTHORITY.set(Some(reqwest::Certificate::from_pem(certificate.as_bytes()).unwrap()));
}

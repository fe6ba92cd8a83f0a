//! One short check for each feature of a provider.

use std::{
    fmt::Debug,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use futures::{FutureExt, TryStreamExt, future::BoxFuture};
use sandplug::sandbox::{
    Command, Failure, FailureKind, ForkSpec, Network, Result, Sandbox, SandboxPath, SessionSpec,
    Stdin, Terminal,
    interpreter::{Cell, CellSpec},
};

use super::trial::{LIFETIME, Trial};

type Check = for<'a> fn(&'a Subject<'a>) -> BoxFuture<'a, Result<()>>;

/// Those that rest or copy the sandbox come last, so that their failure costs no other.
pub(super) const CHECKS: [(&str, Check); 19] = [
    ("command", |it| it.command().boxed()),
    ("stdin and /dev/stderr", |it| it.streams().boxed()),
    ("timeout", |it| it.timeout().boxed()),
    ("terminal", |it| it.terminal().boxed()),
    ("session", |it| it.session().boxed()),
    ("files", |it| it.files().boxed()),
    ("watch", |it| it.watch().boxed()),
    ("cell", |it| it.cell().boxed()),
    ("ports", |it| it.ports().boxed()),
    ("signed URL", |it| it.signed_url().boxed()),
    ("network rules", |it| it.network().boxed()),
    ("lifetime", |it| it.sandbox.set_lifetime(LIFETIME).boxed()),
    ("metrics", |it| async { it.sandbox.telemetry()?.metrics().await.map(drop) }.boxed()),
    ("list of templates", |it| it.templates().boxed()),
    ("volume", |it| it.volume().boxed()),
    ("snapshot of files", |it| it.snapshot().boxed()),
    ("fork", |it| it.fork().boxed()),
    ("pause and resume", |it| it.rest(true).boxed()),
    ("stop and resume", |it| it.rest(false).boxed()),
];

/// The sandbox under test.
pub(super) struct Subject<'a> {
    trial: &'a Trial,
    sandbox: Arc<dyn Sandbox>,
    copies: Mutex<Vec<Arc<dyn Sandbox>>>,
}

impl<'a> Subject<'a> {
    pub(super) fn new(trial: &'a Trial, sandbox: Arc<dyn Sandbox>) -> Self {
        Self { trial, sandbox, copies: Mutex::default() }
    }

    pub(super) fn into_sandboxes(self) -> Vec<Arc<dyn Sandbox>> {
        [vec![self.sandbox], self.copies.into_inner().unwrap_or_else(PoisonError::into_inner)]
            .concat()
    }

    async fn command(&self) -> Result<()> {
        let script = r#"echo kept > note; echo "$PWD $WORD"; exit 3"#;
        let output =
            self.sandbox.processes()?.run(&Command::shell(script).env("WORD", "é")).await?;
        expect(&(output.status.code, &*text(&output.stdout)), &(Some(3), "/home/user é\n"))
    }

    async fn streams(&self) -> Result<()> {
        let command =
            Command::shell("cat /dev/stdin > /dev/stderr").stdin(Stdin::Bytes("hi".into()));
        expect(&&*text(&self.sandbox.processes()?.run(&command).await?.stderr), &"hi")
    }

    async fn timeout(&self) -> Result<()> {
        let command = Command::shell("sleep 60 & wait").timeout(Duration::from_millis(500));
        expect(&self.sandbox.processes()?.run(&command).await?.status.timed_out, &true)
    }

    async fn terminal(&self) -> Result<()> {
        prints(&*self.sandbox, Command::shell("stty size").terminal(Terminal::new(24, 80)), "24 80")
            .await
    }

    async fn session(&self) -> Result<()> {
        let processes = self.sandbox.processes()?;
        let id = processes.open_session(&SessionSpec::default()).await?;
        processes.run(&Command::shell("cd /tmp").session(&id)).await?;
        prints(&*self.sandbox, Command::shell("pwd").session(&id), "/tmp").await?;
        processes.close_session(&id).await
    }

    async fn files(&self) -> Result<()> {
        let (files, path) = (self.sandbox.files(None)?, SandboxPath::parse("folder/a é")?);
        files.write(&path, "text".into()).await?;
        expect(&&*text(&files.read(&path, 100).await?), &"text")?;
        let listed = files.list(&"folder".parse()?, 1).await?;
        expect(&listed.into_iter().map(|it| (it.path, it.size)).collect(), &vec![(path, 4)])
    }

    async fn watch(&self) -> Result<()> {
        let files = self.sandbox.files(None)?;
        files.make_dir(&"watched/a".parse()?).await?;
        let mut changes = files.watch(&"watched".parse()?, true).await?;
        files.make_dir(&"watched/a/b".parse()?).await?;
        expect(&changes.try_next().await?.map(|change| change.path).as_deref(), &Some("a/b"))
    }

    async fn cell(&self) -> Result<()> {
        let run = Cell::start(self.sandbox.interpreter()?, CellSpec::new("6 * 7")).finish().await?;
        expect(&run.text(), &Some("42"))
    }

    async fn ports(&self) -> Result<()> {
        let ports = self.sandbox.ports()?;
        ports.list().await.and(ports.url(8000).await).map(drop)
    }

    async fn signed_url(&self) -> Result<()> {
        self.sandbox.sharing()?.download_url(&"note".parse()?, LIFETIME).await.map(drop)
    }

    async fn network(&self) -> Result<()> {
        let (egress, rules) = (self.sandbox.egress()?, Network::parse(&["example.com"], &[])?);
        egress.set_rules(&rules).await?;
        expect(&egress.rules().await?.allow, &rules.allow)?;
        egress.set_rules(&Network::default()).await
    }

    async fn templates(&self) -> Result<()> {
        self.trial.provider.templates()?.list(&self.trial.name).await.map(drop)
    }

    async fn volume(&self) -> Result<()> {
        let (volumes, name) = (self.trial.provider.volumes()?, &self.trial.name);
        let volume = volumes.create(name).await?;
        expect(&volumes.list(name).await?, &vec![volume])
    }

    async fn snapshot(&self) -> Result<()> {
        let (Trial { provider, name }, mut spec) = (self.trial, self.trial.spec());
        spec.snapshot =
            Some(provider.snapshots()?.create(self.sandbox.id(), name, Some(false)).await?.id);
        self.check_copy(provider.create(&spec).await?).await
    }

    async fn fork(&self) -> Result<()> {
        let mut spec = ForkSpec::default();
        spec.lifetime = LIFETIME;
        for fork in self.trial.provider.snapshots()?.fork(self.sandbox.id(), &spec).await? {
            self.check_copy(fork?).await?;
        }
        Ok(())
    }

    async fn check_copy(&self, copy: Arc<dyn Sandbox>) -> Result<()> {
        self.copies.lock().unwrap_or_else(PoisonError::into_inner).push(Arc::clone(&copy));
        has_note(&*copy).await
    }

    async fn rest(&self, keeps_memory: bool) -> Result<()> {
        let lifecycle = self.sandbox.lifecycle()?;
        if keeps_memory { lifecycle.pause().await } else { lifecycle.stop().await }?;
        lifecycle.resume(LIFETIME).await?;
        has_note(&*self.sandbox).await
    }
}

async fn has_note(sandbox: &dyn Sandbox) -> Result<()> {
    prints(sandbox, Command::new(["cat", "note"]), "kept").await
}

async fn prints(sandbox: &dyn Sandbox, command: Command, wanted: &str) -> Result<()> {
    expect(&text(&sandbox.processes()?.run(&command).await?.stdout).trim(), &wanted)
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

fn expect<T: Debug + PartialEq>(found: &T, wanted: &T) -> Result<()> {
    if found == wanted {
        return Ok(());
    }
    Err(Failure::new(
        FailureKind::Failed,
        "doctor.differs",
        format!("expected {wanted:?}, and got {found:?}"),
    ))
}

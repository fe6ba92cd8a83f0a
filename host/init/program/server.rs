//! The init's event loop: requests, output, exits and timeouts.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, Read},
    mem,
    os::unix::net::UnixListener,
    time::Duration,
};

use crate::{
    caps::{Breach, CapWatcher},
    container,
    ids::Users,
    isolate::{SandboxHandles, Step},
    job::{self, Job},
    life::{self, Cause, Life, Phase},
    peer::Peer,
    procfs,
    protocol::{Account, Reply, Request, Start, Use},
    readiness::Readiness,
    resolver::Resolver,
    spawn::Spawner,
    supervisor::Supervisor,
    sys::{
        abi::{POLLIN, POLLOUT, SIGCHLD, SIGKILL},
        files,
        privileges::is_container,
        process, sockets,
    },
    tree::CommandMark,
};

/// Timers go by the wall clock, which jumps when the machine wakes from sleep.
const LONGEST_WAIT: Duration = Duration::from_secs(10);

pub(crate) struct Server {
    supervisor: Supervisor,
    spawner: Spawner,
    caps: CapWatcher,
    listener: UnixListener,
    resolver: Resolver,
    child_signals: File,
    /// Connections whose request has not all come.
    arriving: Vec<Peer>,
    /// Connections whose last reply has not all gone.
    leaving: Vec<Peer>,
    /// Uses that wait until a snapshot has been taken.
    waiting: Vec<(Use, Peer)>,
    jobs: BTreeMap<u64, Job>,
    /// Streams of finished commands. Their children must neither block nor get SIGPIPE.
    leftovers: Vec<File>,
}

impl Server {
    pub(crate) fn new(
        supervisor: Supervisor,
        filter: Vec<u64>,
        inside: SandboxHandles,
    ) -> io::Result<Self> {
        inside.listener.set_nonblocking(true)?;
        Ok(Self {
            supervisor,
            spawner: Spawner::new(inside.users, filter, inside.oom_score)?,
            caps: inside.caps,
            listener: inside.listener,
            resolver: inside.resolver,
            child_signals: process::child_signals()?,
            arriving: Vec::new(),
            leaving: Vec::new(),
            waiting: Vec::new(),
            jobs: BTreeMap::new(),
            leftovers: Vec::new(),
        })
    }

    /// Returns once the sandbox has stopped or ended.
    pub(crate) fn run(mut self) -> io::Result<Life> {
        let mut buffer = vec![0; job::CHUNK_BYTES];
        while !self.supervisor.is_over() {
            let readiness = self.wait()?;
            if self.supervisor.advance(&readiness, self.jobs.values().any(Job::is_attended)) {
                // Nobody may ever resume it, so nobody is left waiting.
                self.leaving.extend(self.jobs.values_mut().flat_map(Job::dismiss_all));
            }
            for job in self.jobs.values_mut() {
                job.advance(&readiness, &mut buffer);
            }
            self.leftovers
                .retain(|file| !readiness.has(file) || job::read_some(file, &mut buffer).is_some());
            // First, so that a command that has just ended learns why.
            self.enforce_caps(readiness.has(&self.child_signals));
            if readiness.has(&self.child_signals) {
                self.reap(&mut buffer);
            }
            self.enforce_timeouts();
            self.resolver.advance(&readiness);
            if readiness.has(&self.listener) {
                let streams = self.listener.incoming().map_while(Result::ok);
                self.arriving.extend(streams.filter_map(Peer::admit));
            }
            self.take_requests();
            self.leaving.retain_mut(|peer| {
                peer.flush();
                peer.is_behind()
            });
        }
        // The kernel would do this too, but only after releasing the state folder's lock.
        process::kill(process::ALL, SIGKILL);
        while process::reap(true).is_some() {}
        Ok(self.supervisor.life().clone())
    }

    fn wait(&self) -> io::Result<Readiness> {
        let mut readiness = Readiness::default();
        let time_left = self.supervisor.register(&mut readiness);
        readiness.want([&self.listener], POLLIN);
        readiness.want(self.leftovers.iter().chain([&self.child_signals]), POLLIN);
        readiness.want(&self.arriving, POLLIN);
        readiness.want(&self.leaving, POLLOUT);
        self.resolver.register(&mut readiness);
        for job in self.jobs.values() {
            job.register(&mut readiness);
        }
        let freezer = &self.supervisor.freezer;
        let timeouts = self.jobs.values().filter_map(|job| job.deadline);
        let timeout = timeouts
            .map(|deadline| deadline.saturating_sub(freezer.uptime()))
            .chain([self.caps.time_left()])
            .filter(|_| !freezer.is_frozen())
            .fold(time_left.min(LONGEST_WAIT), Duration::min);
        readiness.wait(timeout)
    }

    fn reap(&mut self, buffer: &mut [u8]) {
        let _ = self.child_signals.read(buffer);
        // Bounded, or a stream of dying orphans could keep the init here for ever.
        for _ in 0..1024 {
            let Some((pid, status)) = process::reap(false) else { return };
            if let Some((_, mut job)) = self.jobs.extract_if(.., |_, job| job.pid == pid).next() {
                job.breach = job.breach.or_else(|| self.caps.why_full().filter(|_| status != 0));
                let (listener, outputs) = job.finish(status, buffer);
                self.leaving.extend(listener);
                self.leftovers.extend(outputs);
            }
        }
        process::kill(1, SIGCHLD);
    }

    fn enforce_caps(&mut self, has_exit: bool) {
        let jobs: Vec<_> = self.jobs.keys().copied().collect();
        for Breach { command, cause } in self.caps.check(&jobs, has_exit) {
            signal(
                command,
                self.jobs.get(&command).map(|job| job.pid),
                SIGKILL,
                self.supervisor.life(),
            );
            self.jobs.entry(command).and_modify(|job| job.breach = Some(cause));
        }
    }

    fn enforce_timeouts(&mut self) {
        let now = self.supervisor.freezer.uptime();
        for (&id, job) in &mut self.jobs {
            if job.deadline.take_if(|deadline| *deadline <= now).is_some() {
                job.timed_out = true;
                signal(id, Some(job.pid), SIGKILL, self.supervisor.life());
            }
        }
    }

    fn take_requests(&mut self) {
        for (usage, peer) in mem::take(&mut self.waiting) {
            if !peer.has_left() {
                self.serve(Request::Use { usage }, peer);
            }
        }
        for mut peer in mem::take(&mut self.arriving) {
            match peer.request() {
                Ok(request) => self.serve(request, peer),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => self.arriving.push(peer),
                Err(_) => self.dismiss(peer, &Reply::NotUnderstood),
            }
        }
    }

    fn serve(&mut self, request: Request, peer: Peer) {
        let reply = match request {
            // The host finds the connection closed, and reads what became of the sandbox.
            _ if self.supervisor.is_over() => return,
            Request::Describe if is_container() => {
                Reply::Described { life: self.supervisor.life().clone() }
            }
            Request::Describe => {
                let reply = Reply::Described { life: self.supervisor.life().clone() };
                return self.hand_over(peer, &reply, process::own_pidfd());
            }
            Request::Measure => procfs::measure(),
            Request::CountProcesses => {
                Reply::Counted { processes: procfs::pids_of_commands().count() as u64 }
            }
            Request::AskForRoom { bytes } => self.caps.refuses(bytes).unwrap_or(Reply::Done),
            Request::OpenSocket { ipv6 } => {
                return self.hand_over(peer, &Reply::Done, sockets::tcp_socket(ipv6));
            }
            Request::BorrowResolver => return self.resolver.lend(peer),
            Request::TakeLookups => self.resolver.take_lookups(),
            Request::Expire { at_millis } => self.supervisor.set_timeout(at_millis),
            Request::ExpireIn { millis } => {
                self.supervisor.set_timeout(life::now().saturating_add(millis))
            }
            Request::SetTimers { timers } => {
                self.supervisor.set_timers(timers);
                Reply::Done
            }
            Request::Pause => {
                self.supervisor.rest(Phase::Paused, Cause::Order);
                let file_calls = self.jobs.values_mut().filter(|job| job.is_file_call());
                self.leaving.extend(file_calls.flat_map(Job::dismiss_all));
                Reply::Done
            }
            Request::Stop if self.supervisor.life().phase == Phase::Paused => Reply::NotRunning,
            Request::Stop => return self.supervisor.rest(Phase::Stopped, Cause::Order),
            Request::Resume { lifetime_millis } => {
                self.supervisor.resume(lifetime_millis, Cause::Order);
                Reply::Done
            }
            Request::Use { .. } if !self.supervisor.admit_use() => Reply::NotRunning,
            Request::Use { usage } => return self.serve_use(usage, peer),
        };
        self.dismiss(peer, &reply);
    }

    fn serve_use(&mut self, usage: Use, mut peer: Peer) {
        let reply = match usage {
            Use::Nothing => Reply::Done,
            Use::Hold => return self.supervisor.hold(peer),
            _ if self.supervisor.is_held() => return self.waiting.push((usage, peer)),
            Use::OpenRoot => match files::open_folder("").step("open its root") {
                Ok(root) => {
                    peer.send_with(&Reply::Done, &root);
                    return self.supervisor.lease(peer);
                }
                Err(refusal) => refusal,
            },
            Use::OpenSocket { ipv6 } => return self.serve(Request::OpenSocket { ipv6 }, peer),
            Use::OpenTcpTable { ipv6 } => {
                let table = File::open(if ipv6 { "/proc/net/tcp6" } else { "/proc/net/tcp" });
                return self.hand_over(peer, &Reply::Done, table);
            }
            Use::OpenUsers => match &self.spawner.users {
                Users::One(users) | Users::Separate(users) => {
                    return self.hand_over(peer, &Reply::Done, users.try_clone());
                }
                Users::Container => Reply::NotUnderstood,
            },
            Use::StartAsUser { mut command, name } => match container::find_user(&name) {
                Some(user) => {
                    command.env.insert(0, ("HOME".into(), user.home));
                    return self.start(command, Some(user.account), peer);
                }
                None => Reply::NoSuchUser,
            },
            Use::Start { command } => return self.start(command, None, peer),
            Use::StartAs { command, account } => return self.start(command, Some(account), peer),
            Use::Attach { id } if self.jobs.get(&id).is_some_and(Job::is_file_call) => {
                Reply::NoSuchProcess
            }
            Use::Attach { id } => return self.attach(id, peer),
            Use::List => {
                for (&id, job) in &self.jobs {
                    let terminal = job.terminal().is_some();
                    peer.send(&Reply::Running { id, argv: job.argv.clone(), terminal });
                }
                Reply::Done
            }
            Use::Write { id, bytes } => match self.jobs.get_mut(&id) {
                Some(job) => return job.write(peer, bytes),
                None => Reply::InputClosed,
            },
            Use::CloseInput { id } => {
                self.jobs.entry(id).and_modify(Job::close_input);
                Reply::Done
            }
            Use::Resize { id, size } => {
                let resized = self.jobs.get(&id).map_or(Ok(()), |job| job.resize(size));
                resized.step("resize the terminal").err().unwrap_or(Reply::Done)
            }
            Use::Signal { id, signal: number } => {
                if (1..=self.supervisor.life().last_command).contains(&id) {
                    signal(
                        id,
                        self.jobs.get(&id).map(|job| job.pid),
                        number,
                        self.supervisor.life(),
                    );
                }
                Reply::Done
            }
        };
        self.dismiss(peer, &reply);
    }

    fn start(&mut self, command: Start, account: Option<Account>, peer: Peer) {
        let (id, now) = (self.supervisor.next_command(), self.supervisor.freezer.uptime());
        self.caps.before_command();
        match self.spawner.spawn(id, &command, account, &mut self.caps) {
            Ok((pid, streams)) => {
                self.jobs.insert(id, Job::new(pid, streams, command, now));
                self.attach(id, peer);
            }
            Err(refusal) => self.dismiss(peer, &refusal),
        }
    }

    fn attach(&mut self, id: u64, peer: Peer) {
        let Some(job) = self.jobs.get_mut(&id) else {
            return self.dismiss(peer, &Reply::NoSuchProcess);
        };
        if let Some(earlier) = job.attach(id, peer) {
            self.dismiss(earlier, &Reply::Detached);
        }
    }

    fn hand_over(&mut self, mut peer: Peer, reply: &Reply, file: io::Result<File>) {
        match file.step("open a descriptor") {
            Ok(file) => peer.send_with(reply, &file),
            Err(refusal) => peer.send(&refusal),
        }
        self.leaving.push(peer);
    }

    fn dismiss(&mut self, mut peer: Peer, reply: &Reply) {
        peer.send(reply);
        self.leaving.push(peer);
    }
}

fn signal(id: u64, leader: Option<i32>, number: i32, life: &Life) {
    if let Ok(mark) = CommandMark::of(id) {
        mark.signal(leader, number, life.last_command);
    }
}

//! The init's event loop: requests, output, exits, timeouts and the sandbox's expiry.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, Read},
    mem,
    os::{fd::AsRawFd, unix::net::UnixListener},
    time::{Duration, Instant, SystemTime},
};

use crate::{
    isolate::{Inside, Step},
    job::{self, Job},
    peer::Peer,
    protocol::{Description, Launch, Reply, Request},
    spawn::Spawner,
    sys::{self, PollFd, READABLE, WRITABLE},
    tree::Mark,
};

/// Expiry is by the wall clock, which jumps when the machine wakes from sleep.
const LONGEST_WAIT: Duration = Duration::from_secs(10);

pub(crate) struct Server {
    description: Description,
    spawner: Spawner,
    listener: UnixListener,
    child_signals: File,
    /// Connections whose request has not all come.
    arriving: Vec<Peer>,
    /// Connections whose last reply has not all gone.
    leaving: Vec<Peer>,
    jobs: BTreeMap<u64, Job>,
    last_id: u64,
    /// Streams of finished commands. Their children must neither block nor get SIGPIPE.
    leftovers: Vec<File>,
}

impl Server {
    pub(crate) fn new(launch: Launch, inside: Inside) -> io::Result<Self> {
        inside.listener.set_nonblocking(true)?;
        Ok(Self {
            description: launch.description,
            spawner: Spawner { root_namespace: inside.root_namespace, filter: launch.filter },
            listener: inside.listener,
            child_signals: sys::child_signals()?,
            arriving: Vec::new(),
            leaving: Vec::new(),
            jobs: BTreeMap::new(),
            last_id: 0,
            leftovers: Vec::new(),
        })
    }

    pub(crate) fn run(mut self) -> io::Result<()> {
        let mut buffer = vec![0; job::CHUNK_BYTES];
        while let Some(time_left) = self.time_left() {
            let readiness = self.wait(time_left)?;
            for job in self.jobs.values_mut() {
                job.advance(&readiness, &mut buffer);
            }
            self.leftovers
                .retain(|file| !readiness.has(file) || job::read_some(file, &mut buffer).is_some());
            if readiness.has(&self.child_signals) {
                self.reap(&mut buffer);
            }
            self.enforce_timeouts();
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
        sys::kill(-1, sys::SIGKILL);
        while sys::reap(true).is_some() {}
        Ok(())
    }

    fn time_left(&self) -> Option<Duration> {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Duration::from_millis(self.description.expires_at_millis).checked_sub(now)
    }

    fn wait(&self, time_left: Duration) -> io::Result<Readiness> {
        let mut readiness = Readiness(Vec::new());
        readiness.want([&self.listener], READABLE);
        readiness.want(self.leftovers.iter().chain([&self.child_signals]), READABLE);
        readiness.want(&self.arriving, READABLE);
        readiness.want(&self.leaving, WRITABLE);
        for job in self.jobs.values() {
            job.register(&mut readiness);
        }
        let timeouts = self.jobs.values().filter_map(|job| job.deadline);
        let patience = timeouts
            .map(|deadline| deadline.saturating_duration_since(Instant::now()))
            .fold(time_left.min(LONGEST_WAIT), Duration::min);
        readiness.wait(patience)
    }

    fn reap(&mut self, buffer: &mut [u8]) {
        let _ = self.child_signals.read(buffer);
        // Bounded, or a stream of dying orphans could keep the init here for ever.
        for _ in 0..1024 {
            let Some((pid, status)) = sys::reap(false) else { return };
            if let Some((_, job)) = self.jobs.extract_if(.., |_, job| job.pid == pid).next() {
                let (listener, outputs) = job.finish(status, buffer);
                self.leaving.extend(listener);
                self.leftovers.extend(outputs);
            }
        }
        sys::kill(1, sys::SIGCHLD);
    }

    fn enforce_timeouts(&mut self) {
        let now = Instant::now();
        for (&id, job) in &mut self.jobs {
            if job.deadline.take_if(|deadline| *deadline <= now).is_some() {
                job.timed_out = true;
                signal(id, Some(job.pid), sys::SIGKILL);
            }
        }
    }

    fn take_requests(&mut self) {
        for mut peer in mem::take(&mut self.arriving) {
            match peer.request() {
                Ok(request) => self.serve(request, peer),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => self.arriving.push(peer),
                Err(_) => self.dismiss(peer, &Reply::NotUnderstood),
            }
        }
    }

    fn serve(&mut self, request: Request, mut peer: Peer) {
        let reply = match request {
            Request::Describe => {
                let reply = Reply::Described { description: self.description.clone() };
                return self.hand_over(peer, &reply, sys::own_pidfd());
            }
            Request::OpenRoot => return self.hand_over(peer, &Reply::Done, sys::open_folder("")),
            Request::OpenSocket { ipv6, .. } => {
                return self.hand_over(peer, &Reply::Done, sys::tcp_socket(ipv6));
            }
            Request::OpenTcpTable { ipv6 } => {
                let table = File::open(if ipv6 { "/proc/net/tcp6" } else { "/proc/net/tcp" });
                return self.hand_over(peer, &Reply::Done, table);
            }
            Request::Expire { at_millis } => {
                self.description.expires_at_millis = at_millis;
                Reply::Done
            }
            Request::Start { command } => {
                self.last_id += 1;
                match self.spawner.spawn(self.last_id, &command) {
                    Ok((pid, streams)) => {
                        self.jobs.insert(self.last_id, Job::new(pid, streams, command));
                        return self.attach(self.last_id, peer);
                    }
                    Err(refusal) => refusal,
                }
            }
            Request::Attach { id } => return self.attach(id, peer),
            Request::List => {
                for (&id, job) in &self.jobs {
                    let terminal = job.terminal().is_some();
                    peer.send(&Reply::Running { id, argv: job.argv.clone(), terminal });
                }
                Reply::Done
            }
            Request::Write { id, bytes } => match self.jobs.get_mut(&id) {
                Some(job) => return job.write(peer, bytes),
                None => Reply::InputClosed,
            },
            Request::CloseInput { id } => {
                self.jobs.entry(id).and_modify(Job::close_input);
                Reply::Done
            }
            Request::Resize { id, size } => {
                let resized = self.jobs.get(&id).map_or(Ok(()), |job| job.resize(size));
                resized.step("resize the terminal").err().unwrap_or(Reply::Done)
            }
            Request::Signal { id, signal: number } => {
                if (1..=self.last_id).contains(&id) {
                    signal(id, self.jobs.get(&id).map(|job| job.pid), number);
                }
                Reply::Done
            }
        };
        self.dismiss(peer, &reply);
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

fn signal(id: u64, leader: Option<i32>, number: i32) {
    if let Ok(mark) = Mark::of(id) {
        mark.signal(leader, number);
    }
}

/// The descriptors to wait for, and afterwards those that are ready.
pub(crate) struct Readiness(Vec<PollFd>);

impl Readiness {
    pub(crate) fn want<'a, F: AsRawFd + 'a>(
        &mut self,
        files: impl IntoIterator<Item = &'a F>,
        wanted: i16,
    ) {
        let entry = |file: &F| PollFd { fd: file.as_raw_fd(), wanted, happened: 0 };
        self.0.extend(files.into_iter().map(entry));
    }

    fn wait(mut self, patience: Duration) -> io::Result<Self> {
        let millis = i32::try_from(patience.as_millis() + 1).unwrap_or(i32::MAX);
        match sys::wait_for(&mut self.0, millis) {
            Err(error) if error.kind() != io::ErrorKind::Interrupted => return Err(error),
            _ => self.0.retain(|entry| entry.happened != 0),
        }
        self.0.sort_unstable_by_key(|entry| entry.fd);
        Ok(self)
    }

    pub(crate) fn has(&self, file: &impl AsRawFd) -> bool {
        self.0.binary_search_by_key(&file.as_raw_fd(), |entry| entry.fd).is_ok()
    }
}

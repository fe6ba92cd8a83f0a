//! Finds out what has become of a sandbox, and tidies up after it. Everything here blocks.
//!
//! Its init holds its lock file. If nobody does, the [`Life`] in that file says
//! whether the sandbox is stopped or has ended. One that has ended is `NotFound`.

use std::{
    fs::File,
    io::{self, Read},
    os::fd::{AsFd, OwnedFd},
    thread,
    time::{Duration, Instant},
};

use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    io::{Errno, retry_on_intr},
    process::{Signal, pidfd_send_signal},
};
use sandplug_sandbox::unless_missing;

use super::{
    codec,
    durability::is_durable,
    life::{Cause, Life, Phase, now},
    protocol::{Reply, Request},
    socket::{self, INIT_TIMEOUT},
    store::{StateFolder, Store, acquired},
};

pub(super) enum Answer {
    Init(Reply),
    Stopped(Stopped),
}

/// A sandbox with no init. No other host changes it while this lasts.
pub(super) struct Stopped {
    pub(super) life: Life,
    pub(super) lock: File,
    pub(super) turn: File,
}

/// Gives `request` to the sandbox's init, or finds that it has none.
pub(super) fn ask(slot: &StateFolder, request: &Request) -> io::Result<Answer> {
    persist(|| {
        if let Some((reply, _)) = socket::call(slot, request)? {
            return Ok(Some(Answer::Init(reply)));
        }
        let turn = slot.take_turn()?;
        let Some(lock) = unheld_lock(slot)? else { return Ok(None) };
        let life = settle(slot, &lock)?.ok_or(io::ErrorKind::NotFound)?;
        Ok(Some(Answer::Stopped(Stopped { life, lock, turn })))
    })
}

/// Returns once its processes and its folder are gone.
pub(super) fn destroy(slot: &StateFolder) -> io::Result<()> {
    let _turn = unless_missing(slot.take_turn())?;
    persist(|| {
        if let Some((_, Some(pidfd))) = socket::call(slot, &Request::Describe)? {
            kill(&pidfd)?;
            // Unlike the lock, this waits for the other processes too.
            if !is_readable_within(&pidfd, INIT_TIMEOUT) {
                return Err(io::ErrorKind::TimedOut.into());
            }
        }
        match unless_missing(unheld_lock(slot))? {
            Some(lock) => lock.map(|lock| remove(slot, &lock)).transpose(),
            None => Ok(Some(())),
        }
    })
}

/// Removes the sandboxes that have ended, and returns the others.
pub(super) fn sweep(store: &Store) -> io::Result<Vec<StateFolder>> {
    let has_gone = |slot: &StateFolder| -> io::Result<bool> {
        let Some(lock) = unheld_lock(slot)? else { return Ok(false) };
        match unless_missing(File::open(&slot.path))? {
            Some(turn) if acquired(turn.try_lock())? => Ok(settle(slot, &lock)?.is_none()),
            Some(_) => Ok(false),
            None => remove(slot, &lock).map(|()| true),
        }
    };
    let mut slots = store.slots()?;
    // What cannot be read or removed now is left for later, and must not stop new sandboxes.
    slots.retain(|slot| !has_gone(slot).unwrap_or(false));
    Ok(slots)
}

/// The lock file, unless an init or a creator has it. No init starts while it stays open.
fn unheld_lock(slot: &StateFolder) -> io::Result<Option<File>> {
    let lock = slot.open_lock()?;
    Ok(acquired(lock.try_lock_shared())?.then_some(lock))
}

/// Does what a missing init would have done. Returns the life of a sandbox that is kept.
fn settle(slot: &StateFolder, mut lock: &File) -> io::Result<Option<Life>> {
    let mut bytes = Vec::new();
    lock.read_to_end(&mut bytes)?;
    // It is empty until the first init runs, and again once the removal has begun.
    let life = (!bytes.is_empty()).then(|| codec::from_stored(&bytes)).transpose()?;
    let Some(mut life) = life.filter(|life| is_kept(slot, life)) else {
        // It has ended, whether or not all of it can be removed now.
        let _ = remove(slot, lock);
        return Ok(None);
    };
    if life.phase != Phase::Stopped {
        life.enter(Phase::Stopped, Cause::Crash);
        let _ = life.save(lock);
    }
    Ok(Some(life))
}

fn is_kept(slot: &StateFolder, life: &Life) -> bool {
    let would_rest = match life.phase {
        Phase::Running => {
            life.on_timeout() != Phase::Ended || (is_durable(slot) && now() < life.timeout_at)
        }
        Phase::Paused | Phase::Stopped => true,
        Phase::Ended => false,
    };
    would_rest && life.ends_at().is_none_or(|end| now() < end)
}

fn remove(slot: &StateFolder, lock: &File) -> io::Result<()> {
    // First, so that half of a sandbox is never taken for a stopped one.
    lock.set_len(0)?;
    slot.remove()
}

/// Tries until there is an outcome. There is none while an init is starting or exiting.
fn persist<T>(mut attempt: impl FnMut() -> io::Result<Option<T>>) -> io::Result<T> {
    let started = Instant::now();
    loop {
        if let Some(outcome) = attempt()? {
            return Ok(outcome);
        }
        if started.elapsed() > INIT_TIMEOUT {
            return Err(io::ErrorKind::TimedOut.into());
        }
        thread::sleep(Duration::from_micros(500).max(started.elapsed() / 16));
    }
}

pub(super) fn kill(pidfd: &OwnedFd) -> io::Result<()> {
    match pidfd_send_signal(pidfd, Signal::KILL) {
        Ok(()) | Err(Errno::SRCH) => Ok(()),
        Err(errno) => Err(errno.into()),
    }
}

pub(super) fn is_readable_within(fd: &impl AsFd, timeout: Duration) -> bool {
    let timeout = Timespec::try_from(timeout).ok();
    let mut fds = [PollFd::new(fd, PollFlags::IN)];
    retry_on_intr(|| poll(&mut fds, timeout.as_ref())).is_ok_and(|ready| ready > 0)
}

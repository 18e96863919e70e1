//! How a writer wakes the processes that follow the change log.
//!
//! A writer touches one file after each commit, and followers watch that file. Closing it counts
//! too, so a writer that is killed between its commit and the touch still wakes them.
//! Where the file cannot be watched, a thread ticks in its place.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::thread;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::{StateFolder, folder::Identity, system};
use crate::backend::{Error, Result};

const TICK: Duration = Duration::from_millis(100);

/// The writer's side.
pub struct Bell(File);

impl Bell {
    pub fn open(folder: &StateFolder) -> Result<Self> {
        folder.open("wake").map(Self)
    }

    pub fn ring(&self) {
        // A full disk may refuse the byte. A change of time wakes followers as well.
        if self.0.write_at(b"\n", 0).is_err() {
            let _ = self.0.set_modified(std::time::SystemTime::now());
        }
    }

    /// Whether the state folder was deleted since the file was opened.
    pub fn is_gone(&self) -> bool {
        self.0.metadata().is_ok_and(|file| file.nlink() == 0)
    }
}

/// The follower's side: a descriptor that becomes readable when there may be news.
pub struct Wake {
    source: File,
    /// None while ticking.
    watched: Option<Identity>,
}

impl Wake {
    pub fn watch(folder: &StateFolder) -> Result<Self> {
        let path = folder.wake();
        let ticking = |_| Ok(Self { source: ticks()?.into(), watched: None });
        Self::notified(&path).or_else(ticking).map_err(Error::io("watch", &path))
    }

    fn notified(path: &Path) -> io::Result<Self> {
        let watched = Some(Identity::of(path.to_owned())?);
        Ok(Self { source: system::watch_file(path)?.into(), watched })
    }

    /// Stops ticking once the file exists and can be watched. The descriptor may change.
    pub(super) fn improve(&mut self, folder: &StateFolder) {
        if self.watched.is_none()
            && let Ok(better) = Self::notified(&folder.wake())
        {
            *self = better;
        }
    }

    /// Whether the watched file was deleted, so that no writer will wake us again.
    pub(super) fn is_gone(&self) -> bool {
        self.watched.as_ref().is_some_and(Identity::is_gone)
    }

    /// Call this before reading the log, so that a later commit is never missed.
    pub fn clear(&self) {
        let mut buffer = [0; 1024];
        while (&self.source).read(&mut buffer).is_ok_and(|read| read > buffer.len() / 2) {}
    }

    /// Sleeps until there may be news, which it then says, or until the time is up.
    pub fn wait(&self, timeout: Option<Duration>) -> bool {
        let mut fds = [PollFd::new(self, PollFlags::IN)];
        let timeout = timeout.and_then(|timeout| Timespec::try_from(timeout).ok());
        // An interrupted sleep counts as a wake: the caller looks, and sleeps again.
        poll(&mut fds, timeout.as_ref()) != Ok(0)
    }
}

impl AsFd for Wake {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.source.as_fd()
    }
}

/// The thread ends when the returned end is closed.
fn ticks() -> io::Result<OwnedFd> {
    let (source, mut sender) = UnixStream::pair()?;
    source.set_nonblocking(true)?;
    thread::Builder::new().name("tick".into()).spawn(move || {
        while sender.write_all(b"\n").is_ok() {
            thread::sleep(TICK);
        }
    })?;
    Ok(source.into())
}

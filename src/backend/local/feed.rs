//! Reading the store without writing to it, once or as a feed. A store that does not exist yet
//! reads as an empty place, and is followed from the moment that it appears.

use std::{
    thread,
    time::{Duration, Instant},
};

use rusqlite::Connection;

use super::{
    StateFolder,
    database::{self, Access},
    follower::Follower,
    now, seed,
    wake::Wake,
};
use crate::{
    backend::{Error, Feed, Result, Scope},
    model::{Change, Uid, World},
};

/// The least time between two looks at the log. A busy engine commits thousands of times a second.
const PACE: Duration = Duration::from_millis(10);

pub(super) struct Reader {
    folder: StateFolder,
    access: Access,
    connection: Option<Connection>,
    follower: Follower,
    /// Seeded objects that were shown before the store had them.
    imagined: Vec<Uid>,
}

impl Reader {
    pub fn open(folder: &StateFolder, access: Access, scope: &Scope) -> Result<(World, Self)> {
        let follower = Follower::new(scope.clone());
        let mut reader = Self { folder: folder.clone(), access, connection: None, follower, imagined: Vec::new() };
        let mut world = World::default();
        for change in reader.advance()? {
            world.apply(change);
        }
        for change in seed::changes(&world, now()) {
            reader.imagined.push(change.uid());
            world.apply(change);
        }
        Ok((world, reader))
    }

    fn advance(&mut self) -> Result<Vec<Change>> {
        // A read-only connection may have been opened in a way that does not see later writers.
        if self.connection.is_none() || self.access == Access::ReadOnly {
            self.connection = None;
            self.connection = database::open(&self.folder, self.access)?;
        }
        let Some(connection) = &self.connection else { return Ok(Vec::new()) };
        let mut changes = database::snapshot(&self.folder, connection, |moment| self.follower.advance(moment))?;
        if !changes.is_empty() {
            changes.extend(
                self.imagined.drain(..).filter(|&uid| self.follower.root_of(uid).is_none()).map(Change::Remove),
            );
        }
        Ok(changes)
    }
}

pub(super) struct LogFeed {
    reader: Reader,
    wake: Wake,
    looked: Instant,
}

impl LogFeed {
    pub fn open(folder: &StateFolder, access: Access, scope: &Scope) -> Result<(World, Self)> {
        // The watch comes first, so that no commit falls between it and the read.
        let wake = Wake::watch(folder)?;
        let (world, reader) = Reader::open(folder, access, scope)?;
        Ok((world, Self { reader, wake, looked: Instant::now() }))
    }
}

impl Feed for LogFeed {
    fn next(&mut self, timeout: Duration) -> Result<Vec<Change>> {
        let start = Instant::now();
        while self.wake.wait(Some(timeout.saturating_sub(start.elapsed()))) {
            thread::sleep(PACE.saturating_sub(self.looked.elapsed()));
            self.looked = Instant::now();
            let folder = &self.reader.folder;
            self.wake.improve(folder);
            self.wake.clear();
            if self.reader.connection.is_some() && (self.wake.is_gone() || !folder.database().exists()) {
                return Err(Error::Gone(folder.path().to_owned()));
            }
            let changes = self.reader.advance()?;
            if !changes.is_empty() || start.elapsed() >= timeout {
                return Ok(changes);
            }
        }
        Ok(Vec::new())
    }
}

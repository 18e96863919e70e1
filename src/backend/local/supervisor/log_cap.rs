//! Keeps each log under its cap by dropping its middle, so that a pod that prints without end cannot fill the disk.
//!
//! Pods write straight to their logs, and readers hold offsets into them. So the dropped part
//! becomes a hole in the file: nothing moves, and the pod never waits for us.

use std::fs::{self, OpenOptions};
use std::path::Path;
use std::time::{Duration, Instant};

use crate::backend::Error;
use crate::backend::local::{StateFolder, system};
use crate::settings::{Folders, Keep, Settings};

/// A multiple of the block size of common file systems, which can drop only whole blocks.
const BLOCK: u64 = 16 << 10;
/// How long the cap is believed before the settings are read again.
const FRESH: Duration = Duration::from_secs(5);

pub struct LogCap {
    folders: Folders,
    cap: Option<(u64, Instant)>,
    has_complained: bool,
}

impl LogCap {
    pub fn new(folders: Folders) -> Self {
        Self { folders, cap: None, has_complained: false }
    }

    /// The first quarter of the cap stays, and the rest is the log's end.
    pub fn enforce(&mut self, log: &Path, state: &StateFolder) {
        let length = fs::metadata(log).map_or(0, |file| file.len());
        if length <= Keep::SMALLEST || length <= self.cap() {
            return;
        }
        let head = self.cap() / 4 / BLOCK * BLOCK;
        let tail = (length - (self.cap() - head).min(length)).next_multiple_of(BLOCK);
        let dropped = OpenOptions::new()
            .write(true)
            .open(log)
            .and_then(|file| system::drop_bytes(&file, head..tail.max(head + BLOCK)));
        if let Err(error) = dropped
            && !std::mem::replace(&mut self.has_complained, true)
        {
            state.report(Error::io("cap the log", log)(error));
        }
    }

    fn cap(&mut self) -> u64 {
        let last = self.cap;
        self.cap.take_if(|(_, read)| read.elapsed() > FRESH);
        // A mistake in the settings must not shrink a cap that was raised.
        let read = || {
            Settings::load(&self.folders).map_or(last.map_or(u64::MAX, |(cap, _)| cap), |settings| settings.keep.log)
        };
        self.cap.get_or_insert_with(|| (read(), Instant::now())).0
    }
}

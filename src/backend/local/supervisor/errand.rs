//! Wakes the supervisor's loop: when a child ends, and when slow work in a thread is done.

use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, OnceLock};

use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT};

pub struct Waker {
    reader: UnixStream,
    writer: Arc<UnixStream>,
}

/// Work in a thread of its own.
pub struct Errand<T>(Arc<OnceLock<T>>);

impl Waker {
    pub fn new() -> io::Result<Self> {
        let (reader, writer) = UnixStream::pair()?;
        reader.set_nonblocking(true)?;
        writer.set_nonblocking(true)?;
        // A terminal's signals only wake it. Left ignored, as nohup leaves them, they would be ignored by pods.
        for signal in [SIGCHLD, SIGHUP, SIGINT, SIGQUIT] {
            signal_hook::low_level::pipe::register(signal, writer.try_clone()?)?;
        }
        Ok(Self { reader, writer: Arc::new(writer) })
    }

    /// Forgets the wake-ups so far.
    pub fn clear(&self) {
        let mut bytes = [0; 512];
        while (&self.reader).read(&mut bytes).is_ok_and(|count| count == bytes.len()) {}
    }

    /// Wakes the loop once `work` is done. If no thread can be had, the result is the default.
    pub fn send<T: Default + Send + Sync + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> Errand<T> {
        let result = Arc::new(OnceLock::new());
        let (slot, writer) = (Arc::clone(&result), Arc::clone(&self.writer));
        let finish = |slot: &OnceLock<T>, value, mut writer: &UnixStream| {
            let _ = slot.set(value);
            // A full socket will wake the loop as it is.
            let _ = writer.write(&[0]);
        };
        if std::thread::Builder::new().spawn(move || finish(&slot, work(), &writer)).is_err() {
            finish(&result, T::default(), &self.writer);
        }
        Errand(result)
    }
}

impl AsFd for Waker {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.reader.as_fd()
    }
}

impl<T> Errand<T> {
    pub fn result(&self) -> Option<&T> {
        self.0.get()
    }
}

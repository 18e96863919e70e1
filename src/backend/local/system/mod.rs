//! All that differs between operating systems.
//!
//! `linux` reads `/proc` and uses what only that kernel has. `portable` offers the same on any Unix,
//! macOS among them, more slowly and with less reach.

#[cfg(all(target_os = "linux", not(feature = "portable")))]
#[path = "linux/mod.rs"]
mod native;
#[cfg(not(all(target_os = "linux", not(feature = "portable"))))]
#[path = "portable.rs"]
mod native;
#[cfg(all(test, target_os = "linux", not(feature = "portable")))]
#[allow(dead_code, reason = "it is compared with the native code, which serves the callers")]
mod portable;
#[cfg(all(test, target_os = "linux", not(feature = "portable")))]
mod tests;

use std::time::Duration;

pub use native::*;
use rustix::io::Errno;
use rustix::process::{Signal, kill_process, kill_process_group};

/// A process id.
pub type Pid = i32;

/// One reading of a process.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Process {
    pub pid: Pid,
    pub parent: Pid,
    pub group: Pid,
    /// When it began, on the clock of [`ticks`]. With the pid, this names a process for good.
    pub began: u64,
    /// With that of the children it has waited for, where the system says.
    pub cpu: Duration,
    /// In bytes.
    pub resident: u64,
    /// All its threads have ended, and only its exit status is left.
    pub dead: bool,
    /// Threads take their ids from the same numbers, and can be read although they are not listed.
    pub is_thread: bool,
}

/// Signals a process. False if we may not, as when it changed to another user.
pub fn signal(pid: Pid, signal: Signal) -> bool {
    rustix::process::Pid::from_raw(pid).is_some_and(|pid| kill_process(pid, signal) != Err(Errno::PERM))
}

pub fn signal_group(group: Pid, signal: Signal) {
    if let Some(group) = rustix::process::Pid::from_raw(group) {
        // The group may have emptied since it was seen.
        let _ = kill_process_group(group, signal);
    }
}

pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

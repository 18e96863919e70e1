//! Linux: `/proc`, cgroups, inotify, and a parent for orphans.

mod cgroup;
mod logind;
mod procfs;

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

pub use cgroup::Cgroup;
pub use logind::ends_processes_at_logout;
pub use procfs::*;
use rustix::fs::{FallocateFlags, SeekFrom, inotify};

/// Whether [`adopt_orphans`] works.
pub const ADOPTS_ORPHANS: bool = true;

/// What `statfs` says of NFS, SMB (three ways), AFS (two), Coda, 9P, Ceph, Lustre, GPFS, BeeGFS, GFS2, OCFS2 and FUSE.
const NETWORK_FILE_SYSTEMS: [u32; 15] = [
    0x6969,
    0x517b,
    0xff53_4d42,
    0xfe53_4d42,
    0x5346_414f,
    0x6b41_4653,
    0x7375_7245,
    0x0102_1997,
    0x00c3_6400,
    0x0bd0_0bd0,
    0x4750_4653,
    0x1983_0326,
    0x0116_1970,
    0x7461_636f,
    0x6573_5546,
];

/// Makes this process the parent of every orphan below it.
pub fn adopt_orphans() -> io::Result<()> {
    Ok(rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?)
}

/// After an upgrade that removed the file, the running image is still reachable through `/proc`.
pub fn this_program() -> PathBuf {
    std::env::current_exe().ok().filter(|path| path.exists()).unwrap_or_else(|| "/proc/self/exe".into())
}

/// A folder whose files never reach a disk.
pub fn memory_folder() -> PathBuf {
    "/dev/shm".into()
}

/// In bytes.
pub fn installed_memory() -> u64 {
    let machine = rustix::system::sysinfo();
    (machine.totalram as u64).saturating_mul(machine.mem_unit.into())
}

/// A descriptor that becomes readable when the file is written, closed after writing, or deleted.
pub fn watch_file(path: &Path) -> io::Result<OwnedFd> {
    use inotify::{CreateFlags, WatchFlags};
    let source = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?;
    // Deleting a file that is still open shows only as a change of its link count.
    inotify::add_watch(&source, path, WatchFlags::MODIFY | WatchFlags::CLOSE_WRITE | WatchFlags::ATTRIB)?;
    Ok(source)
}

/// Whether other machines may have this folder too.
pub fn is_on_network(folder: &Path) -> bool {
    rustix::fs::statfs(folder).is_ok_and(|found| NETWORK_FILE_SYSTEMS.contains(&(found.f_type as u32)))
}

/// Gives the disk space of a part of a file back. The part then reads as zeros.
pub fn drop_bytes(file: &File, part: Range<u64>) -> io::Result<()> {
    let mode = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
    Ok(rustix::fs::fallocate(file, mode, part.start, part.end - part.start)?)
}

/// The first part that [`drop_bytes`] has dropped.
pub fn dropped_bytes(file: &File) -> Option<Range<u64>> {
    let start = rustix::fs::seek(file, SeekFrom::Hole(0)).ok()?;
    Some(start..rustix::fs::seek(file, SeekFrom::Data(start)).ok()?)
}

//! Finds the processes that belong to each container, however they tried to leave it.
//!
//! The supervisor is a subreaper, so all that a container starts stays below it: under the
//! container's first process or, once orphaned, under a child that the supervisor adopted. An
//! orphan is recognised by its process group, its environment or its log. One that shed all three
//! came from some container that was running when it began, and the last of those to end takes it.
//!
//! A short step costs a look at the few pids given out since it began, and never a walk of `/proc`.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use crate::backend::local::system::{self, Pid, Process};

/// Variable: the pod that a process belongs to. It is empty in batchdeck's own helpers.
pub const POD_UID: &str = "BATCHDECK_POD_UID";
/// Variable: the container of that pod.
pub const CONTAINER: &str = "BATCHDECK_CONTAINER";

/// Pids cannot wrap all the way round in this time.
const RECENT: Duration = Duration::from_secs(1);
const MOST_RECENT_PIDS: Pid = 256;

/// What marks the processes of one container on the host.
#[derive(Clone, Debug)]
pub struct Marks {
    /// Its first process, which also leads its process group.
    pub leader: Process,
    pub since: Instant,
    pub pod: String,
    pub container: String,
    pub log: PathBuf,
}

enum Owner {
    Leader(Pid),
    Nobody,
    Unknown,
}

/// The processes below the supervisor. What it reads is kept until [`Census::forget`].
pub struct Census {
    me: Process,
    /// Each container on the host that may have processes, and whether its first one still runs.
    containers: FxHashMap<Pid, (Marks, bool)>,
    /// A container runtime leaves daemons of its own. Unknown orphans from this span are spared.
    runtime_active: Option<(u64, u64)>,
    /// The lowest pid that was read, and the processes by parent.
    reading: Option<(Pid, FxHashMap<Pid, Vec<Process>>)>,
}

impl Census {
    pub fn new(me: Process) -> Self {
        Self { me, containers: FxHashMap::default(), runtime_active: None, reading: None }
    }

    pub fn forget(&mut self) {
        self.reading = None;
    }

    pub fn enrol(&mut self, marks: Marks) {
        self.containers.insert(marks.leader.pid, (marks, true));
        self.forget();
    }

    pub fn leader_ended(&mut self, leader: Pid) {
        self.containers.entry(leader).and_modify(|(_, running)| *running = false);
    }

    pub fn strike_off(&mut self, leader: Pid) {
        self.containers.remove(&leader);
    }

    /// Notes that a container runtime was started at this tick, and may start daemons soon after.
    pub fn runtime_started(&mut self, began: u64) {
        self.runtime_active = Some((self.runtime_active.map_or(began, |(first, _)| first), u64::MAX));
    }

    /// Notes that no container runtime is at work any more.
    pub fn runtime_idle(&mut self) {
        if let Some((_, last @ u64::MAX)) = &mut self.runtime_active {
            *last = system::ticks();
        }
    }

    /// The container's processes, in families that each start with a child of the supervisor.
    pub fn families(&mut self, leader: Pid) -> Vec<Vec<Process>> {
        let Some((marks, _)) = self.containers.get(&leader) else { return Vec::new() };
        let began = marks.leader.began;
        self.read(if marks.since.elapsed() < RECENT { leader } else { 0 });
        let belongs = |child: &&Process| match self.owner(child) {
            Owner::Leader(owner) => owner == leader,
            Owner::Nobody => false,
            // One that just died may have left a child of this container's. It counts until it is reaped.
            Owner::Unknown if system::process(child.pid).is_none_or(|now| now.dead) => true,
            Owner::Unknown => !self.could_be_anothers(child, leader),
        };
        let candidates = self.children(self.me.pid).iter().filter(|child| child.began >= began);
        candidates.filter(belongs).map(|child| self.family(*child)).collect()
    }

    /// The processes of every container on the host, by leader, less the orphans of unknown origin.
    pub fn everyone(&mut self) -> FxHashMap<Pid, Vec<Process>> {
        self.read(0);
        let mut everyone: FxHashMap<Pid, Vec<Process>> = FxHashMap::default();
        for child in self.children(self.me.pid) {
            if let Owner::Leader(leader) = self.owner(child) {
                everyone.entry(leader).or_default().extend(self.family(*child));
            }
        }
        everyone
    }

    /// Any process with all that is below it.
    pub fn tree(&mut self, top: Pid) -> Vec<Process> {
        self.read(0);
        system::process(top).map(|top| self.family(top)).unwrap_or_default()
    }

    fn children(&self, parent: Pid) -> &[Process] {
        self.reading.as_ref().and_then(|(_, by_parent)| by_parent.get(&parent)).map_or(&[], Vec::as_slice)
    }

    fn family(&self, top: Process) -> Vec<Process> {
        let mut family = vec![top];
        let mut next = 0;
        while let Some(member) = family.get(next) {
            family.extend(self.children(member.pid).iter().filter(|child| child.pid != top.pid));
            next += 1;
        }
        family
    }

    fn owner(&self, child: &Process) -> Owner {
        if let Some(leader) = [child.pid, child.group].into_iter().find(|pid| self.containers.contains_key(pid)) {
            return Owner::Leader(leader);
        }
        let pod = system::variable(child.pid, POD_UID);
        if child.group == self.me.group || pod.as_deref() == Some("") {
            return Owner::Nobody;
        }
        let name = system::variable(child.pid, CONTAINER);
        let outputs: Vec<PathBuf> = system::outputs(child.pid).collect();
        let all = || self.containers.values().map(|(marks, _)| marks);
        let named = all().find(|marks| Some(&marks.pod) == pod.as_ref() && Some(&marks.container) == name.as_ref());
        let logging = || all().filter(|marks| outputs.contains(&marks.log) && marks.leader.began <= child.began);
        // The containers of a pod share a log, so it tells only while one of them could be meant.
        match named.or_else(|| logging().next().filter(|_| logging().count() == 1)) {
            Some(marks) => Owner::Leader(marks.leader.pid),
            None if self.runtime_active.is_some_and(|(from, to)| (from..=to).contains(&child.began)) => Owner::Nobody,
            // An engine that is just starting has no environment to read yet.
            None if pod.is_none() && system::runs_our_program(child.pid) => Owner::Nobody,
            None => Owner::Unknown,
        }
    }

    fn could_be_anothers(&self, orphan: &Process, leader: Pid) -> bool {
        let suspect = |(marks, running): &(Marks, bool)| {
            *running && marks.leader.pid != leader && marks.leader.began <= orphan.began
        };
        self.containers.values().any(suspect)
    }

    /// Makes sure that every process from this pid on has been read. 0 means all.
    fn read(&mut self, from: Pid) {
        if self.reading.as_ref().is_some_and(|(lowest, _)| *lowest <= from) {
            return;
        }
        let (lowest, processes) = recent(from).map_or_else(|| (0, system::processes()), |recent| (from, recent));
        let mut by_parent: FxHashMap<Pid, Vec<Process>> = FxHashMap::default();
        for process in processes {
            let is_stray =
                !system::ADOPTS_ORPHANS && process.parent == 1 && matches!(self.owner(&process), Owner::Leader(_));
            by_parent.entry(if is_stray { self.me.pid } else { process.parent }).or_default().push(process);
        }
        self.reading = Some((lowest, by_parent));
    }
}

/// The processes with a pid given out since `from`, if those are few.
fn recent(from: Pid) -> Option<Vec<Process>> {
    let last = system::last_pid().filter(|last| from > 0 && (0..MOST_RECENT_PIDS).contains(&(last - from)))?;
    Some((from..=last).filter_map(system::process).filter(|process| !process.is_thread).collect())
}

//! Ends the pods that an earlier supervisor left behind, when it died or the machine restarted.
//!
//! Their processes are nobody's children now, so no exit code can be had and no end is announced:
//! they are found by their marks in `/proc`, and watched until they are gone. A recorded pid is
//! believed only in the same boot, and for a process that began at the recorded time.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustc_hash::{FxHashMap, FxHashSet};
use rustix::process::Signal;
use serde::{Deserialize, Serialize};

use super::census::POD_UID;
use super::errand::{Errand, Waker};
use super::plan::{Plan, unique_name};
use super::process::Exit;
use super::runtime::Handle;
use super::scratch::Scratch;
use crate::backend::local::system::Cgroup;
use crate::backend::local::system::{self, Pid, Process};
use crate::backend::local::{PodStore, machine::Runtime};
use crate::backend::{Result, Submitter};
use crate::model::Uid;

const INTERVAL: Duration = Duration::from_millis(100);

/// What is stored with a run, for a successor to find its processes by. Add fields; rename none.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Trace {
    boot: String,
    grace: u64,
    /// For each container, the program that runs it. `None` on the host.
    runtimes: Vec<Option<PathBuf>>,
    /// The pid and start time of each container's first process.
    leaders: Vec<(Pid, u64)>,
}

impl Trace {
    pub fn text(plan: &Plan, boot: &str, leaders: Vec<(Pid, u64)>) -> String {
        let runtimes = plan.launches.iter().map(|launch| Some(launch.image.as_ref()?.runtime.program.clone()));
        let trace = Self { boot: boot.to_owned(), grace: plan.grace.as_secs(), runtimes: runtimes.collect(), leaders };
        serde_json::to_string(&trace).unwrap_or_default()
    }
}

/// A pod whose supervisor is gone.
struct Abandoned {
    uid: Uid,
    log: PathBuf,
    rebooted: bool,
    leaders: Vec<(Pid, u64)>,
    /// The processes found so far, each of which has had TERM.
    known: FxHashSet<(Pid, u64)>,
    kill_at: Instant,
    removals: Vec<Errand<()>>,
    _cgroups: Vec<Cgroup>,
    /// Its files, which it may use until it has ended.
    _scratch: Option<Scratch>,
}

impl Abandoned {
    fn new(
        uid: Uid,
        trace: Trace,
        log: PathBuf,
        submitter: Option<Arc<Submitter>>,
        scratch: Option<Scratch>,
        boot: &str,
        waker: &Waker,
    ) -> Self {
        let grace = Duration::from_secs(trace.grace);
        let removal = |(at, program): (usize, &Option<PathBuf>)| {
            let runtime = Runtime { program: program.clone()? };
            let handle = Handle { runtime, name: unique_name(uid, at), submitter: submitter.clone()? };
            Some(waker.send(move || {
                handle.stop(grace);
                handle.remove();
            }))
        };
        let rebooted = !trace.boot.is_empty() && trace.boot != boot;
        Self {
            uid,
            log,
            rebooted,
            leaders: if rebooted { Vec::new() } else { trace.leaders },
            known: FxHashSet::default(),
            kill_at: Instant::now() + grace,
            removals: trace.runtimes.iter().enumerate().filter_map(removal).collect(),
            _cgroups: (0..trace.runtimes.len()).filter_map(|at| Cgroup::named(&unique_name(uid, at))).collect(),
            _scratch: scratch,
        }
    }

    fn owns(&self, seen: &Seen, all: &[Seen]) -> bool {
        let Process { pid, group, began, .. } = seen.process;
        // A group's number passes to a new process only once the group is empty.
        let in_group = |&(leader, since): &(Pid, u64)| {
            let reused = || all.iter().any(|other| other.process.pid == leader && other.process.began != since);
            group == leader && began >= since && !reused()
        };
        self.known.contains(&(pid, began))
            || seen.pod == Some(self.uid)
            || seen.outputs.contains(&self.log)
            || self.leaders.iter().any(in_group)
    }

    /// Signals what is left of it, and tells whether there was anything.
    fn signal(&mut self, all: &[Seen], now: Instant) -> bool {
        let mut members: Vec<Process> =
            all.iter().filter(|seen| self.owns(seen, all)).map(|seen| seen.process).collect();
        let mut pids: FxHashSet<Pid> = members.iter().map(|member| member.pid).collect();
        let mut next = 0;
        while let Some(parent) = members.get(next).map(|member| member.pid) {
            let children = all.iter().map(|seen| seen.process).filter(|process| process.parent == parent);
            members.extend(children.filter(|child| pids.insert(child.pid)));
            next += 1;
        }
        let first = self.known.is_empty();
        let mut left = false;
        for member in members {
            // What a warned process starts in order to clean up is left in peace.
            let fresh = self.known.insert((member.pid, member.began)) && (first || !pids.contains(&member.parent));
            left |= match (self.kill_at <= now, fresh) {
                (true, _) => system::signal(member.pid, Signal::KILL),
                (false, true) => system::signal(member.pid, Signal::TERM) && system::signal(member.pid, Signal::CONT),
                (false, false) => true,
            };
        }
        left
    }

    fn exit(&self) -> Exit {
        let (reason, message) = if self.rebooted {
            ("Rebooted", "the machine was rebooted while it ran")
        } else {
            ("SupervisorDied", "its supervisor died while it ran, so it was stopped")
        };
        Exit { code: None, reason, message: message.into() }
    }
}

/// A living process with its marks.
struct Seen {
    process: Process,
    pod: Option<Uid>,
    outputs: Vec<PathBuf>,
}

pub struct Recovery {
    pods: FxHashMap<Uid, Abandoned>,
    /// When to look again. `None` once all have ended.
    pub due: Option<Instant>,
}

impl Recovery {
    /// Takes up every run that has not ended, and removes the files that none of them needs.
    pub fn begin(store: &mut PodStore, boot: &str, waker: &Waker) -> Result<Self> {
        let mut files = Scratch::left_over(store.folder());
        let mut pods = FxHashMap::default();
        for run in store.open_runs()? {
            let trace = serde_json::from_str(&run.process.unwrap_or_default()).unwrap_or_default();
            let (log, submitter) = (store.folder().log(run.root, run.pod), store.submitter(run.pod)?);
            pods.insert(run.pod, Abandoned::new(run.pod, trace, log, submitter, files.remove(&run.pod), boot, waker));
        }
        Ok(Self { due: (!pods.is_empty()).then(Instant::now), pods })
    }

    /// Returns the pods of which nothing is left.
    pub fn advance(&mut self, now: Instant) -> Vec<(Uid, Exit)> {
        if self.due.is_none_or(|due| due > now) {
            return Vec::new();
        }
        let see = |process: Process| {
            let pod = system::variable(process.pid, POD_UID).and_then(|uid| uid.parse().ok()).map(Uid);
            Seen { process, pod, outputs: system::outputs(process.pid).collect() }
        };
        let me = std::process::id() as Pid;
        let all: Vec<Seen> =
            system::processes().into_iter().filter(|one| !one.dead && one.pid != me).map(see).collect();
        let gone = |_: &Uid, pod: &mut Abandoned| {
            !pod.signal(&all, now) && pod.removals.iter().all(|removal| removal.result().is_some())
        };
        let ended = self.pods.extract_if(gone).map(|(uid, pod)| (uid, pod.exit())).collect();
        self.due = (!self.pods.is_empty()).then(|| now + INTERVAL);
        ended
    }
}

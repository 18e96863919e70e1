//! Reading what pods printed: which runs to show, where to start, and following them to the end.

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Ops, OpsError, Result, Target};
use crate::backend::{Feed, Place, PodRun, Scope};
use crate::model::{Job, Name, Object, Time, Uid, World};
use crate::report::{self, text};

const CHUNK: usize = 256 << 10;
/// Pods write straight to their files, which no feed reports.
const FOLLOW_EVERY: Duration = Duration::from_millis(100);

/// Which logs to read. What is unset means every pod, and the latest attempt of each.
#[derive(Clone, Debug, Default)]
pub struct LogChoice {
    /// A pod's name, or what follows its job's name in it: `worker-0`.
    pub pod: Option<String>,
    pub attempt: Option<u32>,
}

impl LogChoice {
    /// Picks from all the runs of a workload, as `Place::runs` gives them.
    pub fn pick<'a>(&self, runs: &'a [PodRun]) -> Vec<&'a PodRun> {
        let admitted = || runs.iter().filter(|run| self.admits(run));
        let latest: FxHashMap<&str, u32> = admitted().map(|run| (&*run.pod_name, run.attempt)).collect();
        admitted().filter(|run| latest[&*run.pod_name] == run.attempt).collect()
    }

    fn admits(&self, run: &PodRun) -> bool {
        self.admits_pod(run) && self.attempt.is_none_or(|attempt| attempt == run.attempt)
    }

    fn admits_pod(&self, run: &PodRun) -> bool {
        let Some(pod) = &self.pod else { return true };
        // A run has the name that its pod had at the start, before any `@N`.
        let pod = pod.trim_start_matches("pod/").split('@').next();
        let short = run.pod_name.strip_prefix(&*run.job_name).and_then(|rest| rest.strip_prefix('-'));
        pod == Some(&run.pod_name) || pod == short
    }

    fn not_found(&self, reference: &str, runs: &[PodRun]) -> OpsError {
        let attempts: BTreeSet<u32> = runs.iter().filter(|run| self.admits_pod(run)).map(|run| run.attempt).collect();
        let pods: BTreeSet<&str> = runs.iter().map(|run| &*run.pod_name).collect();
        OpsError::NotFound(match (attempts.last(), self.attempt, &self.pod) {
            (Some(last), Some(attempt), _) => {
                format!("{reference} has no log of attempt {attempt}; the latest is {last}")
            }
            (_, _, Some(pod)) if !pods.is_empty() => {
                format!(
                    "no pod `{pod}` of {reference} has run; these have: {}",
                    text::some_of(&Vec::from_iter(pods), 8)
                )
            }
            _ => format!("no pod of {reference} has run"),
        })
    }
}

/// The next thing that a [`LogStream`] has.
pub enum Output {
    /// Raw bytes of one pod. They end with a line, unless the log ends or the line is very long.
    Text { run: Box<PodRun>, bytes: Vec<u8> },
    /// All is read for now, and more may come.
    Idle,
}

pub struct LogStream<'a> {
    place: &'a dyn Place,
    target: Target,
    source: RunSource,
    choice: LogChoice,
    /// Set while more runs may start or print.
    watch: Option<(World, Box<dyn Feed>)>,
    seen: FxHashSet<(Uid, Time)>,
    /// Runs to read in this round, and those that have nothing until the next. Each has its offset.
    ready: VecDeque<(PodRun, u64)>,
    drained: Vec<(PodRun, u64)>,
    idle: bool,
}

impl Ops {
    /// Opens the logs of a workload, step or pod. `tail` counts the lines of each run.
    pub fn logs(
        &self,
        world: &World,
        target: Target,
        choice: LogChoice,
        tail: Option<usize>,
        follow: bool,
    ) -> Result<LogStream<'_>> {
        let kind = target.object(world)?.kind();
        if kind.is_configuration() {
            return Err(OpsError::Usage(format!("a {kind} has no logs; name a workload, a step or a pod")));
        }
        let place = &*self.place;
        let source = RunSource::of(world, &target);
        let scope =
            source.uids.iter().fold(Scope::configuration().with_uid(target.uid), |scope, uid| scope.with_uid(*uid));
        let watch = follow.then(|| place.follow(&scope)).transpose()?;
        let watch = watch.filter(|(world, _)| may_print(world, &target, &choice));
        let runs = source.read(place)?;
        let mut ready = VecDeque::new();
        for run in choice.pick(&runs) {
            ready.push_back((run.clone(), tail.map_or(Ok(0), |lines| start_of_tail(place, run, lines))?));
        }
        if ready.is_empty() && watch.is_none() && (choice.pod.is_some() || choice.attempt.is_some()) {
            return Err(choice.not_found(&target.reference(world), &runs));
        }
        let seen = runs.iter().map(|run| (run.pod, run.started)).collect();
        Ok(LogStream { place, target, source, choice, watch, seen, ready, drained: Vec::new(), idle: false })
    }

    /// The last lines that a run printed, ready to show.
    pub(super) fn last_lines(&self, run: &PodRun, lines: usize) -> Result<Vec<String>> {
        let start = start_of_tail(&*self.place, run, lines)?.max(self.place.log_length(run)?.saturating_sub(4096));
        let bytes = self.place.read_log(run, start, 4096)?;
        Ok(String::from_utf8_lossy(&bytes)
            .lines()
            .map(|line| text::plain(&text::log_line(line)).into_owned())
            .collect())
    }
}

fn may_print(world: &World, target: &Target, choice: &LogChoice) -> bool {
    let attempt = world.get::<Job>(target.uid).map(|job| job.status.attempt);
    let is_past = choice.attempt.zip(attempt).is_some_and(|(chosen, current)| chosen < current);
    world.object(target.uid).is_some() && target.ending(world).is_none() && !is_past
}

/// Where the runs of a target are filed.
pub(super) struct RunSource {
    uids: Vec<Uid>,
    /// The items of the target, if it is a step.
    units: Option<FxHashSet<Name>>,
}

impl RunSource {
    pub fn of(world: &World, target: &Target) -> Self {
        let uids = match world.object(target.uid) {
            // A group does not own its pods.
            Some(Object::PodGroup(_)) => report::members(world, target.uid).iter().map(|pod| pod.uid).collect(),
            _ => vec![target.uid],
        };
        Self { uids, units: target.unit_names(world) }
    }

    pub fn read(&self, place: &dyn Place) -> Result<Vec<PodRun>> {
        let mut runs = Vec::new();
        for uid in &self.uids {
            runs.extend(place.runs(*uid)?);
        }
        if let Some(units) = &self.units {
            runs.retain(|run| run.step.as_ref().is_some_and(|step| units.contains(step)));
        }
        Ok(runs)
    }
}

/// The offset of the last `lines` lines, found from the end.
fn start_of_tail(place: &dyn Place, run: &PodRun, mut lines: usize) -> Result<u64> {
    let length = place.log_length(run)?;
    if lines == 0 {
        return Ok(length);
    }
    // The last byte starts no line, even if it is a newline.
    let mut end = length.saturating_sub(1);
    while end > 0 {
        let start = end.saturating_sub(CHUNK as u64);
        let bytes = place.read_log(run, start, (end - start) as usize)?;
        for (at, _) in bytes.iter().enumerate().rev().filter(|(_, byte)| **byte == b'\n') {
            lines -= 1;
            if lines == 0 {
                return Ok(start + at as u64 + 1);
            }
        }
        end = start;
    }
    Ok(0)
}

impl LogStream<'_> {
    /// How many pods it has yet to read.
    pub fn pods(&self) -> usize {
        self.ready.iter().map(|(run, _)| &run.pod_name).collect::<FxHashSet<_>>().len()
    }

    /// None at the end. When following, it blocks for a moment at most.
    pub fn read(&mut self) -> Result<Option<Output>> {
        if std::mem::take(&mut self.idle) {
            self.catch_up()?;
        }
        while let Some((run, offset)) = self.ready.pop_front() {
            let mut bytes = self.place.read_log(&run, offset, CHUNK)?;
            let is_live = self.watch.is_some() && run.finished.is_none();
            let is_full = bytes.len() == CHUNK;
            if is_live || is_full {
                bytes.truncate(whole_lines(&bytes, is_full));
            }
            if bytes.is_empty() {
                self.drained.extend(is_live.then_some((run, offset)));
                continue;
            }
            let rest = (run.clone(), offset + bytes.len() as u64);
            // A live pod waits for the next round, so that a busy one cannot hide the others.
            match (is_live, is_full) {
                (true, false) => self.drained.push(rest),
                (true, true) => self.ready.push_back(rest),
                (false, _) => self.ready.push_front(rest),
            }
            return Ok(Some(Output::Text { run: Box::new(run), bytes }));
        }
        self.idle = self.watch.is_some();
        Ok(self.idle.then_some(Output::Idle))
    }

    fn catch_up(&mut self) -> Result<()> {
        let Some((world, feed)) = &mut self.watch else { return Ok(()) };
        let changes = feed.next(FOLLOW_EVERY)?;
        self.ready.extend(self.drained.drain(..));
        if changes.is_empty() {
            return Ok(());
        }
        for change in changes {
            world.apply(change);
        }
        if !may_print(world, &self.target, &self.choice) {
            self.watch = None;
        }
        let open: FxHashMap<(Uid, Time), usize> =
            self.ready.iter().enumerate().map(|(at, (run, _))| ((run.pod, run.started), at)).collect();
        for run in self.source.read(self.place)? {
            let key = (run.pod, run.started);
            if let Some(&at) = open.get(&key) {
                self.ready[at].0 = run;
            } else if self.seen.insert(key) && self.choice.admits(&run) {
                self.ready.push_back((run, 0));
            }
        }
        Ok(())
    }
}

/// How many bytes to pass on now. A line that fills the buffer is cut between two characters.
fn whole_lines(bytes: &[u8], is_full: bool) -> usize {
    // A last `\r` may be the first half of `\r\n`.
    let whole = bytes.strip_suffix(b"\r").unwrap_or(bytes);
    match whole.iter().rposition(|byte| matches!(byte, b'\n' | b'\r')) {
        Some(at) => at + 1,
        None if is_full => {
            bytes.iter().rposition(|byte| byte & 0xc0 != 0x80).filter(|at| *at > 0).unwrap_or(bytes.len())
        }
        None => 0,
    }
}

//! Measures what running pods use, ends those over their memory limit, and publishes the figures.
//!
//! They change all the time and matter only now, so they go to a small file and not to the store.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use super::pod::RunningPod;
use super::process::Host;
use crate::backend::Usage;
use crate::backend::local::StateFolder;
use crate::backend::local::system::{self, Pid, Process};
use crate::model::{Quantity, Uid};

const INTERVAL: Duration = Duration::from_secs(1);
/// While any pod has a memory limit.
const CLOSE_INTERVAL: Duration = Duration::from_millis(250);
/// Older figures are those of a supervisor that died.
const STALE: Duration = Duration::from_secs(15);

/// What each running pod used when it was last measured.
pub fn usage(state: &StateFolder) -> BTreeMap<Uid, Usage> {
    let read = || {
        let age = fs::metadata(file(state)).ok()?.modified().ok()?.elapsed().unwrap_or_default();
        serde_json::from_slice(&fs::read(file(state)).ok().filter(|_| age < STALE)?).ok()
    };
    read().unwrap_or_default()
}

fn file(state: &StateFolder) -> PathBuf {
    state.path().join("usage.json")
}

pub struct Meter {
    file: PathBuf,
    /// When the next sample is due. `None` while no pod runs.
    pub due: Option<Instant>,
    published: Option<Instant>,
    /// The CPU time of each container by then, by leader.
    spent: FxHashMap<Pid, Duration>,
}

impl Meter {
    pub fn new(state: &StateFolder) -> Self {
        Self { file: file(state), due: None, published: None, spent: FxHashMap::default() }
    }

    /// Starts the timer when pods appear, and stops it when the last has gone.
    pub fn arm(&mut self, any_pod: bool, now: Instant) {
        self.due = any_pod.then(|| self.due.unwrap_or(now + CLOSE_INTERVAL));
        if self.published.take_if(|_| !any_pod).is_some() {
            let _ = fs::remove_file(&self.file);
        }
    }

    /// Takes a sample if one is due. Returns the pods in which it asked for a container to be killed.
    pub fn sample(&mut self, pods: &mut FxHashMap<Uid, RunningPod>, host: &mut Host, now: Instant) -> Vec<Uid> {
        if self.due.is_none_or(|due| due > now) {
            return Vec::new();
        }
        let mut everyone = host.census.everyone();
        let (mut figures, mut spent, mut killed) = (BTreeMap::new(), FxHashMap::default(), Vec::new());
        for (&uid, pod) in pods.iter_mut() {
            let mut containers = Vec::new();
            let mut usage = Usage::default();
            for (at, running) in pod.running() {
                let processes = match running.contained_pid(&host.waker) {
                    Some(pid) => host.census.tree(pid),
                    None => everyone.remove(&running.leader.pid).unwrap_or_default(),
                };
                let total: Duration = processes.iter().map(|process| process.cpu).sum();
                let earlier = self.spent.get(&running.leader.pid).copied().zip(self.published);
                let (before, since) = earlier.unwrap_or((Duration::ZERO, running.since));
                let seconds = total.saturating_sub(before).as_secs_f64();
                usage.cpu += seconds / now.saturating_duration_since(since).max(CLOSE_INTERVAL).as_secs_f64();
                usage.memory += resident(&processes);
                spent.insert(running.leader.pid, total);
                containers.push((at, processes));
            }
            figures.insert(uid, usage);
            killed.extend(enforce(pod, &containers, now).then_some(uid));
        }
        if self.published.is_none_or(|published| published + INTERVAL <= now) {
            (self.published, self.spent) = (Some(now), spent);
            self.publish(&figures);
        }
        let limited = |pod: &RunningPod| {
            pod.plan.memory.is_some() || pod.plan.launches.iter().any(|launch| launch.memory.is_some())
        };
        self.due = Some(now + if pods.values().any(limited) { CLOSE_INTERVAL } else { INTERVAL });
        killed
    }

    /// If this fails, screens show no figures, which is no reason to disturb the work.
    fn publish(&self, figures: &BTreeMap<Uid, Usage>) {
        let draft = self.file.with_extension("new");
        if let Ok(text) = serde_json::to_vec(figures) {
            let _ = fs::write(&draft, text).and_then(|()| fs::rename(&draft, &self.file));
        }
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.file);
    }
}

fn resident(processes: &[Process]) -> u64 {
    processes.iter().map(|process| process.resident).sum()
}

/// Kills each container that is over its limit, or all of them if the pod is over its own.
fn enforce(pod: &mut RunningPod, containers: &[(usize, Vec<Process>)], now: Instant) -> bool {
    let together = || containers.iter().flat_map(|(_, processes)| processes).copied().collect::<Vec<_>>();
    let whole = pod.plan.memory.and_then(|limit| excess(&together(), limit));
    let mut killed = false;
    for (at, processes) in containers {
        let own = pod.plan.launches[*at].memory.and_then(|limit| excess(processes, limit));
        if let Some(message) = own.or_else(|| whole.clone())
            && let Some((_, running)) = pod.running().find(|(position, _)| position == at)
        {
            running.kill_for_memory(message, now);
            killed = true;
        }
    }
    killed
}

/// The complaint, if they hold more than the limit. Resident size counts mapped files, and shared
/// pages once for each process, so it only decides whether the exact count is worth its cost.
fn excess(processes: &[Process], limit: Quantity) -> Option<String> {
    let allowed = limit.units().unsigned_abs();
    let exact = || processes.iter().filter_map(|process| system::proportional_memory(process.pid)).sum::<u64>();
    let held = (resident(processes) > allowed).then(exact).filter(|&held| held > allowed)?;
    let mebibytes = held.div_ceil(1 << 20);
    Some(format!("was killed for using {mebibytes}Mi, over the memory limit of {limit}; raise the limit or use less"))
}

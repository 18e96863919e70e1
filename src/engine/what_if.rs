//! What-if: one change, run by the real engine on a copy of the world.

use super::{Effect, SchedulerConfig};
use crate::model::{Object, Time, Uid, World, queue::Verdict};

/// What would follow at once from a change. Pods that are told to stop are taken to have stopped.
pub struct Outcome {
    /// The world afterwards, with fresh verdicts.
    pub world: World,
    /// The objects that the change itself created, in order.
    pub created: Vec<Uid>,
    /// The jobs, bare pods and bare PodGroups that had pods bound.
    pub started: Vec<Uid>,
    /// Those that had pods evicted.
    pub evicted: Vec<Uid>,
}

pub fn run(_world: &World, _config: &SchedulerConfig, _now: Time, _change: Vec<Effect>) -> Outcome {
    todo!()
}

/// Where a waiting job stands.
pub struct Outlook {
    pub verdict: Verdict,
    /// The jobs, bare pods and bare PodGroups that have or hold the room or quota that it needs.
    pub holders: Vec<Uid>,
    /// Its place in its queue's line, from 1.
    pub position: Option<usize>,
    /// When it starts if running work ends as estimated. None if that hangs on work with no estimate.
    pub eta: Option<Time>,
}

/// Explains a job, bare pod or PodGroup. None if the scheduler is not what holds it back.
pub fn outlook(_world: &World, _config: &SchedulerConfig, _now: Time, _workload: &Object) -> Option<Outlook> {
    todo!()
}

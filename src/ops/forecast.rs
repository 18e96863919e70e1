//! What a what-if run says, in words.

use std::collections::BTreeSet;

use super::Snapshot;
use crate::engine::{Effect, what_if};
use crate::model::{Object, Pod, Span, Uid, World};
use crate::report::{self, text};

pub(super) fn run(at: Snapshot<'_>, change: Vec<Effect>) -> what_if::Outcome {
    what_if::run(at.world, at.config, at.now, change)
}

/// Whether the workload, or a job of it, had pods placed.
pub(super) fn starts(outcome: &what_if::Outcome, workload: Uid) -> bool {
    outcome.world.family(workload).iter().any(|member| outcome.started.contains(&member.uid()))
}

/// What becomes of a workload at once: `starts now on gpu-04`, or `waits: short 4 GPU`.
pub(super) fn of(outcome: &what_if::Outcome, workload: Uid) -> String {
    let world = &outcome.world;
    let Some(object) = world.object(workload) else { return "is gone".into() };
    if starts(outcome, workload) {
        let nodes: BTreeSet<&str> = live_pods(world, workload).filter_map(|pod| pod.status.node.as_deref()).collect();
        return match nodes.len() {
            0 => "starts now".into(),
            _ => format!("starts now on {}", text::some_of(&Vec::from_iter(nodes), 3)),
        };
    }
    let standing = report::standing(world, object);
    match standing.reason {
        Some(reason) => format!("waits ({reason}): {}", standing.message),
        None if standing.message.is_empty() => format!("is {}", standing.state),
        None => format!("is {}: {}", standing.state, standing.message),
    }
}

/// The references of a few of these objects. Empty if there is none.
pub(super) fn names(world: &World, uids: impl IntoIterator<Item = Uid>) -> String {
    let references: Vec<String> = uids.into_iter().filter_map(|uid| world.object(uid)).map(Object::reference).collect();
    if references.is_empty() { String::new() } else { text::some_of(&references, 3) }
}

/// The pods of a workload that take room.
pub(super) fn live_pods(world: &World, workload: Uid) -> impl Iterator<Item = &Pod> {
    let members = match world.object(workload) {
        Some(Object::PodGroup(_)) => report::members(world, workload).iter().map(|row| row.uid).collect(),
        _ => Vec::from_iter(world.family(workload).iter().map(|member| member.uid())),
    };
    members.into_iter().filter_map(|uid| world.get::<Pod>(uid)).filter(|pod| pod.is_alive())
}

/// For how long the oldest running pod of a workload has run, which stopping it would lose.
pub(super) fn at_stake(at: Snapshot<'_>, workload: Uid) -> Option<Span> {
    live_pods(at.world, workload).filter_map(|pod| pod.status.started).min().map(|started| at.now - started)
}

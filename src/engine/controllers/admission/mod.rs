//! Admission by quota.

mod lifecycle;
mod owner;

pub use lifecycle::{finish, pods_ready, reclaim, release};
pub use owner::{apply, ask, covers, queue_name, request, set_active, workload_of};

use super::{
    Pass,
    actions::{Outcome, Verb},
};
use crate::model::{Object, Time, World};

#[derive(Default)]
pub struct Admitter {}

impl Admitter {
    /// Sees every change, and the subject of every refused effect, so it must be quick.
    pub(super) fn observe(&mut self, _world: &World, _object: &Object) {}

    /// Runs once the other controllers have settled, and before the scheduler. It runs on every step.
    pub(super) fn cycle(&mut self, _pass: &mut Pass<'_>) {}

    /// The writes that may trail. It is also called where Kueue admits, and must then write nothing.
    pub(super) fn explain(&mut self, _pass: &mut Pass<'_>) {}

    pub fn owes_explanations(&self) -> bool {
        false
    }

    pub fn waiting(&self) -> usize {
        0
    }

    pub(super) fn next_wake(&self) -> Option<Time> {
        None
    }
}

/// What a user's action does to one of Kueue's objects, or to a workload that Kueue holds. It is asked first, of
/// every object. None leaves it to the general rule.
pub(super) fn act(_world: &World, _object: &Object, _verb: Verb<'_>, _now: Time) -> Option<Outcome> {
    None
}

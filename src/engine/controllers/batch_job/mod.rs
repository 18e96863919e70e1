//! Kubernetes' own Job.

use super::{
    Pass,
    actions::{Outcome, Verb},
};
use crate::model::{BatchJob, Object, Time, Uid, World};

#[derive(Default)]
pub struct BatchJobs {}

impl BatchJobs {
    /// Sees every change, so it must be quick. A job is woken by its own changes and its children's.
    pub(super) fn observe(&mut self, _world: &World, _object: &Object) {}

    /// Also called where Kubernetes runs the job: `pass.duties.serves(Kind::BatchJob)` is false there.
    pub(super) fn reconcile(&mut self, _pass: &mut Pass<'_>, _job: &BatchJob) {}

    pub(super) fn forget(&mut self, _uid: Uid) {}
}

/// What a user's action does to an object of these kinds. None leaves it to the general rule.
pub(super) fn act(_world: &World, _object: &Object, _verb: Verb<'_>, _now: Time) -> Option<Outcome> {
    None
}

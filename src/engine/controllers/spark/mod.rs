//! Spark applications.

use super::{
    Pass,
    actions::{Outcome, Verb},
    agenda::Agenda,
};
use crate::engine::{Answer, Effect, Question, Rebuff};
use crate::model::{Object, Time, Uid, World};

#[derive(Default)]
pub struct Applications {}

impl Applications {
    /// Sees every change, so it must be quick. An application is woken by its own changes and its children's.
    pub(super) fn observe(&mut self, _world: &World, _object: &Object, _agenda: &mut Agenda) {}

    /// An application of either dialect, or a schedule.
    pub(super) fn reconcile(&mut self, _pass: &mut Pass<'_>, _object: &Object) {}

    /// The object is gone or being deleted.
    pub(super) fn forget(&mut self, _uid: Uid) {}

    pub(super) fn take_questions(&mut self) -> Vec<Question> {
        Vec::new()
    }

    pub(super) fn answer(&mut self, _question: &Question, _answer: Answer) {}

    /// Sees every refused effect. The owner is woken a second later.
    pub(super) fn refused(&mut self, _world: &World, _effect: &Effect, _rebuff: &Rebuff, _now: Time) {}
}

/// What a user's action does to an object of these kinds. None leaves it to the general rule.
pub(super) fn act(_world: &World, _object: &Object, _verb: Verb<'_>, _now: Time) -> Option<Outcome> {
    None
}

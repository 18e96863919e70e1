//! What users can do to an object, as effects. Commands, `ops` and what-if all come through here.
#![allow(unused_variables)]

use crate::engine::Effect;
use crate::model::{Name, Object, Time, World};

/// Why an action does not apply, as a sentence for the user.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    /// The object is not in a state, or of a kind, that allows it.
    #[error("{0}")]
    NotAllowed(String),
    /// It names a step or a task that the object does not have.
    #[error("{0}")]
    NoSuchPart(String),
}

pub type Outcome = Result<Vec<Effect>, Refusal>;

/// A retry, and what to show before it is applied. Both lists are empty for a job.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Retry {
    pub effects: Vec<Effect>,
    /// The steps that run again, if their conditions allow.
    pub reruns: Vec<Name>,
    /// The steps that have succeeded or still run, and are left alone.
    pub stays: Vec<Name>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Setting {
    Queue(Name),
    /// The name of a PriorityClass or, for a queue, a number.
    Priority(Name),
    Weight(u32),
    /// Scales a job. The task need not be named if there is only one.
    Replicas {
        task: Option<Name>,
        count: u32,
    },
}

pub fn cancel(world: &World, object: &Object, now: Time) -> Outcome {
    todo!()
}
pub fn cancel_step(world: &World, flow: &Object, step: &str, now: Time) -> Outcome {
    todo!()
}
pub fn retry(world: &World, object: &Object, step: Option<&str>, now: Time) -> Result<Retry, Refusal> {
    todo!()
}
pub fn suspend(world: &World, object: &Object, now: Time) -> Outcome {
    todo!()
}
pub fn resume(world: &World, object: &Object, now: Time) -> Outcome {
    todo!()
}
pub fn delete(world: &World, object: &Object) -> Outcome {
    todo!()
}
pub fn set(world: &World, object: &Object, settings: &[Setting]) -> Outcome {
    todo!()
}

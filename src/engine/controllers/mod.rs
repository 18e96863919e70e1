//! The controllers.

pub mod job_plugins;

pub mod actions;
pub mod cron;

use super::Effect;
use crate::model::{Object, Time, World};

#[derive(Default)]
pub struct Controllers {}

impl Controllers {
    /// Notes that an object changed. The world already shows it, and lacks it if it was removed.
    pub fn observe(&mut self, _world: &World, _object: &Object) {}

    /// Reconciles what has changed or come due. No effects means that all have settled.
    pub fn reconcile(&mut self, _world: &World, _now: Time) -> Vec<Effect> {
        Vec::new()
    }

    pub fn next_wake(&self) -> Option<Time> {
        None
    }
}

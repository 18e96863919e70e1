//! The scheduler.

pub mod config;

use super::Effect;
use crate::model::{Object, Time, World};

pub struct Scheduler {}

impl Scheduler {
    pub fn new(_: &config::SchedulerConfig) -> Self {
        Self {}
    }
    pub fn observe(&mut self, _: &World, _: &Object) {}
    pub fn cycle(&mut self, _: &World, _: Time) -> Vec<Effect> {
        Vec::new()
    }
    pub fn explain(&mut self, _: &World, _: Time) -> Vec<Effect> {
        Vec::new()
    }
    pub fn owes_explanations(&self) -> bool {
        false
    }
    pub fn waiting(&self) -> usize {
        0
    }
}

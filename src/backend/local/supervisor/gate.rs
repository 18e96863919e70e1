//! Holds claimed pods back until their claims are on disk, so that not even a power cut starts one twice.
//!
//! The wait is in a thread, because it takes longer than all else that a short step costs.

use super::errand::{Errand, Waker};
use super::plan::Plan;
use crate::backend::local::StateFolder;

#[derive(Default)]
pub struct Gate {
    /// Each sync says what went wrong, if anything. None means that it could not be tried.
    held: Vec<(Errand<Option<Result<(), String>>>, Vec<Plan>)>,
}

impl Gate {
    pub fn is_empty(&self) -> bool {
        self.held.is_empty()
    }

    /// Takes plans whose claims have been committed.
    pub fn hold(&mut self, plans: Vec<Plan>, folder: &StateFolder, waker: &Waker) {
        if !plans.is_empty() {
            let folder = folder.clone();
            self.held.push((waker.send(move || Some(folder.sync().map_err(|error| error.to_string()))), plans));
        }
    }

    /// The plans whose wait is over, each with the reason if it must not start.
    pub fn release(&mut self, folder: &StateFolder) -> Vec<(Plan, Result<(), String>)> {
        let mut released = Vec::new();
        for (sync, plans) in self.held.extract_if(.., |(sync, _)| sync.result().is_some()) {
            let outcome = sync.result().cloned().flatten();
            let outcome = outcome.unwrap_or_else(|| folder.sync().map_err(|error| error.to_string()));
            released.extend(plans.into_iter().map(|plan| (plan, outcome.clone())));
        }
        released
    }
}

//! Holds claimed pods back until their claims are on disk, so that not even a power cut starts one twice.
//!
//! The wait is in a thread, because it takes longer than all else that a short step costs.

use super::errand::{Errand, Waker};
use super::plan::Plan;
use crate::backend::local::StateFolder;

/// The error is why the claims are not on disk.
type Synced = Result<(), String>;

#[derive(Default)]
pub struct Gate {
    /// An errand's result is None if no thread could be had for it.
    held: Vec<(Errand<Option<Synced>>, Vec<Plan>)>,
}

impl Gate {
    pub fn is_empty(&self) -> bool {
        self.held.is_empty()
    }

    /// Takes plans whose claims have been committed.
    pub fn hold(&mut self, plans: Vec<Plan>, folder: &StateFolder, waker: &Waker) {
        if !plans.is_empty() {
            let folder = folder.clone();
            self.held.push((waker.send(move || Some(sync(&folder))), plans));
        }
    }

    /// The plans whose wait is over.
    pub fn release(&mut self, folder: &StateFolder) -> Vec<(Plan, Synced)> {
        let mut released = Vec::new();
        for (errand, plans) in self.held.extract_if(.., |(errand, _)| errand.result().is_some()) {
            let outcome = errand.result().cloned().flatten().unwrap_or_else(|| sync(folder));
            released.extend(plans.into_iter().map(|plan| (plan, outcome.clone())));
        }
        released
    }
}

fn sync(folder: &StateFolder) -> Synced {
    folder.sync().map_err(|error| error.to_string())
}

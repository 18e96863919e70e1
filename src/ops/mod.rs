//! What users do to work: submit, act, ask why, read logs and wait.
//!
//! The command line and the console are two faces of this module. Plans, previews and
//! explanations are pure functions of a [`Snapshot`]. Only [`Ops`] reads or writes a place, and
//! it is the one gate that read-only mode closes.

mod error;
mod interface;

use std::sync::Arc;

pub use error::{OpsError, Result};
pub use interface::*;

use crate::backend::Place;
use crate::engine::SchedulerConfig;
use crate::model::{Time, World};

/// A place at one moment.
#[derive(Clone, Copy)]
pub struct Snapshot<'a> {
    pub world: &'a World,
    pub config: &'a SchedulerConfig,
    pub now: Time,
}

/// One labelled line of a preview or an explanation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Line {
    /// One word, such as `Stops`. Empty when the line goes on with the one above.
    pub label: &'static str,
    pub text: String,
}

impl Line {
    fn new(label: &'static str, text: impl Into<String>) -> Self {
        Self { label, text: text.into() }
    }
}

#[derive(Clone)]
pub struct Ops {
    place: Arc<dyn Place>,
    read_only: Option<Arc<str>>,
}

impl Ops {
    /// `read_only` says what turned read-only on, if anything did.
    pub fn new(place: Arc<dyn Place>, read_only: Option<&str>) -> Self {
        Self { place, read_only: read_only.map(Arc::from) }
    }

    pub fn place(&self) -> &Arc<dyn Place> {
        &self.place
    }

    /// What turned read-only on, such as `set by --read-only`.
    pub fn read_only(&self) -> Option<&str> {
        self.read_only.as_deref()
    }

    /// Refuses when read-only. Every write asks; a caller may ask early, before it shows a dialog.
    pub fn permit(&self, verb: &'static str) -> Result<()> {
        self.read_only().map_or(Ok(()), |origin| Err(OpsError::ReadOnly { verb, origin: origin.into() }))
    }
}

//! Defaults and checks: what Kubernetes and Volcano's webhooks do before an object is stored.

use super::Object;
use super::diagnostic::{Diagnostic, Diagnostics};
use super::manifest::Document;

/// What the objects are loaded for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Purpose {
    /// To run on this machine.
    #[default]
    Run,
    /// To simulate: nothing is said of how a pod would run, and documents may repeat a name over time.
    Simulate,
    /// Only to check: a kind that could run elsewhere is a warning.
    Check,
}

/// Applies the defaults to an object and checks it. Each diagnostic has a field but no position.
pub fn admit(_object: &mut Object, _purpose: Purpose) -> Diagnostics {
    todo!()
}

pub(super) fn together(_documents: &[Document], _purpose: Purpose) -> Vec<Diagnostic> {
    todo!()
}

pub(super) fn set_params(_documents: &mut [Document], _params: &[(String, String)]) -> Vec<Diagnostic> {
    todo!()
}

/// The errors that show only beside what a place already holds, such as a cycle of queues.
pub fn against(_world: &super::World, _documents: &[Document]) -> Diagnostics {
    todo!()
}

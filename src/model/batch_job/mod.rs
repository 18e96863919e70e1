//! Kubernetes' own Job.

use serde::{Deserialize, Serialize};

use super::{Object, State};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct BatchJobSpec {}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct BatchJobStatus {}

/// How an object of these kinds ended, if it has.
pub fn outcome(_object: &Object) -> Option<State> {
    None
}

//! Spark applications, in both dialects.

use serde::{Deserialize, Serialize};

use super::{Object, State};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct KubeflowSpec {}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct KubeflowStatus {}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ApacheSpec {}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ApacheStatus {}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ScheduledSpec {}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ScheduledStatus {}

/// How an object of these kinds ended, if it has.
pub fn outcome(_object: &Object) -> Option<State> {
    None
}

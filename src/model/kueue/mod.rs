//! Kueue's queues and Workloads.

mod read;

use serde::{Deserialize, Serialize};

use super::{Object, State};
pub(crate) use read::read;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ResourceFlavorSpec {}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct WorkloadPriorityClassSpec {}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct AdmissionCheckSpec {}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct AdmissionCheckStatus {}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CohortSpec {}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CohortStatus {}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ClusterQueueSpec {}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ClusterQueueStatus {}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LocalQueueSpec {}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LocalQueueStatus {}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct WorkloadSpec {}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct WorkloadStatus {}

/// How an object of these kinds ended, if it has.
pub fn outcome(_object: &Object) -> Option<State> {
    None
}

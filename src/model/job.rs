//! Volcano's Job, JobTemplate and Command.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Job, Name, Span, State, Time, is_default, k8s, meta::TemplateMeta, pod::PodTemplate};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct JobSpec {
    #[serde(skip_serializing_if = "is_default")]
    pub scheduler_name: Name,
    #[serde(skip_serializing_if = "is_default")]
    pub queue: Name,
    /// The size of the gang. 0 means the sum of the tasks' minimums.
    #[serde(skip_serializing_if = "is_default")]
    pub min_available: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub min_success: Option<u32>,
    /// 0 means 3.
    #[serde(skip_serializing_if = "is_default")]
    pub max_retry: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub ttl_seconds_after_finished: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub priority_class_name: Name,
    #[serde(skip_serializing_if = "is_default")]
    pub running_estimate: Option<Span>,
    #[serde(skip_serializing_if = "is_default")]
    pub policies: Vec<Policy>,
    #[serde(skip_serializing_if = "is_default")]
    pub plugins: BTreeMap<Name, Vec<String>>,
    #[serde(skip_serializing_if = "is_default")]
    pub volumes: Vec<JobVolume>,
    #[serde(skip_serializing_if = "is_default")]
    pub network_topology: Option<Value>,
    pub tasks: Vec<TaskSpec>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct TaskSpec {
    pub name: Name,
    pub replicas: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub min_available: Option<u32>,
    /// 0 means 3, and -1 no limit.
    #[serde(skip_serializing_if = "is_default")]
    pub max_retry: i32,
    #[serde(skip_serializing_if = "is_default")]
    pub depends_on: Option<TaskDependsOn>,
    #[serde(skip_serializing_if = "is_default")]
    pub policies: Vec<Policy>,
    #[serde(skip_serializing_if = "is_default")]
    pub topology_policy: Name,
    #[serde(skip_serializing_if = "is_default")]
    pub partition_policy: Option<PartitionPolicy>,
    pub template: PodTemplate,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TaskDependsOn {
    pub name: Vec<Name>,
    #[serde(skip_serializing_if = "is_default")]
    pub iteration: Option<Iteration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Iteration {
    Any,
    All,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PartitionPolicy {
    pub total_partitions: u32,
    pub partition_size: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub min_partitions: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub network_topology: Option<Value>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct JobVolume {
    pub mount_path: String,
    #[serde(skip_serializing_if = "is_default")]
    pub volume_claim_name: Name,
    #[serde(skip_serializing_if = "is_default")]
    pub volume_claim: Option<k8s::PersistentVolumeClaimSpec>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Policy {
    #[serde(skip_serializing_if = "is_default")]
    pub event: Option<JobEvent>,
    #[serde(skip_serializing_if = "is_default")]
    pub events: Vec<JobEvent>,
    #[serde(skip_serializing_if = "is_default")]
    pub exit_code: Option<i32>,
    #[serde(skip_serializing_if = "is_default")]
    pub action: Option<Action>,
    #[serde(skip_serializing_if = "is_default")]
    pub timeout: Option<Span>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum JobEvent {
    #[serde(rename = "*")]
    Any,
    PodPending,
    PodFailed,
    PodEvicted,
    TaskCompleted,
    TaskFailed,
    Unknown,
    JobUpdated,
}

/// What a policy or a Command does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Action {
    AbortJob,
    RestartJob,
    RestartTask,
    RestartPartition,
    RestartPod,
    TerminateJob,
    CompleteJob,
    ResumeJob,
    OpenQueue,
    CloseQueue,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum JobPhase {
    #[default]
    Pending,
    Running,
    Restarting,
    Aborting,
    Aborted,
    Completing,
    Completed,
    Terminating,
    Terminated,
    Failed,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct JobStatus {
    pub phase: JobPhase,
    /// When it entered this phase.
    pub since: Time,
    pub message: Name,
    /// The current attempt, from 1.
    pub attempt: u32,
    pub exit_code: Option<i32>,
    /// The first start.
    pub started: Option<Time>,
    pub finished: Option<Time>,
}

impl Job {
    /// How it ended, if it has.
    pub fn outcome(&self) -> Option<State> {
        match self.status.phase {
            JobPhase::Completed => Some(State::Succeeded),
            JobPhase::Failed => Some(State::Failed),
            JobPhase::Terminated => Some(State::Cancelled),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct JobTemplateStatus {
    pub job_depends_on_list: Vec<Name>,
}

/// The `jobTemplate` of a CronJob.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct JobStencil {
    #[serde(skip_serializing_if = "is_default")]
    pub metadata: TemplateMeta,
    pub spec: Arc<JobSpec>,
}

/// The top-level fields of a Command.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CommandSpec {
    pub action: Action,
    pub target: k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference,
    #[serde(default, skip_serializing_if = "is_default")]
    pub reason: Name,
    #[serde(default, skip_serializing_if = "is_default")]
    pub message: String,
}

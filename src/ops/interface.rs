//! Signatures.

use std::path::PathBuf;

use super::{Line, Ops, Result, Snapshot};
use crate::backend::PodRun;
use crate::model::{Name, Object, Quantity, Reason, Resources, Span, State, Time, Uid, World, diagnostic::Diagnostics};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    Cancel,
    /// In a flow: the steps that did not succeed, or else `step` and what follows it.
    Retry {
        step: Option<Name>,
    },
    /// Closes a queue, and cordons a node.
    Suspend,
    Resume,
    Delete,
    Set(Vec<Setting>),
}

impl Action {
    pub fn verb(&self) -> &'static str {
        todo!()
    }
}

/// Read from `queue=Q`, `priority=P` or `weight=W`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Setting {
    Queue(Name),
    /// The name of a PriorityClass or, for a queue, a number.
    Priority(Name),
    Weight(u32),
}

/// An action on one object: both its preview and what is applied.
#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    pub action: Action,
    pub target: Uid,
    pub reference: String,
    /// Such as `Cancel flow/nightly`.
    pub title: String,
    pub lines: Vec<Line>,
}

/// Plans an action. The target may be a step. It runs what-if, so keep it off the drawing thread.
pub fn plan(_at: Snapshot<'_>, _action: &Action, _target: Uid) -> Result<Plan> {
    todo!()
}

/// Manifests that have been read and checked.
#[derive(Clone, Debug)]
pub struct Submission {
    pub objects: Vec<Object>,
    pub warnings: Diagnostics,
}

#[derive(Clone, Debug, Default)]
pub struct SubmitOptions {
    /// For objects that name none. Unset means `default`.
    pub namespace: Option<Name>,
    pub on_host: bool,
    pub replace: bool,
    pub params: Vec<(Name, String)>,
    /// Unknown fields are only warnings.
    pub lenient: bool,
}

/// A typed command. What is unset takes its default.
#[derive(Clone, Debug, Default)]
pub struct RunRequest {
    /// The program and its arguments.
    pub command: Vec<String>,
    pub name: Option<Name>,
    pub queue: Option<Name>,
    pub cpu: Option<Quantity>,
    pub memory: Option<Quantity>,
    pub gpu: Option<Quantity>,
    pub replicas: Option<u32>,
    pub priority: Option<Name>,
    pub env: Vec<(Name, String)>,
    /// References to the workloads that must succeed first.
    pub after: Vec<String>,
    pub retries: u32,
    pub timeout: Option<Span>,
    pub image: Option<String>,
}

/// What a submission would do.
#[derive(Clone, Debug, PartialEq)]
pub struct Preview {
    pub entries: Vec<Entry>,
    /// What it makes and changes, and what would start or wait.
    pub lines: Vec<Line>,
    /// Whether it would evict running work.
    pub preempts: bool,
}

/// One object of a submission.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub reference: String,
    pub uid: Uid,
    pub is_workload: bool,
}

#[derive(Clone, Debug)]
pub struct Submitted {
    pub entries: Vec<Entry>,
    /// Beyond those of the [`Submission`].
    pub warnings: Vec<String>,
}

impl Submitted {
    pub fn workloads(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(|entry| entry.is_workload)
    }
}

impl Submission {
    /// Reads files, folders and `-`.
    pub fn from_files(_paths: &[PathBuf], _options: SubmitOptions) -> Result<Self> {
        todo!()
    }

    pub fn from_command(_request: &RunRequest, _options: SubmitOptions) -> Result<Self> {
        todo!()
    }

    /// Fails where [`Ops::submit`] would, read-only apart.
    pub fn preview(&self, _at: Snapshot<'_>) -> Result<Preview> {
        todo!()
    }
}

/// Why a workload is in its state, and what would help.
#[derive(Clone, Debug, PartialEq)]
pub struct Why {
    pub reference: String,
    pub state: State,
    pub reason: Option<Reason>,
    /// The answer in one sentence.
    pub message: String,
    pub shortfall: Resources,
    /// The uid and reference of each workload that has what it needs.
    pub holders: Vec<(Uid, String)>,
    /// Its place in its queue's line, from 1.
    pub position: Option<usize>,
    pub eta: Option<Time>,
    /// The details, for people: needs, gates, holders, start; or the failure and its last output.
    pub lines: Vec<Line>,
    pub remedies: Vec<Remedy>,
}

/// An action that a what-if run has shown to work.
#[derive(Clone, Debug, PartialEq)]
pub struct Remedy {
    /// Such as `suspend vcjob/sweep: starts now, loses 1h22m`.
    pub text: String,
    pub action: Action,
    /// The action is planned for each of these.
    pub targets: Vec<Uid>,
}

/// Which logs to read. What is unset means every pod, and each job's latest attempt.
#[derive(Clone, Debug, Default)]
pub struct LogChoice {
    pub pod: Option<String>,
    pub attempt: Option<u32>,
}

impl LogChoice {
    /// Picks from all the runs of a workload, as `Place::runs` gives them.
    pub fn pick<'a>(&self, _runs: &'a [PodRun]) -> Vec<&'a PodRun> {
        todo!()
    }
}

/// An object in upstream's shape, with a Secret's values hidden.
pub fn yaml(_world: &World, _object: &Object) -> String {
    todo!()
}

impl Ops {
    /// Applies a plan to the object with its uid. Returns one line that says what was done.
    pub fn apply(&self, _plan: &Plan) -> Result<String> {
        todo!()
    }

    /// Writes all of a submission, or nothing.
    pub fn submit(&self, _submission: &Submission) -> Result<Submitted> {
        todo!()
    }

    /// Runs what-if, and reads the last output of a failed pod.
    pub fn why(&self, _at: Snapshot<'_>, _target: Uid) -> Result<Why> {
        let _ = Line::new("", "");
        todo!()
    }
}

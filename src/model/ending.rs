//! When work of any kind ended, and when it is due to be removed.

use super::{Object, Time, spark::App};

impl Object {
    /// None while it is unfinished, and for a kind that does not record the time.
    pub fn finished(&self) -> Option<Time> {
        match self {
            Self::Job(job) => job.status.finished,
            Self::BatchJob(job) => job.finished(),
            Self::Pod(pod) => pod.status.finished,
            Self::Run(run) => run.status.finished,
            _ => App::of(self).map_or_else(|| self.flow_status()?.finished, App::finished),
        }
    }

    /// When a finished workload's time to live runs out.
    pub fn expires(&self) -> Option<Time> {
        match self {
            Self::Job(job) => job.expires(),
            Self::BatchJob(job) => job.expires(),
            _ => App::of(self).and_then(|app| Some(app.finished()? + app.time_to_live()?)),
        }
    }
}

//! A container's log as a stream of bytes.

use std::fmt::Write;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;

use super::api::{Answer, Call, PATIENCE};
use super::cluster::Shared;
use super::endpoint::escape;
use super::{Cluster, Endpoint, Fault, FaultKind};
use crate::backend::Result;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LogRequest {
    /// It may be left out if the pod has only one.
    pub container: Option<String>,
    /// The run before the container's last restart.
    pub previous: bool,
    pub follow: bool,
    pub timestamps: bool,
    /// A time in RFC 3339.
    pub since: Option<String>,
    pub tail: Option<usize>,
}

/// Dropping it ends the request.
pub struct LogBody {
    answer: Answer,
    shared: Arc<Shared>,
    /// How much longer it may stay silent. A log that is followed may be silent for ever.
    patience: Option<Duration>,
}

impl Cluster {
    pub fn open_log(&self, namespace: &str, pod: &str, request: &LogRequest) -> Result<LogBody> {
        let LogRequest { container, previous, follow, timestamps, since, tail } = request;
        let mut path = Endpoint::POD.object(namespace, pod);
        let _ = write!(path, "/log?previous={previous}&follow={follow}&timestamps={timestamps}");
        let tail = tail.map(|lines| lines.min(i32::MAX as usize).to_string());
        for (key, value) in [("container", container), ("sinceTime", since), ("tailLines", &tail)] {
            path.extend(value.as_deref().map(|value| format!("&{key}={}", escape(value))));
        }
        let answer = self.wait(self.api.open(Call::get(path, &format!("read the log of pod/{pod}"))))?;
        Ok(LogBody { answer, shared: self.shared.clone(), patience: (!follow).then_some(PATIENCE) })
    }
}

impl LogBody {
    /// The next bytes: none if nothing came in time, and `None` at the end.
    pub fn next(&mut self, patience: Duration) -> Result<Option<Vec<u8>>> {
        let Ok(bytes) = self.shared.runner.wait(async { timeout(patience, self.answer.next(Duration::MAX)).await })
        else {
            self.patience = self.patience.map(|left| left.saturating_sub(patience));
            return match self.patience {
                Some(Duration::ZERO) => Err(Fault::new(FaultKind::Unreachable, "the log stopped arriving").into()),
                _ => Ok(Some(Vec::new())),
            };
        };
        self.patience = self.patience.map(|_| PATIENCE);
        Ok(bytes?.map(|bytes| bytes.as_ref().to_vec()))
    }
}

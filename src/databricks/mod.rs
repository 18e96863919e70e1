//! A Databricks workspace: credentials, the Jobs API 2.2, and a poller for its runs.
//!
//! Every call blocks, so make it on an ordinary thread, never in an async task. Text in runs and in
//! their output comes from other people: clean it before drawing it.

mod auth;
mod config;
mod error;
mod http;
mod jobs;
mod poller;
mod runs;
mod types;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc::Sender},
    time::Duration,
};

pub use config::{Connection, SECRET_VARIABLES};
pub use error::{Error, Fault, Result};
pub use poller::{Snapshot, Watch};
pub use runs::{Rerun, new_token};
pub use types::{Job, JobId, Output, Progress, Repair, Run, RunId, Tally, Task};

use crate::metrics::Metrics;

/// How to reach a workspace. The default reads nothing from this process's environment.
#[derive(Clone)]
pub struct Options {
    pub profile: Option<String>,
    /// Where `DATABRICKS_*`, `ARM_*`, `HOME` and `PATH` are looked up.
    pub environment: BTreeMap<String, String>,
    /// Refuses every write before it is sent.
    pub read_only: bool,
    /// The longest that one request may take.
    pub timeout: Duration,
    /// How long a call keeps trying after a fault that may pass.
    pub patience: Duration,
    /// The poller's rest between rounds.
    pub poll_interval: Duration,
    /// Replaces the Microsoft sign-in service that the host's name implies.
    pub azure_login: Option<String>,
    pub metrics: Arc<Metrics>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            profile: None,
            environment: BTreeMap::new(),
            read_only: false,
            timeout: Duration::from_secs(30),
            patience: Duration::from_secs(20),
            poll_interval: Duration::from_secs(3),
            azure_login: None,
            metrics: Metrics::global(),
        }
    }
}

impl Options {
    /// The defaults, with this process's environment.
    pub fn from_environment() -> Self {
        let text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        };
        Self { environment: std::env::vars_os().filter_map(text).collect(), ..Self::default() }
    }

    /// Leaves only the profiles to say where the workspace is and how to sign in.
    pub fn without_shell_credentials(mut self) -> Self {
        self.environment.retain(|name, _| {
            name == "DATABRICKS_CONFIG_FILE" || !name.starts_with("DATABRICKS_") && !name.starts_with("ARM_")
        });
        self
    }
}

/// A handle on one workspace. Clones share credentials, connections and the request budget.
#[derive(Clone)]
pub struct Workspace {
    shared: Arc<Shared>,
    /// The poller's handle goes slower, and leaves trying again to its next round.
    polling: bool,
}

struct Shared {
    options: Options,
    link: Mutex<Option<Arc<http::Link>>>,
    /// Runs whose cancel was accepted, and that have not been seen to end.
    cancelled: Mutex<BTreeSet<RunId>>,
    pollers: Mutex<Vec<Sender<poller::Nudge>>>,
}

impl Workspace {
    /// Reads no file, starts no thread and sends nothing: the first call does.
    pub fn new(options: Options) -> Self {
        let shared = Shared { options, link: Mutex::default(), cancelled: Mutex::default(), pollers: Mutex::default() };
        Self { shared: Arc::new(shared), polling: false }
    }

    /// The host, and where it and the credential come from. Sends nothing.
    /// With no workspace set up, the error is [`Fault::NotConfigured`] and says how to connect.
    pub fn connection(&self) -> Result<Connection> {
        let link = lock(&self.shared.link).clone();
        match link {
            Some(link) => Ok(link.config.shown.clone()),
            None => Ok(config::Config::find(&self.shared.options)?.shown),
        }
    }

    fn link(&self) -> Result<Arc<http::Link>> {
        let mut slot = lock(&self.shared.link);
        match &*slot {
            Some(link) => Ok(link.clone()),
            None => Ok(slot.insert(Arc::new(http::Link::open(&self.shared.options)?)).clone()),
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

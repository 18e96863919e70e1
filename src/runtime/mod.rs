//! The loop around the engine, and the choice of a place to run it in.

pub mod simulation;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use crate::backend::{Place, Result};

/// Which place to open, and how.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub state_dir: PathBuf,
    /// The folder of `config.toml` and `scheduler.yaml`.
    pub config_dir: PathBuf,
    pub read_only: bool,
    pub demo: bool,
    /// Run the engine in this process: see [`Place::host_engine`].
    pub host_engine: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EngineMode {
    /// Started by batchdeck itself. It leaves when there is no unfinished work and no schedule.
    Detached,
    /// Started by the user. It runs until it is told to end.
    Foreground,
}

pub fn open(_options: &Options) -> Result<Arc<dyn Place>> {
    todo!()
}

/// `batchdeck engine`. `scheduler_config` replaces `scheduler.yaml`.
pub fn run_engine(_options: &Options, _mode: EngineMode, _scheduler_config: Option<&Path>) -> Result<()> {
    todo!()
}

/// `batchdeck supervisor`.
pub fn run_supervisor(_options: &Options) -> Result<()> {
    todo!()
}

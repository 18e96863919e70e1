//! The engine on a cluster.

use std::sync::Arc;

use super::Options;
use crate::backend::{
    Place, Result,
    kubernetes::{self, Choice},
};

/// Opens a cluster. With `options.host_engine`, this process also stands for election as its engine.
pub(super) fn open(options: &Options, choice: &Choice) -> Result<Arc<dyn Place>> {
    kubernetes::open(choice, options.read_only)
}

/// `batchdeck engine --kube`.
pub(super) fn run_engine(
    options: &Options,
    choice: &Choice,
    _scheduler_config: Option<&std::path::Path>,
) -> Result<()> {
    open(options, choice).map(drop)
}

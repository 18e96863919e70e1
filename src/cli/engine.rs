//! `batchdeck engine`, and the hidden commands by which batchdeck starts its own helpers.

use std::path::PathBuf;

use super::failure::{Failure, Result};
use super::{Globals, globals::options, out};
use crate::metrics::Metrics;
use crate::runtime::{self, EngineMode};

#[derive(clap::Args)]
pub struct Args {
    /// A scheduler configuration in Volcano's format, in place of scheduler.yaml
    #[arg(long, value_name = "FILE")]
    scheduler_config: Option<PathBuf>,
    /// Serve Prometheus metrics at HOST:PORT, or at a PORT of loopback
    #[arg(long, value_name = "ADDRESS")]
    metrics: Option<String>,
    #[arg(long, hide = true)]
    detached: bool,
}

pub fn run(globals: &Globals, args: Args) -> Result {
    // A detached engine carries on work that was accepted, whatever the settings have become since.
    let mode = if args.detached {
        EngineMode::Detached
    } else {
        globals.open()?.permit("engine")?;
        EngineMode::Foreground
    };
    if let Some(notice) = serve_metrics(args.metrics.as_deref())? {
        out::note(&notice);
    }
    Ok(runtime::run_engine(&options(globals.folders()?), mode, args.scheduler_config.as_deref())?)
}

/// Serves this process's metrics if an address is given, and says where.
pub fn serve_metrics(address: Option<&str>) -> Result<Option<String>> {
    let Some(address) = address else { return Ok(None) };
    match Metrics::global().serve(address) {
        Ok(bound) => Ok(Some(format!("Metrics are at http://{bound}/metrics"))),
        Err(error) => Err(Failure::usage(format!("cannot serve metrics at `{address}`: {error}"))),
    }
}

pub fn supervise(globals: &Globals) -> Result {
    Ok(runtime::run_supervisor(&options(globals.folders()?))?)
}

//! `batchdeck engine`, and the hidden commands by which batchdeck starts its own helpers.

use std::path::PathBuf;

use super::{Globals, failure::Result, globals::options};
use crate::runtime::{self, EngineMode};

#[derive(clap::Args)]
pub struct Args {
    /// A scheduler configuration in Volcano's format, in place of scheduler.yaml
    #[arg(long, value_name = "FILE")]
    scheduler_config: Option<PathBuf>,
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
    Ok(runtime::run_engine(&options(globals.folders()?), mode, args.scheduler_config.as_deref())?)
}

pub fn supervise(globals: &Globals) -> Result {
    Ok(runtime::run_supervisor(&options(globals.folders()?))?)
}

//! `batchdeck wait`, and the `--wait` of `submit` and `run`.

use super::failure::{FAILED, Failure, Result};
use super::{Globals, out, status, values};
use crate::backend::Scope;
use crate::model::{Span, State};
use crate::ops::{self, Awaited, Ended, Ops, Reference};

#[derive(clap::Args)]
pub struct Args {
    /// Workloads, steps or pods
    #[arg(value_name = "REF", required_unless_present = "all")]
    references: Vec<String>,
    /// Every workload of the namespace, except schedules and earlier runs
    #[arg(long, conflicts_with = "references")]
    all: bool,
    /// Give up after this long, such as 90s or 2h, with exit code 124
    #[arg(long, value_name = "T", value_parser = values::span)]
    timeout: Option<Span>,
}

pub fn run(globals: &Globals, args: Args) -> Result {
    let (ops, within) = (globals.open()?, globals.namespaces());
    let awaited = if args.all {
        Awaited::All(within)
    } else {
        let references: Vec<Reference> = args.references.iter().map(|text| text.parse()).collect::<ops::Result<_>>()?;
        let world = ops.read(Scope::configuration(), &references)?;
        Awaited::These(
            references.iter().map(|reference| reference.resolve(&world, &within)).collect::<ops::Result<_>>()?,
        )
    };
    until_finished(&ops, globals, &awaited, args.timeout)
}

pub fn until_finished(ops: &Ops, globals: &Globals, awaited: &Awaited, timeout: Option<Span>) -> Result {
    let ended = ops.wait(awaited, timeout, |Ended { reference, state, message, .. }| {
        out::note(&format!("{reference} {state}{}{message}", if message.is_empty() { "" } else { ": " }));
    })?;
    let have_succeeded = ended.iter().all(|ended| ended.state == State::Succeeded);
    if globals.is_json() {
        status::print_json(ops, ended.into_iter().map(|ended| ended.target).collect())?;
    }
    if have_succeeded { Ok(()) } else { Err(Failure::Told(FAILED)) }
}

//! The command line: one file a command, each a thin face of `ops` and `report`.
//!
//! Results go to standard output; progress, warnings and errors to standard error.

mod act;
mod console;
mod databricks;
mod engine;
mod failure;
mod get;
mod globals;
mod logs;
mod out;
mod run;
mod simulate;
mod status;
mod submit;
mod validate;
mod values;
mod wait;
mod why;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::ops::Action;
use failure::{Failure, Result};
use globals::{Format, Globals};

const AFTER_HELP: &str = "\
With no command, batchdeck opens the console.

A REF is NAME, KIND/NAME (vcjob/train, flow/nightly, queue/research), a step (flow/nightly/fetch),
an earlier run (flow/nightly@1), or a Databricks run by its id (run/1234).

Exit codes: 0 done, 1 the work failed or the action was refused, 2 bad usage or input, 3 read-only,
4 no such target, 5 the store or Databricks could not be reached, 124 wait ran out of time.";

/// A terminal console for batch work, with a gang scheduler and a flow engine inside
#[derive(Parser)]
#[command(name = "batchdeck", version, after_help = AFTER_HELP, max_term_width = 110)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    console: console::Args,
    #[command(flatten)]
    globals: Globals,
}

#[derive(Subcommand)]
enum Command {
    /// Check manifests, then write all of them or none
    Submit(submit::Args),
    /// Run a command as a job
    Run(Box<run::Args>),
    /// List workloads, or show one
    Status(status::Args),
    /// Say why a workload waits or failed, and what would help
    Why(why::Args),
    /// List or print objects of one kind, or events
    Get(get::Args),
    /// Print what a workload's pods printed
    Logs(logs::Args),
    /// Wait until workloads have finished
    Wait(wait::Args),
    /// Stop workloads for good, and keep their records and logs
    Cancel(act::Args),
    /// Run failed or cancelled workloads again; in a flow, only the steps that did not succeed
    Retry(act::RetryArgs),
    /// Give a workload's resources back, pause a schedule, close a queue or cordon a node
    Suspend(act::Args),
    /// Undo suspend
    Resume(act::Args),
    /// Stop objects and remove them, with what they own and their logs
    Delete(act::Args),
    /// Change the queue or priority of a workload, or the weight or priority of a queue
    Set(act::SetArgs),
    /// Check manifests without submitting them
    Validate(validate::Args),
    /// Run manifests through the engine on a virtual clock
    Simulate(simulate::Args),
    /// Run the engine with no screen
    Engine(engine::Args),
    #[command(hide = true)]
    Supervisor,
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    ExitCode::from(dispatch(Cli::parse()).map_or_else(Failure::report, |()| 0))
}

fn dispatch(Cli { command, console, globals }: Cli) -> Result {
    if globals.output == Some(Format::Yaml) && !matches!(command, Some(Command::Get(_))) {
        return Err(Failure::usage("only `get` takes -o yaml; use -o json"));
    }
    let Some(command) = command else { return console::run(&globals, console) };
    if console != console::Args::default() {
        return Err(Failure::usage(
            "before a command, -f, --on-host, --demo, --metrics, --theme, --keymap and --ascii belong to the console; \
             put the command first, as in `batchdeck submit -f FILE`",
        ));
    }
    let globals = &globals;
    match command {
        Command::Submit(args) => submit::run(globals, args),
        Command::Run(args) => run::run(globals, *args),
        Command::Status(args) => status::run(globals, args),
        Command::Why(args) => why::run(globals, args),
        Command::Get(args) => get::run(globals, args),
        Command::Logs(args) => logs::run(globals, args),
        Command::Wait(args) => wait::run(globals, args),
        Command::Cancel(args) => act::run(globals, &Action::Cancel, args),
        Command::Retry(args) => act::retry(globals, args),
        Command::Suspend(args) => act::run(globals, &Action::Suspend, args),
        Command::Resume(args) => act::run(globals, &Action::Resume, args),
        Command::Delete(args) => act::run(globals, &Action::Delete, args),
        Command::Set(args) => act::set(globals, args),
        Command::Validate(args) => validate::run(globals, args),
        Command::Simulate(args) => simulate::run(globals, args),
        Command::Engine(args) => engine::run(globals, args),
        Command::Supervisor => engine::supervise(globals),
    }
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn no_two_flags_collide() {
        super::Cli::command().debug_assert();
    }
}

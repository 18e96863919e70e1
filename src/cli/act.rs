//! `batchdeck cancel`, `retry`, `suspend`, `resume`, `delete` and `set`: plan, ask, apply.
//!
//! A target that is missing or refuses does not stop the others, but sets the exit code.

use std::io::{self, IsTerminal, Write};

use serde_json::{Value, json};

use super::failure::{FAILED, Failure, Result};
use super::{Globals, out, values};
use crate::backend::Scope;
use crate::model::Name;
use crate::ops::{self, Action, Ops, OpsError, Plan, Reference};

#[derive(clap::Args)]
pub struct Args {
    #[arg(value_name = "REF", required = true)]
    references: Vec<String>,
    #[command(flatten)]
    care: Care,
}

#[derive(clap::Args)]
struct Care {
    /// Do not ask first. It asks only when standard input is a terminal
    #[arg(short, long)]
    yes: bool,
    /// Print the plan, and change nothing
    #[arg(long)]
    dry_run: bool,
}

#[derive(clap::Args)]
pub struct RetryArgs {
    /// Run this step of the flow again, and all that follows it
    #[arg(long, value_name = "S", value_parser = values::name)]
    step: Option<Name>,
    #[command(flatten)]
    common: Args,
}

#[derive(clap::Args)]
pub struct SetArgs {
    #[arg(value_name = "REF")]
    reference: String,
    /// queue=Q, priority=P, weight=W, or replicas=N (replicas.TASK=N if the job has several tasks)
    #[arg(value_name = "FIELD=VALUE", required = true)]
    settings: Vec<String>,
    #[command(flatten)]
    care: Care,
}

pub fn retry(globals: &Globals, args: RetryArgs) -> Result {
    run(globals, &Action::Retry { step: args.step }, args.common)
}

pub fn set(globals: &Globals, args: SetArgs) -> Result {
    let settings = args.settings.iter().map(|setting| ops::parse_setting(setting)).collect::<ops::Result<_>>()?;
    run(globals, &Action::Set(settings), Args { references: vec![args.reference], care: args.care })
}

pub fn run(globals: &Globals, action: &Action, Args { references, care }: Args) -> Result {
    let ops = globals.open()?;
    if !care.dry_run {
        ops.permit(action.verb())?;
    }
    let asks = !care.dry_run && !care.yes && io::stdin().is_terminal();
    let mut code = 0;
    let mut note_failure = |error| code = code.max(Failure::Ops(error).report());
    let plans = plan_all(&ops, globals, action, &references, asks || care.dry_run, &mut note_failure)?;

    let mut records = Vec::new();
    if care.dry_run {
        records.extend(plans.iter().map(|plan| record(plan, None)));
        if !globals.is_json() {
            out::lines(plans.iter().flat_map(|plan| out::block(&plan.title, &plan.lines)))?;
        }
    } else if asks && !plans.is_empty() && !is_confirmed(&plans)? {
        out::note("Nothing was changed.");
        return Err(Failure::Told(FAILED));
    } else {
        let mut done = Vec::new();
        for plan in &plans {
            match ops.apply(plan) {
                Ok(result) => done.push((plan, result)),
                Err(error) => note_failure(error),
            }
        }
        if *action == Action::Delete {
            ops.wait_until_gone(&Vec::from_iter(done.iter().map(|(plan, _)| plan.target)))?;
            done.iter_mut().for_each(|(plan, result)| *result = format!("{} deleted", plan.reference));
        }
        records.extend(done.iter().map(|(plan, result)| record(plan, Some(result))));
        if !globals.is_json() {
            out::even_if_unread(out::lines(done.iter().map(|(_, result)| result)))?;
        }
    }
    if globals.is_json() {
        out::even_if_unread(out::json(&records))?;
    }
    if code == 0 { Ok(()) } else { Err(Failure::Told(code)) }
}

/// Bad usage in any reference stops the command before anything is written.
fn plan_all(
    ops: &Ops,
    globals: &Globals,
    action: &Action,
    references: &[String],
    is_shown: bool,
    mut note_failure: impl FnMut(OpsError),
) -> Result<Vec<Plan>> {
    let references: Vec<ops::Result<Reference>> = references.iter().map(|text| text.parse()).collect();
    // Only a plan that somebody reads needs the other work, to say what would start.
    let around = if is_shown { Scope::unfinished() } else { Scope::configuration() };
    let world = ops.read(around, references.iter().flatten())?;
    let plan = |target| match is_shown {
        true => ops.with_snapshot(&world, |at| ops::plan(at, action, target)),
        false => ops::plan_unseen(&world, action, target),
    };
    let mut plans: Vec<Plan> = Vec::new();
    for reference in references {
        let target = reference.and_then(|reference| reference.resolve(&world, &globals.namespaces()));
        match target.and_then(plan) {
            Ok(plan)
                if plans.iter().any(|other| (other.target, &other.reference) == (plan.target, &plan.reference)) => {}
            Ok(plan) => plans.push(plan),
            Err(error @ (OpsError::NotFound(_) | OpsError::Refused(_))) => note_failure(error),
            Err(error) => return Err(error.into()),
        }
    }
    Ok(plans)
}

fn is_confirmed(plans: &[Plan]) -> io::Result<bool> {
    for plan in plans {
        out::note(&out::block(&plan.title, &plan.lines).join("\n"));
    }
    write!(io::stderr(), "Go ahead? [y/N] ")?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(["y", "yes"].iter().any(|yes| answer.trim().eq_ignore_ascii_case(yes)))
}

fn record(plan: &Plan, result: Option<&str>) -> Value {
    json!({"ref": plan.reference, "uid": plan.target, "action": plan.action.verb(), "plan": plan.lines, "result": result})
}

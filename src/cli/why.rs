//! `batchdeck why`

use serde_json::json;

use super::{Globals, failure::Result, out};
use crate::backend::Scope;
use crate::ops::Line;

#[derive(clap::Args)]
pub struct Args {
    /// A workload, a step or a pod
    #[arg(value_name = "REF")]
    reference: String,
}

pub fn run(globals: &Globals, args: Args) -> Result {
    let ops = globals.open()?;
    let reference = args.reference.parse()?;
    let world = ops.read(Scope::unfinished(), [&reference])?;
    let target = reference.resolve(&world, &globals.namespaces())?;
    let mut why = ops.with_snapshot(&world, |at| ops.why(at, target))?;
    if globals.is_json() {
        return Ok(out::json(&json!({
            "ref": why.reference,
            "state": why.state,
            "reason": why.reason,
            "message": why.message,
            "shortfall": why.shortfall,
            "holders": Vec::from_iter(why.holders.iter().map(|(_, reference)| reference)),
            "position": why.position,
            "eta": why.eta,
            "remedies": Vec::from_iter(why.remedies.iter().map(|remedy| &remedy.text)),
            "details": why.lines,
        }))?);
    }
    for (position, remedy) in why.remedies.into_iter().enumerate() {
        why.lines.push(Line { label: if position == 0 { "Remedy" } else { "" }, text: remedy.text });
    }
    let reason = why.reason.map(|reason| format!(" ({reason})")).unwrap_or_default();
    Ok(out::lines(out::block(&format!("{} is {}{reason}: {}", why.reference, why.state, why.message), &why.lines))?)
}

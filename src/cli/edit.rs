//! `batchdeck clone` and `edit`: a manifest made from what exists, perhaps changed, and submitted.

use std::fs::OpenOptions;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;

use super::failure::{Failure, Result};
use super::{Globals, out, submit, values};
use crate::model::Name;
use crate::ops::{Ops, Reference, Submission, draft::Aim};

#[derive(clap::Args)]
pub struct EditArgs {
    /// A workload, or configuration such as a queue or a template
    #[arg(value_name = "REF")]
    reference: String,
    #[command(flatten)]
    manner: submit::Manner,
}

#[derive(clap::Args)]
pub struct CloneArgs {
    /// A workload, or a JobTemplate to make a job of
    #[arg(value_name = "REF")]
    reference: String,
    /// The name of the copy [default: a new one]
    #[arg(long, value_name = "N", value_parser = values::name)]
    name: Option<Name>,
    /// Open the copy in VISUAL or EDITOR first
    #[arg(long)]
    edit: bool,
    #[command(flatten)]
    manner: submit::Manner,
}

pub fn edit(globals: &Globals, EditArgs { reference, manner }: EditArgs) -> Result {
    let ops = submit::open(globals, &manner)?;
    let text = manifest(&ops, &reference, Aim::Edit, &[])?;
    let edited = crate::console::edit("edit.yaml", &text).map_err(Failure::usage)?;
    if edited == text {
        out::note("The manifest was not changed, so nothing was submitted.");
        return Ok(());
    }
    deliver(&ops, globals, &manner, &edited, true)
}

pub fn clone(globals: &Globals, CloneArgs { reference, name, edit, manner }: CloneArgs) -> Result {
    let ops = submit::open(globals, &manner)?;
    let mut text = manifest(&ops, &reference, Aim::Copy, &[name.unwrap_or_default().into()])?;
    if edit {
        text = crate::console::edit("clone.yaml", &text).map_err(Failure::usage)?;
    }
    deliver(&ops, globals, &manner, &text, edit)
}

fn manifest(ops: &Ops, reference: &str, aim: Aim, values: &[String]) -> Result<String> {
    let reference: Reference = reference.parse()?;
    if reference.step.is_some() {
        return Err(Failure::usage(format!("{reference} is part of its flow; name that")));
    }
    let (world, target) = ops.find(&reference, ops.namespaces())?;
    Ok(ops.draft(&world, target.object(&world)?, aim)?.text(values)?)
}

/// What the user has typed is kept if it is not accepted.
fn deliver(ops: &Ops, globals: &Globals, manner: &submit::Manner, text: &str, is_edited: bool) -> Result {
    let delivered =
        submit::deliver(ops, globals, manner, |options| Submission::from_text("the manifest", text, options));
    if is_edited && matches!(delivered, Err(Failure::Ops(_))) {
        let path = std::env::temp_dir().join(format!("batchdeck-{}.yaml", uuid::Uuid::now_v7().simple()));
        let file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(&path);
        match file.and_then(|mut file| file.write_all(text.as_bytes())) {
            Ok(()) => out::note(&format!(
                "Your changes are in {}; mend that, and give it to `batchdeck submit -f`.",
                path.display()
            )),
            Err(error) => out::warning(&format!("your changes could not be kept in {}: {error}", path.display())),
        }
    }
    delivered
}

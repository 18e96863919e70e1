//! Hooks: the user's commands that run when a top-level workload finishes.
//!
//! The store notes each ending in the transaction that causes it, and gives it to one engine only.
//! A hook is started and left to itself, so it neither holds the engine up nor ends with it.

use std::{
    process::{Command, Stdio},
    thread,
};

use crate::{
    backend::{
        Error, Result, Submitter,
        local::{Ending, StateFolder, detach},
    },
    model::State,
    settings::{self, Folders, Hook, Settings},
};

pub(super) fn run(folders: &Folders, folder: &StateFolder, endings: &[(Ending, Option<Submitter>)]) {
    if endings.is_empty() {
        return;
    }
    // Read each time, so that an edit needs no restart.
    let hooks = match Settings::load(folders) {
        Ok(settings) => settings.hooks,
        Err(error) => return folder.report(format_args!("no hook was run: {error}")),
    };
    for (ending, submitter) in endings {
        let how = match ending.state {
            State::Succeeded => settings::Ending::Succeeded,
            State::Cancelled => settings::Ending::Cancelled,
            State::Skipped => settings::Ending::Skipped,
            _ => settings::Ending::Failed,
        };
        for hook in hooks.iter().filter(|hook| hook.runs_on(how)) {
            if let Err(error) = start(hook, ending, submitter.as_ref(), folder) {
                folder.report(format_args!("the hook for {} did not run: {error}", ending.reference));
            }
        }
    }
}

fn start(hook: &Hook, ending: &Ending, submitter: Option<&Submitter>, folder: &StateFolder) -> Result<()> {
    let Some((program, arguments)) = hook.run.split_first() else { return Ok(()) };
    let mut command = Command::new(program);
    command.args(arguments).stdin(Stdio::null()).stdout(folder.engine_log()?).stderr(folder.engine_log()?);
    // The submitter's surroundings, since which process happens to be the engine is chance.
    if let Some(submitter) = submitter {
        command.env_clear().envs(submitter.environment.iter().cloned());
        if submitter.folder.is_dir() {
            command.current_dir(&submitter.folder);
        }
    }
    command.envs(facts(ending)).env("BATCHDECK_STATE_DIR", folder.path()).env("BATCHDECK_POD_UID", "");
    let mut child = detach(&mut command).spawn().map_err(Error::io("start", program.as_ref()))?;
    let (folder, reference) = (folder.clone(), ending.reference.clone());
    let watch = move || match child.wait() {
        Ok(status) if !status.success() => folder.report(format_args!("the hook for {reference} failed: {status}")),
        _ => {}
    };
    let _ = thread::Builder::new().name("hook".into()).spawn(watch);
    Ok(())
}

/// A fact that the workload lacks is set and empty.
fn facts(ending: &Ending) -> [(&'static str, String); 14] {
    let text = |fact: Option<String>| fact.unwrap_or_default();
    let seconds = ending.started.map(|started| (ending.finished - started).duration().as_secs().to_string());
    [
        ("BATCHDECK_REF", ending.reference.clone()),
        ("BATCHDECK_NAME", ending.name.to_string()),
        ("BATCHDECK_NAMESPACE", ending.namespace.to_string()),
        ("BATCHDECK_UID", ending.uid.to_string()),
        ("BATCHDECK_OWNER", ending.owner.to_string()),
        ("BATCHDECK_QUEUE", ending.queue.to_string()),
        ("BATCHDECK_STATE", ending.state.to_string()),
        ("BATCHDECK_MESSAGE", ending.message.replace('\0', "")),
        ("BATCHDECK_ATTEMPT", ending.attempt.to_string()),
        ("BATCHDECK_EXIT_CODE", text(ending.exit_code.map(|code| code.to_string()))),
        ("BATCHDECK_SUBMITTED", ending.submitted.to_string()),
        ("BATCHDECK_STARTED", text(ending.started.map(|started| started.to_string()))),
        ("BATCHDECK_FINISHED", ending.finished.to_string()),
        ("BATCHDECK_SECONDS", text(seconds)),
    ]
}

//! Finds, among the credentials that this process has, the one for an object's workspace.

use std::{
    collections::BTreeMap,
    sync::{Mutex, PoisonError},
    time::Duration,
};

use crate::{
    databricks::{Options, Workspace},
    model::databricks::Destination,
};

/// Short, as the engine repeats a call itself, and says meanwhile what is wrong.
const PATIENCE: Duration = Duration::from_secs(3);

#[derive(Default)]
pub(super) struct Workspaces(Mutex<BTreeMap<Destination, Workspace>>);

impl Workspaces {
    /// The workspace and where it really is, or what the user can do about its absence.
    pub fn open(&self, wanted: &Destination) -> Result<(Workspace, Destination), String> {
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let mut problem = String::new();
        for workspace in known.remove(wanted).into_iter().chain(candidates(wanted).map(Workspace::new)) {
            match workspace.connection() {
                Ok(found) if wanted.host.as_ref().is_none_or(|host| *host == found.host) => {
                    let found = Destination { host: Some(found.host.into()), profile: found.profile.map(Into::into) };
                    return Ok((known.entry(found.clone()).or_insert(workspace).clone(), found));
                }
                Ok(found) => problem = format!("its own is for {}", found.host),
                Err(error) => problem = error.message,
            }
        }
        let host = wanted.host.as_deref().unwrap_or("Databricks");
        Err(format!(
            "the engine has no credential for {host}; run `batchdeck engine` in a shell that has it, \
             or submit this again with --profile and --replace ({problem})"
        ))
    }
}

/// The engine may have been started from any shell, so a profile is first tried without that shell's variables.
fn candidates(wanted: &Destination) -> impl Iterator<Item = Options> {
    let profile = wanted.profile.as_ref().map(ToString::to_string);
    let whole = Options { profile, patience: PATIENCE, ..Options::from_environment() };
    let bare = whole.clone().without_shell_credentials();
    // With no credential in it, a profile would fall back on a command-line login.
    let has_own =
        |bare: &Options| Workspace::new(bare.clone()).connection().is_ok_and(|found| !found.method.ends_with("-cli"));
    let is_first = wanted.profile.is_some() && has_own(&bare);
    if is_first { [bare, whole] } else { [whole, bare] }.into_iter()
}

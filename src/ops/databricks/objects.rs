//! Runs, Djobs and flow steps that were submitted here: which workspace each belongs in, and its run there.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Instant;

use super::Databricks;
use crate::backend::Scope;
use crate::databricks::{Fault, Options, RunId, Workspace};
use crate::engine::Effect;
use crate::model::databricks::{Destination, HOST, PROFILE, Repair, RunStatus};
use crate::model::{Event, Kind, Name, Object, Run, State, Step, Uid, World};
use crate::ops::{Ops, OpsError, Result, Submission, Target};

/// Whether it leads to calls to a workspace.
fn is_remote(object: &Object) -> bool {
    match object {
        Object::Flow(flow) => flow.spec.steps.iter().any(|step| step.databricks.is_some()),
        other => matches!(other, Object::Run(_) | Object::Djob(_)),
    }
}

/// The Run that a target is, or that its step has made.
pub fn run_of<'a>(world: &'a World, target: &Target) -> Option<&'a Run> {
    let record = match &target.step {
        Some(name) => world.owned::<Step>(target.uid).find(|record| record.spec.name == *name),
        None => world.get::<Step>(target.uid),
    };
    world.get(record.map_or(Some(target.uid), |record| record.status.job)?)
}

/// The workspace that holds a Run, and its id there, once it has one.
pub fn whereabouts(run: &Run) -> Option<(Destination, RunId)> {
    Some((run.status.intent.as_ref().map(|intent| intent.destination.clone()).unwrap_or_default(), run.status.run_id?))
}

impl Ops {
    /// Takes up again a finished Run whose run has since been repaired by other means, and says whether it had been.
    ///
    /// A step's Run is left to a retry of its flow, which adopts such a repair in place of sending its own.
    pub fn follow_repair(&self, world: &World, uid: Uid) -> Result<bool> {
        let is_free = |run: &&Run| {
            let is_step = run.meta.owner.as_ref().is_some_and(|owner| owner.kind != Kind::Djob);
            run.status.state.is_finished() && run.meta.deleting.is_none() && !is_step
        };
        let may_write = self.read_only().is_none() && self.place.cluster().is_none();
        let Some(run) = world.get::<Run>(uid).filter(is_free).filter(|_| may_write) else { return Ok(false) };
        let Some((destination, id)) = whereabouts(run) else { return Ok(false) };
        let seen = self.databricks.reaching(&destination)?.poll(id, Some(Instant::now()), |_| true)?;
        let repair =
            seen.and_then(|seen| seen.latest_repair()).filter(|&repair| Some(repair) != run.status.latest_repair);
        let Some(repair) = repair else { return Ok(false) };
        self.place.write(&Scope::configuration().with_uid(uid), None, &mut |world, now| {
            let Some(run) = world.get::<Run>(uid).filter(|fresh| fresh.status == run.status) else { return Vec::new() };
            let status = RunStatus {
                state: State::Queued,
                message: Name::default(),
                repair: Some(Repair::Sent(repair)),
                beyond_repair: false,
                retries: run.status.retries + 1,
                exit_code: None,
                since: now,
                finished: None,
                ..run.status.clone()
            };
            let event = Event::normal(uid, now, "Repaired", format!("repair {repair} was started elsewhere"));
            vec![Effect::status(run, status), Effect::Record(event)]
        })?;
        Ok(true)
    }
}

impl Databricks {
    /// Notes this workspace on what will run in it. The text is a warning that none is set up.
    pub(in crate::ops) fn address<'a>(
        &self,
        submission: &'a Submission,
    ) -> Result<(Cow<'a, Submission>, Option<String>)> {
        let mut submission = Cow::Borrowed(submission);
        let is_needed = submission.documents.iter().any(|document| is_remote(&document.object));
        let Some(options) = self.options.as_deref().filter(|_| is_needed) else { return Ok((submission, None)) };
        let connection = match Workspace::new(options.clone()).connection() {
            Ok(connection) => connection,
            Err(error) if error.fault == Fault::NotConfigured && options.profile.is_none() => {
                return Ok((submission, Some(format!("its Databricks work will wait: {error}"))));
            }
            Err(error) => return Err(error.into()),
        };
        for document in submission.to_mut().documents.iter_mut().filter(|document| is_remote(&document.object)) {
            let annotations = &mut document.object.meta_mut().annotations;
            annotations.set(HOST, connection.host.as_str());
            annotations.unset(PROFILE);
            if let Some(profile) = &connection.profile {
                annotations.set(PROFILE, profile.as_str());
            }
        }
        Ok((submission, None))
    }

    /// Refuses a submission that would write, or replace something, in a read-only profile.
    pub(in crate::ops) fn permit_submission(&self, world: &World, submission: &Submission) -> Result<()> {
        submission.documents.iter().filter(|_| !self.read_only_profiles.is_empty()).try_for_each(|document| {
            let (object, meta) = (&document.object, document.object.meta());
            self.permit_profile("submit", meta.annotations.value(PROFILE).filter(|_| is_remote(object)))?;
            let holder = world.named(object.kind(), &meta.namespace, &meta.name);
            holder
                .filter(|old| old.outcome().is_none())
                .map_or(Ok(()), |old| self.permit_on("submit", world, old.uid()))
        })
    }

    /// Refuses an action on an object that is, or owns, something in a read-only profile.
    pub(in crate::ops) fn permit_on(&self, verb: &'static str, world: &World, uid: Uid) -> Result<()> {
        if self.read_only_profiles.is_empty() {
            return Ok(());
        }
        world.family(uid).into_iter().filter(|member| is_remote(member)).try_for_each(|member| {
            self.permit_profile(verb, member.intent().and_then(|intent| intent.destination.profile.as_deref()))?;
            self.permit_profile(verb, Destination::of(world, member.meta()).profile.as_deref())
        })
    }

    /// A way to read the workspace that an object belongs in, which need not be the chosen one.
    pub fn reaching(&self, wanted: &Destination) -> Result<Databricks> {
        let (Some(chosen), Some(host)) = (self.options.as_deref(), &wanted.host) else { return Ok(self.clone()) };
        let leads_there = |workspace: &Workspace| workspace.connection().is_ok_and(|found| found.host == host.as_str());
        if leads_there(&Workspace::new(chosen.clone())) {
            return Ok(self.clone());
        }
        // This shell's own host and credential are for another workspace.
        let options =
            Options { profile: wanted.profile.as_deref().map(String::from), read_only: true, ..chosen.clone() };
        match Workspace::new(options.without_shell_credentials()) {
            workspace if leads_there(&workspace) => Ok(Databricks { service: Arc::new(workspace), ..self.clone() }),
            _ => {
                Err(OpsError::Unanswered(format!("this run is in {host}; set that workspace's variables or --profile")))
            }
        }
    }
}

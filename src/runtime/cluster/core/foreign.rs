//! Effects on a Volcano Job that Volcano's own controller runs, as when a Flow's step is one.
//!
//! Its status and its pods are that controller's to write, so it is asked by a Command.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;

use crate::{
    engine::{Duties, Effect},
    model::{
        Command, Job, Kind, Meta, Name, Object, Status, Uid, World,
        job::{Action, CommandSpec, JobPhase},
        pod::StopCause,
    },
};

pub fn translate(world: &World, duties: &Duties, effects: Vec<Effect>) -> Vec<Effect> {
    if !duties.left.contains(&Kind::Job) {
        return effects;
    }
    let is_part =
        |uid: &Uid| world.object(*uid).and_then(|it| it.meta().owner.as_ref()).is_some_and(|it| it.kind == Kind::Job);
    let is_deleted = |uid: &Uid| world.object(*uid).is_some_and(|part| world.root(part).meta().deleting.is_some());
    let mut translated = Vec::new();
    for effect in effects {
        match &effect {
            Effect::Stop { pod, cause: StopCause::Controller } if is_part(pod) => {}
            Effect::Remove(part) if is_part(part) && !is_deleted(part) => {}
            Effect::SetStatus(uid, Status::Job(status)) => {
                let Some(job) = world.get::<Job>(*uid) else { continue };
                let action = match status.phase {
                    JobPhase::Aborting | JobPhase::Aborted => Action::AbortJob,
                    JobPhase::Terminating | JobPhase::Terminated => Action::TerminateJob,
                    JobPhase::Restarting if !job.status.phase.is_finished() => Action::ResumeJob,
                    // Volcano never runs a finished job again, so a new one takes its place.
                    JobPhase::Restarting => {
                        let is_its_update =
                            |last: &mut Effect| matches!(last, Effect::Update(new) if new.uid() == *uid);
                        let mut again = match translated.pop_if(is_its_update) {
                            Some(Effect::Update(new)) => new,
                            _ => Job::new(job.meta.clone(), job.spec.clone()).into(),
                        };
                        again.meta_mut().uid = Uid::NONE;
                        translated.extend([Effect::Remove(*uid), Effect::Create(again)]);
                        continue;
                    }
                    _ => continue,
                };
                translated.push(Effect::Create(command(job, action)));
            }
            _ => translated.push(effect),
        }
    }
    translated
}

fn command(job: &Job, action: Action) -> Object {
    let target = OwnerReference {
        api_version: Kind::Job.api_version().into(),
        kind: Kind::Job.manifest_kind().into(),
        name: job.meta.name.to_string(),
        uid: job.uid().to_string(),
        ..OwnerReference::default()
    };
    let generate_name = format!("{}-{action:?}-", job.meta.name).to_lowercase().into();
    let meta = Meta { generate_name, owner: Some(job.as_owner()), ..Meta::named(job.meta.namespace.clone(), "") };
    Command::new(meta, CommandSpec { action, target, reason: Name::default(), message: String::new() }).into()
}

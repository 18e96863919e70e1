//! Actions on the processes of a workload: kill them now, freeze them, and let them go on.

use std::sync::Arc;

use super::{Outcome, cancel, job_of, refuse, staying, unfinished};
use crate::engine::Effect;
use crate::model::{Object, Pod, Time, World, pod::FROZEN};

/// Cancels a workload if that is still to do, and ends its pods with no grace period.
pub fn kill(world: &World, object: &Object, now: Time) -> Outcome {
    let mut effects: Vec<Effect> = live_pods(world, object).into_iter().map(without_grace).collect();
    match cancel(world, object, now) {
        Ok(cancelling) => effects.extend(cancelling),
        Err(refusal) if effects.is_empty() => return Err(refusal),
        Err(_) => {}
    }
    Ok(effects)
}

fn without_grace(pod: &Pod) -> Effect {
    let mut pod = pod.clone();
    Arc::make_mut(&mut Arc::make_mut(&mut pod.spec).shared).termination_grace_period_seconds = Some(0);
    Effect::Update(pod.into())
}

/// Halts the processes of a job on this machine where they stand. They keep their memory and GPUs.
pub fn freeze(world: &World, object: &Object) -> Outcome {
    unfinished(object)?;
    staying(object)?;
    if object.flow_status().is_some() {
        return refuse(object, "is a flow: freeze one of its steps");
    }
    let pods = live_pods(world, object);
    let has_image = |pod: &&Pod| {
        pod.spec.shared.containers.iter().any(|one| one.image.as_ref().is_some_and(|name| !name.is_empty()))
    };
    if pods.is_empty() {
        refuse(object, "has no running process to freeze")
    } else if pods.iter().any(has_image) {
        refuse(object, "has an image, and only a plain command can be frozen: suspend it instead")
    } else {
        Ok(pods.into_iter().filter(|pod| !pod.is_frozen()).map(|pod| mark(pod, true)).collect())
    }
}

/// Undoes [`freeze`]. None if nothing of it is frozen.
pub(super) fn thaw(world: &World, object: &Object) -> Option<Vec<Effect>> {
    let frozen = live_pods(world, object).into_iter().filter(|pod| pod.is_frozen());
    Some(frozen.map(|pod| mark(pod, false)).collect::<Vec<_>>()).filter(|effects| !effects.is_empty())
}

fn mark(pod: &Pod, frozen: bool) -> Effect {
    let mut pod = pod.clone();
    match frozen {
        true => pod.meta.annotations.set(FROZEN, "true"),
        false => pod.meta.annotations.unset(FROZEN),
    }
    Effect::Update(pod.into())
}

fn live_pods<'a>(world: &'a World, object: &'a Object) -> Vec<&'a Pod> {
    let owner = job_of(world, object).unwrap_or(object);
    let members = world.family(owner.uid()).into_iter();
    members.filter_map(|member| world.get::<Pod>(member.uid())).filter(|pod| pod.is_alive()).collect()
}

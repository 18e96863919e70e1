//! Deletion: stops all that a marked object started, then removes it with all that it owns.

use std::collections::BTreeMap;

use super::Pass;
use crate::engine::Effect;
use crate::model::{Job, Kind, Object, Uid, World, pod::StopCause};

#[derive(Default)]
pub struct Collector {
    /// Each object that is being deleted, with its pods, Runs and Djobs that were alive at the last look.
    marked: BTreeMap<Uid, Vec<Uid>>,
}

impl Collector {
    pub fn observe(&mut self, world: &World, marked: &Object) {
        if world.object(marked.uid()).is_some() {
            self.marked.entry(marked.uid()).or_default();
        } else {
            self.marked.remove(&marked.uid());
        }
    }

    pub fn collect(&mut self, pass: &mut Pass<'_>) {
        let world = pass.world;
        self.marked.retain(|&uid, alive| {
            while alive.pop_if(|pod| !world.object(*pod).is_some_and(is_alive)).is_some() {}
            if alive.is_empty() {
                *alive = stop_or_remove(pass, uid);
            }
            !alive.is_empty()
        });
    }
}

/// Returns the members that must end first.
fn stop_or_remove(pass: &mut Pass<'_>, uid: Uid) -> Vec<Uid> {
    let family = pass.world.family(uid);
    let alive: Vec<Uid> = family.iter().filter(|member| is_alive(member)).map(|pod| pod.uid()).collect();
    let left_to_its_job = family.first().is_some_and(|marked| is_pod_of_unfinished_job(pass.world, marked));
    if alive.is_empty() && !left_to_its_job {
        pass.effects.extend(family.iter().rev().map(|member| Effect::Remove(member.uid())));
        return alive;
    }
    for member in family {
        match member {
            Object::Pod(pod) if !pod.status.phase.is_finished() && pod.status.stopping.is_none() => {
                pass.effects.push(Effect::Stop { pod: pod.uid(), cause: StopCause::Cancelled });
            }
            // Marking them keeps their controllers from starting anything meanwhile.
            Object::Job(_)
            | Object::BatchJob(_)
            | Object::SparkApp(_)
            | Object::ApacheSparkApp(_)
            | Object::Flow(_)
            | Object::JobFlow(_)
            | Object::Run(_)
                if member.meta().deleting.is_none() =>
            {
                pass.effects.push(Effect::Terminate(member.uid()));
            }
            _ => {}
        }
    }
    alive
}

fn is_alive(object: &Object) -> bool {
    matches!(object, Object::Pod(pod) if pod.is_alive()) || object.intent().is_some()
}

/// The job must first note that such a pod succeeded, or apply its `PodEvicted` policy.
fn is_pod_of_unfinished_job(world: &World, object: &Object) -> bool {
    let job = object.meta().owner_uid().and_then(|uid| world.get::<Job>(uid));
    object.kind() == Kind::Pod && job.is_some_and(|job| job.meta.deleting.is_none() && job.outcome().is_none())
}

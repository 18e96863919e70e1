//! What the scheduler writes about PodGroups, pods and queues.
//!
//! A group's phase is written by the cycle that changes it. All else may trail: one finished pod
//! can change the verdict on thousands of waiting groups, and binds must not wait for that.

use rustc_hash::FxHashMap;

use super::{
    cache::{Cache, Group, GroupId, Obstacle, QueueId, Role, TaskState},
    misfit,
    session::Session,
    vector::Vector,
    verdict,
};
use crate::{
    engine::Effect,
    model::{
        self, Event, Name, Pod, PodGroup, Time, World,
        pod::PodStatus,
        queue::{GroupPhase, PodGroupStatus, QueueState, QueueStatus, ROOT, Verdict},
    },
};

pub fn write_phases(session: &mut Session) {
    for id in std::mem::take(&mut session.cache.rephase) {
        let group = &session.cache.groups[id];
        let Some(object) = session.world.get::<PodGroup>(group.uid()) else { continue };
        let phase = phase(group);
        if phase != object.status.phase {
            let mut status = PodGroupStatus { phase, ..object.status.clone() };
            if phase == GroupPhase::Running {
                (status.scheduled, status.verdict) = (Some(session.now), None);
            }
            session.effects.push(Effect::status(object, status));
        }
    }
}

fn phase(group: &Group) -> GroupPhase {
    let (bound, finished) = (group.count(|role| role.bound), group.count(|role| role.finished));
    let scheduled = bound + finished + group.count(|role| role.releasing);
    let stuck = group.obstacle.is_some() || !group.needs.is_empty();
    if bound > 0 && stuck && !group.is_whole() {
        GroupPhase::Unknown
    } else if scheduled >= group.min_member().max(1) {
        let idle = scheduled == finished && group.count(Role::unplaced) == 0;
        if idle { GroupPhase::Completed } else { GroupPhase::Running }
    } else if group.admitted {
        GroupPhase::Inqueue
    } else {
        GroupPhase::Pending
    }
}

/// What is written about a waiting group. Those of one bucket share it.
#[derive(Clone)]
struct Account {
    verdict: Verdict,
    fit_error: Name,
}

pub fn write_trailing(session: &mut Session) {
    let mut groups = std::mem::take(&mut session.cache.restate);
    groups.extend(session.cache.waiting.iter().chain(&session.cache.claiming));
    let mut by_bucket = FxHashMap::<(QueueId, usize), Option<Account>>::default();
    for id in groups {
        let group = &session.cache.groups[id];
        let typical = group.batches.is_empty() && session.reservation.holder() != Some(id);
        let account = match group.queue.zip(group.places.first()).filter(|_| typical) {
            Some((queue, &(bucket, _))) => {
                by_bucket.entry((queue, bucket)).or_insert_with(|| account(session, id)).clone()
            }
            None => account(session, id),
        };
        write_group(session, id, account);
    }
    if session.cache.duties.serves(model::Kind::Queue) {
        write_queues(session);
    }
}

fn account(session: &mut Session, id: GroupId) -> Option<Account> {
    let Obstacle { reason, message, shortfall } = verdict::judge(session, id)?.obstacle;
    let (cache, group) = (&*session.cache, &session.cache.groups[id]);
    let role = group.needs.first().and_then(|need| need.first()).filter(|_| group.admitted);
    let fit_error = role.map_or_else(
        || message.clone(),
        |&(role, _)| format!("{} {message}", misfit::fit_error(cache, id, role)).into(),
    );
    let holding = session.reservation.holder() == Some(id);
    let room = if holding { session.reservation.room(cache) } else { Vec::new() };
    let held =
        room.iter().map(|(node, room)| (cache.nodes[*node].name().clone(), cache.dims.resources(room))).collect();
    Some(Account {
        verdict: Verdict {
            reason,
            message,
            shortfall: cache.dims.resources(&shortfall),
            holding,
            held,
            since: session.now,
        },
        fit_error,
    })
}

fn write_group(session: &mut Session, id: GroupId, account: Option<Account>) {
    let Session { world, cache, now, effects, .. } = session;
    let group = &cache.groups[id];
    let (Some(definition), Some(object)) = (&group.definition, world.get::<PodGroup>(group.uid())) else { return };
    let old = &object.status;
    let mut verdict = account.as_ref().map(|account| account.verdict.clone());
    match (&mut verdict, &old.verdict) {
        (Some(new), Some(old)) if new.reason == old.reason => new.since = old.since,
        (Some(new), _) => effects.push(Effect::Record(Event::warning(
            definition.workload,
            *now,
            "Unschedulable",
            new.message.as_str(),
        ))),
        (None, _) => {}
    }
    if let Some(account) = &account {
        let renewed = old.verdict.as_ref().is_none_or(|old| old.reason != account.verdict.reason);
        write_pods(world, group, &account.fit_error, renewed, *now, effects);
    }
    let (succeeded, failed) = (group.count(|role| role.finished - role.failed), group.count(|role| role.failed));
    let status = PodGroupStatus { running: group.count(|role| role.bound), succeeded, failed, verdict, ..old.clone() };
    if status != *old {
        effects.push(Effect::status(object, status));
    }
}

/// Marks the waiting pods as unschedulable. A pod is marked again only for a new reason, not for
/// each change in the figures.
fn write_pods(world: &World, group: &Group, fit_error: &Name, renewed: bool, now: Time, effects: &mut Vec<Effect>) {
    let waiting = group.roles.iter().flat_map(|role| role.waiting.keys()).filter_map(|&(_, pod)| world.get::<Pod>(pod));
    for pod in waiting.filter(|pod| pod.status.unschedulable.as_ref().is_none_or(|old| renewed && old != fit_error)) {
        effects.push(Effect::status(pod, PodStatus { unschedulable: Some(fit_error.clone()), ..pod.status.clone() }));
        effects.push(Effect::Record(Event::warning(pod.uid(), now, "FailedScheduling", fit_error.as_str())));
    }
}

fn write_queues(session: &mut Session) {
    let cache: &Cache = session.cache;
    let mut statuses = vec![QueueStatus::default(); cache.queues.len()];
    let mut allocated = vec![Vector::default(); cache.queues.len()];
    let mut unfinished = vec![false; cache.queues.len()];
    let root = cache.queues.find(ROOT);
    for (_, group) in &cache.groups {
        let Some(queue) = group.queue else { continue };
        let mut used = Vector::default();
        for task in group
            .tasks
            .iter()
            .map(|&task| &cache.tasks[task])
            .filter(|task| !matches!(task.state, TaskState::Claimed { .. }))
        {
            used.add(&cache.shapes[task.shape].request, 1);
        }
        let (phase, status) = (phase(group), &mut statuses[queue]);
        if group.definition.is_some() {
            *match phase {
                GroupPhase::Pending => &mut status.pending,
                GroupPhase::Inqueue => &mut status.inqueue,
                GroupPhase::Running => &mut status.running,
                GroupPhase::Unknown => &mut status.unknown,
                GroupPhase::Completed => &mut status.completed,
            } += 1;
        }
        let refused = group.obstacle.as_ref().is_some_and(|obstacle| obstacle.reason == model::Reason::QueueClosed);
        for &id in cache.queues[queue].lineage.iter().chain(root.iter().filter(|&&root| root != queue)) {
            allocated[id].add(&used, 1);
            unfinished[id] |= phase != GroupPhase::Completed && !refused;
        }
    }
    for (id, (queue, counts)) in cache.queues.iter().zip(statuses).enumerate() {
        let Some(object) = session.world.get::<model::Queue>(queue.object.uid()) else { continue };
        let deserved: Vector =
            queue.deserved.iter().map(|deserved| deserved.map_or(0, |amount| amount.round() as i64)).collect();
        let status = QueueStatus {
            state: match object.status.state {
                QueueState::Open => QueueState::Open,
                _ if unfinished[id] => QueueState::Closing,
                _ => QueueState::Closed,
            },
            closed_at: object.status.closed_at,
            allocated: cache.dims.resources(&allocated[id]),
            deserved: cache.dims.resources(&deserved),
            ..counts
        };
        if status != object.status {
            session.effects.push(Effect::status(object, status));
        }
    }
}

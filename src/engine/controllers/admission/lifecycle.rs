//! The moves of a Workload's status: reserved, admitted, evicted, released and finished.
//!
//! Eviction has two steps. The first only marks the Workload. Its quota stays counted until its job
//! has stopped its pods and calls [`release`].

use smol_str::ToSmolStr;

use crate::engine::Effect;
use crate::model::{
    Name, Span, State, Time, Workload,
    kueue::{
        ADMITTED, BY_DEACTIVATION, Check, EVICTED, FINISHED, PODS_READY, PREEMPTED, QUOTA_RESERVED, REQUEUED,
        Reclaimable, WorkloadStatus,
    },
};

const NO_QUOTA: &str = "it holds no quota";

/// Gives the quota back. The caller knows that none of the job's pods is alive. The Workload queues
/// again unless it is deactivated. None if it holds no quota.
pub fn release(workload: &Workload, now: Time) -> Option<Effect> {
    workload.reservation()?;
    let mut status = workload.status.clone();
    vacate(workload, &mut status, now);
    Some(Effect::status(workload, status))
}

pub(super) fn vacate(workload: &Workload, status: &mut WorkloadStatus, now: Time) {
    let spent = time_admitted(workload, now).as_seconds().ceil() as u32;
    // One that ran out of time gets all of it again when it is resumed.
    let is_spent = workload.spec.maximum_execution_time_seconds.is_some_and(|limit| spent >= limit);
    status.accumulated_past_execution_time_seconds = if is_spent && !workload.spec.active { 0 } else { spent };
    status.admission = None;
    for check in &mut status.admission_checks {
        let (name, retry_count) = (check.name.clone(), check.retry_count);
        *check = Check { name, retry_count, last_transition_time: now, ..Check::default() };
    }
    let conditions = &mut status.conditions;
    let (cause, message) = match conditions.holding(EVICTED) {
        Some(evicted) => (evicted.reason.clone(), evicted.message.clone()),
        None if workload.spec.active => (Name::new_static("Released"), Name::new_static("it gave its quota back")),
        None => (Name::new_static(BY_DEACTIVATION), Name::new_static("it is deactivated")),
    };
    conditions.set(QUOTA_RESERVED, false, "Pending", message.clone(), now);
    conditions.revoke(ADMITTED, "NoReservation", NO_QUOTA, now);
    conditions.revoke(PODS_READY, "WaitForStart", NO_QUOTA, now);
    let at_once = workload.spec.active && [PREEMPTED, "Released"].contains(&cause.as_str());
    conditions.set(REQUEUED, at_once, cause, message, now);
}

/// How long it has been admitted, over all its admissions.
pub(super) fn time_admitted(workload: &Workload, now: Time) -> Span {
    let earlier = Span::seconds(workload.status.accumulated_past_execution_time_seconds.into());
    let since = workload.status.conditions.holding(ADMITTED).map_or(now, |admitted| admitted.last_transition_time);
    now + earlier - since
}

/// Ends a Workload with its job, which frees its quota. None if it has already ended.
pub fn finish(workload: &Workload, outcome: State, message: impl Into<Name>, now: Time) -> Option<Effect> {
    (!workload.status.conditions.holds(FINISHED)).then(|| {
        let mut status = workload.status.clone();
        status.conditions.set(FINISHED, true, outcome.to_smolstr(), message.into(), now);
        Effect::status(workload, status)
    })
}

/// Notes that all the job's pods have started, which ends the timeout for that. None if that is known.
pub fn pods_ready(workload: &Workload, now: Time) -> Option<Effect> {
    (workload.is_admitted() && !workload.status.conditions.holds(PODS_READY)).then(|| {
        let mut status = workload.status.clone();
        status.conditions.set(PODS_READY, true, "Started", Name::new_static("all pods have started"), now);
        Effect::status(workload, status)
    })
}

/// Frees the quota of this many pods of a set, which will not run again. The count never falls.
pub fn reclaim(workload: &Workload, pod_set: &str, count: u32) -> Option<Effect> {
    let known = workload.status.reclaimable_pods.iter().find(|spare| spare.name == pod_set);
    (count > known.map_or(0, |spare| spare.count)).then(|| {
        let mut status = workload.status.clone();
        status.reclaimable_pods.retain(|spare| spare.name != pod_set);
        status.reclaimable_pods.push(Reclaimable { name: pod_set.into(), count });
        Effect::status(workload, status)
    })
}

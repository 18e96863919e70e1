//! Starts the runs of a CronJob or a scheduled Flow, and trims their history.
//!
//! A run is named for the minute at which it was due, and that time is stored with its creation.
//! So a restart, or a clock that goes back, starts nothing twice.

use std::sync::Arc;

use crate::engine::Effect;
use crate::model::flow::{FlowSpec, FlowStatus};
use crate::model::job::{REPLACES, after_annotation};
use crate::model::schedule::{ConcurrencyPolicy, SCHEDULED_FOR, Schedule, ScheduleStatus, Timetable};
use crate::model::validate::SUBMIT_AT;
use crate::model::{Event, Flow, Job, Meta, Object, Span, State, Time, World};

/// Does what is due for a schedule, and says when to look again. Any other object is left alone.
pub fn reconcile(world: &World, object: &Object, now: Time, effects: &mut Vec<Effect>) -> Option<Time> {
    let (schedule, old) = object.schedule().filter(|_| object.meta().deleting.is_none())?;
    let runs: Vec<&Object> =
        world.children(object.uid()).filter(|run| matches!(run, Object::Job(_) | Object::Flow(_))).collect();
    let mut status = ScheduleStatus { next_schedule_time: None, ..old.clone() };
    let succeeded = runs.iter().filter(|run| run.outcome() == Some(State::Succeeded));
    status.last_successful_time = succeeded.filter_map(|run| finished(run)).chain(old.last_successful_time).max();
    trim_history(&schedule, &runs, effects);

    let is_on = !schedule.suspend && object.outcome().is_none();
    if let Some(timetable) = Timetable::new(&schedule, object.meta().created).ok().filter(|_| is_on) {
        let since = old.last_schedule_time.unwrap_or(object.meta().created);
        if let Some(due) = timetable.latest(since, now)
            && start(world, object, &schedule, &runs, (due, now), effects)
        {
            status.last_schedule_time = Some(due);
        }
        status.next_schedule_time = timetable.next(now.max(since));
    }
    let wake = status.next_schedule_time;
    if status != *old {
        effects.extend(match object {
            Object::CronJob(cron) => Some(Effect::status(cron, status)),
            Object::Flow(flow) => Some(Effect::status(flow, FlowStatus { schedule: status, ..flow.status.clone() })),
            _ => None,
        });
    }
    wake
}

/// Starts the run that was `due`, or gives it up. False if it must wait for an earlier run to end.
fn start(
    world: &World,
    object: &Object,
    schedule: &Schedule,
    runs: &[&Object],
    (due, now): (Time, Time),
    effects: &mut Vec<Effect>,
) -> bool {
    let missed = |why: &str| {
        Effect::Record(Event::warning(
            object.uid(),
            now,
            "MissSchedule",
            format!("the run due at {due} was left out: {why}"),
        ))
    };
    // The deadline counts whole seconds, so that one of 0 is not missed by the time it takes to wake.
    if schedule.starting_deadline_seconds.is_some_and(|seconds| now - due >= Span::seconds(i64::from(seconds) + 1)) {
        effects.push(missed("its starting deadline has passed"));
        return true;
    }
    let active: Vec<_> = runs.iter().filter(|run| run.outcome().is_none()).collect();
    if schedule.concurrency_policy == ConcurrencyPolicy::Forbid && !active.is_empty() {
        return false;
    }
    let Some(mut run) = new_run(object, due) else { return true };
    if world.named(run.kind(), &run.meta().namespace, &run.meta().name).is_some() {
        effects.push(missed(&format!("the name {} is taken", run.reference())));
        return true;
    }
    if schedule.concurrency_policy == ConcurrencyPolicy::Replace && !active.is_empty() {
        run.meta_mut().annotations.set(REPLACES, after_annotation(active.iter().map(|old| old.uid())));
        for old in active {
            effects.push(Effect::Terminate(old.uid()));
            effects.push(Effect::Record(Event::normal(
                object.uid(),
                now,
                "SuccessfulDelete",
                format!("replaced {}", old.reference()),
            )));
        }
    }
    effects.push(Effect::Record(Event::normal(
        object.uid(),
        now,
        "SuccessfulCreate",
        format!("created {}", run.reference()),
    )));
    effects.push(Effect::Create(run));
    true
}

fn new_run(object: &Object, due: Time) -> Option<Object> {
    let own = object.meta();
    let mut meta = Meta::named(own.namespace.clone(), own.child_name(due.0.div_euclid(Span::seconds(60).0)));
    (meta.labels, meta.annotations) = (own.labels.clone(), own.annotations.clone());
    for only_its_own in [SUBMIT_AT, REPLACES] {
        meta.annotations.unset(only_its_own);
    }
    meta.annotations.set(SCHEDULED_FOR, due.to_string());
    match object {
        Object::CronJob(cron) => {
            let template = &cron.spec.job_template;
            meta.labels = template.metadata.labels.clone();
            for (key, value) in template.metadata.annotations.iter() {
                meta.annotations.set(key.clone(), value.clone());
            }
            Some(Job::new(Meta { owner: Some(cron.as_owner()), ..meta }, Arc::clone(&template.spec)).into())
        }
        Object::Flow(flow) => {
            let spec = FlowSpec { schedule: None, ..FlowSpec::clone(&flow.spec) };
            Some(Flow::new(Meta { owner: Some(flow.as_owner()), ..meta }, spec).into())
        }
        _ => None,
    }
}

fn finished(run: &Object) -> Option<Time> {
    match run {
        Object::Job(job) => job.status.finished,
        _ => run.flow_status()?.finished,
    }
}

/// Deletes the oldest finished runs past the limits. A cancelled run counts as failed.
fn trim_history(schedule: &Schedule, runs: &[&Object], effects: &mut Vec<Effect>) {
    let limits = [
        (true, schedule.successful_jobs_history_limit.unwrap_or(3)),
        (false, schedule.failed_jobs_history_limit.unwrap_or(1)),
    ];
    let mut runs = runs.to_vec();
    runs.sort_by_key(|run| run.meta().created);
    for (succeeded, limit) in limits {
        let newest_first = runs.iter().rev().filter(|run| run.meta().deleting.is_none());
        let alike =
            newest_first.filter(|run| run.outcome().is_some_and(|state| (state == State::Succeeded) == succeeded));
        effects.extend(alike.skip(limit as usize).map(|run| Effect::Terminate(run.uid())));
    }
}

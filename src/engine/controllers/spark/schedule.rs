//! Starts the runs of a ScheduledSparkApplication, and trims their history.
//!
//! A run is named for the time at which it was due, so a restart or a lost write starts nothing twice.

use crate::engine::{Effect, controllers::Pass};
use crate::model::{
    Event, Kind, Meta, Name, ScheduledSparkApp, SparkApp, State, Time,
    job::REPLACES,
    schedule::{ConcurrencyPolicy, Timetable},
    spark::{App, SCHEDULED_APP_NAME, ScheduledStatus},
    validate::SUBMIT_AT,
};

pub fn reconcile(pass: &mut Pass<'_>, schedule: &ScheduledSparkApp) {
    let mut status = schedule.status.clone();
    let mut runs: Vec<&SparkApp> = pass.world.owned(schedule.uid()).collect();
    runs.retain(|run| run.meta.deleting.is_none());
    runs.sort_by_key(|run| std::cmp::Reverse(&run.meta.name));
    let mut has_started = false;
    match schedule.spec.timetable(schedule.meta.created) {
        Ok(timetable) => {
            (status.schedule_state, status.reason) = (Name::new_static("Scheduled"), Name::default());
            has_started = keep_time(pass, schedule, &timetable, &runs, &mut status);
        }
        Err(error) => {
            status.schedule_state = Name::new_static("FailedValidation");
            (status.reason, status.next_run) = (format!("{}; {}", error.message, error.help).into(), None);
        }
    }
    let spec = &schedule.spec;
    for (succeeded, limit, names) in [
        (true, spec.successful_run_history_limit, &mut status.past_successful_run_names),
        (false, spec.failed_run_history_limit, &mut status.past_failed_run_names),
    ] {
        let ended_so = |run: &&&SparkApp| {
            App::Kubeflow(run).outcome().is_some_and(|outcome| (outcome == State::Succeeded) == succeeded)
        };
        let mut past = runs.iter().filter(ended_so);
        *names = past.by_ref().take(limit.unwrap_or(1) as usize).map(|run| run.meta.name.clone()).collect();
        pass.effects.extend(past.filter(|_| has_started).map(|run| Effect::Terminate(run.uid())));
    }
    if status != schedule.status {
        pass.effects.push(Effect::status(schedule, status));
    }
}

/// Deals with the run that is due, and says whether one started. Missed times come to one run.
fn keep_time(
    pass: &mut Pass<'_>,
    schedule: &ScheduledSparkApp,
    timetable: &Timetable,
    runs: &[&SparkApp],
    status: &mut ScheduledStatus,
) -> bool {
    let now = pass.now;
    // A time that the timetable does not have is from before an edit.
    let due = status.next_run.filter(|&time| time <= now && timetable.next(Time(time.0 - 1)) == Some(time));
    if schedule.spec.suspend {
        status.next_run = due.or_else(|| timetable.next(now));
        return false;
    }
    status.next_run = timetable.next(now);
    if let Some(next) = status.next_run {
        pass.agenda.wake_at(Kind::ScheduledSparkApp, schedule.uid(), next);
    }
    let Some(due) = due else { return false };
    let mut run = new_run(schedule, due);
    let active =
        runs.iter().find(|old| old.meta.name != run.meta.name).filter(|old| App::Kubeflow(old).outcome().is_none());
    match (schedule.spec.concurrency_policy, active) {
        (Some(ConcurrencyPolicy::Forbid), Some(old)) => {
            let message = format!("the run due at {due} was left out: sparkapp/{} has not ended", old.meta.name);
            pass.effects.push(Effect::Record(Event::warning(schedule.uid(), now, "MissSchedule", message)));
            return false;
        }
        (Some(ConcurrencyPolicy::Replace), Some(old)) => {
            run.meta.annotations.set(REPLACES, old.uid().to_string());
            pass.effects.push(Effect::Terminate(old.uid()));
        }
        _ => {}
    }
    (status.last_run, status.last_run_name) = (Some(now), run.meta.name.clone());
    if runs.iter().all(|old| old.meta.name != run.meta.name) {
        pass.effects.push(Effect::Create(run.into()));
    }
    true
}

fn new_run(schedule: &ScheduledSparkApp, due: Time) -> SparkApp {
    let own = &schedule.meta;
    let name = own.child_name(format_args!("{:019}", i128::from(due.0) * 1000));
    let (labels, annotations) = (own.labels.clone(), own.annotations.clone());
    let mut meta =
        Meta { owner: Some(schedule.as_owner()), labels, annotations, ..Meta::named(own.namespace.clone(), name) };
    meta.labels.set(SCHEDULED_APP_NAME, own.base_name());
    for only_its_own in [SUBMIT_AT, REPLACES, "kubectl.kubernetes.io/last-applied-configuration"] {
        meta.annotations.unset(only_its_own);
    }
    SparkApp::new(meta, schedule.spec.template.clone())
}

//! A run of a Databricks workspace as people read it: its row, its facts and the graph of its tasks.

use serde_json::{Value, json};

use super::{Graph, GraphStep, Parts, Standing, text};
use crate::databricks::{Progress, Run, Task};
use crate::model::{State, Time, Uid};

pub fn reference(run: &Run) -> String {
    format!("run/{}", run.id)
}

/// Its name or, if it has none, its reference.
pub fn name(run: &Run) -> String {
    if run.name.is_empty() { reference(run) } else { run.name.clone() }
}

/// Stands for the run where lists and graphs need a uid.
pub fn uid(run: &Run) -> Uid {
    Uid::from_number(run.id.unsigned_abs().into())
}

pub fn trigger(run: &Run) -> String {
    match run.trigger.as_str() {
        "PERIODIC" => "schedule".into(),
        other => other.to_lowercase().replace('_', " "),
    }
}

pub fn duration(progress: &Progress, now: Time) -> String {
    progress.duration(now).map(text::short_duration).unwrap_or_default()
}

/// Why it waits or did not succeed, or nothing.
pub fn cause(progress: &Progress) -> String {
    match progress.state {
        State::Succeeded if progress.word == "SUCCESS" => String::new(),
        State::Failed | State::Skipped | State::Succeeded if progress.message.is_empty() => {
            progress.word.to_lowercase().replace('_', " ")
        }
        _ => progress.message.clone(),
    }
}

/// Whether a repair of the failed tasks would run it again.
pub fn needs_repair(task: &Task) -> bool {
    matches!(task.progress.state, State::Failed | State::Cancelled) || task.progress.word.starts_with("UPSTREAM_")
}

fn attempt(task: &Task) -> u32 {
    u32::try_from(task.attempt).unwrap_or(0).saturating_add(1)
}

/// The fields of a [`super::Row`] that a run has, and its own.
pub fn row(run: &Run) -> Value {
    let step = |task: &Task| json!({"name": task.key, "state": task.progress.state, "attempt": attempt(task), "ref": format!("run/{}", task.run_id)});
    let Progress { state, word, started, ended, .. } = &run.progress;
    json!({
        "ref": reference(run), "namespace": null, "uid": run.id.to_string(), "queue": null,
        "owner": Some(&run.creator).filter(|creator| !creator.is_empty()), "parent": null,
        "state": state, "reason": null, "message": cause(&run.progress), "attempt": run.repairs.len() + 1,
        "exitCode": null, "submitted": started, "started": started, "finished": ended,
        "steps": Vec::from_iter(run.tasks.iter().map(step)),
        "name": run.name, "phase": word, "trigger": run.trigger, "jobId": run.job_id, "url": run.url,
    })
}

pub fn facts(run: &Run, now: Time) -> Vec<(&'static str, String)> {
    let given = run.parameters.values().filter_map(Value::as_object).flatten();
    let given = given.map(|(name, value)| format!("{name}={}", value.as_str().unwrap_or_default()));
    let mut facts = vec![
        ("Name", run.name.clone()),
        ("State", format!("{} ({})", run.progress.state, run.progress.word)),
        ("Cause", cause(&run.progress)),
        ("Job", run.job_id.map(|job| job.to_string()).unwrap_or_default()),
        ("Owner", run.creator.clone()),
        ("Trigger", trigger(run)),
        ("Started", run.progress.started.map(|at| at.to_string()).unwrap_or_default()),
        ("Time", duration(&run.progress, now)),
        ("Repairs", if run.repairs.is_empty() { String::new() } else { run.repairs.len().to_string() }),
        ("Given", Vec::from_iter(given).join(", ")),
        ("URL", run.url.clone()),
    ];
    facts.retain(|(_, value)| !value.is_empty());
    facts
}

pub fn graph(run: &Run) -> Graph {
    let step = |task: &Task| GraphStep {
        name: text::plain(&task.key).as_ref().into(),
        group: task.key.as_str().into(),
        after: task.depends_on.iter().filter_map(|key| run.tasks.iter().position(|other| other.key == *key)).collect(),
        when: Default::default(),
        uid: None,
        job: None,
        job_reference: None,
        standing: Standing {
            state: task.progress.state,
            attempt: attempt(task),
            started: task.progress.started,
            finished: task.progress.ended.or(task.progress.started.filter(|_| task.progress.state.is_finished())),
            ..Standing::default()
        },
        note: cause(&task.progress),
        history: Vec::new(),
    };
    let done = run.tasks.iter().filter(|task| task.progress.state == State::Succeeded).count();
    Graph {
        uid: uid(run),
        reference: reference(run),
        name: name(run).into(),
        parts: Parts { done: done as u32, total: run.tasks.len() as u32 },
        steps: run.tasks.iter().map(step).collect(),
    }
}

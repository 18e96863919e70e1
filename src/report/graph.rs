//! A flow's steps and edges, each step with its state. Steps that have not started are there too.

use std::sync::Arc;

use smol_str::format_smolstr;

use super::{Parts, Standing, note, standing, standing::of_step, text};
use crate::model::{
    Kind, Name, Object, Reason, State, Step, Uid, World,
    dag::Dag,
    flow::{PhaseSpan, When},
};

#[derive(Clone, Debug, PartialEq)]
pub struct Graph {
    pub uid: Uid,
    pub reference: String,
    pub name: Name,
    pub parts: Parts,
    /// In the order of the manifest. A step with `each` is here once for each item.
    pub steps: Vec<GraphStep>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct GraphStep {
    /// `STEP`, or `STEP-INDEX` for an item.
    pub name: Name,
    /// The name of the step as it is written, which its items share.
    pub group: Name,
    /// The positions of the steps that it depends on.
    pub after: Arc<[usize]>,
    pub when: When,
    /// Its record. It has none while it waits for its dependencies.
    pub uid: Option<Uid>,
    /// Its job, while that exists.
    pub job: Option<Uid>,
    /// The reference of its job, once it has had one.
    pub job_reference: Option<String>,
    pub standing: Standing,
    /// One short, plain line: the cause of a wait or a failure, or nothing.
    pub note: String,
    /// The phases that its job has been through.
    pub history: Vec<PhaseSpan>,
}

/// The graph of a flow, or of the flow that a step, job or pod belongs to.
pub fn graph(world: &World, uid: Uid) -> Option<Graph> {
    let mut chain = std::iter::successors(world.object(uid), |object| world.object(object.meta().owner_uid()?));
    let flow = chain.find(|object| object.flow_status().is_some())?;
    let dag = Dag::of(flow)?.ok()?;
    let records = dag.records(world, flow.uid());
    let state = |unit: usize| records[unit].map_or(State::Waiting, |record| record.status.state);
    let is_done: Vec<bool> =
        dag.steps.iter().map(|step| step.units.clone().all(|unit| state(unit).is_finished())).collect();
    let whole = standing(world, flow);
    let mut steps = Vec::with_capacity(dag.units.len());
    for (position, step) in dag.steps.iter().enumerate() {
        let is_remote = matches!(flow, Object::Flow(flow) if flow.spec.steps[position].databricks.is_some());
        let kind = if is_remote { Kind::Run } else { Kind::Job };
        let after: Arc<[usize]> = step.after.iter().flat_map(|&before| dag.steps[before].units.clone()).collect();
        let awaited: Vec<&Name> =
            step.after.iter().filter(|&&before| !is_done[before]).map(|&before| &dag.steps[before].name).collect();
        let unstarted = not_started(flow, &whole, &awaited);
        for unit in step.units.clone() {
            let record: Option<&Step> = records[unit];
            let standing = match record.map(|record| of_step(world, record)) {
                // A step that a retry has reset has a record, and waits as one that has none.
                Some(own) if own.state == State::Waiting && own.message.is_empty() => {
                    Standing { attempt: own.attempt, ..unstarted.clone() }
                }
                own => own.unwrap_or_else(|| unstarted.clone()),
            };
            let job = record.and_then(|record| record.status.job);
            steps.push(GraphStep {
                name: dag.units[unit].name.clone(),
                group: step.name.clone(),
                after: after.clone(),
                when: step.when,
                uid: record.map(Step::uid),
                job: job.filter(|uid| world.object(*uid).is_some()),
                job_reference: job.map(|_| format!("{kind}/{}", dag.job_name(flow.meta(), unit))),
                note: match record.and_then(|record| world.object(record.uid())) {
                    Some(record) => note::note(world, record, &standing),
                    None => note::short(&standing),
                },
                standing,
                history: record.map(|record| record.status.history.clone()).unwrap_or_default(),
            });
        }
    }
    let done = (0..steps.len()).filter(|&unit| state(unit) == State::Succeeded).count() as u32;
    let parts = Parts { done, total: steps.len() as u32 };
    Some(Graph { uid: flow.uid(), reference: flow.reference(), name: flow.meta().name.clone(), parts, steps })
}

fn not_started(flow: &Object, whole: &Standing, awaited: &[&Name]) -> Standing {
    let waiting = Standing { since: flow.meta().created, ..Standing::default() };
    let (state, reason, message) = match whole.state {
        State::Cancelled => (State::Cancelled, None, Name::default()),
        state if state.is_finished() => (State::Skipped, None, Name::default()),
        _ if !awaited.is_empty() => {
            (State::Waiting, Some(Reason::Dependency), format_smolstr!("after {}", text::some_of(awaited, 3)))
        }
        State::Running | State::Queued if whole.started.is_some() => {
            (State::Waiting, Some(Reason::Dependency), Name::new_static("waits for its turn"))
        }
        _ => (State::Waiting, None, Name::default()),
    };
    Standing { state, reason, message, finished: whole.finished, ..waiting }
}

//! Turns one unit of a Flow or a JobFlow into its Volcano job, its Spark application or its Run.

use std::{collections::BTreeMap, sync::Arc};

use smol_str::{ToSmolStr, format_smolstr};

use super::progress::Outputs;
use crate::model::{
    self, Job, JobTemplate, Labels, Meta, Name, Object, Owner, SparkApp, World,
    dag::Dag,
    flow::{
        CREATED_BY_FLOW, CREATED_BY_TEMPLATE, CommandJob, FlowSpec, FlowStep, JobFlowStep, Run, STEP, command_job,
        literal_variable, patched,
    },
    job::{JobSpec, RETRIES, TIMEOUT},
    meta::OWNER,
    pod::PREEMPTABLE,
    spark::kubeflow::Restart,
    validate::{DURATION, EXIT_CODE, MAX_PODS},
};

/// The annotations that a job takes from its flow and then from its template.
const INHERITED: [&str; 6] =
    [OWNER, DURATION, EXIT_CODE, PREEMPTABLE, "volcano.sh/sla-waiting-time", "sla-waiting-time"];

/// Why a unit has no job.
pub enum Obstacle {
    MissingTemplate(Name),
    Invalid(String),
}

pub fn owner_of(flow: &Object) -> Owner {
    Owner { kind: flow.kind(), name: flow.meta().name.clone(), uid: flow.uid() }
}

pub fn job_of(world: &World, flow: &Object, dag: &Dag, unit: usize, inputs: &Outputs) -> Result<Job, Obstacle> {
    let mut draft = Draft::new(world, flow, dag, unit);
    let unit = &dag.units[unit];
    let spec = match flow {
        Object::Flow(flow) => draft.flow_step(&flow.spec, &flow.spec.steps[unit.step], unit.item, inputs)?,
        Object::JobFlow(flow) => draft.job_flow_step(&flow.spec.flows[unit.step], outputs(inputs).collect())?,
        _ => return Err(Obstacle::Invalid(format!("{} has no steps", flow.reference()))),
    };
    draft.mark(CREATED_BY_FLOW, flow.meta().base_name());
    draft.meta.annotations.set(Name::new_static(STEP), unit.name.clone());
    Ok(Job::new(draft.meta, spec))
}

/// The Run of a unit whose step has `databricks`. `$(NAME)` in a parameter is one of the step's variables.
pub fn run_of(world: &World, flow: &Object, dag: &Dag, unit: usize, inputs: &Outputs) -> Option<model::Run> {
    let Object::Flow(written) = flow else { return None };
    let step = &written.spec.steps[dag.units[unit].step];
    let mut spec = step.databricks.as_deref()?.clone();
    let variables = variables(&written.spec, step, dag.units[unit].item, inputs);
    spec.parameters_mut().for_each(|value| *value = expand(value, &variables));
    if let Some(timeout) = step.timeout {
        spec.timeout_seconds = timeout.as_seconds().ceil() as u32;
    }
    let mut draft = Draft::new(world, flow, dag, unit);
    draft.annotate(&step.annotations);
    if step.retries > 0 {
        draft.meta.annotations.set(RETRIES, step.retries.to_smolstr());
    }
    draft.meta.annotations.set(Name::new_static(STEP), dag.units[unit].name.clone());
    Some(model::Run::new(draft.meta, spec))
}

/// The application of a unit whose step has `spark`. The driver and the executors get the step's variables.
pub fn application_of(world: &World, flow: &Object, dag: &Dag, unit: usize, inputs: &Outputs) -> Option<SparkApp> {
    let Object::Flow(written) = flow else { return None };
    let step = &written.spec.steps[dag.units[unit].step];
    let mut spec = step.spark.as_deref()?.clone();
    let variables = variables(&written.spec, step, dag.units[unit].item, inputs);
    for env in [&mut spec.driver.env, &mut spec.executor.env] {
        env.retain(|own| !variables.contains_key(own.name.as_str()));
        env.splice(..0, variables.iter().map(|(name, value)| literal_variable(name, value)));
    }
    let options = &spec.batch_scheduler_options;
    let first = |choices: [&Name; 3]| choices.into_iter().find(|name| !name.is_empty()).cloned();
    let queue = first([&step.queue, &options.queue, &written.spec.queue]);
    let priority = first([&step.priority, &options.priority_class_name, &written.spec.priority]);
    if queue.is_some() || priority.is_some() {
        let options = spec.scheduler_options_mut();
        (options.queue, options.priority_class_name) = (queue.unwrap_or_default(), priority.unwrap_or_default());
    }
    if step.retries > 0 {
        let policy = &mut spec.restart_policy;
        policy.type_ = Some(Restart::OnFailure);
        (policy.on_failure_retries, policy.on_submission_failure_retries) = (Some(step.retries), Some(step.retries));
    }
    let mut draft = Draft::new(world, flow, dag, unit);
    draft.annotate(&step.annotations);
    if let Some(timeout) = step.timeout {
        draft.meta.annotations.set(TIMEOUT, timeout.to_smolstr());
    }
    draft.meta.annotations.set(Name::new_static(STEP), dag.units[unit].name.clone());
    Some(SparkApp::new(draft.meta, spec))
}

/// A name that is no variable stays as it is, and a value is not expanded again.
fn expand(text: &str, variables: &BTreeMap<Name, String>) -> String {
    let mut pieces = text.split("$(");
    let first = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(first, |done, piece| {
        match piece.split_once(')').and_then(|(name, rest)| Some((variables.get(name)?, rest))) {
            Some((value, rest)) => done + value + rest,
            None => done + "$(" + piece,
        }
    })
}

fn outputs(inputs: &Outputs) -> impl Iterator<Item = (Name, String)> {
    inputs.iter().map(|(key, (_, value))| (key.clone(), value.to_string()))
}

/// Of variables with one name, `ITEM` wins, then the step's `env`, then an output, then a parameter.
fn variables(flow: &FlowSpec, step: &FlowStep, item: Option<usize>, inputs: &Outputs) -> BTreeMap<Name, String> {
    let mut env = flow.params.clone();
    env.extend(outputs(inputs).chain(step.env.clone()));
    env.extend(item.zip(step.each.as_ref()).map(|(item, items)| ("ITEM".into(), items[item].clone())));
    env
}

struct Draft<'a> {
    world: &'a World,
    meta: Meta,
}

impl<'a> Draft<'a> {
    fn new(world: &'a World, flow: &Object, dag: &Dag, unit: usize) -> Self {
        let named = Meta::named(flow.meta().namespace.clone(), dag.job_name(flow.meta(), unit));
        let mut draft = Self { world, meta: Meta { owner: Some(owner_of(flow)), ..named } };
        draft.inherit(&flow.meta().annotations);
        draft
    }

    fn job_flow_step(&mut self, step: &JobFlowStep, env: Vec<(Name, String)>) -> Result<Arc<JobSpec>, Obstacle> {
        let mut spec = self.template(&step.name)?;
        if let Some(patch) = step.patch.as_ref().and_then(|patch| patch.job_spec.as_ref()) {
            let bad = |error| Obstacle::Invalid(format!("its patch does not fit jobtemplate/{}: {error}", step.name));
            spec = Arc::new(patched(&spec, patch).map_err(bad)?);
        }
        add_variables(&mut spec, &env);
        runnable(spec)
    }

    fn flow_step(
        &mut self,
        flow: &FlowSpec,
        step: &FlowStep,
        item: Option<usize>,
        inputs: &Outputs,
    ) -> Result<Arc<JobSpec>, Obstacle> {
        let env = variables(flow, step, item, inputs);
        let either = |own: &Name, default: &Name| if own.is_empty() { default.clone() } else { own.clone() };
        let command = CommandJob {
            argv: match &step.run {
                Some(Run::Shell(script)) => vec!["sh".into(), "-c".into(), script.clone()],
                Some(Run::Argv(words)) => words.clone(),
                None => Vec::new(),
            },
            image: step.image.clone(),
            env: env.into_iter().collect(),
            working_dir: step.working_dir.clone(),
            requests: step.resources.clone(),
            replicas: step.replicas,
            queue: either(&step.queue, &flow.queue),
            priority: either(&step.priority, &flow.priority),
            retries: step.retries,
            timeout: step.timeout,
        };
        let spec = if step.run.is_some() {
            let (spec, annotations) = command_job(command);
            self.annotate(&annotations);
            Arc::new(spec)
        } else {
            self.template_with(&step.template, &command)?
        };
        self.annotate(&step.annotations);
        Ok(spec)
    }

    /// A template, with the settings of a step that apply to any job.
    fn template_with(&mut self, name: &Name, step: &CommandJob) -> Result<Arc<JobSpec>, Obstacle> {
        let mut spec = self.template(name)?;
        if !step.queue.is_empty() && step.queue != spec.queue {
            Arc::make_mut(&mut spec).queue = step.queue.clone();
        }
        if !step.priority.is_empty() {
            Arc::make_mut(&mut spec).priority_class_name = step.priority.clone();
        }
        if let Some(timeout) = step.timeout {
            Arc::make_mut(&mut spec).running_estimate = Some(timeout);
            self.meta.annotations.set(TIMEOUT, timeout.to_smolstr());
        }
        if step.retries > 0 {
            self.meta.annotations.set(RETRIES, step.retries.to_smolstr());
        }
        add_variables(&mut spec, &step.env);
        runnable(spec)
    }

    fn template(&mut self, name: &Name) -> Result<Arc<JobSpec>, Obstacle> {
        let template = self.world.find::<JobTemplate>(&self.meta.namespace, name);
        let template = template.ok_or_else(|| Obstacle::MissingTemplate(name.clone()))?;
        self.inherit(&template.meta.annotations);
        self.mark(CREATED_BY_TEMPLATE, name);
        Ok(template.spec.clone())
    }

    fn mark(&mut self, key: &'static str, maker: &str) {
        let value = format_smolstr!("{}.{maker}", self.meta.namespace);
        self.meta.labels.set(Name::new_static(key), value.clone());
        self.meta.annotations.set(Name::new_static(key), value);
    }

    fn inherit(&mut self, annotations: &Labels) {
        for (key, value) in annotations.iter().filter(|(key, _)| INHERITED.contains(&key.as_str())) {
            self.meta.annotations.set(key.clone(), value.clone());
        }
    }

    fn annotate(&mut self, annotations: &Labels) {
        for (key, value) in annotations.iter() {
            self.meta.annotations.set(key.clone(), value.clone());
        }
    }
}

/// Puts variables ahead of each container's own, which may then refer to them, and in place of namesakes.
fn add_variables(spec: &mut Arc<JobSpec>, variables: &[(Name, String)]) {
    if variables.is_empty() {
        return;
    }
    for task in &mut Arc::make_mut(spec).tasks {
        let pod = Arc::make_mut(&mut task.template.spec);
        for container in pod.init_containers.iter_mut().flatten().chain(&mut pod.containers) {
            let own = container.env.take().into_iter().flatten();
            let own = own.filter(|own| variables.iter().all(|(name, _)| *name != own.name));
            container.env =
                Some(variables.iter().map(|(name, value)| literal_variable(name, value)).chain(own).collect());
        }
    }
}

/// A template and its patch are checked apart at submit. Together they must still make a job that can end.
fn runnable(spec: Arc<JobSpec>) -> Result<Arc<JobSpec>, Obstacle> {
    let fault = if spec.replicas() == 0 {
        "its job has no replicas".into()
    } else if u64::from(spec.replicas()) > MAX_PODS {
        format!("its job has more than the limit of {MAX_PODS} pods")
    } else if let Some(task) = spec.tasks.iter().find(|task| task.minimum() > task.replicas) {
        format!("task {} of its job has a minAvailable above its replicas", task.name)
    } else if spec.minimum() > spec.replicas() {
        "its job has a minAvailable above its replicas".into()
    } else if let Some(task) = spec.tasks.iter().find(|task| task.template.spec.containers.is_empty()) {
        format!("task {} of its job has no container", task.name)
    } else {
        return Ok(spec);
    };
    Err(Obstacle::Invalid(fault))
}

//! Short ways to write manifests, act on them, and read what happened.

use batchdeck::{
    engine::controllers::actions::{self, Outcome, Retry},
    model::{Job, Kind, Object, Span, Time, World},
    runtime::simulation::Simulation,
};

pub const NODE: &str =
    "{apiVersion: v1, kind: Node, metadata: {name: n1}, status: {allocatable: {cpu: 8, memory: 8Gi}}}";

/// The annotations of something that runs this many seconds and exits with these codes.
pub fn script(seconds: u32, codes: &str) -> String {
    format!("{{batchdeck.io/duration: {seconds}s, batchdeck.io/exit-code: '{codes}'}}")
}

/// A task of one-CPU pods. `more` is further fields.
pub fn task(name: &str, replicas: u32, seconds: u32, codes: &str, more: &str) -> String {
    let pod = "{containers: [{name: main, image: work, resources: {requests: {cpu: 1}}}], restartPolicy: Never}";
    let template = format!("{{metadata: {{annotations: {}}}, spec: {pod}}}", script(seconds, codes));
    format!("{{name: {name}, replicas: {replicas}, template: {template}, {more}}}")
}

pub fn job(name: &str, more: &str, tasks: &[String]) -> String {
    let spec = format!("{{tasks: [{}], {more}}}", tasks.join(", "));
    format!("{{apiVersion: batch.volcano.sh/v1alpha1, kind: Job, metadata: {{name: {name}}}, spec: {spec}}}")
}

pub fn template(name: &str, more: &str, tasks: &[String]) -> String {
    job(name, more, tasks).replace("batch.volcano.sh", "flow.volcano.sh").replace("kind: Job", "kind: JobTemplate")
}

pub fn step(name: &str, seconds: u32, codes: &str, more: &str) -> String {
    format!("{{name: {name}, run: ./work, annotations: {}, {more}}}", script(seconds, codes))
}

pub fn flow(name: &str, more: &str, steps: &[String]) -> String {
    let spec = format!("{{steps: [{}], {more}}}", steps.join(", "));
    format!("{{apiVersion: batchdeck.io/v1alpha1, kind: Flow, metadata: {{name: {name}}}, spec: {spec}}}")
}

pub fn job_flow(name: &str, spec: &str) -> String {
    format!("{{apiVersion: flow.volcano.sh/v1alpha1, kind: JobFlow, metadata: {{name: {name}}}, spec: {{{spec}}}}}")
}

/// Gives a manifest its annotations.
pub fn annotated(manifest: &str, annotations: &str) -> String {
    manifest.replacen("metadata: {name", &format!("metadata: {{annotations: {{{annotations}}}, name"), 1)
}

pub fn find<'a>(world: &'a World, reference: &str) -> Option<&'a Object> {
    let (kind, name) = reference.split_once('/').unwrap();
    world.named(Kind::from_word(kind).unwrap(), "default", name)
}

/// A simulation on one node of 8 CPUs.
pub struct Scene(pub Simulation);

impl Scene {
    pub fn new(manifests: &[String]) -> Self {
        let text = format!("{NODE}\n---\n{}", manifests.join("\n---\n"));
        let mut scene = Self(Simulation::from_yaml(&text, None).unwrap_or_else(|error| panic!("{error}")));
        scene.at(0);
        scene
    }

    pub fn at(&mut self, second: i64) -> &mut Self {
        self.0.run_until(Span::seconds(second)).unwrap();
        self
    }

    pub fn run(&mut self) -> &mut Self {
        self.0.run().unwrap();
        self
    }

    pub fn add(&mut self, manifest: &str) -> &mut Self {
        self.0.add_yaml(manifest).unwrap();
        self.0.run_until(self.0.now() - Time(0)).unwrap();
        self
    }

    pub fn world(&self) -> &World {
        self.0.world()
    }

    pub fn object(&self, reference: &str) -> &Object {
        find(self.world(), reference).unwrap_or_else(|| panic!("{reference} does not exist"))
    }

    pub fn job(&self, name: &str) -> &Job {
        self.world().find("default", name).unwrap_or_else(|| panic!("vcjob/{name} does not exist"))
    }

    pub fn act(&mut self, action: impl FnOnce(&World, &Object, Time) -> Outcome, reference: &str) -> &mut Self {
        let effects = action(self.world(), self.object(reference), self.0.now()).unwrap();
        self.0.apply(effects).unwrap();
        self
    }

    pub fn refusal(&self, action: impl FnOnce(&World, &Object, Time) -> Outcome, reference: &str) -> String {
        action(self.world(), self.object(reference), self.0.now()).unwrap_err().to_string()
    }

    /// Returns the preview: what reruns, and what stays.
    pub fn retry(&mut self, reference: &str, step: Option<&str>) -> (String, String) {
        let Retry { effects, reruns, stays } =
            actions::retry(self.world(), self.object(reference), step, self.0.now()).unwrap();
        self.0.apply(effects).unwrap();
        (reruns.join(" "), stays.join(" "))
    }

    /// Such as `Succeeded at 30, attempt 2`, or `Waiting (Backoff), attempt 2`.
    pub fn standing(&self, reference: &str) -> String {
        let outcome = self.0.outcome();
        let row = outcome.workloads.iter().rfind(|row| row.reference == reference);
        let row = row.unwrap_or_else(|| panic!("{reference} never existed"));
        let reason = row.reason.map(|reason| format!(" ({reason})")).unwrap_or_default();
        let finished = row.finished.map(|second| format!(" at {second}")).unwrap_or_default();
        format!("{}{reason}{finished}, attempt {}", row.state, row.attempt)
    }

    pub fn message(&self, reference: &str) -> String {
        self.0.outcome().workload(reference).unwrap().message.to_string()
    }

    /// Each run of a pod as `NAME START-END`, by start and name. A step's pod is named by its step.
    pub fn runs(&self) -> String {
        let mut pods = self.0.outcome().pods;
        pods.sort_by(|a, b| a.start.total_cmp(&b.start).then(a.name.cmp(&b.name)));
        let runs = pods.iter().map(|pod| {
            let name = pod.name.split_once('-').map_or(&*pod.name, |(_, rest)| rest).trim_end_matches("-main-0");
            format!("{name} {}-{}", pod.start, pod.end.map(|end| end.to_string()).unwrap_or_default())
        });
        runs.collect::<Vec<_>>().join(", ")
    }
}

pub fn delete(world: &World, object: &Object, _: Time) -> Outcome {
    actions::delete(world, object)
}

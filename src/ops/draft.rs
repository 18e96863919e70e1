//! Manifests made from what exists, to be changed and submitted: a clone, an edit, or a job from a template.

use serde_json::{Value, json};

use super::{Line, OpsError, Result, Submission};
use crate::model::flow::{CREATED_BY_FLOW, CREATED_BY_TEMPLATE, STEP};
use crate::model::job::{AFTER, REPLACES};
use crate::model::meta::OWNER;
use crate::model::{JobTemplate, Kind, Object, World, dag::Dag, pod::GROUP_NAME};
use crate::report::{self, text};

/// Labels and annotations that tell of one run, and not of what is to be run.
const OF_ONE_RUN: [&str; 12] = [
    OWNER,
    AFTER,
    REPLACES,
    STEP,
    CREATED_BY_FLOW,
    CREATED_BY_TEMPLATE,
    GROUP_NAME,
    "kubectl.kubernetes.io/last-applied-configuration",
    "batch.kubernetes.io/controller-uid",
    "batch.kubernetes.io/job-name",
    "controller-uid",
    "job-name",
];

/// A manifest, and the places in it that a form may fill in.
#[derive(Clone, Debug)]
pub struct Draft {
    manifest: Value,
    pub blanks: Vec<Blank>,
}

#[derive(Clone, Debug)]
pub struct Blank {
    pub label: String,
    /// What holds if it is left empty. Never the value of a variable.
    pub unset: String,
    /// JSON pointers to the values that it sets.
    places: Vec<String>,
}

impl Draft {
    /// The object as it was submitted, under its own name.
    pub fn of(world: &World, object: &Object) -> Result<Self> {
        let (reference, meta) = (object.reference(), object.meta());
        match (object.kind(), &meta.owner) {
            (Kind::Secret, _) => return Err(OpsError::Refused("the values of a Secret are never shown".into())),
            (Kind::Step | Kind::Pod | Kind::PodGroup | Kind::Workload, Some(owner)) => {
                return Err(OpsError::Refused(format!(
                    "{reference} is made by {}/{}: use that",
                    owner.kind, owner.name
                )));
            }
            _ => {}
        }
        let whole = report::export(world, object);
        let mut manifest = json!({"apiVersion": whole["apiVersion"], "kind": whole["kind"], "metadata": {}});
        for (key, value) in whole.as_object().into_iter().flatten() {
            // A node's size is in its status.
            if key != "metadata" && (key != "status" || object.kind() == Kind::Node) {
                manifest[key] = value.clone();
            }
        }
        match meta.base_name() {
            "" => manifest["metadata"]["generateName"] = meta.generate_name.as_str().into(),
            name => manifest["metadata"]["name"] = name.into(),
        }
        for key in ["namespace", "labels", "annotations"] {
            if let Some(value) = whole["metadata"].get(key) {
                manifest["metadata"][key] = value.clone();
            }
        }
        for map in ["/metadata/labels", "/metadata/annotations", "/spec/template/metadata/labels"] {
            forget(&mut manifest, map, &OF_ONE_RUN);
        }
        match object.kind() {
            Kind::Pod => forget(&mut manifest, "/spec", &["nodeName", "priority"]),
            Kind::BatchJob => forget(&mut manifest, "/spec", &["selector", "suspend"]),
            Kind::SparkApp | Kind::ApacheSparkApp => forget(&mut manifest, "/spec", &["suspend"]),
            _ => {}
        }
        Ok(Self { manifest, blanks: Vec::new() })
    }

    /// A copy of a workload under a new name.
    pub fn clone_of(world: &World, object: &Object) -> Result<Self> {
        if object.kind().is_configuration() {
            return Err(OpsError::Refused(format!("{} is no workload, and cannot be cloned", object.reference())));
        }
        let meta = object.meta();
        let prefix = if meta.generate_name.is_empty() {
            format!("{}-", meta.base_name())
        } else {
            meta.generate_name.to_string()
        };
        Ok(Self::of(world, object)?.renamed(prefix, object.kind()))
    }

    /// A job from a template. Its parameters are the variables that the template gives a value.
    pub fn from_template(template: &JobTemplate) -> Self {
        let (kind, meta) = (Kind::Job, &template.meta);
        let mut manifest = json!({
            "apiVersion": kind.api_version(), "kind": kind.manifest_kind(),
            "metadata": {"namespace": meta.namespace, "labels": *meta.labels, "annotations": *meta.annotations},
            "spec": template.spec,
        });
        for map in ["/metadata/labels", "/metadata/annotations"] {
            forget(&mut manifest, map, &OF_ONE_RUN);
        }
        let mut draft = Self { manifest, blanks: Vec::new() }.renamed(format!("{}-", meta.name), kind);
        let first = draft.blanks.len();
        for (task, spec) in template.spec.tasks.iter().enumerate() {
            for (container, spec) in spec.template.spec.containers.iter().enumerate() {
                for (at, variable) in spec.env.iter().flatten().enumerate().filter(|(_, it)| it.value_from.is_none()) {
                    let place = format!("/spec/tasks/{task}/template/spec/containers/{container}/env/{at}/value");
                    match draft.blanks[first..].iter_mut().find(|blank| blank.label == variable.name) {
                        Some(blank) => blank.places.push(place),
                        None => draft.offer(&variable.name, "as in the template".into(), place),
                    }
                }
            }
        }
        draft
    }

    fn renamed(mut self, prefix: String, kind: Kind) -> Self {
        forget(&mut self.manifest, "/metadata", &["name"]);
        self.offer("Name", format!("{prefix}*****"), "/metadata/name".into());
        self.manifest["metadata"]["generateName"] = prefix.into();
        let priority = match kind {
            Kind::Job => "/spec/priorityClassName",
            Kind::Flow => "/spec/priority",
            _ => return self,
        };
        for (label, place, unset) in [("Queue", "/spec/queue", "default"), ("Priority", priority, "none")] {
            let now = self.manifest.pointer(place).and_then(Value::as_str).unwrap_or(unset);
            self.offer(label, now.to_owned(), place.into());
        }
        self
    }

    fn offer(&mut self, label: &str, unset: String, place: String) {
        self.blanks.push(Blank { label: label.into(), unset, places: vec![place] });
    }

    /// The manifest with these values in its blanks, in order. An empty one changes nothing.
    pub fn text(&self, values: &[String]) -> Result<String> {
        let mut manifest = self.manifest.clone();
        for (blank, value) in self.blanks.iter().zip(values).filter(|(_, value)| !value.is_empty()) {
            for (parent, key) in blank.places.iter().filter_map(|place| place.rsplit_once('/')) {
                if let Some(Value::Object(parent)) = manifest.pointer_mut(parent) {
                    // Kubernetes expands `$(NAME)` in the value of a variable.
                    parent.insert(key.into(), value.replace('$', "$$").into());
                }
            }
        }
        serde_saphyr::to_string(&manifest).map_err(|error| OpsError::Usage(error.to_string()))
    }
}

/// Removes keys from the map at a pointer, and the map itself if that leaves it empty.
fn forget(manifest: &mut Value, pointer: &str, keys: &[&str]) {
    let Some(Value::Object(map)) = manifest.pointer_mut(pointer) else { return };
    map.retain(|key, _| !keys.contains(&key.as_str()));
    if let (true, Some((parent @ "/metadata", key))) = (map.is_empty(), pointer.rsplit_once('/')) {
        forget(manifest, parent, &[key]);
    }
}

/// The parameters that a submission's flows declare, each with its value.
pub fn parameters(submission: &Submission) -> Vec<(String, String)> {
    let flows = submission.documents.iter().filter_map(|document| match &document.object {
        Object::Flow(flow) => Some(&flow.spec.params),
        _ => None,
    });
    let all: std::collections::BTreeMap<_, _> = flows.flatten().collect();
    all.into_iter().map(|(name, value)| (name.to_string(), value.clone())).collect()
}

/// Each flow of a submission as its stages: `fetch → clean ×2 → train, index`.
pub fn graphs(submission: &Submission) -> Vec<Line> {
    const MOST_STAGES: usize = 12;
    let graph = |dag: Dag| {
        let mut awaited: Vec<usize> = dag.steps.iter().map(|step| step.after.len()).collect();
        let mut stage: Vec<usize> = (0..awaited.len()).filter(|&step| awaited[step] == 0).collect();
        let mut stages = Vec::new();
        while !stage.is_empty() && stages.len() < MOST_STAGES {
            let name = |&step: &usize| match dag.steps[step].units.len() {
                1 => dag.steps[step].name.to_string(),
                items => format!("{} ×{items}", dag.steps[step].name),
            };
            stages.push(text::some_of(&Vec::from_iter(stage.iter().map(name)), 4));
            let next = stage.iter().flat_map(|&step| &dag.steps[step].next).copied();
            stage = Vec::from_iter(next.filter(|&next| {
                awaited[next] -= 1;
                awaited[next] == 0
            }));
        }
        stages.extend((!stage.is_empty()).then(|| "…".into()));
        Line::new("Graph", stages.join(" → "))
    };
    submission.documents.iter().filter_map(|document| Dag::of(&document.object)?.ok()).take(5).map(graph).collect()
}

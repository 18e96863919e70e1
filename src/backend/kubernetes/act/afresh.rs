//! The manifest of an object's next run: its own, less all that its last run left on it. It does no I/O.

use serde_json::Value;

use super::requests;
use crate::model::{Kind, Object, batch_job, spark, wire};

/// What Kueue writes on the pod template of a Job that it starts. It will not start one on which they differ.
const KUEUE_MARKS: [&str; 4] = [
    "kueue.x-k8s.io/workload",
    "kueue.x-k8s.io/podset",
    "kueue.x-k8s.io/local-queue-name",
    "kueue.x-k8s.io/cluster-queue-name",
];
const TOPOLOGY_GATE: &str = "kueue.x-k8s.io/topology";

/// `live` is the object, and `workload` its Kueue Workload, as the server has them.
pub(super) fn manifest(object: &Object, mut live: Value, workload: Option<&Value>) -> Value {
    remove(Some(&mut live), &["status"]);
    if let Value::Object(meta) = &mut live["metadata"] {
        meta.retain(|key, _| ["name", "namespace", "labels", "annotations", "ownerReferences"].contains(&key.as_str()));
    }
    let marks =
        [batch_job::CANCELLED_AT, spark::CANCELLED, spark::SUSPENDED, wire::NOTE, requests::REQUEST, requests::REFUSAL];
    remove(live.pointer_mut("/metadata/annotations"), &marks);
    let is_queued = matches!(object, Object::BatchJob(job) if job.is_queued_by_kueue());
    if let Some(suspend) = live.pointer_mut("/spec/suspend") {
        // What Kueue admits must be created suspended.
        *suspend = is_queued.into();
    }
    if object.kind() == Kind::BatchJob {
        if live["spec"]["manualSelector"] != true {
            remove(live.get_mut("spec"), &["selector"]);
            for labels in ["/metadata/labels", "/spec/template/metadata/labels"] {
                remove(live.pointer_mut(labels), &["controller-uid", "batch.kubernetes.io/controller-uid"]);
            }
        }
        undo_admission(&mut live["spec"], workload);
    }
    if let Some(app) = spark::App::of(object) {
        live["metadata"]["annotations"][spark::EARLIER_ATTEMPTS] = app.attempt().to_string().into();
    }
    live
}

/// Admission ties a Job's spec to one flavor, and is not undone when the Job ends. Its Workload has what was asked for.
fn undo_admission(spec: &mut Value, workload: Option<&Value>) {
    for part in ["labels", "annotations"] {
        let mut added = KUEUE_MARKS.to_vec();
        let checks = workload.into_iter().flat_map(|workload| each(&workload["status"]["admissionChecks"]));
        let updates = checks.flat_map(|check| each(&check["podSetUpdates"]));
        added.extend(updates.filter_map(|update| update[part].as_object()).flatten().map(|(key, _)| key.as_str()));
        remove(spec.pointer_mut(&format!("/template/metadata/{part}")), &added);
    }
    if let Some(Value::Array(gates)) = spec.pointer_mut("/template/spec/schedulingGates") {
        gates.retain(|gate| gate["name"] != TOPOLOGY_GATE);
    }
    let Some(asked) = workload.and_then(|workload| workload.pointer("/spec/podSets/0")) else { return };
    for key in ["nodeSelector", "tolerations"] {
        spec["template"]["spec"][key] = asked["template"]["spec"][key].clone();
    }
    if asked["minCount"].is_number() {
        spec["parallelism"] = asked["count"].clone();
    }
}

fn each(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn remove(map: Option<&mut Value>, keys: &[&str]) {
    if let Some(Value::Object(fields)) = map {
        fields.retain(|key, _| !keys.contains(&key.as_str()));
    }
}

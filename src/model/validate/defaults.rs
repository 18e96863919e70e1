//! The values that are filled in when a manifest leaves them out.
//!
//! A job's sizes stay unset and are worked out where they are read, so they follow a patch or scaling.

use std::sync::Arc;

use crate::model::meta::DEFAULT;
use crate::model::node::HOSTNAME;
use crate::model::{Name, Object, Resource};

pub fn apply(object: &mut Object) {
    let is_namespaced = object.kind().is_namespaced();
    let namespace = &mut object.meta_mut().namespace;
    if !is_namespaced {
        *namespace = Name::default();
    } else if namespace.is_empty() {
        *namespace = Name::new_static(DEFAULT);
    }
    match object {
        Object::Job(job) => spec_mut(job).name_tasks(),
        Object::JobTemplate(template) => spec_mut(template).name_tasks(),
        Object::CronJob(cron) => Arc::make_mut(&mut spec_mut(cron).job_template.spec).name_tasks(),
        Object::Queue(queue) => {
            let spec = spec_mut(queue);
            spec.weight.get_or_insert(1);
            spec.reclaimable.get_or_insert(true);
        }
        Object::Node(node) if !node.meta.labels.contains_key(HOSTNAME) && (1..=63).contains(&node.meta.name.len()) => {
            let meta = &mut Arc::make_mut(node).meta;
            meta.labels.set(HOSTNAME, meta.name.clone());
        }
        _ => {}
    }
}

pub fn spec_mut<Spec: Clone, Status: Clone>(object: &mut Arc<Resource<Spec, Status>>) -> &mut Spec {
    Arc::make_mut(&mut Arc::make_mut(object).spec)
}

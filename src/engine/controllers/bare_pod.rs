//! Gives a pod that names no PodGroup one of its own, for as long as it is unfinished.

use smol_str::format_smolstr;

use super::Pass;
use crate::engine::Effect;
use crate::model::{Kind, Meta, Name, Pod, PodGroup, Resources, pod::GROUP_NAME, queue::PodGroupSpec};

/// Annotation: the queue of a pod that no job made.
pub const QUEUE_NAME: &str = "scheduling.volcano.sh/queue-name";

pub fn reconcile(pass: &mut Pass<'_>, pod: &Pod) {
    let group = pass.world.owned::<PodGroup>(pod.uid()).next();
    if pod.status.phase.is_finished() {
        let ours = group.filter(|_| pass.duties.schedules(&pod.spec.shared));
        return pass.effects.extend(ours.map(|group| Effect::Remove(group.uid())));
    }
    let is_placed = pod.status.node.is_some() && pass.duties.is_cluster();
    if is_placed || !pass.duties.schedules(&pod.spec.shared) || pass.duties.missing.contains(&Kind::PodGroup) {
        return;
    }
    let name = format_smolstr!("podgroup-{}", pod.uid());
    if group.is_none() && pod.group_name().is_none_or(|named| *named == name) {
        pass.effects.push(Effect::Create(group_for(pod, name.clone()).into()));
    }
    if pod.group_name().is_none() {
        let mut member = pod.clone();
        member.meta.annotations.set(GROUP_NAME, name);
        pass.effects.push(Effect::Update(member.into()));
    }
}

fn group_for(pod: &Pod, name: Name) -> PodGroup {
    let meta = Meta {
        owner: Some(pod.as_owner()),
        labels: pod.meta.labels.clone(),
        annotations: pod.meta.annotations.clone(),
        ..Meta::named(pod.meta.namespace.clone(), name)
    };
    let spec = PodGroupSpec {
        min_member: 1,
        min_resources: Resources::of_pod(&pod.spec.shared),
        queue: pod.meta.annotations.get(QUEUE_NAME).cloned().unwrap_or_default(),
        priority_class_name: pod.spec.shared.priority_class_name.as_deref().unwrap_or_default().into(),
        ..PodGroupSpec::default()
    };
    PodGroup::new(meta, spec)
}

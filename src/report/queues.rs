//! The tree of queues, with what each uses against its share.
//!
//! Use is counted from the pods, not read from the queue's status, which may trail them.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::nodes::Requests;
use crate::model::{
    Name, Node, Pod, PodGroup, Quantity, Queue, Resources, Time, Uid, World,
    queue::{GroupPhase, QueueState, ROOT},
    resources::{CPU, GPU, PODS},
};

/// One queue. Every figure includes the queues below it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct QueueRow {
    pub name: Name,
    /// None for a root that exists as no object.
    pub uid: Option<Uid>,
    pub state: QueueState,
    pub weight: u32,
    pub used: Resources,
    /// Its share. The root's is the whole cluster.
    pub deserved: Resources,
    pub capability: Resources,
    pub guarantee: Resources,
    /// Gangs that run, and gangs that wait.
    pub running: usize,
    pub pending: usize,
    /// When the gang that has waited longest arrived.
    pub oldest_wait: Option<Time>,
    /// In order of name.
    pub children: Vec<QueueRow>,
}

impl QueueRow {
    /// How much it uses above its share. A queue with no share of a resource borrows all that it uses.
    pub fn borrowed(&self, resource: &str) -> Quantity {
        Quantity::from_milli((self.used.get(resource).milli() - self.deserved.get(resource).milli()).max(0))
    }

    /// This queue and all below it, parents first, each with its depth below this one.
    pub fn flatten(&self) -> Vec<(usize, &Self)> {
        let below = self.children.iter().flat_map(Self::flatten).map(|(depth, row)| (depth + 1, row));
        [(0, self)].into_iter().chain(below).collect()
    }

    fn count(&mut self, other: &Self) {
        self.used.add(&other.used, 1);
        self.running += other.running;
        self.pending += other.pending;
        self.oldest_wait = self.oldest_wait.into_iter().chain(other.oldest_wait).min();
    }
}

/// The root and all below it. A queue whose parent does not exist is shown under the root.
pub fn queue_tree(world: &World) -> QueueRow {
    let mut children: BTreeMap<&str, Vec<&Queue>> = BTreeMap::new();
    for queue in world.all::<Queue>() {
        if let Some(parent) = queue.parent() {
            children
                .entry(if world.find::<Queue>("", parent).is_some() { parent } else { ROOT })
                .or_default()
                .push(queue);
        }
    }
    let mut tallies = tally(world);
    let mut root = branch(ROOT, world.find("", ROOT), &mut children, &mut tallies);
    // Work whose queue is gone still takes room.
    tallies.values().for_each(|tally| root.count(tally));
    root.deserved = Resources::default();
    for node in world.all::<Node>() {
        root.deserved.add(node.allocatable(), 1);
    }
    root
}

/// The resource that the queues' bars show: GPUs if any are in use, or else what is fullest.
pub fn scarcest(root: &QueueRow) -> Name {
    let has = |list: &Resources, name: &str| list.get(name) > Quantity::ZERO;
    if has(&root.deserved, GPU) && (has(&root.used, GPU) || root.running == 0) {
        return GPU.into();
    }
    let fullness = |name: &Name| root.used.get(name).milli() as f64 / root.deserved.get(name).milli() as f64;
    let in_use =
        root.deserved.0.keys().filter(|name| *name != PODS && has(&root.used, name) && has(&root.deserved, name));
    in_use.rev().max_by(|a, b| fullness(a).total_cmp(&fullness(b))).cloned().unwrap_or(CPU.into())
}

fn branch(
    name: &str,
    queue: Option<&Queue>,
    children: &mut BTreeMap<&str, Vec<&Queue>>,
    tallies: &mut FxHashMap<&str, QueueRow>,
) -> QueueRow {
    let mut row = QueueRow { name: name.into(), weight: 1, ..tallies.remove(name).unwrap_or_default() };
    if let Some(queue) = queue {
        (row.uid, row.state, row.weight) = (Some(queue.uid()), queue.status.state, queue.weight());
        row.deserved =
            if queue.status.deserved.is_empty() { &queue.spec.deserved } else { &queue.status.deserved }.clone();
        row.capability = queue.spec.capability.clone();
        row.guarantee = queue.spec.guarantee.resource.clone();
    }
    let mut below = children.remove(name).unwrap_or_default();
    below.sort_by_key(|queue| &queue.meta.name);
    let sums_shares = row.deserved.is_empty();
    for queue in below {
        let child = branch(&queue.meta.name, Some(queue), children, tallies);
        row.count(&child);
        if sums_shares {
            row.deserved.add(&child.deserved, 1);
        }
        row.children.push(child);
    }
    row
}

/// What each queue holds itself, without its children.
fn tally(world: &World) -> FxHashMap<&str, QueueRow> {
    let mut tallies: FxHashMap<&str, QueueRow> = FxHashMap::default();
    for group in world.all::<PodGroup>() {
        let tally = tallies.entry(group.queue()).or_default();
        match group.status.phase {
            GroupPhase::Running | GroupPhase::Unknown => tally.running += 1,
            GroupPhase::Pending | GroupPhase::Inqueue => {
                tally.pending += 1;
                tally.oldest_wait.get_or_insert(group.meta.created);
            }
            GroupPhase::Completed => {}
        }
    }
    let mut requests = Requests::default();
    for pod in world.all::<Pod>().filter(|pod| pod.is_alive()) {
        tallies.entry(super::workloads::queue_of_pod(world, pod)).or_default().used.add(requests.of(pod), 1);
    }
    tallies
}

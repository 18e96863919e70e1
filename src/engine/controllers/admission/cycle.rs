//! One cycle of admission, over the queues for which something has changed.
//!
//! Each round takes one head from each queue. Those within their nominal quota go first, then the
//! higher priority, then the older. Room only shrinks during a cycle, so a bucket that was passed
//! over is not tried again.
//!
//! A preemptor is not admitted until its victims have given their quota back. Until then each cycle
//! counts its usage as taken, so that what is freed for it goes to nobody else. A victim that got its
//! quota earlier in the same cycle simply does not get it, so it cannot win it back ahead of its preemptor for ever.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Bound,
    sync::Arc,
};

use smol_str::format_smolstr;

use super::book::{Book, Rank};
use super::demand::Demand;
use super::layout::Queue;
use super::lifecycle::{evict, reserve};
use super::offer::{Hearing, Offer};
use super::quota::{Amount, NodeId, Usage};
use crate::engine::{Effect, controllers::Pass};
use crate::model::{
    Event, Quantity, Status, Uid, Workload,
    kueue::{Admission, Assignment, PREEMPTED, QueueingStrategy, Reclaim, WorkloadStatus},
};

/// With fewer buckets than this, to try each is as quick as to try their floor first.
const MANY_BUCKETS: usize = 3;

struct Nominee {
    queue: NodeId,
    rank: Rank,
    demand: Arc<Demand>,
    offer: Offer,
}

struct Cycle<'a, 'p> {
    book: &'a mut Book,
    pass: &'a mut Pass<'p>,
    /// The usage of the preemptors so far.
    held: Vec<(NodeId, Usage)>,
    /// The Workloads that got their quota in this cycle, which is written at its end.
    reserved: BTreeMap<Uid, WorkloadStatus>,
    /// The queues that lost a reservation again, and sit out the rest of this cycle.
    benched: BTreeSet<NodeId>,
    /// The roots that need another cycle.
    again: BTreeSet<NodeId>,
}

pub(super) fn run(book: &mut Book, pass: &mut Pass<'_>) {
    let mut queues = due(book);
    let mut cycle = Cycle {
        book,
        pass,
        held: Vec::new(),
        reserved: BTreeMap::new(),
        benched: BTreeSet::new(),
        again: BTreeSet::new(),
    };
    while !queues.is_empty() {
        let mut nominees: Vec<Nominee> =
            queues.drain(..).filter_map(|(queue, from)| cycle.nominate(queue, from)).collect();
        nominees.sort_by_cached_key(|nominee| (nominee.offer.borrows, nominee.rank.clone()));
        let mut changed_roots = BTreeSet::new();
        for mut nominee in nominees {
            if !changed_roots.insert(cycle.book.layout.queues[nominee.queue].root) {
                let Some(fresh) = cycle.nominate(nominee.queue, Bound::Included(nominee.rank.clone())) else {
                    continue;
                };
                if (fresh.offer.borrows, &fresh.rank) > (nominee.offer.borrows, &nominee.rank) {
                    queues.push((fresh.queue, Bound::Included(fresh.rank)));
                    continue;
                }
                nominee = fresh;
            }
            nominee.offer.victims.retain(|victim| !cycle.revoke(victim.uid, nominee.queue));
            if !nominee.offer.victims.is_empty() {
                cycle.preempt(&nominee);
            } else if cycle.admit(&nominee).is_none() {
                continue;
            }
            queues.push((nominee.queue, Bound::Excluded(nominee.rank)));
        }
    }
    let Cycle { book, pass, held, reserved, again, .. } = cycle;
    pass.effects.extend(reserved.into_iter().map(|(uid, status)| Effect::SetStatus(uid, Status::Workload(status))));
    held.iter().for_each(|(queue, usage)| book.quotas.add(*queue, usage, -1));
    book.stirred.clear();
    book.freed = if pass.effects.is_empty() { BTreeSet::new() } else { again };
}

/// The queues to look at, each from the start of its line.
fn due(book: &mut Book) -> Vec<(NodeId, Bound<Rank>)> {
    let Book { layout, lines, stirred, freed, preempting, unexplained, .. } = book;
    freed.extend(stirred.iter().map(|&queue| layout.queues[queue].root).filter(|root| preempting.contains(root)));
    let alone = stirred.iter().filter(|&&queue| !freed.contains(&layout.queues[queue].root));
    let queues = alone.chain(freed.iter().flat_map(|root| &layout.trees[root]));
    preempting.retain(|root| !freed.contains(root));
    let waits = |&queue: &NodeId| {
        unexplained.extend(lines[queue].preemptors.drain(..));
        !lines[queue].heads.is_empty()
    };
    queues.copied().filter(waits).map(|queue| (queue, Bound::Unbounded)).collect()
}

impl Cycle<'_, '_> {
    /// The first Workload of a queue, from this rank on, that can be made an offer.
    fn nominate(&mut self, queue: NodeId, from: Bound<Rank>) -> Option<Nominee> {
        if self.benched.contains(&queue) {
            return None;
        }
        let Book { layout, lines, quotas, .. } = &mut *self.book;
        let is_strict = layout.queues[queue].object.spec.queueing_strategy == QueueingStrategy::Strict;
        let line = &mut lines[queue];
        if is_strict && !line.preemptors.is_empty() {
            return None;
        }
        if !is_strict && line.heads.len() >= MANY_BUCKETS && line.floor.is_none() {
            line.floor = Some(Demand::floor(line.heads.values().map(Arc::as_ref)));
        }
        let line = &lines[queue];
        let heads = line.heads.range((from, Bound::Unbounded));
        let mut hearing = Hearing { layout, lines, quotas, queue, rank: heads.clone().next()?.0 };
        if line.floor.as_ref().is_some_and(|floor| !hearing.might_meet(floor)) {
            return None;
        }
        heads.take(if is_strict { 1 } else { usize::MAX }).find_map(|(rank, demand)| {
            hearing.rank = rank;
            let offer = hearing.offer(demand)?;
            Some(Nominee { queue, rank: rank.clone(), demand: demand.clone(), offer })
        })
    }

    fn admit(&mut self, nominee: &Nominee) -> Option<()> {
        let workload = self.pass.world.get::<Workload>(nominee.rank.uid)?;
        let layout = &self.book.layout;
        let queue = &layout.queues[nominee.queue];
        let status = reserve(workload, &queue.object.spec, admission(queue, workload, nominee), self.pass.now);
        // A queue that begins to borrow exposes all its work to those that reclaim.
        let reclaims =
            |&other: &NodeId| layout.queues[other].object.spec.preemption.reclaim_within_cohort != Reclaim::Never;
        let was_borrowing = |&(slot, _): &(usize, Amount)| self.book.quotas.borrows(nominee.queue, slot);
        if nominee.offer.borrows
            && !nominee.offer.usage.iter().all(was_borrowing)
            && layout.trees[&queue.root].iter().any(reclaims)
        {
            self.again.insert(queue.root);
        }
        let status = self.assume(workload, status);
        self.reserved.insert(workload.uid(), status);
        Some(())
    }

    /// Takes back a reservation of this cycle. False if there is none.
    fn revoke(&mut self, uid: Uid, for_queue: NodeId) -> bool {
        let is_fresh = self.reserved.remove(&uid).is_some();
        if is_fresh {
            self.benched.extend(self.book.entries.get(&uid).and_then(|entry| entry.queue));
            self.book.file(self.pass.world, uid, self.pass.world.get(uid));
            self.again.insert(self.book.layout.queues[for_queue].root);
        }
        is_fresh
    }

    fn preempt(&mut self, &Nominee { queue, ref rank, ref offer, .. }: &Nominee) {
        let (world, now, root) = (self.pass.world, self.pass.now, self.book.layout.queues[queue].root);
        self.book.lines[queue].preemptors.push(rank.uid);
        self.book.unexplained.insert(rank.uid);
        self.book.preempting.insert(root);
        self.book.quotas.add(queue, &offer.usage, 1);
        self.held.push((queue, offer.usage.clone()));
        let Some(preemptor) = world.object(rank.uid) else { return };
        let job = preemptor.meta().owner_uid().and_then(|uid| world.object(uid)).unwrap_or(preemptor);
        let name = self.book.layout.queues[queue].name();
        let message = format_smolstr!("it was preempted for {} of clusterqueue/{name}", job.reference());
        for victim in offer.victims.iter().filter(|victim| !victim.is_evicted) {
            let Some(workload) = world.get::<Workload>(victim.uid) else { continue };
            let mut status = workload.status.clone();
            evict(&mut status, PREEMPTED, message.clone(), now);
            status.conditions.set(PREEMPTED, true, victim.ground, message.clone(), now);
            let status = self.assume(workload, status);
            self.pass.effects.push(Effect::status(workload, status));
            let about = workload.meta.owner_uid().unwrap_or(victim.uid);
            self.pass.effects.push(Effect::Record(Event::warning(about, now, PREEMPTED, message.as_str())));
        }
    }

    /// The book takes the write as done. If it fails, the Workload is filed again as the world has it.
    fn assume(&mut self, workload: &Workload, status: WorkloadStatus) -> WorkloadStatus {
        let next = Workload { meta: workload.meta.clone(), spec: workload.spec.clone(), status };
        self.book.file(self.pass.world, next.uid(), Some(&next));
        next.status
    }
}

fn admission(queue: &Queue, workload: &Workload, Nominee { demand, offer, .. }: &Nominee) -> Admission {
    let sets = workload.spec.pod_sets.iter().zip(&offer.counts);
    let mut assignments: Vec<Assignment> = sets
        .map(|(set, &count)| Assignment { name: set.name.clone(), count: Some(count), ..Assignment::default() })
        .collect();
    for (part, &flavor) in demand.parts.iter().zip(&offer.flavors) {
        let (group, assignment) = (&queue.groups[part.group], &mut assignments[part.set]);
        for &(at, each) in &part.each {
            let amount = Quantity::from_milli(each * Amount::from(offer.counts[part.set]));
            assignment.flavors.insert(group.resources[at].clone(), group.flavors[flavor].name.clone());
            assignment.resource_usage.set(group.resources[at].clone(), amount);
        }
    }
    Admission { cluster_queue: queue.name().clone(), pod_set_assignments: assignments }
}

//! What-if: one change, run by the real engine on a copy of the world.

use std::collections::BTreeSet;

use super::{Effect, Engine, SchedulerConfig, Store, Touch};
use crate::model::{
    Event, Job, Kind, Object, Pod, PodGroup, Span, Time, Uid, World,
    meta::USUAL_DURATION,
    pod::{PodPhase, PodStatus, StopCause},
    queue::Verdict,
};

/// How many ends of running work a forecast looks through before it gives up.
const HORIZON: usize = 2_000;

/// What would follow at once from a change. Pods that are told to stop are taken to have stopped.
pub struct Outcome {
    /// The world afterwards, with fresh verdicts.
    pub world: World,
    /// The objects that the change itself created, in order.
    pub created: Vec<Uid>,
    /// The jobs, bare pods and bare PodGroups that had pods bound.
    pub started: Vec<Uid>,
    /// Those that had pods evicted.
    pub evicted: Vec<Uid>,
}

pub fn run(world: &World, config: &SchedulerConfig, now: Time, change: Vec<Effect>) -> Outcome {
    let mut copy = Rehearsal::new(world, config, now);
    let mut created = Vec::new();
    for effect in change {
        let creates = matches!(effect, Effect::Create(_));
        if let Some(object) = effect.apply(&mut copy.world, now, &mut copy.ledger) {
            copy.engine.observe(&copy.world, &object);
            created.extend(creates.then(|| object.uid()));
        }
    }
    copy.settle();
    copy.explain();
    let Rehearsal { world, ledger, .. } = copy;
    Outcome {
        world,
        created,
        started: ledger.started.into_iter().collect(),
        evicted: ledger.evicted.into_iter().collect(),
    }
}

/// Where a waiting job stands.
pub struct Outlook {
    pub verdict: Verdict,
    /// The jobs, bare pods and bare PodGroups that have or hold the room or quota that it needs.
    pub holders: Vec<Uid>,
    /// Its place in its queue's line, from 1.
    pub position: Option<usize>,
    /// When it starts if running work ends as estimated. None if that hangs on work with no estimate.
    pub eta: Option<Time>,
}

/// Explains a job, bare pod or PodGroup. None if the scheduler is not what holds it back.
pub fn outlook(world: &World, config: &SchedulerConfig, now: Time, workload: &Object) -> Option<Outlook> {
    let workload = match workload {
        Object::PodGroup(group) => group.meta.owner_uid().unwrap_or(group.uid()),
        Object::Pod(pod) => workload_of(world, pod),
        other => other.uid(),
    };
    let mut copy = Rehearsal::new(world, config, now);
    copy.settle();
    copy.explain();
    let standing = copy.engine.scheduler.standing(&copy.world, now, workload)?;
    let group = copy.world.get::<PodGroup>(workload).or_else(|| copy.world.owned(workload).next())?;
    let verdict = group.status.verdict.clone()?;
    let eta = standing.position.and_then(|_| copy.forecast(workload));
    Some(Outlook { verdict, holders: standing.holders, position: standing.position, eta })
}

/// The real engine on a copy of the world, with pods that start and stop the moment they are told to.
struct Rehearsal {
    world: World,
    engine: Engine,
    ledger: Ledger,
    now: Time,
}

#[derive(Default)]
struct Ledger {
    last_uid: u128,
    /// The pods that were bound or told to stop, and have not yet done so.
    due: BTreeSet<Uid>,
    started: BTreeSet<Uid>,
    evicted: BTreeSet<Uid>,
}

impl Store for Ledger {
    fn new_uid(&mut self) -> Uid {
        self.last_uid = self.last_uid.wrapping_add(1);
        Uid::from_number(self.last_uid)
    }

    fn touched(&mut self, world: &World, object: &Object, touch: Touch) {
        let Object::Pod(pod) = object else { return };
        if touch == Touch::Status && is_due(pod) {
            self.due.insert(pod.uid());
            match pod.status.stopping {
                None => drop(self.started.insert(workload_of(world, pod))),
                Some(StopCause::Evicted) => drop(self.evicted.insert(workload_of(world, pod))),
                Some(_) => {}
            }
        }
    }

    fn record(&mut self, _: &World, _: Event) {}
}

impl Rehearsal {
    fn new(world: &World, config: &SchedulerConfig, now: Time) -> Self {
        let newest = Kind::ALL.iter().filter_map(|&kind| world.of_kind(kind).next_back()).map(Object::uid).max();
        let due = world.all::<Pod>().filter(|pod| is_due(pod)).map(Pod::uid).collect();
        let ledger = Ledger { last_uid: newest.unwrap_or_default().0.as_u128(), due, ..Ledger::default() };
        Self { world: world.clone(), engine: Engine::simulated(world, config), ledger, now }
    }

    fn apply(&mut self, effects: Vec<Effect>) {
        self.engine.apply(effects, &mut self.world, self.now, &mut self.ledger);
    }

    fn settle(&mut self) {
        loop {
            self.engine.settle(&mut self.world, self.now, &mut self.ledger);
            let due = std::mem::take(&mut self.ledger.due);
            let pods = due.into_iter().filter_map(|pod| self.world.get::<Pod>(pod)).filter(|pod| is_due(pod));
            let moves: Vec<Effect> = pods
                .map(|pod| {
                    enter(
                        pod,
                        if pod.status.stopping.is_some() { PodPhase::Failed } else { PodPhase::Running },
                        self.now,
                    )
                })
                .collect();
            if moves.is_empty() {
                return;
            }
            self.apply(moves);
        }
    }

    fn explain(&mut self) {
        let effects = self.engine.explain(&self.world, self.now);
        self.apply(effects);
    }

    /// Lets running work end as estimated, one end after another, until the workload starts.
    fn forecast(&mut self, workload: Uid) -> Option<Time> {
        self.ledger.started.clear();
        let (mut ends, mut seen) = (BTreeSet::<(Time, Uid)>::new(), BTreeSet::new());
        let mut fresh: Vec<Uid> = self.world.all::<Pod>().map(Pod::uid).collect();
        for _ in 0..HORIZON {
            let running = fresh
                .iter()
                .filter_map(|&pod| self.world.get::<Pod>(pod))
                .filter(|pod| pod.is_alive() && seen.insert(pod.uid()));
            ends.extend(
                running.filter_map(|pod| Some((pod.status.started? + expected_duration(&self.world, pod)?, pod.uid()))),
            );
            let &(next, _) = ends.first()?;
            self.now = self.now.max(next);
            let mut moves = Vec::new();
            while let Some(&(_, pod)) = ends.first().filter(|&&(at, _)| at <= self.now) {
                ends.pop_first();
                moves.extend(
                    self.world
                        .get::<Pod>(pod)
                        .filter(|pod| pod.is_alive())
                        .map(|pod| enter(pod, PodPhase::Succeeded, self.now)),
                );
            }
            self.apply(moves);
            self.settle();
            if self.ledger.started.contains(&workload) {
                return Some(self.now);
            }
            let started = std::mem::take(&mut self.ledger.started);
            fresh = started.into_iter().flat_map(|workload| self.world.family(workload)).map(Object::uid).collect();
        }
        None
    }
}

fn is_due(pod: &Pod) -> bool {
    pod.is_alive() && (pod.status.stopping.is_some() || pod.status.phase == PodPhase::Pending)
}

fn enter(pod: &Pod, phase: PodPhase, now: Time) -> Effect {
    let (started, finished) = (pod.status.started.or(Some(now)), phase.is_finished().then_some(now));
    Effect::status(
        pod,
        PodStatus {
            phase,
            started,
            finished,
            exit_code: (phase == PodPhase::Succeeded).then_some(0),
            ..pod.status.clone()
        },
    )
}

/// The job that made a pod, or else the bare PodGroup that it is in, or else the pod itself.
fn workload_of(world: &World, pod: &Pod) -> Uid {
    let group = || world.find::<PodGroup>(&pod.meta.namespace, pod.group_name()?);
    pod.meta
        .owner_uid()
        .or_else(|| group().map(|group| group.meta.owner_uid().unwrap_or(group.uid())))
        .unwrap_or(pod.uid())
}

/// The shortest of what history, the job's estimate and the pod's time limit say.
fn expected_duration(world: &World, pod: &Pod) -> Option<Span> {
    let job = pod.meta.owner_uid().and_then(|uid| world.get::<Job>(uid));
    let usual =
        job.map_or(&pod.meta, |job| &job.meta).annotations.value(USUAL_DURATION).and_then(|text| text.parse().ok());
    let limit = pod.spec.shared.active_deadline_seconds.map(Span::seconds);
    [usual, job.and_then(|job| job.spec.running_estimate), limit].into_iter().flatten().min()
}

//! The controllers: they turn flows into jobs and jobs into pods, and clear up after both.
//!
//! Each works from what the world holds now, never from what happened. What they keep in memory
//! is an index that makes a change cost its own size, and a new engine builds it again.

pub mod actions;
mod agenda;
mod bare_pod;
mod collector;
mod command;
pub mod cron;
pub mod databricks;
mod flow;
mod job;
pub mod job_plugins;

use std::collections::BTreeSet;

use super::Effect;
use crate::model::{Kind, Object, Run, Time, Uid, World};
use agenda::{Agenda, Turn};

#[derive(Default)]
pub struct Controllers {
    agenda: Agenda,
    commands: BTreeSet<Uid>,
    collector: collector::Collector,
    flows: flow::Flows,
    jobs: job::Jobs,
    /// Whether the calls of Runs and Djobs are answered here, as there is no workspace.
    pretends: bool,
}

/// One round of reconciling: what it reads, and where its decisions go.
struct Pass<'a> {
    world: &'a World,
    now: Time,
    effects: Vec<Effect>,
    agenda: &'a mut Agenda,
}

impl Controllers {
    pub fn pretend(&mut self) {
        self.pretends = true;
    }

    /// Notes that an object changed. The world already shows it, and lacks it if it was removed.
    pub fn observe(&mut self, world: &World, object: &Object) {
        let (kind, meta) = (object.kind(), object.meta());
        self.agenda.wake_watchers(object);
        if meta.deleting.is_some() {
            self.collector.observe(world, object);
        }
        match object {
            Object::Pod(_) | Object::PodGroup(_) => self.jobs.observe_part(world, object),
            Object::Job(_) | Object::Run(_) | Object::Step(_) => self.flows.observe_part(world, object),
            Object::JobTemplate(_) => self.flows.observe_template(&mut self.agenda),
            Object::Command(_) => {
                self.commands.insert(meta.uid);
            }
            _ => {}
        }
        let is_bare_pod = kind == Kind::Pod && meta.owner.is_none();
        if is_bare_pod
            || matches!(kind, Kind::Job | Kind::Flow | Kind::JobFlow | Kind::CronJob | Kind::Run | Kind::Djob)
        {
            self.agenda.wake(kind, meta.uid);
        }
        if let Some(owner) = &meta.owner {
            self.agenda.wake(owner.kind, owner.uid);
        }
    }

    /// Reconciles what has changed or come due. No effects means that all have settled.
    pub fn reconcile(&mut self, world: &World, now: Time) -> Vec<Effect> {
        let mut pass = Pass { world, now, effects: Vec::new(), agenda: &mut self.agenda };
        command::carry_out_next(&mut pass, &mut self.commands);
        if pass.effects.is_empty() {
            self.collector.collect(&mut pass);
        }
        for turn in [Turn::Owners, Turn::Jobs] {
            while pass.effects.is_empty() {
                let batch = pass.agenda.take(turn, now);
                if batch.is_empty() {
                    break;
                }
                for uid in batch {
                    match world.object(uid) {
                        Some(remote @ (Object::Run(_) | Object::Djob(_))) => {
                            pass.reconcile_remote(remote, self.pretends)
                        }
                        _ => pass.reconcile(uid, &mut self.jobs, &mut self.flows),
                    }
                }
            }
        }
        pass.effects
    }

    pub fn next_wake(&self) -> Option<Time> {
        self.agenda.next_alarm()
    }
}

impl Pass<'_> {
    fn reconcile_remote(&mut self, remote: &Object, pretends: bool) {
        let before = self.effects.len();
        if let Some(run) = self.world.get::<Run>(remote.uid()).filter(|run| run.meta.deleting.is_none()) {
            databricks::run::reconcile(self, run);
        }
        if pretends && self.effects.len() == before {
            databricks::pretend(self, remote);
        }
    }

    fn reconcile(&mut self, uid: Uid, jobs: &mut job::Jobs, flows: &mut flow::Flows) {
        let (world, now) = (self.world, self.now);
        match world.object(uid).filter(|object| object.meta().deleting.is_none()) {
            Some(Object::Job(job)) => jobs.reconcile(self, job),
            Some(Object::Pod(pod)) => bare_pod::reconcile(self, pod),
            Some(schedule) if schedule.schedule().is_some() => {
                if let Some(due) = cron::reconcile(world, schedule, now, &mut self.effects) {
                    self.agenda.wake_at(schedule.kind(), uid, due);
                }
            }
            Some(flow @ (Object::Flow(_) | Object::JobFlow(_))) => flows.reconcile(self, flow),
            Some(_) => {}
            None => {
                jobs.forget(uid);
                flows.forget(uid);
            }
        }
    }
}

//! What the supervisor has yet to write, and the one transaction that writes all of it.
//!
//! A start is claimed before its process exists, so a pod starts at most once whatever dies and
//! when. Nothing is dropped from here until it is committed, so a full disk loses no exit code.

use std::collections::{BTreeMap, BTreeSet};

use super::plan::Plan;
use super::pod::Ending;
use super::process::Exit;
use super::recovery::Trace;
use crate::backend::Result;
use crate::backend::local::{PodStore, Recorder};
use crate::engine::Effect;
use crate::model::pod::{BACKING_OFF, MISSING_CONFIGURATION, PodPhase, PodStatus, StopCause};
use crate::model::{Event, Pod, Time, Uid};

/// The reasons for which a pod ends because it was told to.
pub const EVICTED: &str = StopCause::Evicted.reason();
pub const CANCELLED: &str = StopCause::Cancelled.reason();
pub const STOPPED: &str = StopCause::Controller.reason();

/// Whether batchdeck itself failed the pod, and so owes an explanation in its log and events.
pub fn needs_explaining(exit: &Exit) -> bool {
    !["", "Error", EVICTED, CANCELLED, STOPPED].contains(&exit.reason)
}

/// Something to show in the status of a pod that has not ended.
pub enum News {
    Missing(String),
    Restarts { count: u32, crash: Option<Exit> },
}

#[derive(Default)]
pub struct Ledger {
    pub news: BTreeMap<Uid, News>,
    pub endings: BTreeMap<Uid, (Ending, Time)>,
    /// Pods that end without having started, and get a run all the same, for the sake of its log.
    pub stillborn: BTreeSet<Uid>,
    /// These can wait for the next commit: most short steps have ended by then.
    pub traces: BTreeMap<Uid, String>,
}

impl Ledger {
    pub fn end(&mut self, pod: Uid, ending: Ending) {
        self.news.remove(&pod);
        self.traces.remove(&pod);
        self.endings.insert(pod, (ending, jiff::Timestamp::now().into()));
    }

    pub fn is_urgent(&self) -> bool {
        !self.news.is_empty() || !self.endings.is_empty()
    }

    /// Writes everything, and claims the start of each planned pod that still is to start.
    /// Returns the plans that were claimed.
    pub fn commit(&mut self, store: &mut PodStore, plans: Vec<Plan>, boot: &str) -> Result<Vec<Plan>> {
        let claimed = store.record(|recorder| {
            for (&pod, trace) in &self.traces {
                recorder.set_process(pod, trace)?;
            }
            for (&pod, news) in &self.news {
                tell(recorder, pod, news);
            }
            for (&pod, (ending, at)) in &self.endings {
                let stillborn = self.stillborn.contains(&pod) && recorder.claim(pod, "")?;
                let at = if stillborn { recorder.now() } else { *at };
                recorder.end_run(pod, at, ending.exit.code, ending.exit.reason)?;
                finish(recorder, pod, ending, at, stillborn);
            }
            let mut claimed = Vec::new();
            for plan in plans {
                if start(recorder, &plan, boot)? {
                    claimed.push(plan);
                }
            }
            Ok(claimed)
        })?;
        *self = Self::default();
        Ok(claimed)
    }
}

/// Changes the status of a pod that is still there and has not ended.
fn update(recorder: &mut Recorder, uid: Uid, change: impl FnOnce(&mut PodStatus)) {
    if let Some(pod) = recorder.world().get::<Pod>(uid).filter(|pod| pod.is_alive()) {
        let mut status = pod.status.clone();
        change(&mut status);
        recorder.apply(Effect::status(pod, status));
    }
}

fn warn(recorder: &mut Recorder, pod: Uid, reason: &'static str, message: &str) {
    if recorder.world().object(pod).is_some() {
        recorder.apply(Effect::Record(Event::warning(pod, recorder.now(), reason, message)));
    }
}

fn start(recorder: &mut Recorder, plan: &Plan, boot: &str) -> Result<bool> {
    let wanted =
        recorder.world().get::<Pod>(plan.uid).is_some_and(|pod| pod.is_alive() && pod.status.stopping.is_none());
    if !wanted || !recorder.claim(plan.uid, &Trace::text(plan, boot, Vec::new()))? {
        return Ok(false);
    }
    let now = recorder.now();
    update(recorder, plan.uid, |status| {
        (status.phase, status.started, status.gpus) = (PodPhase::Running, Some(now), plan.gpus.clone());
        (status.reason, status.message) = Default::default();
    });
    Ok(true)
}

fn tell(recorder: &mut Recorder, pod: Uid, news: &News) {
    let (restarts, exit_code, reason, message) = match news {
        News::Missing(message) => (0, None, MISSING_CONFIGURATION, message.as_str()),
        News::Restarts { count, crash: Some(crash) } => (*count, crash.code, BACKING_OFF, crash.message.as_str()),
        News::Restarts { count, crash: None } => (*count, None, "", ""),
    };
    update(recorder, pod, |status| {
        (status.restarts, status.exit_code) = (restarts, exit_code);
        (status.reason, status.message) = (reason.into(), message.into());
    });
    if !reason.is_empty() {
        warn(recorder, pod, reason, message);
    }
}

fn finish(recorder: &mut Recorder, pod: Uid, ending: &Ending, at: Time, stillborn: bool) {
    let Ending { exit, restarts, outputs } = ending;
    update(recorder, pod, |status| {
        status.phase = if exit.failed() { PodPhase::Failed } else { PodPhase::Succeeded };
        status.started = status.started.or(stillborn.then_some(at));
        (status.finished, status.exit_code, status.restarts) = (Some(at), exit.code, status.restarts.max(*restarts));
        (status.reason, status.message) = (exit.reason.into(), exit.message.as_str().into());
        status.outputs = outputs.iter().map(|(key, value)| (key.into(), value.clone())).collect();
    });
    if needs_explaining(exit) {
        warn(recorder, pod, exit.reason, &exit.message);
    }
}

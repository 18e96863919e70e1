//! The writes that may trail: statuses that no decision depends on, and events.
//!
//! However often a status changes while it waits, it is written once, as it then is.

use std::collections::{BTreeMap, VecDeque};

use super::{Call, Core, Failure, Purpose, Trouble, calls};
use crate::model::{Event, Name, Object, Span, Time, Uid, World};

/// With more events waiting, the oldest are dropped.
const MOST_EVENTS: usize = 4096;
/// A warning is not repeated within this time.
const QUIET: Span = Span::seconds(300);

#[derive(Default)]
pub struct Trail {
    /// Each with the object that it is about, which may be gone by the time that it is sent.
    events: VecDeque<(Object, Event)>,
    warned: BTreeMap<(Uid, Name), (String, Time)>,
    sent: u32,
    /// Statuses that the server did not take, and when to try again.
    retries: BTreeMap<Uid, Time>,
    /// The last status that was sent. They go round, so that none waits for ever.
    cursor: Uid,
}

impl Trail {
    pub fn record(&mut self, world: &World, event: Event) {
        let Some(about) = world.object(event.about) else { return };
        if event.warning {
            if self.warned.len() >= MOST_EVENTS {
                self.warned.clear();
            }
            let key = (event.about, event.reason.clone());
            if self.warned.get(&key).is_some_and(|(said, at)| *said == event.message && event.at - *at < QUIET) {
                return;
            }
            self.warned.insert(key, (event.message.clone(), event.at));
        }
        if self.events.len() >= MOST_EVENTS {
            self.events.pop_front();
        }
        self.events.push_back((about.clone(), event));
    }

    pub fn next_retry(&self) -> Option<Time> {
        self.retries.values().copied().min()
    }
}

impl Core {
    pub(super) fn next_trailing(&mut self, now: Time) -> Option<(Purpose, Vec<Call>)> {
        let (ledger, trail) = (&mut self.ledger, &mut self.trail);
        trail.retries.retain(|_, due| *due > now);
        loop {
            let is_ready = |uid: &Uid| !ledger.saving.contains(uid) && !trail.retries.contains_key(uid);
            let in_turn = ledger.unsaved.range(trail.cursor..).chain(ledger.unsaved.range(..trail.cursor));
            let Some(uid) = in_turn.map(|(uid, _)| *uid).find(is_ready) else { break };
            trail.cursor = uid;
            let Some((before, object)) = ledger.unsaved.remove(&uid).zip(ledger.world.object(uid)) else { continue };
            let calls = calls::status(ledger, &before, object);
            if !calls.is_empty() {
                ledger.saving.insert(uid);
                return Some((Purpose::Save(before), calls));
            }
        }
        let (about, event) = trail.events.pop_front()?;
        trail.sent = trail.sent.wrapping_add(1);
        Some((Purpose::Event, vec![calls::event(&about, &event, trail.sent)]))
    }

    pub(super) fn saved(&mut self, before: Object, answer: Result<String, Failure>, now: Time) {
        let (ledger, uid) = (&mut self.ledger, before.uid());
        match answer {
            Ok(json) => {
                if let Ok(read) = ledger.reader.read(before.kind(), &json) {
                    ledger.absorb_answer(read, now);
                }
            }
            Err(failure) if failure.trouble == Trouble::Gone || ledger.world.object(uid).is_none() => {}
            Err(failure) => {
                let wait = match failure.trouble {
                    Trouble::Busy(_) => Span::ZERO,
                    Trouble::Conflict | Trouble::Unknown => Span(500_000),
                    _ => {
                        self.complaints.push(format!("cannot update {}: {}", before.reference(), failure.message));
                        Span::seconds(30)
                    }
                };
                self.trail.retries.insert(uid, now + wait);
                ledger.unsaved.insert(uid, before);
            }
        }
        ledger.saving.remove(&uid);
    }
}

//! Notices that the wall clock was set back, so that a back-off does not last until the clock has caught up.
//!
//! A jump forward needs nothing: what has come due is done, and a schedule runs once for all that it missed.

use std::time::Instant;

use crate::{
    engine::Effect,
    model::{Job, Span, Time, World, job::JobStatus},
};

/// Less than this is a clock being steered, or a slow turn.
const JUMP: Span = Span::seconds(5);

#[derive(Default)]
pub(super) struct Clock {
    last: Option<(Time, Instant)>,
}

impl Clock {
    /// How far the clock has been set back since the last call, if it has.
    pub fn set_back(&mut self, now: Time) -> Option<Span> {
        let (then, instant) = self.last.replace((now, Instant::now()))?;
        let expected = then + Span(i64::try_from(instant.elapsed().as_micros()).ok()?);
        Some(expected - now).filter(|&behind| behind > JUMP)
    }
}

/// Moves the end of each back-off along with the clock.
pub(super) fn follow(world: &World, Span(behind): Span) -> Vec<Effect> {
    let moved = |job: &Job| {
        let not_before = Some(job.status.not_before? + Span(-behind));
        Some(Effect::status(job, JobStatus { not_before, ..job.status.clone() }))
    };
    world.all::<Job>().filter_map(moved).collect()
}

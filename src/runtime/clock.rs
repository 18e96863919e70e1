//! Notices that the wall clock has jumped, so that timeouts and back-offs keep their real length.
//!
//! Time that the machine spent asleep counts as a jump, as no job ran in it. Schedules follow the wall clock.

use std::time::Instant;

use crate::{
    engine::Effect,
    model::{
        Job, Span, Time, World,
        job::{JobPhase, TIMEOUT},
    },
};

/// Less than this is a clock being steered.
const JUMP: Span = Span::seconds(5);

#[derive(Default)]
pub(super) struct Clock {
    last: Option<(Time, Instant)>,
    /// The jump that jobs have yet to follow, and a time between its two sides.
    jump: Option<(Span, Time)>,
}

impl Clock {
    pub fn read(&mut self, now: Time) {
        let Some((then, instant)) = self.last.replace((now, Instant::now())) else { return };
        let expected = then + Span(i64::try_from(instant.elapsed().as_micros()).unwrap_or_default());
        let ahead = now.0 - expected.0;
        if ahead.abs() > JUMP.0 {
            self.jump = Some((Span(ahead), expected + Span(ahead / 2)));
        }
    }

    pub fn has_jumped(&self) -> bool {
        self.jump.is_some()
    }

    /// Moves the start of each timeout and the end of each back-off along with the clock.
    pub fn follow(&mut self, world: &World) -> Vec<Effect> {
        let Some((jump, midway)) = self.jump.take() else { return Vec::new() };
        let moved = |job: &Job| {
            let mut status = job.status.clone();
            status.not_before = status.not_before.map(|due| due + jump);
            // A command may have written this by the new clock already.
            let is_by_old_clock = jump < Span::ZERO || status.since < midway;
            if status.phase == JobPhase::Running && job.meta.annotations.contains_key(TIMEOUT) && is_by_old_clock {
                status.since = status.since + jump;
            }
            (status != job.status).then(|| Effect::status(job, status))
        };
        world.all::<Job>().filter_map(moved).collect()
    }
}

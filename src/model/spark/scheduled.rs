//! Kubeflow's ScheduledSparkApplication, and the times at which it is due.

use super::KubeflowSpec;
use crate::model::{
    Name, Span, Time,
    diagnostic::Diagnostic,
    schedule::{ConcurrencyPolicy, Schedule, Timetable},
};

upstream! {
    ScheduledSpec {
        always { schedule: Name, template: KubeflowSpec, }
        optional {
            time_zone: Name,
            suspend: bool,
            concurrency_policy: Option<ConcurrencyPolicy>,
            successful_run_history_limit: Option<u32>,
            failed_run_history_limit: Option<u32>,
        }
    }

    ScheduledStatus {
        optional {
            /// `Scheduled` or `FailedValidation`.
            schedule_state: Name,
            reason: Name,
            next_run: Option<Time>,
            last_run: Option<Time>,
            last_run_name: Name,
            past_successful_run_names: Vec<Name>,
            past_failed_run_names: Vec<Name>,
        }
    }
}

impl ScheduledSpec {
    /// `@every` counts from `start`. An error's field is `cron` or `timeZone`.
    pub fn timetable(&self, start: Time) -> Result<Timetable, Diagnostic> {
        let line = self.schedule.trim();
        let zoned = line.strip_prefix("CRON_TZ=").or_else(|| line.strip_prefix("TZ="));
        let own_zone = if self.time_zone == "Local" { "" } else { &self.time_zone };
        let (zone, line) = zoned.and_then(|rest| rest.split_once(' ')).unwrap_or((own_zone, line));
        // These runs are named by the nanosecond, so they may be less than a minute apart.
        match line.trim().strip_prefix("@every").and_then(|period| period.trim().parse().ok()) {
            Some(period) if period >= Span::seconds(1) => Ok(Timetable::Every { period, start }),
            _ => Timetable::new(&Schedule { cron: line.into(), time_zone: zone.into(), ..Schedule::default() }, start),
        }
    }
}

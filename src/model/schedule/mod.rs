//! Schedules: Volcano's CronJob, `schedule` on a Flow, and the times at which they are due.

mod timetable;

use std::fmt;

use serde::de::value::MapAccessDeserializer;
use serde::{Deserialize, Deserializer, Serialize, de};

pub use timetable::Timetable;

use super::{Name, Object, Time, is_default, job::JobStencil};

/// Annotation of a run: the time at which it was due.
pub const SCHEDULED_FOR: &str = "volcano.sh/cronjob-scheduled-timestamp";

/// What happens when a run is due and the one before it has not finished.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum ConcurrencyPolicy {
    #[default]
    Allow,
    /// The new run waits for the old one to end.
    Forbid,
    /// The old run is deleted.
    Replace,
}

/// When to run, and what to keep. On a Flow it may be written as its cron line alone.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(remote = "Self", default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Schedule {
    pub cron: Name,
    /// An IANA name. Empty means UTC.
    #[serde(skip_serializing_if = "is_default")]
    pub time_zone: Name,
    #[serde(skip_serializing_if = "is_default")]
    pub concurrency_policy: ConcurrencyPolicy,
    /// How late a run may start. Unset means any time before the next is due.
    #[serde(skip_serializing_if = "is_default")]
    pub starting_deadline_seconds: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub suspend: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub successful_jobs_history_limit: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub failed_jobs_history_limit: Option<u32>,
}

impl Serialize for Schedule {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Self::serialize(self, serializer)
    }
}

impl<'de> Deserialize<'de> for Schedule {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct LineOrMap;

        impl<'de> de::Visitor<'de> for LineOrMap {
            type Value = Schedule;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a cron line, or a map with `cron`")
            }

            fn visit_str<E: de::Error>(self, line: &str) -> Result<Schedule, E> {
                Ok(Schedule { cron: line.into(), ..Schedule::default() })
            }

            fn visit_map<A: de::MapAccess<'de>>(self, map: A) -> Result<Schedule, A::Error> {
                Schedule::deserialize(MapAccessDeserializer::new(map))
            }
        }
        deserializer.deserialize_any(LineOrMap)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CronJobSpec {
    pub schedule: Name,
    #[serde(skip_serializing_if = "is_default")]
    pub time_zone: Name,
    pub concurrency_policy: ConcurrencyPolicy,
    #[serde(skip_serializing_if = "is_default")]
    pub starting_deadline_seconds: Option<u32>,
    pub suspend: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub successful_jobs_history_limit: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub failed_jobs_history_limit: Option<u32>,
    pub job_template: JobStencil,
}

impl CronJobSpec {
    pub fn schedule(&self) -> Schedule {
        Schedule {
            cron: self.schedule.clone(),
            time_zone: self.time_zone.clone(),
            concurrency_policy: self.concurrency_policy,
            starting_deadline_seconds: self.starting_deadline_seconds,
            suspend: self.suspend,
            successful_jobs_history_limit: self.successful_jobs_history_limit,
            failed_jobs_history_limit: self.failed_jobs_history_limit,
        }
    }
}

impl Object {
    /// The schedule of a CronJob or of a Flow that has one, and its status.
    pub fn schedule(&self) -> Option<(Schedule, &ScheduleStatus)> {
        match self {
            Self::CronJob(cron) => Some((cron.spec.schedule(), &cron.status)),
            Self::Flow(flow) => Some((flow.spec.schedule.clone()?, &flow.status.schedule)),
            _ => None,
        }
    }
}

/// The runs that are active are its unfinished children.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ScheduleStatus {
    /// The last time that was due and has been dealt with, by a run or as missed.
    #[serde(skip_serializing_if = "is_default")]
    pub last_schedule_time: Option<Time>,
    #[serde(skip_serializing_if = "is_default")]
    pub last_successful_time: Option<Time>,
    /// When the next run is due. None while it is suspended.
    #[serde(skip_serializing_if = "is_default")]
    pub next_schedule_time: Option<Time>,
}

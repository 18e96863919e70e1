//! Checks.

use super::Check;
use crate::model::{BatchJob, diagnostic::Path};

impl Check {
    pub(super) fn batch_job(&mut self, _spec: &Path<'_>, _object: &BatchJob) {}
}

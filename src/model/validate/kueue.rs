//! Checks.

use super::Check;
use crate::model::{Object, diagnostic::Path};

impl Check {
    pub(super) fn kueue(&mut self, _spec: &Path<'_>, _object: &Object) {}
}

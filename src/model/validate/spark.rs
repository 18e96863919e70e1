//! Checks.

use super::Check;
use crate::model::{Object, diagnostic::Path};

impl Check {
    pub(super) fn spark(&mut self, _spec: &Path<'_>, _object: &Object) {}
}

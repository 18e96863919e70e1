//! The recent past of a place, for stepping back through it.

use crate::model::{Change, Time, World};

/// A world, and all that has changed in it since.
#[derive(Clone, Debug, Default)]
pub struct Recording {
    /// The world at `since`. Nothing earlier is known.
    pub base: World,
    pub since: Time,
    /// Oldest first. Changes that were written together have one time.
    pub changes: Vec<(Time, Change)>,
}

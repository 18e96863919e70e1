//! Retry.

use crate::console::context::{Context, Reply};
use crate::console::overview::Chosen;

pub fn open(chosen: &Chosen, cx: &Context) -> Reply {
    super::confirm::open(crate::ops::Action::Retry { step: None }, chosen, cx)
}

//! What-if.

use crate::console::context::{Context, Reply};
use crate::console::overview::Chosen;

pub fn open(_: &Chosen, _: &str, _: &Context) -> Reply {
    Reply::Ignored
}

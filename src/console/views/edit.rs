//! Edit.

use crate::console::config::action::Action;
use crate::console::context::{Context, Reply};
use crate::console::overview::Chosen;

pub fn open(_: Action, _: &Chosen, _: &str, _: &Context) -> Reply {
    Reply::Ignored
}

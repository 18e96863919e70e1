//! Problems.

use crate::console::context::{Context, Reply};

#[derive(Default)]
pub struct Watch;

impl Watch {
    pub fn poll(&mut self, _: &Context) {}

    pub fn count(&self) -> usize {
        0
    }

    pub fn open(&self, _: &Context) -> Reply {
        Reply::Ignored
    }
}

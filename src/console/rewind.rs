//! Rewind.
#![allow(dead_code)]

use std::sync::Arc;

use ratatui::text::Line;

use super::board::Board;
use super::config::action::Action;
use super::context::{Context, Hint, Reply};
use crate::model::{Change, Time, Uid, World};

#[derive(Clone, Default)]
pub struct Tape;

impl Tape {
    pub fn start(&self, _: &World, _: Time) {}

    pub fn record(&self, _: Time, _: &[Change]) {}
}

#[derive(Default)]
pub struct Rewind;

impl Rewind {
    pub fn act(&mut self, _: Action, _: Option<Uid>, _: &Context) -> Reply {
        Reply::Ignored
    }

    pub fn poll(&mut self, _: &Context) {}

    pub fn board(&self) -> Option<Arc<Board>> {
        None
    }

    pub fn banner(&self, _: u16, _: &Context) -> Option<Line<'static>> {
        None
    }

    pub fn hints(&self) -> Vec<Hint<'static>> {
        Vec::new()
    }
}

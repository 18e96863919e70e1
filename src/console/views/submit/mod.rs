//! Submitting from the console: a typed command, or a manifest from a file picker.
//!
//! Both end in the confirmation dialog. The form outlives Esc and errors, so no draft is lost.

mod command;
mod field;
mod job;
mod picker;

use std::time::Instant;

use crossterm::event::Event;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

use super::{Dialog, Scroll, View};
use crate::console::config::action::Action;
use crate::console::config::keymap::Scope;
use crate::console::config::theme::Role;
use crate::console::context::{Context, Hint, Reply};
use crate::ops::SubmitOptions;
pub use job::JobForm;

#[derive(Default)]
pub struct Submit {
    command: command::Form,
    picker: picker::Picker,
    picking: bool,
}

fn options(cx: &Context) -> SubmitOptions {
    SubmitOptions { on_host: cx.on_host, ..SubmitOptions::default() }
}

impl View for Submit {
    fn scope(&self) -> Scope {
        Scope::Form
    }

    fn is_draft(&self) -> bool {
        true
    }

    fn act(&mut self, action: Action, _: Instant, cx: &Context) -> Reply {
        match action {
            Action::Scope => {
                self.picking = !self.picking;
                self.picker.reread();
                Reply::Handled
            }
            _ if self.picking => self.picker.act(action, cx),
            _ => self.command.act(action, cx),
        }
    }

    fn type_in(&mut self, event: &Event) {
        if self.picking { self.picker.type_in(event) } else { self.command.type_in(event) }
    }

    fn poll(&mut self, cx: &Context) {
        if self.picking { self.picker.poll(cx) } else { self.command.poll(cx) }
    }

    fn draw(&mut self, area: Rect, buf: &mut Buffer, cx: &Context) {
        let tab = |name: &str, chosen| {
            if chosen { cx.theme.span(Role::Focus, format!("[{name}] ")) } else { Span::raw(format!(" {name}  ")) }
        };
        let source = cx.theme.span(Role::Dim, format!("{:1$}", "Source", field::LABEL));
        let mut lines = vec![Line::from(vec![source, tab("command", !self.picking), tab("file", self.picking)])];
        let width = Dialog::text_width(area);
        let hints: [Hint<'_>; 4] = if self.picking {
            lines.extend(self.picker.lines(width, usize::from(area.height.saturating_sub(5)).clamp(1, 12), cx));
            [
                (&[Action::Open], "open"),
                (&[Action::Up, Action::Down], "choose"),
                (&[Action::Scope], "type a command"),
                (&[Action::Back], "close"),
            ]
        } else {
            lines.extend(self.command.lines(width, cx));
            [
                (&[Action::Open], "review"),
                (&[Action::Up, Action::Down], "field"),
                (&[Action::Scope], "pick a file"),
                (&[Action::Back], "close"),
            ]
        };
        let title = format!("Submit to {}", cx.board.place);
        Dialog { title, lines: &lines, scope: Scope::Form, hints: &hints }.draw(area, buf, cx, &mut Scroll::default());
    }
}

//! Why a workload waits or failed, with remedies that open their action's own dialog.

use std::time::Instant;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::Line;

use super::confirm::{Choice, Confirm};
use super::logs::Logs;
use super::{Dialog, Scroll, View};
use crate::console::config::action::Action;
use crate::console::config::keymap::Scope;
use crate::console::config::theme::Role;
use crate::console::context::{Context, Hint, Reply};
use crate::console::task::Live;
use crate::console::text::wrap;
use crate::console::widgets::labelled;
use crate::model::Uid;
use crate::ops::{self, Remedy};
use crate::report::text::plain;

pub struct Why {
    target: Uid,
    answer: Live<ops::Result<ops::Why>>,
    /// Held whole, so the cursor stays on its remedy when the list changes.
    chosen: Option<Remedy>,
    scroll: Scroll,
}

impl Why {
    pub fn new(target: Uid) -> Why {
        let answer = Live::new(move |ops, board| ops.why(board.snapshot(ops), target));
        Why { target, answer, chosen: None, scroll: Scroll::default() }
    }

    fn remedies(&self) -> &[Remedy] {
        self.answer.value.iter().flatten().next().map_or(&[], |why| &why.remedies)
    }

    fn position(&self) -> usize {
        let is_chosen = |remedy: &Remedy| {
            self.chosen.as_ref().is_some_and(|it| it.action == remedy.action && it.targets == remedy.targets)
        };
        self.remedies().iter().position(is_chosen).unwrap_or(0)
    }
}

impl View for Why {
    fn scope(&self) -> Scope {
        Scope::Dialog
    }

    fn act(&mut self, action: Action, _: Instant, cx: &Context) -> Reply {
        let (remedies, position) = (self.remedies(), self.position());
        match action {
            Action::Open if !remedies.is_empty() => {
                let Remedy { action, targets, .. } = remedies[position].clone();
                Confirm::ask(vec![Choice::action("", action, targets)], cx)
            }
            Action::Logs => Reply::open(Logs::new(self.target, cx)),
            Action::Why => Reply::Close,
            Action::Up | Action::Down => {
                let next = if action == Action::Up { position.saturating_sub(1) } else { position + 1 };
                self.chosen = remedies.get(next).or(remedies.last()).cloned();
                self.scroll.act(action)
            }
            _ => self.scroll.act(action),
        }
    }

    fn poll(&mut self, cx: &Context) {
        self.answer.poll(cx);
    }

    fn draw(&mut self, area: Rect, buf: &mut Buffer, cx: &Context) {
        let (theme, width) = (&cx.theme, Dialog::text_width(area));
        let mut hints: Vec<Hint<'_>> = vec![(&[Action::Logs], "logs"), (&[Action::Back], "close")];
        let (title, lines) = match &self.answer.value {
            None => ("Why".to_owned(), vec![theme.span(Role::Dim, "Working it out…").into()]),
            Some(Err(error)) => ("Why".to_owned(), wrap(&Line::raw(plain(&error.to_string())), width.into(), true)),
            Some(Ok(why)) => {
                let mut lines = wrap(&theme.badge(why.state, plain(&why.message)).into(), width.into(), true);
                if !why.lines.is_empty() {
                    lines.push(Line::default());
                }
                lines.extend(labelled(why.lines.iter().map(|line| (line.label, line.text.as_str())), width, theme));
                if !why.remedies.is_empty() {
                    lines.extend([Line::default(), theme.span(Role::Header, "Remedies").into()]);
                    hints.insert(0, (&[Action::Open], "preview remedy"));
                }
                if why.remedies.len() > 1 {
                    hints.insert(1, (&[Action::Up, Action::Down], "choose"));
                }
                for (index, remedy) in why.remedies.iter().enumerate() {
                    let chosen = index == self.position();
                    let rows = labelled(
                        [(if chosen { theme.glyph(Role::Selection) } else { " " }, remedy.text.as_str())],
                        width,
                        theme,
                    );
                    lines.extend(
                        rows.into_iter().map(|row| if chosen { row.style(theme.style(Role::Selection)) } else { row }),
                    );
                }
                (format!("Why is {} {}?", why.reference, why.state.to_string().to_lowercase()), lines)
            }
        };
        Dialog { title, lines: &lines, scope: Scope::Dialog, hints: &hints }.draw(area, buf, cx, &mut self.scroll);
    }
}

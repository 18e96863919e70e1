//! The lines around the panes: the header, the last result, and the key hints.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Clear, Widget};

use super::config::action::Action;
use super::config::keymap::Scope;
use super::config::theme::Role;
use super::context::{Context, Hint};
use super::text::{cut, share, wrap};
use super::widgets::{draw_lines, padded};
use crate::model::State;
use crate::report::{self, text};

/// The last result. It stays until the next key.
pub enum Notice {
    Busy,
    Done(String),
    Warnings(Vec<String>),
    Failed(String),
}

impl Notice {
    /// Draws it on the last line of `area`, and on those above if it is long.
    pub fn draw(&self, area: Rect, buf: &mut Buffer, cx: &Context) {
        let theme = &cx.theme;
        let span = match self {
            Notice::Busy => theme.span(Role::Dim, "Saving…"),
            Notice::Done(message) => theme.badge(State::Succeeded, text::plain(message)),
            Notice::Warnings(warnings) => {
                let all = text::plain(&warnings.join(" ")).into_owned();
                let (room, more) =
                    (usize::from(area.width).saturating_sub(4), format!(" ({} shows all)", cx.key(Action::Help)));
                let shown =
                    if cut(&all, room) == all { all } else { cut(&all, room.saturating_sub(more.len())) + &more };
                theme.span(Role::Queued, format!("! {shown}"))
            }
            Notice::Failed(message) => theme.span(Role::Danger, text::plain(message)),
        };
        let lines = wrap(&span.into(), padded(area).width.into(), true);
        let height = lines.len().min(usize::from(area.height / 2)) as u16;
        let place = Rect { y: area.bottom() - height, height, ..area };
        Clear.render(place, buf);
        buf.set_style(place, theme.base());
        draw_lines(&lines, padded(place), buf);
    }
}

/// The place, its banners, and how much work is in which state. Words go when room is short.
pub fn header(area: Rect, buf: &mut Buffer, cx: &Context) {
    let Context { board, theme, .. } = cx;
    let line = |roomy: bool| {
        let mut parts = vec![theme.span(Role::Focus, "batchdeck")];
        match cx.ops.read_only() {
            Some(origin) if roomy => {
                parts.push(theme.span(Role::ReadOnly, format!(" READ-ONLY: {} ", text::plain(origin))))
            }
            Some(_) => parts.push(theme.span(Role::ReadOnly, " READ-ONLY ")),
            None => {}
        }
        if board.fault.is_some() {
            parts.push(theme.span(Role::Stale, " STALE "));
        }
        parts.push(theme.span(Role::Header, text::plain(&board.place)));
        if !board.nodes.is_empty() {
            let resource = report::scarcest(&board.queues);
            let share = share(&resource, board.queues.used.get(&resource), board.queues.deserved.get(&resource));
            parts.push(Span::raw(format!("{} {share}", text::resource_name(&resource))));
        }
        for state in [State::Running, State::Queued, State::Waiting, State::Suspended, State::Failed] {
            match board.rows.iter().filter(|row| row.state == state).count() {
                0 => {}
                count if roomy => {
                    parts.push(theme.badge(state, format!("{count} {}", state.to_string().to_lowercase())))
                }
                count => parts.push(theme.badge(state, count)),
            }
        }
        parts.into_iter().flat_map(|part| [Span::raw("  "), part]).skip(1).collect::<Line<'_>>()
    };
    let area = padded(area);
    Some(line(true))
        .filter(|roomy| roomy.width() <= area.width.into())
        .unwrap_or_else(|| line(false))
        .render(area, buf);
}

/// The keys that matter now, with help and quit always in view.
pub fn hints(area: Rect, buf: &mut Buffer, cx: &Context, scope: Scope, hints: &[Hint<'_>]) {
    let area = padded(area);
    let always = cx.hints(scope, &[(&[Action::Help], "help"), (&[Action::Close], "quit")], area.width);
    cx.hints(scope, hints, area.width.saturating_sub(always.width() as u16 + 2)).render(area, buf);
    always.right_aligned().render(area, buf);
}

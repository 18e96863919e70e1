//! What opens over the overview. Views form a stack, and only the top one gets keys.

pub mod confirm;
pub mod help;
mod log_window;
pub mod logs;
pub mod message;
pub mod metrics;
pub mod output;
pub mod page;
pub mod submit;
pub mod why;

use std::time::Instant;

use crossterm::event::Event;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Modifier;
use ratatui::text::Line;

use super::config::action::Action;
use super::config::keymap::Scope;
use super::config::theme::Role;
use super::context::{Context, Hint, Reply};
use super::widgets::{Border, draw_lines, moved, padded};

pub trait View {
    fn scope(&self) -> Scope;

    /// `pressed` is when the key arrived.
    fn act(&mut self, action: Action, pressed: Instant, cx: &Context) -> Reply;

    /// Whether the submit key opens it again as it was left.
    fn is_draft(&self) -> bool {
        false
    }

    /// Takes a paste, or a key that is bound to nothing.
    fn type_in(&mut self, _event: &Event) {}

    /// Collects background work, and starts what is due.
    fn poll(&mut self, _cx: &Context) {}

    fn draw(&mut self, area: Rect, buf: &mut Buffer, cx: &Context);
}

/// Lines that scroll when there are too many.
#[derive(Default)]
struct Scroll {
    top: usize,
    last: usize,
    page: usize,
}

impl Scroll {
    fn act(&mut self, action: Action) -> Reply {
        moved(action, self.top, self.last, self.page).map_or(Reply::Ignored, |top| {
            self.top = top;
            Reply::Handled
        })
    }

    /// Takes the size of the text and its room, and says what is out of view.
    fn fit(&mut self, count: usize, page: usize) -> String {
        (self.page, self.last) = (page, count.saturating_sub(page));
        self.top = self.top.min(self.last);
        match (self.top, self.last - self.top) {
            (0, 0) => String::new(),
            (above, 0) => format!("↑ {above} more"),
            (_, below) => format!("↓ {below} more"),
        }
    }
}

/// A box in the middle of the screen, as tall as its lines, over a faded background.
struct Dialog<'a> {
    title: String,
    lines: &'a [Line<'a>],
    scope: Scope,
    hints: &'a [Hint<'a>],
}

impl Dialog<'_> {
    /// The width that a dialog's lines get on this screen.
    fn text_width(area: Rect) -> u16 {
        let width = if area.width < 92 { area.width } else { (area.width / 3 * 2).clamp(80, 100) };
        width.saturating_sub(4)
    }

    fn draw(self, area: Rect, buf: &mut Buffer, cx: &Context, scroll: &mut Scroll) {
        for position in area.positions() {
            buf[position].set_style(cx.theme.style(Role::Dim).remove_modifier(Modifier::BOLD | Modifier::REVERSED));
        }
        let width = (Self::text_width(area) + 4).min(area.width);
        let height = (self.lines.len() + 2).min(area.height.into()) as u16;
        // The top edge stays put while the text grows, unless it needs the room.
        let y = area.y + (area.height / 5).min(area.height - height);
        let place = Rect::new(area.x + (area.width - width) / 2, y, width, height);
        let more = scroll.fit(self.lines.len(), usize::from(height.saturating_sub(2)));
        let footer = cx.hints(self.scope, self.hints, width.saturating_sub(6));
        let border =
            Border { title: self.title, footer, footer_corner: more.into(), focused: true, ..Border::default() };
        let inner = padded(border.draw(place, buf, &cx.theme));
        draw_lines(&self.lines[scroll.top..], inner, buf);
    }
}

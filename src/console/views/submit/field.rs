//! One labelled line of text input.

use crossterm::event::Event;
use ratatui::text::{Line, Span};
use tui_input::Input;
use tui_input::backend::crossterm::EventHandler;
use unicode_width::UnicodeWidthChar;

use crate::console::config::theme::{Role, Theme};
use crate::report::text::sanitize;

/// The width of the column of labels.
pub const LABEL: usize = 10;

#[derive(Default)]
pub struct Field(Input);

impl Field {
    pub fn new(text: String) -> Field {
        Field(Input::new(text))
    }

    pub fn text(&self) -> &str {
        self.0.value()
    }

    /// Says whether the text changed. A pasted script keeps its line breaks.
    pub fn type_in(&mut self, event: &Event) -> bool {
        let Event::Paste(pasted) = event else { return self.0.handle_event(event).is_some_and(|change| change.value) };
        let pasted = sanitize(pasted).replace("\r\n", "\n").replace('\r', "\n");
        let pasted = pasted.trim_end_matches('\n');
        let (text, cursor) = (self.text(), self.0.cursor());
        let joined = text.chars().take(cursor).chain(pasted.chars()).chain(text.chars().skip(cursor)).collect();
        self.0 = Input::new(joined).with_cursor(cursor + pasted.chars().count());
        true
    }

    /// The label and as much of the text as fits, scrolled to the cursor when `focused`.
    pub fn line(&self, label: &str, placeholder: &str, focused: bool, width: u16, theme: &Theme) -> Line<'static> {
        let mut line = Line::from(theme.span(if focused { Role::Focus } else { Role::Dim }, format!("{label:LABEL$}")));
        let (text, role) = if self.text().is_empty() { (placeholder, Role::Dim) } else { (self.text(), Role::Text) };
        let line_break = if theme.ascii { ';' } else { '↵' };
        let cells: Vec<char> = text
            .chars()
            .map(|c| {
                if c == '\n' {
                    line_break
                } else if c.is_control() {
                    ' '
                } else {
                    c
                }
            })
            .chain([' '])
            .collect();
        let cursor = if focused { self.0.cursor().min(cells.len() - 1) } else { 0 };
        let mut room = usize::from(width).saturating_sub(LABEL + 2);
        let fits = |c: &&char| room.checked_sub(c.width().unwrap_or(0)).map(|left| room = left).is_some();
        let first = cursor - cells[..cursor].iter().rev().take_while(fits).count();
        let under = theme.style(if focused { Role::Selection } else { role });
        line.push_span(theme.span(role, String::from_iter(&cells[first..cursor])));
        line.push_span(Span::styled(cells[cursor].to_string(), under));
        line.push_span(theme.span(role, String::from_iter(cells[cursor + 1..].iter().take(width.into()))));
        line
    }
}

//! A bounded piece of a log, read around one byte offset. The size of the log never matters.

use ansi_to_tui::IntoText;
use ratatui::text::Line;

use crate::backend;
use crate::report::text::log_line;

/// The most that is read on each side of the anchor.
const REACH_BYTES: u64 = 96 << 10;
const REACH_LINES: usize = 600;

#[derive(Default)]
pub struct Window {
    /// Each line with the offset of its first byte.
    pub lines: Vec<(u64, Line<'static>)>,
    /// The offset after the last line.
    pub end: u64,
    /// The length of the log when this was read.
    pub length: u64,
}

impl Window {
    /// Reads around `anchor`, which is the start of a line, or else the end of the log.
    pub fn read(
        anchor: Option<u64>,
        length: u64,
        read: impl Fn(u64, usize) -> backend::Result<Vec<u8>>,
    ) -> backend::Result<Window> {
        let anchor = anchor.unwrap_or(length).min(length);
        let start = anchor.saturating_sub(REACH_BYTES);
        let bytes = read(start, (length.min(anchor + REACH_BYTES) - start) as usize)?;
        let mut end = start;
        let mut pieces: Vec<(u64, &[u8])> = Vec::new();
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            pieces.push((end, piece));
            end += piece.len() as u64;
        }
        let middle = pieces.partition_point(|(offset, _)| *offset < anchor);
        // The first piece may be the tail of a line. It stays only when it is most of what there is.
        let cut_short = start > 0 && pieces.first().is_some_and(|(_, piece)| (piece.len() as u64) < REACH_BYTES / 2);
        let first = middle.saturating_sub(REACH_LINES).max(usize::from(cut_short));
        let kept = &pieces[first..pieces.len().min(middle + REACH_LINES).max(first)];
        let end = kept.last().map_or(end, |(offset, piece)| offset + piece.len() as u64);

        // Parsed together, because a colour lasts beyond the end of its line.
        let text = |piece: &[u8]| log_line(String::from_utf8_lossy(piece).trim_end_matches('\n')) + "\n";
        let joined: String = kept.iter().map(|(_, piece)| text(piece)).collect();
        let lines =
            joined.into_text().unwrap_or_default().lines.into_iter().chain(std::iter::repeat_with(Line::default));
        Ok(Window { lines: kept.iter().map(|(offset, _)| *offset).zip(lines).collect(), end, length })
    }

    /// Whether the last line goes on for so long that reading from its start would get no further.
    pub fn ends_in_a_long_line(&self) -> bool {
        self.end < self.length && self.lines.last().is_some_and(|(offset, _)| self.end - offset > REACH_BYTES / 2)
    }

    pub fn start(&self) -> u64 {
        self.lines.first().map_or(0, |(offset, _)| *offset)
    }
}

#[cfg(test)]
mod tests {
    use ratatui::style::Color;

    use super::*;

    fn of(log: &[u8], anchor: Option<u64>) -> Window {
        Window::read(anchor, log.len() as u64, |offset, max| Ok(log[offset as usize..][..max].to_vec())).unwrap()
    }

    #[test]
    fn colours_last_and_a_progress_bar_takes_one_line() {
        let window = of(b"\x1b[31mred\n\nstill\x1b[0m\x1b[2J\n10%\r99%\nbad \xff end", None);
        let lines: Vec<_> = window.lines.iter().map(|(_, line)| line.to_string()).collect();
        assert_eq!(lines, ["red", "", "still", "99%", "bad \u{fffd} end"]);
        assert_eq!(window.lines[2].1.spans[0].style.fg, Some(Color::Red));
    }

    #[test]
    fn a_window_is_small_and_holds_whole_lines_around_its_anchor() {
        let log: String = (0..200_000).map(|number| format!("{number:09}\n")).collect();
        for anchor in [Some(0), Some(1_000_000), None] {
            let window = of(log.as_bytes(), anchor);
            assert!((REACH_LINES..=2 * REACH_LINES).contains(&window.lines.len()));
            assert!((window.start()..=window.end).contains(&anchor.unwrap_or(window.length)));
            assert!(window.lines.iter().all(|(offset, line)| line.to_string() == format!("{:09}", offset / 10)));
        }
    }
}

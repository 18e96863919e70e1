//! The terminal: takes it over, gives it back whatever happens, and writes only cells that changed.
//!
//! Panes draw in Unicode and full colour. Each frame is reduced here to what the terminal can
//! show, so no pane and no coloured log can get past `NO_COLOR` or ASCII mode.

use std::io::{self, BufWriter, Stdout};
use std::sync::atomic::{AtomicBool, Ordering};

use crossterm::clipboard::CopyToClipboard;
use crossterm::event::{DisableBracketedPaste, EnableBracketedPaste};
use crossterm::terminal::{
    self, BeginSynchronizedUpdate, Clear, ClearType, EndSynchronizedUpdate, EnterAlternateScreen, LeaveAlternateScreen,
};
use crossterm::{cursor, execute, queue};
use ratatui::backend::{Backend, CrosstermBackend};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Color;

/// Whether the terminal is ours. A panic hook has no other way to know.
static TAKEN: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Colours {
    None,
    Indexed,
    True,
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Whether the locale names a character set other than UTF-8. An unset locale says nothing.
pub fn locale_lacks_unicode() -> bool {
    let locale = ["LC_ALL", "LC_CTYPE", "LANG"].into_iter().find_map(variable);
    locale.is_some_and(|locale| !locale.to_lowercase().replace('-', "").contains("utf8"))
}

/// Owns the terminal until it is dropped.
pub struct Screen {
    backend: CrosstermBackend<BufWriter<Stdout>>,
    /// What the terminal shows; `None` when that is unknown.
    shown: Option<Buffer>,
    area: Rect,
    colours: Colours,
    ascii: bool,
}

impl Screen {
    pub fn open(ascii: bool) -> io::Result<Screen> {
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            give_back();
            report(panic);
            // A console that has lost one of its threads would show stale work as live.
            std::process::exit(101);
        }));
        let colours = match (variable("NO_COLOR"), variable("COLORTERM").as_deref()) {
            (Some(_), _) => Colours::None,
            (None, Some("truecolor" | "24bit")) => Colours::True,
            (None, _) => Colours::Indexed,
        };
        let backend = CrosstermBackend::new(BufWriter::with_capacity(1 << 16, io::stdout()));
        let mut screen = Screen { backend, shown: None, area: Rect::ZERO, colours, ascii };
        screen.take()?;
        Ok(screen)
    }

    /// Enters raw mode and the alternate screen, at the start and after ctrl-z.
    pub fn take(&mut self) -> io::Result<()> {
        terminal::enable_raw_mode()?;
        TAKEN.store(true, Ordering::SeqCst);
        execute!(self.backend, EnterAlternateScreen, EnableBracketedPaste, cursor::Hide)?;
        self.repaint()
    }

    /// Measures the terminal again and makes the next frame a whole one.
    pub fn repaint(&mut self) -> io::Result<()> {
        let (width, height) = terminal::size()?;
        self.area = Rect::new(0, 0, width, height);
        self.shown = None;
        Ok(())
    }

    /// Asks the terminal to put `text` on the clipboard, which works over SSH too.
    pub fn copy(&mut self, text: &str) -> io::Result<()> {
        execute!(self.backend, CopyToClipboard::to_clipboard_from(text))
    }

    /// Shows what `paint` draws. Writes nothing when that is what the terminal already shows.
    pub fn draw(&mut self, paint: impl FnOnce(&mut Buffer)) -> io::Result<()> {
        let mut frame = Buffer::empty(self.area);
        paint(&mut frame);
        reduce(&mut frame, self.colours, self.ascii);
        if self.shown.as_ref() == Some(&frame) {
            return Ok(());
        }
        queue!(self.backend, BeginSynchronizedUpdate)?;
        if self.shown.is_none() {
            queue!(self.backend, Clear(ClearType::All))?;
        }
        let shown = self.shown.get_or_insert_with(|| Buffer::empty(self.area));
        self.backend.draw(shown.diff(&frame).into_iter())?;
        *shown = frame;
        execute!(self.backend, EndSynchronizedUpdate)
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        give_back();
    }
}

/// Leaves the terminal as it was found. Errors are ignored: after a hang-up there is none to restore.
pub fn give_back() {
    if TAKEN.swap(false, Ordering::SeqCst) {
        let _ = execute!(io::stdout(), DisableBracketedPaste, LeaveAlternateScreen, cursor::Show);
        let _ = terminal::disable_raw_mode();
    }
}

fn reduce(frame: &mut Buffer, colours: Colours, ascii: bool) {
    for cell in &mut frame.content {
        for colour in [&mut cell.fg, &mut cell.bg] {
            *colour = match (colours, *colour) {
                (Colours::None, _) => Color::Reset,
                (Colours::Indexed, Color::Rgb(red, green, blue)) => Color::Indexed(nearest_indexed([red, green, blue])),
                (_, colour) => colour,
            };
        }
        if ascii && let Some(plain) = cell.symbol().chars().next().and_then(to_ascii) {
            cell.set_char(plain);
        }
    }
}

/// The nearest of the 256-colour palette's cube and grey ramp.
fn nearest_indexed(rgb: [u8; 3]) -> u8 {
    const LEVELS: [u8; 6] = [0, 95, 135, 175, 215, 255];
    let steps = rgb.map(|part| (0..6u8).min_by_key(|&step| LEVELS[usize::from(step)].abs_diff(part)).unwrap_or(0));
    let mean = rgb.iter().map(|&part| u16::from(part)).sum::<u16>() / 3;
    let grey = (mean.saturating_sub(3) / 10).min(23) as u8;
    let error = |other: [u8; 3]| rgb.iter().zip(other).map(|(a, b)| u32::from(a.abs_diff(b)).pow(2)).sum::<u32>();
    if error([8 + 10 * grey; 3]) < error(steps.map(|step| LEVELS[usize::from(step)])) {
        232 + grey
    } else {
        16 + 36 * steps[0] + 6 * steps[1] + steps[2]
    }
}

/// The stand-in for a character that batchdeck itself draws with.
fn to_ascii(c: char) -> Option<char> {
    Some(match c {
        '─' | '–' | '—' => '-',
        '━' | '═' => '=',
        '│' | '┃' | '║' => '|',
        '\u{2500}'..='\u{257f}' => '+',
        '▸' | '→' | '›' => '>',
        '◂' | '←' => '<',
        '↑' => '^',
        '↓' => 'v',
        '×' => 'x',
        '…' => '~',
        '·' => '.',
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    /// Runs itself again in a pseudo-terminal, where it takes the screen and panics on another thread.
    #[test]
    fn a_panic_is_reported_after_the_terminal_is_restored() {
        const CHILD: &str = "BATCHDECK_TEST_PANIC";
        if variable(CHILD).is_some() {
            let _screen = Screen::open(false).unwrap();
            std::thread::spawn(|| panic!("on purpose")).join().unwrap_err();
            unreachable!("the panic ends the process");
        }
        let pty = portable_pty::native_pty_system().openpty(Default::default()).unwrap();
        let mut command = portable_pty::CommandBuilder::new(std::env::current_exe().unwrap());
        command.args(["--nocapture", "a_panic_is_reported_after_the_terminal_is_restored"]);
        command.env(CHILD, "1");
        let mut child = pty.slave.spawn_command(command).unwrap();
        drop(pty.slave);
        let mut output = Vec::new();
        // The end of a pseudo-terminal's output can come as an error.
        let _ = pty.master.try_clone_reader().unwrap().read_to_end(&mut output);
        let output = String::from_utf8_lossy(&output);
        assert_eq!(child.wait().unwrap().exit_code(), 101);
        let (_, after) = output.split_once("\x1b[?1049l").expect("it leaves the alternate screen");
        // Only a terminal that is no longer raw adds the return.
        assert!(after.contains("on purpose\r\n") && !after.contains("ends the process"), "{output:?}");
    }

    #[test]
    fn true_colours_become_the_nearest_indexed_ones() {
        let cases =
            [([255, 0, 0], 196), ([0, 0, 0], 16), ([255, 255, 255], 231), ([20, 23, 28], 234), ([95, 135, 175], 67)];
        for (rgb, index) in cases {
            assert_eq!(nearest_indexed(rgb), index, "{rgb:?}");
        }
    }
}

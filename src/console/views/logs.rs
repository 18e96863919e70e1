//! The output of one pod at a time, with keys for the other members and for earlier tries.

use std::thread;
use std::time::{Duration, Instant};

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Color;
use ratatui::text::{Line, Span};

use super::View;
use super::log_window::Window;
use crate::backend::{self, PodRun};
use crate::console::config::action::Action;
use crate::console::config::keymap::Scope;
use crate::console::config::theme::Role;
use crate::console::context::{Context, Hint, Reply};
use crate::console::task::{Live, Task};
use crate::console::text::wrap;
use crate::console::widgets::{Border, draw_lines, draw_note, moved, padded};
use crate::model::{State, Uid};
use crate::report::text::{bytes, plain};

/// The pauses between looks at the length of a running pod's log. They grow while it is quiet.
const GROWTH_CHECK: [Duration; 2] = [Duration::from_millis(100), Duration::from_secs(1)];
/// A new window is read when fewer rows than this are left beyond the screen.
const LOOK_AHEAD: usize = 150;
const PAN: usize = 16;

/// The tries of each member, oldest first. Members are in the order in which they first ran.
type Members = Vec<Vec<PodRun>>;

fn members(runs: Vec<PodRun>) -> Members {
    let mut members: Members = Vec::new();
    let mut places = rustc_hash::FxHashMap::default();
    for run in runs {
        let place = *places.entry(run.pod_name.clone()).or_insert(members.len());
        members.resize(members.len().max(place + 1), Vec::new());
        members[place].push(run);
    }
    members
}

fn state(run: &PodRun) -> State {
    match (run.finished, run.exit_code) {
        (None, _) => State::Running,
        (_, Some(0)) => State::Succeeded,
        _ => State::Failed,
    }
}

/// The first member to fail, else the first that runs, else the last to start.
fn most_telling(members: &Members) -> Option<&PodRun> {
    let latest = || members.iter().filter_map(|tries| tries.last());
    let failed = latest().filter(|run| state(run) == State::Failed).min_by_key(|run| run.finished);
    failed.or_else(|| latest().find(|run| run.finished.is_none())).or_else(|| latest().next_back())
}

/// The reading of one run's log.
#[derive(Default)]
struct Reader {
    window: Option<Window>,
    error: Option<String>,
    task: Task<backend::Result<Window>>,
    /// What the last read was for: its anchor, and whether the pod had ended.
    asked: Option<(Option<u64>, bool)>,
    /// The window as rows on the screen, each with its line's offset, and the width they were made for.
    rows: Vec<(u64, Line<'static>)>,
    width: Option<usize>,
    /// The offset of the top line and the row within it. `None` follows the end.
    top: Option<(u64, usize)>,
    page: usize,
}

impl Reader {
    fn last_top(&self) -> usize {
        self.rows.len().saturating_sub(self.page)
    }

    fn top_row(&self) -> usize {
        let row = |(offset, within)| self.rows.partition_point(|(start, _)| *start < offset) + within;
        self.top.map_or(usize::MAX, row).min(self.last_top())
    }

    fn scroll_to(&mut self, row: usize) {
        // A progress bar can be one row on the screen and still fill the window. Skip through it.
        if let Some(window) = self.window.as_ref().filter(|window| window.ends_in_a_long_line())
            && row.min(self.top_row()) >= self.last_top()
        {
            self.top = Some((window.end, 0));
            return;
        }
        let at_end = row >= self.last_top() && self.window.as_ref().is_none_or(|window| window.end >= window.length);
        let place = |&(offset, _): &(u64, _)| (offset, row - self.rows.partition_point(|(start, _)| *start < offset));
        self.top = self.rows.get(row).filter(|_| !at_end).map(place);
    }

    /// Whether the screen is at or past an edge of the window, with more of the log beyond it.
    fn needs_moving(&self, window: &Window) -> bool {
        let row = self.top_row();
        let near_start = row < LOOK_AHEAD && window.start() > 0 && self.top.is_some();
        let near_end = row + LOOK_AHEAD > self.last_top() && window.end < window.length;
        near_start || near_end || self.top.is_some_and(|(offset, _)| offset < window.start())
    }

    fn poll(&mut self, run: &PodRun, cx: &Context) {
        match self.task.take() {
            Some(Ok(window)) => (self.window, self.width, self.error) = (Some(window), None, None),
            Some(Err(error)) => self.error = Some(error.to_string()),
            None => {}
        }
        let (anchor, ended) = (self.top.map(|(offset, _)| offset), run.finished.is_some());
        let stale = self.asked.is_none_or(|(asked, had_ended)| {
            had_ended != ended
                || (asked != anchor
                    && (anchor.is_none() || self.window.as_ref().is_some_and(|window| self.needs_moving(window))))
        });
        if !stale && (ended || !self.task.is_idle() || self.error.is_some()) {
            return;
        }
        let known = self.window.as_ref().map(|window| window.length).filter(|_| !stale);
        let run = run.clone();
        self.asked = Some((anchor, ended));
        self.task = Task::spawn(cx, move |ops, wanted| {
            let [mut pause, longest] = GROWTH_CHECK;
            loop {
                if known.is_some() {
                    thread::sleep(pause);
                    pause = (pause + pause / 8).min(longest);
                }
                let length = ops.place().log_length(&run)?;
                if Some(length) != known || !wanted() {
                    return Window::read(anchor, length, |offset, max| ops.place().read_log(&run, offset, max));
                }
            }
        });
    }

    fn lay_out(&mut self, width: usize, page: usize) {
        self.page = page;
        if self.width.replace(width) != Some(width) {
            let lines = self.window.iter().flat_map(|window| &window.lines);
            self.rows = lines
                .flat_map(|(offset, line)| wrap(line, width, false).into_iter().map(|row| (*offset, row)))
                .collect();
        }
    }
}

pub struct Logs {
    name: String,
    members: Live<backend::Result<Members>>,
    /// The pod whose output is shown.
    shown: Option<Uid>,
    /// Whether the user chose that pod. Until then the view moves on to each new try.
    pinned: bool,
    reader: Reader,
    wrapped: bool,
    pan: usize,
}

impl Logs {
    pub fn new(target: Uid, cx: &Context) -> Logs {
        Logs {
            name: cx.board.reference(target),
            members: Live::new(move |ops, _| ops.place().runs(target).map(members)),
            shown: None,
            pinned: false,
            reader: Reader::default(),
            wrapped: true,
            pan: 0,
        }
    }

    fn all(&self) -> &[Vec<PodRun>] {
        self.members.value.iter().flatten().next().map_or(&[], Vec::as_slice)
    }

    /// The member and the try that are shown.
    fn place(&self) -> Option<(usize, usize)> {
        let in_member = |(member, tries): (usize, &Vec<PodRun>)| {
            Some((member, tries.iter().position(|run| Some(run.pod) == self.shown)?))
        };
        self.all().iter().enumerate().find_map(in_member)
    }

    fn show(&mut self, pod: Option<Uid>) {
        if pod.is_some() && pod != self.shown {
            (self.shown, self.reader) = (pod, Reader::default());
        }
    }

    fn corner(&self, cx: &Context) -> Line<'static> {
        let Some((member, attempt)) = self.place() else { return Line::default() };
        let (members, tries) = (self.all().len(), &self.all()[member]);
        let run = &tries[attempt];
        let mut words = String::new();
        if members > 1 {
            words += &format!("member {} of {members}, ", member + 1);
        }
        if tries.len() > 1 {
            words += &format!("try {} of {}, ", attempt + 1, tries.len());
        }
        let end = match run.exit_code {
            _ if run.finished.is_none() => "running".to_owned(),
            Some(code) => format!("exit {code}"),
            None => plain(&run.reason).into_owned(),
        };
        Line::from(vec![words.into(), cx.theme.badge(state(run), end)])
    }

    /// Draws the log. Only the view that has the focus shows its keys.
    pub fn draw_pane(&mut self, area: Rect, buf: &mut Buffer, cx: &Context, focused: bool) {
        let run = self.place().map(|(member, attempt)| self.all()[member][attempt].clone());
        let mut hints: Vec<Hint<'_>> = vec![(&[Action::Back], "back")];
        if self.all().len() > 1 {
            hints.push((&[Action::NextMember], "member"));
        }
        if self.all().iter().any(|tries| tries.len() > 1) {
            hints.push((&[Action::EarlierTry, Action::LaterTry], "try"));
        }
        hints.extend::<[Hint<'_>; 3]>([
            (&[Action::First], "top"),
            (&[Action::Follow], "follow"),
            (&[Action::Wrap], "wrap"),
        ]);
        let position = match (self.reader.top, &self.reader.window) {
            (Some((offset, _)), Some(window)) => {
                format!("paused at {}% of {}B", offset * 100 / window.length.max(1), bytes(window.length))
            }
            _ if run.as_ref().is_some_and(|run| run.finished.is_none()) => "following".to_owned(),
            _ => String::new(),
        };
        let border = Border {
            title: format!("Logs: {}", run.as_ref().map_or(self.name.as_str(), |run| &run.pod_name)),
            corner: self.corner(cx),
            footer: if focused { cx.hints(Scope::Logs, &hints, area.width.saturating_sub(6)) } else { Line::default() },
            footer_corner: cx.theme.span(Role::Dim, position).into(),
            focused,
        };
        let inner = border.draw(area, buf, &cx.theme);
        let text = padded(inner);
        self.reader.lay_out(if self.wrapped { text.width.into() } else { usize::MAX }, text.height.into());
        let note = match (&self.members.value, &self.reader) {
            (Some(Err(error)), _) => error.to_string(),
            (Some(Ok(_)), _) if run.is_none() => "Nothing has run yet. Output appears here when it starts.".to_owned(),
            (_, Reader { error: Some(error), .. }) => error.clone(),
            (_, Reader { window: Some(window), .. }) if window.length == 0 => "No output.".to_owned(),
            _ => String::new(),
        };
        if !note.is_empty() {
            return draw_note(&note, inner, buf, &cx.theme);
        }
        let rows = self.reader.rows[self.reader.top_row()..].iter().map(|(_, row)| row);
        if self.wrapped {
            draw_lines(rows, text, buf);
        } else {
            let panned: Vec<_> = rows.take(text.height.into()).map(|row| without_columns(row, self.pan)).collect();
            draw_lines(&panned, text, buf);
        }
        // A log's colour reset means the terminal's own colours, which a theme may have replaced.
        let base = cx.theme.base();
        for position in text.positions() {
            let cell = &mut buf[position];
            for (colour, themed) in [(&mut cell.fg, base.fg), (&mut cell.bg, base.bg)] {
                *colour = themed.filter(|_| *colour == Color::Reset).unwrap_or(*colour);
            }
        }
    }
}

fn without_columns<'a>(row: &'a Line<'a>, count: usize) -> Line<'a> {
    row.styled_graphemes(row.style).skip(count).take(1024).map(|cell| Span::styled(cell.symbol, cell.style)).collect()
}

impl View for Logs {
    fn scope(&self) -> Scope {
        Scope::Logs
    }

    fn act(&mut self, action: Action, _: Instant, _: &Context) -> Reply {
        let (member, attempt) = self.place().unwrap_or_default();
        let count = self.all().len().max(1);
        let run = match action {
            Action::NextMember => self.all().get((member + 1) % count).and_then(|tries| tries.last()),
            Action::PreviousMember => self.all().get((member + count - 1) % count).and_then(|tries| tries.last()),
            Action::EarlierTry => self.all().get(member).and_then(|tries| tries.get(attempt.checked_sub(1)?)),
            Action::LaterTry => self.all().get(member).and_then(|tries| tries.get(attempt + 1)),
            _ => None,
        };
        if let Some(pod) = run.map(|run| run.pod) {
            self.pinned = true;
            self.show(Some(pod));
            return Reply::Handled;
        }
        let reader = &mut self.reader;
        match action {
            Action::Logs => return Reply::Close,
            Action::Follow | Action::Last => reader.top = None,
            Action::First => reader.top = Some((0, 0)),
            Action::Wrap => {
                (self.wrapped, self.pan, reader.top) = (!self.wrapped, 0, reader.top.map(|(offset, _)| (offset, 0)))
            }
            Action::Left => self.pan = self.pan.saturating_sub(PAN),
            Action::Right => self.pan += PAN,
            _ => match moved(action, reader.top_row(), reader.last_top(), reader.page) {
                Some(row) => reader.scroll_to(row),
                None => return Reply::Ignored,
            },
        }
        Reply::Handled
    }

    fn poll(&mut self, cx: &Context) {
        if self.members.poll(cx) {
            let pod = match (self.place(), &self.members.value) {
                (Some(_), _) if self.pinned || self.reader.top.is_some() => self.shown,
                (Some((member, _)), _) => self.all()[member].last().map(|run| run.pod),
                (None, Some(Ok(members))) => most_telling(members).map(|run| run.pod),
                (None, _) => None,
            };
            self.show(pod);
        }
        if let Some((member, attempt)) = self.place() {
            let run = self.all()[member][attempt].clone();
            self.reader.poll(&run, cx);
        }
    }

    fn draw(&mut self, area: Rect, buf: &mut Buffer, cx: &Context) {
        self.draw_pane(area, buf, cx, true);
    }
}

//! The output and error trace of one task of a Databricks run, read again until the task has ended.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::Line;

use super::{Scroll, View};
use crate::console::config::action::Action;
use crate::console::config::keymap::Scope;
use crate::console::config::theme::Role;
use crate::console::context::{Context, Hint, Reply};
use crate::console::task::Task;
use crate::console::text::wrap;
use crate::console::widgets::{Border, draw_lines, draw_note, padded, paragraphs};
use crate::databricks::{self, Run, RunId};
use crate::model::{State, databricks::Destination};
use crate::ops::{self, databricks::Databricks, databricks::LONGEST_PAUSE};
use crate::report::text::plain;

/// A longer line is shown as several, so that a frame never has to wrap megabytes.
const LONGEST_LINE: usize = 500;

struct Read {
    run: Arc<Run>,
    task: Option<databricks::Task>,
    lines: Vec<String>,
}

pub struct Output {
    /// The default is the chosen workspace.
    destination: Destination,
    id: RunId,
    /// The run, if its owner keeps it fresh.
    known: Option<Arc<Run>>,
    /// Until one is chosen, the first task that failed, or else the latest to start.
    key: Option<String>,
    reading: Task<Option<ops::Result<Read>>>,
    read: Option<Read>,
    error: Option<String>,
    scroll: Scroll,
}

fn read(workspace: &Databricks, id: RunId, known: Option<Arc<Run>>, key: Option<&str>) -> ops::Result<Read> {
    let run = known.map_or_else(|| workspace.run(id).map(Arc::new), Ok)?;
    let is_meant = |task: &&databricks::Task| key.map_or(task.progress.state == State::Failed, |key| task.key == key);
    let task = run.tasks.iter().find(is_meant).or(run.tasks.iter().rev().max_by_key(|task| task.progress.started));
    let text = task.map(|task| workspace.output(task)).transpose()?.unwrap_or_default();
    let mut lines = Vec::new();
    for line in text.lines() {
        // A carriage return rewrites its line.
        let line = Vec::from_iter(plain(line.rsplit('\r').next().unwrap_or_default()).chars());
        lines.extend(line.chunks(LONGEST_LINE).map(String::from_iter).chain(line.is_empty().then(String::new)));
    }
    Ok(Read { task: task.cloned(), run, lines })
}

impl Output {
    pub fn new(id: RunId, key: Option<String>) -> Output {
        let scroll = Scroll { top: usize::MAX, ..Scroll::default() };
        Output {
            destination: Destination::default(),
            id,
            known: None,
            key,
            reading: Task::default(),
            read: None,
            error: None,
            scroll,
        }
    }

    pub fn in_workspace(self, destination: Destination) -> Output {
        Output { destination, ..self }
    }

    pub fn of_known(run: Arc<Run>, key: Option<String>) -> Output {
        Output { known: Some(run.clone()), ..Output::new(run.id, key) }
    }

    pub fn task(&self) -> Option<&str> {
        self.key.as_deref()
    }

    pub fn draw_pane(&mut self, area: Rect, buf: &mut Buffer, cx: &Context, focused: bool) {
        let (theme, width) = (&cx.theme, area.width.saturating_sub(4));
        let mut shown = paragraphs(self.error.as_deref().unwrap_or_default(), theme.style(Role::Queued), width);
        let page = usize::from(area.height.saturating_sub(2)).saturating_sub(shown.len());
        let lines = self.read.as_ref().map_or(&[][..], |read| &read.lines);
        let rows = |line: &String| wrap(&Line::raw(line.as_str()), width.into(), false);
        let heights =
            lines.iter().rev().scan(0, |used, line| Some(*used + rows(line).len()).inspect(|sum| *used = *sum));
        if self.scroll.top >= self.scroll.last {
            self.scroll.top = usize::MAX;
        }
        let more = self.scroll.fit(lines.len(), heights.take_while(|&used| used <= page).count().max(1));
        shown.extend(lines.iter().skip(self.scroll.top).flat_map(rows).take(page));
        let task = self.read.as_ref().and_then(|read| read.task.as_ref());
        let hints: [Hint<'_>; 3] =
            [(&[Action::Back], "back"), (&[Action::NextMember], "task"), (&[Action::Up, Action::Down], "scroll")];
        let border = Border {
            title: format!("Output: run/{} {}", self.id, self.task().unwrap_or_default()),
            corner: task.map(|task| theme.badge(task.progress.state, task.progress.state)).into_iter().collect(),
            footer: cx.hints(Scope::Logs, &hints, if focused { width } else { 0 }),
            footer_corner: more.into(),
            focused,
        };
        let inner = border.draw(area, buf, theme);
        if shown.is_empty() {
            draw_note(if self.read.is_some() { "No output." } else { "Reading…" }, inner, buf, theme);
        }
        draw_lines(&shown, padded(inner), buf);
    }
}

impl View for Output {
    fn scope(&self) -> Scope {
        Scope::Logs
    }

    fn act(&mut self, action: Action, _: Instant, _: &Context) -> Reply {
        let tasks = self.read.as_ref().map_or(&[][..], |read| &read.run.tasks);
        match (action, tasks.iter().position(|task| Some(task.key.as_str()) == self.task())) {
            (Action::Logs, _) => Reply::Close,
            (Action::Follow, _) => self.scroll.act(Action::Last),
            (Action::NextMember | Action::PreviousMember, Some(at)) => {
                let by = if action == Action::NextMember { 1 } else { tasks.len() - 1 };
                *self = Output::new(self.id, Some(tasks[(at + by) % tasks.len()].key.clone()))
                    .in_workspace(self.destination.clone());
                Reply::Handled
            }
            _ => self.scroll.act(action),
        }
    }

    fn poll(&mut self, cx: &Context) {
        match self.reading.take().flatten() {
            Some(Ok(read)) => {
                self.key = read.task.as_ref().map(|task| task.key.clone());
                (self.read, self.error) = (Some(read), None);
            }
            Some(Err(error)) => self.error = Some(error.to_string()),
            None => {}
        }
        let task = self.read.as_ref().and_then(|read| read.task.as_ref());
        let is_whole = self.error.is_none() && task.is_some_and(|task| task.progress.state.is_finished());
        if self.reading.is_idle() && !is_whole {
            let pause = if self.read.is_none() && self.error.is_none() { Duration::ZERO } else { LONGEST_PAUSE };
            let (id, known, key) = (self.id, self.known.clone(), self.key.clone());
            let destination = self.destination.clone();
            self.reading = Task::spawn(cx, move |ops, is_wanted| {
                thread::sleep(pause);
                is_wanted().then(|| read(&ops.databricks().reaching(&destination)?, id, known, key.as_deref()))
            });
        }
    }

    fn draw(&mut self, area: Rect, buf: &mut Buffer, cx: &Context) {
        self.draw_pane(area, buf, cx, true);
    }
}

//! The runs of the Databricks workspace, and what each key does to the selected one.
//!
//! Nothing here waits for the network. With no workspace set up there is no poller and no clock.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;
use unicode_width::UnicodeWidthStr;

use super::Seat;
use super::flow::Flow;
use crate::console::config::action::Action;
use crate::console::config::theme::Role;
use crate::console::context::{Context, Hint, Reply};
use crate::console::task::Task;
use crate::console::text::cut;
use crate::console::views::View;
use crate::console::views::confirm::{Choice, Confirm};
use crate::console::views::message::Message;
use crate::console::views::output::Output;
use crate::console::views::submit::JobForm;
use crate::console::widgets::{Border, Column, Cursor, List, draw_lines, draw_note, labelled, padded, paragraphs};
use crate::databricks::{self, Fault, Run, Snapshot};
use crate::model::{State, Time, Uid};
use crate::ops::{self, databricks::RunFeed, databricks::now};
use crate::report::databricks as report;
use crate::report::text::{plain, some_of};

/// How often the durations of active runs move on.
const TICK: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Runs {
    feed: Option<Box<dyn RunFeed>>,
    /// The profile or the host.
    name: String,
    /// Why there is no feed.
    advice: String,
    snapshot: Arc<Snapshot>,
    uids: Vec<Uid>,
    cursor: Cursor,
    /// Until a key has been pressed here, the cursor stays on the first row.
    touched: bool,
    /// A run to select as soon as it is listed.
    sought: Option<Uid>,
    /// The run whose tasks the feed was asked for.
    followed: Option<Uid>,
    /// The run that `tasks` shows.
    detail: Option<Arc<Run>>,
    tasks: Flow,
    /// The tasks chosen for a repair.
    marked: BTreeSet<String>,
    tail: Option<Output>,
    tick: Task<()>,
    /// Looks for credentials again.
    search: Task<databricks::Result<String>>,
}

impl Runs {
    /// `found` is the workspace's name, or why it has none.
    pub fn connect(&mut self, found: databricks::Result<String>, cx: &Context) {
        match found {
            Err(error) if error.fault == Fault::NotConfigured => self.advice = error.message,
            found => {
                let wake = cx.wake.clone();
                self.name = found.unwrap_or_default();
                self.feed.get_or_insert_with(|| cx.ops.databricks().watch(move || wake.notify_one()));
            }
        }
    }

    pub fn is_connected(&self) -> bool {
        self.feed.is_some()
    }

    pub fn try_again(&mut self, cx: &Context) {
        self.feed.iter().for_each(|feed| feed.refresh());
        self.search = Task::spawn(cx, |ops, _| ops.databricks().name());
    }

    pub fn seek(&mut self, run: Uid) {
        self.sought = Some(run);
    }

    /// Selects a run if it is listed, and says whether it is.
    pub fn select(&mut self, id: Option<databricks::RunId>) -> bool {
        self.sought = self.snapshot.runs.iter().find(|run| Some(run.id) == id).map(|run| report::uid(run));
        self.sought.is_some()
    }

    /// `in_use` says whether the selected run's tasks are wanted, and `in_graph` whether they have the focus.
    pub fn refresh(&mut self, in_use: bool, in_graph: bool, cx: &Context) {
        if let Some(found) = self.search.take() {
            self.connect(found, cx);
        }
        let Some(feed) = &mut self.feed else { return };
        self.snapshot = feed.snapshot();
        self.uids = self.snapshot.runs.iter().map(|run| report::uid(run)).collect();
        self.touched |= in_use;
        let sought = self.sought.take_if(|uid| self.uids.contains(uid));
        self.cursor.uid = sought.or(self.cursor.uid.filter(|_| self.touched));
        self.cursor.follow(&self.uids);
        let wanted = self.cursor.uid.filter(|_| in_use);
        if std::mem::replace(&mut self.followed, wanted) != wanted {
            feed.select(wanted.and(self.snapshot.runs.get(self.cursor.index)).map(|run| run.id));
            (self.marked, self.tail) = Default::default();
        }
        let detail = feed.snapshot().selected.clone().filter(|run| Some(report::uid(run)) == wanted);
        if detail != self.detail {
            if detail.as_ref().is_none_or(|run| !run.has_ended(None)) {
                self.marked.clear();
            }
            self.tasks.show(detail.as_deref().map(report::graph), in_graph && self.detail.is_some());
            (self.detail, self.tail) = (detail, None);
        }
        self.tail.iter_mut().for_each(|tail| tail.poll(cx));
        self.tick.take();
        let is_moving = self.snapshot.runs.first().is_some_and(|run| !run.progress.state.is_finished());
        if is_moving && self.snapshot.stale.is_none() && self.tick.is_idle() {
            self.tick = Task::spawn(cx, |_, _| thread::sleep(TICK));
        }
    }

    /// Clocks stop while the data is stale.
    fn now(&self) -> Time {
        self.snapshot.stale.as_ref().and(self.snapshot.updated).unwrap_or_else(now)
    }

    fn run(&self) -> Option<&Run> {
        let row = self.snapshot.runs.get(self.cursor.index)?;
        Some(self.detail.as_ref().filter(|run| run.id == row.id && run.progress == row.progress).unwrap_or(row))
    }

    fn task(&self) -> Option<&databricks::Task> {
        let (name, run) = (self.tasks.target()?.step?.name, self.detail.as_ref()?);
        run.tasks.iter().find(|task| plain(&task.key) == name.as_str())
    }

    pub fn act(&mut self, action: Action, in_graph: bool, cx: &Context) -> Reply {
        if if in_graph { self.tasks.act(action) } else { self.cursor.act(action, &self.uids) } {
            self.sought = None;
            return Reply::Handled;
        }
        if action.changes() {
            if let Err(refusal) = cx.ops.permit_databricks(action.name()) {
                return Reply::Refuse(refusal.to_string());
            }
            if !self.is_connected() {
                return Reply::Refuse(self.advice.clone());
            }
        }
        let task = self.task().filter(|_| in_graph).map(|task| task.key.clone());
        let (id, run) = match (action, self.run()) {
            (Action::Submit, _) => return Reply::open(JobForm::new(cx)),
            (_, Some(run)) => (run.id, run),
            (_, None) => return Reply::Ignored,
        };
        let ask = |action| Confirm::ask(vec![Choice::on_run(String::new(), action, id, Vec::new())], cx);
        match action {
            Action::Cancel => ask(ops::Action::Cancel),
            Action::Delete => ask(ops::Action::Delete),
            Action::Suspend => Reply::Refuse("A Databricks run cannot be suspended.".into()),
            Action::Retry => Confirm::ask(self.repairs(id, in_graph), cx),
            Action::Logs => Reply::open(Output::new(id, task)),
            Action::Copy if run.url.is_empty() => Reply::Refuse("Databricks gave no URL for this run.".into()),
            Action::Copy => Reply::Copy(plain(&run.url).into_owned()),
            Action::Describe | Action::Why => {
                let facts = self.facts(in_graph).into_iter().map(|(label, value)| format!("{label:9}{value}\n"));
                Reply::open(Message::new("Databricks run", facts.collect()))
            }
            Action::Mark => {
                if let Some(key) = task.filter(|key| !self.marked.remove(key)) {
                    self.marked.insert(key);
                }
                Reply::Handled
            }
            _ => Reply::Ignored,
        }
    }

    /// The likelier choice comes first.
    fn repairs(&self, id: databricks::RunId, in_graph: bool) -> Vec<Choice> {
        let choice = |label, tasks| Choice::on_run(label, ops::Action::Retry { step: None }, id, tasks);
        let mut choices = vec![choice("failed tasks".into(), Vec::new())];
        let task = self.task().filter(|_| in_graph);
        let (chosen, place) = match task {
            Some(task) if self.marked.is_empty() => (vec![task.key.clone()], usize::from(report::needs_repair(task))),
            _ => (Vec::from_iter(self.marked.iter().cloned()), 0),
        };
        if !chosen.is_empty() {
            choices.insert(place, choice(format!("{} and what follows", some_of(&chosen, 2)), chosen));
        }
        choices
    }

    pub fn hints(&self, in_graph: bool, cx: &Context) -> Vec<Hint<'static>> {
        let state = self.run().map(|run| run.progress.state);
        let (any, has_ended) = (state.is_some(), state.is_some_and(State::is_finished));
        let hints: [(bool, Hint<'static>); 9] = [
            (self.snapshot.stale.is_some() || !self.is_connected(), (&[Action::Refresh], "try again")),
            (any, (&[Action::Logs], "output")),
            (any && !has_ended, (&[Action::Cancel], "cancel")),
            (has_ended, (&[Action::Retry], "repair")),
            (has_ended && in_graph, (&[Action::Mark], "choose")),
            (self.is_connected(), (&[Action::Submit], "submit")),
            (any && !in_graph, (&[Action::Open], "tasks")),
            (any, (&[Action::Delete], "delete")),
            (any, (&[Action::Copy], "copy URL")),
        ];
        let may_change = cx.ops.permit_databricks("change").is_ok();
        let shown = hints.into_iter().filter(|(applies, (keys, _))| *applies && (may_change || !keys[0].changes()));
        shown.map(|(_, hint)| hint).collect()
    }

    fn facts(&self, in_graph: bool) -> Vec<(&'static str, String)> {
        let Some(run) = self.run() else { return Vec::new() };
        let mut facts = vec![("Run", report::reference(run))];
        facts.extend(report::facts(run, self.now()));
        facts.extend(self.task().filter(|_| in_graph).map(|task| ("Task", about(task))));
        facts
    }

    /// The selection in one line.
    pub fn summary(&self, in_graph: bool, width: u16, cx: &Context) -> Line<'static> {
        let Some(run) = self.run() else { return Line::default() };
        let text = match self.task().filter(|_| in_graph) {
            Some(task) => about(task),
            None => Some(report::cause(&run.progress)).filter(|cause| !cause.is_empty()).unwrap_or(run.creator.clone()),
        };
        let name = cx.theme.span(Role::Header, report::reference(run) + "  ");
        let rest = cut(&plain(&text), usize::from(width).saturating_sub(name.width()));
        Line::from(vec![name, Span::raw(rest)])
    }

    pub fn draw_panel(&self, in_graph: bool, area: Rect, buf: &mut Buffer, cx: &Context) {
        let title = self.run().map_or("Selection".into(), report::reference);
        let inner = padded(Border { title, ..Border::default() }.draw(area, buf, &cx.theme));
        let facts = self.facts(in_graph);
        let pairs = facts.iter().skip(1).map(|(label, value)| (*label, value.as_str()));
        draw_lines(&labelled(pairs, inner.width, &cx.theme), inner, buf);
    }

    /// The output of the selected task.
    pub fn draw_tail(&mut self, area: Rect, buf: &mut Buffer, cx: &Context) {
        let key = self.task().map(|task| task.key.clone());
        self.tail.take_if(|tail| tail.task() != key.as_deref());
        match (&mut self.tail, &self.detail) {
            (Some(tail), _) => tail.draw_pane(area, buf, cx, false),
            (None, Some(run)) if key.is_some() => {
                let tail = self.tail.insert(Output::of_known(run.clone(), key));
                tail.poll(cx);
                tail.draw_pane(area, buf, cx, false);
            }
            _ => drop(Border { title: "Output".into(), ..Border::default() }.draw(area, buf, &cx.theme)),
        }
    }

    pub fn draw_tasks(&mut self, mut seat: Seat, buf: &mut Buffer, cx: &Context) {
        if self.tasks.is_empty() {
            let note = match (self.run(), &self.detail, &self.snapshot.stale) {
                (None, ..) => "No run is selected.",
                (_, Some(_), _) => "This run has no tasks.",
                (.., Some(_)) => "The run's tasks cannot be read now.",
                _ => "Reading the run's tasks…",
            };
            let border = Border { title: seat.title, focused: seat.focused, ..Border::default() };
            return draw_note(note, border.draw(seat.area, buf, &cx.theme), buf, &cx.theme);
        }
        if !self.marked.is_empty() {
            seat.title += &format!(" (chosen: {})", some_of(&Vec::from_iter(&self.marked), 3));
        }
        let now = self.now();
        self.tasks.draw_at(now, seat, buf, cx);
    }

    pub fn draw(&mut self, seat: Seat, buf: &mut Buffer, cx: &Context) {
        let (theme, snapshot, now) = (&cx.theme, self.snapshot.clone(), self.now());
        if seat.area.height == 1 {
            let how = "  to connect, set DATABRICKS_HOST and its token, or --profile";
            let line = Line::from(vec![theme.span(Role::Header, seat.title), theme.span(Role::Dim, how)]);
            return line.render(padded(seat.area), buf);
        }
        let corner = match (&snapshot.stale, snapshot.updated) {
            (Some(_), Some(at)) => theme.span(Role::Stale, format!(" STALE since {} ", cx.board.clock(at))),
            (Some(_), None) => theme.span(Role::Stale, " NO DATA "),
            _ if self.is_connected() && !snapshot.complete => theme.span(Role::Dim, "reading"),
            _ if cx.ops.permit_databricks("change").is_err() => theme.span(Role::ReadOnly, " READ-ONLY "),
            _ => Span::default(),
        };
        let title = if self.name.is_empty() { seat.title } else { format!("{}: {}", seat.title, self.name) };
        let title = cut(&title, usize::from(seat.area.width).saturating_sub(corner.width() + 9));
        let footer = self.cursor.place(self.uids.len()).into();
        let border = Border { title, corner: corner.into(), footer, focused: seat.focused, ..Border::default() };
        let mut area = border.draw(seat.area, buf, theme);
        if let Some(error) = &snapshot.stale {
            let lines = paragraphs(&error.message, theme.style(Role::Queued), padded(area).width);
            let most = if self.uids.is_empty() { area.height } else { area.height.div_ceil(2) };
            let height = lines.len().min(most.into()) as u16;
            draw_lines(&lines, padded(Rect { height, ..area }), buf);
            area = Rect { y: area.y + height, height: area.height - height, ..area };
        } else if !self.is_connected() {
            return draw_note(&format!("Not connected: {}.", self.advice), area, buf, theme);
        } else if self.uids.is_empty() && snapshot.complete {
            return draw_note(&format!("No runs. {} here starts a job.", cx.key(Action::Submit)), area, buf, theme);
        }
        let runs = &snapshot.runs;
        let names = runs.iter().map(|run| run.name.width()).max().unwrap_or(0);
        let triggers = runs.iter().map(|run| run.trigger.len()).max().unwrap_or(0);
        let columns = vec![
            Some(Column::left("JOB", names.clamp(8, usize::from(area.width / 4).max(8)))),
            Some(Column::left("STATE", 11)),
            Some(Column::right("TIME", 5).optional(5)),
            Some(Column::left("TRIGGER", triggers.clamp(8, 14)).optional(4)),
            Some(Column::left("START", 12).optional(3)),
            seat.zoomed.then(|| Column::left("RUN", 16).optional(2)),
            seat.zoomed.then(|| Column::left("OWNER", 20).optional(1)),
            Some(Column::left("NOTE", usize::from(area.width / 4))),
        ];
        let header = area.height > 4 && !runs.is_empty();
        let list = List {
            columns,
            count: runs.len(),
            cursor: &mut self.cursor,
            header,
            focused: seat.focused,
            marked: self.followed.is_some(),
        };
        list.draw(area, buf, theme, |index| {
            let run = &runs[index];
            let (progress, state) = (&run.progress, run.progress.state);
            vec![
                report::name(run).into(),
                if snapshot.stale.is_some() {
                    theme.span(Role::Dim, format!("{} {state}", theme.glyph(state))).into()
                } else {
                    theme.badge(state, state).into()
                },
                report::duration(progress, now).into(),
                report::trigger(run).into(),
                progress.started.map(|at| cx.board.clock(at)).unwrap_or_default().into(),
                run.id.to_string().into(),
                run.creator.clone().into(),
                report::cause(progress).into(),
            ]
        });
    }
}

fn about(task: &databricks::Task) -> String {
    let cause = report::cause(&task.progress);
    format!("{} {}{}{cause}", task.key, task.progress.state, if cause.is_empty() { "" } else { ": " })
}

impl Runs {
    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.snapshot.clone()
    }

    pub fn click(&mut self, at: ratatui::layout::Position) -> bool {
        self.cursor.click(at, &self.uids)
    }

    pub fn title_at(&self, at: ratatui::layout::Position) -> Option<&'static str> {
        self.cursor.title_at(at)
    }

    pub fn set_filter(&mut self, _: crate::report::filter::Filter) {}

    pub fn sort_by(&mut self, _: &'static str, _: bool) {}
}

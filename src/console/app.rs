//! The console's state: the overview, the stack of views over it, and the writes in flight.

use std::time::{Duration, Instant};

use crossterm::event::{Event, KeyEventKind};
use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout};
use ratatui::widgets::Widget;

use super::bars::{self, Notice};
use super::config::action::Action;
use super::config::keymap::Scope;
use super::context::{Context, Created, Done, Reply};
use super::overview::Overview;
use super::task::Task;
use super::views::View;
use super::views::help::Help;
use super::views::message::Message;
use super::views::metrics::Metrics;
use super::views::submit::Submit;
use super::widgets::{draw_note, padded};
use crate::backend;
use crate::model::Uid;
use crate::ops;

/// How long leaving waits for a write. One to Databricks can take minutes.
const LONGEST_WRITE: Duration = Duration::from_secs(20);

/// What only the loop can do.
pub enum Request {
    Quit,
    Repaint,
    Shell,
    Copy(String),
}

pub struct App {
    pub cx: Context,
    overview: Overview,
    views: Vec<Box<dyn View>>,
    /// The submit form, kept from its closing until something has been submitted.
    draft: Option<Box<dyn View>>,
    notice: Option<Notice>,
    writes: Vec<Task<ops::Result<Done>>>,
    hosting: Task<backend::Result<()>>,
}

impl App {
    /// `problems` must be read, so they open a dialog. Warnings go in the status line.
    pub fn new(cx: Context, selected: Option<Uid>, problems: Vec<String>, warnings: Vec<String>) -> App {
        let mut app = App {
            overview: Overview::new(&cx),
            cx,
            views: Vec::new(),
            draft: None,
            notice: None,
            writes: Vec::new(),
            hosting: Task::default(),
        };
        app.overview.seek(selected);
        app.warn(&warnings);
        if !problems.is_empty() {
            app.views.push(Box::new(Message::new("Your settings have a mistake", problems.join("\n\n"))));
        }
        app
    }

    /// Takes the engine back, after it was released for a return to the shell.
    pub fn host_engine(&mut self) {
        self.hosting = Task::spawn(&self.cx, |ops, _| ops.place().host_engine());
    }

    /// Takes the latest board and what tasks have finished. It comes just before a frame, so keys
    /// always act on what is on the screen.
    pub fn refresh(&mut self) {
        if let Some(Err(error)) = self.hosting.take() {
            self.notice = Some(Notice::Failed(format!("The engine did not start: {error}")));
        }
        let results: Vec<_> = self.writes.iter_mut().filter_map(Task::take).collect();
        self.writes.retain(|write| !write.is_idle());
        results.into_iter().for_each(|result| self.report(result));
        self.cx.board = self.cx.boards.borrow().clone();
        self.overview.refresh(&self.cx);
        self.views.iter_mut().for_each(|view| view.poll(&self.cx));
    }

    fn report(&mut self, result: ops::Result<Done>) {
        match result {
            Ok(Done { message, warnings, created }) => {
                self.notice = Some(Notice::Done(message));
                self.warn(&warnings);
                match created {
                    Some(Created::Workload(uid)) => {
                        self.draft = None;
                        self.overview.seek(Some(uid));
                    }
                    Some(Created::Run(uid)) => self.overview.seek_run(uid),
                    None => {}
                }
            }
            Err(error) => self.views.push(Box::new(Message::new("That did not work", error.to_string()))),
        }
    }

    fn warn(&mut self, warnings: &[String]) {
        if !warnings.is_empty() {
            self.notice = Some(Notice::Warnings(warnings.to_vec()));
        }
    }

    /// Waits for confirmed writes, which hold the store's lock while they run.
    pub fn await_writes(&mut self) {
        self.finished_writes().into_iter().for_each(|result| self.report(result));
    }

    /// Waits for confirmed writes at the end, and returns a failure that there is no screen for.
    pub fn finish_writes(mut self) -> Option<String> {
        let failure = self.finished_writes().into_iter().rev().find_map(Result::err).map(|error| error.to_string());
        let unfinished = "an action had not finished when the console closed; look whether it took effect";
        failure.or((!self.writes.is_empty()).then(|| unfinished.into()))
    }

    fn finished_writes(&mut self) -> Vec<ops::Result<Done>> {
        let deadline = Instant::now() + LONGEST_WRITE;
        let results = self.writes.iter_mut().filter_map(|write| write.finish(deadline)).collect();
        self.writes.retain(|write| !write.is_idle());
        results
    }

    pub fn handle(&mut self, event: &Event, arrived: Instant) -> Option<Request> {
        let scope = self.views.last().map_or_else(|| self.overview.scope(), |view| view.scope());
        let action = match event {
            Event::Resize(..) => return Some(Request::Repaint),
            Event::Key(key) if key.kind == KeyEventKind::Release => return None,
            Event::Key(key) => self.cx.keymap.action(scope, (*key).into()),
            _ => None,
        };
        let Some(action) = action else {
            self.views.last_mut()?.type_in(event);
            return None;
        };
        if let Some(Notice::Warnings(warnings)) = self.notice.take()
            && action == Action::Help
        {
            self.views.push(Box::new(Message::new("Warnings", warnings.join("\n\n"))));
            return None;
        }
        let reply = match self.views.last_mut() {
            Some(view) => view.act(action, arrived, &self.cx),
            None => self.overview.act(action, &self.cx),
        };
        match (reply, action) {
            (Reply::Open(view), _) => self.views.push(view),
            (Reply::Refuse(reason), _) => self.notice = Some(Notice::Failed(reason)),
            (Reply::Copy(text), _) => {
                self.notice = Some(Notice::Done(format!("Copied {text}")));
                return Some(Request::Copy(text));
            }
            (Reply::Ignored, Action::Metrics) => self.views.push(Box::new(Metrics::default())),
            (Reply::Write(write), _) => {
                self.writes.push(Task::spawn(&self.cx, move |ops, _| write(ops)));
                while !self.views.is_empty() {
                    self.close();
                }
            }
            (Reply::Ignored, Action::Close) if self.views.is_empty() => return Some(Request::Quit),
            (Reply::Close, _) | (Reply::Ignored, Action::Back | Action::Close) => self.close(),
            (Reply::Ignored, Action::Quit) => return Some(Request::Quit),
            (Reply::Ignored, Action::Repaint) => return Some(Request::Repaint),
            (Reply::Ignored, Action::Shell) => return Some(Request::Shell),
            (Reply::Ignored, Action::Help) => self.views.push(Box::new(Help::default())),
            (Reply::Ignored, _)
                if action.changes()
                    && let Err(refusal) = self.cx.ops.permit(action.name()) =>
            {
                self.notice = Some(Notice::Failed(refusal.to_string()));
            }
            (Reply::Ignored, Action::Submit) if self.views.is_empty() => {
                self.views.push(self.draft.take().unwrap_or_else(|| Box::new(Submit::default())));
            }
            (Reply::Ignored | Reply::Handled, _) => {}
        }
        None
    }

    fn close(&mut self) {
        if let Some(form) = self.views.pop().filter(|view| view.is_draft()) {
            self.draft = Some(form);
        }
    }

    pub fn draw(&mut self, buf: &mut Buffer) {
        let (cx, area) = (&self.cx, buf.area);
        buf.set_style(area, cx.theme.base());
        if area.width < 40 || area.height < 10 {
            return draw_note(
                &format!("batchdeck needs 40x10 or more. {} quits.", cx.key(Action::Close)),
                area,
                buf,
                &cx.theme,
            );
        }
        let [header, body, status, hints] = Layout::vertical([
            Constraint::Length(1),
            Constraint::Fill(1),
            Constraint::Length(1),
            Constraint::Length(1),
        ])
        .areas(area);
        bars::header(header, buf, cx);
        let is_dialog = |view: &dyn View| matches!(view.scope(), Scope::Dialog | Scope::Form);
        match self.views.iter_mut().rev().find(|view| !is_dialog(view.as_ref())) {
            Some(page) => page.draw(body.union(hints), buf, cx),
            None => self.overview.draw(body, buf, cx),
        }
        match self.views.last_mut() {
            Some(dialog) if is_dialog(dialog.as_ref()) => dialog.draw(body.union(hints), buf, cx),
            Some(_) => {}
            None => {
                self.overview.summary(padded(status).width, cx).render(padded(status), buf);
                bars::hints(hints, buf, cx, self.overview.scope(), &self.overview.hints(cx));
            }
        }
        let foot = if self.views.is_empty() { status } else { hints };
        let saving = (!self.writes.is_empty()).then_some(Notice::Busy);
        let fault = cx.board.fault.clone().map(|fault| Notice::Failed(format!("{fault}. Trying again.")));
        if let Some(notice) = self.notice.as_ref().or(saving.as_ref()).or(fault.as_ref()) {
            notice.draw(body.union(foot), buf, cx);
        }
    }
}

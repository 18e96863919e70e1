//! Starting a Databricks job: pick it by name, edit its parameters, then confirm.

use std::time::Instant;

use crossterm::event::Event;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::Line;
use unicode_width::UnicodeWidthStr;

use super::field::{Field, LABEL};
use crate::console::config::action::Action;
use crate::console::config::keymap::Scope;
use crate::console::config::theme::Role;
use crate::console::context::{Context, Hint, Reply};
use crate::console::task::Task;
use crate::console::text::cut_middle;
use crate::console::views::confirm::{Choice, Confirm};
use crate::console::views::{Dialog, Scroll, View};
use crate::console::widgets::{moved, paragraphs};
use crate::databricks::Job;
use crate::ops;
use crate::report::text::plain;

const PAGE: usize = 10;

#[derive(Default)]
pub struct JobForm {
    listing: Task<ops::Result<Vec<Job>>>,
    jobs: Vec<Job>,
    filter: Field,
    opening: Task<ops::Result<Job>>,
    /// The job that was picked, and a field for each of its parameters.
    picked: Option<(Job, Vec<(String, Field)>)>,
    /// The selected job, or the field that takes text.
    index: usize,
    error: String,
}

impl JobForm {
    pub fn new(cx: &Context) -> JobForm {
        JobForm { listing: Task::spawn(cx, |ops, _| ops.databricks().jobs()), ..JobForm::default() }
    }

    fn matches(&self) -> Vec<&Job> {
        let filter = self.filter.text().to_lowercase();
        self.jobs
            .iter()
            .filter(|job| job.name.to_lowercase().contains(&filter) || job.id.to_string() == filter)
            .collect()
    }
}

impl View for JobForm {
    fn scope(&self) -> Scope {
        Scope::Form
    }

    fn act(&mut self, action: Action, _: Instant, cx: &Context) -> Reply {
        match (action, &self.picked) {
            (Action::Open, Some((job, fields))) => {
                let values = fields.iter().map(|(name, field)| (name.clone(), field.text().to_owned())).collect();
                return Confirm::ask(vec![Choice::start_job(job.clone(), values)], cx);
            }
            (Action::Open, None) => {
                if let Some(job) = self.matches().get(self.index).map(|&job| job.clone()) {
                    self.opening = Task::spawn(cx, move |ops, _| ops.databricks().job(&job));
                }
            }
            (Action::Back, Some(_)) => (self.picked, self.index) = (None, 0),
            (_, picked) => {
                let count = picked.as_ref().map_or_else(|| self.matches().len(), |(_, fields)| fields.len());
                let Some(index) = moved(action, self.index, count.saturating_sub(1), PAGE) else {
                    return Reply::Ignored;
                };
                self.index = index;
            }
        }
        Reply::Handled
    }

    fn type_in(&mut self, event: &Event) {
        if let Some((_, fields)) = &mut self.picked {
            if let Some((_, field)) = fields.get_mut(self.index) {
                field.type_in(event);
            }
        } else if self.opening.is_idle() && self.filter.type_in(event) {
            self.index = 0;
        }
    }

    fn poll(&mut self, _: &Context) {
        match self.listing.take() {
            Some(Ok(jobs)) => self.jobs = jobs,
            Some(Err(error)) => self.error = error.to_string(),
            None => {}
        }
        match self.opening.take() {
            Some(Ok(job)) => {
                let fields = job.parameters().1.into_iter().map(|(name, value)| (name, Field::new(value))).collect();
                (self.picked, self.index, self.error) = (Some((job, fields)), 0, String::new());
            }
            Some(Err(error)) => self.error = error.to_string(),
            None => {}
        }
    }

    fn draw(&mut self, area: Rect, buf: &mut Buffer, cx: &Context) {
        let (theme, width) = (&cx.theme, Dialog::text_width(area));
        let (title, word, mut lines, rows, none): (_, _, _, Vec<Line<'_>>, _) = match &self.picked {
            Some((job, fields)) => {
                let names = fields.iter().map(|(name, _)| name.width()).max().unwrap_or(0).min(30);
                let rest = width.saturating_sub((names + 2).saturating_sub(LABEL) as u16);
                let rows = fields.iter().enumerate().map(|(index, (name, field))| {
                    let label = format!("{:names$}  ", cut_middle(&plain(name), names));
                    field.line(&label, "", index == self.index, rest, theme)
                });
                (format!("Parameters of {}", job.name), "review", Vec::new(), rows.collect(), "This job has none.")
            }
            None => {
                let rows = self.matches().into_iter().enumerate().map(|(index, job)| {
                    let (mark, role) = if index == self.index { (">", Role::Selection) } else { (" ", Role::Text) };
                    let name = theme.span(role, format!("{mark} {} ", plain(&job.name)));
                    Line::from(vec![name, theme.span(Role::Dim, format!(" {}", job.id))])
                });
                let filter = self.filter.line("Job", "type part of its name", true, width, theme);
                ("Start a Databricks job".into(), "pick", vec![filter], rows.collect(), "No job matches.")
            }
        };
        let page = usize::from(area.height.saturating_sub(5)).clamp(1, PAGE);
        if !self.listing.is_idle() || !self.opening.is_idle() {
            lines.push(theme.span(Role::Dim, "Reading…").into());
        } else if rows.is_empty() && self.error.is_empty() {
            lines.push(theme.span(Role::Dim, none).into());
        } else {
            lines.extend(rows.into_iter().skip((self.index + 1).saturating_sub(page)).take(page));
        }
        lines.extend(paragraphs(&self.error, theme.style(Role::Danger), width));
        let hints: [Hint<'_>; 3] =
            [(&[Action::Open], word), (&[Action::Up, Action::Down], "move"), (&[Action::Back], "back")];
        Dialog { title, lines: &lines, scope: Scope::Form, hints: &hints }.draw(area, buf, cx, &mut Scroll::default());
    }
}

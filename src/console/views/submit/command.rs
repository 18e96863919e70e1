//! The form for a typed command. Each edit is checked, and tried on a copy of the world.

use std::fmt::Display;
use std::str::FromStr;

use crossterm::event::Event;
use ratatui::text::Line;

use super::field::Field;
use super::options;
use crate::console::config::action::Action;
use crate::console::config::theme::Role;
use crate::console::context::{Context, Reply};
use crate::console::task::Live;

use crate::console::views::confirm::{Choice, Confirm};
use crate::console::widgets::{labelled, paragraphs};
use crate::ops::{self, Preview, RunRequest, Submission};

/// Each field's label, and what it means when left empty.
const FIELDS: [(&str, &str); 9] = [
    ("Command", "a shell command, run in this folder"),
    ("Name", "made up for you"),
    ("Queue", "default"),
    ("CPU", "1"),
    ("Memory", "no request"),
    ("GPU", "0"),
    ("Members", "1"),
    ("Retries", "0"),
    ("Limit", "no time limit"),
];

#[derive(Default)]
pub struct Form {
    fields: [Field; FIELDS.len()],
    focus: usize,
    trial: Option<Live<ops::Result<Preview>>>,
    edited: bool,
}

impl Form {
    fn value<T: FromStr<Err: Display>>(&self, index: usize) -> Result<Option<T>, String> {
        let text = self.fields[index].text().trim();
        (!text.is_empty()).then(|| text.parse().map_err(|error| format!("{}: {error}", FIELDS[index].0))).transpose()
    }

    fn count(&self, index: usize) -> Result<Option<u32>, String> {
        self.value(index).map_err(|_| format!("{}: write a whole number, such as 2", FIELDS[index].0))
    }

    /// `None` until there is a command.
    fn request(&self) -> Result<Option<RunRequest>, String> {
        let request = RunRequest {
            name: self.value(1)?,
            queue: self.value(2)?,
            cpu: self.value(3)?,
            memory: self.value(4)?,
            gpu: self.value(5)?,
            replicas: self.count(6)?,
            retries: self.count(7)?.unwrap_or(0),
            timeout: self.value(8)?,
            ..RunRequest::default()
        };
        Ok(self.value(0)?.map(|script| RunRequest { command: vec!["sh".into(), "-c".into(), script], ..request }))
    }

    pub fn act(&mut self, action: Action, cx: &Context) -> Reply {
        match action {
            Action::Down => self.focus = (self.focus + 1) % FIELDS.len(),
            Action::Up => self.focus = (self.focus + FIELDS.len() - 1) % FIELDS.len(),
            Action::Open => match self.request() {
                Ok(Some(request)) => {
                    let source = ops::Line { label: "Runs", text: self.fields[0].text().trim().to_owned() };
                    let options = options(cx);
                    return Confirm::ask(
                        vec![Choice::submission("this command".into(), source, move || {
                            Submission::from_command(&request, options.clone())
                        })],
                        cx,
                    );
                }
                Ok(None) => self.focus = 0,
                Err(_) => {}
            },
            _ => return Reply::Ignored,
        }
        Reply::Handled
    }

    pub fn type_in(&mut self, event: &Event) {
        self.edited |= self.fields[self.focus].type_in(event);
    }

    pub fn poll(&mut self, cx: &Context) {
        if std::mem::take(&mut self.edited) {
            // The last answer stays up until the next arrives, so the form does not flicker.
            let last = self.trial.take().and_then(|trial| trial.value);
            self.trial = self.request().ok().flatten().map(|request| {
                let options = options(cx);
                let mut trial =
                    Live::new(move |ops, _| ops.preview(&Submission::from_command(&request, options.clone())?));
                trial.value = last;
                trial
            });
        }
        if let Some(trial) = &mut self.trial {
            trial.poll(cx);
        }
    }

    pub fn lines(&self, width: u16, cx: &Context) -> Vec<Line<'static>> {
        let theme = &cx.theme;
        let fields = self.fields.iter().zip(FIELDS).enumerate();
        let mut lines: Vec<_> = fields
            .map(|(index, (field, (label, unset)))| field.line(label, unset, index == self.focus, width, theme))
            .collect();
        lines.push(Line::default());
        let error = |text: &str| paragraphs(text, theme.style(Role::Danger), width);
        lines.extend(match (self.request(), self.trial.as_ref().and_then(|trial| trial.value.as_ref())) {
            (Err(cause), _) => error(&cause),
            (_, Some(Err(cause))) => error(&cause.to_string()),
            (_, Some(Ok(preview))) => {
                labelled(preview.lines.iter().map(|line| (line.label, line.text.as_str())), width, theme)
            }
            (_, None) => vec![theme.span(Role::Dim, "Type a command to see whether it would start now.").into()],
        });
        lines
    }
}

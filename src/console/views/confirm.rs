//! The one way to a write: show the plan, then take a `y` that was pressed after it was shown.
//!
//! The plan names its targets by uid and is kept up to date while the dialog is open. What is
//! applied is the plan that was last drawn.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

use super::{Dialog, Scroll, View};
use crate::console::config::action::Action;
use crate::console::config::keymap::Scope;
use crate::console::config::theme::Role;
use crate::console::context::{Context, Created, Done, Hint, Reply, Write};
use crate::console::task::Live;
use crate::console::widgets::{labelled, paragraphs};
use crate::databricks::{Job, Run, RunId, new_token};
use crate::model::Uid;
use crate::ops::{self, Submission};
use crate::report::databricks;
use crate::report::text::{plain, some_of};

#[derive(Clone)]
struct Proposal {
    title: String,
    lines: Vec<ops::Line>,
    write: Write,
}

impl Proposal {
    /// Clocks tick in a preview. Anything else that changes needs a fresh answer.
    fn differs_from(&self, other: &Proposal) -> bool {
        let words = |proposal: &Proposal| -> Vec<String> {
            let words = proposal.lines.iter().flat_map(|line| line.text.split(' '));
            words
                .filter(|word| !word.starts_with(|c: char| c.is_ascii_digit() || c == '~'))
                .map(str::to_owned)
                .collect()
        };
        words(self) != words(other)
    }
}

/// One of the things that a dialog offers.
pub struct Choice {
    label: String,
    verb: &'static str,
    proposal: Live<Result<Proposal, String>>,
}

impl Choice {
    /// `action` on each of `targets`.
    pub fn action(label: impl Into<String>, action: ops::Action, targets: Vec<Uid>) -> Choice {
        let verb = action.verb();
        let proposal = Live::new(move |ops, board| {
            if targets.iter().any(|&uid| board.world.object(uid).is_none()) {
                return Err("It is gone: it was deleted or replaced after you chose it.".to_owned());
            }
            let plans: ops::Result<Vec<_>> =
                targets.iter().map(|&uid| ops::plan(board.snapshot(ops), &action, uid)).collect();
            let plans = plans.map_err(|error| error.to_string())?;
            let others: Vec<_> = plans.iter().skip(1).map(|plan| &plan.reference).collect();
            let mut title = plans.first().map(|plan| plan.title.clone()).unwrap_or_default();
            if !others.is_empty() {
                title += &format!(", {}", some_of(&others, 2));
            }
            let lines = plans.iter().flat_map(|plan| plan.lines.clone()).collect();
            let write: Write = Arc::new(move |ops| {
                let results: ops::Result<Vec<_>> = plans.iter().map(|plan| ops.apply(plan)).collect();
                Ok(Done { message: results?.join(" "), warnings: Vec::new(), created: None })
            });
            Ok(Proposal { title, lines, write })
        });
        Choice { label: label.into(), verb, proposal }
    }

    /// Submitting what `read` gives. It is read once, so an edit to a file cannot change what was confirmed.
    pub fn submission(
        name: String,
        source: ops::Line,
        read: impl Fn() -> ops::Result<Submission> + Send + Sync + 'static,
    ) -> Choice {
        let once = OnceLock::new();
        let proposal = Live::new(move |ops, _| {
            let submission = once.get_or_init(|| read().map(Arc::new).map_err(|error| error.to_string())).clone()?;
            let mut lines = vec![source.clone()];
            lines.extend(ops.preview(&submission).map_err(|error| error.to_string())?.lines);
            lines.extend(
                submission.warnings.0.iter().map(|warning| ops::Line { label: "Warning", text: warning.to_string() }),
            );
            let write: Write = Arc::new(move |ops| {
                let submitted = ops.submit(&submission)?;
                let created = submitted.workloads().next().map(|entry| Created::Workload(entry.uid));
                let named = submitted.entries.iter().filter(|entry| entry.is_workload || created.is_none());
                let names: Vec<_> = named.map(|entry| &entry.reference).collect();
                Ok(Done {
                    message: format!("Submitted {}.", some_of(&names, 3)),
                    warnings: submitted.warnings,
                    created,
                })
            });
            Ok(Proposal { title: format!("Submit {name}"), lines, write })
        });
        Choice { label: String::new(), verb: "submit", proposal }
    }

    /// `action` on a Databricks run, which is read once. A repair runs `tasks` again, or else the failed ones.
    pub fn on_run(label: String, action: ops::Action, run: RunId, tasks: Vec<String>) -> Choice {
        let (verb, once) = (action.verb(), OnceLock::new());
        let proposal = Live::new(move |ops, _| {
            let plan = || ops.databricks().plan(&action, run, &tasks).map_err(|error| error.to_string());
            let plan = once.get_or_init(plan).clone()?;
            let (title, lines) = (plan.title.clone(), plan.lines.clone());
            let write: Write = Arc::new(move |ops| {
                Ok(Done { message: ops.apply_to_run(&plan)?, warnings: Vec::new(), created: None })
            });
            Ok(Proposal { title, lines, write })
        });
        Choice { label, verb, proposal }
    }

    /// Starting a Databricks job with these parameters.
    pub fn start_job(job: Job, values: BTreeMap<String, String>) -> Choice {
        let title = format!("Start {} in Databricks", job.name);
        let mut lines = vec![ops::Line { label: "Job", text: format!("{}, id {}", job.name, job.id) }];
        lines.extend(values.iter().map(|(name, value)| ops::Line { label: "With", text: format!("{name}={value}") }));
        let token = new_token();
        let write: Write = Arc::new(move |ops| {
            let run = Run { id: ops.start_job(&job, &values, &token)?, ..Run::default() };
            let message = format!("Submitted {}.", databricks::reference(&run));
            Ok(Done { message, warnings: Vec::new(), created: Some(Created::Run(databricks::uid(&run))) })
        });
        let proposal = Proposal { title, lines, write };
        Choice { label: String::new(), verb: "submit", proposal: Live::new(move |_, _| Ok(proposal.clone())) }
    }
}

pub struct Confirm {
    choices: Vec<Choice>,
    chosen: usize,
    /// The proposal on the screen, and since when it has read as it does.
    shown: Option<(Proposal, Instant)>,
    changed: bool,
    scroll: Scroll,
}

impl Confirm {
    /// Opens on the first of `choices`, or says at once that the console is read-only.
    pub fn ask(choices: Vec<Choice>, cx: &Context) -> Reply {
        match choices.first().map(|choice| cx.ops.permit(choice.verb)) {
            Some(Ok(())) => {
                Reply::open(Confirm { choices, chosen: 0, shown: None, changed: false, scroll: Scroll::default() })
            }
            Some(Err(refusal)) => Reply::Refuse(refusal.to_string()),
            None => Reply::Ignored,
        }
    }

    fn scopes(&self, cx: &Context) -> Line<'static> {
        let labels = self.choices.iter().enumerate().map(|(index, choice)| match plain(&choice.label) {
            label if index == self.chosen => cx.theme.span(Role::Focus, format!("[{label}]  ")),
            label => Span::raw(format!(" {label}   ")),
        });
        labels.collect()
    }
}

impl View for Confirm {
    fn scope(&self) -> Scope {
        Scope::Dialog
    }

    fn act(&mut self, action: Action, pressed: Instant, _: &Context) -> Reply {
        match (action, &self.shown) {
            (Action::Confirm, Some((proposal, since))) if pressed > *since => Reply::Write(proposal.write.clone()),
            (Action::Scope, _) if self.choices.len() > 1 => {
                self.chosen = (self.chosen + 1) % self.choices.len();
                (self.shown, self.changed) = (None, false);
                Reply::Handled
            }
            _ => self.scroll.act(action),
        }
    }

    fn poll(&mut self, cx: &Context) {
        self.choices[self.chosen].proposal.poll(cx);
    }

    fn draw(&mut self, area: Rect, buf: &mut Buffer, cx: &Context) {
        let (theme, width) = (&cx.theme, Dialog::text_width(area));
        let Choice { verb, proposal, .. } = &self.choices[self.chosen];
        let mut hints: Vec<Hint<'_>> = Vec::new();
        let mut lines = Vec::new();
        if self.choices.len() > 1 {
            lines.extend([self.scopes(cx), Line::default()]);
            hints.push((&[Action::Scope], "other choice"));
        }
        let before = self.shown.take();
        let title = match &proposal.value {
            None => {
                lines.push(theme.span(Role::Dim, "Working out what this would do…").into());
                String::new()
            }
            Some(Err(error)) => {
                lines.extend(paragraphs(error, theme.base(), width));
                format!("Cannot {verb}")
            }
            Some(Ok(proposal)) => {
                let unchanged = before.as_ref().filter(|(shown, _)| !proposal.differs_from(shown));
                self.changed |= before.is_some() && unchanged.is_none();
                self.shown = Some((proposal.clone(), unchanged.map_or_else(Instant::now, |(_, since)| *since)));
                lines.extend(labelled(
                    proposal.lines.iter().map(|line| (line.label, line.text.as_str())),
                    width,
                    theme,
                ));
                if self.changed {
                    lines.push(theme.span(Role::Queued, "This has changed since the dialog opened.").into());
                }
                hints.insert(0, (&[Action::Confirm], verb));
                format!("{}?", proposal.title)
            }
        };
        hints.push((&[Action::Back], if self.shown.is_some() { "leave it" } else { "close" }));
        Dialog { title, lines: &lines, scope: Scope::Dialog, hints: &hints }.draw(area, buf, cx, &mut self.scroll);
    }
}

pub fn open(action: ops::Action, chosen: &crate::console::overview::Chosen, cx: &Context) -> Reply {
    Confirm::ask(vec![Choice::action("", action, chosen.targets.iter().map(|target| target.uid).collect())], cx)
}

//! What every pane and view may read, and what it may ask of the console in return.

use std::sync::Arc;

use ratatui::text::{Line, Span};
use tokio::sync::{Notify, watch};

use super::board::Board;
use super::config::action::Action;
use super::config::keymap::{Keymap, Scope};
use super::config::theme::{Role, Theme};
use super::views::View;
use crate::model::Uid;
use crate::ops::{self, Ops};

pub struct Context {
    /// For background tasks. The loop itself uses only what does no I/O.
    pub ops: Ops,
    /// What is on the screen.
    pub board: Arc<Board>,
    /// The latest board, which may be newer.
    pub boards: watch::Receiver<Arc<Board>>,
    pub theme: Theme,
    pub keymap: Keymap,
    /// Wakes the loop when a task has finished.
    pub wake: Arc<Notify>,
    pub on_host: bool,
    /// Says where metrics are served, if they are.
    pub metrics: Option<String>,
}

/// One or more actions, and the word for them in a line of hints.
pub type Hint<'a> = (&'a [Action], &'a str);

impl Context {
    /// As many of `hints` as fit in `width`, by their live keys. Unbound ones are left out.
    pub fn hints(&self, scope: Scope, hints: &[Hint<'_>], width: u16) -> Line<'static> {
        let mut line = Line::default();
        for (actions, word) in hints {
            let keys: String = actions.iter().filter_map(|&action| self.keymap.label(scope, action)).collect();
            let gap = if line.spans.is_empty() { "" } else { "  " };
            let spans = [Span::raw(gap), self.theme.span(Role::Hint, keys.as_str()), Span::raw(format!(" {word}"))];
            if !keys.is_empty() && line.width() + spans.iter().map(Span::width).sum::<usize>() <= usize::from(width) {
                line.extend(spans);
            }
        }
        line
    }

    /// The key for `action`, to name in a sentence.
    pub fn key(&self, action: Action) -> String {
        self.keymap.label(Scope::List, action).unwrap_or_else(|| format!("the `{}` key (unbound)", action.name()))
    }
}

/// What a write did.
pub struct Done {
    pub message: String,
    pub warnings: Vec<String>,
    pub created: Option<Created>,
}

/// What a write made, to be selected.
pub enum Created {
    Workload(Uid),
    Run(Uid),
}

pub type Write = Arc<dyn Fn(&Ops) -> ops::Result<Done> + Send + Sync>;

/// What a pane or view makes of an action.
pub enum Reply {
    Handled,
    /// The action means nothing here.
    Ignored,
    Close,
    Open(Box<dyn View>),
    /// Closes the dialogs and writes. Only a confirmation returns this.
    Write(Write),
    /// Puts this on the clipboard.
    Copy(String),
    /// Says why the action cannot run.
    Refuse(String),
}

impl Reply {
    pub fn open(view: impl View + 'static) -> Reply {
        Reply::Open(Box::new(view))
    }
}

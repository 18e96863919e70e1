//! A path being typed, over the folders and manifests that match it.

use std::io;
use std::path::{Path, PathBuf};

use crossterm::event::Event;
use ratatui::text::Line;

use super::field::{Field, LABEL};
use super::options;
use crate::console::config::action::Action;
use crate::console::config::theme::Role;
use crate::console::context::{Context, Reply};
use crate::console::task::Task;
use crate::console::views::confirm::{Choice, Confirm};
use crate::console::widgets::moved;
use crate::ops::{self, Submission};
use crate::report::text::plain;

#[derive(Default)]
pub struct Picker {
    path: Field,
    /// The folder, as typed, that `names` is for.
    folder: Option<String>,
    /// Manifests, then folders with a `/` at the end.
    names: Option<io::Result<Vec<String>>>,
    listing: Task<io::Result<Vec<String>>>,
    chosen: usize,
}

fn expand(typed: &str) -> PathBuf {
    match (typed.strip_prefix("~/"), std::env::home_dir()) {
        (Some(rest), Some(home)) => home.join(rest),
        _ if typed.is_empty() => ".".into(),
        _ => typed.into(),
    }
}

fn list(folder: &Path) -> io::Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in std::fs::read_dir(folder)?.flatten() {
        let Ok(name) = entry.file_name().into_string() else { continue };
        if entry.path().is_dir() {
            names.push(name + "/");
        } else if [".yaml", ".yml", ".json"].iter().any(|ending| name.ends_with(ending)) {
            names.push(name);
        }
    }
    names.sort_by_cached_key(|name| (name.ends_with('/'), name.to_lowercase()));
    names.push("../".into());
    Ok(names)
}

impl Picker {
    /// The typed folder, with its `/`, and the part of a name after it.
    fn split(&self) -> (&str, &str) {
        let text = self.path.text();
        text.split_at(text.rfind('/').map_or(0, |slash| slash + 1))
    }

    /// Names that hold what was typed. Those that start with it come first.
    fn matches(&self) -> Vec<&str> {
        let (folder, part) = self.split();
        let lower = part.to_lowercase();
        let names = self.names.iter().flatten().flatten().filter(|_| self.folder.as_deref() == Some(folder));
        let visible = names.filter(|name| !name.starts_with('.') || part.starts_with('.') || *name == "../");
        let mut matches: Vec<_> =
            visible.filter(|name| name.to_lowercase().contains(&lower)).map(String::as_str).collect();
        matches.sort_by_key(|name| (*name != part, !name.starts_with(part)));
        matches
    }

    pub fn reread(&mut self) {
        self.folder = None;
    }

    pub fn act(&mut self, action: Action, cx: &Context) -> Reply {
        let matches = self.matches();
        if let Some(chosen) = moved(action, self.chosen, matches.len().saturating_sub(1), 10) {
            self.chosen = chosen;
            return Reply::Handled;
        }
        let (folder, part) = self.split();
        let name = matches.get(self.chosen).copied().unwrap_or(part);
        if action != Action::Open || name.is_empty() {
            return Reply::Ignored;
        }
        let path =
            match Path::new(folder).file_name().and_then(|last| folder.strip_suffix('/')?.strip_suffix(last.to_str()?))
            {
                Some(parent) if name == "../" && folder != "~/" => parent.to_owned(),
                _ => format!("{folder}{name}"),
            };
        if name.ends_with('/') {
            (self.path, self.chosen) = (Field::new(path), 0);
            return Reply::Handled;
        }
        let (files, options) = ([expand(&path)], options(cx));
        Confirm::ask(
            vec![Choice::submission(name.to_owned(), ops::Line { label: "Reads", text: path }, move || {
                Submission::from_files(&files, options.clone())
            })],
            cx,
        )
    }

    pub fn type_in(&mut self, event: &Event) {
        if self.path.type_in(event) {
            self.chosen = 0;
        }
    }

    pub fn poll(&mut self, cx: &Context) {
        let folder = self.split().0.to_owned();
        if self.folder.as_ref() != Some(&folder) {
            let path = expand(&folder);
            (self.folder, self.names, self.listing) = (Some(folder), None, Task::spawn(cx, move |_, _| list(&path)));
        }
        if let Some(names) = self.listing.take() {
            self.names = Some(names);
        }
    }

    pub fn lines(&self, width: u16, rows: usize, cx: &Context) -> Vec<Line<'static>> {
        let theme = &cx.theme;
        let mut lines =
            vec![self.path.line("File", "type a path, or choose below", true, width, theme), Line::default()];
        let matches = self.matches();
        let note = |role, text: &str| Line::from(theme.span(role, format!("{:LABEL$}{text}", "")));
        match &self.names {
            Some(Err(error)) => lines.push(note(Role::Danger, &format!("This folder cannot be read: {error}"))),
            Some(Ok(_)) if matches.is_empty() => {
                lines.push(note(Role::Dim, "No manifest or folder here has that in its name."))
            }
            _ => {}
        }
        for (index, name) in matches.iter().enumerate().skip((self.chosen + 1).saturating_sub(rows)).take(rows) {
            let (marker, role) = match index == self.chosen {
                true => (theme.glyph(Role::Selection), Role::Selection),
                false => (" ", if name.ends_with('/') { Role::Dim } else { Role::Text }),
            };
            lines.push(Line::from(vec![format!("{marker:>0$} ", LABEL - 1).into(), theme.span(role, plain(name))]));
        }
        lines.resize(rows + 2, Line::default());
        lines
    }
}

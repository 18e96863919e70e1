//! The console.

#![allow(dead_code, unused_imports)]
mod config;
mod graph;
mod screen;
mod text;

use std::io;
use std::path::PathBuf;

use crate::model::Uid;

/// How the console starts.
#[derive(Debug, Default)]
pub struct Options {
    /// The folder that holds the user's `themes/` and `keymaps/`.
    pub config_dir: PathBuf,
    pub theme: Option<String>,
    pub keymap: Option<String>,
    /// Draw with ASCII alone, whatever the locale and the theme say.
    pub ascii: bool,
    /// Pods submitted from the console run on the host even if they name an image.
    pub on_host: bool,
    /// Workloads submitted on the command line. The first is selected.
    pub submitted: Vec<Uid>,
    /// Shown when the console opens.
    pub warnings: Vec<String>,
}

/// Runs the console until the user quits or a signal ends it. Standard input and output must be a terminal.
pub fn run(_ops: impl Sized, _options: Options) -> io::Result<()> {
    todo!()
}

//! The console: one screen of live panes, with views and dialogs over it.
//!
//! This file is the loop. It waits for a key, a signal, a new board or a finished task, and then
//! paints. It has no timer of its own but the pause between two frames, and it does no I/O but
//! writing to the terminal: see `board` and `task`.

mod app;
mod bars;
mod board;
mod config;
mod context;
mod graph;
mod input;
mod overview;
mod screen;
mod task;
mod text;
mod views;
mod widgets;

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use rustix::process::{Signal, kill_current_process_group};
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{Instant, sleep_until};

use crate::model::Uid;
use crate::ops::Ops;
use app::{App, Request};
use config::keymap::Keymap;
use config::theme::Theme;
use context::Context;
use input::Input;
use screen::Screen;

/// The least time between two frames.
const FRAME: Duration = Duration::from_micros(33_334);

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
    /// Says where metrics are served, if they are.
    pub metrics: Option<String>,
}

/// Runs the console until the user quits or a signal ends it. Standard input and output must be a terminal.
pub fn run(ops: Ops, options: Options) -> io::Result<()> {
    let boards = board::follow(ops.place().clone(), &options.submitted);
    let (mut theme, bad_theme) = Theme::load(Some(&options.config_dir), options.theme.as_deref());
    let (keymap, bad_keymap) = Keymap::load(Some(&options.config_dir), options.keymap.as_deref());
    theme.ascii |= options.ascii || screen::locale_lacks_unicode();
    let problems = [("theme", bad_theme), ("keymap", bad_keymap)];
    let problems =
        problems.into_iter().filter_map(|(what, problem)| Some(format!("{}\nThe default {what} is in use.", problem?)));

    let board = boards.borrow().clone();
    let cx = Context {
        ops: ops.clone(),
        board,
        boards,
        theme,
        keymap,
        wake: Arc::default(),
        on_host: options.on_host,
        metrics: options.metrics,
    };
    let mut app = App::new(cx, options.submitted.first().copied(), problems.collect(), options.warnings);
    let ended = tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(interact(&mut app));
    let unreported = app.finish_writes();
    ops.place().release_engine();
    unreported.map_or(ended, |error| Err(io::Error::other(error)))
}

async fn interact(app: &mut App) -> io::Result<()> {
    // Handlers come before raw mode, so no signal can find the terminal taken and unguarded.
    let mut terminate = signal(SignalKind::terminate())?;
    let mut hang_up = signal(SignalKind::hangup())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut quit = signal(SignalKind::quit())?;
    let mut continued = signal(SignalKind::from_raw(Signal::CONT.as_raw()))?;
    let mut screen = Screen::open(app.cx.theme.ascii)?;
    let mut inputs = input::read();
    let (mut boards, wake) = (app.cx.boards.clone(), app.cx.wake.clone());

    // The first frame waits a moment for the first board, which saves a flash of empty panes.
    let _ = tokio::time::timeout(FRAME, boards.changed()).await;
    let mut next_frame = Instant::now();
    let mut stale = true;
    loop {
        if stale && Instant::now() >= next_frame {
            app.refresh();
            screen.draw(|buf| app.draw(buf))?;
            (stale, next_frame) = (false, Instant::now() + FRAME);
        }
        tokio::select! {
                    () = sleep_until(next_frame), if stale => {}
                    () = wake.notified() => {}
                    Ok(()) = boards.changed() => {}
                    input = inputs.recv() => match input {
                        Some(Input::Event(event, arrived)) => match app.handle(&event, arrived) {
                            Some(Request::Quit) => return Ok(()),
                            Some(Request::Repaint) => screen.repaint()?,
                            Some(Request::Copy(text)) => screen.copy(&text)?,
                            Some(Request::Shell) => stop(app, &mut screen)?,
                            None => {}
                        },
                        Some(Input::Closed) | None => return Ok(()),
                    },
                    // Whoever stopped this process may have reset the terminal since.
        _ = continued.recv() => {
            screen::give_back();
            screen.take()?;
        }
                    _ = terminate.recv() => return Ok(()),
                    _ = hang_up.recv() => return Ok(()),
                    _ = interrupt.recv() => return Ok(()),
                    _ = quit.recv() => return Ok(()),
                }
        stale = true;
    }
}

/// Returns to the shell until `fg`. A stopped process that kept the engine would stall all work.
fn stop(app: &mut App, screen: &mut Screen) -> io::Result<()> {
    screen::give_back();
    app.await_writes();
    app.cx.ops.place().release_engine();
    // With no shell to return to, the kernel discards this signal and the console simply comes back.
    kill_current_process_group(Signal::TSTP)?;
    screen.take()?;
    app.host_engine();
    Ok(())
}

//! Reads the terminal on its own thread, and stamps each event with the time at which it arrived.
//!
//! The stamp is how a dialog tells an answer from type-ahead. Events that arrive together share
//! the first one's stamp, however long the console takes to get through them.

use std::thread;
use std::time::{Duration, Instant};

use crossterm::event::{self, Event};
use rustix::event::{PollFd, PollFlags, poll};
use tokio::sync::mpsc;

pub enum Input {
    Event(Event, Instant),
    /// The terminal has gone.
    Closed,
}

pub fn read() -> mpsc::Receiver<Input> {
    let (sender, receiver) = mpsc::channel(256);
    let on_hang_up = sender.clone();
    thread::spawn(move || {
        let mut batch = None;
        while let Ok(event) = event::read() {
            let arrived = batch.unwrap_or_else(Instant::now);
            batch = event::poll(Duration::ZERO).unwrap_or(false).then_some(arrived);
            if sender.blocking_send(Input::Event(event, arrived)).is_err() {
                return;
            }
        }
        let _ = sender.blocking_send(Input::Closed);
    });
    // crossterm spins on a closed terminal, and only a controlling terminal sends SIGHUP.
    thread::spawn(move || {
        let stdin = std::io::stdin();
        let mut watched = [PollFd::new(&stdin, PollFlags::empty())];
        while poll(&mut watched, None) == Err(rustix::io::Errno::INTR) {}
        if watched[0].revents().contains(PollFlags::HUP) {
            let _ = on_hang_up.blocking_send(Input::Closed);
        }
    });
    receiver
}

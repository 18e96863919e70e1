//! Work that may block, done on its own thread so that keys and drawing never wait.
//!
//! Whoever needs a result owns its task and collects it when the loop wakes. Dropping a task
//! discards the result, so a late answer can never land in a view that has moved on.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use super::board::Board;
use super::context::Context;
use crate::ops::Ops;

/// The least time between two runs of a [`Live`] value. A slow one rests for longer.
const REFRESH: Duration = Duration::from_millis(400);

/// One piece of background work.
pub struct Task<T>(Option<oneshot::Receiver<T>>);

impl<T> Default for Task<T> {
    fn default() -> Self {
        Task(None)
    }
}

impl<T: Send + 'static> Task<T> {
    /// Work that loops can ask its second argument whether the result is still wanted.
    pub fn spawn(cx: &Context, work: impl FnOnce(&Ops, &dyn Fn() -> bool) -> T + Send + 'static) -> Task<T> {
        let (sender, receiver) = oneshot::channel();
        let (ops, wake) = (cx.ops.clone(), cx.wake.clone());
        thread::spawn(move || {
            let result = work(&ops, &|| !sender.is_closed());
            if sender.send(result).is_ok() {
                wake.notify_one();
            }
        });
        Task(Some(receiver))
    }

    pub fn is_idle(&self) -> bool {
        self.0.is_none()
    }

    /// The result, once.
    pub fn take(&mut self) -> Option<T> {
        let result = self.0.as_mut()?.try_recv().ok()?;
        self.0 = None;
        Some(result)
    }

    /// Blocks until the work is done, but not past `deadline`. Not for use while the screen is up.
    pub fn finish(&mut self, deadline: Instant) -> Option<T> {
        while !self.is_idle() && Instant::now() < deadline {
            match self.take() {
                None => thread::sleep(Duration::from_millis(10)),
                result => return result,
            }
        }
        self.take()
    }
}

type Recipe<T> = Arc<dyn Fn(&Ops, &Board) -> T + Send + Sync>;

/// A value that is worked out again in the background after the board has changed.
pub struct Live<T> {
    pub value: Option<T>,
    recipe: Recipe<T>,
    task: Task<(u64, Instant, T)>,
    /// The version of the board that `value` came from, and when it may be worked out again.
    made: Option<(u64, Instant)>,
}

impl<T: Send + 'static> Live<T> {
    pub fn new(recipe: impl Fn(&Ops, &Board) -> T + Send + Sync + 'static) -> Live<T> {
        Live { value: None, recipe: Arc::new(recipe), task: Task::default(), made: None }
    }

    /// Collects a new value, and says whether there was one.
    pub fn poll(&mut self, cx: &Context) -> bool {
        let fresh = self.task.take().map(|(version, rested, value)| {
            self.made = Some((version, rested));
            self.value = Some(value);
        });
        if cx.board.is_loaded()
            && self.task.is_idle()
            && self.made.is_none_or(|(version, _)| version < cx.board.version)
        {
            let pause =
                self.made.map_or(Duration::ZERO, |(_, rested)| rested.saturating_duration_since(Instant::now()));
            let (recipe, boards) = (self.recipe.clone(), cx.boards.clone());
            self.task = Task::spawn(cx, move |ops, _| {
                thread::sleep(pause);
                let board = boards.borrow().clone();
                let started = Instant::now();
                let value = recipe(ops, &board);
                (board.version, Instant::now() + REFRESH.max(started.elapsed() * 4), value)
            });
        }
        fresh.is_some()
    }
}

//! Follows the place on its own thread, and publishes what the panes show as one immutable board.
//!
//! This thread is also the console's only clock. It wakes for a change, or when a time on the
//! screen is due to move; with no unfinished work it does not wake at all.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use jiff::tz::TimeZone;
use tokio::sync::watch;

use crate::backend::{self, Place, Scope, Usage};
use crate::engine::SchedulerConfig;
use crate::model::{Pod, Span, State, Step, Time, Uid, World};
use crate::ops::{Ops, Snapshot};
use crate::report::{self, NodeRow, QueueRow, Row};

/// How many finished workloads are read at the start.
const RECENT: usize = 100;
const MEASURE_EVERY: Duration = Duration::from_secs(2);
const LONGEST_RETRY: Duration = Duration::from_secs(30);

/// The place at one moment. Clones share everything large.
#[derive(Clone, Default)]
pub struct Board {
    /// Rises with each board. 0 until the place has been read.
    pub version: u64,
    pub place: String,
    pub now: Time,
    pub world: Arc<World>,
    pub rows: Arc<[Row]>,
    pub queues: Arc<QueueRow>,
    pub nodes: Arc<[NodeRow]>,
    /// Why the place cannot be read now. The rest is then as it last was.
    pub fault: Option<String>,
    usage: Arc<BTreeMap<Uid, Usage>>,
    config: Arc<SchedulerConfig>,
    zone: Option<TimeZone>,
}

impl Board {
    pub fn is_loaded(&self) -> bool {
        self.version > 0
    }

    /// The board at the present time, which on a quiet day is long after its own.
    pub fn snapshot(&self, ops: &Ops) -> Snapshot<'_> {
        Snapshot { world: &self.world, config: &self.config, now: ops.place().now() }
    }

    /// A time on the user's clock, with its date unless that is today. Unlike an age, it stays true on an idle screen.
    pub fn clock(&self, time: Time) -> String {
        let local = |time: Time| time.timestamp().to_zoned_datetime(self.zone.clone().unwrap_or(TimeZone::UTC));
        let format = if local(time).date() == local(self.now).date() { "%H:%M:%S" } else { "%b %d %H:%M" };
        local(time).strftime(format).to_string()
    }

    pub fn reference(&self, uid: Uid) -> String {
        self.world.object(uid).map(|object| report::reference(&self.world, object)).unwrap_or_default()
    }

    /// The measured use of these pods together, if any has been measured.
    pub fn usage_of_pods(&self, pods: impl Iterator<Item = Uid>) -> Option<Usage> {
        let alive = pods.filter(|&uid| self.world.get::<Pod>(uid).is_some_and(Pod::is_alive));
        alive
            .filter_map(|uid| self.usage.get(&uid).copied())
            .reduce(|a, b| Usage { cpu: a.cpu + b.cpu, memory: a.memory + b.memory })
    }

    /// The measured use of a workload, step or pod.
    pub fn usage_of(&self, uid: Uid) -> Option<Usage> {
        let job = self.world.get::<Step>(uid).and_then(|step| step.status.job);
        self.usage_of_pods(self.world.family(job.unwrap_or(uid)).into_iter().map(|member| member.uid()))
    }

    fn take_world(&mut self, world: &World) {
        let mut rows = report::rows(world);
        // What broke today must not sink below all that has succeeded since, unless it has been run again.
        let is_news = |row: &Row| {
            row.state == State::Failed
                && !row.name.contains('@')
                && row.finished.is_some_and(|at| self.now - at < Span::seconds(86_400))
        };
        rows.sort_by_key(|row| (row.state.is_finished(), row.state.is_finished() && !is_news(row)));
        self.rows = rows.into();
        self.queues = Arc::new(report::queue_tree(world));
        self.nodes = report::nodes(world).into();
        self.world = Arc::new(world.clone());
    }

    fn has_live_pods(&self) -> bool {
        self.nodes.iter().any(|node| !node.holders.is_empty())
    }

    /// How long the screen stays true if nothing changes. Times show seconds only in their first minute.
    fn lifetime(&self, quiet_for: Duration) -> Duration {
        const MINUTE: Duration = Duration::from_secs(60);
        let until_it_moves = |row: &Row| {
            let elapsed = row.elapsed(self.now).duration();
            let unit = if elapsed.min(quiet_for) < MINUTE { 1000 } else { MINUTE.as_millis() };
            Duration::from_millis((unit - elapsed.as_millis() % unit) as u64).max(Duration::from_millis(250))
        };
        let clocks = self.rows.iter().filter(|row| !row.state.is_finished()).map(until_it_moves);
        clocks.chain(self.has_live_pods().then_some(MEASURE_EVERY)).min().unwrap_or(Duration::from_secs(86_400))
    }
}

/// Starts following. `submitted` are read even if they finished long ago.
pub fn follow(place: Arc<dyn Place>, submitted: &[Uid]) -> watch::Receiver<Arc<Board>> {
    let mut board = Board { place: place.name(), ..Board::default() };
    let scope = submitted.iter().fold(Scope::unfinished().recent(RECENT), |scope, &uid| scope.with_uid(uid));
    let (sender, receiver) = watch::channel(Arc::new(board.clone()));
    thread::spawn(move || {
        board.zone = TimeZone::try_system().ok();
        let mut pause = Duration::from_millis(500);
        while let Err(error) = publish(&*place, &scope, &mut board, &sender) {
            if board.fault.replace(error.to_string()).is_none() {
                pause = Duration::from_millis(500);
            }
            sender.send_replace(Arc::new(board.clone()));
            thread::sleep(pause);
            pause = (pause * 2).min(LONGEST_RETRY);
        }
    });
    receiver
}

/// Publishes boards until the console has gone or the place fails.
fn publish(
    place: &dyn Place,
    scope: &Scope,
    board: &mut Board,
    sender: &watch::Sender<Arc<Board>>,
) -> backend::Result<()> {
    let (mut world, mut feed) = place.follow(scope)?;
    board.config = Arc::new(place.scheduler_config()?);
    board.fault = None;
    let (mut changed, mut last_change) = (true, Instant::now());
    let mut measured: Option<Instant> = None;
    loop {
        let started = Instant::now();
        (board.version, board.now) = (board.version + 1, place.now());
        if changed {
            board.take_world(&world);
            last_change = started;
        }
        if board.has_live_pods() && measured.is_none_or(|at| at.elapsed() >= MEASURE_EVERY / 2) {
            // A figure that cannot be had is shown as absent; the work itself is still in view.
            board.usage = Arc::new(place.usage().unwrap_or_default());
            measured = Some(started);
        }

        if sender.send(Arc::new(board.clone())).is_err() {
            return Ok(());
        }
        // Changes gather meanwhile, so a burst or a huge world takes at most a fifth of a core.
        let earliest = Instant::now() + super::FRAME.max(started.elapsed() * 4);
        let mut changes = feed.next(board.lifetime(last_change.elapsed()))?;
        if let Some(rest) = earliest.checked_duration_since(Instant::now()) {
            thread::sleep(rest);
            changes.extend(feed.next(Duration::ZERO)?);
        }
        changed = !changes.is_empty();
        changes.into_iter().for_each(|change| drop(world.apply(change)));
    }
}

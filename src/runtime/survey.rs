//! Keeping the nodes true to this machine: its size when an engine starts, and from then on which
//! GPUs other processes are using.
//!
//! `nvidia-smi` can take seconds, so after the first reading it runs beside the engine, and only
//! while there is work.

use std::{
    sync::{Arc, mpsc},
    thread,
    time::{Duration, Instant},
};

use crate::{
    backend::{
        Result,
        local::{
            Bell, MACHINE, StateFolder,
            machine::{self, Gpus},
        },
    },
    engine::Effect,
    model::{Node, World, node::THIS_MACHINE},
};

const GAP: Duration = Duration::from_secs(2);
/// An older reading dates from before a pause, and no GPU is handed out on its word.
const STALE: Duration = Duration::from_secs(30);

pub(super) struct Survey {
    bell: Arc<Bell>,
    /// This machine as it was found at the start, until the store has been told.
    machine: Option<Node>,
    gpus: Gpus,
    /// Remembered, so that one failed reading does not end the watch.
    has_gpus: bool,
    taken: Option<Instant>,
    under_way: Option<mpsc::Receiver<Gpus>>,
}

impl Survey {
    pub fn new(folder: &StateFolder) -> Result<Self> {
        let bell = Arc::new(Bell::open(folder)?);
        Ok(Self { bell, machine: None, gpus: Gpus::default(), has_gpus: false, taken: None, under_way: None })
    }

    /// When to start the next reading. One that is under way wakes the engine itself.
    pub fn due(&self) -> Option<Instant> {
        self.taken.filter(|_| self.has_gpus && self.under_way.is_none()).map(|taken| taken + GAP)
    }

    /// Starts a reading if one is due, and says whether a new one has come in.
    pub fn refresh(&mut self, has_work: bool) -> bool {
        let reading = match (self.taken, &self.under_way) {
            (None, _) => {
                self.machine = Some(machine::node());
                Gpus::survey()
            }
            (_, Some(under_way)) => match under_way.try_recv() {
                Err(mpsc::TryRecvError::Empty) => return false,
                reading => reading.unwrap_or_default(),
            },
            _ if !has_work || self.due().is_none_or(|due| due > Instant::now()) => return false,
            (Some(taken), _) if taken.elapsed() > STALE => Gpus::survey(),
            _ => {
                let ((sender, receiver), bell) = (mpsc::channel(), self.bell.clone());
                self.under_way = Some(receiver);
                let read = move || sender.send(Gpus::survey()).map(|()| bell.ring());
                // Without the thread the sender is dropped, which counts as a failed reading.
                let _ = thread::Builder::new().name("survey".into()).spawn(read);
                return false;
            }
        };
        self.has_gpus |= reading.any();
        (self.gpus, self.taken, self.under_way) = (reading, Some(Instant::now()), None);
        true
    }

    /// Gives the machine's node the size that was found at the start. Its spec is the user's.
    pub fn machine_effects(&mut self, world: &World) -> Vec<Effect> {
        let stored = world.get::<Node>(MACHINE).filter(|node| node.meta.annotations.contains_key(THIS_MACHINE));
        let changed = stored.zip(self.machine.take()).filter(|(stored, found)| stored.status != found.status);
        changed.map(|(stored, found)| Effect::status(stored, found.status)).into_iter().collect()
    }

    pub fn gpu_effects(&self, world: &World) -> Vec<Effect> {
        self.gpus.withhold(world)
    }
}

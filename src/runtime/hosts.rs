//! The three homes of this machine's engine: a detached process, a foreground one, and a thread of
//! the console. Each keeps a supervisor alive, and hands over when it stops.

use std::{
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    thread,
};

use signal_hook::{
    consts::{SIGINT, SIGTERM},
    iterator::Signals,
};

use super::{config::ConfigFile, driver::Driver};
use crate::{
    backend::{
        Error, Result,
        local::{self, Bell, Claim, Host, Lock, Pace, Role, StateFolder},
    },
    engine::SchedulerConfig,
    settings::{Folders, Settings},
};

pub(super) fn detached(folder: &StateFolder, folders: Folders, config: ConfigFile) -> Result<()> {
    let Some(lock) = Role::Engine.inherit(folder)? else { return Ok(()) };
    let claim = Claim::open(folder)?;
    if claim.is_made() {
        return Ok(());
    }
    serve(Driver::open(folder, folders, config)?, lock, false, || claim.is_made())?;
    if claim.is_made() { Ok(()) } else { hand_over(folder) }
}

pub(super) fn foreground(folder: &StateFolder, folders: Folders, config: ConfigFile) -> Result<()> {
    config.read()?.1.iter().for_each(|warning| eprintln!("{}", warning.render(false)));
    folder.create()?;
    let driver = Driver::open(folder, folders, config)?;
    let (bell, claim) = (Bell::open(folder)?, Claim::open(folder)?);
    let announce = || eprintln!("another engine is running; this one takes over when that one gives way");
    let is_second = claim.is_made();
    if is_second {
        announce();
    }
    claim.make(folder)?;
    let lock = match Role::Engine.try_take(folder)? {
        Some(lock) => lock,
        None => {
            if !is_second {
                announce();
            }
            bell.ring();
            Role::Engine.take(folder)?
        }
    };

    let stop = Arc::new(AtomicBool::new(false));
    let mut signals = Signals::new([SIGINT, SIGTERM]).map_err(Error::io("run an engine for", folder.path()))?;
    spawn("signals", folder, {
        let stop = stop.clone();
        move || {
            signals.forever().next();
            stop.store(true, SeqCst);
            bell.ring();
        }
    })?;
    eprintln!("the engine is running on {}", folder.path().display());
    serve(driver, lock, true, || stop.load(SeqCst))?;
    drop(claim);
    if stop.load(SeqCst) { hand_over(folder) } else { Err(Error::Gone(folder.path().to_owned())) }
}

/// The engine as a thread, for as long as the console wants it.
pub(super) struct InProcess {
    folder: StateFolder,
    folders: Folders,
    current: Mutex<Option<Arc<Term>>>,
}

/// One spell as the engine, or as next in line.
struct Term {
    bell: Bell,
    stop: AtomicBool,
    /// Held while the engine's lock is. A thread that only waits for that lock cannot be joined.
    serving: Mutex<()>,
}

impl InProcess {
    pub fn new(folder: StateFolder, folders: Folders) -> Self {
        Self { folder, folders, current: Mutex::default() }
    }
}

impl Host for InProcess {
    fn start(&self) -> Result<()> {
        let mut current = self.current.lock().unwrap_or_else(PoisonError::into_inner);
        if current.is_some() {
            return Ok(());
        }
        let folder = self.folder.clone();
        folder.create()?;
        let driver = Driver::open(&folder, self.folders.clone(), ConfigFile::new(&self.folders, None))?;
        // Both before we return: a write must find the lock taken, and the standby in place.
        let taken = Role::Engine.try_take(&folder)?;
        Role::Supervisor.ensure(&folder)?;
        let term =
            Arc::new(Term { bell: Bell::open(&folder)?, stop: AtomicBool::new(false), serving: Mutex::default() });
        *current = Some(term.clone());
        spawn("engine", &self.folder, move || {
            let lock = taken.map_or_else(|| Role::Engine.take(&folder), Ok);
            let _serving = term.serving.lock();
            let served = lock.and_then(|lock| serve(driver, lock, true, || term.stop.load(SeqCst)));
            if let Err(error) = served.and_then(|()| hand_over(&folder)) {
                folder.report(error);
            }
        })
    }

    fn stop(&self) {
        if let Some(term) = self.current.lock().unwrap_or_else(PoisonError::into_inner).take() {
            term.stop.store(true, SeqCst);
            term.bell.ring();
            drop(term.serving.lock());
        }
    }

    fn scheduler_config(&self) -> Result<SchedulerConfig> {
        Ok(ConfigFile::new(&self.folders, None).read()?.0)
    }

    fn container_runtime(&self) -> Option<String> {
        Settings::load(&self.folders).ok()?.container_runtime
    }
}

impl Drop for InProcess {
    fn drop(&mut self) {
        self.stop();
    }
}

/// Is the engine until the driver ends, and then gives the lock up.
fn serve(driver: Driver, lock: Lock, stay: bool, should_stop: impl Fn() -> bool) -> Result<()> {
    if lock.is_gone() || should_stop() {
        return Ok(());
    }
    let folder = driver.folder().clone();
    Role::Supervisor.ensure(&folder)?;
    // The standby ends, when it next wakes, once this is dropped.
    let on_duty = Arc::new(());
    let duty = Arc::downgrade(&on_duty);
    spawn("standby", driver.folder(), move || stand_by(&folder, || duty.strong_count() > 0))?;
    driver.run(stay, should_stop)
}

/// Starts another supervisor each time that the last one has gone.
fn stand_by(folder: &StateFolder, is_on_duty: impl Fn() -> bool) {
    let mut pace = Pace::new();
    while is_on_duty() && folder.is_in_use() {
        let relieved = Role::Supervisor.take(folder).and_then(|lock| match is_on_duty() && !lock.is_gone() {
            true => Role::Supervisor.start(folder, lock),
            false => Ok(()),
        });
        if let Err(error) = relieved {
            folder.report(format_args!("cannot start a supervisor: {error}"));
        }
        thread::sleep(pace.pause());
    }
}

fn hand_over(folder: &StateFolder) -> Result<()> {
    if folder.is_in_use() { local::ensure_engine(folder) } else { Ok(()) }
}

fn spawn(name: &str, folder: &StateFolder, work: impl FnOnce() + Send + 'static) -> Result<()> {
    let thread = thread::Builder::new().name(name.into());
    thread.spawn(work).map(drop).map_err(Error::io("run an engine for", folder.path()))
}

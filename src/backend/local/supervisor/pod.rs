//! The life of one pod: init containers in turn, then the others, restarts, and the end.
//!
//! Sidecars start in their turn among the init containers and are stopped last. A pod has ended
//! only when no process of any of its containers is left.

use std::time::{Duration, Instant};

use rustix::process::WaitStatus;

use super::census::Census;
use super::outputs;
use super::plan::{Plan, Restart, Role};
use super::process::{Exit, Host, Running, START_ERROR, note};
use crate::backend::local::system::Pid;

const FIRST_BACK_OFF: Duration = Duration::from_secs(1);
const LONGEST_BACK_OFF: Duration = Duration::from_secs(300);
/// A container that ran this long starts again from the first back-off.
const HEALTHY_RUN: Duration = Duration::from_secs(600);

pub struct RunningPod {
    pub plan: Plan,
    /// One for each of the plan's launches.
    containers: Vec<Container>,
    started: Instant,
    /// When KILL is due for all that is left, once the pod is ending.
    kill_at: Option<Instant>,
    /// Why it was cut short. The exit code is still that of its containers.
    cut_short: Option<Exit>,
    first_failure: Option<Exit>,
    frozen: bool,
    pub restarts: u32,
    /// The failure that a container is now backing off from.
    pub crash: Option<Exit>,
    /// Set when `restarts` or `crash` changes.
    pub has_news: bool,
    /// The first processes started since this was last emptied.
    pub new_leaders: Vec<Pid>,
}

struct Container {
    state: State,
    back_off: Duration,
}

enum State {
    New,
    Running(Box<Running>),
    BackingOff(Instant),
    Done,
}

/// What is left of a pod that has ended.
pub struct Ending {
    pub exit: Exit,
    pub restarts: u32,
    pub outputs: Vec<(String, String)>,
}

impl From<Exit> for Ending {
    fn from(exit: Exit) -> Self {
        Self { exit, restarts: 0, outputs: Vec::new() }
    }
}

impl RunningPod {
    /// Nothing starts before the first [`RunningPod::advance`].
    pub fn new(plan: Plan) -> Self {
        Self {
            containers: plan
                .launches
                .iter()
                .map(|_| Container { state: State::New, back_off: Duration::ZERO })
                .collect(),
            plan,
            started: Instant::now(),
            kill_at: None,
            cut_short: None,
            first_failure: None,
            frozen: false,
            restarts: 0,
            crash: None,
            has_news: false,
            new_leaders: Vec::new(),
        }
    }

    /// The containers that have processes, each with its position in the plan.
    pub fn running(&mut self) -> impl Iterator<Item = (usize, &mut Running)> {
        self.containers.iter_mut().enumerate().filter_map(|(at, container)| match &mut container.state {
            State::Running(running) => Some((at, &mut **running)),
            _ => None,
        })
    }

    pub fn leader_ended(&mut self, pid: Pid, status: WaitStatus, census: &mut Census) {
        if let Some((_, running)) = self.running().find(|(_, running)| running.leader.pid == pid) {
            running.leader_ended(status, census);
        }
    }

    /// Ends the pod as failed, unless its work is already over and only leftovers remain.
    pub fn stop(&mut self, reason: &'static str, message: String, now: Instant) {
        let over = |container: &Container| match &container.state {
            State::Running(running) => running.has_exited(),
            state => matches!(state, State::Done),
        };
        let mut mains = self.containers.iter().zip(&self.plan.launches).filter(|(_, launch)| launch.role == Role::Main);
        if self.kill_at.is_none() && !mains.all(|(main, launch)| over(main) && launch.restart != Restart::Always) {
            self.cut_short = Some(Exit { code: None, reason, message });
        }
        self.kill_at = self.kill_at.into_iter().chain([now + self.plan.grace]).min();
    }

    /// Halts its processes, or lets them go on. A stop lets them go on too.
    pub fn freeze(&mut self, frozen: bool, host: &mut Host) {
        if std::mem::replace(&mut self.frozen, frozen) != frozen {
            self.running().for_each(|(_, running)| running.freeze(frozen, &mut host.census));
        }
    }

    /// Whether any container is being ended, so that the end of any child may matter to it.
    pub fn is_ending_processes(&mut self) -> bool {
        self.running().any(|(_, running)| !running.is_working())
    }

    pub fn next_wake(&self, now: Instant) -> Option<Instant> {
        let wakes = self.containers.iter().filter_map(|container| match &container.state {
            State::Running(running) => running.next_wake(now),
            State::BackingOff(until) if self.kill_at.is_none() => Some(*until),
            _ => None,
        });
        let deadline = self.plan.deadline.filter(|_| self.kill_at.is_none()).map(|allowed| self.started + allowed);
        wakes.chain(deadline).min()
    }

    /// Does all that is due. Returns the ending once nothing of the pod is left.
    pub fn advance(&mut self, host: &mut Host, now: Instant) -> Option<Ending> {
        if let Some(allowed) = self.plan.deadline.filter(|&allowed| self.started + allowed <= now) {
            self.stop("DeadlineExceeded", format!("it ran past its deadline of {}s", allowed.as_secs()), now);
        }
        self.collect(host, now);
        if self.kill_at.is_none() {
            self.start_due(host, now);
        }
        let kill_at = self.kill_at?;
        for sidecars in [false, true] {
            for (container, launch) in self.containers.iter_mut().zip(&self.plan.launches) {
                if let State::Running(running) = &mut container.state
                    && (launch.role == Role::Sidecar) == sidecars
                {
                    running.stop(kill_at);
                }
            }
            self.collect(host, now);
            let mut left = self.containers.iter().zip(&self.plan.launches);
            if left.any(|(container, launch)| {
                matches!(container.state, State::Running(_)) && (sidecars || launch.role != Role::Sidecar)
            }) {
                return None;
            }
        }
        Some(self.ending())
    }

    fn collect(&mut self, host: &mut Host, now: Instant) {
        for at in 0..self.containers.len() {
            if let State::Running(running) = &mut self.containers[at].state
                && let Some(exit) = running.advance(&self.plan, &self.plan.launches[at], host, now)
            {
                let ran_for = now.saturating_duration_since(running.since);
                self.container_ended(at, exit, ran_for, now);
            }
        }
    }

    fn start_due(&mut self, host: &mut Host, now: Instant) {
        for at in 0..self.containers.len() {
            let again = matches!(self.containers[at].state, State::BackingOff(until) if until <= now);
            if again {
                (self.restarts, self.crash, self.has_news) = (self.restarts + 1, None, true);
            }
            if again || matches!(self.containers[at].state, State::New) {
                match Running::start(&self.plan, &self.plan.launches[at], host) {
                    Ok(running) => {
                        self.new_leaders.push(running.leader.pid);
                        self.containers[at].state = State::Running(Box::new(running));
                    }
                    Err(exit) => self.container_ended(at, exit, Duration::ZERO, now),
                }
            }
            let initialising = self.plan.launches[at].role == Role::Init && !self.is_done(at);
            if initialising || self.kill_at.is_some() {
                return;
            }
        }
        if (0..self.containers.len()).all(|at| self.plan.launches[at].role != Role::Main || self.is_done(at)) {
            self.kill_at = Some(now + self.plan.grace);
        }
    }

    fn is_done(&self, at: usize) -> bool {
        matches!(self.containers[at].state, State::Done)
    }

    fn container_ended(&mut self, at: usize, mut exit: Exit, ran_for: Duration, now: Instant) {
        let (launch, container) = (&self.plan.launches[at], &mut self.containers[at]);
        // Starting again would not bring a command or an image into being.
        let unstartable = exit.reason == START_ERROR;
        if exit.failed() && self.plan.launches.len() > 1 {
            exit.message =
                format!("container `{}`{} {}", launch.name, if unstartable { ":" } else { "" }, exit.message);
        }
        let again = launch.restart == Restart::Always || launch.restart == Restart::OnFailure && exit.failed();
        if again && !unstartable && self.kill_at.is_none() {
            let doubled = if ran_for < HEALTHY_RUN { container.back_off * 2 } else { Duration::ZERO };
            container.back_off = doubled.clamp(FIRST_BACK_OFF, LONGEST_BACK_OFF);
            container.state = State::BackingOff(now + container.back_off);
            let how = if exit.failed() { exit.message } else { format!("container `{}` ended", launch.name) };
            exit.message = format!("{how}; starting it again in {}s", container.back_off.as_secs());
            note(&self.plan.log, &exit.message);
            (self.crash, self.has_news) = (Some(exit), true);
            return;
        }
        container.state = State::Done;
        if exit.failed() && (unstartable || launch.role == Role::Init) {
            self.kill_at.get_or_insert(now + self.plan.grace);
        }
        if exit.failed() && (unstartable || launch.role != Role::Sidecar) {
            self.first_failure.get_or_insert(exit);
        }
    }

    fn ending(&mut self) -> Ending {
        let failure = self.first_failure.take();
        let mut exit = match self.cut_short.take() {
            Some(cause) => Exit { code: failure.or(self.crash.take()).map_or(Some(0), |exit| exit.code), ..cause },
            None => failure.unwrap_or(Exit { code: Some(0), ..Exit::default() }),
        };
        let outputs = outputs::read(&self.plan.scratch.output()).unwrap_or_else(|message| {
            // Later steps must not run without what this one meant to tell them.
            if !exit.failed() {
                exit = Exit { code: Some(1), reason: "InvalidOutput", message };
            }
            Vec::new()
        });
        Ending { exit, restarts: self.restarts, outputs }
    }
}

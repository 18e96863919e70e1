//! One run of one container, from its start until its last process is gone.
//!
//! When the first process ends, or a stop is asked for, whatever else is left gets TERM, the grace
//! period, and KILL. The exit code is always that of the first process.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustc_hash::FxHashSet;
use rustix::io::Errno;
use rustix::process::{Signal, WaitStatus};

use super::census::{Census, Marks};
use super::errand::{Errand, Waker};
use super::plan::{Launch, Plan, variable};
use super::runtime::{self, Handle, Postmortem};
use crate::backend::local::machine::{self, SPARK_SUBMIT, tool};
use crate::backend::local::system::Cgroup;
use crate::backend::local::system::{self, Pid, Process};

pub const START_ERROR: &str = "StartError";
pub const OUT_OF_MEMORY: &str = "OOMKilled";

/// How often processes that are being ended are looked for, beside each time that a child ends.
const SECOND_LOOK: Duration = Duration::from_millis(250);

/// How a container or a pod ended. The reason is empty for a success.
#[derive(Clone, Debug, Default)]
pub struct Exit {
    pub code: Option<i32>,
    pub reason: &'static str,
    pub message: String,
}

impl Exit {
    pub fn failed(&self) -> bool {
        !self.reason.is_empty()
    }

    pub fn start_error(code: i32, message: String) -> Self {
        Self { code: Some(code), reason: START_ERROR, message }
    }

    fn of(status: WaitStatus) -> Self {
        let (code, message) = match (status.exit_status(), status.terminating_signal()) {
            (Some(0), _) => return Self { code: Some(0), ..Self::default() },
            (Some(code), _) => (code, format!("exited with code {code}")),
            (None, signal) => {
                let signal = signal.unwrap_or_default();
                let name = signal_hook::low_level::signal_name(signal).unwrap_or("a signal");
                (128 + signal, format!("was ended by {name}"))
            }
        };
        Self { code: Some(code), reason: "Error", message }
    }
}

/// What every container of the supervisor works with.
pub struct Host {
    pub census: Census,
    pub waker: Waker,
}

pub struct Running {
    pub leader: Process,
    pub since: Instant,
    exit: Option<Exit>,
    /// When KILL is due, once it is being ended.
    kill_at: Option<Instant>,
    warned: FxHashSet<Pid>,
    /// The message, if it was killed for its use of memory.
    out_of_memory: Option<String>,
    inside: Inside,
}

enum Inside {
    Host(Option<Cgroup>),
    Runtime { handle: Handle, pid: Option<Errand<Option<Pid>>>, removal: Option<Errand<Postmortem>> },
}

impl Running {
    pub fn start(plan: &Plan, launch: &Launch, host: &mut Host) -> Result<Self, Exit> {
        let (pid, inside) = match &launch.image {
            None => start_on_host(plan, launch).map(|(pid, cgroup)| (pid, Inside::Host(cgroup)))?,
            Some(image) => {
                let (runtime, submitter) = (image.runtime.clone(), Arc::clone(&plan.submitter));
                let handle = Handle { runtime, name: launch.unique_name.clone(), submitter };
                let mut client = handle.run(plan, launch, image).map_err(|cause| Exit::start_error(126, cause))?;
                let pid = spawn(&mut client, &plan.log).map_err(|error| {
                    Exit::start_error(126, format!("cannot run {}: {error}", image.runtime.program.display()))
                })?;
                (pid, Inside::Runtime { handle, pid: None, removal: None })
            }
        };
        // Only this thread reaps, so the process can be read even if it has ended.
        let leader = system::process(pid).unwrap_or(Process { pid, group: pid, ..Process::default() });
        let since = Instant::now();
        match inside {
            Inside::Host(_) => {
                let (pod, container) = (plan.uid.to_string(), launch.name.clone());
                host.census.enrol(Marks { leader, since, pod, container, log: plan.log.clone() });
            }
            Inside::Runtime { .. } => host.census.runtime_started(leader.began),
        }
        Ok(Self { leader, since, exit: None, kill_at: None, warned: FxHashSet::default(), out_of_memory: None, inside })
    }

    pub fn leader_ended(&mut self, status: WaitStatus, census: &mut Census) {
        self.exit = Some(Exit::of(status));
        census.leader_ended(self.leader.pid);
    }

    /// Whether its first process runs on, and nobody has asked it to stop.
    pub fn is_working(&self) -> bool {
        self.exit.is_none() && self.kill_at.is_none()
    }

    pub fn has_exited(&self) -> bool {
        self.exit.is_some()
    }

    /// Asks for TERM at the next [`Running::advance`], and for KILL no later than `kill_at`.
    pub fn stop(&mut self, kill_at: Instant) {
        self.kill_at = Some(self.kill_at.map_or(kill_at, |earlier| earlier.min(kill_at)));
    }

    pub fn freeze(&self, frozen: bool, census: &mut Census) {
        let signal = if frozen { Signal::STOP } else { Signal::CONT };
        // The group goes first, so that what it forks meanwhile is not missed.
        if self.exit.is_none() {
            system::signal_group(self.leader.pid, signal);
        }
        census.forget();
        census.families(self.leader.pid).iter().flatten().for_each(|member| _ = system::signal(member.pid, signal));
    }

    pub fn kill_for_memory(&mut self, message: String, now: Instant) {
        self.out_of_memory = Some(message);
        self.stop(now);
    }

    pub fn next_wake(&self, now: Instant) -> Option<Instant> {
        self.kill_at.map(|at| if at > now { at.min(now + SECOND_LOOK) } else { now + SECOND_LOOK })
    }

    /// The first process inside its podman or docker container, once that is known.
    pub fn contained_pid(&mut self, waker: &Waker) -> Option<Pid> {
        let Inside::Runtime { handle, pid, .. } = &mut self.inside else { return None };
        match pid.as_ref().map(Errand::result) {
            Some(Some(&Some(pid))) => return Some(pid),
            Some(None) => {}
            // Not asked yet, or asked while the image was still being pulled.
            None | Some(Some(None)) => {
                let handle = handle.clone();
                *pid = Some(waker.send(move || handle.pid()));
            }
        }
        None
    }

    /// Sends the signals that are due, and tells how it ended once nothing of it is left.
    pub fn advance(&mut self, plan: &Plan, launch: &Launch, host: &mut Host, now: Instant) -> Option<Exit> {
        if self.exit.is_some() {
            self.stop(now + plan.grace);
        }
        let killing = self.kill_at? <= now;
        let out_of_memory = match &mut self.inside {
            Inside::Host(_) => {
                let families = host.census.families(self.leader.pid);
                let left = if killing { self.kill(&families) } else { self.warn(&families) };
                if left || self.exit.is_none() {
                    return None;
                }
                host.census.strike_off(self.leader.pid);
                matches!(&self.inside, Inside::Host(Some(cgroup)) if cgroup.ran_out_of_memory())
            }
            Inside::Runtime { handle, removal, .. } => {
                let Some(exit) = &mut self.exit else {
                    // The client passes TERM on. KILL ends only the client, and the removal then ends the rest.
                    if killing || self.warned.insert(self.leader.pid) {
                        system::signal(self.leader.pid, if killing { Signal::KILL } else { Signal::TERM });
                    }
                    return None;
                };
                let handle = handle.clone();
                let found = *removal.get_or_insert_with(|| host.waker.send(move || handle.remove())).result()?;
                if !found.started && matches!(exit.code, Some(125..=127)) {
                    (exit.reason, exit.message) = (START_ERROR, format!("did not start: {}", last_line(&plan.log)));
                }
                found.out_of_memory || runtime::take_memory_mark(plan, launch)
            }
        };
        let exit = self.exit.take()?;
        let by_kernel = (out_of_memory && exit.failed()).then(|| match launch.memory {
            Some(limit) => format!("was killed at its memory limit of {limit}; raise the limit or use less"),
            None => "was killed because the machine ran out of memory".into(),
        });
        Some(match self.out_of_memory.take().filter(|_| exit.failed()).or(by_kernel) {
            Some(message) => Exit { reason: OUT_OF_MEMORY, message, ..exit },
            None => exit,
        })
    }

    /// Sends TERM, once. What a warned process then starts in order to clean up is left in peace.
    fn warn(&mut self, families: &[Vec<Process>]) -> bool {
        let group = self.leader.pid;
        let whole_group = self.warned.is_empty() && families.iter().flatten().any(|member| member.group == group);
        // A process that is stopped acts on TERM only once it goes on.
        const SIGNALS: [Signal; 2] = [Signal::TERM, Signal::CONT];
        if whole_group {
            SIGNALS.into_iter().for_each(|signal| system::signal_group(group, signal));
        }
        for family in families {
            if self.warned.contains(&family[0].pid) {
                continue;
            }
            for member in family {
                if self.warned.insert(member.pid) && !(whole_group && member.group == group) {
                    SIGNALS.into_iter().for_each(|signal| _ = system::signal(member.pid, signal));
                }
            }
        }
        !families.is_empty()
    }

    /// Whether any is left that we may signal. One that became another user cannot be waited out.
    fn kill(&self, families: &[Vec<Process>]) -> bool {
        if families.iter().flatten().any(|member| member.group == self.leader.pid) {
            system::signal_group(self.leader.pid, Signal::KILL);
        }
        families.iter().flatten().filter(|member| system::signal(member.pid, Signal::KILL)).count() > 0
    }
}

/// The program is looked up here, because the standard library would otherwise fork the whole
/// supervisor to search another `PATH`, where now it can use `posix_spawn`.
fn start_on_host(plan: &Plan, launch: &Launch) -> Result<(Pid, Option<Cgroup>), Exit> {
    let submitter = &plan.submitter;
    let folder = launch.working_dir.as_ref().map_or(submitter.folder.clone(), |own| submitter.folder.join(own));
    if !folder.is_dir() {
        return Err(Exit::start_error(126, format!("the working folder {} does not exist", folder.display())));
    }
    let name = launch.command.first().map_or("", String::as_str);
    let path = launch.variables.get("PATH").map(AsRef::as_ref).or_else(|| variable(submitter, "PATH"));
    let program = match name {
        SPARK_SUBMIT => {
            let home =
                launch.variables.get("SPARK_HOME").map(AsRef::as_ref).or_else(|| variable(submitter, "SPARK_HOME"));
            machine::spark_submit_in(home, path, &folder)
        }
        _ => tool::find(name.as_ref(), path, &folder),
    };
    let program = program.ok_or_else(|| not_found(name, &folder))?;

    let start = |mut command: Command| {
        command.args(&launch.command[1..]).args(&launch.args).current_dir(&folder).env_clear();
        command.envs(submitter.environment.iter().map(|(name, value)| (name, value))).env("PWD", &folder);
        command.envs(&launch.variables);
        let confine = |limit: crate::model::Quantity| {
            Cgroup::confine(&mut command, &launch.unique_name, limit.units().unsigned_abs())
        };
        let cgroup = launch.memory.and_then(confine);
        spawn(&mut command, &plan.log).map(|pid| (pid, cgroup))
    };
    let mut direct = Command::new(&program);
    direct.arg0(name);
    let started = start(direct).or_else(|error| {
        if Errno::from_io_error(&error) != Some(Errno::NOEXEC) {
            return Err(error);
        }
        // A script with no `#!` line, which a shell would run.
        let mut script = Command::new("/bin/sh");
        script.arg(&program);
        start(script)
    });
    started.map_err(|error| {
        let (code, cause) = match Errno::from_io_error(&error) {
            Some(Errno::NOENT) => (127, "the interpreter on its `#!` line does not exist".into()),
            Some(Errno::ACCESS) if program.is_dir() => (126, "it is a folder".into()),
            Some(Errno::ACCESS) => (126, "permission denied; make it executable with `chmod +x`".into()),
            Some(Errno::TOOBIG) => (126, "its arguments or variables are too long; pass a file instead".into()),
            _ => (126, error.to_string()),
        };
        Exit::start_error(code, format!("cannot run `{name}`: {cause}"))
    })
}

fn not_found(name: &str, folder: &Path) -> Exit {
    let hint = if name.contains(char::is_whitespace) {
        "a command line with spaces needs a shell, as in `sh -c '...'`".into()
    } else if name == SPARK_SUBMIT {
        "install Spark, as with `pip install pyspark`, then set SPARK_HOME or add its folder to PATH, and submit again"
            .into()
    } else if name.contains('/') {
        format!("there is no such file, seen from {}", folder.display())
    } else if folder.join(name).is_file() {
        format!("it is not on PATH; write ./{name} for the file in the working folder")
    } else {
        "it is not on PATH".into()
    };
    Exit::start_error(127, format!("command not found: `{name}`; {hint}"))
}

/// Starts the command in a process group of its own, writing straight to the log.
fn spawn(command: &mut Command, log: &Path) -> io::Result<Pid> {
    let log = open_log(log).map_err(|error| io::Error::other(format!("its log cannot be written: {error}")))?;
    let child = command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log).process_group(0).spawn()?;
    Ok(child.id() as Pid)
}

pub fn open_log(path: &Path) -> io::Result<File> {
    let open = || OpenOptions::new().create(true).append(true).open(path);
    open().or_else(|_| {
        // Not the state folder itself: if that was deleted, it stays deleted.
        path.ancestors().skip(1).take(2).collect::<Vec<_>>().into_iter().rev().for_each(|up| _ = fs::create_dir(up));
        open()
    })
}

/// Adds a line of batchdeck's own to a pod's log. The pod's status says the same if this fails.
pub fn note(log: &Path, text: &str) {
    let _ = open_log(log).and_then(|mut log| log.write_all(format!("batchdeck: {text}\n").as_bytes()));
}

/// The last line of a log, which for a container that never started is the runtime's complaint.
fn last_line(log: &Path) -> String {
    let mut tail = Vec::new();
    if let Ok(mut log) = File::open(log) {
        // A shorter log is read from its start.
        let _ = log.seek(SeekFrom::End(-2048));
        let _ = log.read_to_end(&mut tail);
    }
    let tail = String::from_utf8_lossy(&tail);
    let telling = |line: &&str| !line.trim().is_empty() && !line.contains("--help'");
    let line = tail.lines().rfind(telling).unwrap_or("the container runtime gave no reason");
    // Kubernetes and docker assume a registry, and podman does not.
    let remedy = if line.contains("short-name") { "; write the image's name with its registry" } else { "" };
    format!("{line}{remedy}")
}

//! Containers under podman or docker.
//!
//! The runtime's client stays in the foreground as the supervisor's child: it copies the output
//! to the log, passes TERM on, and ends with the container's exit code. The container outlasts it
//! only until it has been inspected. No variable's value is ever put on a command line.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use super::census::POD_UID;
use super::plan::{Image, Launch, Plan};
use super::scratch;
use crate::backend::Submitter;
use crate::backend::local::machine::{Runtime, tool};
use crate::backend::local::system::Pid;
use crate::engine::controllers::job_plugins::LOOPBACK;
use crate::model::Quantity;

const PATIENCE: Duration = Duration::from_secs(120);

/// The least that both runtimes accept.
const LEAST_MEMORY: i64 = 6 << 20;
const LEAST_MILLICORES: i128 = 10;

/// The statuses before a start, in the words of either runtime. One that was never made has none.
const NOT_STARTED: [&str; 4] = ["", "configured", "created", "initialized"];

/// One container, as its runtime knows it.
#[derive(Clone)]
pub struct Handle {
    pub runtime: Runtime,
    pub name: String,
    pub submitter: Arc<Submitter>,
}

/// What the runtime says of a container whose client has ended.
#[derive(Clone, Copy, Default)]
pub struct Postmortem {
    pub started: bool,
    pub out_of_memory: bool,
}

impl Handle {
    /// The client, set up as the submitter would run it, so that it finds the same images and logins.
    fn client(&self) -> Command {
        let mut command = Command::new(&self.runtime.program);
        command.env_clear().envs(self.submitter.environment.iter().cloned()).env(POD_UID, "");
        command
    }

    /// The command that runs the container to its end.
    pub fn run(&self, plan: &Plan, launch: &Launch, image: &Image) -> Result<Command, String> {
        let unprepared = |error| format!("its files could not be prepared: {error}");
        let folder = plan.scratch.folder(&launch.unique_name).map_err(unprepared)?;
        let mut command = self.client();
        command.current_dir(&folder).args(["run", "--network=host", "--log-driver=none", "--stop-timeout=0"]);
        command.arg(format!("--name={}", self.name)).args(options(launch, image));

        let mut listed = String::new();
        for (name, value) in &launch.variables {
            if name.starts_with('#') || name.ends_with('*') || name.contains(char::is_whitespace) {
                return Err(format!("a container runtime cannot set a variable named {name:?}; rename it"));
            } else if !value.contains(['\n', '\r']) && value.len() < 60_000 {
                listed.extend([name, "=", value, "\n"]);
            } else if steers_the_client(name) {
                return Err(format!("{name} would also steer the container runtime; give it a value of one line"));
            } else {
                // A file of variables has one short line for each, so this one goes through the client's own.
                command.env(name, value).arg(format!("--env={name}"));
            }
        }
        scratch::write(&folder.join("variables"), listed, 0o600).map_err(unprepared)?;
        // By its name alone, as podman 4.3 cuts this path at each comma.
        command.arg("--env-file=variables");

        for mount in &image.mounts {
            if mount.source.as_os_str().as_bytes().contains(&b':') || mount.target.contains(':') {
                return Err(format!("{} cannot be mounted, as one of its paths has a colon", mount.target));
            }
            let mut volume = OsString::from(&mount.source);
            let (access, label) = (if mount.read_only { "ro" } else { "rw" }, if mount.ours { ",z" } else { "" });
            volume.push(format!(":{}:{access}{label}", mount.target));
            command.arg("--volume").arg(volume);
        }
        // Setting the entry point also drops the image's own arguments, as `command` does in Kubernetes.
        command.args(launch.command.first().map(|program| format!("--entrypoint={program}")));
        command.args(["--", &image.name]).args(launch.command.iter().skip(1)).args(&launch.args);
        Ok(command)
    }

    fn inspect(&self, format: &str) -> String {
        let arguments = ["container", "inspect", "--format", format, &self.name];
        tool::ask(self.client().args(arguments), PATIENCE).unwrap_or_default()
    }

    /// The container's first process as this machine numbers it, once it runs. Blocks.
    pub fn pid(&self) -> Option<Pid> {
        self.inspect("{{.State.Pid}}").trim().parse().ok().filter(|&pid| pid > 1)
    }

    /// Sends TERM, and KILL after the grace period. Blocks.
    pub fn stop(&self, grace: Duration) {
        tool::ask(self.client().args(["stop", "-t", &grace.as_secs().to_string(), &self.name]), grace + PATIENCE);
    }

    /// Kills what is left of the container and removes it. Blocks.
    pub fn remove(&self) -> Postmortem {
        let state = self.inspect("{{.State.Status}} {{.State.OOMKilled}}");
        tool::ask(self.client().args(["rm", "--force", "--volumes", &self.name]), PATIENCE);
        let (status, out_of_memory) = state.trim().split_once(' ').unwrap_or_default();
        Postmortem { started: !NOT_STARTED.contains(&status), out_of_memory: out_of_memory == "true" }
    }
}

/// Whether podman's monitor saw the container run out of memory. Some versions say so only by
/// leaving a file in the folder that the client started in, and `inspect` denies it.
pub fn take_memory_mark(plan: &Plan, launch: &Launch) -> bool {
    plan.scratch.folder(&launch.unique_name).and_then(|folder| std::fs::remove_file(folder.join("oom"))).is_ok()
}

fn options(launch: &Launch, image: &Image) -> Vec<String> {
    let mut options = vec![format!("--hostname={}", image.hostname)];
    let names = std::iter::once(&image.hostname).chain(&image.peers);
    options.extend(names.map(|name| format!("--add-host={name}:{LOOPBACK}")));
    match image.pull_policy.as_deref() {
        Some("Always") => options.push("--pull=always".into()),
        Some("Never") => options.push("--pull=never".into()),
        _ => {}
    }
    if let Some(bytes) = launch.memory.map(|memory| memory.units().max(LEAST_MEMORY)) {
        options.extend([format!("--memory={bytes}"), format!("--memory-swap={bytes}")]);
    }
    if let Some(millicores) = image.cpus.map(Quantity::milli) {
        // docker refuses more than the machine has, which a slice may well offer.
        let machine = std::thread::available_parallelism().map_or(1, |cpus| cpus.get() as i128) * 1000;
        options.push(format!("--cpus={}", millicores.clamp(LEAST_MILLICORES, machine) as f64 / 1000.0));
    }
    if !image.runtime.is_docker() {
        options.extend(image.gpus.iter().map(|gpu| format!("--device=nvidia.com/gpu={gpu}")));
    } else if !image.gpus.is_empty() {
        options.push(format!("--gpus=\"device={}\"", image.gpus.join(",")));
    }
    options.extend(image.user.map(|user| match user {
        (user, Some(group)) => format!("--user={user}:{group}"),
        (user, None) => format!("--user={user}"),
    }));
    options.extend(image.read_only_root.then(|| "--read-only".into()));
    options.extend(launch.working_dir.as_ref().map(|folder| format!("--workdir={folder}")));
    options
}

/// Whether the variable would change what the runtime's client does on the host.
fn steers_the_client(name: &str) -> bool {
    let families = ["LD_", "XDG_", "DOCKER_", "CONTAINER", "_CONTAINERS", "PODMAN_", "STORAGE_", "BASH", "GODEBUG"];
    ["PATH", "HOME", "TMPDIR", "ENV"].contains(&name)
        || name.to_ascii_uppercase().ends_with("_PROXY")
        || families.iter().any(|family| name.starts_with(family))
}

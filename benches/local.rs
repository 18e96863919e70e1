//! What a step costs on this machine, measured on the real binary: `cargo bench --bench local`.

#[path = "../tests/support/mod.rs"]
mod support;

use std::{
    fs,
    process::Command,
    time::{Duration, Instant},
};

use serde_json::{Value, json};
use support::{Sandbox, finish, wait_for};

const ROUNDS: usize = 5;
const STEPS: usize = 1000;

fn main() {
    step_gap();
    short_steps();
    run_latency();
}

/// Each step prints the time, so a gap also holds all that `date` itself takes to start and end.
fn step_gap() {
    let sandbox = Sandbox::new();
    let steps = (0..200_usize).map(|step| {
        let after: Vec<_> = step.checked_sub(1).map(|before| format!("s{before}")).into_iter().collect();
        json!({"name": format!("s{step}"), "after": after, "run": "exec date +%s%N >> times"})
    });
    write_flow(&sandbox, steps);
    sandbox.ok(&["submit", "--wait", "-f", "flow.json"]);
    let times: Vec<u64> = sandbox.read("times").lines().map(|line| line.parse().unwrap()).collect();
    report(
        "from a step's exit to the next start",
        times.windows(2).map(|pair| Duration::from_nanos(pair[1] - pair[0])),
    );
}

/// The two take turns, so that a change in the machine's load meets both.
fn short_steps() {
    let (mut ours, mut floor, mut cpu) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        let sandbox = Sandbox::with_cpus(2);
        write_flow(&sandbox, (0..STEPS).map(|step| json!({"name": format!("s{step}"), "run": ["true"]})));
        let input = "x\n".repeat(STEPS);
        floor.push(time(|| {
            assert_eq!(finish(Command::new("xargs").args(["-P2", "-n1", "true"]), Some(&input)).code, Some(0))
        }));
        ours.push(time(|| sandbox.ok(&["submit", "--wait", "-f", "flow.json"])));
        cpu.push(
            sandbox.engine().into_iter().chain(sandbox.supervisor()).map(cpu_time).sum::<Duration>() / STEPS as u32,
        );
    }
    let ours = report("1,000 short steps, two at a time", ours);
    let floor = report("the same with xargs -P2", floor);
    println!("{:<40}{:>10.1} times", "ratio of the medians", ours.div_duration_f64(floor));
    report("CPU of engine and supervisor, a step", cpu);
}

fn run_latency() {
    let sandbox = Sandbox::with_cpus(2);
    sandbox.ok(&["run", "--name", "keeps-the-engine-up", "--", "sleep", "600"]);
    wait_for("the supervisor", || sandbox.supervisor());
    let run = || assert!(sandbox.command(&["run", "--", "true"]).output().unwrap().status.success());
    report("`run` with the engine up", (0..200).map(|_| time(run)));
    report("`run --wait` with the engine up", (0..50).map(|_| time(|| sandbox.ok(&["run", "--wait", "--", "true"]))));
}

fn write_flow(sandbox: &Sandbox, steps: impl Iterator<Item = Value>) {
    let spec = json!({"steps": steps.collect::<Vec<_>>()});
    let flow = json!({"apiVersion": "batchdeck.io/v1alpha1", "kind": "Flow", "metadata": {"name": "f"}, "spec": spec});
    sandbox.write("flow.json", &flow.to_string());
}

fn time<T>(work: impl FnOnce() -> T) -> Duration {
    let start = Instant::now();
    work();
    start.elapsed()
}

/// User and system time of a live process, without its children's. `/proc` counts in hundredths of a second.
fn cpu_time(pid: u32) -> Duration {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    let fields = stat.rsplit_once(") ").unwrap().1.split(' ');
    Duration::from_millis(10 * fields.skip(11).take(2).map(|ticks| ticks.parse::<u64>().unwrap()).sum::<u64>())
}

/// Prints the median and the spread, and returns the median.
fn report(what: &str, samples: impl IntoIterator<Item = Duration>) -> Duration {
    let mut samples: Vec<_> = samples.into_iter().collect();
    samples.sort();
    let [low, median, high] = [0, samples.len() / 2, samples.len() - 1].map(|index| samples[index]);
    let milliseconds = |duration: Duration| duration.as_secs_f64() * 1e3;
    let spread = format!("{:.2} to {:.2} in {} samples", milliseconds(low), milliseconds(high), samples.len());
    println!("{what:<40}{:>10.2} ms   ({spread})", milliseconds(median));
    median
}

//! What the console costs: the time to its first full frame, and its memory, output and wake-ups when idle.
//!
//! It runs the real binary in a pseudo-terminal, and fails if a figure is past its limit.

#[path = "../tests/support/mod.rs"]
mod support;
#[path = "../tests/console/terminal.rs"]
mod terminal;

use std::fs;
use std::process::ExitCode;
use std::thread::sleep;
use std::time::{Duration, Instant};

use support::Sandbox;
use terminal::Terminal;

const STARTS: usize = 21;
const IDLE: Duration = Duration::from_secs(10);

fn number(status: &str, name: &str) -> u64 {
    let value = status.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse().ok());
    value.unwrap_or_else(|| panic!("/proc does not give {name}"))
}

/// How often the threads of a process have gone to sleep.
fn sleeps(pid: u32) -> u64 {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten();
    threads
        .filter_map(|task| fs::read_to_string(task.path().join("status")).ok())
        .map(|status| number(&status, "voluntary_ctxt_switches:"))
        .sum()
}

/// Prints one row, and says whether it is within the limits. `full` is text that only a full frame has.
fn measure(case: &str, sandbox: &Sandbox, args: &[&str], full: &str, idle: bool) -> bool {
    let start = || {
        let started = Instant::now();
        let mut console = Terminal::sized(sandbox, args, 160, 48);
        console.sees(full);
        (started.elapsed(), console)
    };
    let once = |_| {
        let (took, mut console) = start();
        assert_eq!(console.press("q").exit_code(), 0);
        took.as_secs_f64() * 1e3
    };
    let mut times: Vec<f64> = (0..STARTS).map(once).collect();
    times.sort_by(f64::total_cmp);

    let (_, console) = start();
    sleep(Duration::from_secs(3));
    let before = (console.output().len(), sleeps(console.pid()));
    sleep(IDLE);
    let (output, wake_ups) = (console.output().len() - before.0, sleeps(console.pid()).saturating_sub(before.1));
    let memory =
        number(&fs::read_to_string(format!("/proc/{}/status", console.pid())).unwrap(), "VmRSS:") as f64 / 1024.0;
    let (median, worst) = (times[STARTS / 2], times[STARTS - 1]);
    println!("{case:<24}{median:>9.1} ms{worst:>9.1} ms{memory:>9.1} MiB{output:>9} B{wake_ups:>10}");
    median < 100.0 && memory < 30.0 && (!idle || output == 0)
}

fn main() -> ExitCode {
    println!("160x48, {STARTS} starts; output and wake-ups in {} s", IDLE.as_secs());
    println!("{:<24}{:>12}{:>12}{:>13}{:>11}{:>10}", "", "first frame", "worst", "memory", "output", "wake-ups");
    let empty = measure("no work", &Sandbox::new(), &[], "No work yet", true);

    let used = Sandbox::with_cpus(8);
    let flow = |index| {
        format!(
            "---\n{{apiVersion: batchdeck.io/v1alpha1, kind: Flow, metadata: {{name: flow-{index}}}, spec: {{steps: [\
             {{name: a, run: 'true'}}, {{name: b, after: [a], run: 'true'}}, {{name: c, after: [a], run: 'true'}}]}}}}\n"
        )
    };
    used.submit(&(0..300).map(flow).collect::<String>());
    used.ok(&["wait", "--all"]);

    let history = measure("300 finished flows", &used, &[], "3/3 done", true);

    let demo = measure("the demo, running", &Sandbox::new(), &["--demo"], "Running", false);
    if empty && history && demo {
        return ExitCode::SUCCESS;
    }
    println!("past a limit: 100 ms to the first frame, 30 MiB, or no output when idle");
    ExitCode::FAILURE
}

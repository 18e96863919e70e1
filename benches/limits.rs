//! Large input and a long history, on the real binary: `cargo bench --bench limits`.
//!
//! Each limit must be refused within 2 s under a 1 GiB memory cap. Below them, cost must grow with
//! the input, and 100,000 finished jobs must slow neither the console nor `submit` by more than twice.

#[path = "../tests/manifests/oversized.rs"]
mod oversized;
#[path = "../tests/support/mod.rs"]
mod support;
#[path = "../tests/console/terminal.rs"]
mod terminal;
mod timing;

use batchdeck::backend::Scope;
use batchdeck::backend::local::{Session, StateFolder};
use batchdeck::engine::Effect;
use batchdeck::model::{Job, Object, Pod};
use support::{BINARY, Sandbox, wait_until};
use terminal::Terminal;
use timing::{ratio, report, time};

const HISTORY: usize = 100_000;

fn main() {
    refusals();
    growth();
    history();
}

fn refusals() {
    let sandbox = Sandbox::new();
    for (limit, file) in oversized::past_each_limit(&sandbox) {
        let taken = time(|| assert_eq!(oversized::validate_in_a_gibibyte(&sandbox, &file).code, Some(2)));
        ratio(&format!("seconds to refuse {limit}"), taken.as_secs_f64(), ..=2.0);
    }
}

fn growth() {
    let sandbox = Sandbox::new();
    let job = |at| {
        format!(
            "---\n{{apiVersion: batch.volcano.sh/v1alpha1, kind: Job, metadata: {{name: j{at}}}, spec: {{tasks: [{{name: t, \
             replicas: 1, template: {{spec: {{restartPolicy: Never, containers: [{{name: c, command: ['true']}}]}}}}}}]}}}}\n"
        )
    };
    let documents = |count: usize| (0..count).map(job).collect();
    for (what, text) in [("steps", &oversized::chain as &dyn Fn(usize) -> String), ("documents", &documents)] {
        let [small, large] = [10_000, 100_000].map(|count| {
            let file = sandbox.write("sized.yaml", &text(count));
            let validate = || {
                let mut command = std::process::Command::new("/usr/bin/time");
                command.args(["-f", "%M", BINARY, "validate", "-f"]).arg(&file).env_clear().envs(sandbox.environment());
                let outcome = support::finish(&mut command, None);
                assert_eq!(outcome.code, Some(0), "{}", outcome.stderr);
                outcome.stderr.lines().last().unwrap().parse::<f64>().unwrap()
            };
            (report(&format!("validate {count} {what}"), (0..3).map(|_| time(validate))), validate())
        });
        ratio("times the time", large.0.div_duration_f64(small.0), ..=13.0);
        ratio(&format!("times the memory, at {:.0} MiB", large.1 / 1024.0), large.1 / small.1, ..=13.0);
    }
}

fn history() {
    let [fresh, old] = [0, HISTORY].map(|count| {
        let sandbox = Sandbox::with_cpus(2);
        sandbox.ok(&["run", "--name", "model", "--wait", "--", "true"]);
        wait_until("the engine to leave", || sandbox.processes().is_empty());
        copy_the_job(&sandbox, count);
        sandbox.ok(&["run", "--name", "keeps-the-engine-up", "--", "sleep", "600"]);
        sandbox.wait_for_state("keeps-the-engine-up", "Running");
        sandbox
    });
    let submit = |sandbox: &Sandbox| time(|| sandbox.command(&["run", "--", "true"]).output().unwrap());
    let open = |sandbox: &Sandbox| {
        let mut console = None;
        time(|| console.insert(Terminal::spawn(sandbox, BINARY, &[], 160, 48)).sees("keeps-the-engine-up").pid())
    };
    for (what, measure) in [("the console opens", &open as &dyn Fn(&Sandbox) -> _), ("`run` returns", &submit)] {
        let (without, with): (Vec<_>, Vec<_>) = (0..21).map(|_| (measure(&fresh), measure(&old))).unzip();
        let (without, with) = (report(what, without), report("the same with 100,000 finished jobs", with));
        ratio("times as long", with.div_duration_f64(without), ..=2.0);
    }
}

/// Stores copies of the one finished job and its pod.
fn copy_the_job(sandbox: &Sandbox, count: usize) {
    let folder = StateFolder::new(&sandbox.state()).unwrap();
    for first in (0..count).step_by(5000) {
        let mut session = Session::open(&folder, Scope::configuration().named("model")).unwrap();
        let mut transaction = session.begin(&mut |_, _| {}).unwrap();
        let job = transaction.world.all::<Job>().next().unwrap().clone();
        let pod = transaction.world.all::<Pod>().next().unwrap().clone();
        for number in first..count.min(first + 5000) {
            let (mut job, mut pod, name) = (job.clone(), pod.clone(), format!("old-{number}"));
            (job.meta.name, pod.meta.name) = (name.as_str().into(), name.as_str().into());
            job.status.finished = job.status.finished.map(|at| at + batchdeck::model::Span(-(number as i64)));
            transaction.apply(Effect::Create(job.into()));
            pod.meta.owner = transaction.world.find::<Job>("default", &name).map(Job::as_owner);
            transaction.apply(Effect::Create(Object::from(pod)));
        }
        transaction.take_endings(u32::MAX).unwrap();
        while transaction.compact(100_000).unwrap() {}
        transaction.commit().unwrap();
        session.tidy().unwrap();
    }
}

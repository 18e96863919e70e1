//! Hooks run once for each ending, with the facts, and hold nothing up.

use std::fs;

use rustix::process::Signal;

use crate::{
    chain, gated,
    support::{Sandbox, signal, wait_until},
};

fn with_settings(settings: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    fs::write(sandbox.config().join("config.toml"), settings).unwrap();
    sandbox
}

fn sorted_lines(sandbox: &Sandbox, name: &str) -> Vec<String> {
    let mut lines: Vec<_> = sandbox.read(name).lines().map(String::from).collect();
    lines.sort();
    lines
}

#[test]
fn each_ending_of_a_top_level_workload_runs_its_hooks_once() {
    let sandbox = with_settings(
        "[[hooks]]\nrun = 'echo $BATCHDECK_REF $BATCHDECK_STATE $BATCHDECK_ATTEMPT $BATCHDECK_QUEUE >> all'\n\
         [[hooks]]\non = ['Failed']\nrun = ['sh', '-c', 'echo $BATCHDECK_NAME $BATCHDECK_EXIT_CODE >> failures']\n",
    );
    sandbox.submit(&chain("f", &["true".into(), "true".into()]));
    sandbox.start("bad", "[ -e fixed ] || exit 3");
    sandbox.ok(&["run", "--name", "huge", "--cpu", "100000", "--", "true"]);
    sandbox.ok(&["cancel", "huge"]);
    sandbox.wait_until_all_have_left();
    // A new engine, a retry, and a finished run that is renamed to make way.
    sandbox.write("fixed", "");
    sandbox.ok(&["retry", "bad"]);
    sandbox.submit(&chain("f", &["false".into()]));
    sandbox.wait_until_all_have_left();

    let all = [
        "flow/f Failed 1 default",
        "flow/f Succeeded 1 default",
        "vcjob/bad Failed 1 default",
        "vcjob/bad Succeeded 2 default",
        "vcjob/huge Cancelled 1 default",
    ];
    assert_eq!(sorted_lines(&sandbox, "all"), all);
    assert_eq!(sorted_lines(&sandbox, "failures"), ["bad 3", "f 1"]);
}

#[test]
fn a_slow_hook_holds_nothing_up_and_outlives_the_engine() {
    let sandbox = with_settings(&format!("[[hooks]]\nrun = '{}; echo $BATCHDECK_NAME >> ended'", gated("hook")));
    sandbox.ok(&["run", "--name", "one", "--wait", "--", "true"]);
    sandbox.start("two", &gated("two"));
    sandbox.wait_for_file("hook.starts");
    sandbox.wait_for_file("two.starts");
    signal(sandbox.engine().unwrap(), Signal::KILL);
    sandbox.write("two.go", "");
    sandbox.ok(&["wait", "two"]);
    wait_until("the engine to leave", || sandbox.engine().is_none() && sandbox.supervisor().is_none());
    sandbox.write("hook.go", "");
    sandbox.wait_until_all_have_left();
    assert_eq!(sorted_lines(&sandbox, "ended"), ["one", "two"]);
}

#[test]
fn a_job_that_expires_at_once_still_runs_its_hooks_and_a_broken_hook_is_logged() {
    let sandbox =
        with_settings("[[hooks]]\nrun = ['no-such-program']\n[[hooks]]\nrun = 'echo $BATCHDECK_REF >> ended'");
    sandbox.submit(
        "{apiVersion: batch.volcano.sh/v1alpha1, kind: Job, metadata: {name: brief}, spec: {ttlSecondsAfterFinished: 0, \
         tasks: [{name: a, replicas: 1, template: {spec: {containers: [{name: a, command: ['true']}]}}}]}}",
    );
    assert_eq!(sandbox.wait_for_file("ended"), "vcjob/brief");
    sandbox.wait_until_all_have_left();
    assert!(sandbox.status("vcjob/brief")["state"].is_null());
    let log = fs::read_to_string(sandbox.state().join("engine.log")).unwrap();
    assert!(log.contains("vcjob/brief") && log.contains("no-such-program"), "{log}");
}

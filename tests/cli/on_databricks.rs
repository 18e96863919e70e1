//! `start`, a repair with a parameter, and what `history` and `doctor` say of a workspace.

use super::double::{Double, TOKEN};
use super::*;

#[test]
fn a_saved_job_is_started_repaired_and_recorded() {
    let (double, mut sandbox) = (Double::start(), Sandbox::new());
    double.environment().into_iter().for_each(|(name, value)| sandbox.set_env(&name, value));
    let task = json!({"task_key": "load", "notebook_task": {"notebook_path": "/load"}});
    double
        .world()
        .add_job(json!({"name": "nightly", "tasks": [task], "parameters": [{"name": "day", "default": "1"}]}));
    exits(&sandbox, "start nihgtly", 4, "`nightly`");
    exits(&sandbox, "start nightly --param dya=2", 2, "`day`");
    exits(&sandbox, "start nightly --read-only", 3, "read-only");
    assert!(double.writes().is_empty());

    let run = sandbox.ok(&words("start nightly --param day=2"));
    let id = run.strip_prefix("run/").unwrap().parse().unwrap();
    double.world().finish(id, "FAILED");
    exits(&sandbox, &format!("wait {run}"), 1, "Failed");
    exits(&sandbox, &format!("retry {run} --param day=3 --dry-run"), 0, "day=3");
    sandbox.ok(&words(&format!("retry {run} --step load --only --param day=3")));
    assert_eq!(double.writes().len(), 2);

    let history = sandbox.json(&["history"]);
    assert_eq!([&history[0]["action"], &history[1]["action"], &history[1]["ref"]], ["submit", "retry", &run]);
    let doctor = sandbox.run(&["doctor"]).stdout;
    assert!(
        doctor.contains("answers, and has 1 saved job") && !format!("{doctor}{history}").contains(TOKEN),
        "{doctor}"
    );
}

//! Logs through a real API server, from a node that the test plays.

use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::sync::LazyLock;

use serde_json::{Value, json};

use crate::CTRL_S;
use crate::cluster::{ControlPlane, Crds};
use crate::kubelet::Logs;
use crate::support::Sandbox;
use crate::terminal::*;

static PLANE: LazyLock<ControlPlane> = LazyLock::new(ControlPlane::start);

/// A namespace and a node, both of this name.
fn site(name: &str) -> (Logs, Sandbox) {
    PLANE.create_namespace(name);
    (Logs::serve(&PLANE, name), PLANE.sandbox("admin"))
}

fn run_pod(site: &str, name: &str, containers: &[&str], mut metadata: Value) {
    metadata["name"] = name.into();
    let containers = Vec::from_iter(containers.iter().map(|name| json!({"name": name, "image": "work"})));
    let spec =
        json!({"nodeName": site, "schedulerName": "volcano", "restartPolicy": "OnFailure", "containers": containers});
    PLANE.create(&format!("/api/v1/namespaces/{site}/pods"), &json!({"metadata": metadata, "spec": spec}));
    PLANE.set_phase(site, name, "Running", None);
}

fn owned_by(owner: &Value) -> Value {
    let (meta, kind, version) = (&owner["metadata"], &owner["kind"], &owner["apiVersion"]);
    json!({"ownerReferences": [{"apiVersion": version, "kind": kind, "name": meta["name"], "uid": meta["uid"], "controller": true}]})
}

#[test]
#[ignore = "needs K8S_BIN and BATCHDECK_SHARED"]
fn the_command_reads_by_container_the_previous_run_and_follows_through_a_break() {
    let (node, sandbox) = site("command");
    run_pod("command", "solo", &["main", "helper"], json!({}));
    let lines = [("main", "one"), ("main", "two"), ("helper", "helping"), ("main/previous", "crashed")];
    lines.into_iter().for_each(|(log, line)| node.print(&format!("solo/{log}"), line));
    let words = |flags: &'static str| {
        Vec::from_iter("--kube -n command logs pod/solo".split(' ').chain(flags.split_whitespace()))
    };
    for (flags, expected) in [("", "one\ntwo"), ("--tail 1", "two"), ("-c helper", "helping")] {
        assert_eq!(sandbox.ok(&words(flags)), expected, "{flags}");
    }
    let refusal = sandbox.run(&words("-c helpr"));
    assert!(refusal.code == Some(4) && refusal.stderr.contains("`helper`"), "{}", refusal.stderr);
    assert_eq!(sandbox.run(&words("--previous")).code, Some(4));
    let mut status = PLANE.get("/api/v1/namespaces/command/pods/solo")["status"].take();
    status["containerStatuses"][0]["restartCount"] = 1.into();
    PLANE.patch_status("pod", "command", "solo", &status);
    assert_eq!(sandbox.ok(&words("--previous")), "crashed");

    let mut follower =
        sandbox.command(&words("--follow")).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut printed = BufReader::new(follower.stdout.take().unwrap()).lines().map(Result::unwrap);
    let mut notes = BufReader::new(follower.stderr.take().unwrap()).lines().map(Result::unwrap);
    assert_eq!(Vec::from_iter(printed.by_ref().take(2)), ["one", "two"]);
    node.node().is_cut_off = true;
    node.print("solo/main", "unheard");
    assert!(notes.any(|note| note.contains("trying again")));
    node.node().is_cut_off = false;
    assert_eq!(printed.next().unwrap(), "unheard");
    assert!(notes.any(|note| note.contains("no lines missed")));
    node.print("solo/main", "last");
    node.node().has_ended = true;
    PLANE.set_phase("command", "solo", "Succeeded", None);
    assert_eq!(Vec::from_iter(printed), ["last"]);
    assert!(follower.wait().unwrap().success());
}

#[test]
#[ignore = "needs K8S_BIN and BATCHDECK_SHARED"]
fn the_console_merges_pods_by_time_and_says_when_lines_may_be_missing() {
    let (node, sandbox) = site("console");
    let template = json!({"spec": {"restartPolicy": "Never", "containers": [{"name": "main", "image": "work"}]}});
    let job = json!({"metadata": {"name": "pair"}, "spec": {"parallelism": 2, "template": template}});
    let job = PLANE.create("/apis/batch/v1/namespaces/console/jobs", &job);
    ["pair-a", "pair-b"].into_iter().for_each(|pod| run_pod("console", pod, &["main", "helper"], owned_by(&job)));
    let lines =
        [("a/main", "first"), ("b/main", "second"), ("b/main", "third"), ("a/main", "fourth"), ("a/helper", "helping")];
    lines.into_iter().for_each(|(log, line)| node.print(&format!("pair-{log}"), line));
    let mut console = Terminal::sized(&sandbox, &["--kube", "-n", "console"], 120, 30);
    let screen = console.sees("> pair").press("l").sees("a │ fourth").sees("b │ third").text();
    assert!(["first", "second", "third", "fourth"].map(|line| screen.find(line).unwrap()).is_sorted(), "{screen}");
    assert!(regex::Regex::new(r"\d\d:\d\d(:\d\d)? a │ first").unwrap().is_match(&screen), "{screen}");
    console
        .press("t")
        .sees("┃ a │ first")
        .press(TAB)
        .sees("Logs: pair-a")
        .press("C")
        .sees("container helper")
        .sees("helping");

    console.press("C").sees("fourth");
    node.node().is_cut_off = true;
    console
        .until("the trouble", |text| text.lines().filter(|line| line.trim_matches(['┃', ' ']).len() > 20).count() > 3);
    node.node().logs.clear();
    node.print("pair-a/main", "after the rotation");
    node.node().is_cut_off = false;
    console.sees("after the rotation").sees("lines may be missing").sees("fourth").press(CTRL_S).sees("Saved");
    let saved = sandbox.read("pair-a.log");
    assert!(
        saved.starts_with("first\nfourth\n") && saved.ends_with("lines may be missing\nafter the rotation\n"),
        "{saved}"
    );
    node.node().has_ended = true;
}

#[test]
#[ignore = "needs K8S_BIN and BATCHDECK_SHARED"]
fn a_spark_application_shows_its_drivers_log() {
    let (node, sandbox) = site("spark");
    PLANE.install(Crds::SparkKubeflow);
    let spec = json!({
        "type": "Python", "mode": "cluster", "image": "spark", "sparkVersion": "4.0.0",
        "mainApplicationFile": "local:///pi.py", "driver": {}, "executor": {},
    });
    let app = json!({"apiVersion": "sparkoperator.k8s.io/v1beta2", "kind": "SparkApplication", "metadata": {"name": "pi"}, "spec": spec});
    let app = PLANE.create("/apis/sparkoperator.k8s.io/v1beta2/namespaces/spark/sparkapplications", &app);
    for (pod, role) in [("pi-exec-1", "executor"), ("pi-main", "driver")] {
        let mut metadata = owned_by(&app);
        metadata["labels"] = json!({"spark-role": role, "sparkoperator.k8s.io/app-name": "pi"});
        run_pod("spark", pod, &["main"], metadata);
        node.print(&format!("{pod}/main"), &format!("the {role} speaks"));
    }
    let printed = sandbox.run(&["--kube", "-n", "spark", "logs", "sparkapp/pi"]);
    assert_eq!(printed.stdout, "the driver speaks\n", "{}", printed.stderr);
    assert_eq!(sandbox.ok(&["--kube", "-n", "spark", "logs", "sparkapp/pi", "--pod", "exec-1"]), "the executor speaks");
    let mut console = Terminal::open(&sandbox, &["--kube", "-n", "spark"]);
    console.sees("> pi").press("l").sees("Logs: pi-main").sees("the driver speaks");
    node.node().has_ended = true;
}

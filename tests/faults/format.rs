//! A state folder of every stored version opens whole, and its unfinished work goes on.

use std::fs;
use std::process::Command;

use serde_json::Value;

use crate::support::{Sandbox, repository};

#[test]
fn each_stored_version_opens_whole() {
    let versions = fs::read_dir(repository("tests/faults/stored")).unwrap().map(|entry| entry.unwrap().path());
    let versions: Vec<_> = versions.filter(|path| path.is_dir()).collect();
    assert_eq!(versions.len(), fs::read_dir(repository("src/backend/local/schema")).unwrap().count());
    for version in versions {
        let sandbox = Sandbox::new();
        assert!(
            Command::new("cp").arg("-r").arg(version.join("state")).arg(sandbox.state()).status().unwrap().success()
        );

        let then: Vec<Value> = serde_json::from_slice(&fs::read(version.join("status.json")).unwrap()).unwrap();
        let now = sandbox.json(&["status", "-A"]);
        assert_eq!(now.as_array().unwrap().len(), then.len());
        for row in then {
            let same = now.as_array().unwrap().iter().find(|other| other["uid"] == row["uid"]).unwrap();
            for field in
                ["ref", "queue", "owner", "state", "attempt", "exitCode", "submitted", "started", "finished", "steps"]
            {
                assert_eq!(same[field], row[field], "{field} of {} in {version:?}", row["ref"]);
            }
        }
        let logs = [
            ("flow/nightly/fetch", "fetched 2026-01-31"),
            ("vcjob/twice@1", "first"),
            ("twice", "second"),
            ("job/sweep", "swept"),
        ];
        logs.iter().for_each(|(reference, text)| assert_eq!(sandbox.ok(&["logs", reference]), *text));
        assert_eq!(sandbox.ok(&["logs", "flow/nightly/train", "--attempt", "1"]), "no luck");
        assert!(sandbox.ok(&["describe", "vcjob/nightly-train"]).contains("BackOff"));
        assert!(sandbox.ok(&["history"]).contains("suspend"));
        assert_eq!(sandbox.json(&["get", "queue", "research"])["spec"]["weight"], 3);
        assert_eq!(
            sandbox.json(&["get", "clusterqueue", "team"])["spec"]["resourceGroups"][0]["coveredResources"][0],
            "cpu"
        );

        sandbox.submit("{apiVersion: scheduling.volcano.sh/v1beta1, kind: Queue, metadata: {name: later}}");
        sandbox.ok(&["resume", "held"]);
        sandbox.ok(&["wait", "held"]);
        assert_eq!(sandbox.ok(&["logs", "held"]), "kept not-a-real-key fixture");
    }
}

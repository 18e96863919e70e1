//! Handing out GPUs. A script stands in for `nvidia-smi`, so no real device is touched.

use serde_json::json;

use crate::support::{Sandbox, wait_until};
use crate::*;

fn with_gpus(mebibytes_used: &[u32]) -> Sandbox {
    let mut sandbox = Sandbox::new();
    fill(&sandbox, mebibytes_used);
    let script = format!("#!/bin/sh\ncat '{}'\n", sandbox.work().join("listing").display());
    let program = write_program(&sandbox, "nvidia-smi", &script);
    sandbox.set_env("BATCHDECK_NVIDIA_SMI", program);
    sandbox.set_env("CUDA_VISIBLE_DEVICES", "0,1,2,3");
    sandbox
}

fn fill(sandbox: &Sandbox, mebibytes_used: &[u32]) {
    let lines =
        mebibytes_used.iter().enumerate().map(|(index, used)| format!("{index}, GPU-{index}f, {used}, 24000\n"));
    let draft = sandbox.write("listing.new", &lines.collect::<String>());
    std::fs::rename(draft, sandbox.work().join("listing")).unwrap();
}

/// A pod that writes what it sees to a file of its name, and holds it until `NAME.go` exists.
fn holder(sandbox: &Sandbox, name: &str, gpus: u32) -> String {
    let script = format!("echo \"[${{CUDA_VISIBLE_DEVICES-all}}]\" >{name}; {}", until(&format!("{name}.go")));
    let container = with(shell("c", &script), json!({"resources": {"limits": {"nvidia.com/gpu": gpus}}}));
    submit_pod(sandbox, name, json!({"containers": [container]}))
}

#[test]
fn each_pod_has_its_own_gpus_and_one_that_asked_for_none_sees_none() {
    let sandbox = with_gpus(&[0, 0, 0]);
    for (name, gpus, sees) in [("a", 2, "[0,1]"), ("b", 1, "[2]"), ("none", 0, "[]")] {
        holder(&sandbox, name, gpus);
        assert_eq!(sandbox.wait_for_file(name), sees);
    }
    let next = holder(&sandbox, "next", 1);
    wait_until("no room", || sandbox.status(&next)["reason"] == "NoRoom");
    sandbox.write("b.go", "");
    assert_eq!(sandbox.wait_for_file("next"), "[2]");
}

#[test]
fn only_the_devices_that_batchdeck_was_started_with_are_used() {
    let mut sandbox = with_gpus(&[0, 0, 0, 0]);
    sandbox.set_env("CUDA_VISIBLE_DEVICES", "3,GPU-1f");
    holder(&sandbox, "both", 2);
    assert_eq!(sandbox.wait_for_file("both"), "[3,GPU-1f]");
    let large = holder(&sandbox, "large", 3);
    wait_until("the refusal", || sandbox.status(&large)["reason"] == "NeverFits");
}

#[test]
fn a_gpu_that_another_process_fills_is_withheld_until_it_is_free() {
    let sandbox = with_gpus(&[20_000, 300]);
    holder(&sandbox, "first", 1);
    assert_eq!(sandbox.wait_for_file("first"), "[1]");
    fill(&sandbox, &[20_000, 20_000]);

    let second = holder(&sandbox, "second", 1);
    wait_until("the reason", || sandbox.run(&["why", &second]).stdout.contains("outside batchdeck"));
    assert_eq!(sandbox.read("second"), "");
    fill(&sandbox, &[0, 20_000]);
    assert_eq!(sandbox.wait_for_file("second"), "[0]");
}

#[test]
fn slices_never_share_a_device() {
    let sandbox = with_gpus(&[0, 0]);
    for name in ["left", "right", "imagined"] {
        let status = json!({"allocatable": {"cpu": 4, "memory": "8Gi", "nvidia.com/gpu": 1}});
        sandbox.submit(
            &json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}, "status": status}).to_string(),
        );
    }
    let mut seen = ["a", "b"].map(|name| {
        holder(&sandbox, name, 1);
        sandbox.wait_for_file(name)
    });
    seen.sort();
    assert_eq!(seen, ["[0]", "[1]"]);
    assert_mentions(&ends(&sandbox, &holder(&sandbox, "c", 1), "Failed")["message"], "claim more GPUs");
}

//! The output and exit status of `hsa doctor`. Its unit tests produce each cause.

mod common;

use common::hsa;

#[test]
fn the_status_says_whether_a_gpu_is_usable() {
    let arguments = ["doctor", "--emulate=gfx906,gfx1030"];
    hsa(&[("HSA_VGPU_OPTIONS", "small-bar,deny-gpu=0")], &arguments).expect(
        0,
        &["warning a device cgroup hides node 1", "[small-bar] fix: turn on", "1 GPU usable"],
    );
    hsa(&[("ROCR_VISIBLE_DEVICES", "")], &arguments).expect(1, &["No GPU is usable"]);
}

#[test]
fn json_gives_each_finding_an_id_a_level_and_a_fix() {
    let report = hsa(&[("ROCR_VISIBLE_DEVICES", "")], &["doctor", "--emulate", "--json"]).json();
    assert_eq!(report["usable_gpus"], 0);
    let findings = report["findings"].as_array().unwrap();
    let finding = findings.iter().find(|finding| finding["id"] == "all-hidden").unwrap();
    assert_eq!(finding["level"], "error");
    assert!(finding["fix"].as_str().unwrap().contains("unset ROCR_VISIBLE_DEVICES"));
}

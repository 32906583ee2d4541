//! The command on every chip that the runtime drives, and on machines that mix them.

mod common;

use common::hsa;
use hsa_core::machine::Chip;

fn self_test(gpus: &str, variables: &[(&str, &str)]) {
    let run = hsa(variables, &["selftest", &format!("--emulate={gpus}"), "--json"]);
    run.expect(0, &[]);
    let report = run.json();
    assert_eq!(report["gpus"].as_array().unwrap().len(), gpus.split(',').count());
    assert!(report["failed"] == 0 && report["passed"].as_u64() >= Some(15), "{gpus}: {report}");
}

fn self_test_each(versions: std::ops::Range<u32>) {
    let chips = Chip::all().iter().filter(|chip| versions.contains(&chip.version));
    chips.for_each(|chip| self_test(chip.name, &[]));
}

#[test]
fn the_self_test_passes_on_every_gcn_and_cdna_chip() {
    self_test_each(0..10_00_00);
}

#[test]
fn the_self_test_passes_on_every_rdna_chip() {
    self_test_each(10_00_00..u32::MAX);
}

#[test]
fn the_self_test_passes_on_raven_and_polaris_with_a_kernel_that_names_neither() {
    self_test("gfx902,gfx803", &[("HSA_VGPU_OPTIONS", "kfd=1.11,no-target-version")]);
}

#[test]
fn an_mi300a_is_an_apu_and_passes_the_self_test() {
    let report = hsa(&[], &["info", "--emulate=mi300a,gfx942", "--json"]).json();
    assert!(report["gpus"][0]["apu"] == true && report["gpus"][1]["apu"] == false, "{report}");
    self_test("mi300a,mi300a", &[]);
    let partitions = hsa(&[], &["selftest", "--emulate=mi300a:tpx", "--json"]).json();
    assert!(partitions["failed"] == 0 && partitions["gpus"].as_array().unwrap().len() == 3);
}

#[test]
fn an_override_leaves_the_way_in_which_a_chip_is_driven_alone() {
    // Both run the same code, and only the first must pad its copies (B6) or may make any (B3).
    self_test("gfx900", &[("HSA_OVERRIDE_GFX_VERSION", "9.0.6")]);
    self_test("gfx1013", &[("HSA_OVERRIDE_GFX_VERSION", "10.1.0")]);
    // Their save areas differ (Q8).
    self_test("gfx1100", &[("HSA_OVERRIDE_GFX_VERSION", "11.0.2")]);
}

#[test]
fn the_self_test_and_info_mean_the_same_by_a_field() {
    let variables = [("ROCR_VISIBLE_DEVICES", "1"), ("HSA_OVERRIDE_GFX_VERSION", "11.0.2")];
    let report = |command| hsa(&variables, &[command, "--emulate=gfx906,gfx1100", "--json"]).json();
    let (info, selftest) = (report("info"), report("selftest"));
    let (listed, tested) = (&info["gpus"][1], &selftest["gpus"][0]);
    for field in ["index", "node", "target", "pci_id", "pci_address", "memory_bytes"] {
        assert!(!listed[field].is_null() && tested[field] == listed[field], "{field}: {tested}");
    }
    assert_eq!(tested["target_id"], "gfx1102");
}

#[test]
fn info_lists_each_gpu_of_a_mixed_machine() {
    for gpus in ["gfx902,gfx803", "gfx906,gfx1102,gfx1032"] {
        let report = hsa(&[], &["info", &format!("--emulate={gpus}"), "--json"]).json();
        let listed = report["gpus"].as_array().unwrap();
        assert_eq!(listed.len(), gpus.split(',').count());
        for (index, (gpu, target)) in listed.iter().zip(gpus.split(',')).enumerate() {
            assert!(gpu["index"] == index && gpu["target"] == target, "{gpu}");
        }
    }
}

#[test]
fn a_future_chip_is_listed_and_skipped_with_a_reason() {
    let reason = "gfx1900 is not supported: it is newer than gfx1201";
    hsa(&[], &["info", "--emulate=future,gfx1100"]).expect(0, &[reason, "gfx1100"]);
    hsa(&[], &["selftest", "--emulate=future"]).expect(1, &[reason]);
    let run = hsa(&[], &["selftest", "--emulate=future,gfx1100"]);
    run.expect(0, &[reason, " 0 failed"]);
}

#[test]
fn the_manual_has_a_row_for_each_chip() {
    let manual = include_str!("../../../docs/reference/supported-gpus.md");
    for chip in Chip::all() {
        assert!(manual.contains(&format!("\n| {} |", chip.name)), "{}", chip.name);
    }
}

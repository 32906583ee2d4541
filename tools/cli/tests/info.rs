//! `hsa info`, on software GPUs and on small trees in the shapes that real machines have.

mod common;

use std::fs;

use common::{Outcome, hsa};
use serde_json::{Value, json};
use tempfile::TempDir;

const TWO_GPUS: &str = "--emulate=gfx906,gfx1100";

fn column(report: &Value, field: &str) -> Value {
    report["gpus"].as_array().unwrap().iter().map(|gpu| gpu[field].clone()).collect()
}

struct Tree(TempDir);

impl Tree {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn write(&self, path: &str, text: &str) {
        let path = self.0.path().join("topology/nodes").join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    /// Commas in `properties` part the lines.
    fn properties(&self, folder: &str, properties: &str) {
        self.write(&format!("{folder}/properties"), &properties.replace(", ", "\n"));
    }

    fn info(&self, arguments: &[&str]) -> Outcome {
        hsa(&[], &[&["info", "--topology", self.0.path().to_str().unwrap()], arguments].concat())
    }
}

#[test]
fn the_table_lists_each_gpu_and_their_links() {
    hsa(&[], &["info", TWO_GPUS]).expect(
        0,
        &[
            "2 GPUs, 1 CPU node, KFD interface 1.23",
            "gfx906 60 15.9 GiB 1 0000:03:00.0 GPU-50f76b0000000001",
            "gfx1100 96 23.9 GiB 2 0000:06:00.0 GPU-50f76b0000000002",
            "Links by GPU 0 1 0 - PCIe 1 PCIe -",
        ],
    );
    hsa(&[("HSA_VGPU_OPTIONS", "small-bar")], &["info", TWO_GPUS]).expect(0, &["0 - none"]);
}

#[test]
fn the_table_fits_a_narrow_terminal_and_loses_nothing() {
    let outcome = hsa(&[("COLUMNS", "72")], &["info", TWO_GPUS]);
    outcome.expect(0, &["gfx1100 96", "0000:06:00.0", "GPU-50f76b0000000002"]);
    assert!(outcome.stdout.lines().all(|line| line.len() <= 72), "{}", outcome.stdout);
}

#[test]
fn the_filter_renumbers_and_hides() {
    let filter = [("ROCR_VISIBLE_DEVICES", "1")];
    let report = hsa(&filter, &["info", TWO_GPUS, "--json"]).json();
    assert_eq!(column(&report, "index"), json!([null, 0]));
    assert_eq!(column(&report, "status"), json!(["hidden", "usable"]));
    hsa(&filter, &["info", TWO_GPUS]).expect(0, &["Node 1 is hidden: ROCR_VISIBLE_DEVICES"]);
    assert_eq!(hsa(&filter, &["info", TWO_GPUS, "--targets"]).stdout, "gfx1100\n");
    let outcome = hsa(&[("ROCR_VISIBLE_DEVICES", "")], &["info", TWO_GPUS, "--targets"]);
    outcome.expect(1, &["every GPU is hidden"]);
}

#[test]
fn an_override_changes_what_to_build_for_and_not_the_chip() {
    let variables = [("HSA_OVERRIDE_GFX_VERSION_2", "11.0.1")];
    assert_eq!(hsa(&variables, &["info", TWO_GPUS, "--targets"]).stdout, "gfx906\ngfx1101\n");
    hsa(&variables, &["info", TWO_GPUS])
        .expect(0, &["gfx1100 96", "VERSION_2 shows GPU 1 to programs as gfx1101"]);
}

#[test]
fn listing_targets_opens_no_device() {
    let log = tempfile::NamedTempFile::new().unwrap();
    let variables =
        [("HSA_VGPU_LOG", log.path().to_str().unwrap()), ("ROCR_VISIBLE_DEVICES", "1,0")];
    let opens = || std::fs::read_to_string(&log).unwrap().contains("open /dev/");
    assert_eq!(hsa(&variables, &["info", TWO_GPUS, "--targets"]).stdout, "gfx1100\ngfx906\n");
    assert!(!opens());
    hsa(&variables, &["info", TWO_GPUS]).expect(0, &[]);
    assert!(opens());
}

#[test]
fn targets_and_sizes_may_have_either_letter_case() {
    let outcome = hsa(
        &[("HSA_VGPU_OPTIONS", "vram=2g")],
        &["info", "--emulate=GFX90A,Gfx942:DPX", "--targets"],
    );
    assert_eq!(outcome.stdout, "gfx90a\ngfx942\ngfx942\n");
}

#[test]
fn what_permissions_hide_is_unknown_and_has_a_reason() {
    let options = [("HSA_VGPU_OPTIONS", "deny-render=0:EACCES,deny-gpu=1")];
    let report = hsa(&options, &["info", TWO_GPUS, "--json"]).json();
    assert_eq!(column(&report, "target"), json!(["gfx906", null]));
    assert_eq!(column(&report, "apu"), json!([null, null]));
    hsa(&options, &["info", TWO_GPUS]).expect(
        0,
        &[
            "Node 1 is unusable: cannot open /dev/dri/renderD128: Permission denied",
            "Node 2 is unusable: cannot read nodes/2/properties: Operation not permitted",
        ],
    );
}

#[test]
fn partitions_are_grouped_into_cards_and_cards_into_hives() {
    let tree = Tree::new();
    tree.properties("0", "cpu_cores_count 8");
    for (node, location, hive) in [(1, 0x500, 7), (2, 0x501, 7), (3, 0x900, 7), (10, 0xa00, 9)] {
        let counts = "simd_count 152, simd_per_cu 4, gfx_target_version 90402, io_links_count 1";
        tree.properties(
            &node.to_string(),
            &format!("{counts}, location_id {location}, hive_id {hive}"),
        );
    }
    tree.properties("2/io_links/0", "type 11, node_to 3");
    tree.properties("3/io_links/0", "type 11, node_to 1");
    let report = tree.info(&["--json"]).json();
    assert_eq!(column(&report, "card"), json!([0, 0, 1, 2]));
    assert_eq!(column(&report, "partition"), json!([0, 1, null, null]));
    assert_eq!(column(&report, "hive"), json!([0, 0, 0, 1]));
    assert_eq!(report["gpus"][1]["links"][0]["kind"], "xgmi");
    assert_eq!(report["gpus"][1]["pci_address"], "0000:05:00.0");
    tree.info(&[]).expect(
        0,
        &[
            "4 GPUs (partitions of 3 cards), 2 xGMI hives, 1 CPU node",
            "0-1 - xGMI unknown 2 xGMI - none 3 unknown unknown -",
        ],
    );
}

#[test]
fn an_old_partial_capture_shows_what_it_has() {
    let tree = Tree::new();
    tree.properties("0", "cpu_cores_count 8, simd_count 44, simd_per_cu 4, device_id 5597");
    tree.properties("1", "simd_count 256, device_id 26720, mem_banks_count 2");
    tree.properties("1/mem_banks/0", "heap_type 1, size_in_bytes 1024");
    let report = tree.info(&["--json"]).json();
    assert_eq!(column(&report, "target"), json!(["gfx902", "gfx900"]));
    assert_eq!(column(&report, "compute_units"), json!([11, null]));
    assert_eq!(column(&report, "memory_bytes"), json!([null, 1024]));
    assert_eq!(column(&report, "apu"), json!([true, null]));
}

#[test]
fn a_captures_caches_are_listed() {
    let tree = Tree::new();
    tree.properties("1", "simd_count 4, gfx_target_version 90010, caches_count 1");
    tree.properties("1/caches/0", "level 1, size 16, type 9, sibling_map 1,0,0,0");
    tree.info(&["--rocminfo"]).expect(0, &["L1: 16(0x10) KB", "--gfx90a:sramecc-:xnack-"]);
}

#[test]
fn a_capture_may_be_pasted_saved_on_windows_or_padded_by_tar() {
    let tree = Tree::new();
    let text =
        "\u{feff}simd_count\t120\r\n\r\n  simd_per_cu  2 \r\ngfx_target_version 100302\r\n\0\0";
    tree.write("1/properties", text);
    tree.info(&[]).expect(0, &["gfx1032 60"]);
}

#[test]
fn a_damaged_capture_names_the_file_and_line() {
    let tree = Tree::new();
    tree.info(&[]).expect(1, &["it has no nodes folder"]);
    tree.properties("0", "cpu_cores_count 8");
    tree.info(&[]).expect(1, &["the topology has no GPU"]);
    tree.properties("1", "simd_count 4, mem_banks_count 1");
    tree.properties("1/mem_banks/0", "heap_type 1, size_in_bytes 1,024\x1b");
    tree.info(&[])
        .expect(1, &[r#"mem_banks/0/properties": line 2 is "size_in_bytes 1,024\u{1b}""#]);
}

#[test]
fn under_the_name_rocminfo_it_prints_that_format() {
    let folder = TempDir::new().unwrap();
    let link = folder.path().join("rocminfo");
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_hsa"), &link).unwrap();
    let output = std::process::Command::new(link).env_clear().arg(TWO_GPUS).output().unwrap();
    let outcome = hsa(&[], &["info", TWO_GPUS, "--rocminfo"]);
    assert_eq!(String::from_utf8(output.stdout).unwrap(), outcome.stdout);
    outcome.expect(
        0,
        &[
            "Agent 3 ******* Name: gfx1100 Uuid: GPU-50f76b0000000002",
            "Name: amdgcn-amd-amdhsa--gfx906:sramecc+:xnack-",
            "*** Done ***",
        ],
    );
}

//! Machines that are read from a copy of a topology.

use std::fs;
use std::path::{Path, PathBuf};

use hsa_vgpu::{Machine, SoftwareGpu};
use kfd_sys::Driver;

use crate::harness::*;

fn empty_folder(name: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("capture-{name}"));
    let _may_be_absent = fs::remove_dir_all(&folder);
    fs::create_dir_all(&folder).unwrap();
    folder
}

fn folder_with(name: &str, files: &[(impl AsRef<Path>, impl AsRef<[u8]>)]) -> String {
    let folder = empty_folder(name);
    for (path, text) in files {
        fs::create_dir_all(folder.join(path).parent().unwrap()).unwrap();
        fs::write(folder.join(path), text).unwrap();
    }
    folder.to_str().unwrap().to_owned()
}

fn files_in(driver: &SoftwareGpu, path: PathBuf) -> Vec<(PathBuf, String)> {
    match driver.list_topology(&path) {
        Ok(names) => names.into_iter().flat_map(|name| files_in(driver, path.join(name))).collect(),
        Err(_) => vec![(path.clone(), driver.read_topology(&path).unwrap())],
    }
}

fn files(gpus: &str, options: &str) -> Vec<(PathBuf, String)> {
    files_in(&SoftwareGpu::new(Process::machine(gpus, options)), PathBuf::new())
}

#[test]
fn a_complete_capture_is_served_as_it_is() {
    for (gpus, options) in [
        ("gfx942:dpx,gfx942:dpx", "numa=2"),
        ("gfx803,gfx1034,future", "no-atomics"),
        ("gfx900", "no-target-version"),
    ] {
        let original = files(gpus, options);
        assert!(files(&folder_with("complete", &original), "") == original);
    }
}

#[test]
fn options_act_on_a_capture_as_on_the_table() {
    let (gpus, options) = ("gfx1034,gfx1036", "kfd=1.11,small-bar,no-atomics,no-svm,vram=1G");
    assert!(files(&folder_with("options", &files(gpus, "")), options) == files(gpus, options));
}

/// A Polaris 12, as a report gives it.
const LONE_GPU: &str = "simd_count   32\r\nsimd_per_cu 4\nmax_waves_per_simd 10\narray_count 2\n\
    simd_arrays_per_engine 1\ngfx_target_version 80003\ncapability 4736\ndrm_render_minor 0\n\0\0";

#[test]
fn a_lone_gpu_gets_what_it_lacks_and_keeps_its_own_shape() {
    let files = [
        ("topology/nodes/1/properties", LONE_GPU),
        ("topology/nodes/1/io_links/0/properties", "type 11\nnode_from 1\nnode_to 9"),
    ];
    let process = Process::start(&folder_with("lone", &files), "");
    assert_eq!((process.compute_units(), process.property("drm_render_minor")), (8, 128));
    assert_eq!(process.property("io_links_count"), 1);
    assert_eq!(process.value("nodes/1/io_links/0", "node_to"), Some(0));
    assert_eq!(process.value("nodes/1/mem_banks/0", "heap_type"), Some(2));
    let as_the_tables_card = process.try_queue(|_, plan| plan.fields().max_cu_id.store(35, SeqCst));
    assert_eq!(as_the_tables_card, Objected("A2"));
}

#[test]
fn a_capture_without_target_versions_is_known_by_pci_ids() {
    let properties = LONE_GPU.replace("gfx_target_version 80003", "device_id 27039");
    let folder = folder_with("old", &[("nodes/1/properties", properties)]);
    assert_eq!(Process::opened(&folder, "").apertures().lds_base, 1 << 61);
}

#[test]
fn a_bad_capture_says_what_is_wrong() {
    let changed = |from, to| LONE_GPU.replace(from, to);
    for (path, text, reason) in [
        ("readme", String::new(), "it has no nodes folder"),
        ("nodes/0/properties", "cpu_cores_count 4".to_owned(), "it has 0 GPUs"),
        ("nodes/0/properties", LONE_GPU.to_owned(), "it has no CPU node"),
        ("nodes/3/properties", LONE_GPU.to_owned(), "node 0 is missing"),
        ("nodes/1/gpu_id", "1".to_owned(), r#"1/properties": No such file"#),
        ("nodes/1/properties", "a \x1b".to_owned(), r#"line 1 is "a \u{1b}", not a lower-case"#),
        ("nodes/1/properties", changed("gfx_", "GFX_"), "line 6 is \"GFX_target_version 80003"),
        ("nodes/1/properties", changed("capability", "simd_count"), "which repeats a key"),
        ("nodes/1/properties", "a 1\n".repeat(1 << 15), "it has more than 65536 bytes"),
        (
            "nodes/1/properties",
            changed("per_cu 4", "per_cu 0"),
            "simd_per_cu 0, which is not from 1",
        ),
        ("nodes/1/properties", changed("  32", "3"), "an XCC without a compute unit"),
    ] {
        let error = folder_with("bad", &[(path, text)]).parse::<Machine>().unwrap_err().to_string();
        assert!(error.contains(reason), "{error}");
    }
}

//! `hsa launch` and `hsa selftest`, as a user runs them.

use std::fs;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

const SAXPY: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/../../runtime/examples/kernels/saxpy.bundle");
const FAULTY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../runtime/tests/kernels/api.bundle");

struct Run {
    status: Option<i32>,
    stdout: String,
    stderr: String,
}

fn hsa<'a>(folder: &Path, options: &str, words: impl IntoIterator<Item = &'a str>) -> Run {
    let mut command = Command::new(env!("CARGO_BIN_EXE_hsa"));
    let output =
        command.current_dir(folder).env("HSA_VGPU_OPTIONS", options).args(words).output().unwrap();
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    Run { status: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
}

fn launch(folder: &TempDir, file: &str, rest: &str) -> Run {
    hsa(folder.path(), "", ["launch", "--emulate", file].into_iter().chain(rest.split(' ')))
}

fn floats(values: &[f32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

fn inputs() -> TempDir {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("x"), floats(&[1.0, 2.0, 3.0])).unwrap();
    fs::write(folder.path().join("y"), floats(&[10.0, 20.0, 30.0])).unwrap();
    folder
}

/// It ended with an error that has these words, and left the folder as it was.
#[track_caller]
fn assert_refused(folder: &TempDir, run: Run, words: &str) {
    assert!(
        run.status == Some(1) && run.stderr.contains(words),
        "{:?}: {}",
        run.status,
        run.stderr
    );
    assert_eq!(fs::read(folder.path().join("y")).unwrap(), floats(&[10.0, 20.0, 30.0]));
    assert_eq!(fs::read_dir(folder).unwrap().count(), 2);
}

#[test]
fn results_reach_their_files() {
    let folder = inputs();
    std::os::unix::fs::symlink("y", folder.path().join("link")).unwrap();
    for rest in ["f32:2 in:x inout:link", "bytes:0000003f in:y out:z:12"] {
        let run = launch(&folder, SAXPY, &format!("saxpy --grid 3 --group 64 {rest}"));
        assert_eq!((run.status, run.stderr.as_str()), (Some(0), ""));
    }
    assert_eq!(fs::read(folder.path().join("y")).unwrap(), floats(&[12.0, 24.0, 36.0]));
    assert_eq!(fs::read(folder.path().join("z")).unwrap(), floats(&[6.0, 12.0, 18.0]));
}

#[test]
fn the_stack_flag_allows_deeper_recursion() {
    let folder = inputs();
    let deep = "deep --grid 1 --group 1 out:sum:4 u32:200";
    assert_refused(&folder, launch(&folder, FAULTY, deep), "scratch");
    assert_eq!(launch(&folder, FAULTY, &format!("{deep} --stack 65536")).status, Some(0));
    assert_eq!(fs::read(folder.path().join("sum")).unwrap(), 20100_u32.to_le_bytes());
}

#[test]
fn a_kernel_that_fails_gives_its_reason_and_writes_nothing() {
    let folder = inputs();
    for (rest, words) in [
        ("poke inout:y u64:3", "out of bounds, at byte 12"),
        ("poke inout:y u64:1024", "memory fault"),
        ("poke out:z:4 u64:4000000000", "memory fault"),
        ("poke inout:y i64:-1", "memory fault"),
        ("poke inout:y u64:0x1000000000000000", "memory fault"),
        ("trap", "a trap"),
        ("illegal", "illegal instruction"),
        ("pokke inout:y u64:0", r#"no kernel "pokke"; the nearest of its 11 are "poke""#),
    ] {
        assert_refused(
            &folder,
            launch(&folder, FAULTY, &format!("{rest} --grid 1 --group 1")),
            words,
        );
    }
}

#[test]
fn wrong_arguments_show_the_real_signature() {
    let folder = inputs();
    for rest in [
        "f32:2 in:x",
        "i32:2 in:x inout:y",
        "f64:2 in:x inout:y",
        "f32:2 local:4 inout:y",
        "2 in:x inout:y",
    ] {
        let run = launch(&folder, SAXPY, &format!("saxpy --grid 3 --group 64 {rest}"));
        assert_refused(&folder, run, "the kernel is saxpy(a: 4-byte float <float>, x: ");
    }
}

#[test]
fn wrong_files_and_shapes_are_named() {
    let folder = inputs();
    for (file, rest, words) in [
        ("absent", "--group 64 f32:2 in:x inout:y", r#"cannot read "absent""#),
        ("x", "--group 64 f32:2 in:x inout:y", "cannot load"),
        (SAXPY, "--group 64 f32:2 in:absent inout:y", r#"cannot read "absent""#),
        (SAXPY, "--group 64 f32:2 inout:y out:absent/z:12", r#"cannot write "absent/z""#),
        (SAXPY, "--group 64 f32:2 inout:y inout:./y", "two arguments"),
        (SAXPY, "--group 64 f32:2 in:x out:z:999999999999999", "do not fit"),
        (SAXPY, "--group 32 f32:2 in:x inout:y", "requires the group [64, 1, 1]"),
    ] {
        assert_refused(&folder, launch(&folder, file, &format!("saxpy --grid 3 {rest}")), words);
    }
}

#[test]
fn the_self_test_passes_on_every_target_with_the_oldest_driver_and_the_newest() {
    for options in ["kfd=1.11,small-bar,no-atomics", ""] {
        let run = hsa(
            Path::new("."),
            options,
            ["selftest", "--emulate=gfx906,gfx1030,gfx1100", "--json"],
        );
        assert_eq!(run.status, Some(0), "{}{}", run.stdout, run.stderr);
        let report: serde_json::Value = serde_json::from_str(&run.stdout).unwrap();
        let skipped = report["gpus"][2]["skipped"].as_array().unwrap().len();
        assert_eq!(skipped, usize::from(!options.is_empty()), "gfx1100's trap on the oldest");
        assert_eq!((&report["passed"], &report["failed"]), (&(45 - skipped).into(), &0.into()));
        assert_eq!(report["gpus"][2]["pci_id"], "1002:744c");
        assert_eq!(report["gpus"][0]["large_bar"], options.is_empty());
    }
}

#[test]
fn the_self_test_reports_a_gpu_that_fails() {
    let run = hsa(Path::new("."), "reset-at=3", ["selftest", "--emulate"]);
    assert_eq!(run.status, Some(1));
    for line in ["ok    copy-and-fill-kernels", "FAIL  saxpy: ", "was reset", "2 passed, 13 failed"]
    {
        assert!(run.stdout.contains(line), "{}", run.stdout);
    }
}

//! `hsa launch` and `hsa selftest`, as a user runs them.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

const SAXPY: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/../../runtime/examples/kernels/saxpy.bundle");
const FAULTY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../runtime/tests/kernels/api.bundle");
const UNIFORM: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/../../runtime/tests/kernels/uniform.bundle");
const KEPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/kernels/kept.bundle");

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
    symlink("y", folder.path().join("link")).unwrap();
    for rest in ["f32:2 in:x inout:link", "bytes:0000003f in:y out:z:12"] {
        let run = launch(&folder, SAXPY, &format!("saxpy --grid 3 --group 64 {rest}"));
        assert_eq!((run.status, run.stderr.as_str()), (Some(0), ""));
    }
    assert_eq!(fs::read(folder.path().join("y")).unwrap(), floats(&[12.0, 24.0, 36.0]));
    assert_eq!(fs::read(folder.path().join("z")).unwrap(), floats(&[6.0, 12.0, 18.0]));
}

/// As `np.save` writes it.
fn array(descr: &str, shape: &str, elements: &[u8]) -> Vec<u8> {
    let text = format!("{{'descr': '{descr}', 'fortran_order': False, 'shape': {shape}, }}");
    [b"\x93NUMPY\x01\0\x76\0", format!("{text:117}\n").as_bytes(), elements].concat()
}

#[test]
fn arrays_keep_their_type_and_shape() {
    let folder = inputs();
    let path = |name| folder.path().join(name);
    fs::write(path("a.npy"), array("<f4", "(1, 3)", &floats(&[5.0, 6.0, 7.0]))).unwrap();
    for rest in [
        "f32:2 in:x inout:a.npy",
        "f32:-1 in:a.npy out:b.npy:3x1:f32",
        "f32:1 in:b.npy out:c:3:f32",
    ] {
        let run = launch(&folder, SAXPY, &format!("saxpy --grid 3 --group 64 {rest}"));
        assert_eq!((run.status, run.stderr.as_str()), (Some(0), ""));
    }
    let negated = floats(&[-7.0, -10.0, -13.0]);
    assert_eq!(
        fs::read(path("a.npy")).unwrap(),
        array("<f4", "(1, 3)", &floats(&[7.0, 10.0, 13.0]))
    );
    assert_eq!(fs::read(path("b.npy")).unwrap(), array("<f4", "(3,1,)", &negated));
    assert_eq!(fs::read(path("c")).unwrap(), negated);
}

#[test]
fn an_array_that_the_kernel_would_misread_is_refused() {
    let folder = inputs();
    for (file, words) in [
        (array("<f8", "(3,)", &[0; 24]), "holds float64 and the kernel takes float*"),
        (array("<i4", "(3,)", &[0; 12]), "make it an array of float32"),
        (array("<f4", "(3,)", &[0; 11]), "truncated"),
    ] {
        fs::write(folder.path().join("x"), file).unwrap();
        let run = launch(&folder, SAXPY, "saxpy --grid 3 --group 64 f32:2 in:x inout:y");
        assert_refused(&folder, run, words);
    }
}

/// Runs a shell script in which `saxpy` computes three elements with `a` = 2.
fn script(folder: &TempDir, script: &str) -> std::process::Output {
    let script = format!(
        r#"saxpy() {{ "$0" launch --emulate "$CODE" saxpy --grid 3 --group 64 f32:2 "$@"; }}; {script}"#
    );
    let mut shell = Command::new("sh");
    shell.args(["-ec", &script, env!("CARGO_BIN_EXE_hsa")]).env("CODE", SAXPY);
    shell.current_dir(folder).output().unwrap()
}

#[test]
fn streams_are_written_where_they_stand() {
    let folder = inputs();
    let output = script(&folder, "
        printf old > log; saxpy in:x out:/dev/stdout:12 >> log
        ln -s /dev/fd/7 link; { printf before >&7; saxpy in:x out:link:12; printf after >&7; } 7> shared
        mkfifo one two; cat one two > piped & saxpy out:one:12 out:two:12; wait");
    assert!(output.status.success(), "{output:?}");
    let (read, result) =
        (|name| fs::read(folder.path().join(name)).unwrap(), floats(&[2.0, 4.0, 6.0]));
    assert_eq!(read("log"), [b"old", &result[..]].concat());
    assert_eq!(read("shared"), [b"before", &result[..], b"after"].concat());
    assert_eq!(read("piped"), [0; 24]);
    let errors = script(&folder, "saxpy in:x inout:/dev/stdin < y").stderr;
    assert!(String::from_utf8(errors).unwrap().contains("not open for writing"));
}

#[test]
fn a_dash_is_not_taken_for_a_file() {
    let folder = inputs();
    let run = launch(&folder, SAXPY, "saxpy --grid 3 --group 64 f32:2 in:x out:-:12");
    assert_refused(&folder, run, "/dev/stdout for standard output");
    assert!(script(&folder, "saxpy in:x out:./-:12; test -s ./-").status.success());
}

#[test]
fn a_file_keeps_its_links_and_permissions() {
    let folder = inputs();
    let path = |name| folder.path().join(name);
    fs::set_permissions(path("y"), Permissions::from_mode(0o640)).unwrap();
    let old = File::open(path("y")).unwrap();
    let output = script(
        &folder,
        "
        saxpy in:x inout:y; ln -s new dangling; saxpy in:x out:dangling:12
        cat x x > first; ln first second; saxpy in:x out:first:12",
    );
    assert!(output.status.success(), "{output:?}");
    let new = path("y").metadata().unwrap();
    assert_ne!(new.ino(), old.metadata().unwrap().ino(), "it is replaced, not overwritten");
    assert_eq!(new.mode() & 0o777, 0o640);
    for name in ["new", "first", "second"] {
        assert_eq!(fs::read(path(name)).unwrap(), floats(&[2.0, 4.0, 6.0]), "{name}");
    }
    let run = launch(&folder, SAXPY, "saxpy --grid 3 --group 64 f32:2 inout:first inout:second");
    assert!(run.stderr.contains("two arguments"), "{}", run.stderr);
}

/// Starts saxpy with a named pipe in the place of PIPE, and ends it with what `interrupt` does.
fn assert_nothing_left(first: &str, signal: i32, interrupt: impl FnOnce(&Path, libc::pid_t)) {
    let (folder, elsewhere) = (inputs(), TempDir::new().unwrap());
    let pipe = elsewhere.path().join("pipe");
    assert!(Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    let mut command = Command::new("sh");
    command.args(["-c", r#"ulimit -c 0; exec "$@""#, "sh", env!("CARGO_BIN_EXE_hsa"), "launch"]);
    command.args(["--emulate", SAXPY, "saxpy", "--grid=3", "--group=64", "f32:2"]);
    command.args([&first.replace("PIPE", pipe.to_str().unwrap()), "out:y:12"]);
    let mut child = command.current_dir(&folder).spawn().unwrap();
    interrupt(&pipe, child.id() as libc::pid_t);
    assert_eq!(child.wait().unwrap().signal(), Some(signal));
    assert_eq!(fs::read(folder.path().join("y")).unwrap(), floats(&[10.0, 20.0, 30.0]));
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 2);
}

#[test]
fn a_signal_before_the_results_leaves_nothing_behind() {
    assert_nothing_left("in:PIPE", libc::SIGTERM, |pipe, process| {
        // Once it reads its input, it has been through its outputs.
        let _input = File::options().write(true).open(pipe).unwrap();
        // SAFETY: it touches no memory.
        unsafe { libc::kill(process, libc::SIGTERM) };
    });
}

#[test]
fn a_signal_in_the_middle_of_a_file_leaves_nothing_behind() {
    assert_nothing_left("out:PIPE:2M", libc::SIGXFSZ, |pipe, process| {
        // It has its results now, and writes no file until the pipe is drained.
        let mut output = File::open(pipe).unwrap();
        let limit = libc::rlimit { rlim_cur: 4, rlim_max: 4 };
        // SAFETY: it only reads the limit.
        unsafe { libc::prlimit(process, libc::RLIMIT_FSIZE, &limit, std::ptr::null_mut()) };
        std::io::copy(&mut output, &mut std::io::sink()).unwrap();
    });
}

#[test]
fn commas_that_may_group_digits_are_refused() {
    let folder = inputs();
    for (shape, status, words) in [
        ("--grid 1,024 --group 64,1", 2, "write 1024 for one size, or 1x24"),
        ("--grid 1,100 --group 64", 2, "write 1100 for one size, or 1x100"),
        ("--grid 1,100 --group 64,1", 0, ""),
        ("--grid 1x100 --group 64", 0, ""),
    ] {
        let run = launch(&folder, SAXPY, &format!("saxpy {shape} f32:2 in:x out:z:4"));
        assert!(
            run.status == Some(status) && run.stderr.contains(words),
            "{shape}: {}",
            run.stderr
        );
    }
}

#[test]
fn a_partial_group_that_would_be_miscounted_names_its_cure() {
    let folder = inputs();
    let run = |shape| {
        launch(&folder, UNIFORM, &format!("stride {shape} --group 64 out:z:200:u32 u32:200"))
    };
    assert_refused(&folder, run("--grid 100"), "give --groups 2 instead of --grid");
    assert_eq!(run("--groups 2").status, Some(0));
    assert_eq!(fs::read(folder.path().join("z")).unwrap(), 1_u32.to_le_bytes().repeat(200));
}

#[test]
fn a_gpu_with_few_addresses_takes_several_buffers_and_still_guards_them() {
    let folder = inputs();
    let run = |file, rest: &str| {
        hsa(
            folder.path(),
            "",
            ["launch", "--emulate=gfx803", file].into_iter().chain(rest.split(' ')),
        )
    };
    assert_refused(&folder, run(FAULTY, "poke --grid 1 --group 1 inout:y u64:1e6"), "memory fault");
    assert_eq!(run(SAXPY, "saxpy --grid 3 --group 64 f32:2 in:x inout:y").stderr, "");
    assert_eq!(fs::read(folder.path().join("y")).unwrap(), floats(&[12.0, 24.0, 36.0]));
}

#[test]
fn constructors_and_destructors_run_before_the_results_are_taken() {
    let folder = inputs();
    let run = |trap| launch(&folder, KEPT, &format!("keep --grid 1 --group 1 out:z:4 u32:{trap}"));
    assert_refused(&folder, run(1), "destructors");
    assert_eq!(run(0).stderr, "");
    assert_eq!(fs::read(folder.path().join("z")).unwrap(), 123_u32.to_le_bytes());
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
fn an_empty_grid_is_refused() {
    let folder = inputs();
    let run = launch(&folder, SAXPY, "saxpy --groups 1,0 --group 64 f32:2 in:x out:z:12");
    assert_refused(&folder, run, "the grid has a size of 0");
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
        assert_eq!((&report["passed"], &report["failed"]), (&45.into(), &0.into()));
        assert_eq!(report["gpus"][2]["pci_id"], "1002:744c");
        assert_eq!(report["gpus"][0]["large_bar"], options.is_empty());
    }
}

#[test]
fn the_self_test_reports_a_gpu_that_fails() {
    // The first two checks zero two buffers, copy and fill. The fifth dispatch is saxpy.
    let run = hsa(Path::new("."), "reset-at=5", ["selftest", "--emulate"]);
    assert_eq!(run.status, Some(1));
    for line in ["ok    copy-and-fill-kernels", "FAIL  saxpy: ", "was reset", "2 passed, 13 failed"]
    {
        assert!(run.stdout.contains(line), "{}", run.stdout);
    }
}

//! Runs the scenarios of `probe.c`, and some everyday commands, with the library preloaded.

use std::collections::BTreeSet;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::LazyLock;
use std::{env, fs};

use hsa_vgpu::Machine;

const TOPOLOGY: &str = kfd_sys::TOPOLOGY_ROOT;

fn compile(source: &Path, output: &Path, flags: &[&str]) {
    let status = Command::new("cc").arg(source).arg("-o").arg(output).args(flags).status();
    assert!(status.unwrap().success());
}

static PROBE: LazyLock<PathBuf> = LazyLock::new(|| {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/probe.c");
    let probe = Path::new(env!("CARGO_TARGET_TMPDIR")).join("shim-probe");
    // Test processes may run side by side, so the finished program is moved into place.
    let unfinished = probe.with_extension(std::process::id().to_string());
    compile(&source, &unfinished, &["-pthread", "-rdynamic", "-ldl"]);
    fs::rename(unfinished, &probe).unwrap();
    probe
});

fn preloaded(program: impl AsRef<Path>, arguments: &[&str]) -> Command {
    let mut command = Command::new(program.as_ref());
    // By name, since the checkout's path may hold a space.
    command.env("LD_LIBRARY_PATH", env::current_exe().unwrap().parent().unwrap());
    command.env("LD_PRELOAD", "libhsa_vgpu_shim.so");
    command.env(Machine::GPUS_VARIABLE, "gfx906,gfx1100").env("LC_ALL", "C").args(arguments);
    command
}

fn printed(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

fn probe(scenario: &str) -> Command {
    preloaded(&*PROBE, &[scenario])
}

fn assert_ended(output: Output, status: i32, message: &str) {
    assert_eq!(output.status.code(), Some(status), "{output:?}");
    assert!(String::from_utf8_lossy(&output.stderr).contains(message), "{output:?}");
}

#[test]
fn everyday_commands_see_the_drivers_files() {
    let shell = |script: &str| printed(&mut preloaded("sh", &["-c", script]));
    assert_eq!(shell(&format!("ls {TOPOLOGY}/nodes /dev/dri | xargs")), {
        format!("/dev/dri: renderD128 renderD129 {TOPOLOGY}/nodes: 0 1 2\n")
    });
    assert_eq!(
        shell("grep -h gfx_target /sys/class/kfd/kfd/topology/nodes/[12]/properties"),
        "gfx_target_version 90006\ngfx_target_version 110000\n"
    );
    assert_eq!(shell("stat -c '%F %t:%T' /dev/dri/renderD129"), "character special file e2:81\n");
    assert_eq!(shell("ls /sys/dev/char/226:129/device/drm"), "card1\nrenderD129\n");
    assert_eq!(
        shell("cat /sys/module/amdgpu/initstate; grep -c ^amdgpu /proc/modules"),
        "live\n1\n"
    );
}

#[test]
fn a_render_node_leads_to_its_pci_function() {
    let shell = |script: &str| printed(&mut preloaded("sh", &["-c", script]));
    let device = "/sys/class/drm/renderD129/device";
    assert_eq!(
        shell(&format!(
            "realpath {device} /sys/dev/char/226:1/device /sys/bus/pci/devices/*:06:00.0"
        )),
        "/sys/devices/pci0000:06/0000:06:00.0\n".repeat(3)
    );
    assert_eq!(
        shell(&format!("grep location_id {TOPOLOGY}/nodes/2/properties")),
        "location_id 1536\n"
    );
    assert_eq!(shell(&format!("readlink {device} {device}/subsystem")), {
        "../../../0000:06:00.0\n../../../bus/pci\n"
    });
    assert_eq!(shell(&format!("stat -c %F {device} {device}/; stat -Lc %F {device}")), {
        "symbolic link\ndirectory\ndirectory\n"
    });
    let files =
        "vendor device hwmon/*/name ip_discovery/die/0/GC/0/major ip_discovery/die/0/42/0/major";
    let files = files.split(' ').map(|file| format!(" {device}/{file}")).collect::<String>();
    assert_eq!(shell(&format!("cat {files} | xargs")), "0x1002 0x744c amdgpu 11 6\n");
    assert_eq!(
        shell(&format!("od -An -tx4 -N12 {device}/config")),
        " 744c1002 00000000 030000c8\n"
    );
}

#[test]
fn the_hosts_pci_devices_stay_listed() {
    let listed = printed(&mut preloaded("ls", &["/sys/bus/pci/devices"]));
    let hosts = fs::read_dir("/sys/bus/pci/devices").into_iter().flatten();
    let hosts = hosts.map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let all: BTreeSet<_> = hosts.chain(["0000:03:00.0".into(), "0000:06:00.0".into()]).collect();
    assert_eq!(listed.lines().collect::<Vec<_>>(), Vec::from_iter(&all));
}

#[test]
fn a_later_partition_has_a_platform_device() {
    let mut command = preloaded("realpath", &["/sys/class/drm/renderD129/device"]);
    let path = printed(command.env(Machine::GPUS_VARIABLE, "gfx942:dpx"));
    assert_eq!(path, "/sys/devices/platform/amdgpu_xcp_1\n");
}

#[test]
fn commands_that_walk_by_descriptor_see_the_whole_tree() {
    let shell = |script: &str| printed(&mut preloaded("sh", &["-c", script]));
    assert_eq!(
        shell("find /sys/class/kfd -name gpu_id -type f | sort"),
        [0, 1, 2].map(|node| format!("/sys/class/kfd/kfd/topology/nodes/{node}/gpu_id\n")).concat()
    );
    assert_eq!(shell("find /dev/dri -type c | sort | xargs"), {
        "/dev/dri/renderD128 /dev/dri/renderD129\n"
    });
    assert_eq!(shell(&format!("grep -rl 'version 110000' {TOPOLOGY}")), {
        format!("{TOPOLOGY}/nodes/2/properties\n")
    });
}

#[test]
fn a_folder_opens_and_paths_lead_from_it() {
    printed(&mut probe("relative"));
}

#[test]
fn realpath_gives_the_tidy_path_of_what_exists() {
    printed(&mut probe("realpath"));
}

#[test]
fn readdir_r_fills_the_callers_entry_and_no_more() {
    printed(&mut probe("readdir_r"));
}

#[test]
fn a_thread_is_not_cancelled_inside_the_driver() {
    // Writing the log is one of the calls at which a thread could be.
    printed(probe("cancel").env("HSA_VGPU_LOG", "/dev/null"));
}

#[test]
fn files_and_folders_behave_as_linuxs_do() {
    printed(&mut probe("files"));
}

#[test]
fn a_denied_gpus_files_open_but_cannot_be_read() {
    printed(probe("denied").env(Machine::OPTIONS_VARIABLE, "deny-gpu=0"));
}

#[test]
fn devices_are_known_by_their_file_not_their_number() {
    printed(&mut probe("descriptors"));
}

#[test]
fn an_svm_range_that_was_unmapped_unseen_ends_when_its_addresses_are_reused() {
    printed(&mut probe("reuse"));
}

#[test]
fn a_device_can_be_mapped_through_the_syscall_function() {
    printed(&mut probe("syscall"));
}

#[test]
fn a_forked_child_must_reopen_the_driver_and_the_parent_is_unharmed() {
    printed(&mut probe("fork"));
}

#[test]
fn calls_before_main_after_exit_and_from_cancelled_threads_work() {
    assert_eq!(printed(&mut probe("lifetime")), "late\n");
}

#[test]
fn a_library_can_use_the_gpu_while_it_is_being_loaded() {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let (source, library) = (folder.path().join("eager.c"), folder.path().join("eager.so"));
    let text =
        "void while_loading(void); __attribute__((constructor)) void f() { while_loading(); }";
    fs::write(&source, text).unwrap();
    compile(&source, &library, &["-shared", "-fPIC"]);
    printed(probe("dlopen").env("LIBRARY", library));
}

#[test]
fn signals_that_the_program_blocks_stay_pending() {
    printed(&mut probe("signals"));
}

#[test]
fn the_machine_starts_only_when_the_driver_is_used() {
    let with_bad_machine =
        |path| preloaded("cat", &[path]).env(Machine::GPUS_VARIABLE, "gfx1").output().unwrap();
    assert_ended(with_bad_machine("/dev/null"), 0, "");
    assert_ended(with_bad_machine("/dev/kfd"), 125, "gfx1");
}

#[test]
fn an_objection_ends_the_process_after_its_buffered_output_and_its_counters() {
    let counters = tempfile::NamedTempFile::new().unwrap();
    let output = probe("objection").env("HSA_VGPU_COUNTERS", counters.path()).output().unwrap();
    assert_eq!(output.stdout, b"buffered");
    assert!(fs::read_to_string(&counters).unwrap().contains("\ndispatches 0\n"));
    assert_ended(output, 86, "hsa: the software GPU objects");
}

#[test]
fn counters_are_appended_at_exit() {
    let file = tempfile::NamedTempFile::new().unwrap();
    for _ in 0..2 {
        printed(probe("descriptors").env("HSA_VGPU_COUNTERS", file.path()));
    }
    let counters = fs::read_to_string(&file).unwrap();
    assert_eq!(counters.lines().filter(|line| *line == "dispatches 0").count(), 2, "{counters}");
}

#[test]
fn a_killed_process_leaves_no_files() {
    let folder = tempfile::tempdir().unwrap();
    let script = format!("exec 3< {TOPOLOGY}/generation_id 4<> /dev/kfd; kill -KILL $$");
    let mut shell = preloaded("sh", &["-c", &script]);
    let status = shell.current_dir(&folder).env("TMPDIR", folder.path()).status().unwrap();
    assert_eq!(status.signal(), Some(libc::SIGKILL));
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
}

//! Produces each cause, with a software GPU for the driver and a folder for the host's files.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::PathBuf;
use std::process::Command;

use hsa_core::report::VERSION_SECTION;
use kfd_sys::TOPOLOGY_ROOT;
use tempfile::TempDir;

use super::*;
use crate::survey::altered::Altered;

struct Setup {
    root: TempDir,
    gpus: hsa_vgpu::Machine,
    alter: fn(&mut Altered),
    variables: BTreeMap<String, String>,
}

impl Setup {
    fn new(gpus: &str) -> Self {
        let (root, gpus) = (TempDir::new().unwrap(), gpus.parse().unwrap());
        Self { root, gpus, alter: |_| {}, variables: BTreeMap::new() }
    }

    fn without_driver() -> Self {
        Self::new("gfx1100").alter(|driver| driver.absent = true)
    }

    fn alter(self, alter: fn(&mut Altered)) -> Self {
        Self { alter, ..self }
    }

    fn options(self, options: &str) -> Self {
        Self { gpus: self.gpus.with_options(options).unwrap(), ..self }
    }

    fn set(mut self, name: &str, value: &str) -> Self {
        self.variables.insert(name.into(), value.into());
        self
    }

    fn path(&self, path: &str) -> PathBuf {
        let path = HostFiles::at(self.root.path()).locate(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    fn file(self, path: &str, text: &str) -> Self {
        fs::write(self.path(path), text).unwrap();
        self
    }

    fn pci(self, address: &str, vendor: &str, class: &str, driver: Option<&str>) -> Self {
        let at = |file| format!("/sys/bus/pci/devices/{address}/{file}");
        if let Some(driver) = driver {
            symlink(format!("../../drivers/{driver}"), self.path(&at("driver"))).unwrap();
        }
        self.file(&at("vendor"), vendor).file(&at("class"), class).file(&at("device"), "0x744c\n")
    }

    fn card(self, address: &str, driver: Option<&str>) -> Self {
        self.pci(address, "0x1002\n", "0x030000\n", driver)
    }

    /// Makes a device file, and names its group `gpu-users`.
    fn device(self, path: &str, mode: u32) -> Self {
        let file = self.path(path);
        fs::write(&file, "").unwrap();
        fs::set_permissions(&file, fs::Permissions::from_mode(mode)).unwrap();
        let gid = file.metadata().unwrap().gid();
        self.file("/etc/group", &format!("render:x:{}:\ngpu-users:x:{gid}:\n", gid + 1))
    }

    /// Builds a library that would abort if it were loaded. Flags that start with `/` are paths.
    fn library(self, path: &str, source: &str, flags: &[&str]) -> Self {
        let trap = "__attribute__((constructor)) static void loaded(void) { __builtin_trap(); }";
        let setup = self.file("/library.c", &format!("{trap}\n{source}"));
        let flag = |it: &&str| if it.starts_with('/') { setup.path(it) } else { it.into() };
        let soname = format!("-Wl,-soname,{},--no-as-needed", path.rsplit('/').next().unwrap());
        let mut cc = Command::new("cc");
        cc.current_dir(setup.root.path()).args(["-shared", "-fPIC", "library.c", &soname]);
        assert!(
            cc.args(flags.iter().map(flag))
                .arg("-o")
                .arg(setup.path(path))
                .status()
                .unwrap()
                .success()
        );
        setup
    }

    fn examine(&self) -> Report {
        examine(&Machine {
            driver: Altered::driver(self.gpus.clone(), self.alter),
            emulated: false,
            host: HostFiles::at(self.root.path()),
            variables: self.variables.clone(),
        })
    }

    /// Checks the usable GPUs, the ids of all that is wrong, and that the output has each text.
    #[track_caller]
    fn expect(self, usable: usize, ids: &[&str], texts: &[&str]) -> Self {
        let report = self.examine();
        let output = render(&report).replace(self.root.path().to_str().unwrap(), "");
        let wrong = report.findings.iter().filter(|finding| finding.level != Level::Ok);
        let found: Vec<&str> = wrong.map(|finding| finding.id).collect();
        assert_eq!((report.usable_gpus, &found[..]), (usable, ids), "{output}");
        for text in texts {
            assert!(output.contains(text), "no {text:?} in\n{output}");
        }
        for id in ids {
            let manual = include_str!("../../../../docs/guide/troubleshooting.md");
            assert!(manual.contains(&format!("| `{id}` |")), "{id} is not in the manual");
        }
        self
    }
}

#[test]
fn a_healthy_machine_with_a_built_in_driver_has_no_complaint() {
    let setup = Setup::new("gfx906,gfx1100").file("/sys/module/amdgpu/uevent", "");
    let setup = setup.card("0000:03:00.0", Some("amdgpu")).card("0000:06:00.0", Some("amdgpu"));
    setup.expect(2, &[], &["KFD interface 1.23", "gfx906) accepts a queue", "2 GPUs usable"]);
}

#[test]
fn no_amd_gpu() {
    Setup::without_driver()
        .pci("0000:01:00.0", "0x10de\n", "0x030000\n", Some("nouveau"))
        .pci("0000:02:00.1", "0x1002\n", "0x040300\n", Some("snd_hda_intel"))
        .expect(0, &["no-gpu"], &["no AMD GPU", "lspci -d 1002:"])
        .file("/dev/dxg", "")
        .expect(0, &["no-gpu"], &["this is WSL"]);
}

#[test]
fn the_driver_is_not_loaded() {
    let id = ["driver-not-loaded"];
    Setup::without_driver()
        .card("0000:03:00.0", None)
        .file("/etc/modprobe.d/a.conf", "# blacklist amdgpu\nblacklist amdgpu_extra\n")
        .expect(0, &id, &["not loaded for the GPU at 0000:03:00.0", "sudo modprobe amdgpu"])
        .file("/etc/modprobe.d/b.conf", "blacklist\tamdgpu # for now\r\n")
        .expect(0, &id, &[r#"remove "blacklist amdgpu" from "/etc/modprobe.d/b.conf""#])
        .file("/proc/cmdline", "ro modprobe.blacklist=nouveau,amdgpu quiet\n")
        .expect(0, &id, &[r#"remove "modprobe.blacklist=nouveau,amdgpu" from the kernel's"#]);
}

#[test]
fn the_driver_has_not_taken_the_gpu() {
    let setup = |driver| Setup::without_driver().card("0000:03:00.0", driver);
    setup(None).file("/sys/module/amdgpu/uevent", "").expect(0, &["driver-failed"], &["firmware"]);
    setup(Some("vfio-pci")).expect(0, &["other-driver"], &["driven by vfio-pci", "driverctl"]);
    setup(Some("radeon")).expect(0, &["other-driver"], &["amdgpu.cik_support=1"]);
    setup(Some("amdgpu")).expect(0, &["no-compute-driver"], &["CONFIG_HSA_AMD"]);
}

#[test]
fn there_is_no_kfd() {
    Setup::new("gfx1100")
        .alter(|driver| driver.kfd_error = Some(libc::ENOENT))
        .expect(0, &["no-kfd"], &["/dev/kfd does not exist", "sudo udevadm trigger"])
        .file("/.dockerenv", "")
        .expect(0, &["no-kfd"], &["this container lacks /dev/kfd", "`--device /dev/kfd`"]);
}

#[test]
fn no_permission_names_the_real_group_of_each_device() {
    let ids = ["no-permission"; 2];
    Setup::new("gfx1100")
        .alter(|driver| driver.kfd_error = Some(libc::EACCES))
        .options("deny-render=0:EACCES")
        .device("/dev/kfd", 0o660)
        .device("/dev/dri/renderD128", 0o600)
        .expect(
            0,
            &ids,
            &[
                "/dev/kfd belongs to the group gpu-users",
                "sudo usermod -aG gpu-users $USER",
                "only its owner may use /dev/dri/renderD128",
            ],
        )
        .file("/run/.containerenv", "")
        .expect(0, &ids, &["start the container with `--group-add "]);
}

#[test]
fn a_container_lacks_a_render_node() {
    let texts = ["this container lacks /dev/dri/renderD128", "`--device /dev/dri/renderD128`"];
    for (gpus, usable) in [("gfx1100", 0), ("gfx1100,gfx906", 1)] {
        let setup = Setup::new(gpus).options("deny-render=0:ENOENT").file("/.dockerenv", "");
        setup.expect(usable, &["no-render-node"], &texts);
    }
}

#[test]
fn the_driver_is_locked() {
    let setup = Setup::new("gfx1100").alter(|driver| driver.kfd_error = Some(libc::EINVAL));
    setup.expect(0, &["driver-locked"], &["while a GPU is reset", "try again"]);
}

#[test]
fn a_cgroup_denies_a_device() {
    let id = ["device-denied"];
    Setup::new("gfx1100").options("deny-gpu=0").expect(0, &id, &["cgroup hides node 1"]);
    let setup = Setup::new("gfx1100").alter(|driver| driver.kfd_error = Some(libc::EPERM));
    setup.expect(0, &id, &["cgroup forbids this process to use /dev/kfd"]);
}

#[test]
fn an_old_kernel_serves_the_chips_that_their_pci_ids_name() {
    let setup = Setup::new("gfx906,gfx1100").options("kfd=1.11").alter(|driver| {
        (driver.interface, driver.edit) = (Some(3), Some(("gfx_target_version", "absent")));
    });
    let texts = ["gfx906) accepts a queue", "does not name its chip", "install a newer kernel"];
    setup.expect(1, &["unsupported-gpu"], &texts);
}

#[test]
fn pcie_atomics_are_missing() {
    let texts = ["gfx1100) has no PCIe atomics", "AtomicOps"];
    Setup::new("gfx1100").options("no-atomics").expect(1, &["no-atomics"], &texts);
    let setup = Setup::new("gfx1100").file(&format!("{TOPOLOGY_ROOT}/generation_id"), "1");
    let texts = ["skipped the GPU at 0000:0b:00.0", "lacks PCIe atomics"];
    setup.card("0000:0b:00.0", Some("amdgpu")).expect(1, &["skipped-gpu"], &texts);
}

#[test]
fn the_bar_is_small() {
    let setup = Setup::new("gfx1030").options("small-bar");
    let setup = setup.expect(1, &["small-bar"], &["has a small BAR", "Resizable BAR"]);
    setup.alter(|driver| driver.carve_out = Some(512 << 20)).expect(1, &[], &[]);
}

#[test]
fn the_chip_is_not_supported() {
    let setup = Setup::new("gfx1100").alter(|driver| driver.edit = Some(("110000", "70001")));
    setup.expect(0, &["unsupported-gpu"], &["node 1", "gfx701) is not supported: before Vega"]);
}

#[test]
fn a_gpu_that_refuses_a_queue_is_not_usable() {
    let setup = Setup::new("gfx1100").options("vram=4K");
    setup.expect(0, &["driver-refused"], &["does not work", "Cannot allocate memory", "dmesg"]);
}

#[test]
fn a_filter_hides_everything() {
    let with = |name, value| Setup::new("gfx906,gfx1100").set(name, value);
    let (rocr, id) = ("ROCR_VISIBLE_DEVICES", ["all-hidden"]);
    with(rocr, "1").expect(1, &[], &["leaves out node 1"]);
    with(rocr, "").expect(0, &id, &["hides every GPU", "unset ROCR_VISIBLE_DEVICES"]);
    with(rocr, "2").expect(0, &["bad-variable", "all-hidden"], &[r#"cut short at "2""#]);
    with(rocr, "1").set("HIP_VISIBLE_DEVICES", "1").expect(1, &id, &["every GPU from HIP"]);
    with("GPU_DEVICE_ORDINAL", "5").expect(2, &id, &["every GPU from OpenCL"]);
    with("CUDA_VISIBLE_DEVICES", "")
        .expect(2, &id, &["unset CUDA_VISIBLE_DEVICES"])
        .set("HIP_VISIBLE_DEVICES", "0")
        .expect(2, &[], &[]);
}

#[test]
fn an_override_is_judged_for_each_gpu() {
    let name = "HSA_OVERRIDE_GFX_VERSION";
    Setup::new("gfx1030,gfx1100")
        .set(name, "10.3.1")
        .expect(
            2,
            &["override-unsafe"],
            &[
                "gfx1030) as gfx1031, which is safe",
                "gfx1100) as gfx1031, which is unsafe: they are of different generations",
                "export HSA_OVERRIDE_GFX_VERSION_2=11.0.0",
            ],
        )
        .set("HSA_OVERRIDE_GFX_VERSION_2", "11.0.0")
        .expect(2, &[], &[]);
    Setup::new("gfx906").set(name, "9.0.0").expect(1, &["override-unproven"], &["as gfx900"]);
}

#[test]
fn an_override_matches_no_gpu() {
    let with = |name, value| Setup::new("gfx1100").set(name, value);
    let texts = ["HSA_OVERRIDE_GFX_VERSION_0 matches no GPU", "numbers are 1"];
    with("HSA_OVERRIDE_GFX_VERSION_0", "11.0.1").expect(1, &["override-unmatched"], &texts);
    let texts = [r#""11.9.9\u{1b}" is ignored"#, "`unset HSA_OVERRIDE_GFX_VERSION`"];
    with("HSA_OVERRIDE_GFX_VERSION", "11.9.9\x1b").expect(1, &["bad-variable"], &texts);
}

#[test]
fn the_variable_at_fault_is_named() {
    let id = ["bad-variable"];
    let mask = |value| Setup::new("gfx1030").set("HSA_CU_MASK", value);
    mask("0:0-2").expect(0, &id, &["splits a pair", "`unset HSA_CU_MASK`"]);
    mask("0:200-201").expect(0, &id, &["leaves no compute unit", "`unset HSA_CU_MASK`"]);
    mask("1:0-3").expect(1, &id, &["HSA_CU_MASK has no effect on GPU 1"]);

    let own = Setup::new("gfx1100").set("HSA_OVERRIDE_GFX_VERSION_1", "10.3.0");
    own.expect(1, &["override-unsafe"], &["`unset HSA_OVERRIDE_GFX_VERSION_1`"])
        .set("HSA_OVERRIDE_GFX_VERSION", "9.0.0")
        .expect(1, &["override-unsafe"], &["run `export HSA_OVERRIDE_GFX_VERSION_1=11.0.0`"]);
}

#[test]
fn a_uuid_that_partitions_share_is_ambiguous() {
    let with = |name| Setup::new("gfx942:dpx").set(name, "GPU-50f76b0000000001");
    let texts = ["is ambiguous: it fits the GPUs 0, 1"];
    with("ROCR_VISIBLE_DEVICES").expect(0, &["bad-variable", "all-hidden"], &texts);
    with("HIP_VISIBLE_DEVICES").expect(2, &["bad-variable"], &texts);
}

/// An `ld.so.cache` with one entry.
fn cache(name: &str, path: &str) -> Vec<u8> {
    let words = [1, 0, 0, 0, 0, 0, 0, 0x303, 72, 73 + name.len() as u32, 0, 0, 0];
    let words = words.map(u32::to_ne_bytes).concat();
    [b"glibc-ld.so.cache1.1", &words[..], format!("{name}\0{path}\0").as_bytes()].concat()
}

#[test]
fn it_says_which_runtime_would_load() {
    let name = "libhsa-runtime64.so.1";
    let section = VERSION_SECTION;
    let ours = format!(r#"__attribute__((section("{section}"))) const char version[3] = "9.9";"#);
    let setup = Setup::new("gfx1100").expect(1, &[], &["would load no HSA runtime"]);
    fs::write(setup.path("/etc/ld.so.cache"), cache(name, &format!("/cached/{name}"))).unwrap();
    setup
        .library(&format!("/cached/{name}"), "", &[])
        .expect(
            1,
            &[],
            &["another HSA runtime: /cached/libhsa-runtime64.so.1, through ld.so.cache"],
        )
        .library(&format!("/ours/{name}"), &ours, &[])
        .file(&format!("/broken/{name}"), "not a library")
        .set("LD_LIBRARY_PATH", "/broken:/ours")
        .library(&format!("/opt/rocm/lib/{name}"), "", &[])
        .library("/opt/rocm/lib/libamdhip64.so.6", "", &["-Wl,--disable-new-dtags,-rpath,$ORIGIN"])
        .expect(
            1,
            &[],
            &[
                "programs would load this runtime, version 9.9: /ours/",
                "libamdhip64.so.6) would load another HSA runtime: /opt/rocm/lib/",
            ],
        )
        .set("LD_PRELOAD", &format!("/cached/{name}"))
        .expect(1, &[], &["/cached/libhsa-runtime64.so.1, through LD_PRELOAD"]);
}

#[test]
fn opencl_drivers_bring_different_llvms() {
    let (old, new) = ("/usr/lib/libLLVM-15.so.1", "/usr/lib/libLLVM.so.19.1");
    Setup::new("gfx1100")
        .library(old, "", &[])
        .library(new, "", &[])
        .library("/usr/lib/libamd_comgr.so.2", "", &[old])
        .library("/usr/lib/libamdocl64.so", r#"const char *opens = "libamd_comgr.so.2";"#, &[])
        .library("/usr/lib/libpocl.so.2", "", &[old])
        .library("/usr/lib/libRusticlOpenCL.so.1", "", &[new])
        .file("/etc/OpenCL/vendors/amdocl64.icd", "libamdocl64.so\n")
        .file("/etc/OpenCL/vendors/pocl.icd", "/usr/lib/libpocl.so.2")
        .file("/etc/OpenCL/vendors/rusticl.icd.off", "libRusticlOpenCL.so.1\n")
        .expect(1, &[], &[])
        .file("/etc/OpenCL/vendors/rusticl.icd", "libRusticlOpenCL.so.1\n")
        .expect(1, &["llvm-clash"], &[
            "LLVM 15 for libamdocl64.so and /usr/lib/libpocl.so.2, LLVM 19 for libRusticlOpenCL",
            "export OCL_ICD_VENDORS='/etc/OpenCL/vendors/amdocl64.icd'",
        ])
        .set("OCL_ICD_VENDORS", "/etc/OpenCL/vendors/amdocl64.icd")
        .expect(1, &[], &[]);
}

#[test]
fn a_rocm_library_needs_a_newer_cxx_library() {
    let cxx_library = |setup: Setup, path, version| {
        let setup = setup.file("/versions", &format!("GLIBCXX_3.4.{version} {{ feature; }};"));
        setup.library(path, "void feature(void) {}", &["-Wl,--version-script=versions"])
    };
    let setup = cxx_library(Setup::new("gfx1100"), "/new/libstdc++.so.6", 32);
    let user = "void feature(void); void use(void) { feature(); }";
    cxx_library(setup, "/usr/lib/libstdc++.so.6", 30)
        .library("/opt/rocm/lib/librocblas.so.4", user, &["/new/libstdc++.so.6"])
        .expect(1, &["old-libstdc++"], &[
            "/usr/lib/libstdc++.so.6 lacks GLIBCXX_3.4.32, needed by /opt/rocm/lib/librocblas.so.4",
        ])
        .set("LD_LIBRARY_PATH", "/new")
        .expect(1, &[], &[]);
}

#[test]
fn a_driver_that_saves_no_waves() {
    let root = TempDir::new().unwrap();
    let report = examine(&Machine {
        driver: Arc::new(hsa_vgpu::SoftwareGpu::new(hsa_vgpu::Machine::default().no_cwsr())),
        emulated: true,
        host: HostFiles::at(root.path()),
        variables: BTreeMap::new(),
    });
    let wrong = report.findings.iter().filter(|finding| finding.level != Level::Ok);
    assert_eq!((report.usable_gpus, wrong.map(|it| it.id).collect()), (1, vec!["no-cwsr"]));
}

//! Finds why the driver lacks a GPU, or why one of its devices cannot be opened.

use std::{fmt, fs};

use kfd_sys::{DeviceFile, TOPOLOGY_ROOT};

use super::host_files::{HostFiles, PciGpu};

/// Why something does not work, and the command that fixes it.
#[derive(Clone, Debug)]
pub struct Diagnosis {
    /// Its name in `docs/guide/troubleshooting.md`.
    pub id: &'static str,
    pub problem: String,
    pub fix: String,
}

impl Diagnosis {
    pub fn new(id: &'static str, problem: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { id, problem: problem.into(), fix: fix.into() }
    }
}

impl fmt::Display for Diagnosis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}; {}", self.problem, self.fix)
    }
}

const KERNEL_LOG: &str = "`sudo dmesg | grep -E 'amdgpu|kfd'` says which";

/// Why the driver has no topology, or one with no GPU in it.
pub fn no_gpu_listed(host: &HostFiles) -> Diagnosis {
    let gpus = host.amd_gpus();
    let taken = gpus.iter().find(|gpu| gpu.driver.as_deref() == Some("amdgpu"));
    match taken.or(gpus.first()) {
        Some(gpu) => not_listed(host, gpu),
        None if host.has("/dev/dxg") => Diagnosis::new(
            "no-gpu",
            "this is WSL, where Windows drives the GPU and there is no amdgpu driver",
            "boot Linux itself",
        ),
        None => Diagnosis::new(
            "no-gpu",
            "this machine has no AMD GPU on its PCI bus",
            "if it should have, look for it with `lspci -d 1002:`, or pass it to this virtual machine",
        ),
    }
}

/// Why a GPU on the PCI bus is not in the driver's topology.
pub fn not_listed(host: &HostFiles, gpu: &PciGpu) -> Diagnosis {
    let PciGpu { address, device_id, driver } = gpu;
    let name = format!("the GPU at {address} (1002:{device_id:04x})");
    match driver.as_deref() {
        Some("amdgpu") if !host.has(TOPOLOGY_ROOT) => Diagnosis::new(
            "no-compute-driver",
            format!("amdgpu drives {name}, but {TOPOLOGY_ROOT} does not exist"),
            "boot a kernel with compute support; check with `grep CONFIG_HSA_AMD= /boot/config-*`",
        ),
        Some("amdgpu") => Diagnosis::new(
            "skipped-gpu",
            format!(
                "the driver skipped {name} for compute: its slot lacks PCIe atomics, or this \
                 kernel cannot compute on the chip"
            ),
            format!("{KERNEL_LOG}; for atomics, use a slot that is wired to the CPU"),
        ),
        Some(other) => Diagnosis::new(
            "other-driver",
            format!("{name} is driven by {other}, not amdgpu"),
            match other {
                "radeon" => "boot with `radeon.cik_support=0 amdgpu.cik_support=1`".to_owned(),
                _ => format!(
                    "unless that is meant, run `sudo driverctl set-override {address} amdgpu`"
                ),
            },
        ),
        // A driver that is built into the kernel has this folder too.
        None if host.has("/sys/module/amdgpu") => Diagnosis::new(
            "driver-failed",
            format!(
                "amdgpu has not taken {name}: its firmware is missing, or the kernel predates it"
            ),
            format!("{KERNEL_LOG}; install the newest kernel and firmware packages"),
        ),
        None => Diagnosis::new(
            "driver-not-loaded",
            format!("the amdgpu driver is not loaded for {name}"),
            match driver_ban(host) {
                Some(ban) => format!("remove {ban}, and reboot"),
                None if host.is_container() => "run `sudo modprobe amdgpu` on the host".into(),
                None => "run `sudo modprobe amdgpu`".into(),
            },
        ),
    }
}

/// What keeps the driver from loading.
fn driver_ban(host: &HostFiles) -> Option<String> {
    let bans = |word: &&str| match word.split_once('=') {
        Some((key, names)) if key.ends_with("blacklist") => {
            names.split(',').any(|it| it == "amdgpu")
        }
        _ => matches!(*word, "nomodeset" | "amdgpu.modeset=0"),
    };
    if let Some(word) = host.read("/proc/cmdline").split_whitespace().find(bans) {
        return Some(format!("{word:?} from the kernel's command line"));
    }
    let file = host.list("/etc/modprobe.d").into_iter().find(|file| {
        let bans = |line: &str| line.split_whitespace().take(2).eq(["blacklist", "amdgpu"]);
        file.extension().is_some_and(|it| it == "conf")
            && fs::read_to_string(file).is_ok_and(|text| text.lines().any(bans))
    });
    file.map(|file| format!("\"blacklist amdgpu\" from {file:?}"))
}

/// Why opening a device gave this errno, if it is one that has a known cause.
pub fn cannot_open(host: &HostFiles, file: DeviceFile, errno: i32) -> Option<Diagnosis> {
    let pass = format!("start the container with `--device {file}`");
    Some(match errno {
        libc::EACCES => no_permission(host, &file.to_string()),
        libc::EPERM => Diagnosis::new(
            "device-denied",
            format!("a device cgroup forbids this process to use {file}"),
            format!("{pass}, or ask the job scheduler for the GPU"),
        ),
        libc::ENOENT => {
            let id = if file == DeviceFile::Kfd { "no-kfd" } else { "no-render-node" };
            if host.is_container() {
                Diagnosis::new(id, format!("this container lacks {file}"), pass)
            } else {
                let fix = format!("run `sudo udevadm trigger`, or {pass}");
                Diagnosis::new(id, format!("the driver is loaded, but {file} does not exist"), fix)
            }
        }
        // The topology lists a GPU, which leaves only this cause (P7).
        libc::EINVAL if file == DeviceFile::Kfd => Diagnosis::new(
            "driver-locked",
            "the driver takes no new process while a GPU is reset, suspended or repartitioned",
            "try again, and look in `dmesg` if it lasts",
        ),
        _ => return None,
    })
}

fn no_permission(host: &HostFiles, file: &str) -> Diagnosis {
    let cause = |problem: String, fix: String| Diagnosis::new("no-permission", problem, fix);
    let Some(owner) = host.ownership(file) else {
        return cause(
            format!("this user may not open {file}"),
            format!("join the group that `ls -l {file}` shows"),
        );
    };
    let group = owner.group.clone().unwrap_or_else(|| owner.gid.to_string());
    let problem = format!("{file} belongs to the group {group}, which this process is not in");
    let user = std::env::var("USER").unwrap_or_default();
    if !owner.group_may_use {
        let fix = format!(
            "run `sudo chgrp render {file} && sudo chmod g+rw {file}`, and be in that group"
        );
        cause(format!("only its owner may use {file}"), fix)
    } else if host.is_container() {
        cause(problem, format!("start the container with `--group-add {}`", owner.gid))
    } else if !user.is_empty() && owner.members.contains(&user) {
        cause(problem, format!("you have joined it, so log in again or run `newgrp {group}`"))
    } else {
        cause(problem, format!("run `sudo usermod -aG {group} $USER`, and log in again"))
    }
}

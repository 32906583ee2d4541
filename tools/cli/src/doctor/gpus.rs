//! Checks the driver, its devices and each GPU.

use std::sync::Arc;

use hsa_core::context::{Hooks, kernel_saves_waves};
use hsa_core::driver::{Connection, DriverFile};
use hsa_core::machine::Chip;
use hsa_core::machine::topology::Node;
use hsa_core::queue::{PACKET_COUNTS, QueueOptions};
use hsa_core::report::{Diagnosis, startup};
use hsa_core::{Error, ErrorKind, Gpu, Session};
use kfd_sys::DeviceFile;

use super::{Level, Machine, Report};
use crate::survey::{State, Survey, SurveyedGpu};

pub(super) fn check(machine: &Machine, survey: &hsa_core::Result<Survey>, report: &mut Report) {
    let survey = match survey {
        Ok(survey) if !survey.gpus.is_empty() => survey,
        Err(error) if error.kind() != ErrorKind::NoDriver => {
            return report.add(Level::Error, unexplained("the driver", error));
        }
        _ => return report.add(Level::Error, startup::no_gpu_listed(&machine.host)),
    };
    match &survey.connection {
        Some(Ok(connection)) => {
            report.ok("driver", format!("the driver has KFD interface {}", connection.interface()));
        }
        // Without a readable GPU, the runtime has not tried to open it.
        Some(Err(error)) if error.kind() != ErrorKind::NoGpu => {
            report.add(Level::Error, closed_driver(machine, error));
        }
        _ => {}
    }
    if !kernel_saves_waves(&*machine.driver) {
        report.warn(
            "no-cwsr",
            "the driver was loaded with amdgpu.cwsr_enable=0, so it cannot preempt a kernel: one \
             that runs for long or traps can get the GPU reset, and debuggers do not work"
                .to_owned(),
            "remove it from the kernel's command line or /etc/modprobe.d, unless the GPU needs it",
        );
    }
    let mut session = None;
    for gpu in &survey.gpus {
        let name = describe(gpu);
        match (&gpu.state, survey.open_connection()) {
            (&State::Usable(index, _), Some(connection)) => {
                let session = session.get_or_insert_with(|| start(connection, survey));
                match try_queue(&session.gpus()[index], &name) {
                    Ok(()) => {
                        report.usable_gpus += 1;
                        report.ok("gpu", format!("{name} accepts a queue"));
                    }
                    Err(diagnosis) => report.add(Level::Error, diagnosis),
                }
            }
            (State::Unusable(error), _) => unusable(machine, survey, gpu, error, report),
            _ => report.ok("gpu-hidden", format!("ROCR_VISIBLE_DEVICES leaves out {name}")),
        }
        if let (Some(node), false) = (&gpu.node, gpu.is_apu() == Some(true)) {
            bus(survey, gpu, node, report);
        }
    }
    if !machine.emulated && survey.topology.unreadable.is_empty() {
        unlisted(machine, survey, report);
    }
}

pub(super) fn describe(gpu: &SurveyedGpu) -> String {
    let place = gpu.index().map_or(format!("node {}", gpu.node_id), |it| format!("GPU {it}"));
    let mut names: Vec<String> = gpu.name().into_iter().chain(gpu.target()).collect();
    names.dedup();
    if names.is_empty() { place } else { format!("{place} ({})", names.join(", ")) }
}

fn start(connection: &Arc<Connection>, survey: &Survey) -> Session {
    Session::start(connection.clone(), survey.config.clone(), Hooks::default())
}

fn try_queue(gpu: &Gpu, name: &str) -> Result<(), Diagnosis> {
    gpu.cu_mask(None).map_err(|error| {
        let problem = format!("HSA_CU_MASK keeps {name} from having a queue: {error}");
        Diagnosis::new("bad-variable", problem, "correct the mask, or run `unset HSA_CU_MASK`")
    })?;
    let queue = gpu.create_queue(QueueOptions::new(*PACKET_COUNTS.start()));
    queue.map(drop).map_err(|error| unexplained(name, &error))
}

fn unexplained(subject: &str, error: &Error) -> Diagnosis {
    let fix = "look for the driver's reason with `sudo dmesg | grep -E 'amdgpu|kfd'`";
    Diagnosis::new("driver-refused", format!("{subject} does not work: {error}"), fix)
}

fn closed_driver(machine: &Machine, error: &Error) -> Diagnosis {
    let known = match error.raw_os_error() {
        _ if error.kind() != ErrorKind::NoDriver => None,
        Some(errno) => startup::cannot_open(&machine.host, DeviceFile::Kfd, errno),
        None => Some(Diagnosis::new(
            "unknown-interface",
            error.to_string(),
            "update this runtime, or start an older kernel; `uname -r` shows the one that runs",
        )),
    };
    known.unwrap_or_else(|| unexplained("the driver", error))
}

/// It names every obstacle that it can see, so that fixing one does not uncover the next.
fn unusable(
    machine: &Machine,
    survey: &Survey,
    gpu: &SurveyedGpu,
    error: &Error,
    report: &mut Report,
) {
    let name = describe(gpu);
    // Containers and schedulers hide some of a machine's GPUs on purpose.
    let hidden = if survey.usable().is_empty() { Level::Error } else { Level::Warning };
    let Some(node) = &gpu.node else {
        if error.raw_os_error() != Some(libc::EPERM) {
            return report.add(Level::Error, unexplained(&name, error));
        }
        let problem = format!("a device cgroup hides {name} from this process");
        let fix =
            "start the container with `--device /dev/dri`, or ask the job scheduler for the GPU";
        return report.add(hidden, Diagnosis::new("device-denied", problem, fix));
    };
    let before = report.findings.len();
    let render = DeviceFile::Render(node.properties.drm_render_minor);
    if let Some(errno) =
        DriverFile::open_render(&machine.driver, node).err().and_then(|it| it.raw_os_error())
        && let Some(mut cause) = startup::cannot_open(&machine.host, render, errno)
    {
        cause.problem = format!("{name}: {}", cause.problem);
        report.add(if errno == libc::EACCES { Level::Error } else { hidden }, cause);
    }
    if node.chip().is_none() {
        let problem =
            format!("{name} is not supported: {}", Chip::why_absent(node.target_version()));
        let fix = match node.target_version() {
            0 => "install a newer kernel and reboot; `uname -r` shows the one that runs",
            _ => "update this runtime, or use AMD's by starting programs without `hsa run`",
        };
        report.add(Level::Error, Diagnosis::new("unsupported-gpu", problem, fix));
    }
    if report.findings.len() == before && survey.open_connection().is_some() {
        report.add(Level::Error, unexplained(&name, error));
    }
}

/// What the mainboard denies a card (Y5).
fn bus(survey: &Survey, gpu: &SurveyedGpu, node: &Node, report: &mut Report) {
    let name = describe(gpu);
    let mut to_cpus = gpu
        .links
        .iter()
        .filter(|link| survey.topology.node(link.node_to).is_some_and(Node::is_cpu));
    if to_cpus.any(|link| !link.has_64_bit_atomics()) {
        report.warn(
            "no-atomics",
            format!(
                "{name} has no PCIe atomics, so kernels cannot use atomics on host memory, which \
                 printf, assert and malloc in HIP need"
            ),
            "use a slot that is wired to the CPU; `sudo lspci -vv | grep AtomicOps` shows the bridges",
        );
    }
    if node.vram_bytes() > 0 && !node.has_large_bar() {
        report.warn(
            "small-bar",
            format!("{name} has a small BAR, so the CPU and other GPUs cannot map its memory"),
            format!(
                "turn on Above 4G Decoding and Resizable BAR in the firmware setup; \
                 `lspci -vs {}` shows the size",
                node.pci_address()
            ),
        );
    }
}

/// The AMD GPUs that the driver has left out of its topology.
fn unlisted(machine: &Machine, survey: &Survey, report: &mut Report) {
    // The function may hold a partition's number.
    let slot = |address: &str| address.rsplit_once('.').map(|(slot, _)| slot.to_owned());
    let nodes = survey.gpus.iter().filter_map(|gpu| gpu.node.as_ref());
    let listed: Vec<_> = nodes.map(|node| slot(&node.pci_address())).collect();
    for gpu in machine.host.amd_gpus().iter().filter(|gpu| !listed.contains(&slot(&gpu.address))) {
        report.add(Level::Error, startup::not_listed(&machine.host, gpu));
    }
}

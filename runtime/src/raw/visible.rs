//! Which GPUs a runtime shows, and as what. An override changes only what is reported and what
//! loads: the hardware is always driven as the chip that it is (section O).

use hsa_loader::TargetId;
use kfd_sys::kfd::SetXnackMode;
use kfd_sys::sysfs::capability;

use super::Config;
use super::explain::overrides;
use super::process::{Gpu, Process};

/// The GPUs as the user sees them.
pub struct View {
    /// Places in [`Process::gpus`], in the user's order. It may be empty.
    pub gpus: Vec<usize>,
    /// Whether the GPUs retry faulting accesses (P5).
    pub xnack: bool,
    /// What a code object must suit (L2), by place in [`Process::gpus`].
    targets: Vec<TargetId>,
}

impl View {
    /// Adds to the configuration's complaints what cannot be had.
    pub fn new(process: &Process, config: &mut Config) -> Self {
        let xnack = xnack(process, config);
        check_precision(process, config);
        let gpus = chosen(process, config);
        let targets = process.gpus.iter().map(|gpu| target(process, gpu, config).with_xnack(xnack));
        let view = Self { targets: targets.collect(), gpus, xnack };
        for gpu in view.gpus.iter().map(|&index| &process.gpus[index]) {
            let (real, reported) = (gpu.target.processor(), view.target(gpu).processor());
            config.complaints.extend(overrides::warning(gpu, real, reported));
        }
        view
    }

    pub fn target(&self, gpu: &Gpu) -> TargetId {
        self.targets[gpu.index]
    }
}

fn xnack(process: &Process, config: &mut Config) -> bool {
    if !process.has_xnack_modes() {
        if config.xnack == Some(true) {
            config.complaints.push("HSA_XNACK is ignored: it needs Linux 5.14".to_owned());
        }
        return false;
    }
    let ask = |xnack_enabled| process.kfd.ask(SetXnackMode { xnack_enabled });
    if let Some(wanted) = config.xnack {
        match ask(wanted.into()) {
            Ok(_) => return wanted,
            // People leave it set on machines whose GPUs lack the feature, where it means nothing.
            Err(_) if !process.gpus.iter().any(|gpu| gpu.target.processor().supports_xnack()) => {}
            Err(_) if !wanted && ask(-1).is_err() => {}
            Err(error) => config.complaints.push(format!("HSA_XNACK is ignored: {error}")),
        }
    }
    match ask(-1) {
        // A kernel built without SVM refuses even the question.
        Err(error) if error.raw_os_error() == Some(libc::EPERM) => false,
        Err(error) => {
            config.complaints.push(format!("HSA_XNACK is taken to be off: {error}"));
            false
        }
        Ok(answer) => answer.xnack_enabled > 0,
    }
}

/// An older driver takes the flag for padding.
fn check_precision(process: &Process, config: &mut Config) {
    const PROCESS_FLAGS: u32 = 18;
    if config.precise_matrices
        && process.interface < PROCESS_FLAGS
        && process.gpus.iter().any(|gpu| gpu.chip.family.has_precise_matrices)
    {
        let needed = format!("it needs the driver's interface 1.{PROCESS_FLAGS}");
        config.complaints.push(format!("HSA_HIGH_PRECISION_MODE is ignored: {needed}"));
    }
}

fn chosen(process: &Process, config: &mut Config) -> Vec<usize> {
    let Some(visibility) = &config.visibility else { return (0..process.gpus.len()).collect() };
    // A GPU that this runtime cannot drive keeps its number, so a list means what it does in ROCr.
    let nodes: Vec<_> = process.reachable_nodes().filter(|node| node.is_gpu()).collect();
    let uuids: Vec<_> = nodes.iter().map(|node| node.uuid()).collect();
    let (places, bad) = visibility.choose(&uuids);
    if let Some(entry) = bad {
        config.complaints.push(format!(
            "ROCR_VISIBLE_DEVICES is cut short at {entry:?}, which names no further GPU of the {}",
            nodes.len()
        ));
    }
    let gpus = places.into_iter().filter_map(|place| process.gpu_with_id(nodes[place].gpu_id));
    gpus.map(|gpu| gpu.index).collect()
}

fn target(process: &Process, gpu: &Gpu, config: &Config) -> TargetId {
    match config.override_for(process.node_number(&gpu.node)) {
        Some(processor) => TargetId::new(processor)
            .with_sramecc(gpu.node.has_capability(capability::SRAM_EDCSUPPORTED)),
        None => gpu.target,
    }
}

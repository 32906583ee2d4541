//! Which GPUs a session shows, and as what. An override changes only what is reported and what
//! loads: the hardware is always driven as the chip that it is (section O).

use std::sync::atomic::Ordering;

use hsa_loader::TargetId;
use kfd_sys::kfd::SetXnackMode;
use kfd_sys::sysfs::Capabilities;

use super::adapter::{Adapter, HIDDEN};
use super::connection::Connection;
use crate::machine::config::Config;
use crate::machine::overrides::Situation;
use crate::machine::{GpuIndex, overrides};

/// The GPUs as the user sees them.
pub struct VisibleGpus {
    /// In the user's order. It may be empty.
    pub gpus: Vec<GpuIndex>,
    /// Whether the GPUs retry faulting accesses (P5).
    pub xnack: bool,
    /// What a code object must suit (L2), for every GPU.
    targets: Vec<TargetId>,
}

impl VisibleGpus {
    /// Adds to the configuration's complaints what cannot be had.
    pub fn new(connection: &Connection, config: &mut Config) -> Self {
        let xnack = xnack(connection, config);
        check_precision(connection, config);
        let gpus = chosen(connection, config);
        for gpu in &connection.gpus {
            let number = gpus.iter().position(|&index| index == gpu.index);
            gpu.number.store(number.unwrap_or(HIDDEN), Ordering::Relaxed);
        }
        let targets =
            connection.gpus.iter().map(|gpu| target(connection, gpu, config).with_xnack(xnack));
        let visible = Self { targets: targets.collect(), gpus, xnack };
        if !config.overrides.is_empty() {
            visible.check_overrides(connection, config);
        }
        if let Some(number) = config.cu_masks.keys().find(|&&it| it >= visible.gpus.len()) {
            config.complaints.push(format!(
                "HSA_CU_MASK has no effect on GPU {number}: it counts the {} visible from 0",
                visible.gpus.len()
            ));
        }
        visible
    }

    pub fn target(&self, gpu: &Adapter) -> TargetId {
        self.targets[gpu.index]
    }

    fn check_overrides(&self, connection: &Connection, config: &mut Config) {
        for gpu in self.gpus.iter().map(|&index| &connection.gpus[index]) {
            let situation = connection.situation(gpu, config);
            config.complaints.extend(situation.warning(gpu, self.target(gpu).processor()));
        }
        let unmatched = overrides::unmatched(config, connection.reachable_nodes());
        config.complaints.extend(unmatched.into_iter().map(|(_, complaint)| complaint));
    }
}

impl Connection {
    /// What advice on overrides must know of a GPU.
    pub fn situation(&self, gpu: &Adapter, config: &Config) -> Situation {
        let number = self.node_number(&gpu.node);
        Situation::new(gpu.target.processor(), number, config, self.reachable_nodes())
    }
}

fn xnack(connection: &Connection, config: &mut Config) -> bool {
    if !connection.interface.has_xnack_modes() {
        if config.xnack == Some(true) {
            config.complaints.push("HSA_XNACK is ignored: it needs Linux 5.14".to_owned());
        }
        return false;
    }
    let ask = |xnack_enabled| connection.kfd.ask(SetXnackMode { xnack_enabled });
    if let Some(wanted) = config.xnack {
        match ask(wanted.into()) {
            Ok(_) => return wanted,
            // People leave it set on machines whose GPUs lack the feature, where it means nothing.
            Err(_)
                if !connection.gpus.iter().any(|gpu| gpu.target.processor().supports_xnack()) => {}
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
fn check_precision(connection: &Connection, config: &mut Config) {
    if config.precise_matrices
        && !connection.interface.has_process_flags()
        && connection.gpus.iter().any(|gpu| gpu.chip.family.has_precise_matrices)
    {
        let complaint = "HSA_HIGH_PRECISION_MODE is ignored: it needs the driver's interface 1.18";
        config.complaints.push(complaint.to_owned());
    }
}

fn chosen(connection: &Connection, config: &mut Config) -> Vec<GpuIndex> {
    let Some(visibility) = &config.visibility else {
        return connection.gpus.iter().map(|it| it.index).collect();
    };
    // A GPU that this runtime cannot drive keeps its number, so a list means what it does in ROCr.
    let nodes: Vec<_> = connection.reachable_nodes().filter(|node| node.is_gpu()).collect();
    let uuids: Vec<_> = nodes.iter().map(|node| node.uuid()).collect();
    let (positions, bad) = visibility.choose(&uuids);
    config.complaints.extend(bad.map(|bad| bad.complaint("ROCR_VISIBLE_DEVICES")));
    let gpus =
        positions.into_iter().filter_map(|position| connection.gpu_with_id(nodes[position].gpu_id));
    gpus.map(|gpu| gpu.index).collect()
}

fn target(connection: &Connection, gpu: &Adapter, config: &Config) -> TargetId {
    match config.override_for(connection.node_number(&gpu.node)) {
        Some(processor) => TargetId::new(processor)
            .with_sramecc(gpu.node.has_capability(Capabilities::SRAM_EDCSUPPORTED)),
        None => gpu.target,
    }
}

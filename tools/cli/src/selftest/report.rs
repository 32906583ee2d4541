//! What a self-test reports. The field names are those of `--json`.

use std::fmt;

use hsa::{Device, Runtime};
use hsa_core::machine::topology::Node;
use serde::Serialize;

#[derive(Serialize)]
pub struct Report {
    #[serde(flatten)]
    pub system: System,
    pub gpus: Vec<GpuReport>,
    pub passed: usize,
    pub failed: usize,
}

#[derive(Serialize)]
pub struct System {
    version: &'static str,
    emulated: bool,
    linux_version: String,
    architecture: &'static str,
    driver_interface: String,
    /// Only the out-of-tree driver has a version of its own.
    driver_version: Option<String>,
    unusable: Vec<Unusable>,
}

#[derive(Serialize)]
struct Unusable {
    node: u32,
    reason: String,
}

#[derive(Serialize)]
pub struct GpuReport {
    index: usize,
    node: u32,
    /// The chip that it is, whatever an override says.
    target: &'static str,
    /// What code must suit, with the features and any override.
    target_id: String,
    pci_id: String,
    pci_address: String,
    compute_units: u32,
    memory_bytes: u64,
    large_bar: bool,
    pcie_atomics: bool,
    firmware: u32,
    sdma_firmware: u32,
    pub checks: Vec<Outcome>,
    /// No check is skipped. The field is part of the promised JSON.
    skipped: [(); 0],
}

#[derive(Serialize)]
pub struct Outcome {
    pub name: &'static str,
    pub passed: bool,
    pub error: Option<String>,
}

impl System {
    pub fn describe(runtime: &Runtime, emulated: bool) -> Self {
        let read = |path| std::fs::read_to_string(path).ok().map(|text| text.trim().to_owned());
        let unusable =
            |(node, error): (u32, hsa::Error)| Unusable { node, reason: error.to_string() };
        let (major, minor) = runtime.driver_interface();
        Self {
            version: env!("CARGO_PKG_VERSION"),
            emulated,
            linux_version: read("/proc/sys/kernel/osrelease")
                .unwrap_or_else(|| "unknown".to_owned()),
            architecture: std::env::consts::ARCH,
            driver_interface: format!("{major}.{minor}"),
            driver_version: read("/sys/module/amdgpu/version").filter(|_| !emulated),
            unusable: runtime.unusable_gpus().map(unusable).collect(),
        }
    }
}

impl GpuReport {
    pub fn describe(device: &Device, node: &Node) -> Self {
        let properties = &node.properties;
        Self {
            index: device.index(),
            node: node.id,
            target: node.chip().map_or("unknown", |chip| chip.name),
            target_id: device.target_id(),
            pci_id: format!("{:04x}:{:04x}", properties.vendor_id, properties.device_id),
            pci_address: node.pci_address(),
            compute_units: device.compute_units(),
            memory_bytes: device.total_memory(),
            large_bar: node.has_large_bar(),
            pcie_atomics: matches!(device.has_host_atomics(), Ok(true)),
            firmware: properties.fw_version,
            sdma_firmware: properties.sdma_fw_version,
            checks: Vec::new(),
            skipped: [],
        }
    }
}

impl fmt::Display for System {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "hsa {}", self.version)?;
        writeln!(f, "kernel: Linux {} on {}", self.linux_version, self.architecture)?;
        let driver = match (&self.driver_version, self.emulated) {
            (_, true) => "software GPU".to_owned(),
            (Some(version), _) => format!("amdgpu {version}"),
            (None, _) => "the kernel's amdgpu".to_owned(),
        };
        write!(f, "driver: {driver}, KFD interface {}", self.driver_interface)?;
        self.unusable
            .iter()
            .try_for_each(|it| write!(f, "\nnode {} is not tested: {}", it.node, it.reason))
    }
}

impl fmt::Display for GpuReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            index,
            target,
            target_id,
            pci_id,
            pci_address,
            compute_units,
            firmware,
            sdma_firmware,
            ..
        } = self;
        let is_overridden = target_id.split(':').next() != Some(target);
        let target =
            if is_overridden { &format!("{target} shown as {target_id}") } else { target_id };
        let bar = if self.large_bar { "large" } else { "small" };
        let atomics = if self.pcie_atomics { "with" } else { "without" };
        writeln!(
            f,
            "GPU {index}: {target}, chip {pci_id} at {pci_address}, firmware {firmware}, SDMA firmware {sdma_firmware}"
        )?;
        write!(
            f,
            "  {compute_units} compute units, {} MiB, {bar} BAR, {atomics} PCIe atomics",
            self.memory_bytes >> 20
        )
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.error {
            None => write!(f, "  ok    {}", self.name),
            Some(error) => write!(f, "  FAIL  {}: {error}", self.name),
        }
    }
}

//! A GPU whose address space the connection has acquired.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use hsa_loader::TargetId;
use kfd_sys::drm::{DeviceInfo, query};
use kfd_sys::kfd::Apertures;
use kfd_sys::sysfs::Capabilities;

use super::file::DriverFile;
use super::fork::ParentOnly;
use super::libdrm;
use super::pages::page_size;
use crate::error::Result;
use crate::machine::topology::{Link, Node, host};
use crate::machine::{Chip, Counts, GpuIndex, SaveArea};
use crate::report::Failure;
use crate::sync::{Lazy, Mutex};

pub(super) const HIDDEN: usize = usize::MAX;

/// A GPU as the driver knows it: its facts, its render node and whether it is lost. What a session
/// does with it is [`crate::Gpu`].
pub struct Adapter {
    pub index: GpuIndex,
    /// Its place among the GPUs that the session shows, or [`HIDDEN`].
    pub(super) number: AtomicUsize,
    pub(super) cpu_nodes: Vec<u32>,
    pub node: Node,
    pub chip: &'static Chip,
    pub counts: Counts,
    /// The chip itself, in either xnack mode. Users' code must suit `Gpu::shown_target` instead.
    pub target: TargetId,
    pub apertures: Apertures,
    pub render: DriverFile,
    /// The users of each handle of the render node. The kernel gives a buffer one handle
    /// however often it is imported, and closing that ends all of its mappings (I3).
    pub(crate) gem_handles: Mutex<BTreeMap<u32, GemUsers>>,
    /// Present if the render node's file is shared with libdrm_amdgpu's other users.
    pub(crate) libdrm: Option<ParentOnly<libdrm::Device>>,
    /// Set by a fault or reset, which stops the process's queues on this GPU for good (E8, E9).
    pub(crate) failure: OnceLock<Failure>,
    pub(super) host_link: Lazy<Option<Link>>,
    pub(super) links: Lazy<Vec<Link>>,
    pub(super) has_pcie_peers: OnceLock<bool>,
    pub(super) device_info: Lazy<DeviceInfo>,
    pub(super) own_vram_bytes: Lazy<u64>,
}

#[derive(Default)]
pub(crate) struct GemUsers {
    pub mappings: usize,
    /// Their part in libdrm_amdgpu's count, if the handle is shared with it.
    pub in_libdrm: Option<libdrm::Buffer>,
}

impl Adapter {
    /// The id that ioctls take.
    pub(crate) fn gpu_id(&self) -> u32 {
        self.node.gpu_id
    }

    /// Fails if the GPU is lost to this process.
    #[inline]
    pub fn check(&self) -> Result<()> {
        self.render.check_owner()?;
        self.failure.get().map_or(Ok(()), |failure| Err(failure.error.clone()))
    }

    /// The kernel's own figures win where it publishes them (Q6).
    pub(crate) fn save_area(&self) -> SaveArea {
        let computed = SaveArea::compute(self.chip, self.counts, page_size() as u32);
        match (self.node.properties.cwsr_size, self.node.properties.ctl_stack_size) {
            (0, _) | (_, 0) => computed,
            (context, control_stack) => SaveArea { context, control_stack, ..computed },
        }
    }

    /// What to try if a kernel that publishes no figures refuses [`Self::save_area`] (Q8).
    pub(crate) fn mistaken_save_area(&self) -> Option<SaveArea> {
        SaveArea::mistaken(self.chip, self.counts, page_size() as u32)
            .filter(|_| self.node.properties.cwsr_size == 0)
    }

    /// The link to the nearest CPU.
    pub fn host_link(&self) -> Result<Option<&Link>> {
        let to_cpu = |link: &Link| self.cpu_nodes.contains(&link.node_to);
        let find = || Ok(self.node.direct_links(self.render.driver())?.into_iter().find(to_cpu));
        self.host_link.get_or_build(find).map(Option::as_ref)
    }

    /// Whether the CPU's stores to VRAM need no flush, and its atomics work there: not over PCIe (D7).
    pub fn has_coherent_host_link(&self) -> Result<bool> {
        Ok(self.host_link()?.is_some_and(Link::is_xgmi))
    }

    /// The link over which it reaches a peer's VRAM, if it does (Y5, M13).
    pub(crate) fn link_to(&self, peer: &Self) -> Result<Option<&Link>> {
        let mut links = self.links.get_or_build(|| self.node.links(self.render.driver()))?.iter();
        Ok(links.find(|link| link.node_to == peer.node.id && link.carries_memory_traffic()))
    }

    /// Whether it is `owner`, or has a link to it.
    pub fn reaches(&self, owner: &Self) -> Result<bool> {
        Ok(self.index == owner.index || self.link_to(owner)?.is_some())
    }

    /// Whether it also reaches `owner`'s doorbells and registers. Between two cards those go over
    /// PCIe even in a hive, whose links do not say whether that is possible (M13).
    pub(crate) fn reaches_registers(&self, owner: &Self) -> Result<bool> {
        // Partitions differ only in the function's bits.
        let device =
            |gpu: &Self| (gpu.node.properties.domain, gpu.node.properties.location_id >> 3);
        let by_pcie = || owner.node.has_large_bar() && self.kernel_has_pcie_peers();
        Ok(self.reaches(owner)? && (device(self) == device(owner) || self.chip.is_apu || by_pcie()))
    }

    /// A kernel that is built without them lacks the parameter. So does a hidden `/sys/module`,
    /// which lacks every other one too.
    fn kernel_has_pcie_peers(&self) -> bool {
        let driver = self.render.driver();
        *self.has_pcie_peers.get_or_init(|| match driver.read_parameter("pcie_p2p") {
            Ok(value) => value.trim() != "N",
            Err(_) => driver.read_parameter("cwsr_enable").is_err(),
        })
    }

    /// What the topology lacks: family, revision, clock rate and whether it is an APU (Y6).
    pub fn device_info(&self) -> Result<&DeviceInfo> {
        self.device_info.get_or_build(|| self.render.query(query::DEV_INFO))
    }

    /// How often the driver has moved a buffer of any process out of the way, if it says.
    pub(crate) fn evictions(&self) -> Option<u64> {
        self.render.query(query::NUM_EVICTIONS).ok()
    }

    /// The name under which it is sold, if that is known.
    pub fn product_name(&self) -> Option<String> {
        host::gpu_name(self.node.properties.device_id, self.device_info().ok()?.pci_rev)
    }

    /// Whether copies may use its SDMA engines (B3). AMD's runtime never does on a node that is
    /// also the CPU's.
    pub(crate) fn has_copy_engines(&self) -> bool {
        self.chip.family.sdma.usable && !self.node.is_cpu()
    }

    pub(crate) fn reports_exceptions(&self) -> bool {
        self.node.has_capability(Capabilities::TRAP_DEBUG_FIRMWARE_SUPPORTED)
    }

    /// The number by which users know it, unless `ROCR_VISIBLE_DEVICES` hides it.
    pub fn number(&self) -> Option<usize> {
        // Relaxed: it is set while a session starts, before any other thread has that session.
        Some(self.number.load(Ordering::Relaxed)).filter(|&number| number != HIDDEN)
    }
}

impl fmt::Display for Adapter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.number() {
            Some(number) => write!(f, "GPU {number} ({})", self.chip.name),
            None => write!(f, "the hidden GPU at {} ({})", self.node.pci_address(), self.chip.name),
        }
    }
}

//! What HSA reports of a node, beyond the topology's own fields. It needs no open device.

use hsa_loader::Processor;
use kfd_sys::sysfs::{CacheType, Capabilities, heap_type};

use super::coherence::Coherence;
use crate::error::Result;
use crate::machine::topology::{Bank, Cache, Node, Tree, host};

/// The version of the HSA specification, and of AMD's headers, that the C library answers with.
pub const HSA_VERSION: [u16; 2] = [1, 1];
pub const AMD_EXTENSION_VERSION: [u16; 2] = [1, 39];

/// Limits that are the same on every GPU.
pub const MOST_QUEUES: u32 = 128;
pub const WORKGROUP_SIZE: u32 = 1024;
pub const FBARRIERS: u32 = 32;

/// The most work-items that a grid may have along each axis, whatever the size of its groups.
///
/// gfx12 numbers its groups along y and z in 16 bits (A7). The figure for those is that of AMD's newer
/// runtimes, and holds too for a client that takes it as a count of groups, as HIP does.
pub fn grid_limits(processor: Processor) -> [u32; 3] {
    let across = if processor.version().0 >= 12 { u16::MAX.into() } else { u32::MAX };
    [u32::MAX, across, across]
}

/// A node's data caches, one entry for each instance.
pub struct Caches {
    /// Sizes are in ROCr's units, which programs are written for: KiB on a GPU, bytes on a CPU.
    pub all: Vec<Cache>,
}

impl Caches {
    pub fn of_cpu(node: &Node) -> Self {
        let in_bytes = |cache: Cache| Cache { size: cache.size.saturating_mul(1024), ..cache };
        Self { all: host::cpu_data_caches(node).into_iter().map(in_bytes).collect() }
    }

    pub fn of_gpu(node: &Node, tree: &(impl Tree + ?Sized)) -> Result<Self> {
        Ok(Self { all: data_caches(node, tree).collect::<Result<_>>()? })
    }

    /// Only those that [`Self::sizes`] and [`Self::line_bytes`] look at, which HIP asks as it starts.
    ///
    /// The driver lists a GPU's hundreds of first-level caches before the others, each in a file.
    pub fn outline_of_gpu(node: &Node, tree: &(impl Tree + ?Sized)) -> Result<Self> {
        // The list of a node that is also a CPU comes from the firmware, in any order.
        if node.is_cpu() {
            return Self::of_gpu(node, tree);
        }
        let mut caches = data_caches(node, tree);
        let first = caches.find(|it| !matches!(it, Ok(Cache { size: 0, level: 1, .. })));
        let later = caches.rev().take_while(|it| !matches!(it, Ok(Cache { level: 1, .. })));
        let mut all = later.chain(first).collect::<Result<Vec<_>>>()?;
        all.reverse();
        Ok(Self { all })
    }

    /// The bytes in the first cache of each level. As in ROCr, a CPU's are 1024 times too many.
    pub fn sizes(&self) -> [u32; 4] {
        let first = |level| self.all.iter().find(|cache| cache.level == level && cache.size != 0);
        [1, 2, 3, 4].map(|level| first(level).map_or(0, |cache| cache.size.saturating_mul(1024)))
    }

    pub fn line_bytes(&self) -> u32 {
        let known = self.all.iter().find(|cache| cache.level == 2 && cache.cache_line_size != 0);
        known.map_or(64, |cache| cache.cache_line_size)
    }
}

fn data_caches(
    node: &Node,
    tree: &(impl Tree + ?Sized),
) -> impl DoubleEndedIterator<Item = Result<Cache>> {
    let kind = CacheType::HSACU | CacheType::INSTRUCTION;
    let holds_data =
        move |it: &Cache| CacheType::from_bits_retain(it.r#type) & kind == CacheType::HSACU;
    node.caches(tree).filter(move |cache| cache.as_ref().map_or(true, holds_data))
}

/// A CPU's pools, in ROCr's order. Clients take the first or the last that suits them.
pub const CPU_POOLS: [Coherence; 4] =
    [Coherence::Fine, Coherence::ExtendedFine, Coherence::Uncached, Coherence::Coarse];

impl Node {
    /// A GPU's pools of VRAM, in ROCr's order. Its group segment follows them.
    pub fn vram_pools(&self, fine_grained_pcie: bool) -> &'static [Coherence] {
        use Coherence::{Coarse, ExtendedFine, Fine};
        let extended = self.chip().is_none_or(|chip| chip.family.extended_fine_vram);
        // Over PCIe a peer's atomics on VRAM are not coherent, so the user has to ask for that pool.
        match (extended, self.properties.hive_id != 0 || fine_grained_pcie) {
            (true, true) => &[Coarse, ExtendedFine, Fine],
            (true, false) => &[Coarse, ExtendedFine],
            (false, true) => &[Coarse, Fine],
            (false, false) => &[Coarse],
        }
    }

    /// Its system memory, or its VRAM.
    pub fn bank(&self, system: bool) -> Option<&Bank> {
        self.banks.iter().find(|bank| (bank.heap_type == heap_type::SYSTEM) == system)
    }

    pub fn waves_per_cu(&self) -> u32 {
        /// No SIMD holds more. The firmware's table for a Raven gives a whole unit's figure.
        const MOST_PER_SIMD: u32 = 20;
        match self.properties.max_waves_per_simd {
            waves @ ..=MOST_PER_SIMD => self.properties.simd_per_cu.saturating_mul(waves),
            waves => waves,
        }
    }

    pub fn watch_points(&self) -> u32 {
        1 << self.capabilities().field(Capabilities::WATCH_POINTS_TOTALBITS_MASK)
    }

    pub fn asic_revision(&self) -> u32 {
        self.capabilities().field(Capabilities::ASIC_REVISION_MASK)
    }

    /// Of the command processor and of the copy engines, as ROCr cuts them (Y4).
    pub fn firmware_versions(&self) -> [u32; 2] {
        [self.properties.fw_version, self.properties.sdma_fw_version].map(|version| version & 0x3ff)
    }
}

//! One GPU as it sits in its machine: a chip, and how it is connected.

use super::chip::Chip;
use super::chips;
use super::error::Problem;
use super::options::Options;
use super::version::KfdVersion;

/// The most GPUs that the kernel driver gives one process.
pub(super) const MAX_GPUS: usize = 64;

/// AMD's names for the ways to split a card, with the number of partitions. `cpx` has one for each XCC.
const PARTITION_MODES: [(&str, u32); 4] = [("spx", 1), ("dpx", 2), ("tpx", 3), ("qpx", 4)];

const FIRST_HIVE: u64 = 0x41ee_0000_0000_0000;

fn pci_location(package: usize) -> u32 {
    (3 + 3 * package as u32) << 8
}

#[derive(Clone, Copy, Debug)]
pub struct Card {
    pub chip: Chip,
    /// The `gpu_id`. Real ones are 16-bit hashes, unrelated to any index.
    pub id: u32,
    pub render_minor: u32,
    /// The partitions of one physical card share the first number, and count up in the second.
    pub package: usize,
    pub partition: u32,
    pub pci_domain: u32,
    /// The bus, device and function of its card.
    pub pci_location: u32,
    /// The xGMI hive, or 0.
    pub hive: u64,
    /// The CPU node that it is attached to.
    pub cpu_node: usize,
    /// Whether the link to that node has atomics (Y5), and whether it is xGMI (B10).
    pub has_atomics: bool,
    pub has_xgmi_host_link: bool,
    /// A bit for each GPU to which PCIe would carry its accesses.
    pub pcie_peers: u64,
    /// Whether the kernel serves requests for VRAM from GTT (M14).
    pub vram_is_gtt: bool,
    /// The VRAM that it really has, which on an APU is the firmware's carve-out.
    pub own_vram_bytes: u64,
}

impl Card {
    /// The GPU with this index, alone on a card.
    pub(super) fn new(chip: Chip, index: usize) -> Self {
        Self {
            chip,
            id: 51_887 - 613 * index as u32,
            render_minor: 128 + index as u32,
            package: index,
            partition: 0,
            pci_domain: 0,
            pci_location: pci_location(index),
            hive: 0,
            cpu_node: 0,
            has_atomics: true,
            has_xgmi_host_link: false,
            pcie_peers: u64::MAX,
            vram_is_gtt: false,
            own_vram_bytes: chip.vram_bytes,
        }
    }

    /// The GPUs of a list such as `gfx906,gfx942:cpx`.
    pub(super) fn list(text: &str) -> Result<Vec<Self>, Problem> {
        let mut parts = Vec::new();
        for (package, entry) in text.to_ascii_lowercase().split(',').map(str::trim).enumerate() {
            let (name, mode) = entry.split_once(':').map_or((entry, None), |(a, b)| (a, Some(b)));
            let chip = chips::named(name).ok_or_else(|| Problem::UnknownTarget(name.to_owned()))?;
            let split = |mode| {
                let mut modes = PARTITION_MODES.into_iter().chain([("cpx", chip.xccs)]);
                let (_, count) = modes.find(|(name, _)| *name == mode)?;
                Some((chip.partition(count)?, count))
            };
            let (chip, count) = mode
                .map_or(Some((*chip, 1)), split)
                .ok_or_else(|| Problem::BadPartitions(entry.to_owned()))?;
            parts.extend((0..count).map(|partition| (chip, package, partition)));
        }
        if parts.len() > MAX_GPUS {
            return Err(Problem::TooManyGpus { count: parts.len(), most: MAX_GPUS });
        }
        let card = |(index, (chip, package, partition))| Self {
            package,
            partition,
            pci_location: pci_location(package),
            ..Self::new(chip, index)
        };
        Ok(parts.into_iter().enumerate().map(card).collect())
    }

    /// Puts the cards that came with no topology in their hives and on their CPUs.
    pub(super) fn connect(cards: &mut [Self], options: &Options) {
        let cpus = Self::cpu_nodes(cards, options);
        for card in cards.iter_mut() {
            if card.chip.comes_in_a_hive || options.xgmi && !card.chip.is_apu {
                card.hive = FIRST_HIVE + u64::from(card.chip.version);
            }
            card.cpu_node = card.package % cpus;
            card.has_xgmi_host_link = card.chip.is_numa_node;
        }
        // The kernel shares out its limit on GTT among the nodes, and then among partitions (M14).
        for package in cards.chunk_by_mut(|one, next| one.package == next.package) {
            let share = options.gtt_bytes() / (cpus * package.len()) as u64;
            for card in package.iter_mut().filter(|card| card.chip.is_numa_node) {
                card.chip.vram_bytes = crate::host::page_floor(share);
            }
        }
    }

    /// Unless the options say otherwise, each APU that is a NUMA node brings its own CPU.
    pub(super) fn cpu_nodes(cards: &[Self], options: &Options) -> usize {
        let sockets = cards.iter().filter(|card| card.chip.is_numa_node && card.partition == 0);
        options.numa.map_or(sockets.count().max(1), |count| count as usize)
    }

    pub(super) fn apply(&mut self, options: &Options) {
        let chip = &mut self.chip;
        chip.vram_bytes = options.vram.unwrap_or(chip.vram_bytes);
        self.own_vram_bytes = if chip.is_numa_node { 0 } else { chip.vram_bytes };
        chip.firmware = options.firmware.map_or(chip.firmware, |version| version as u32);
        // An APU reaches memory without PCIe.
        chip.has_small_bar |= options.small_bar && !chip.is_apu;
        self.has_atomics &= !options.no_atomics || chip.is_apu || self.has_xgmi_host_link;
        self.vram_is_gtt = chip.is_apu
            && match options.kfd {
                _ if chip.is_numa_node => true,
                KfdVersion::V1_11 => false,
                KfdVersion::V1_17 => true,
                KfdVersion::V1_23 => chip.vram_bytes < options.gtt_bytes(),
            };
        if self.vram_is_gtt && !chip.is_numa_node {
            chip.vram_bytes = options.gtt_bytes();
        }
    }

    pub fn shares_a_hive_with(&self, other: &Self) -> bool {
        self.hive != 0 && self.hive == other.hive || self.package == other.package
    }

    /// Whether PCIe gives it the VRAM and registers of the GPU with this index (M13).
    pub fn reaches_by_pcie(&self, index: usize, owner: &Self) -> bool {
        self.pcie_peers >> index & 1 != 0 && !owner.chip.has_small_bar
    }

    /// The end of its addresses (V1). A legacy chip's page tables cover thrice the RAM, within bounds.
    pub(crate) fn address_limit(&self, options: &Options) -> u64 {
        if !self.chip.is_legacy() {
            return crate::host::ADDRESS_LIMIT;
        }
        (3 * options.ram_bytes().div_ceil(1 << 30)).clamp(64, 1024).next_power_of_two() << 30
    }
}

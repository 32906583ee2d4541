//! Reads the driver's topology tree into immutable records. It opens no device.

use std::io;
use std::path::Path;

use kfd_sys::sysfs::{Capabilities, LinkFlags, heap_type, link_type};

use super::records::{Bank, Cache, Link, Properties};
use super::tree::Tree;
use crate::error::{Error, Result};
use crate::machine::chips::Chip;
use crate::machine::counts::Counts;
use crate::machine::pci_ids;

/// The machine, as the driver describes it.
#[derive(Clone, Debug, Default)]
pub struct Topology {
    /// In the driver's order.
    pub nodes: Vec<Node>,
    /// Nodes that are listed but cannot be read, such as those that a device cgroup hides (Y1).
    pub unreadable: Vec<(u32, Error)>,
}

/// A CPU socket or a GPU.
#[derive(Clone, Debug)]
pub struct Node {
    /// The name of its folder.
    pub id: u32,
    /// The id that ioctls take; 0 for a CPU.
    pub gpu_id: u32,
    pub properties: Properties,
    pub banks: Vec<Bank>,
}

const SNAPSHOT_ATTEMPTS: usize = 8;

impl Topology {
    /// Reads nodes and memory banks. Links and caches are many, so they are read when asked for.
    pub fn read(tree: &(impl Tree + ?Sized)) -> Result<Self> {
        let generation = || tree.read(Path::new("generation_id")).ok();
        let mut before = generation();
        for _ in 0..SNAPSHOT_ATTEMPTS {
            let snapshot = Self::snapshot(tree);
            let after = generation();
            if after == before {
                return snapshot;
            }
            before = after;
        }
        Err(Error::system("cannot read the topology", io::Error::other("it keeps changing")))
    }

    fn snapshot(tree: &(impl Tree + ?Sized)) -> Result<Self> {
        let names = tree
            .list(Path::new("nodes"))
            .map_err(|cause| Error::system("cannot list the topology's nodes", cause))?;
        let mut ids: Vec<u32> =
            names.iter().filter_map(|name| name.to_str()?.parse().ok()).collect();
        ids.sort_unstable();
        let mut topology = Self::default();
        for id in ids {
            match Node::read(tree, id) {
                Ok(node) => topology.nodes.push(node),
                Err(error) if error.is_shortage() => return Err(error),
                Err(error) => topology.unreadable.push((id, error)),
            }
        }
        Ok(topology)
    }

    pub fn node(&self, id: u32) -> Option<&Node> {
        self.nodes.iter().find(|node| node.id == id)
    }
}

impl Node {
    fn read(tree: &(impl Tree + ?Sized), id: u32) -> Result<Self> {
        let properties = Properties::parse(&read_file(tree, id, "properties")?);
        let gpu_id = read_file(tree, id, "gpu_id")?.trim().parse().unwrap_or(0);
        let banks = entries(tree, id, "mem_banks", properties.mem_banks_count, Bank::parse)
            .collect::<Result<_>>()?;
        Ok(Self { id, gpu_id, properties, banks })
    }

    /// Direct links, then links to peers through a CPU (Y5).
    pub fn links(&self, tree: &(impl Tree + ?Sized)) -> Result<Vec<Link>> {
        let peers = self.properties.p2p_links_count;
        let mut links = self.direct_links(tree)?;
        for link in entries(tree, self.id, "p2p_links", peers, Link::parse) {
            links.push(link?);
        }
        Ok(links)
    }

    pub(crate) fn direct_links(&self, tree: &(impl Tree + ?Sized)) -> Result<Vec<Link>> {
        entries(tree, self.id, "io_links", self.properties.io_links_count, Link::parse).collect()
    }

    /// Each is read when the iterator reaches it.
    pub fn caches(
        &self,
        tree: &(impl Tree + ?Sized),
    ) -> impl DoubleEndedIterator<Item = Result<Cache>> {
        entries(tree, self.id, "caches", self.properties.caches_count, Cache::parse)
    }

    pub fn is_gpu(&self) -> bool {
        self.properties.simd_count > 0
    }

    pub fn is_cpu(&self) -> bool {
        self.properties.cpu_cores_count > 0
    }

    /// `gfx_target_version`, from the PCI id if the kernel is too old to give it (Y2), or else 0.
    pub fn target_version(&self) -> u32 {
        match self.properties.gfx_target_version {
            0 if self.is_gpu() => pci_ids::target_version(self.properties.device_id).unwrap_or(0),
            version => version,
        }
    }

    /// Its row of the chip table, if the runtime drives it.
    pub fn chip(&self) -> Option<&'static Chip> {
        Chip::find(self.target_version())
    }

    /// The LLVM name of the processor (Y3), if its version is known.
    pub fn processor(&self) -> Option<String> {
        let version = self.target_version();
        let (major, minor, step) = (version / 10000, version / 100 % 100, version % 100);
        (version != 0).then(|| format!("gfx{major}{minor:x}{step:x}"))
    }

    pub fn compute_units(&self) -> u32 {
        self.properties.simd_count.checked_div(self.properties.simd_per_cu).unwrap_or(0)
    }

    /// The GPU's counts, unless they are impossible. Sizes are worked out from them unchecked.
    pub fn counts(&self) -> Option<Counts> {
        let properties = &self.properties;
        let counts = Counts {
            compute_units: self.compute_units(),
            shader_engines: properties
                .array_count
                .checked_div(properties.simd_arrays_per_engine)?,
            xccs: properties.num_xcc.max(1),
            scratch_waves_per_cu: properties.max_slots_scratch_cu,
            lds_bytes: properties.lds_size_in_kb.checked_mul(1024)?,
        };
        let plausible = (counts.xccs..=counts.compute_units).contains(&counts.shader_engines)
            && counts.compute_units <= 2048
            && (1..=256).contains(&counts.scratch_waves_per_cu)
            && counts.lds_bytes <= 1 << 20;
        plausible.then_some(counts)
    }

    pub fn vram_bytes(&self) -> u64 {
        let vram = self.banks.iter().filter(|bank| bank.heap_type != heap_type::SYSTEM);
        vram.fold(0, |sum, bank| sum.saturating_add(bank.size_in_bytes))
    }

    /// Whether the CPU can reach all of VRAM (Y5).
    pub fn has_large_bar(&self) -> bool {
        self.banks.iter().any(|bank| bank.heap_type == heap_type::FB_PUBLIC)
    }

    pub(crate) fn capabilities(&self) -> Capabilities {
        Capabilities::from_bits_retain(self.properties.capability)
    }

    pub fn has_capability(&self, capability: Capabilities) -> bool {
        self.capabilities().contains(capability)
    }

    /// As `rocminfo` prints it, if the GPU has a serial number.
    pub fn uuid(&self) -> Option<String> {
        let serial = self.properties.unique_id;
        (serial != 0).then(|| format!("GPU-{serial:016x}"))
    }

    /// As `lspci -D` prints it.
    pub fn pci_address(&self) -> String {
        let (domain, location) = (self.properties.domain, self.properties.location_id);
        format!("{domain:04x}:{:02x}:{:02x}.{}", location >> 8, location >> 3 & 31, location & 7)
    }
}

impl Link {
    pub fn has_64_bit_atomics(&self) -> bool {
        !LinkFlags::from_bits_retain(self.flags).contains(LinkFlags::NO_ATOMICS_64_BIT)
    }

    pub fn carries_memory_traffic(&self) -> bool {
        !self.has_flag(LinkFlags::NO_PEER_TO_PEER_DMA)
    }

    /// The flags count only if the first of them is set.
    pub fn has_flag(&self, flag: LinkFlags) -> bool {
        LinkFlags::from_bits_retain(self.flags).contains(LinkFlags::ENABLED | flag)
    }

    pub fn is_xgmi(&self) -> bool {
        self.r#type == link_type::XGMI
    }
}

fn read_file(tree: &(impl Tree + ?Sized), node: u32, file: &str) -> Result<String> {
    let path = format!("nodes/{node}/{file}");
    tree.read(Path::new(&path))
        .map_err(|cause| Error::system(format_args!("cannot read {path}"), cause))
}

/// Reads a node's numbered records. One that leads to a hidden node is skipped (Y1).
fn entries<T>(
    tree: &(impl Tree + ?Sized),
    node: u32,
    folder: &str,
    count: u32,
    parse: fn(&str) -> T,
) -> impl DoubleEndedIterator<Item = Result<T>> {
    const MOST_ENTRIES: u32 = 4096;
    (0..count.min(MOST_ENTRIES))
        .map(move |i| read_file(tree, node, &format!("{folder}/{i}/properties")))
        .filter(|text| !text.as_ref().is_err_and(Error::is_hiding))
        .map(move |text| Ok(parse(&text?)))
}

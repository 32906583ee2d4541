//! The topology tree that the kernel publishes for a machine. Node 0 is the CPU; GPU `n` is node `n + 1`.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};

use kfd_sys::sysfs::{cache_type, capability, heap_type, link_flag, link_type};

use super::{KfdVersion, Machine, gpu_id, render_minor};
use crate::host::{self, Errno};

/// The debugger's capability bits, which arrived with `RUNTIME_ENABLE`.
const DEBUGGER_CAPABILITIES: u32 = 0x2007_8000;

/// The files of the tree. One that the process may not read has no text (Y1).
pub(crate) struct Topology {
    files: BTreeMap<PathBuf, Option<String>>,
    folders: BTreeMap<PathBuf, BTreeSet<OsString>>,
}

/// The text of a `properties` file.
macro_rules! properties {
    ($($name:ident: $value:expr),* $(,)?) => {
        [$(format!("{} {}\n", stringify!($name), $value)),*].concat()
    };
}

#[derive(Default)]
struct Node {
    id: u32,
    name: &'static str,
    /// The lines before and after the counts of the folders.
    head: String,
    tail: String,
    bank: String,
    caches: Vec<String>,
    io_links: Vec<String>,
    p2p_links: Vec<String>,
}

impl Topology {
    pub fn new(machine: &Machine) -> Self {
        let mut tree = Self { files: BTreeMap::new(), folders: BTreeMap::new() };
        tree.add_file("generation_id".into(), Some(format!("{}\n", machine.chips.len() + 1)));
        let platform = properties!(platform_oem: 0, platform_id: 0, platform_rev: 0);
        tree.add_file("system_properties".into(), Some(platform));
        tree.add_node(0, cpu_node(machine), true);
        for gpu in 0..machine.chips.len() {
            tree.add_node(gpu + 1, gpu_node(machine, gpu), machine.allows(gpu));
        }
        tree
    }

    pub fn read(&self, path: &Path) -> Result<String, Errno> {
        let path = plain(path);
        match self.files.get(&path) {
            Some(text) => text.clone().ok_or(libc::EPERM),
            None if self.folders.contains_key(&path) => Err(libc::EISDIR),
            None => Err(libc::ENOENT),
        }
    }

    pub fn list(&self, path: &Path) -> Result<Vec<OsString>, Errno> {
        let path = plain(path);
        match self.folders.get(&path) {
            // Backwards, because sysfs promises no order.
            Some(names) => Ok(names.iter().rev().cloned().collect()),
            None if self.files.contains_key(&path) => Err(libc::ENOTDIR),
            None => Err(libc::ENOENT),
        }
    }

    fn add_node(&mut self, index: usize, node: Node, readable: bool) {
        let root = PathBuf::from(format!("nodes/{index}"));
        let counts = properties! {
            mem_banks_count: 1,
            caches_count: node.caches.len(),
            io_links_count: node.io_links.len(),
            p2p_links_count: node.p2p_links.len(),
        };
        let mut files = vec![
            (root.join("gpu_id"), format!("{}\n", node.id)),
            (root.join("name"), format!("{}\n", node.name)),
            (root.join("properties"), node.head + &counts + &node.tail),
        ];
        for (name, entries) in [
            ("mem_banks", vec![node.bank]),
            ("caches", node.caches),
            ("io_links", node.io_links),
            ("p2p_links", node.p2p_links),
        ] {
            let folder = root.join(name);
            let paths = (0..).map(|entry| folder.join(format!("{entry}/properties")));
            files.extend(paths.zip(entries));
            self.add_name(&folder);
            self.folders.entry(folder).or_default();
        }
        for (path, text) in files {
            self.add_file(path, readable.then_some(text));
        }
    }

    fn add_file(&mut self, path: PathBuf, text: Option<String>) {
        self.add_name(&path);
        self.files.insert(path, text);
    }

    fn add_name(&mut self, path: &Path) {
        if let (Some(parent), Some(name)) = (path.parent(), path.file_name())
            && self.folders.entry(parent.into()).or_default().insert(name.into())
        {
            self.add_name(parent);
        }
    }
}

fn plain(path: &Path) -> PathBuf {
    path.components().filter(|part| *part != Component::CurDir).collect()
}

fn bank(heap: u32, bytes: u64, width: u32, mhz: u32) -> String {
    properties!(heap_type: heap, size_in_bytes: bytes, flags: 0, width: width, mem_clk_max: mhz)
}

fn link(machine: &Machine, from: usize, to: usize) -> String {
    let mut flags = link_flag::ENABLED;
    if to != 0 {
        flags |= link_flag::NON_COHERENT;
    }
    if machine.options.no_atomics {
        flags |= link_flag::NO_ATOMICS_32_BIT | link_flag::NO_ATOMICS_64_BIT;
    }
    let peers = from != 0 && to != 0;
    let mut text = properties! {
        type: link_type::PCIEXPRESS,
        version_major: 0,
        version_minor: 0,
        node_from: from,
        node_to: to,
        weight: if peers { 40 } else { 20 },
        min_latency: 0,
        max_latency: 0,
        min_bandwidth: 0,
        max_bandwidth: 32000,
        recommended_transfer_size: 0,
    };
    if machine.options.kfd >= KfdVersion::V1_17 {
        let engines = machine.chips[from.max(to) - 1].sdma_engines;
        let mask = if peers { 0 } else { (1 << engines) - 1 };
        text += &properties!(recommended_sdma_engine_id_mask: mask);
    }
    text + &properties!(flags: flags)
}

/// The links from a node to each GPU whose memory it can reach.
fn links_to_gpus(machine: &Machine, from: usize) -> Vec<String> {
    let reachable =
        (1..=machine.chips.len()).filter(|&to| to != from && !machine.options.small_bar);
    reachable.map(|to| link(machine, from, to)).collect()
}

fn cpu_node(machine: &Machine) -> Node {
    const ZEROS: &str = "cpu_core_id_base simd_id_base max_waves_per_simd lds_size_in_kb \
        gds_size_in_kb num_gws wave_front_size array_count simd_arrays_per_engine cu_per_simd_array \
        simd_per_cu max_slots_scratch_cu gfx_target_version vendor_id device_id location_id domain \
        drm_render_minor hive_id num_sdma_engines num_sdma_xgmi_engines num_sdma_queues_per_engine \
        num_cp_queues";
    let zeros: String = ZEROS.split(' ').map(|name| format!("{name} 0\n")).collect();
    Node {
        head: properties!(cpu_cores_count: host::processors(), simd_count: 0),
        tail: zeros + &properties!(max_engine_clk_ccompute: 4000),
        bank: bank(heap_type::SYSTEM, host::ram_bytes(), 64, 3200),
        io_links: links_to_gpus(machine, 0),
        ..Node::default()
    }
}

fn gpu_node(machine: &Machine, gpu: usize) -> Node {
    let (chip, options) = (machine.chips[gpu], &machine.options);
    let first_unit = 0x8000_1000 + 0x100 * gpu as u32;
    let mut capabilities = chip.capability;
    if options.kfd == KfdVersion::V1_11 {
        capabilities &= !DEBUGGER_CAPABILITIES;
    }
    if options.no_svm {
        capabilities &= !capability::SVMAPI_SUPPORTED;
    }
    let mut tail = properties! {
        cpu_core_id_base: 0,
        simd_id_base: first_unit,
        max_waves_per_simd: chip.waves_per_simd,
        lds_size_in_kb: 64,
        gds_size_in_kb: 0,
        num_gws: 64,
        wave_front_size: chip.wave_size,
        array_count: chip.engines * chip.arrays_per_engine,
        simd_arrays_per_engine: chip.arrays_per_engine,
        cu_per_simd_array: chip.units_per_array,
        simd_per_cu: chip.simds_per_unit,
        max_slots_scratch_cu: 32,
        gfx_target_version: chip.version,
        vendor_id: 0x1002,
        device_id: chip.device_id,
        location_id: (3 + 3 * gpu) << 8,
        domain: 0,
        drm_render_minor: render_minor(gpu),
        hive_id: 0,
        num_sdma_engines: chip.sdma_engines,
        num_sdma_xgmi_engines: 0,
        num_sdma_queues_per_engine: chip.sdma_queues_per_engine,
        num_cp_queues: chip.compute_queues,
        max_engine_clk_fcompute: chip.clock_mhz,
        local_mem_size: 0,
        fw_version: chip.firmware,
        capability: capabilities,
        sdma_fw_version: chip.sdma_firmware,
        unique_id: 0x50f7_6b00_0000_0001 + gpu as u64,
    };
    if options.kfd >= KfdVersion::V1_17 {
        let save_area = chip.save_area();
        tail += &properties! {
            cwsr_size: save_area.context,
            ctl_stack_size: save_area.control_stack,
            debug_prop: chip.debug_properties,
            num_xcc: 1,
        };
    }
    if options.kfd >= KfdVersion::V1_23 {
        tail += &properties!(capability2: 0);
    }

    let mut caches = Vec::new();
    for cache in chip.caches {
        let content = if cache.instructions { cache_type::INSTRUCTION } else { cache_type::DATA };
        let bits = cache.shared_by.next_multiple_of(32);
        let siblings: Vec<_> =
            (0..bits).map(|bit| if bit < cache.shared_by { "1" } else { "0" }).collect();
        for unit in (0..chip.compute_units).step_by(cache.shared_by as usize) {
            caches.push(properties! {
                processor_id_low: first_unit + unit,
                level: cache.level,
                size: cache.kib,
                cache_line_size: cache.line_bytes,
                cache_lines_per_tag: 0,
                association: 0,
                latency: 0,
                type: content | cache_type::HSACU,
                sibling_map: siblings.join(","),
            });
        }
    }

    let heap = if options.small_bar { heap_type::FB_PRIVATE } else { heap_type::FB_PUBLIC };
    Node {
        id: gpu_id(gpu),
        name: chip.codename,
        head: properties!(cpu_cores_count: 0, simd_count: chip.compute_units * chip.simds_per_unit),
        tail: tail + &properties!(max_engine_clk_ccompute: 4000),
        bank: bank(heap, machine.vram_bytes(gpu), chip.vram_width, chip.vram_mhz),
        caches,
        io_links: vec![link(machine, gpu + 1, 0)],
        p2p_links: links_to_gpus(machine, gpu + 1),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_match_the_folders() {
        let tree = Topology::new(&"gfx1100,gfx906,gfx1030".parse().unwrap());
        for node in 0..4 {
            let root = PathBuf::from(format!("nodes/{node}"));
            let text = tree.read(&root.join("properties")).unwrap();
            for folder in ["mem_banks", "caches", "io_links", "p2p_links"] {
                let count = tree.list(&root.join(folder)).unwrap().len();
                assert!(text.contains(&format!("\n{folder}_count {count}\n")), "{node} {folder}");
            }
        }
        // As on a real RX 7900 XTX.
        assert_eq!(tree.list("nodes/1/caches".as_ref()).unwrap().len(), 206);
    }

    #[test]
    fn errors_are_those_of_sysfs() {
        let tree = Topology::new(&Machine::default().deny_gpu(0));
        assert_eq!(tree.list(".".as_ref()).unwrap().len(), 3);
        assert_eq!(tree.read("nodes".as_ref()), Err(libc::EISDIR));
        assert_eq!(tree.read("nodes/2/gpu_id".as_ref()), Err(libc::ENOENT));
        assert_eq!(tree.read("nodes/1/gpu_id".as_ref()), Err(libc::EPERM));
        assert_eq!(tree.list("generation_id".as_ref()), Err(libc::ENOTDIR));
    }
}

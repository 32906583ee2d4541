//! The nodes of a machine that is made from the chip table: the CPUs, and then the GPUs in order.

use kfd_sys::sysfs::{CacheType, LinkFlags, heap_type, link_type};

use super::card::Card;
use super::chip::Chip;
use super::node::{Node, Properties, properties};
use super::options::Options;
use crate::host;

/// The kernel's weights: of PCIe, of one xGMI hop, and within one package.
const PCIE_WEIGHT: u32 = 20;
const XGMI_WEIGHT: u32 = 15;
const PACKAGE_WEIGHT: u32 = 13;
/// The distance between two CPUs.
const SOCKET_WEIGHT: u32 = 32;
/// What the kernel states between an MI300A's GPU and its CPU, in MB/s.
const PACKAGE_BANDWIDTH: u32 = 819_200;
/// Of one lane of an xGMI link.
const LANE_BANDWIDTH: u32 = 50_000;

fn bank(heap: u32, bytes: u64, width: u32, mhz: u32) -> Properties {
    properties!(heap_type: heap, size_in_bytes: bytes, flags: 0, width: width, mem_clk_max: mhz)
}

pub(super) fn system_bank(bytes: u64) -> Properties {
    bank(heap_type::SYSTEM, bytes, 64, 3200)
}

pub(super) fn vram_bank(chip: &Chip) -> Properties {
    bank(heap_type::FB_PUBLIC, chip.vram_bytes, chip.vram_width, chip.vram_mhz)
}

fn link(
    kind: u32,
    [from, to]: [usize; 2],
    weight: u32,
    engines: u32,
    flags: LinkFlags,
) -> Properties {
    properties! {
        type: kind,
        version_major: 0,
        version_minor: 0,
        node_from: from,
        node_to: to,
        weight: weight,
        min_latency: 0,
        max_latency: 0,
        min_bandwidth: if kind == link_type::XGMI { LANE_BANDWIDTH } else { 0 },
        max_bandwidth: if kind == link_type::XGMI { LANE_BANDWIDTH } else { 32000 },
        recommended_transfer_size: 0,
        recommended_sdma_engine_id_mask: engines,
        flags: (LinkFlags::ENABLED | flags).bits(),
    }
}

/// The links from a GPU's node to a CPU's and back.
pub(super) fn host_links(
    chip: &Chip,
    gpu: usize,
    cpu: usize,
    extra_weight: u32,
) -> [Properties; 2] {
    let (weight, engines) = (PCIE_WEIGHT + extra_weight, (1 << chip.sdma.engines) - 1);
    if chip.is_numa_node {
        return [[gpu, cpu], [cpu, gpu]].map(|ends| {
            let weight = PACKAGE_WEIGHT + extra_weight;
            let mut link = link(link_type::XGMI, ends, weight, engines, LinkFlags::empty());
            link.set("min_bandwidth", PACKAGE_BANDWIDTH);
            link.set("max_bandwidth", PACKAGE_BANDWIDTH);
            link
        });
    }
    [([gpu, cpu], LinkFlags::empty()), ([cpu, gpu], LinkFlags::NON_COHERENT)]
        .map(|(ends, flags)| link(link_type::PCIEXPRESS, ends, weight, engines, flags))
}

pub(super) fn nodes(cards: &[Card], options: &Options) -> Vec<Node> {
    let cpus = Card::cpu_nodes(cards, options);
    let mut nodes: Vec<_> = (0..cpus).map(|cpu| cpu_node(cpu, cpus, options)).collect();
    nodes.extend(cards.iter().enumerate().map(|(gpu, card)| gpu_node(gpu, card)));
    for (here, card) in (cpus..).zip(cards) {
        if card.has_xgmi_host_link {
            nodes[card.cpu_node].properties.set("hive_id", card.hive);
        }
        for cpu in 0..cpus {
            let is_own = cpu == card.cpu_node;
            let links = host_links(&card.chip, here, cpu, if is_own { 0 } else { SOCKET_WEIGHT });
            for (from, link) in [here, cpu].into_iter().zip(links) {
                let Node { io_links, p2p_links, .. } = &mut nodes[from];
                if is_own { io_links } else { p2p_links }.push(link);
            }
        }
        for (there, peer) in (cpus..).zip(cards).filter(|&(there, _)| there != here) {
            if card.shares_a_hive_with(peer) {
                nodes[here].io_links.push(hive_link(card, peer, [here, there], options));
            } else {
                let crossing = if card.cpu_node == peer.cpu_node { 0 } else { SOCKET_WEIGHT };
                let (weight, flags) = (2 * PCIE_WEIGHT + crossing, LinkFlags::NON_COHERENT);
                let link = link(link_type::PCIEXPRESS, [here, there], weight, 0, flags);
                nodes[here].p2p_links.push(link);
            }
        }
    }
    nodes
}

fn hive_link(card: &Card, peer: &Card, ends: [usize; 2], options: &Options) -> Properties {
    let sdma = &card.chip.sdma;
    let engines = match sdma.xgmi_engines {
        0 => (1 << sdma.engines) - 1,
        count => ((1 << count) - 1) << sdma.engines,
    };
    let weight = if card.package == peer.package { PACKAGE_WEIGHT } else { XGMI_WEIGHT };
    let mut link = link(link_type::XGMI, ends, weight, engines, LinkFlags::empty());
    if let Some(lanes) = options.xgmi_lanes {
        link.set("max_bandwidth", lanes * u64::from(LANE_BANDWIDTH));
    }
    link
}

/// One of `count` CPUs, which share the host's cores and memory.
pub(super) fn cpu_node(cpu: usize, count: usize, options: &Options) -> Node {
    const ZEROS: &str = "simd_id_base max_waves_per_simd lds_size_in_kb gds_size_in_kb num_gws \
        wave_front_size array_count simd_arrays_per_engine cu_per_simd_array simd_per_cu \
        max_slots_scratch_cu gfx_target_version vendor_id device_id location_id domain \
        drm_render_minor hive_id num_sdma_engines num_sdma_xgmi_engines num_sdma_queues_per_engine \
        num_cp_queues";
    let cores = (host::processors() / count as u64).max(1);
    let mut properties = properties! {
        cpu_cores_count: cores,
        simd_count: 0,
        mem_banks_count: 0,
        caches_count: 0,
        io_links_count: 0,
        p2p_links_count: 0,
        cpu_core_id_base: cores * cpu as u64,
    };
    properties.0.extend(ZEROS.split(' ').flat_map(|name| [name, " 0\n"]));
    properties.set("max_engine_clk_ccompute", 4000u32);
    let socket_link =
        |to| link(link_type::HYPERTRANSPORT, [cpu, to], SOCKET_WEIGHT, 0, LinkFlags::empty());
    Node {
        properties,
        banks: vec![system_bank(host::page_floor(options.ram_bytes() / count as u64))],
        io_links: (0..count).filter(|&to| to != cpu).map(socket_link).collect(),
        ..Node::default()
    }
}

fn gpu_node(gpu: usize, card: &Card) -> Node {
    let (chip, save_area) = (&card.chip, card.chip.save_area());
    let first_unit = 0x8000_1000 + 0x200 * gpu as u32;
    let properties = properties! {
        cpu_cores_count: 0,
        simd_count: chip.compute_units * chip.simds_per_unit,
        mem_banks_count: 0,
        caches_count: 0,
        io_links_count: 0,
        p2p_links_count: 0,
        cpu_core_id_base: 0,
        simd_id_base: first_unit,
        max_waves_per_simd: chip.waves_per_simd,
        lds_size_in_kb: chip.lds_kib,
        gds_size_in_kb: 0,
        num_gws: if chip.has_gws { 64 } else { 0 },
        wave_front_size: chip.wave_size,
        array_count: chip.engines * chip.arrays_per_engine,
        simd_arrays_per_engine: chip.arrays_per_engine,
        cu_per_simd_array: chip.units_per_array,
        simd_per_cu: chip.simds_per_unit,
        max_slots_scratch_cu: 32,
        gfx_target_version: chip.version,
        vendor_id: 0x1002,
        device_id: chip.device_id,
        location_id: card.pci_location | card.partition,
        domain: card.pci_domain,
        drm_render_minor: card.render_minor,
        hive_id: card.hive,
        num_sdma_engines: chip.sdma.engines,
        num_sdma_xgmi_engines: chip.sdma.xgmi_engines,
        num_sdma_queues_per_engine: chip.sdma.queues_per_engine,
        num_cp_queues: chip.compute_queues,
        cwsr_size: save_area.context,
        ctl_stack_size: save_area.control_stack,
        max_engine_clk_fcompute: chip.clock_mhz,
        local_mem_size: 0,
        fw_version: chip.firmware,
        capability: chip.capability,
        capability2: 0,
        debug_prop: chip.debug_properties,
        sdma_fw_version: chip.sdma.firmware,
        unique_id: match chip.is_apu && !chip.is_numa_node || chip.is_legacy() {
            true => 0,
            false => 0x50f7_6b00_0000_0001 + card.package as u64,
        },
        num_xcc: chip.xccs,
        max_engine_clk_ccompute: 4000,
    };
    Node {
        gpu: Some(gpu),
        name: chip.codename.to_owned(),
        properties,
        banks: vec![vram_bank(chip)],
        caches: caches(chip, first_unit),
        ..Node::default()
    }
}

fn caches(chip: &Chip, first_unit: u32) -> Vec<Properties> {
    let (sizes, units) = (&chip.caches, chip.compute_units);
    let line = if chip.is_rdna() { 128 } else { 64 };
    let mut list = Vec::new();
    for (level, content, kib, line, shared_by) in [
        (1, CacheType::DATA, sizes.vector, line, 1),
        (1, CacheType::INSTRUCTION, 32, 64, sizes.scalar_shared_by),
        (1, CacheType::DATA, 16, 64, sizes.scalar_shared_by),
        (1, CacheType::DATA, sizes.array, line, chip.units_per_array),
        (2, CacheType::DATA, sizes.l2, sizes.l2_line, units),
        (3, CacheType::DATA, sizes.l3, 64, units),
    ] {
        let bits = 0..shared_by.next_multiple_of(32);
        let siblings: Vec<_> = bits.map(|bit| if bit < shared_by { "1" } else { "0" }).collect();
        let siblings = siblings.join(",");
        for unit in (0..units).step_by(shared_by as usize).filter(|_| kib != 0) {
            list.push(properties! {
                processor_id_low: first_unit + unit,
                level: level,
                size: kib,
                cache_line_size: line,
                cache_lines_per_tag: 0,
                association: 0,
                latency: 0,
                type: (content | CacheType::HSACU).bits(),
                sibling_map: siblings,
            });
        }
    }
    list
}

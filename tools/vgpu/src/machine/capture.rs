//! A machine from a copy of a real one's topology.
//!
//! Its files are served as they are. What such copies often lack is supplied: the CPU, a GPU's id, render
//! node, memory and link to the CPU, and the counts of the folders.

use std::ops::RangeInclusive;
use std::path::Path;
use std::{fs, io};

use kfd_sys::sysfs::{LinkFlags, heap_type, link_type};

use super::card::{Card, MAX_GPUS};
use super::chip::Chip;
use super::node::{Node, Properties, is_vram};
use super::options::Options;
use super::{chips, layout};
use crate::capture_files;

const MOST_ENTRIES: usize = 4096;

/// The chips of kernels that have no `gfx_target_version` (Y2), where the table has a relative's PCI id.
const OLD_CHIPS: [(RangeInclusive<u64>, &str); 12] = [
    (0x67c0..=0x67ff, "gfx803"),
    (0x694c..=0x699f, "gfx803"),
    (0x7300..=0x730f, "gfx803"),
    (0x6860..=0x687f, "gfx900"),
    (0x15d8..=0x15dd, "gfx902"),
    (0x69a0..=0x69af, "gfx904"),
    (0x66a0..=0x66af, "gfx906"),
    (0x7388..=0x7390, "gfx908"),
    (0x1636..=0x164c, "gfx90c"),
    (0x7310..=0x731f, "gfx1010"),
    (0x7340..=0x734f, "gfx1012"),
    (0x73a0..=0x73bf, "gfx1030"),
];

/// The nodes and the GPUs in `folder`, which is the tree or holds it under the name `topology`.
pub(super) fn read(folder: &Path) -> Result<(Vec<Node>, Vec<Card>), String> {
    let root = capture_files::root(folder).map_err(|error| error.to_string())?.join("nodes");
    let numbers = numbered_entries(&root)?;
    let mut nodes = Vec::new();
    if numbers.first() == Some(&1) {
        nodes.push(layout::cpu_node(0, 1, &Options::default()));
    }
    let mut ids = Vec::new();
    for number in numbers {
        if number != nodes.len() {
            return Err(format!("node {} is missing", nodes.len()));
        }
        let (mut node, id) = read_node(&root.join(number.to_string()))?;
        if node.properties.get("simd_count").unwrap_or(0) != 0 {
            node.gpu = Some(ids.len());
            ids.push(id);
        }
        nodes.push(node);
    }
    if !(1..=MAX_GPUS).contains(&ids.len()) {
        return Err(format!("it has {} GPUs, and a machine has 1 to {MAX_GPUS}", ids.len()));
    }
    let first_cpu = nodes.iter().position(is_cpu).ok_or("it has no CPU node".to_owned())?;

    let count = nodes.len() as u64;
    for node in &mut nodes {
        let leads_somewhere = |link: &Properties| link.get("node_to").is_some_and(|to| to < count);
        node.io_links.retain(leads_somewhere);
        node.p2p_links.retain(leads_somewhere);
        if is_cpu(node) && node.banks.is_empty() {
            node.banks.push(layout::system_bank(Options::default().ram_bytes()));
        }
    }
    let mut cards = Vec::new();
    for number in 0..nodes.len() {
        let Some(gpu) = nodes[number].gpu else { continue };
        let chip = chip_of(&nodes[number]).map_err(|reason| format!("node {number} {reason}"))?;
        complete(&mut nodes, number, first_cpu, &chip);
        cards.push(card_of(&nodes, number, Card::new(chip, gpu), &cards));
    }
    let minors = nodes.iter().filter(|node| node.gpu.is_some());
    let minors: Vec<_> = minors.map(|node| node.properties.get("drm_render_minor")).collect();
    for (card, (id, minor)) in
        cards.iter_mut().zip(distinct(&ids, 1..=0xffff).zip(distinct(&minors, 128..=0xf_ffff)))
    {
        (card.id, card.render_minor) = (id, minor);
    }
    Ok((nodes, cards))
}

fn is_cpu(node: &Node) -> bool {
    node.properties.get("cpu_cores_count").unwrap_or(0) != 0
}

/// The numbers as given, with a free one for each that is missing, out of range or a repeat.
fn distinct(given: &[Option<u64>], range: RangeInclusive<u64>) -> impl Iterator<Item = u32> {
    let mut free = range.clone().filter(|number| !given.contains(&Some(*number)));
    given.iter().enumerate().map(move |(place, number)| {
        let kept = number.filter(|n| range.contains(n) && !given[..place].contains(number));
        kept.or_else(|| free.next()).unwrap_or_default() as u32
    })
}

/// The numbers that name the entries of a folder, in order. A missing folder has none.
fn numbered_entries(folder: &Path) -> Result<Vec<usize>, String> {
    let entries = match fs::read_dir(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries.map_err(|error| format!("{folder:?}: {error}"))?,
    };
    let number = |entry: io::Result<fs::DirEntry>| entry.ok()?.file_name().to_str()?.parse().ok();
    let mut numbers: Vec<_> = entries.filter_map(number).take(MOST_ENTRIES + 1).collect();
    if numbers.len() > MOST_ENTRIES {
        return Err(format!("{folder:?} has more than {MOST_ENTRIES} entries"));
    }
    numbers.sort_unstable();
    Ok(numbers)
}

fn read_properties(folder: &Path) -> Result<Properties, String> {
    let file = folder.join("properties");
    let text = capture_files::read_properties(&file);
    text.map(Properties).map_err(|error| format!("{file:?}: {error}"))
}

/// A node, and its `gpu_id` if that is there.
fn read_node(folder: &Path) -> Result<(Node, Option<u64>), String> {
    let optional = |name| match capture_files::read_text(&folder.join(name)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(String::new()),
        text => text.map_err(|error| format!("{:?}: {error}", folder.join(name))),
    };
    let mut node =
        Node { name: optional("name")?, properties: read_properties(folder)?, ..Node::default() };
    for (name, entries) in node.folders() {
        for number in numbered_entries(&folder.join(name))? {
            entries.push(read_properties(&folder.join(format!("{name}/{number}")))?);
        }
    }
    Ok((node, optional("gpu_id")?.trim().parse().ok()))
}

fn row_of(properties: &Properties) -> Option<&'static Chip> {
    if properties.is("device_id", chips::MI300A.device_id) {
        return Some(&chips::MI300A);
    }
    if let Some(version) = properties.get("gfx_target_version") {
        return chips::CHIPS.iter().find(|chip| u64::from(chip.version) == version);
    }
    let device = properties.get("device_id")?;
    let relative = OLD_CHIPS.iter().find(|(ids, _)| ids.contains(&device));
    let same = || chips::CHIPS.iter().find(|chip| u64::from(chip.device_id) == device);
    relative.and_then(|(_, name)| chips::named(name)).or_else(same)
}

/// The table's row for a node, with the node's own figures.
fn chip_of(node: &Node) -> Result<Chip, String> {
    let mut chip = *row_of(&node.properties).unwrap_or(&chips::FUTURE);
    let (mut simds, mut arrays, mut gws) =
        (0, chip.engines * chip.arrays_per_engine, u32::from(chip.has_gws));
    chip.xccs = 1;
    for (key, field, range) in [
        ("simd_count", &mut simds, 1..=4096),
        ("simd_per_cu", &mut chip.simds_per_unit, 1..=4),
        ("max_waves_per_simd", &mut chip.waves_per_simd, 8..=64),
        ("array_count", &mut arrays, 1..=128),
        ("simd_arrays_per_engine", &mut chip.arrays_per_engine, 1..=4),
        ("cu_per_simd_array", &mut chip.units_per_array, 1..=31),
        ("num_xcc", &mut chip.xccs, 1..=8),
        ("num_gws", &mut gws, 0..=u32::MAX),
        ("num_sdma_engines", &mut chip.sdma.engines, 0..=8),
        ("num_sdma_xgmi_engines", &mut chip.sdma.xgmi_engines, 0..=16),
        ("num_sdma_queues_per_engine", &mut chip.sdma.queues_per_engine, 0..=16),
        ("device_id", &mut chip.device_id, 0..=0xffff),
        ("fw_version", &mut chip.firmware, 0..=u32::MAX),
        ("capability", &mut chip.capability, 0..=u32::MAX),
        ("max_engine_clk_fcompute", &mut chip.clock_mhz, 0..=100_000),
    ] {
        let Some(value) = node.properties.get(key) else { continue };
        *field =
            u32::try_from(value).ok().filter(|value| range.contains(value)).ok_or_else(|| {
                format!("has {key} {value}, which is not from {} to {}", range.start(), range.end())
            })?;
    }
    (chip.compute_units, chip.engines) =
        (simds / chip.simds_per_unit, arrays / chip.arrays_per_engine);
    if chip.compute_units.min(chip.engines) < chip.xccs {
        return Err("has an XCC without a compute unit or a shader engine".to_owned());
    }
    chip.has_gws = gws != 0;
    if chip.is_numa_node {
        chip.vram_bytes = Options::default().gtt_bytes();
    }
    if let Some(bank) = node.banks.iter().find(|bank| is_vram(bank)) {
        chip.vram_bytes = bank.get("size_in_bytes").unwrap_or(chip.vram_bytes).min(1 << 46);
        chip.has_small_bar = bank.is("heap_type", heap_type::FB_PRIVATE);
    }
    Ok(chip)
}

fn link_to_cpu(nodes: &[Node], number: usize) -> Option<&Properties> {
    nodes[number].io_links.iter().find(|link| is_cpu(&nodes[target(link)]))
}

fn target(link: &Properties) -> usize {
    link.get("node_to").unwrap_or(0) as usize
}

/// Supplies a GPU's memory and its links with the CPU. A node that is a CPU too needs neither.
fn complete(nodes: &mut [Node], number: usize, first_cpu: usize, chip: &Chip) {
    if is_cpu(&nodes[number]) {
        return;
    }
    if nodes[number].banks.is_empty() {
        nodes[number].banks.push(layout::vram_bank(chip));
    }
    let linked = link_to_cpu(nodes, number).map(target);
    let cpu = linked.unwrap_or(first_cpu);
    let [up, down] = layout::host_links(chip, number, cpu, 0);
    if linked.is_none() {
        nodes[number].io_links.insert(0, up);
    }
    if nodes[cpu].links().all(|link| target(link) != number) {
        nodes[cpu].io_links.push(down);
    }
}

fn card_of(nodes: &[Node], number: usize, mut card: Card, earlier: &[Card]) -> Card {
    let node = &nodes[number];
    // Partitions differ only in the PCI function.
    let slot = |node: &Node| {
        let place = node.properties.get("location_id")? >> 3;
        Some((node.properties.get("domain"), place, node.properties.get("unique_id")))
    };
    let sibling = nodes[..number].iter().rev().find(|other| slot(other) == slot(node));
    if let Some(gpu) = sibling.filter(|_| slot(node).is_some()).and_then(|other| other.gpu) {
        (card.package, card.partition) = (earlier[gpu].package, earlier[gpu].partition + 1);
    }
    if let Some((domain, place, _)) = slot(node) {
        (card.pci_domain, card.pci_location) = (domain.unwrap_or(0) as u32, (place << 3) as u32);
    }
    card.hive = node.properties.get("hive_id").unwrap_or(0);
    let peers = node.links().filter_map(|link| nodes[target(link)].gpu);
    card.pcie_peers = peers.fold(0, |mask, gpu| mask | 1 << gpu);
    card.cpu_node = number;
    if let Some(link) = link_to_cpu(nodes, number).filter(|_| !is_cpu(node)) {
        let flags = link.get("flags").unwrap_or(0);
        card.cpu_node = target(link);
        card.has_atomics = flags & u64::from(LinkFlags::NO_ATOMICS_64_BIT.bits()) == 0;
        card.has_xgmi_host_link = link.is("type", link_type::XGMI);
    }
    card
}

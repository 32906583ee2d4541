//! What the driver's tree lacks, from the host's other files (Y6). Any of them may be unreadable.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use nix::unistd::{SysconfVar, sysconf};

use super::nodes::Node;
use super::records::{Bank, Cache, Properties};

/// Where distributions and AMD's own packages put libdrm's table of product names.
const NAME_TABLES: [&str; 2] =
    ["/opt/amdgpu/share/libdrm/amdgpu.ids", "/usr/share/libdrm/amdgpu.ids"];

/// Cards by device id and revision, for a host whose table is absent or older than the card.
const NAMES: &[(u32, u32, &str)] = &[
    (0x66a1, 0x06, "Radeon Pro VII"),
    (0x66af, 0xc1, "Radeon VII"),
    (0x73a1, 0x00, "Radeon Pro V620"),
    (0x73a3, 0x00, "Radeon Pro W6800"),
    (0x73a5, 0xc0, "Radeon RX 6950 XT"),
    (0x73af, 0xc0, "Radeon RX 6900 XT"),
    (0x73bf, 0xc0, "Radeon RX 6900 XT"),
    (0x73bf, 0xc1, "Radeon RX 6800 XT"),
    (0x73bf, 0xc3, "Radeon RX 6800"),
    (0x7448, 0x00, "Radeon Pro W7900"),
    (0x744c, 0xc8, "Radeon RX 7900 XTX"),
    (0x744c, 0xcc, "Radeon RX 7900 XT"),
    (0x744c, 0xce, "Radeon RX 7900 GRE"),
    (0x745e, 0xcc, "Radeon Pro W7800"),
    (0x7470, 0x00, "Radeon Pro W7700"),
    (0x747e, 0xc8, "Radeon RX 7800 XT"),
    (0x747e, 0xff, "Radeon RX 7700 XT"),
    (0x7480, 0x00, "Radeon Pro W7600"),
    (0x7480, 0xc0, "Radeon RX 7600 XT"),
    (0x7480, 0xcf, "Radeon RX 7600"),
    (0x7489, 0x00, "Radeon Pro W7500"),
    (0x74a0, 0x00, "Instinct MI300A"),
    (0x74a1, 0x00, "Instinct MI300X"),
    (0x74a2, 0x00, "Instinct MI308X"),
    (0x74a5, 0x00, "Instinct MI325X"),
    (0x7550, 0xc0, "Radeon RX 9070 XT"),
    (0x7550, 0xc3, "Radeon RX 9070"),
    (0x7551, 0xc0, "Radeon AI PRO R9700"),
    (0x7590, 0xc0, "Radeon RX 9060 XT"),
    (0x75a0, 0xc0, "Instinct MI350X"),
    (0x75a3, 0xc0, "Instinct MI355X"),
];

fn lines(path: &str) -> impl Iterator<Item = String> + use<> {
    File::open(path).into_iter().flat_map(|file| BufReader::new(file).lines().map_while(Result::ok))
}

/// The name under which the CPU is sold.
pub fn cpu_name() -> Option<String> {
    lines("/proc/cpuinfo").find_map(|line| {
        Some(line.strip_prefix("model name")?.split_once(':')?.1.trim().to_owned())
    })
}

/// One of the counts that every Linux host has.
pub(crate) fn count(name: SysconfVar) -> u64 {
    sysconf(name).ok().flatten().unwrap_or(1) as u64
}

/// The size of the host's memory, in bytes.
pub(crate) fn total_memory() -> u64 {
    count(SysconfVar::_PHYS_PAGES) * count(SysconfVar::PAGE_SIZE)
}

/// Whether the host lets a program that asks for huge pages wait while the kernel makes room.
pub(crate) fn compacts_for_huge_pages() -> bool {
    // One more than the answer. It is no lock, which a fork could interrupt, and orders nothing.
    static KNOWN: AtomicU8 = AtomicU8::new(0);
    if KNOWN.load(Relaxed) == 0 {
        let setting = |name| lines(&format!("/sys/kernel/mm/transparent_hugepage/{name}")).next();
        let is_allowed = |name| setting(name).is_some_and(|it| is_on_request(&it));
        KNOWN.store(1 + u8::from(is_allowed("enabled") && is_allowed("defrag")), Relaxed);
    }
    KNOWN.load(Relaxed) == 2
}

/// Such a setting lists its choices, with the present one in brackets.
fn is_on_request(setting: &str) -> bool {
    setting.contains("[always]") || setting.contains("madvise]")
}

/// Whether the process was forked, and has run no new program since.
pub(crate) fn is_forked() -> bool {
    const PF_FORKNOEXEC: u32 = 0x40;
    // The flags are the seventh field after the name, which may hold anything.
    let status = std::fs::read("/proc/self/stat").unwrap_or_default();
    let status = String::from_utf8_lossy(&status);
    let flags = status.rsplit(')').next().and_then(|it| it.split_whitespace().nth(6)?.parse().ok());
    flags.is_none_or(|flags: u32| flags & PF_FORKNOEXEC != 0)
}

/// The memory that programs can still take without swapping, in bytes.
pub fn available_memory() -> Option<u64> {
    lines("/proc/meminfo").find_map(|line| {
        let kib = line.strip_prefix("MemAvailable:")?.strip_suffix("kB")?;
        kib.trim().parse::<u64>().ok()?.checked_mul(1024)
    })
}

/// A node for the whole host, for a topology in which no CPU's can be read.
pub fn stand_in_cpu() -> Node {
    let cpu_cores_count = count(SysconfVar::_NPROCESSORS_ONLN) as u32;
    Node {
        id: 0,
        gpu_id: 0,
        properties: Properties { cpu_cores_count, ..Properties::default() },
        banks: vec![Bank { size_in_bytes: total_memory(), ..Bank::default() }],
    }
}

/// The name under which a GPU is sold.
pub fn gpu_name(device_id: u32, revision: u32) -> Option<String> {
    gpu_names(device_id, Some(revision)).next()
}

/// Every name under which a chip is sold, in one revision or in any.
pub fn gpu_names(device_id: u32, revision: Option<u32>) -> impl Iterator<Item = String> {
    let is_meant =
        move |&&(id, own, _): &&_| id == device_id && revision.is_none_or(|it| it == own);
    let known = NAMES.iter().filter(is_meant).map(|&(.., name)| format!("AMD {name}"));
    let revision = revision.map(|revision| format!("{revision:02X},")).unwrap_or_default();
    let key = format!("{device_id:04X},\t{revision}");
    let rows = NAME_TABLES.into_iter().flat_map(lines).filter(move |line| line.starts_with(&key));
    rows.filter_map(|line| Some(line.splitn(3, ",\t").nth(2)?.into())).chain(known)
}

/// The data caches of a CPU node's cores, each once. Unified caches are not among them.
pub fn cpu_data_caches(node: &Node) -> Vec<Cache> {
    let numbered = |folder: &Path, prefix: &str| {
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        let mut found: Vec<(u32, _)> = entries
            .filter_map(|entry| {
                Some((
                    entry.file_name().to_str()?.strip_prefix(prefix)?.parse().ok()?,
                    entry.path(),
                ))
            })
            .collect();
        found.sort();
        found
    };
    let mut caches = Vec::new();
    for (cpu, folder) in
        numbered(format!("/sys/devices/system/node/node{}", node.id).as_ref(), "cpu")
    {
        for (_, cache) in numbered(&folder.join("cache"), "index") {
            let read = |file| fs::read_to_string(cache.join(file)).unwrap_or_default();
            let number =
                |file| read(file).split(|c: char| !c.is_ascii_digit()).next()?.parse().ok();
            if read("type").trim() == "Data"
                && number("shared_cpu_list") == Some(cpu)
                && let (Some(level), Some(size)) = (number("level"), number("size"))
            {
                caches.push(Cache { level, size, ..Cache::default() });
            }
        }
    }
    caches
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn huge_pages_are_made_only_where_asking_for_them_may_wait() {
        assert!(is_on_request("[always] madvise never") && is_on_request("always [madvise] never"));
        assert!(is_on_request("always defer [defer+madvise] madvise never"));
        assert!(!is_on_request("always [defer] defer+madvise madvise never"));
        assert!(!is_on_request("always madvise [never]"));
    }
}

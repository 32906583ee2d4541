//! How much memory a GPU's pools can give out.
//!
//! The driver caps an APU's VRAM at the firmware's carve-out or at a share of system memory (M14).
//! Userptrs escape that cap (M10), so the pools of an APU go on with those. An MI300A's do not:
//! the driver keeps its VRAM in the GPU's own NUMA node, and a userptr's pages can lie in any.

use std::sync::atomic::Ordering;

use kfd_sys::drm::{HeapInfo, query};
use kfd_sys::kfd::AvailableMemory;
use kfd_sys::sysfs::Capabilities;

use super::adapter::Adapter;
use super::connection::Connection;
use crate::error::Result;
use crate::machine::HostCaching;
use crate::machine::topology::host;

/// What the driver always leaves to the system, from interface 1.17 at the latest.
const SYSTEM_RESERVE: u64 = 3 << 29;

impl Connection {
    /// The system memory that the driver lets all programs give to GPUs (M14).
    fn system_memory_limit(&self) -> u64 {
        let cpus = self.topology.nodes.iter().filter(|node| node.is_cpu());
        let ram = cpus.filter_map(|node| node.bank(true)).map(|bank| bank.size_in_bytes);
        system_memory_limit(ram.fold(0, u64::saturating_add), self.interface.may_keep_a_sixteenth())
    }
}

fn system_memory_limit(ram: u64, keeps_a_sixteenth: bool) -> u64 {
    let most = ram - ram / 64;
    let limit = if most < 2 * SYSTEM_RESERVE { most / 2 } else { most - SYSTEM_RESERVE };
    let limit = if keeps_a_sixteenth { limit.min(ram - ram / 16) } else { limit };
    limit - limit % (2 << 20)
}

impl Adapter {
    /// The size of its pools.
    pub fn total_memory(&self, connection: &Connection) -> u64 {
        if !self.chip.is_apu {
            return self.node.vram_bytes();
        }
        let carve_out = self.carve_out_in_use().unwrap_or(0);
        connection.system_memory_limit().saturating_add(carve_out).max(self.node.vram_bytes())
    }

    /// What its pools could still give out.
    pub(crate) fn available_memory(&self, connection: &Connection) -> Result<u64> {
        let vram = self.available_vram(connection)?;
        if !self.chip.is_apu {
            return Ok(vram);
        }
        Ok(match self.carve_out_in_use() {
            Some(_) => vram.saturating_add(available_system_memory(connection, 0)),
            None => {
                available_system_memory(connection, self.node.vram_bytes().saturating_sub(vram))
            }
        })
    }

    /// Whether system memory can stand in for VRAM that has run out. The driver would accept more
    /// than the machine has free, and the kernel would then kill a process to make room.
    pub(crate) fn can_borrow_system_memory(&self, bytes: usize) -> bool {
        self.chip.is_apu && host::available_memory().is_none_or(|free| bytes as u64 <= free)
    }

    /// Whether the driver serves its VRAM from system memory, and so never as one physical range.
    pub fn vram_is_system_memory(&self) -> bool {
        // An MI300A shares its target with cards, and differs in that it has no VRAM heap.
        let is_coherent = self.node.has_capability(Capabilities::FLAGS_COHERENTHOSTACCESS);
        (self.chip.is_apu || is_coherent) && self.carve_out_in_use().is_none()
    }

    /// Whether only a system-scope fence shows kernels and the CPU each other's stores to host memory.
    pub fn caches_host_memory(&self) -> bool {
        match self.chip.family.host_caching {
            HostCaching::Never => false,
            HostCaching::OnApus => self.vram_is_system_memory(),
            HostCaching::Always => true,
        }
    }

    fn available_vram(&self, connection: &Connection) -> Result<u64> {
        if !connection.interface.reports_available_memory() {
            let heap: HeapInfo = self.render.query(query::MEMORY)?;
            return Ok(heap.usable_heap_size.saturating_sub(heap.heap_usage));
        }
        let request = AvailableMemory { gpu_id: self.gpu_id(), ..AvailableMemory::default() };
        Ok(connection.kfd.ask(request)?.available)
    }

    /// The size of an APU's carve-out, unless the driver serves VRAM from system memory instead.
    fn carve_out_in_use(&self) -> Option<u64> {
        let ask = || self.render.query::<HeapInfo>(query::MEMORY).map(|it| it.total_heap_size);
        let heap = *self.own_vram_bytes.get_or_build(ask).ok()?;
        // A node that is also the CPU's lists no VRAM.
        (self.node.is_cpu() || self.node.vram_bytes() == heap).then_some(heap)
    }
}

/// `as_vram` is what the driver has served from it in the place of VRAM.
fn available_system_memory(connection: &Connection, as_vram: u64) -> u64 {
    let used = as_vram.saturating_add(connection.userptr_bytes.load(Ordering::Relaxed));
    let allowed = connection.system_memory_limit().saturating_sub(used);
    allowed.min(host::available_memory().unwrap_or(u64::MAX))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_limit_follows_the_kernels_rule() {
        for (ram, mib) in [(2, 1008), (16, 14592), (128, 127_488)] {
            assert_eq!(system_memory_limit(ram << 30, false) >> 20, mib);
        }
        assert_eq!(system_memory_limit(128 << 30, true) >> 30, 120);
    }
}

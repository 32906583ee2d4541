//! The attributes of regions and memory pools, and of an agent's way to a pool.

use hsa_core::machine::topology::Link;
use hsa_core::memory::{BLOCK, GRANULE};
use kfd_sys::sysfs::{LinkFlags, link_type};
use zerocopy::{Immutable, IntoBytes};

use crate::agent::Agent;
use crate::ffi::{Answer, answer};
use crate::pool::{MemoryPool, global_flags};
use crate::status::Outcome;

const SEGMENT_GLOBAL: u32 = 0;
const SEGMENT_GROUP: u32 = 3;

pub fn of_region(pool: MemoryPool<'_>, attribute: u32, value: &Answer) -> Outcome {
    let group_base = || pool.owner.gpu(pool.pools.session).map(|gpu| gpu.apertures.lds_base);
    answer!(attribute, value, {
        4 ALLOC_MAX_SIZE => pool.largest_allocation(),
        // No region is of the private segment.
        8 ALLOC_MAX_PRIVATE_WORKGROUP_SIZE => 0_u32,
        0xA000 HOST_ACCESSIBLE => pool.is_host(),
        0xA001 BASE => if pool.coherence.is_none() { group_base()? } else { 0 },
        0xA002 BUS_WIDTH => pool.bank().map_or(0, |bank| bank.width),
        0xA003 MAX_CLOCK_FREQUENCY => pool.bank().map_or(0, |bank| bank.mem_clk_max),
        _ => of_either(pool, attribute, value),
    })
}

pub fn of_pool(pool: MemoryPool<'_>, attribute: u32, value: &Answer) -> Outcome {
    let is_global = pool.coherence.is_some();
    let shares_blocks = is_global && !pool.is_host() && pool.pools.session.config().suballocate;
    answer!(attribute, value, {
        15 ACCESSIBLE_BY_ALL => pool.is_host(),
        16 ALLOC_MAX_SIZE => pool.largest_allocation(),
        17 LOCATION if is_global => u32::from(!pool.is_host()),
        18 RUNTIME_ALLOC_REC_GRANULE => if shares_blocks { BLOCK } else { granule(pool) },
        19 SIGNAL_CAPABLE => pool.can_hold_signals(),
        _ => of_either(pool, attribute, value),
    })
}

fn of_either(pool: MemoryPool<'_>, attribute: u32, value: &Answer) -> Outcome {
    answer!(attribute, value, {
        0 SEGMENT => if pool.coherence.is_some() { SEGMENT_GLOBAL } else { SEGMENT_GROUP },
        1 GLOBAL_FLAGS => pool.coherence.map_or(0, global_flags),
        2 SIZE => pool.bytes(),
        5 RUNTIME_ALLOC_ALLOWED => pool.coherence.is_some(),
        6 RUNTIME_ALLOC_GRANULE | 7 RUNTIME_ALLOC_ALIGNMENT => granule(pool),
    })
}

fn granule(pool: MemoryPool<'_>) -> usize {
    pool.coherence.map_or(0, |_| GRANULE)
}

pub fn of_access(agent: &Agent, pool: MemoryPool<'_>, attribute: u32, value: &Answer) -> Outcome {
    let (access, link) = pool.access(agent)?;
    answer!(attribute, value, {
        0 ACCESS => access as u32,
        1 NUM_LINK_HOPS => u32::from(link.is_some()),
        2 LINK_INFO => link.map(LinkInfo::new).unwrap_or_default(),
    })
}

/// `hsa_amd_memory_pool_link_info_t`.
#[derive(Default, IntoBytes, Immutable)]
#[repr(C)]
struct LinkInfo {
    latency: [u32; 2],
    bandwidth: [u32; 2],
    /// 32-bit atomics, 64-bit atomics and coherence.
    supports: [bool; 3],
    padding: u8,
    kind: u32,
    numa_distance: u32,
}

impl LinkInfo {
    fn new(link: &Link) -> Self {
        Self {
            latency: [link.min_latency, link.max_latency],
            bandwidth: [link.min_bandwidth, link.max_bandwidth],
            supports: [
                LinkFlags::NO_ATOMICS_32_BIT,
                LinkFlags::NO_ATOMICS_64_BIT,
                LinkFlags::NON_COHERENT,
            ]
            .map(|it| !link.has_flag(it)),
            padding: 0,
            kind: match link.r#type {
                link_type::QPI_1_1 => 1,
                link_type::PCIEXPRESS => 2,
                link_type::INFINIBAND => 3,
                link_type::XGMI => 4,
                _ => 0,
            },
            numa_distance: link.weight,
        }
    }
}

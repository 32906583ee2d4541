//! The attributes of agents and their caches.

use hsa_core::driver::gpu_clock;
use hsa_core::machine::{FBARRIERS, HSA_VERSION, MOST_QUEUES, WORKGROUP_SIZE, grid_limits};
use hsa_core::queue::PACKET_COUNTS;
use hsa_core::{Gpu, Session, time};
use kfd_sys::drm::IdsFlags;
use kfd_sys::kfd::mmio;
use kfd_sys::sysfs::Capabilities;

use super::images;
use super::isa;
use super::system::{EXTENSIONS, mask};
use super::{MACHINE_MODEL_LARGE, PROFILE_BASE, PROFILE_FULL, ROUND_TO_NEAREST};
use crate::agent::{Agent, Agents};
use crate::ffi::{Answer, answer, padded, terminated};
use crate::handle::Handle;
use crate::status::Outcome;

/// The work-groups of one dispatch along each axis. These are ROCr's figures, which every chip meets.
const MOST_GROUPS: [u64; 3] = [i32::MAX as u64, u16::MAX as u64, u16::MAX as u64];

pub fn get(
    session: &Session,
    agents: &Agents,
    agent: &Agent,
    attribute: u32,
    value: &Answer,
) -> Outcome {
    let (node, properties) = (&agent.node, &agent.node.properties);
    let on_gpu = |limit: u32| if agent.is_cpu() { 0 } else { limit };
    answer!(attribute, value, {
        2 FEATURE => on_gpu(kfd_sys::amd::QueueFeatures::KERNEL_DISPATCH.bits()),
        3 MACHINE_MODEL => MACHINE_MODEL_LARGE,
        5 DEFAULT_FLOAT_ROUNDING_MODE => ROUND_TO_NEAREST,
        6 WAVEFRONT_SIZE => on_gpu(properties.wave_front_size),
        7 WORKGROUP_MAX_DIM => [on_gpu(WORKGROUP_SIZE) as u16; 3],
        8 WORKGROUP_MAX_SIZE => on_gpu(WORKGROUP_SIZE),
        9 GRID_MAX_DIM => agent.gpu(session).map_or([0; 3], |gpu| grid_limits(gpu.target.processor())),
        10 GRID_MAX_SIZE => on_gpu(u32::MAX),
        11 FBARRIER_MAX_SIZE => on_gpu(FBARRIERS),
        12 QUEUES_MAX => on_gpu(MOST_QUEUES),
        13 QUEUE_MIN_SIZE => on_gpu(*PACKET_COUNTS.start()),
        14 QUEUE_MAX_SIZE => on_gpu(*PACKET_COUNTS.end()),
        15 QUEUE_TYPE => kfd_sys::amd::queue_type::MULTI,
        16 NODE | 0xA004 DRIVER_NODE_ID => session.connection().node_number(node),
        17 DEVICE => on_gpu(1),
        18 CACHE_SIZE => agent.cache_outline(session)?.sizes(),
        19 ISA => agent.target().map_or(Handle::NULL, isa::handle),
        21 VERSION_MAJOR => HSA_VERSION[0],
        22 VERSION_MINOR => HSA_VERSION[1],
        23 BASE_PROFILE_DEFAULT_FLOAT_ROUNDING_MODES => ROUND_TO_NEAREST,
        24 FAST_F16_OPERATION => !agent.is_cpu(),
        0xA000 CHIP_ID => properties.device_id,
        0xA005 MAX_ADDRESS_WATCH_POINTS => node.watch_points(),
        0xA006 BDFID => properties.location_id,
        0xA009 PRODUCT_NAME => padded::<64>(agent.product_name(session)),
        0xA00A MAX_WAVES_PER_CU => node.waves_per_cu(),
        0xA00B NUM_SIMDS_PER_CU => properties.simd_per_cu,
        0xA00D NUM_SHADER_ARRAYS_PER_SE => properties.simd_arrays_per_engine,
        0xA00F DOMAIN => properties.domain,
        0xA012 ASIC_REVISION => node.asic_revision(),
        0xA108 UCODE_VERSION => node.firmware_versions()[0],
        0xA109 SDMA_UCODE_VERSION => node.firmware_versions()[1],
        0xA10A NUM_SDMA_ENG => properties.num_sdma_engines,
        0xA10B NUM_SDMA_XGMI_ENG => properties.num_sdma_xgmi_engines,
        0xA110 IOMMU_SUPPORT => 0,
        0xA112 DRIVER_UID => on_gpu(node.gpu_id),
        0xA115 AQL_EXTENSIONS => [0_u8; 8],
        0xA123 MAX_DATA_PREFETCH_REGIONS => 0_u32,
        0xA124 HOST_ALLOC_DMABUF_SUPPORTED => session.connection().interface().has_virtual_memory(),
        _ => match agent.gpu(session) {
            _ if images::ATTRIBUTES.contains(&attribute) => images::get(session, agent, attribute, value),
            Ok(gpu) => of_gpu(session, agents, agent, gpu, attribute, value),
            Err(_) => of_cpu(session, agent, attribute, value),
        },
    })
}

fn of_cpu(session: &Session, agent: &Agent, attribute: u32, value: &Answer) -> Outcome {
    let properties = &agent.node.properties;
    answer!(attribute, value, {
        0 NAME => padded::<64>(agent.name(session)),
        1 VENDOR_NAME => padded::<64>("CPU"),
        4 PROFILE => PROFILE_FULL,
        20 EXTENSIONS => [0_u8; 128],
        0xA001 CACHELINE_SIZE => 64_u32,
        0xA002 COMPUTE_UNIT_COUNT => properties.cpu_cores_count,
        0xA003 MAX_CLOCK_FREQUENCY => properties.max_engine_clk_ccompute,
        0xA00C NUM_SHADER_ENGINES | 0xA107 ASIC_FAMILY_ID | 0xA111 NUM_XCC => 0_u32,
        0xA00E HDP_FLUSH => [0_u64; 2],
        0xA011 UUID => *b"CPU-XX\0",
        0xA013 SVM_DIRECT_HOST_ACCESS => true,
        0xA016 TIMESTAMP_FREQUENCY => time::FREQUENCY,
        0xA113 NEAREST_CPU => Handle::NULL,
        0xA114 MEMORY_PROPERTIES => [0_u8; 8],
        0xA116 SCRATCH_LIMIT_MAX | 0xA117 SCRATCH_LIMIT_CURRENT => 0_u64,
        0xA118 CLOCK_COUNTERS => [0_u64; 4],
    })
}

fn of_gpu(
    session: &Session,
    agents: &Agents,
    agent: &Agent,
    gpu: &Gpu,
    attribute: u32,
    value: &Answer,
) -> Outcome {
    let properties = &gpu.node.properties;
    let vram = || gpu.node.bank(false).cloned().unwrap_or_default();
    // The scratch descriptor's size field has 32 bits (S5).
    let most_scratch = gpu.counts.most_scratch();
    answer!(attribute, value, {
        0 NAME => padded::<63>(agent.name(session)),
        1 VENDOR_NAME => padded::<63>("AMD"),
        4 PROFILE => PROFILE_BASE,
        // As in ROCr, a chip without images has their bit too. HIP has no pitch alignment otherwise.
        20 EXTENSIONS => mask(&EXTENSIONS),
        0xA001 CACHELINE_SIZE => agent.cache_outline(session)?.line_bytes(),
        0xA002 COMPUTE_UNIT_COUNT => gpu.counts.compute_units,
        0xA003 MAX_CLOCK_FREQUENCY => properties.max_engine_clk_fcompute,
        0xA007 MEMORY_WIDTH => vram().width,
        0xA008 MEMORY_MAX_FREQUENCY => vram().mem_clk_max,
        0xA00C NUM_SHADER_ENGINES => gpu.counts.shader_engines,
        0xA00E HDP_FLUSH => gpu.hdp_registers().map_or([0; 2], |page| {
            [mmio::HDP_MEM_FLUSH_CNTL, mmio::HDP_REG_FLUSH_CNTL].map(|offset| page + offset as u64)
        }),
        0xA010 COOPERATIVE_QUEUES => properties.num_gws != 0,
        0xA011 UUID => *terminated(gpu.node.uuid().as_deref().unwrap_or("GPU-XX")),
        0xA013 SVM_DIRECT_HOST_ACCESS => gpu.node.has_capability(Capabilities::FLAGS_COHERENTHOSTACCESS),
        0xA014 COOPERATIVE_COMPUTE_UNIT_COUNT => gpu.counts.compute_units,
        0xA015 MEMORY_AVAIL => gpu.available_bytes()?,
        0xA016 TIMESTAMP_FREQUENCY => gpu_clock::gpu_frequency(gpu)?,
        0xA107 ASIC_FAMILY_ID => gpu.device_info()?.family,
        0xA111 NUM_XCC => gpu.counts.xccs,
        0xA113 NEAREST_CPU => nearest_cpu(session, agents, agent)?.handle,
        // The header's value for the flag is 1, and clients use that as the bit's number.
        0xA114 MEMORY_PROPERTIES => u64::from(gpu.device_info()?.ids_flags.contains(IdsFlags::FUSION)) << 1,
        0xA116 SCRATCH_LIMIT_MAX => most_scratch,
        0xA117 SCRATCH_LIMIT_CURRENT => session.scratch_limit(gpu).min(most_scratch),
        0xA118 CLOCK_COUNTERS => gpu_clock::sample(session.connection(), gpu).map(|it| {
            [it.gpu_clock_counter, it.cpu_clock_counter, it.system_clock_counter, it.system_clock_freq]
        })?,
        0xA119 PM4_EMULATION => false,
        // Only Windows has the first, and only AMD's own library for it gives the second.
        0xA11A LUID => 0_u64,
        0xA11C CUID => [0_u8; 16],
        0xA11B HAS_EXPERT_SCHED_MODE => gpu.target.processor().version().0 >= 12,
        // No supported chip has clusters, so each work-group counts as one.
        0xA11E KERNEL_CLUSTER_MAX_DIM | 0xA122 KERNEL_WG_MAX_DIM => MOST_GROUPS,
        0xA11D KERNEL_WG_MAX_SIZE | 0xA11F KERNEL_CLUSTER_MAX_SIZE => MOST_GROUPS.iter().product::<u64>(),
        0xA120 CLUSTER_MAX_DIM => [1_u64; 3],
        0xA121 CLUSTER_MAX_SIZE => 1_u64,
        0xA125 REQUEST_PERSISTING_L2_CACHE_SIZE | 0xA126 MAX_PERSISTING_L2_CACHE_SIZE => 0_usize,
        0xA127 PCIE_STORES_NEED_FLUSH => !gpu.has_coherent_host_link()?,
        0xA128 HOST_ATOMICS_SUPPORTED => gpu.has_coherent_host_link()?,
    })
}

/// `place` is that of one of the agent's caches.
pub fn of_cache(
    session: &Session,
    agent: &Agent,
    place: usize,
    attribute: u32,
    value: &Answer,
) -> Outcome {
    let (cache, name) = (&agent.caches(session)?.all[place], agent.cache_name(session, place)?);
    answer!(attribute, value, {
        0 NAME_LENGTH => name.count_bytes() as u32,
        1 NAME => name.as_ptr() as u64,
        2 LEVEL => cache.level as u8,
        3 SIZE => cache.size,
    })
}

fn nearest_cpu<'a>(session: &Session, agents: &'a Agents, agent: &Agent) -> Outcome<&'a Agent> {
    let mut nearest = (u32::MAX, agents.first_cpu());
    for cpu in agents.cpus() {
        if let Some(link) = agent.link_to(cpu, session.connection())?
            && link.weight < nearest.0
        {
            nearest = (link.weight, cpu);
        }
    }
    Ok(nearest.1)
}

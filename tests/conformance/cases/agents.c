// Agents and their caches.
#include "suite.h"

#define CORE(name, kind, size) ATTRIBUTE(HSA_AGENT_INFO_, name, kind, size)
#define AMD(name, kind, size) ATTRIBUTE(HSA_AMD_AGENT_INFO_, name, kind, size)
#define IMAGE(name, size) ATTRIBUTE(HSA_EXT_AGENT_INFO_, name, NUMBER, size)

static const struct attribute core[] = {
    CORE(NAME, TEXT, 64),
    CORE(VENDOR_NAME, TEXT, 64),
    CORE(FEATURE, NUMBER, 4),
    CORE(MACHINE_MODEL, NUMBER, 4),
    CORE(PROFILE, NUMBER, 4),
    CORE(DEFAULT_FLOAT_ROUNDING_MODE, NUMBER, 4),
    CORE(BASE_PROFILE_DEFAULT_FLOAT_ROUNDING_MODES, NUMBER, 4),
    CORE(FAST_F16_OPERATION, NUMBER, 1),
    CORE(WAVEFRONT_SIZE, NUMBER, 4),
    CORE(WORKGROUP_MAX_DIM, NUMBER, 6),
    CORE(WORKGROUP_MAX_SIZE, NUMBER, 4),
    CORE(GRID_MAX_DIM, NUMBER, 12),
    CORE(GRID_MAX_SIZE, NUMBER, 4),
    CORE(FBARRIER_MAX_SIZE, NUMBER, 4),
    CORE(QUEUES_MAX, NUMBER, 4),
    CORE(QUEUE_MIN_SIZE, NUMBER, 4),
    CORE(QUEUE_MAX_SIZE, NUMBER, 4),
    CORE(QUEUE_TYPE, NUMBER, 4),
    CORE(NODE, NUMBER, 4),
    CORE(DEVICE, NUMBER, 4),
    CORE(CACHE_SIZE, NUMBER, 16),
    CORE(ISA, VARYING, 8),
    CORE(EXTENSIONS, NUMBER, 128),
    CORE(VERSION_MAJOR, NUMBER, 2),
    CORE(VERSION_MINOR, NUMBER, 2),
};

static const struct attribute amd[] = {
    AMD(CHIP_ID, NUMBER, 4),
    AMD(CACHELINE_SIZE, NUMBER, 4),
    AMD(COMPUTE_UNIT_COUNT, NUMBER, 4),
    AMD(MAX_CLOCK_FREQUENCY, NUMBER, 4),
    AMD(DRIVER_NODE_ID, NUMBER, 4),
    AMD(MAX_ADDRESS_WATCH_POINTS, NUMBER, 4),
    AMD(BDFID, NUMBER, 4),
    AMD(MEMORY_WIDTH, NUMBER, 4),
    AMD(MEMORY_MAX_FREQUENCY, NUMBER, 4),
    // It comes from libdrm's table, and AMD's runtime is installed with a libdrm of its own.
    AMD(PRODUCT_NAME, VARYING, 64),
    AMD(MAX_WAVES_PER_CU, NUMBER, 4),
    AMD(NUM_SIMDS_PER_CU, NUMBER, 4),
    AMD(NUM_SHADER_ENGINES, NUMBER, 4),
    AMD(NUM_SHADER_ARRAYS_PER_SE, NUMBER, 4),
    AMD(HDP_FLUSH, VARYING, 16),
    AMD(DOMAIN, NUMBER, 4),
    AMD(COOPERATIVE_QUEUES, NUMBER, 1),
    AMD(UUID, TEXT, 21),
    AMD(ASIC_REVISION, NUMBER, 4),
    AMD(SVM_DIRECT_HOST_ACCESS, NUMBER, 1),
    AMD(COOPERATIVE_COMPUTE_UNIT_COUNT, NUMBER, 4),
    AMD(MEMORY_AVAIL, VARYING, 8),
    AMD(TIMESTAMP_FREQUENCY, NUMBER, 8),
    AMD(ASIC_FAMILY_ID, NUMBER, 4),
    AMD(UCODE_VERSION, NUMBER, 4),
    AMD(SDMA_UCODE_VERSION, NUMBER, 4),
    AMD(NUM_SDMA_ENG, NUMBER, 4),
    AMD(NUM_SDMA_XGMI_ENG, NUMBER, 4),
    AMD(IOMMU_SUPPORT, NUMBER, 4),
    AMD(NUM_XCC, NUMBER, 4),
    AMD(DRIVER_UID, NUMBER, 4),
    AMD(NEAREST_CPU, AGENT, 8),
    AMD(MEMORY_PROPERTIES, NUMBER, 8),
    AMD(AQL_EXTENSIONS, NUMBER, 8),
    AMD(SCRATCH_LIMIT_MAX, NUMBER, 8),
    AMD(SCRATCH_LIMIT_CURRENT, NUMBER, 8),
    AMD(CLOCK_COUNTERS, VARYING, 32),
};

// The header says size_t, but clients pass uint32_t.
static const struct attribute images[] = {
    IMAGE(IMAGE_1D_MAX_ELEMENTS, 4),
    IMAGE(IMAGE_1DA_MAX_ELEMENTS, 4),
    IMAGE(IMAGE_1DB_MAX_ELEMENTS, 4),
    IMAGE(IMAGE_2D_MAX_ELEMENTS, 8),
    IMAGE(IMAGE_2DA_MAX_ELEMENTS, 8),
    IMAGE(IMAGE_2DDEPTH_MAX_ELEMENTS, 8),
    IMAGE(IMAGE_2DADEPTH_MAX_ELEMENTS, 8),
    IMAGE(IMAGE_3D_MAX_ELEMENTS, 12),
    IMAGE(IMAGE_ARRAY_MAX_LAYERS, 4),
    IMAGE(MAX_IMAGE_RD_HANDLES, 4),
    IMAGE(MAX_IMAGE_RORW_HANDLES, 4),
    IMAGE(MAX_SAMPLER_HANDLERS, 4),
};

static const struct attribute pitch[] = {IMAGE(IMAGE_LINEAR_ROW_PITCH_ALIGNMENT, 8)};

QUERY(hsa_agent_get_info, hsa_agent_t)

CASE(attributes) {
    EACH_AGENT(each) {
        scope("%s", each->label);
        SHOW_ATTRIBUTES(hsa_agent_get_info, each->handle.handle, core, true);
        SHOW_ATTRIBUTES(hsa_agent_get_info, each->handle.handle, amd, each != cpus);
        SHOW_ATTRIBUTES(hsa_agent_get_info, each->handle.handle, images, true);
        SHOW_ATTRIBUTES(hsa_agent_get_info, each->handle.handle, pitch, false);
    }
}

CASE(iteration) {
    struct handles agents = {0};
    OK(hsa_iterate_agents(COLLECT(hsa_agent_t), &agents));
    for (size_t i = 0; i < agents.count; i++)
        SHOW_TEXT(agent_label((hsa_agent_t){agents.all[i]}));
    RETURNS(HSA_STATUS_INFO_BREAK, hsa_iterate_agents(STOP(hsa_agent_t), NULL));
    FAILS(INVALID_ARGUMENT, hsa_iterate_agents(NULL, NULL));
}

CASE(bad_queries) {
    char value[64];
    FAILS(INVALID_AGENT, hsa_agent_get_info(NONE(hsa_agent_t), HSA_AGENT_INFO_NAME, value));
    FAILS(INVALID_AGENT, hsa_agent_get_info(BOGUS(hsa_agent_t), HSA_AGENT_INFO_NAME, value));
    FAILS(INVALID_ARGUMENT, hsa_agent_get_info(gpu, 0x7777, value));
    FAILS(INVALID_ARGUMENT, hsa_agent_get_info(cpu, 0x7777, value));
    FAILS(INVALID_ARGUMENT, hsa_agent_get_info(gpu, HSA_AGENT_INFO_NAME, NULL));
}

CASE(exception_policies) {
    uint16_t mask = 0x7777;
    OK(hsa_agent_get_exception_policies(gpu, HSA_PROFILE_BASE, &mask));
    SHOW(mask);
    OK(hsa_agent_get_exception_policies(gpu, HSA_PROFILE_FULL, &mask));
    SHOW(mask);
    OBSERVE(hsa_agent_get_exception_policies(cpu, HSA_PROFILE_FULL, &mask));
    FAILS(INVALID_ARGUMENT, hsa_agent_get_exception_policies(gpu, 7, &mask));
    FAILS(INVALID_ARGUMENT, hsa_agent_get_exception_policies(gpu, HSA_PROFILE_BASE, NULL));
    FAILS(INVALID_AGENT, hsa_agent_get_exception_policies(NONE(hsa_agent_t), 0, &mask));
}

CASE(coherency) {
    hsa_amd_coherency_type_t type = 9;
    OK(hsa_amd_coherency_get_type(gpu, &type));
    SHOW(type);
    OK(hsa_amd_coherency_set_type(gpu, HSA_AMD_COHERENCY_TYPE_COHERENT));
    OK(hsa_amd_coherency_get_type(gpu, &type));
    EQUAL(type, HSA_AMD_COHERENCY_TYPE_COHERENT);
    OK(hsa_amd_coherency_set_type(gpu, HSA_AMD_COHERENCY_TYPE_NONCOHERENT));
    OK(hsa_amd_coherency_get_type(gpu, &type));
    EQUAL(type, HSA_AMD_COHERENCY_TYPE_NONCOHERENT);
    FAILS(INVALID_ARGUMENT, hsa_amd_coherency_get_type(gpu, NULL));
    FAILS(INVALID_ARGUMENT, hsa_amd_coherency_set_type(gpu, 7));
    FAILS(INVALID_AGENT, hsa_amd_coherency_get_type(cpu, &type));
    FAILS(INVALID_AGENT, hsa_amd_coherency_set_type(cpu, HSA_AMD_COHERENCY_TYPE_COHERENT));
    FAILS(INVALID_AGENT, hsa_amd_coherency_get_type(NONE(hsa_agent_t), &type));
}

QUERY(hsa_cache_get_info, hsa_cache_t)

static void show_cache(hsa_cache_t cache) {
    const struct attribute attributes[] = {
        ATTRIBUTE(HSA_CACHE_INFO_, NAME_LENGTH, NUMBER, 4),
        // The header describes an array, but AMD's runtime has always written a pointer.
        ATTRIBUTE(HSA_CACHE_INFO_, NAME, VARYING, 8),
        ATTRIBUTE(HSA_CACHE_INFO_, LEVEL, NUMBER, 1),
        ATTRIBUTE(HSA_CACHE_INFO_, SIZE, NUMBER, 4),
    };
    SHOW_ATTRIBUTES(hsa_cache_get_info, cache.handle, attributes, true);
    const char *name;
    MUST(hsa_cache_get_info(cache, HSA_CACHE_INFO_NAME, &name));
    SHOW_TEXT(name);
}

CASE(caches) {
    struct handles caches;
    uint32_t value;
    EACH_AGENT(each) {
        scope("%s", each->label);
        caches.count = 0;
        OK(hsa_agent_iterate_caches(each->handle, COLLECT(hsa_cache_t), &caches));
        SHOW(caches.count);
        for (size_t i = 0; i < caches.count; i++) {
            scope("%s cache %zu", each->label, i);
            show_cache((hsa_cache_t){caches.all[i]});
        }
    }
    scope("bad");
    REQUIRE(caches.count > 0);
    hsa_cache_t cache = {caches.all[0]};
    RETURNS(HSA_STATUS_INFO_BREAK, hsa_agent_iterate_caches(gpu, STOP(hsa_cache_t), NULL));
    FAILS(INVALID_ARGUMENT, hsa_agent_iterate_caches(gpu, NULL, NULL));
    FAILS(INVALID_AGENT, hsa_agent_iterate_caches(NONE(hsa_agent_t), STOP(hsa_cache_t), NULL));
    FAILS(INVALID_ARGUMENT, hsa_cache_get_info(cache, 77, &value));
    FAILS(INVALID_ARGUMENT, hsa_cache_get_info(cache, HSA_CACHE_INFO_SIZE, NULL));
    FAILS(INVALID_CACHE, hsa_cache_get_info(NONE(hsa_cache_t), HSA_CACHE_INFO_SIZE, &value));
}

// Memory pools, and who may use their memory.
#include "suite.h"

#define POOL(name, size) ATTRIBUTE(HSA_AMD_MEMORY_POOL_INFO_, name, NUMBER, size)
#define LINK(name, size) ATTRIBUTE(HSA_AMD_AGENT_MEMORY_POOL_INFO_, name, NUMBER, size)

static const struct attribute attributes[] = {
    POOL(SEGMENT, 4),
    POOL(GLOBAL_FLAGS, 4),
    POOL(SIZE, 8),
    POOL(RUNTIME_ALLOC_ALLOWED, 1),
    POOL(RUNTIME_ALLOC_GRANULE, 8),
    POOL(RUNTIME_ALLOC_ALIGNMENT, 8),
    POOL(ACCESSIBLE_BY_ALL, 1),
    POOL(ALLOC_MAX_SIZE, 8),
    POOL(RUNTIME_ALLOC_REC_GRANULE, 8),
};
static const struct attribute location[] = {POOL(LOCATION, 4)};

QUERY(hsa_amd_memory_pool_get_info, pool_t)

static hsa_agent_t asking_agent;

static hsa_status_t query_link(uint64_t pool, int attribute, void *value) {
    return hsa_amd_agent_memory_pool_get_info(asking_agent, (pool_t){pool}, attribute, value);
}

CASE(attributes) {
    EACH_AGENT(owner) EACH_POOL(pool, owner) {
        scope("%s", pool->label);
        SHOW(pool - owner->pools);
        SHOW_ATTRIBUTES(hsa_amd_memory_pool_get_info, pool->handle.handle, attributes, true);
        SHOW_ATTRIBUTES(hsa_amd_memory_pool_get_info, pool->handle.handle, location,
                        pool->can_allocate);
    }
}

CASE(links) {
    const struct attribute access[] = {LINK(ACCESS, 4), LINK(NUM_LINK_HOPS, 4)};
    const struct attribute link[] = {LINK(LINK_INFO, sizeof(hsa_amd_memory_pool_link_info_t))};
    EACH_AGENT(owner) EACH_POOL(pool, owner) EACH_AGENT(user) {
        scope("%s from %s", pool->label, user->label);
        asking_agent = user->handle;
        SHOW_ATTRIBUTES(link, pool->handle.handle, access, true);
        SHOW_ATTRIBUTES(link, pool->handle.handle, link, false);
    }
}

CASE(allocation) {
    const size_t sizes[] = {1, 4097, 3 << 20};
    const uint32_t flags[] = {HSA_AMD_MEMORY_POOL_PCIE_FLAG, HSA_AMD_MEMORY_POOL_CONTIGUOUS_FLAG,
                              HSA_AMD_MEMORY_POOL_EXECUTABLE_FLAG,
                              HSA_AMD_MEMORY_POOL_UNCACHED_FLAG, 1u << 30};
    void *memory;
    EACH_AGENT(owner) EACH_POOL(pool, owner) {
        scope("%s", pool->label);
        if (!pool->can_allocate) {
            FAILS(INVALID_ALLOCATION, hsa_amd_memory_pool_allocate(pool->handle, 8, 0, &memory));
            continue;
        }
        FAILS(INVALID_ALLOCATION, hsa_amd_memory_pool_allocate(pool->handle, 1L << 50, 0, &memory));
        for (size_t i = 0; i < COUNT(sizes); i++) {
            scope("%s, %zu bytes", pool->label, sizes[i]);
            if (OK(hsa_amd_memory_pool_allocate(pool->handle, sizes[i], 0, &memory))) {
                EQUAL((uint64_t)memory % 4096, 0);
                OK(hsa_amd_memory_pool_free(memory));
            }
        }
        for (size_t i = 0; i < COUNT(flags); i++) {
            scope("%s, flag %#x", pool->label, flags[i]);
            if (OBSERVE(hsa_amd_memory_pool_allocate(pool->handle, 4096, flags[i], &memory)))
                MUST(hsa_amd_memory_pool_free(memory));
        }
    }
}

CASE(access) {
    hsa_queue_t *queues[COUNT(gpus)];
    EACH_GPU(each) queues[each - gpus] = new_queue(each->handle);
    EACH_AGENT(owner) EACH_POOL(pool, owner) EACH_AGENT(user) {
        if (!pool->can_allocate)
            continue;
        scope("%s from %s", pool->label, user->label);
        uint32_t *memory = allocate(pool->handle, 4096);
        hsa_amd_memory_pool_access_t access = pool_access(user->handle, pool->handle);
        if (access == HSA_AMD_MEMORY_POOL_ACCESS_NEVER_ALLOWED) {
            OBSERVE(hsa_amd_agents_allow_access(1, &user->handle, NULL, memory));
            continue;
        }
        if (access == HSA_AMD_MEMORY_POOL_ACCESS_DISALLOWED_BY_DEFAULT)
            OK(hsa_amd_agents_allow_access(1, &user->handle, NULL, memory));
        if (user == cpus) {
            fill_pattern(memory, 4096, 1);
            CHECK(has_pattern(memory, 4096, 1));
        } else {
            CHECK(adds(queues[user - gpus], user, memory, memory + 64));
        }
        OK(hsa_amd_memory_pool_free(memory));
    }
}

CASE(migration) {
    bool possible = true;
    void *memory = allocate(cpus->coarse, 4096);
    OBSERVE(hsa_amd_memory_pool_can_migrate(cpus->coarse, gpus->coarse, &possible));
    SHOW(possible);
    OBSERVE(hsa_amd_memory_migrate(memory, gpus->coarse, 0));
    FAILS(INVALID_ARGUMENT, hsa_amd_memory_pool_can_migrate(cpus->coarse, gpus->coarse, NULL));
    FAILS(INVALID_MEMORY_POOL,
          hsa_amd_memory_pool_can_migrate(NONE(pool_t), gpus->coarse, &possible));
    FAILS(INVALID_MEMORY_POOL, hsa_amd_memory_migrate(memory, NONE(pool_t), 0));
    FAILS(INVALID_ARGUMENT, hsa_amd_memory_migrate(memory, gpus->coarse, 1));
    FAILS(INVALID_ARGUMENT, hsa_amd_memory_migrate(NULL, gpus->coarse, 0));
}

CASE(bad_arguments) {
    pool_t pool = gpus->coarse, none = {0};
    hsa_agent_t nobody = {0};
    uint64_t value;
    uint32_t flags = 1;
    void *memory;
    RETURNS(HSA_STATUS_INFO_BREAK, hsa_amd_agent_iterate_memory_pools(gpu, STOP(pool_t), NULL));
    FAILS(INVALID_ARGUMENT, hsa_amd_agent_iterate_memory_pools(gpu, NULL, NULL));
    FAILS(INVALID_AGENT, hsa_amd_agent_iterate_memory_pools(nobody, STOP(pool_t), NULL));
    FAILS(INVALID_MEMORY_POOL, hsa_amd_memory_pool_get_info(none, 0, &value));
    FAILS(INVALID_ARGUMENT, hsa_amd_memory_pool_get_info(pool, 77, &value));
    FAILS(INVALID_ARGUMENT, hsa_amd_memory_pool_get_info(pool, 0, NULL));
    FAILS(INVALID_AGENT, hsa_amd_agent_memory_pool_get_info(nobody, pool, 0, &value));
    FAILS(INVALID_MEMORY_POOL, hsa_amd_agent_memory_pool_get_info(gpu, none, 0, &value));
    FAILS(INVALID_ARGUMENT, hsa_amd_agent_memory_pool_get_info(gpu, pool, 77, &value));
    FAILS(INVALID_ARGUMENT, hsa_amd_agent_memory_pool_get_info(gpu, pool, 0, NULL));
    FAILS(INVALID_MEMORY_POOL, hsa_amd_memory_pool_allocate(none, 8, 0, &memory));
    FAILS(INVALID_ARGUMENT, hsa_amd_memory_pool_allocate(pool, 0, 0, &memory));
    FAILS(INVALID_ARGUMENT, hsa_amd_memory_pool_allocate(pool, 8, 0, NULL));

    memory = allocate(cpus->fine, 8192);
    FAILS(INVALID_ARGUMENT, hsa_amd_agents_allow_access(0, &gpu, NULL, memory));
    FAILS(INVALID_ARGUMENT, hsa_amd_agents_allow_access(1, NULL, NULL, memory));
    FAILS(INVALID_ARGUMENT, hsa_amd_agents_allow_access(1, &gpu, &flags, memory));
    FAILS(INVALID_ARGUMENT, hsa_amd_agents_allow_access(1, &gpu, NULL, NULL));
    FAILS(INVALID_AGENT, hsa_amd_agents_allow_access(1, &nobody, NULL, memory));
    REFUSED(hsa_amd_agents_allow_access(1, &gpu, NULL, &value));
    OBSERVE(hsa_amd_agents_allow_access(1, &gpu, NULL, (char *)memory + 4096));
    OK(hsa_amd_memory_pool_free(NULL));
    REFUSED(hsa_amd_memory_pool_free((char *)memory + 4096));
    OK(hsa_amd_memory_pool_free(memory));
    REFUSED(hsa_amd_memory_pool_free(memory));
}

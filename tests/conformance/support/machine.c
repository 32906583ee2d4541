#include "suite.h"

#include <pthread.h>

enum { PATIENCE_MS = 10000, MOMENT_MS = 30 };

struct agent cpus[16], gpus[16];
size_t cpu_count, gpu_count;
hsa_agent_t cpu, gpu;
const char *installed_targets;
_Alignas(4096) char zeroed_memory[4096];

hsa_status_t collect_handle(hsa_agent_t any_handle, void *data) {
    struct handles *handles = data;
    if (handles->count == COUNT(handles->all))
        return HSA_STATUS_ERROR_OUT_OF_RESOURCES;
    handles->all[handles->count++] = any_handle.handle;
    return HSA_STATUS_SUCCESS;
}

hsa_status_t stop_iteration(hsa_agent_t any_handle, void *unused) { return HSA_STATUS_INFO_BREAK; }

void label_memory(char label[48], const char *owner, uint32_t segment, uint32_t flags) {
    const char *segments[] = {"global", "readonly", "private", "group"};
    const char *kind = segment != HSA_AMD_SEGMENT_GLOBAL             ? segments[segment % 4]
                       : flags & HSA_REGION_GLOBAL_FLAG_KERNARG        ? "kernarg"
                       : flags & HSA_REGION_GLOBAL_FLAG_FINE_GRAINED   ? "fine"
                       : flags & HSA_REGION_GLOBAL_FLAG_COARSE_GRAINED ? "coarse"
                                                                       : "extended";
    snprintf(label, 48, "%s %s", owner, kind);
}

static hsa_status_t add_pool(pool_t handle, void *data) {
    struct agent *owner = data;
    REQUIRE(owner->pool_count < COUNT(owner->pools));
    struct pool *pool = &owner->pools[owner->pool_count++];
    uint32_t segment, flags = 0;
    MUST(hsa_amd_memory_pool_get_info(handle, HSA_AMD_MEMORY_POOL_INFO_SEGMENT, &segment));
    MUST(hsa_amd_memory_pool_get_info(handle, HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS, &flags));
    MUST(hsa_amd_memory_pool_get_info(handle, HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_ALLOWED,
                                      &pool->can_allocate));
    pool->handle = handle;
    label_memory(pool->label, owner->label, segment, flags);
    if (strstr(pool->label, "kernarg"))
        owner->kernarg = handle;
    if (strstr(pool->label, "fine"))
        owner->fine = handle;
    if (strstr(pool->label, "coarse"))
        owner->coarse = handle;
    return HSA_STATUS_SUCCESS;
}

static hsa_status_t add_agent(hsa_agent_t handle, void *unused) {
    uint32_t type = agent_number(handle, HSA_AGENT_INFO_DEVICE);
    bool is_gpu = type == HSA_DEVICE_TYPE_GPU;
    size_t *count = is_gpu ? &gpu_count : &cpu_count;
    if ((!is_gpu && type != HSA_DEVICE_TYPE_CPU) || *count == COUNT(gpus))
        return HSA_STATUS_SUCCESS;
    struct agent *agent = (is_gpu ? gpus : cpus) + *count;
    *agent = (struct agent){.handle = handle};
    snprintf(agent->label, sizeof agent->label, "%s%zu", is_gpu ? "gpu" : "cpu", (*count)++);
    MUST(hsa_agent_get_info(handle, HSA_AGENT_INFO_NAME, agent->target));
    return hsa_amd_agent_iterate_memory_pools(handle, add_pool, agent);
}

void start_runtime(void) {
    MUST(hsa_init());
    cpu_count = gpu_count = 0;
    MUST(hsa_iterate_agents(add_agent, NULL));
    cpu = cpus[0].handle;
    gpu = gpus[0].handle;
}

struct agent *next_agent(struct agent *agent) {
    struct agent *next = agent == cpus ? gpus : agent + 1;
    return next < gpus + gpu_count ? next : NULL;
}

const char *agent_label(hsa_agent_t agent) {
    EACH_AGENT(each) if (each->handle.handle == agent.handle) return each->label;
    return agent.handle ? "another agent" : "no agent";
}

uint32_t agent_number(hsa_agent_t agent, int attribute) {
    uint64_t value = 0;
    MUST(hsa_agent_get_info(agent, attribute, &value));
    return value;
}

hsa_amd_memory_pool_access_t pool_access(hsa_agent_t agent, pool_t pool) {
    hsa_amd_memory_pool_access_t access;
    MUST(hsa_amd_agent_memory_pool_get_info(agent, pool, HSA_AMD_AGENT_MEMORY_POOL_INFO_ACCESS,
                                            &access));
    return access;
}

void *allocate(pool_t pool, size_t size) {
    void *memory;
    MUST(hsa_amd_memory_pool_allocate(pool, size, 0, &memory));
    return memory;
}

void *allocate_for_gpus(pool_t pool, size_t size) {
    void *memory = allocate(pool, size);
    hsa_agent_t agents[COUNT(gpus)];
    EACH_GPU(each) agents[each - gpus] = each->handle;
    MUST(hsa_amd_agents_allow_access(gpu_count, agents, NULL, memory));
    return memory;
}

void *allocate_shared(size_t size) { return memset(allocate_for_gpus(cpus->fine, size), 0, size); }

static unsigned char pattern_byte(size_t index, unsigned seed) {
    return (uint32_t)(index + seed * 7919) * 2654435761u >> 24;
}

void fill_pattern(void *memory, size_t size, unsigned seed) {
    for (size_t i = 0; i < size; i++)
        ((unsigned char *)memory)[i] = pattern_byte(i, seed);
}

bool has_pattern(const void *memory, size_t size, unsigned seed) {
    for (size_t i = 0; i < size; i++)
        if (((const unsigned char *)memory)[i] != pattern_byte(i, seed))
            return false;
    return true;
}

hsa_signal_t new_signal(hsa_signal_value_t value) {
    hsa_signal_t signal;
    MUST(hsa_signal_create(value, 0, NULL, &signal));
    return signal;
}

uint64_t timestamp(void) {
    uint64_t now;
    MUST(hsa_system_get_info(HSA_SYSTEM_INFO_TIMESTAMP, &now));
    return now;
}

uint64_t milliseconds(uint64_t count) {
    uint64_t frequency;
    MUST(hsa_system_get_info(HSA_SYSTEM_INFO_TIMESTAMP_FREQUENCY, &frequency));
    return frequency / 1000 * count;
}

bool reaches(hsa_signal_t signal, hsa_signal_value_t value) {
    // One long wait, so that a lost wake-up fails instead of hiding behind a retry.
    uint64_t patience = milliseconds(PATIENCE_MS), start = timestamp();
    while (hsa_signal_wait_scacquire(signal, HSA_SIGNAL_CONDITION_EQ, value, patience,
                                     HSA_WAIT_STATE_BLOCKED) != value &&
           timestamp() - start < patience)
        continue;
    return timestamp() - start < patience;
}

bool counts_to(atomic_int *counter, int value) {
    for (int waited = 0; waited < PATIENCE_MS && *counter < value; waited++)
        usleep(1000);
    return *counter == value;
}

bool stays_at(hsa_signal_t signal, hsa_signal_value_t value) {
    usleep(MOMENT_MS * 1000);
    return hsa_signal_load_scacquire(signal) == value;
}

struct store {
    hsa_signal_t signal;
    hsa_signal_value_t value;
};

static pthread_t storing_thread;

static void *sleep_and_store(void *data) {
    struct store *store = data;
    usleep(MOMENT_MS * 1000);
    hsa_signal_store_screlease(store->signal, store->value);
    return NULL;
}

void join_storing_thread(void) {
    if (storing_thread)
        pthread_join(storing_thread, NULL);
    storing_thread = 0;
}

void store_later(hsa_signal_t signal, hsa_signal_value_t value) {
    static struct store store;
    join_storing_thread();
    store = (struct store){signal, value};
    REQUIRE(!pthread_create(&storing_thread, NULL, sleep_and_store, &store));
}

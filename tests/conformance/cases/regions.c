// Core HSA's regions and memory calls.
#include "suite.h"

#define CORE(name, size) ATTRIBUTE(HSA_REGION_INFO_, name, NUMBER, size)
#define AMD(name, kind, size) ATTRIBUTE(HSA_AMD_REGION_INFO_, name, kind, size)

static const struct attribute attributes[] = {
    CORE(SEGMENT, 4),
    CORE(GLOBAL_FLAGS, 4),
    CORE(SIZE, 8),
    CORE(ALLOC_MAX_SIZE, 8),
    CORE(RUNTIME_ALLOC_ALLOWED, 1),
    CORE(RUNTIME_ALLOC_GRANULE, 8),
    CORE(RUNTIME_ALLOC_ALIGNMENT, 8),
    AMD(HOST_ACCESSIBLE, NUMBER, 1),
    AMD(BASE, VARYING, 8),
    AMD(BUS_WIDTH, NUMBER, 4),
    AMD(MAX_CLOCK_FREQUENCY, NUMBER, 4),
};
static const struct attribute private_only[] = {CORE(ALLOC_MAX_PRIVATE_WORKGROUP_SIZE, 4)};

QUERY(hsa_region_get_info, hsa_region_t)

static uint64_t region_number(hsa_region_t region, int attribute) {
    uint64_t value = 0;
    MUST(hsa_region_get_info(region, attribute, &value));
    return value;
}

static void each_region(void (*visit)(hsa_region_t, const struct agent *)) {
    EACH_AGENT(each) {
        struct handles regions = {0};
        MUST(hsa_agent_iterate_regions(each->handle, COLLECT(hsa_region_t), &regions));
        char order[512] = "";
        for (size_t i = 0; i < regions.count && i < 16; i++) {
            hsa_region_t region = {regions.all[i]};
            bool is_host = region_number(region, HSA_AMD_REGION_INFO_HOST_ACCESSIBLE);
            char label[48];
            label_memory(label, is_host ? "host" : "own",
                         region_number(region, HSA_REGION_INFO_SEGMENT),
                         region_number(region, HSA_REGION_INFO_GLOBAL_FLAGS));
            strcat(strcat(order, i ? ", " : ""), label);
            scope("%s, %s", each->label, label);
            visit(region, each);
        }
        // Clients take the first or the last region that suits them.
        scope("%s", each->label);
        SHOW_TEXT(order);
    }
}

static void show_region(hsa_region_t region, const struct agent *agent) {
    SHOW_ATTRIBUTES(hsa_region_get_info, region.handle, attributes, true);
    SHOW_ATTRIBUTES(hsa_region_get_info, region.handle, private_only, false);
}

CASE(attributes) { each_region(show_region); }

static void use_region(hsa_region_t region, const struct agent *agent) {
    uint32_t *memory;
    if (!region_number(region, HSA_REGION_INFO_RUNTIME_ALLOC_ALLOWED)) {
        FAILS(INVALID_ALLOCATION, hsa_memory_allocate(region, 4096, (void **)&memory));
        return;
    }
    size_t too_much = region_number(region, HSA_REGION_INFO_ALLOC_MAX_SIZE) + 4096;
    FAILS(INVALID_ALLOCATION, hsa_memory_allocate(region, too_much, (void **)&memory));
    if (!OK(hsa_memory_allocate(region, 1000, (void **)&memory)))
        return;
    EQUAL((uint64_t)memory % region_number(region, HSA_REGION_INFO_RUNTIME_ALLOC_ALIGNMENT), 0);
    OK(hsa_memory_assign_agent(memory, agent->handle, HSA_ACCESS_PERMISSION_RW));
    // Unlike a pool's, a region's memory needs no further leave to be used by the agent.
    if (agent != cpus) {
        hsa_queue_t *queue = new_queue(agent->handle);
        CHECK(adds(queue, agent, memory, memory + 64));
        MUST(hsa_queue_destroy(queue));
    }
    OK(hsa_memory_free(memory));
}

CASE(allocation) { each_region(use_region); }

CASE(bad_arguments) {
    struct handles regions = {0};
    hsa_region_t none = {0};
    hsa_agent_t nobody = {0};
    void *memory;
    uint64_t value;
    MUST(hsa_agent_iterate_regions(cpu, COLLECT(hsa_region_t), &regions));
    hsa_region_t region = {regions.all[0]};
    RETURNS(HSA_STATUS_INFO_BREAK, hsa_agent_iterate_regions(gpu, STOP(hsa_region_t), NULL));
    FAILS(INVALID_ARGUMENT, hsa_agent_iterate_regions(gpu, NULL, NULL));
    FAILS(INVALID_AGENT, hsa_agent_iterate_regions(nobody, STOP(hsa_region_t), NULL));
    FAILS(INVALID_REGION, hsa_region_get_info(none, HSA_REGION_INFO_SIZE, &value));
    FAILS(INVALID_ARGUMENT, hsa_region_get_info(region, 77, &value));
    FAILS(INVALID_ARGUMENT, hsa_region_get_info(region, HSA_REGION_INFO_SIZE, NULL));
    FAILS(INVALID_REGION, hsa_memory_allocate(none, 8, &memory));
    FAILS(INVALID_ARGUMENT, hsa_memory_allocate(region, 0, &memory));
    FAILS(INVALID_ARGUMENT, hsa_memory_allocate(region, 8, NULL));
    FAILS(INVALID_ALLOCATION, hsa_memory_allocate(region, SIZE_MAX, &memory));

    MUST(hsa_memory_allocate(region, 8, &memory));
    FAILS(INVALID_ARGUMENT, hsa_memory_assign_agent(NULL, gpu, HSA_ACCESS_PERMISSION_RW));
    FAILS(INVALID_ARGUMENT, hsa_memory_assign_agent(memory, gpu, 7));
    FAILS(INVALID_AGENT, hsa_memory_assign_agent(memory, nobody, HSA_ACCESS_PERMISSION_RW));
    OK(hsa_memory_free(NULL));
    REFUSED(hsa_memory_free(&value));
    OK(hsa_memory_free(memory));
    REFUSED(hsa_memory_free(memory));
}

CASE(registration) {
    static char buffer[10000];
    OK(hsa_memory_register(buffer, sizeof buffer));
    OK(hsa_memory_deregister(buffer, sizeof buffer));
    OK(hsa_memory_register(NULL, 0));
    OK(hsa_memory_deregister(NULL, 0));
    FAILS(INVALID_ARGUMENT, hsa_memory_register(buffer, 0));
}

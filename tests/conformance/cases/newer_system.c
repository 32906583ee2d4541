// The newer attributes, batches of signals, hints, and what only other drivers have.
#include "suite.h"

#include "newer.h"

QUERY(hsa_agent_get_info, hsa_agent_t)

#define AGENT_NUMBER(name, size) ATTRIBUTE(AGENT_, name, NUMBER, size)

CASE(attributes) {
    uint16_t minor;
    MUST(hsa_system_get_info(HSA_AMD_SYSTEM_INFO_EXT_VERSION_MINOR, &minor));
    EQUAL(minor, 39);
    static const struct attribute of_any[] = {
        AGENT_NUMBER(IMAGE_SUPPORT, 1), AGENT_NUMBER(PREFETCH_REGIONS, 4), AGENT_NUMBER(HOST_DMABUFS, 1),
    };
    static const struct attribute of_gpus[] = {
        AGENT_NUMBER(PM4_EMULATION, 1),     AGENT_NUMBER(LUID, 8),
        AGENT_NUMBER(EXPERT_SCHEDULING, 1), AGENT_NUMBER(CUID, 16),
        AGENT_NUMBER(MOST_GROUPS, 8),       AGENT_NUMBER(CLUSTERS_BY_AXIS, 24),
        AGENT_NUMBER(MOST_CLUSTERS, 8),     AGENT_NUMBER(CLUSTER_BY_AXIS, 24),
        AGENT_NUMBER(LARGEST_CLUSTER, 8),   AGENT_NUMBER(GROUPS_BY_AXIS, 24),
        AGENT_NUMBER(PERSISTING_CACHE, 8),  AGENT_NUMBER(LARGEST_PERSISTING_CACHE, 8),
        AGENT_NUMBER(STORES_NEED_FLUSH, 1), AGENT_NUMBER(HOST_ATOMICS, 1),
    };
    EACH_AGENT(each) {
        scope("%s", each->label);
        SHOW_ATTRIBUTES(hsa_agent_get_info, each->handle.handle, of_any, true);
        SHOW_ATTRIBUTES(hsa_agent_get_info, each->handle.handle, of_gpus, each != cpus);
        EQUAL(agent_number(each->handle, AGENT_IMAGE_SUPPORT),
              agent_number(each->handle, HSA_EXT_AGENT_INFO_MAX_IMAGE_RD_HANDLES) != 0);
    }
    EQUAL(agent_number(gpu, AGENT_EXPERT_SCHEDULING), !strncmp(gpus->target, "gfx12", 5));
    CHECK(agent_number(gpu, AGENT_STORES_NEED_FLUSH) != agent_number(gpu, AGENT_HOST_ATOMICS));
}

CASE(signal_batches) {
    hsa_signal_value_t values[] = {3, -4, 1};
    hsa_signal_t signals[3];
    uint64_t batch;
    EACH_AGENT(each) EACH_POOL(pool, each) {
        scope("%s", pool->label);
        bool is_capable = false;
        OK(hsa_amd_memory_pool_get_info(pool->handle, POOL_SIGNAL_CAPABLE, &is_capable));
        RETURNS(is_capable ? HSA_STATUS_SUCCESS : HSA_STATUS_ERROR_INVALID_MEMORY_POOL,
                hsa_amd_signal_batch_create(3, values, 0, NULL, 0, pool->handle, &batch, signals));
    }
    scope("%s", "fine");
    MUST(hsa_amd_signal_batch_create(3, values, 0, NULL, 0, cpus->fine, &batch, signals));
    OK(hsa_signal_destroy(signals[0]));
    OK(hsa_amd_signal_batch_destroy(batch));
    FAILS(INVALID_ARGUMENT, hsa_amd_signal_batch_destroy(batch));
    EQUAL(hsa_signal_load_relaxed(signals[1]), -4);
    hsa_barrier_and_packet_t barrier = {packet_header(HSA_PACKET_TYPE_BARRIER_AND), .completion_signal = signals[2]};
    submit(new_queue(gpu), &barrier);
    CHECK(reaches(signals[2], 0));

#define BATCH(count, values, ...) hsa_amd_signal_batch_create(count, values, __VA_ARGS__, cpus->fine, &batch, signals)
    hsa_agent_t twice[] = {cpu, cpu};
    FAILS(INVALID_ARGUMENT, BATCH(0, values, 0, NULL, 0));
    FAILS(INVALID_ARGUMENT, BATCH(1, NULL, 0, NULL, 0));
    FAILS(INVALID_ARGUMENT, BATCH(1, values, 2, twice, 0));
    FAILS(INVALID_ARGUMENT, BATCH(1, values, 0, NULL, HSA_AMD_SIGNAL_IPC));
    uint32_t id = 9;
    OK(BATCH(1, values, 0, NULL, HSA_AMD_SIGNAL_AMD_GPU_ONLY));
    OK(hsa_amd_signal_get_event_id(signals[0], &id));
    EQUAL(id, 0);
}

CASE(event_ids) {
    hsa_signal_t signal = new_signal(1);
    uint32_t id = 0;
    OK(hsa_amd_signal_get_event_id(signal, &id));
    CHECK(id != 0 && id == ((uint32_t *)signal.handle)[6]);
    FAILS(INVALID_ARGUMENT, hsa_amd_signal_get_event_id(signal, NULL));
    FAILS(INVALID_ARGUMENT, hsa_amd_signal_get_event_id(NONE(hsa_signal_t), &id));
}

CASE(preload) {
    for (uint64_t flags = 4; flags--;)
        OK(hsa_amd_agent_preload(gpu, flags));
    FAILS(INVALID_ARGUMENT, hsa_amd_agent_preload(gpu, 4));
    FAILS(INVALID_AGENT, hsa_amd_agent_preload(cpu, 0));
    char *host = allocate_shared(8192), *vram = allocate(gpus->coarse, 4096);
    fill_pattern(host, 4096, 1);
    CHECK(copies(vram, gpu, host, cpu, 4096) && copies(host + 4096, cpu, vram, gpu, 4096));
    CHECK(has_pattern(host + 4096, 4096, 1));
}

CASE(precise_timestamps) {
    hsa_amd_clock_counters_t now;
    uint64_t before = timestamp(), converted;
    MUST(hsa_agent_get_info(gpu, HSA_AMD_AGENT_INFO_CLOCK_COUNTERS, &now));
    uint64_t after = timestamp(), slack = milliseconds(100);
    OK(hsa_amd_enable_high_precision_timestamps());
    OK(hsa_amd_profiling_convert_tick_to_system_domain(gpu, now.gpu_clock_counter, &converted));
    CHECK(before - slack < converted && converted < after + slack);
}

CASE(other_drivers) {
    size_t none = 0, some = 4096;
    FAILS(INVALID_ARGUMENT, hsa_amd_agent_set_attribute(gpu, 0, &some));
    FAILS(INVALID_ARGUMENT, hsa_amd_agent_set_attribute(gpu, 1, &none));
    FAILS(INVALID_ARGUMENT, hsa_amd_agent_set_attribute(gpu, 0, NULL));
    FAILS(INVALID_AGENT, hsa_amd_agent_set_attribute(cpu, 0, &none));
    OK(hsa_amd_agent_set_attribute(gpu, 0, &none));
    struct semaphore_descriptor file = {.type = 2, .fd = 0};
    hsa_queue_t *queue = new_queue(gpu);
    uint64_t semaphore;
    FAILS(NOT_SUPPORTED, hsa_amd_external_semaphore_handle_open(gpu, &file, &semaphore));
    FAILS(INVALID_AGENT, hsa_amd_external_semaphore_handle_open(cpu, &file, &semaphore));
    FAILS(INVALID_ARGUMENT, hsa_amd_external_semaphore_handle_open(gpu, NULL, &semaphore));
    REFUSED(hsa_amd_external_semaphore_handle_close(1));
    FAILS(NOT_SUPPORTED, hsa_amd_queue_signal_external_semaphore(queue, 1, 1));
    FAILS(NOT_SUPPORTED, hsa_amd_queue_wait_external_semaphore(queue, 1, 1));
    FAILS(INVALID_ARGUMENT, hsa_amd_queue_wait_external_semaphore(queue, 0, 1));
    FAILS(INVALID_QUEUE, hsa_amd_queue_signal_external_semaphore(NULL, 1, 1));
}

static hsa_status_t count_shutdown(const hsa_amd_event_t *event, void *counter) {
    *(int *)counter += event->event_type == (hsa_amd_event_type_t)SHUTDOWN_EVENT;
    return HSA_STATUS_ERROR;
}

CASE_WITH(UNSTARTED, shutdown_event) {
    int shutdowns = 0;
    MUST(hsa_init());
    MUST(hsa_init());
    MUST(hsa_amd_register_system_event_handler(count_shutdown, &shutdowns));
    OK(hsa_shut_down());
    EQUAL(shutdowns, 0);
    OK(hsa_shut_down());
    EQUAL(shutdowns, 1);
    MUST(hsa_init());
    OK(hsa_shut_down());
    EQUAL(shutdowns, 1);
}

// hsa_init and hsa_shut_down.
#include "suite.h"

static void nothing_answers(void) {
    uint64_t value;
    void *memory;
    const char *text;
    hsa_signal_t signal;
    hsa_executable_t executable;
    hsa_isa_t isa;
    hsa_queue_t *queue;
    FAILS(NOT_INITIALIZED, hsa_shut_down());
    FAILS(NOT_INITIALIZED, hsa_system_get_info(HSA_SYSTEM_INFO_TIMESTAMP, &value));
    FAILS(NOT_INITIALIZED, hsa_iterate_agents(STOP(hsa_agent_t), NULL));
    FAILS(NOT_INITIALIZED, hsa_agent_get_info(gpu, HSA_AGENT_INFO_NODE, &value));
    FAILS(NOT_INITIALIZED, hsa_extension_get_name(HSA_EXTENSION_IMAGES, &text));
    FAILS(NOT_INITIALIZED, hsa_isa_from_name("amdgcn-amd-amdhsa--gfx906", &isa));
    FAILS(NOT_INITIALIZED, hsa_signal_create(0, 0, NULL, &signal));
    FAILS(NOT_INITIALIZED, hsa_queue_create(gpu, 64, 0, NULL, NULL, 0, 0, &queue));
    FAILS(NOT_INITIALIZED, hsa_amd_memory_pool_allocate(cpus->fine, 8, 0, &memory));
    FAILS(NOT_INITIALIZED, hsa_memory_copy(&value, &memory, 8));
    FAILS(NOT_INITIALIZED, hsa_memory_free(NULL));
    FAILS(NOT_INITIALIZED, hsa_executable_create_alt(HSA_PROFILE_FULL, 0, NULL, &executable));
    // Clients print the reason for a failed hsa_init.
    OK(hsa_status_string(HSA_STATUS_ERROR_OUT_OF_RESOURCES, &text));
}

CASE_WITH(UNSTARTED, counted) {
    scope("before");
    nothing_answers();
    scope("during");
    start_runtime();
    OK(hsa_init());
    OK(hsa_shut_down());
    CHECK(works(new_queue(gpu), gpus));
    OK(hsa_shut_down());
    scope("after");
    nothing_answers();
}

CASE_WITH(UNSTARTED, restarted) {
    for (int round = 0; round < 3; round++) {
        scope("round %d", round);
        start_runtime();
        hsa_queue_t *queue = new_queue(gpu);
        CHECK(works(queue, gpus));
        CHECK(copies(allocate(gpus->coarse, 4096), gpu, allocate_shared(4096), cpu, 4096));
        OK(hsa_queue_destroy(queue));
        OK(hsa_shut_down());
    }
}

CASE_WITH(UNSTARTED | EMULATED, no_driver) {
    // The first driver call opens /dev/kfd.
    setenv("HSA_VGPU_OPTIONS", "fail-call=1:ENOENT", 1);
    FAILS(OUT_OF_RESOURCES, hsa_init());
    FAILS(NOT_INITIALIZED, hsa_shut_down());
}

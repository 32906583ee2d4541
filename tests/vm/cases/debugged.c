// What tests/vm/debugger.c watches. It shows the addresses that the debugger should find.
#include "driver.h"

CASE_WITH(UNSTARTED, program) {
    start_runtime();
    hsa_queue_t *queue = new_queue(gpu);
    STEP("ring", show("%p", queue->base_address));
    hsa_executable_t executable = new_executable();
    hsa_loaded_code_object_t loaded;
    hsa_code_object_reader_t reader = new_reader("basic", gpus->target);
    uint64_t delta;
    MUST(hsa_executable_load_agent_code_object(executable, gpu, reader, NULL, &loaded));
    MUST(hsa_executable_freeze(executable, NULL));
    MUST(loader_table().hsa_ven_amd_loader_loaded_code_object_get_info(
        loaded, HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_LOAD_DELTA, &delta));
    STEP("code", show("%#lx", delta));
    uint32_t *words = allocate_shared(4096);
    CHECK(run(queue, dispatch_packet(executable, gpu, "add", words, words + 64, 7)) && *words == 7);
    MUST(hsa_executable_destroy(executable));
    MUST(hsa_queue_destroy(queue));
    MUST(hsa_shut_down());
}

// Allocating, looking up, locking and copying.
#include "client.h"

CASE(vram_allocations) {
    start();
    REPEAT(200, OK(hsa.amd_memory_pool_free(allocate(vram, number))));
}

CASE(host_allocations) {
    start();
    REPEAT(200, OK(hsa.amd_memory_pool_free(allocate(host_memory, number))));
}

static void **allocate_pages(long count) {
    void **pages = malloc(count * sizeof *pages);
    for (long i = 0; i < count; i++)
        pages[i] = allocate(vram, 4096);
    return pages;
}

CASE(many_allocations) {
    start();
    while (meter_wants_more()) {
        meter_start();
        void **pages = allocate_pages(number);
        for (long i = 0; i < number; i++)
            OK(hsa.amd_memory_pool_free(pages[i]));
        meter_stop(number);
        free(pages);
    }
}

// Each lookup is inside one of `number` allocations, in a random order.
CASE(pointer_info) {
    start();
    void **pages = allocate_pages(number);
    uint64_t random = 1;
    REPEAT(2000, {
        random = random * 6364136223846793005u + 1442695040888963407u;
        char *page = pages[(random >> 32) * number >> 32];
        hsa_amd_pointer_info_t info = {.size = sizeof info};
        OK(hsa.amd_pointer_info(page + 100, &info, NULL, NULL, NULL));
        CHECK(info.agentBaseAddress == page);
    });
}

CASE(locks) {
    start();
    void *memory = memset(aligned_alloc(4096, number), 1, number), *on_gpu;
    REPEAT(50, {
        OK(hsa.amd_memory_lock(memory, number, &gpu, 1, &on_gpu));
        OK(hsa.amd_memory_unlock(memory));
    });
}

// Only the calls are timed, and not the wait for the GPU.
CASE(async_copies) {
    enum { BURST = 256 };
    start();
    void *from = allocate(host_memory, number), *to = allocate(vram, number);
    OK(hsa.amd_agents_allow_access(1, &gpu, NULL, from));
    hsa_signal_t done[BURST];
    for (int i = 0; i < BURST; i++)
        done[i] = new_signal(1);
    for (int started = 0; meter_wants_more(); started += BURST) {
        meter_start();
        for (int i = 0; i < BURST; i++)
            OK(hsa.amd_memory_async_copy(to, gpu, from, cpu, number, 0, NULL, done[i]));
        if (started >= METER_WARM_UP)
            meter_stop(BURST);
        for (int i = 0; i < BURST; i++) {
            await_zero(done[i], HSA_WAIT_STATE_ACTIVE);
            hsa.signal_store_screlease(done[i], 1);
        }
    }
}

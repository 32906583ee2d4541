// Allocating, looking up, locking and copying.
#include "client.h"

// As in any program that runs kernels. Without a queue, the CPU would zero freed VRAM.
static void start_with_queue(void) {
    start();
    new_queue();
}

CASE(vram_allocations) {
    start_with_queue();
    REPEAT(200, OK(hsa.amd_memory_pool_free(allocate(vram, number))));
}

CASE(host_allocations) {
    start();
    REPEAT(200, OK(hsa.amd_memory_pool_free(allocate(host_memory, number))));
}

// It also checks that each page starts zeroed.
CASE(touched_host_allocations) {
    start();
    REPEAT(10, {
        volatile char *memory = allocate(host_memory, number);
        for (long at = 0; at < number; at += 4096)
            CHECK(__atomic_exchange_n(memory + at, 1, __ATOMIC_RELAXED) == 0);
        OK(hsa.amd_memory_pool_free((void *)memory));
    });
}

static void churn(void) { OK(hsa.amd_memory_pool_free(allocate(vram, 4096))); }

// One of `number` threads is timed.
CASE(allocations_in_threads) {
    start_with_queue();
    keep_busy(number - 1, churn);
    REPEAT(2000, churn());
}

static void **allocate_pages(long count) {
    void **pages = malloc(count * sizeof *pages);
    for (long i = 0; i < count; i++)
        pages[i] = allocate(vram, 4096);
    return pages;
}

CASE(many_allocations) {
    start_with_queue();
    while (meter_wants_more()) {
        meter_start();
        void **pages = allocate_pages(number);
        for (long i = 0; i < number; i++)
            OK(hsa.amd_memory_pool_free(pages[i]));
        meter_stop(number);
        free(pages);
    }
}

// Each lookup is inside one of the pages, in a random order.
static void time_lookups(void **pages, long count) {
    REPEAT(2000, {
        char *page = pages[random_below(count)];
        hsa_amd_pointer_info_t info = {.size = sizeof info};
        OK(hsa.amd_pointer_info(page + 100, &info, NULL, NULL, NULL));
        CHECK(info.agentBaseAddress == page || info.hostBaseAddress == page);
    });
}

CASE(pointer_info) {
    start();
    time_lookups(allocate_pages(number), number);
}

// Every second page, so that no two locks touch.
static void **lock_pages(long count) {
    void **pages = malloc(count * sizeof *pages), *on_gpu;
    char *memory = aligned_alloc(4096, count * 8192);
    for (long i = 0; i < count; i++) {
        pages[i] = memset(memory + i * 8192, 1, 4096);
        OK(hsa.amd_memory_lock(pages[i], 4096, &gpu, 1, &on_gpu));
    }
    return pages;
}

CASE(lock_info) {
    start();
    time_lookups(lock_pages(number), number);
}

CASE(many_locks) {
    start();
    OK(hsa.amd_memory_unlock(*lock_pages(1)));
    meter_start();
    void **pages = lock_pages(number);
    for (long i = 0; i < number; i++)
        OK(hsa.amd_memory_unlock(pages[i]));
    meter_stop(number);
}

// Each allocation is exported in both ways, and then all are freed.
CASE(many_exports) {
    start();
    meter_start();
    void **pages = allocate_pages(number);
    for (long i = 0; i < number; i++) {
        hsa_amd_ipc_memory_t handle;
        uint64_t offset;
        int dmabuf;
        OK(hsa.amd_ipc_memory_create(pages[i], 4096, &handle));
        OK(hsa.amd_portable_export_dmabuf(pages[i], 4096, &dmabuf, &offset));
        OK(hsa.amd_portable_close_dmabuf(dmabuf));
    }
    for (long i = 0; i < number; i++)
        OK(hsa.amd_memory_pool_free(pages[i]));
    meter_stop(number);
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

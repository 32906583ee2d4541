// Reused VRAM holds nothing that was freed, since any allocation may be shared before it is written.
#include "suite.h"

#define PAGE 4096
#define BLOCK (2 << 20)
#define FREED 3

// The GPU zeroes once it has work, and until then the CPU.
CASE(no_allocation_begins_with_freed_data, "gfx1100|gfx906 kfd=1.17|gfx1030 small-bar|gfx942|gfx1036") {
    start();
    uint8_t *seen = allocate(&cpu, BLOCK);
    hsa_amd_memory_pool_access_t access;
    OK(hsa_amd_agent_memory_pool_get_info(cpu.handle, gpus->pool, HSA_AMD_AGENT_MEMORY_POOL_INFO_ACCESS, &access));
    for (int on_gpu = access == HSA_AMD_MEMORY_POOL_ACCESS_NEVER_ALLOWED; on_gpu < 2; on_gpu++) {
        const size_t sizes[] = {101, 40 * PAGE + 3, BLOCK / 2, BLOCK / 2 + 1};
        char *first = NULL;
        bool is_reused = false;
        for (int i = 0; i < repeats(10) * 4 || !is_reused; i++) {
            size_t pages = (sizes[i % 4] + PAGE - 1) / PAGE * PAGE;
            char *memory = allocate(gpus, sizes[i % 4]);
            is_reused |= first && memory <= first && first < memory + pages;
            first = i % 64 == 1 ? memory : first;
            if (on_gpu) {
                OK(hsa_memory_copy(seen, memory, pages));
                OK(hsa_amd_memory_fill(memory, FREED * 0x01010101, pages / 4));
            } else {
                memcpy(seen, memory, pages);
                memset(memory, FREED, pages);
            }
            CHECK(!memchr(seen, FREED, pages));
            OK(hsa_amd_memory_pool_free(memory));
        }
    }
    shut_down_without_leaks(0);
}

static void reuse_and_share(int thread) {
    struct {
        char *start;
        size_t bytes;
    } live[8] = {0};
    for (unsigned i = 0, seed = thread; i < (unsigned)repeats(400); i++) {
        __typeof__(*live) *it = &live[rand_r(&seed) % COUNT(live)];
        if (it->start) {
            CHECK(!memchr(it->start, 0, it->bytes));
            OK(hsa_amd_memory_pool_free(it->start));
        }
        it->bytes = 1 + rand_r(&seed) % (i % 16 ? 32 * PAGE : BLOCK);
        it->start = allocate(gpus, it->bytes);
        CHECK(!memchr(it->start, FREED, it->bytes));
        memset(it->start, FREED, it->bytes);
        if (i % 50 == 49)
            OK(hsa_amd_ipc_memory_create(it->start, it->bytes, &(hsa_amd_ipc_memory_t){0}));
    }
}

CASE(threads_find_no_freed_data_and_lose_none_of_their_own, "gfx1100") {
    start_with_kernels();
    on_threads(4, reuse_and_share);
    shut_down_without_leaks(0);
}

CASE(what_only_a_copy_engine_wrote_is_zeroed_too, "gfx1030 small-bar|gfx1100") {
    start();
    char *host = allocate(&cpu, BLOCK);
    for (int round = 0; round < 3; round++) {
        char *memory = allocate(gpus, BLOCK);
        for (int is_upload = 0; is_upload < 2; is_upload++) {
            hsa_signal_t done = new_signal(1);
            memset(host, FREED, BLOCK);
            OK(is_upload ? hsa_amd_memory_async_copy(memory, gpus->handle, host, cpu.handle, BLOCK, 0, NULL, done)
                         : hsa_amd_memory_async_copy(host, cpu.handle, memory, gpus->handle, BLOCK, 0, NULL, done));
            CHECK(await(done) == 0 && (is_upload || !memchr(host, FREED, BLOCK)));
            OK(hsa_signal_destroy(done));
        }
        OK(hsa_amd_memory_pool_free(memory));
    }
}

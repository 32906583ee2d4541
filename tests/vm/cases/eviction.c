// The driver moves a process's VRAM away and back, while a kernel runs and more work waits.
#include "driver.h"

#define BYTES (2 * MIB)

static char *virtual_memory(void) {
    bool supported;
    void *address;
    hsa_amd_vmem_alloc_handle_t handle;
    MUST(hsa_system_get_info(HSA_AMD_SYSTEM_INFO_VIRTUAL_MEM_API_SUPPORTED, &supported));
    if (!supported)
        return allocate(gpus->coarse, BYTES);
    MUST(hsa_amd_vmem_address_reserve(&address, BYTES, 0, 0));
    MUST(hsa_amd_vmem_handle_create(gpus->coarse, BYTES, MEMORY_TYPE_PINNED, 0, &handle));
    MUST(hsa_amd_vmem_map(address, BYTES, 0, handle, 0));
    hsa_amd_memory_access_desc_t access = {HSA_ACCESS_PERMISSION_RW, gpu};
    MUST(hsa_amd_vmem_set_access(address, BYTES, &access, 1));
    return address;
}

static void survives(void (*evict)(void), size_t held) {
    hsa_queue_t *queue = new_queue(gpu);
    char *host = allocate_shared(BYTES);
    char *buffers[] = {allocate(gpus->coarse, held), virtual_memory()};
    for (size_t i = 0; i < COUNT(buffers); i++) {
        fill_pattern(host, BYTES, i);
        REQUIRE(copies(buffers[i], gpu, host, cpu, BYTES));
    }
    REQUIRE(uses_scratch(queue, gpus, "scratch", 1024));
    atomic_int *flags = allocate_shared(4096);
    hsa_kernel_dispatch_packet_t running =
        dispatch_packet(load(gpus, "basic"), gpu, "handshake", flags, flags + 1, 0);
    submit(queue, &running);
    REQUIRE(counts_to(flags, 1));

    watch_driver();
    evict();
    CHECK(driver_events().stops > 0);
    // The page tables may still be away, and the driver then accepts a mapping without making it.
    uint32_t *fresh = (uint32_t *)virtual_memory();
    flags[1] = 1;
    CHECK(reaches(running.completion_signal, 0));
    CHECK(adds(queue, gpus, fresh, fresh + 64));
    CHECK(uses_scratch(queue, gpus, "scratch", 1024));
    for (size_t i = 0; i < COUNT(buffers); i++)
        CHECK(copies(host, cpu, buffers[i], gpu, BYTES) && has_pattern(host, BYTES, i));
}

CASE_WITH(UNSTARTED, by_another_client) {
    start_rival();
    start_runtime();
    survives(crowd_vram, CROWDED_OUT);
}

// The driver evicts until VRAM is empty, while a worker of its own brings everything back after
// 100 ms. On a slow machine the two go on for as long as this process lives, and the reader cannot
// be killed. So the reader is another process.
static void evict_all(void) {
    REQUIRE(!system("cat /sys/kernel/debug/dri/0/amdgpu_evict_vram"));
}

CASE(of_everything) { survives(evict_all, BYTES); }

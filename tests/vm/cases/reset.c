// The driver resets the GPU under a running kernel.
#include "driver.h"

#include <fcntl.h>

static hsa_amd_event_t event;

static hsa_status_t take_event(const hsa_amd_event_t *what, void *counter) {
    event = *what;
    ++*(atomic_int *)counter;
    return HSA_STATUS_SUCCESS;
}

CASE(reaches_the_handler) {
    static atomic_int reports;
    MUST(hsa_amd_register_system_event_handler(take_event, &reports));
    atomic_int *flags = allocate_shared(4096);
    hsa_kernel_dispatch_packet_t running =
        dispatch_packet(load(gpus, "basic"), gpu, "handshake", flags, flags + 1, 0);
    submit(new_queue(gpu), &running);
    REQUIRE(counts_to(flags, 1));
    char answer[32];
    int file = open("/sys/kernel/debug/dri/0/amdgpu_gpu_recover", O_RDONLY);
    REQUIRE(read(file, answer, sizeof answer) > 0);
    CHECK(counts_to(&reports, 1));
    EQUAL(event.event_type, HSA_AMD_GPU_HW_EXCEPTION_EVENT);
    CHECK(event.hw_exception.agent.handle == gpu.handle);
}

CASE(new_process) {
    char *host = allocate_shared(2 * MIB), *vram = allocate(gpus->coarse, MIB);
    CHECK(works(new_queue(gpu), gpus));
    fill_pattern(host, MIB, 1);
    CHECK(copies(vram, gpu, host, cpu, MIB) && copies(host + MIB, cpu, vram, gpu, MIB));
    CHECK(has_pattern(host + MIB, MIB, 1));
}

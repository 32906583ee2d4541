// What the driver and the waves are left with for a debugger (P4, L6).
#include "suite.h"

static atomic_int reports;

static void count_report(hsa_status_t status, hsa_queue_t *queue, void *unused) { reports++; }

// Without the kernel's reports there is no debugger. The two chips' firmware has none (P4).
static bool has_debugger(void) {
    return !strstr(getenv("HSA_VGPU_OPTIONS"), "kfd=1.11") &&
           !strstr(installed_targets, "gfx803") && !strstr(installed_targets, "gfx1035");
}

CASE_WITH(UNSTARTED | EMULATED, stopped_waves) {
    const char *kernels[] = {"breakpoint", "assertion", "debug_trap", "illegal"};
    char options[256];
    if (!SHOW(has_debugger()) || !has_debugger())
        return (void)(start_runtime(), hsa_shut_down());
    snprintf(options, sizeof options, "%s,debugger", getenv("HSA_VGPU_OPTIONS"));
    setenv("HSA_VGPU_OPTIONS", options, true);
    setenv("HSA_ENABLE_DEBUG", "1", true);
    trace("handshake", "start");
    start_runtime();
    hsa_executable_t executable = load(gpus, "stopping");
    for (size_t i = 0; i < COUNT(kernels); i++) {
        hsa_queue_t *queue;
        MUST(hsa_queue_create(gpu, 64, HSA_QUEUE_TYPE_MULTI, count_report, NULL, 0, 0, &queue));
        // The second packet, so that its index shows.
        REQUIRE(works(queue, gpus));
        hsa_kernel_dispatch_packet_t packet = dispatch_packet(executable, gpu, kernels[i], NULL, NULL, 0);
        packet.workgroup_size_x = packet.grid_size_x = 32;
        trace("wave", "%s", kernels[i]);
        submit(queue, &packet);
        CHECK(counts_to(&reports, i + 1));
        OK(hsa_queue_destroy(queue));
        end_trace();
    }
    MUST(hsa_shut_down());
}

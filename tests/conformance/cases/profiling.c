// Timestamps of dispatches and copies, in the system's clock.
#include "suite.h"

// Converting between the clocks is not exact.
static bool lies_between(uint64_t before, uint64_t start, uint64_t end, uint64_t after) {
    uint64_t slack = milliseconds(20);
    return before - slack <= start && start <= end && end <= after + slack;
}

CASE(dispatches) {
    EACH_GPU(each) {
        scope("%s", each->label);
        hsa_queue_t *queue = new_queue(each->handle);
        atomic_int *flags = allocate_shared(4096);
        hsa_kernel_dispatch_packet_t packet =
            dispatch_packet(load(each, "basic"), each->handle, "handshake", flags, flags + 64, 0);
        hsa_signal_t done = packet.completion_signal;
        hsa_amd_profiling_dispatch_time_t time = {0};
        OK(hsa_amd_profiling_set_profiler_enabled(queue, 1));
        uint64_t before = timestamp();
        submit(queue, &packet);
        REQUIRE(counts_to(flags, 1));
        usleep(50000);
        flags[64] = 1;
        CHECK(reaches(done, 0));
        OK(hsa_amd_profiling_get_dispatch_time(each->handle, done, &time));
        CHECK(lies_between(before, time.start, time.end, timestamp()));
        CHECK(time.end - time.start >= milliseconds(40));

        // HIP converts the raw ticks in the signal itself (E4).
        uint64_t end_tick = ((uint64_t *)done.handle)[5], end = 0;
        OK(hsa_amd_profiling_convert_tick_to_system_domain(each->handle, end_tick, &end));
        CHECK(lies_between(time.end, end, end, time.end));
        OK(hsa_amd_profiling_set_profiler_enabled(queue, 0));
    }
}

static bool is_timed(void *to, hsa_agent_t to_agent, void *from, hsa_agent_t from_agent) {
    hsa_signal_t done = new_signal(1);
    hsa_amd_profiling_async_copy_time_t time = {0};
    uint64_t before = timestamp();
    return !hsa_amd_memory_async_copy(to, to_agent, from, from_agent, 4096, 0, NULL, done) &&
           reaches(done, 0) && !hsa_amd_profiling_get_async_copy_time(done, &time) &&
           lies_between(before, time.start, time.end, timestamp());
}

CASE(copies) {
    char *host = allocate_shared(8192), *device = allocate(gpus->coarse, 8192);
    OK(hsa_amd_profiling_async_copy_enable(true));
    CHECK(is_timed(device, gpu, host, cpu));
    CHECK(is_timed(host, cpu, device, gpu));
    CHECK(is_timed(device + 4096, gpu, device, gpu));
    CHECK(is_timed(host + 4096, cpu, host, cpu));
    OK(hsa_amd_profiling_async_copy_enable(false));
    CHECK(!is_timed(device, gpu, host, cpu));
}

CASE(bad_arguments) {
    hsa_signal_t unused = new_signal(0), bogus = BOGUS(hsa_signal_t);
    hsa_agent_t nobody = {0};
    hsa_amd_profiling_dispatch_time_t time;
    hsa_amd_profiling_async_copy_time_t copy_time;
    uint64_t tick;
    FAILS(INVALID_ARGUMENT, hsa_amd_profiling_set_profiler_enabled(NULL, 1));
    FAILS(INVALID_AGENT, hsa_amd_profiling_get_dispatch_time(nobody, unused, &time));
    FAILS(INVALID_AGENT, hsa_amd_profiling_get_dispatch_time(cpu, unused, &time));
    FAILS(INVALID_SIGNAL, hsa_amd_profiling_get_dispatch_time(gpu, bogus, &time));
    FAILS(INVALID_ARGUMENT, hsa_amd_profiling_get_dispatch_time(gpu, unused, NULL));
    if (OBSERVE(hsa_amd_profiling_get_dispatch_time(gpu, unused, &time)))
        SHOW(time.start == 0 && time.end == 0);
    FAILS(INVALID_SIGNAL, hsa_amd_profiling_get_async_copy_time(bogus, &copy_time));
    FAILS(INVALID_ARGUMENT, hsa_amd_profiling_get_async_copy_time(unused, NULL));
    OBSERVE(hsa_amd_profiling_get_async_copy_time(unused, &copy_time));
    FAILS(INVALID_AGENT, hsa_amd_profiling_convert_tick_to_system_domain(nobody, 1, &tick));
    FAILS(INVALID_AGENT, hsa_amd_profiling_convert_tick_to_system_domain(cpu, 1, &tick));
    FAILS(INVALID_ARGUMENT, hsa_amd_profiling_convert_tick_to_system_domain(gpu, 1, NULL));
}

// Queue errors, memory faults and resets, with and without a handler.
#include "suite.h"

// In the CPU's address range, and never mapped.
#define UNMAPPED ((void *)0x123456000)

static atomic_int reports;
static hsa_status_t reported_status;
static hsa_queue_t *reported_queue;
static hsa_amd_event_t event;

static void note_error(hsa_status_t status, hsa_queue_t *queue, void *counter) {
    reported_status = status;
    reported_queue = queue;
    ++*(atomic_int *)counter;
}

static hsa_status_t take_event(const hsa_amd_event_t *what, void *counter) {
    event = *what;
    ++*(atomic_int *)counter;
    return HSA_STATUS_SUCCESS;
}

static hsa_status_t decline_event(const hsa_amd_event_t *what, void *unused) {
    return HSA_STATUS_ERROR;
}

static hsa_queue_t *watched_queue(void) {
    hsa_queue_t *queue;
    MUST(hsa_queue_create(gpu, 64, HSA_QUEUE_TYPE_MULTI, note_error, &reports, 0, 0, &queue));
    return queue;
}

static hsa_kernel_dispatch_packet_t failing(const char *kernel) {
    return dispatch_packet(load(gpus, "failing"), gpu, kernel, NULL, NULL, 0);
}

static hsa_kernel_dispatch_packet_t writing_to(void *out) {
    return dispatch_packet(load(gpus, "basic"), gpu, "add", out, allocate_shared(4096), 0);
}

// The error is reported once, the packet never completes, and other queues go on.
static void stops_its_queue(hsa_kernel_dispatch_packet_t packet) {
    hsa_queue_t *queue = watched_queue(), *other = new_queue(gpu);
    reports = 0;
    submit(queue, &packet);
    CHECK(counts_to(&reports, 1) && reported_queue == queue);
    REFUSED(reported_status);
    CHECK(stays_at(packet.completion_signal, 1) && reports == 1);
    OK(hsa_queue_destroy(queue));
    CHECK(works(other, gpus));
    OK(hsa_queue_destroy(other));
}

CASE(trap) {
    stops_its_queue(failing("trap"));
    EQUAL(reported_status, HSA_STATUS_ERROR_EXCEPTION);
}

CASE(debug_trap) {
    uint32_t *out = allocate_shared(4096);
    hsa_executable_t executable = load(gpus, "failing");
    CHECK(run(watched_queue(), dispatch_packet(executable, gpu, "debug_trap", out, NULL, 7)));
    CHECK(*out == 7 && reports == 0);
}

CASE_WITH(EMULATED, illegal_instruction) {
    stops_its_queue(failing("illegal"));
    EQUAL(reported_status, HSA_STATUS_ERROR_ILLEGAL_INSTRUCTION);
}

#define STOPS_WITH(change)                                                                         \
    packet = writing_to(allocate_shared(16384));                                                   \
    packet.change;                                                                                 \
    scope(#change);                                                                                \
    stops_its_queue(packet);

CASE_WITH(EMULATED, bad_packets) {
    hsa_kernel_dispatch_packet_t packet;
    STOPS_WITH(setup = 0)
    STOPS_WITH(group_segment_size = 1 << 20)
    STOPS_WITH(kernel_object = 0)
    STOPS_WITH(workgroup_size_x = 2048)
    STOPS_WITH(header = packet_header(HSA_PACKET_TYPE_AGENT_DISPATCH))
    STOPS_WITH(header = packet_header(77))
}

static void runs_out_of_scratch(uint32_t bytes, uint32_t work_items) {
    hsa_kernel_dispatch_packet_t packet =
        dispatch_packet(load(gpus, "scratch"), gpu, "spill", allocate_shared(4096), NULL, 0);
    packet.private_segment_size = bytes;
    packet.grid_size_x = work_items;
    stops_its_queue(packet);
    EQUAL(reported_status, HSA_STATUS_ERROR_OUT_OF_RESOURCES);
}

// More than any chip can describe: gfx12 allows a work-item 2 MiB.
CASE(too_much_scratch) { runs_out_of_scratch(4 << 20, 64); }

// Fewer waves at a time would fit, but the variable forbids that (S9).
CASE_WITH(UNSTARTED | EMULATED, scratch_for_every_wave) {
    setenv("HSA_VGPU_OPTIONS", "vram=512M", 1);
    setenv("HSA_NO_SCRATCH_THREAD_LIMITER", "1", 1);
    start_runtime();
    runs_out_of_scratch(16384, 1 << 20);
}

// Submits the packet `times` times. The GPU stops at one of them.
static void reaches_the_handler(hsa_kernel_dispatch_packet_t packet, int times,
                                hsa_amd_event_type_t type) {
    static atomic_int events;
    hsa_queue_t *queue = watched_queue();
    OK(hsa_amd_register_system_event_handler(decline_event, NULL));
    OK(hsa_amd_register_system_event_handler(take_event, &events));
    hsa_signal_store_relaxed(packet.completion_signal, times);
    for (int i = 0; i < times; i++)
        submit(queue, &packet);
    CHECK(counts_to(&events, 1));
    EQUAL(event.event_type, type);
    hsa_signal_value_t unfinished = hsa_signal_load_scacquire(packet.completion_signal);
    CHECK(unfinished > 0 && stays_at(packet.completion_signal, unfinished));
}

CASE(memory_fault) {
    reaches_the_handler(writing_to(UNMAPPED), 1, HSA_AMD_GPU_MEMORY_FAULT_EVENT);
    CHECK(event.memory_fault.agent.handle == gpu.handle);
    CHECK(event.memory_fault.virtual_address == (uint64_t)UNMAPPED);
    SHOW(event.memory_fault.fault_reason_mask);
    SHOW_TEXT(reports ? status_name(reported_status) : "no queue error");
}

CASE_WITH(UNSTARTED | EMULATED, reset) {
    // A runtime may run a few kernels of its own first.
    setenv("HSA_VGPU_OPTIONS", "reset-at=10", 1);
    start_runtime();
    reaches_the_handler(writing_to(allocate_shared(4096)), 10, HSA_AMD_GPU_HW_EXCEPTION_EVENT);
    CHECK(event.hw_exception.agent.handle == gpu.handle);
    SHOW(event.hw_exception.reset_type);
    SHOW(event.hw_exception.reset_cause);
}

static void aborts(hsa_kernel_dispatch_packet_t packet) {
    hsa_queue_t *queue = new_queue(gpu);
    expect_abort();
    bool completed = run(queue, packet);
    STEP("the runtime aborts", show_failure(completed ? "completed" : "hung", "an abort"));
}

CASE(unhandled_trap) { aborts(failing("trap")); }

CASE(unhandled_fault) { aborts(writing_to(UNMAPPED)); }

CASE(declined_fault) {
    OK(hsa_amd_register_system_event_handler(decline_event, NULL));
    aborts(writing_to(UNMAPPED));
}

CASE(no_handler) { REFUSED(hsa_amd_register_system_event_handler(NULL, NULL)); }

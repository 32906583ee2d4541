// Starting, queues and dispatches.
#include "client.h"

// The kernel of programs/work.cl, with nothing to do.
struct launch {
    hsa_queue_t *queue;
    hsa_kernel_dispatch_packet_t packet;
    // The type of packet, and the number of dimensions where that has them.
    uint32_t kind;
};

static struct launch prepare_kernel(uint64_t kernel) {
    hsa_kernel_dispatch_packet_t packet = {
        .workgroup_size_x = 64, .workgroup_size_y = 1, .workgroup_size_z = 1,
        .grid_size_x = 64, .grid_size_y = 1, .grid_size_z = 1,
        .kernel_object = kernel,
        .kernarg_address = memset(allocate(kernargs, 512), 0, 512),
        .completion_signal = new_signal(1),
    };
    OK(hsa.amd_agents_allow_access(1, &gpu, NULL, packet.kernarg_address));
    return (struct launch){new_queue(), packet, HSA_PACKET_TYPE_KERNEL_DISPATCH | 1 << 16};
}

static struct launch prepare(const char *path) {
    start();
    return prepare_kernel(find_kernel(load(read_file(path)), "work.kd"));
}

static void write_packet(struct launch *launch, uint64_t index) {
    enum {
        ORDER = 1 << HSA_PACKET_HEADER_BARRIER |
                HSA_FENCE_SCOPE_SYSTEM << HSA_PACKET_HEADER_SCACQUIRE_FENCE_SCOPE |
                HSA_FENCE_SCOPE_SYSTEM << HSA_PACKET_HEADER_SCRELEASE_FENCE_SCOPE,
    };
    char *slot = (char *)launch->queue->base_address + index % launch->queue->size * 64;
    memcpy(slot + 4, (char *)&launch->packet + 4, 60);
    __atomic_store_n((uint32_t *)slot, ORDER | launch->kind, __ATOMIC_RELEASE);
}

static void submit(struct launch *launch) {
    uint64_t index = hsa.queue_add_write_index_relaxed(launch->queue, 1);
    write_packet(launch, index);
    hsa.signal_store_screlease(launch->queue->doorbell_signal, index);
}

static void run(struct launch *launch, hsa_wait_state_t state) {
    hsa.signal_store_screlease(launch->packet.completion_signal, 1);
    submit(launch);
    await_zero(launch->packet.completion_signal, state);
}

static struct signal *completion(struct launch *launch) {
    return (struct signal *)launch->packet.completion_signal.handle;
}

static void submit_without_the_runtime(struct launch *launch) {
    enum { WRITE_INDEX = 7 }; // A1
    uint64_t index = ((uint64_t *)launch->queue)[WRITE_INDEX]++;
    write_packet(launch, index);
#ifdef __x86_64__
    __builtin_ia32_sfence();
#else
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
#endif
    *((struct signal *)launch->queue->doorbell_signal.handle)->doorbell = index;
}

CASE(print_target) {
    char name[64];
    start();
    OK(hsa.agent_get_info(gpu, HSA_AGENT_INFO_NAME, name));
    printf("target %s\n", name);
    meter_stop_since_exec();
}

CASE(no_runtime) { meter_stop_since_exec(); }

CASE(first_kernel) {
    struct launch launch = prepare(path);
    run(&launch, HSA_WAIT_STATE_BLOCKED);
    meter_stop_since_exec();
}

// `number` divides the cost.
CASE(init) {
    open_runtime();
    meter_start();
    OK(hsa.init());
    meter_stop(number);
}

CASE(queues) {
    start();
    REPEAT(2, OK(hsa.queue_destroy(new_queue())));
}

CASE(round_trips) {
    struct launch launch = prepare(path);
    REPEAT(200, run(&launch, HSA_WAIT_STATE_ACTIVE));
}

CASE(round_trips_with_scratch) {
    start();
    hsa_executable_t executable = load(read_file(path));
    struct launch launch = prepare_kernel(find_kernel(executable, "work.kd"));
    launch.packet.private_segment_size =
        ask_kernel(executable, "work.kd", HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_PRIVATE_SEGMENT_SIZE);
    REPEAT(50, run(&launch, HSA_WAIT_STATE_ACTIVE));
}

// Launches each of an object's `number` kernels once. The wait after each burst is not timed.
CASE(first_launches) {
    enum { BURST = 100 };
    start();
    hsa_executable_t executable = load(read_file(path));
    struct launch launch = prepare_kernel(0);
    for (long first = 0; first + BURST <= number; first += BURST) {
        hsa.signal_store_screlease(launch.packet.completion_signal, BURST);
        meter_start();
        for (long i = first; i < first + BURST; i++) {
            launch.packet.kernel_object = find_copy(executable, i);
            submit(&launch);
        }
        meter_stop(BURST);
        await_zero(launch.packet.completion_signal, HSA_WAIT_STATE_BLOCKED);
    }
}

// Queues `number` kernels behind a barrier, and then lets them run.
CASE(pending_launches) {
    struct launch launch = prepare(path), held = {launch.queue};
    hsa_signal_t gate = new_signal(1);
    hsa_barrier_and_packet_t barrier = {.dep_signal = {gate}};
    CHECK(number < launch.queue->size);
    memcpy(&held.packet, &barrier, sizeof barrier);
    held.kind = HSA_PACKET_TYPE_BARRIER_AND;
    while (meter_wants_more()) {
        hsa.signal_store_screlease(gate, 1);
        hsa.signal_store_screlease(launch.packet.completion_signal, number);
        submit(&held);
        meter_start();
        for (long i = 0; i < number; i++)
            submit(&launch);
        hsa.signal_store_screlease(gate, 0);
        await_zero(launch.packet.completion_signal, HSA_WAIT_STATE_ACTIVE);
        meter_stop(number);
    }
}

CASE(round_trips_floor) {
    struct launch launch = prepare(path);
    REPEAT(200, {
        completion(&launch)->value = 1;
        submit_without_the_runtime(&launch);
        while (completion(&launch)->value)
            ;
    });
}

// The same packet each time, and no arguments to write.
CASE(dispatches_floor) {
    struct launch launch = prepare(path);
    while (meter_wants_more()) {
        completion(&launch)->value = 256;
        meter_start();
        for (int i = 0; i < 256; i++)
            submit_without_the_runtime(&launch);
        meter_stop(256);
        await_zero(launch.packet.completion_signal, HSA_WAIT_STATE_ACTIVE);
    }
}

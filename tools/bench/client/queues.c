// Starting, queues and dispatches.
#include "client.h"

// The kernel of programs/work.cl, with nothing to do.
struct launch {
    hsa_queue_t *queue;
    hsa_kernel_dispatch_packet_t packet;
};

static struct launch prepare(const char *path) {
    start();
    hsa_kernel_dispatch_packet_t packet = {
        .workgroup_size_x = 64, .workgroup_size_y = 1, .workgroup_size_z = 1,
        .grid_size_x = 64, .grid_size_y = 1, .grid_size_z = 1,
        .kernel_object = find_kernel(load(read_file(path)), "work.kd"),
        .kernarg_address = memset(allocate(kernargs, 512), 0, 512),
        .completion_signal = new_signal(1),
    };
    OK(hsa.amd_agents_allow_access(1, &gpu, NULL, packet.kernarg_address));
    return (struct launch){new_queue(), packet};
}

static void write_packet(struct launch *launch, uint64_t index) {
    enum {
        HEADER = HSA_PACKET_TYPE_KERNEL_DISPATCH | 1 << HSA_PACKET_HEADER_BARRIER |
                 HSA_FENCE_SCOPE_SYSTEM << HSA_PACKET_HEADER_SCACQUIRE_FENCE_SCOPE |
                 HSA_FENCE_SCOPE_SYSTEM << HSA_PACKET_HEADER_SCRELEASE_FENCE_SCOPE,
        ONE_DIMENSION = 1 << 16,
    };
    char *slot = (char *)launch->queue->base_address + index % launch->queue->size * 64;
    memcpy(slot + 4, (char *)&launch->packet + 4, 60);
    __atomic_store_n((uint32_t *)slot, HEADER | ONE_DIMENSION, __ATOMIC_RELEASE);
}

static void run(struct launch *launch, hsa_wait_state_t state) {
    hsa.signal_store_screlease(launch->packet.completion_signal, 1);
    uint64_t index = hsa.queue_add_write_index_relaxed(launch->queue, 1);
    write_packet(launch, index);
    hsa.signal_store_screlease(launch->queue->doorbell_signal, index);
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
    REPEAT(8, OK(hsa.queue_destroy(new_queue())));
}

CASE(round_trips) {
    struct launch launch = prepare(path);
    REPEAT(200, run(&launch, HSA_WAIT_STATE_ACTIVE));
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

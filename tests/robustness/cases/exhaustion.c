// Events, VRAM and queues run out, and the runtime has nothing to do.
#include "suite.h"

static hsa_signal_t signals[100000];
static atomic_int calls;

static bool count_call(hsa_signal_value_t value, void *unused) {
    calls++;
    return false;
}

static void add_handlers(int count) {
    for (int i = 0; i < count; i++)
        OK(hsa_amd_signal_async_handler(signals[i] = new_signal(1), HSA_SIGNAL_CONDITION_EQ, 0,
                                        count_call, NULL));
}

CASE(a_queue_follows_100000_signals_with_handlers, OLD_AND_NEW) {
    int count = repeats(COUNT(signals));
    start();
    add_handlers(count);
    expect_everything_works();
    CHECK(calls == 0);
    for (int i = 0; i < count; i++)
        hsa_signal_store_screlease(signals[i], 0);
    EVENTUALLY(calls == count);
    OK(hsa_shut_down());
}

CASE(vram_is_full_when_scratch_must_grow, "gfx906 vram=32M|gfx1100 vram=32M,kfd=1.11") {
    start_with_kernels();
    struct queue queue;
    OK(open_queue(gpus, &queue));
    void *blocks[200];
    size_t count = 0;
    for (size_t bytes = 4 << 20; bytes >= 4096; bytes /= 2)
        while (!hsa_amd_memory_pool_allocate(gpus->pool, bytes, 0, &blocks[count]))
            CHECK(++count < COUNT(blocks));
    launch(&queue, "large_scratch", &queue.arguments[500], 0);
    EXPECT(finish(&queue), HSA_STATUS_ERROR_OUT_OF_RESOURCES);
    CHECK(said("scratch"));
    close_queue(&queue);
    while (count)
        OK(hsa_amd_memory_pool_free(blocks[--count]));
    OK(try_dispatching(gpus, 1));
}

CASE(queues_run_out, "gfx906") {
    static hsa_queue_t *queues[2000];
    start_with_kernels();
    size_t count = 0;
    hsa_status_t status;
    while (!(status = hsa_queue_create(gpus->handle, 64, HSA_QUEUE_TYPE_MULTI, NULL, NULL, 0, 0,
                                       &queues[count])))
        CHECK(++count < COUNT(queues));
    EXPECT(status, HSA_STATUS_ERROR_OUT_OF_RESOURCES);
    CHECK(said("as many queues"));
    OK(hsa_queue_destroy(queues[--count]));
    OK(try_dispatching(gpus, 1));
    OK(hsa_shut_down());
    CHECK(usage().queues == 0);
}

CASE(absurd_sizes_are_refused, "gfx906") {
    start();
    struct usage before = usage();
    void *memory;
    for (size_t bytes = SIZE_MAX; bytes > 1ul << 46; bytes /= 2) {
        CHECK(hsa_amd_memory_pool_allocate(gpus->pool, bytes, 0, &memory));
        CHECK(hsa_amd_memory_pool_allocate(cpu.pool, bytes, 0, &memory));
        CHECK(hsa_amd_memory_lock(&before, bytes, NULL, 0, &memory));
    }
    expect_at_most(before);
}

// The sleeps in a second, once the first `settling` are over. A busy machine can only lower the count.
static long sleeps_per_second(long settling) {
    // This one comes after all other handlers have been looked at.
    OK(try_handlers(gpus, 1));
    long settled = sleeps + settling;
    EVENTUALLY(sleeps >= settled);
    sleep(1);
    struct timespec begin, end;
    clock_gettime(CLOCK_MONOTONIC, &begin);
    long before = sleeps;
    sleep(2);
    long count = sleeps - before;
    clock_gettime(CLOCK_MONOTONIC, &end);
    printf("%ld sleeps\n", count);
    CHECK(count > 0);
    return count / (end.tv_sec - begin.tv_sec);
}

enum { WAITERS = 4, PAST_THE_EVENT_LIMIT = 6000 };
static hsa_signal_t gate;
static long most_sleeps;

static void wait_or_measure(int thread) {
    if (thread == WAITERS) {
        CHECK(sleeps_per_second(0) <= most_sleeps);
        hsa_signal_store_screlease(gate, 0);
    }
    CHECK(hsa_signal_wait_scacquire(gate, HSA_SIGNAL_CONDITION_EQ, 0, UINT64_MAX, thread % 2) == 0);
}

static void expect_idleness(long most) {
    struct queue queue;
    start();
    OK(open_queue(gpus, &queue));
    add_handlers(PAST_THE_EVENT_LIMIT);
    gate = new_signal(1), most_sleeps = most;
    on_threads(WAITERS + 1, wait_or_measure);
}

// Each waiter, the handlers' thread and the event thread wake once a second.
CASE(idle_threads_sleep, "gfx1100") { expect_idleness(2 * (WAITERS + 2)); }

// Only one thread may sleep on an event (E6). The others look every 4 ms.
CASE(idle_threads_poll_slowly_on_an_old_driver, "gfx906 kfd=1.11") {
    expect_idleness(WAITERS * 250 + 20);
}

// One signal without an event makes the thread poll, and each look is at every handler's signal.
CASE(many_handlers_are_polled_rarely, "gfx1100") {
    start();
    add_handlers(PAST_THE_EVENT_LIMIT);
    OK(hsa_amd_signal_create(1, 0, NULL, HSA_AMD_SIGNAL_AMD_GPU_ONLY, &gate));
    OK(hsa_amd_signal_async_handler(gate, HSA_SIGNAL_CONDITION_EQ, 0, count_call, NULL));
    // Its pauses start short, and take 45 steps to grow.
    CHECK(sleeps_per_second(45) <= 10);
    hsa_signal_store_screlease(gate, 0);
    EVENTUALLY(calls == 1);
}

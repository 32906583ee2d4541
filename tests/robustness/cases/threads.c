// Many threads at once, and callbacks that call back in.
#include "suite.h"

enum { THREADS = 8 };

static void start_and_use(int thread) {
    OK(hsa_init());
    OK(try_handlers(NULL, thread));
}

static void shut_down(int thread) { OK(hsa_shut_down()); }

CASE(the_first_init_comes_from_many_threads, "gfx1100,gfx906") {
    on_threads(THREADS, start_and_use);
    find_agents();
    CHECK(gpu_count == 2);
    on_threads(THREADS, shut_down);
    EXPECT(hsa_shut_down(), HSA_STATUS_ERROR_NOT_INITIALIZED);
    expect_at_most(connection_usage());
}

static void come_and_go(int thread) {
    for (int i = 0; i < repeats(60); i++) {
        start_and_use(thread);
        OK(hsa_shut_down());
    }
}

CASE(init_races_with_shutdown, OLD_AND_NEW) {
    on_threads(THREADS, come_and_go);
    start();
    OK(hsa_shut_down());
    expect_at_most(connection_usage());
}

static struct queue queue;
static uint32_t *marks;
static uint64_t (*arguments)[64];
enum { PACKETS = 50 };

static void produce(int thread) {
    for (int i = thread * PACKETS; i < (thread + 1) * PACKETS; i++) {
        arguments[i][0] = (uint64_t)marks, arguments[i][1] = i;
        dispatch(&queue, "poke", arguments[i]);
    }
}

CASE(many_producers_share_a_queue, OLD_AND_NEW) {
    start_with_kernels();
    OK(open_queue(gpus, &queue));
    marks = memset(allocate(&cpu, THREADS * PACKETS * 4), 0, THREADS * PACKETS * 4);
    arguments = allocate(&cpu, THREADS * PACKETS * sizeof *arguments);
    hsa_signal_store_relaxed(queue.done, THREADS * PACKETS);
    on_threads(THREADS, produce);
    OK(finish(&queue));
    CHECK_EACH(THREADS * PACKETS, marks[i], 1);
}

static hsa_signal_t turn;

// Each thread waits for its own values. A wake-up that is lost costs a second, so that a few
// hundred exceed the time limit.
static void take_turns(int thread) {
    for (int value = thread; value < THREADS * repeats(100); value += THREADS) {
        CHECK(value == hsa_signal_wait_scacquire(turn, HSA_SIGNAL_CONDITION_EQ, value, UINT64_MAX,
                                                 HSA_WAIT_STATE_BLOCKED));
        hsa_signal_add_screlease(turn, 1);
    }
}

CASE(many_waiters_share_a_signal, OLD_AND_NEW) {
    start();
    turn = new_signal(0);
    on_threads(THREADS, take_turns);
}

static atomic_int calls;

static bool work_and_add_a_handler(hsa_signal_value_t value, void *unused) {
    OK(try_dispatching(gpus, value));
    OK(try_copying(gpus, value));
    if (++calls < 4)
        OK(hsa_amd_signal_async_handler(turn, HSA_SIGNAL_CONDITION_EQ, 0, work_and_add_a_handler, NULL));
    else
        OK(hsa_signal_destroy(turn));
    return false;
}

CASE(handlers_use_queues_and_add_handlers, OLD_AND_NEW) {
    start_with_kernels();
    turn = new_signal(0);
    OK(hsa_amd_signal_async_handler(turn, HSA_SIGNAL_CONDITION_EQ, 0, work_and_add_a_handler, NULL));
    EVENTUALLY(calls == 4);
    OK(hsa_shut_down());
    expect_at_most(connection_usage());
}

static void restart(void *unused) {
    OK(hsa_shut_down());
    start();
    expect_everything_works();
    OK(hsa_shut_down());
    calls++;
}

static void expect_a_restart(void) {
    EVENTUALLY(calls == 1);
    expect_at_most(connection_usage());
}

static atomic_bool is_registered;

static bool restart_in_handler(hsa_signal_value_t value, void *unused) {
    EVENTUALLY(is_registered);
    restart(NULL);
    return true;
}

CASE(a_handler_shuts_down, OLD_AND_NEW) {
    start_with_kernels();
    OK(hsa_amd_signal_async_handler(new_signal(0), HSA_SIGNAL_CONDITION_EQ, 0, restart_in_handler, NULL));
    is_registered = true;
    expect_a_restart();
}

static void destroy_and_restart(hsa_status_t status, hsa_queue_t *source, void *unused) {
    EVENTUALLY(is_registered);
    OK(hsa_queue_destroy(source));
    restart(NULL);
}

CASE(an_error_callback_destroys_its_queue_and_shuts_down, OLD_AND_NEW) {
    start_with_kernels();
    queue = (struct queue){gpus, .done = new_signal(1), .arguments = allocate(&cpu, 4096)};
    OK(hsa_queue_create(gpus->handle, 64, HSA_QUEUE_TYPE_MULTI, destroy_and_restart, NULL, 0, 0,
                        &queue.handle));
    launch(&queue, "trap", NULL, 0);
    is_registered = true;
    expect_a_restart();
}

static void allocate_until_shutdown(int thread) {
    if (thread == 0) {
        EVENTUALLY(calls > 20);
        OK(hsa_shut_down());
        return;
    }
    hsa_status_t status = HSA_STATUS_SUCCESS;
    for (void *memory; !status; calls++)
        if (!(status = hsa_amd_memory_pool_allocate(gpus->pool, 5000, 0, &memory)))
            if (!(status = hsa_amd_memory_fill(memory, 1, 100)))
                status = hsa_amd_memory_pool_free(memory);
    EXPECT(status, HSA_STATUS_ERROR_NOT_INITIALIZED);
}

CASE(a_shutdown_overtakes_calls, "gfx906") {
    start();
    on_threads(THREADS, allocate_until_shutdown);
    expect_at_most(connection_usage());
}

// Shutting down, exiting and forking.
#include "suite.h"

#include <malloc.h>

#include "exports.h"

static struct queue queue;
static uint32_t *gate;

static bool never(hsa_signal_value_t value, void *unused) { abort(); }

// A kernel that runs until `gate` opens, copies of each kind behind it, a handler and an image.
static void leave_work_in_flight(void) {
    static char plain[4096];
    start_with_kernels();
    OK(open_queue(gpus, &queue));
    gate = memset(allocate(&cpu, 4096), 0, 4096);
    launch(&queue, "gated", gate + 1, (uint64_t)gate);
    char *vram = allocate(gpus, 8192);
    void *sources[] = {gate, vram + 4096, plain};
    hsa_signal_t copied = new_signal(COUNT(sources));
    for (size_t i = 0; i < COUNT(sources); i++)
        OK(hsa_amd_memory_async_copy(vram, gpus->handle, sources[i], gpus->handle, 4096, 1,
                                     &queue.done, copied));
    OK(hsa_amd_signal_async_handler(copied, HSA_SIGNAL_CONDITION_LT, 0, never, NULL));
    OK(hsa_ext_image_create(gpus->handle, &(hsa_ext_image_descriptor_t){.width = 8}, vram,
                            HSA_ACCESS_PERMISSION_RW, &(hsa_ext_image_t){0}));
}

CASE(exit_with_work_in_flight, OLD_AND_NEW) { leave_work_in_flight(); }

static void restart_with_work_in_flight(void) {
    size_t heap = 0;
    for (int round = -5; round < repeats(30); round++) {
        heap = round ? heap : mallinfo2().uordblks;
        leave_work_in_flight();
        OK(hsa_shut_down());
        CHECK(usage().queues == 0);
        expect_at_most(connection_usage());
    }
    printf("the heap went from %zu to %zu bytes\n", heap, mallinfo2().uordblks);
    // Threads' caches of free blocks count as in use.
    CHECK(mallinfo2().uordblks <= heap + (64 << 10));
    start();
    expect_everything_works();
}

CASE(restarts_with_work_in_flight_leak_nothing, OLD_AND_NEW) { restart_with_work_in_flight(); }

CASE(restarts_under_a_trace_leak_nothing, OLD_AND_NEW) {
    trace_from_now_on();
    restart_with_work_in_flight();
}

static void use_inherited_objects(void) {
    CHECK(gate[2] == 42);
    expect_every_export_uninitialized();
    hsa_signal_store_screlease(queue.done, 5);
    CHECK(hsa_signal_load_scacquire(queue.done) > 0 && said("cannot read its parent's signals"));
    for (hsa_signal_value_t x = -1; x < 2; x++) {
        CHECK(hsa_signal_wait_relaxed(queue.done, HSA_SIGNAL_CONDITION_EQ, x, UINT64_MAX, 0) != x);
        CHECK(hsa_signal_wait_relaxed(queue.done, HSA_SIGNAL_CONDITION_NE, x, UINT64_MAX, 0) == x);
        CHECK(hsa_signal_wait_relaxed(queue.done, HSA_SIGNAL_CONDITION_LT, x, UINT64_MAX, 0) >= x);
        CHECK(hsa_signal_wait_relaxed(queue.done, HSA_SIGNAL_CONDITION_GTE, x, UINT64_MAX, 0) < x);
    }
    CHECK(hsa_queue_add_write_index_relaxed(queue.handle, 1) == 0);
    EXPECT(hsa_queue_destroy(queue.handle), HSA_STATUS_ERROR_NOT_INITIALIZED);
}

static void start_afresh(void) {
    start();
    EXPECT(hsa_queue_destroy(queue.handle), HSA_STATUS_ERROR_INVALID_QUEUE);
    EXPECT(hsa_signal_destroy(queue.done), HSA_STATUS_ERROR_INVALID_SIGNAL);
    EXPECT(hsa_amd_memory_pool_free(gate), HSA_STATUS_ERROR_INVALID_ALLOCATION);
    expect_everything_works();
    OK(hsa_shut_down());
}

static void execute(void) { CHECK(!execlp("true", "true", NULL)); }

CASE(children_leave_the_parent_unharmed, OLD_AND_NEW) {
    leave_work_in_flight();
    gate[2] = 42;
    CHECK(in_child(use_inherited_objects) == 0);
    CHECK(in_child(start_afresh) == 0);
    CHECK(in_child(execute) == 0);
    CHECK(hsa_signal_load_scacquire(queue.done) == 1);
    __atomic_store_n(gate, 1, __ATOMIC_RELEASE);
    OK(finish(&queue));
    CHECK(gate[1] == 1);
    expect_everything_works();
}

static atomic_bool is_inside, has_forked;

static void pause_inside_init(const char *path) {
    before_open = NULL;
    is_inside = true;
    EVENTUALLY(has_forked);
}

static void start_in_child(void) {
    start();
    expect_everything_works();
}

static void start_or_fork(int thread) {
    if (thread == 0) {
        OK(hsa_init());
        return;
    }
    EVENTUALLY(is_inside);
    CHECK(in_child(start_in_child) == 0);
    has_forked = true;
}

// The child inherits locks that no thread of its own will release.
CASE(a_fork_interrupts_another_threads_init, "gfx906") {
    before_open = pause_inside_init;
    on_threads(2, start_or_fork);
}

static atomic_bool is_waiting, may_return;
static atomic_long awaited = -1;

static void await_the_kernel(void *unused) {
    is_waiting = true;
    awaited = await(queue.done);
}

CASE(a_shutdown_ends_the_wait_of_a_handler, OLD_AND_NEW) {
    leave_work_in_flight();
    OK(hsa_amd_async_function(await_the_kernel, NULL));
    EVENTUALLY(is_waiting);
    OK(hsa_shut_down());
    CHECK(awaited == 1 && said("a wait ends unmet: the runtime has been shut down"));
    expect_at_most(connection_usage());
}

static void await_the_main_thread(void *unused) {
    is_waiting = true;
    EVENTUALLY(may_return);
}

CASE(a_shutdown_leaves_a_handler_that_waits_for_it, "gfx906") {
    start();
    OK(hsa_amd_async_function(await_the_main_thread, NULL));
    EVENTUALLY(is_waiting);
    OK(hsa_shut_down());
    CHECK(said("a signal's handler has not returned"));
    may_return = true;
    expect_at_most(connection_usage());
}

static hsa_status_t outlast_the_shutdown(hsa_agent_t agent, void *unused) {
    is_waiting = true;
    EVENTUALLY(may_return);
    __atomic_store_n(gate, 1, __ATOMIC_RELEASE);
    await_the_kernel(NULL);
    return HSA_STATUS_INFO_BREAK;
}

static void call_or_shut_down(int thread) {
    if (thread == 0)
        return EXPECT(hsa_iterate_agents(outlast_the_shutdown, NULL), HSA_STATUS_INFO_BREAK);
    EVENTUALLY(is_waiting);
    OK(hsa_shut_down());
    may_return = true;
}

CASE(a_call_that_outlasts_a_shutdown_sees_a_traced_kernel_finish, "gfx906") {
    trace_from_now_on();
    leave_work_in_flight();
    on_threads(2, call_or_shut_down);
    CHECK(awaited == 0);
    expect_at_most(connection_usage());
}

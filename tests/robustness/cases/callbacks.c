// The client's code on the runtime's threads, and the runtime's on a thread that is cancelled.
#include "suite.h"

#include <dlfcn.h>
#include <time.h>

static struct queue queue;
static atomic_int calls;

static void create_queue(void (*callback)(hsa_status_t, hsa_queue_t *, void *)) {
    queue = (struct queue){gpus, .done = new_signal(1), .arguments = allocate(&cpu, 4096)};
    OK(hsa_queue_create(gpus->handle, 64, HSA_QUEUE_TYPE_MULTI, callback, NULL, 0, 0, &queue.handle));
}

static void count_error(hsa_status_t status, hsa_queue_t *source, void *unused) { calls++; }

CASE(a_queue_that_is_destroyed_at_its_error_still_calls_back, OLD_AND_NEW) {
    start_with_kernels();
    quiet = true;
    for (int i = 1; i <= repeats(20); i++) {
        create_queue(count_error);
        launch(&queue, "trap", NULL, 0);
        while (!said("a queue on"))
            sched_yield();
        close_queue(&queue);
        CHECK(calls == i);
    }
}

static void await_the_destroyer(hsa_status_t status, hsa_queue_t *source, void *unused) {
    calls = 1;
    EVENTUALLY(calls == 2);
}

CASE(an_error_callback_waits_for_the_thread_that_destroys_its_queue, "gfx906") {
    start_with_kernels();
    create_queue(await_the_destroyer);
    launch(&queue, "trap", NULL, 0);
    EVENTUALLY(calls == 1);
    close_queue(&queue);
    CHECK(said("error callback has not returned"));
    calls = 2;
    OK(hsa_shut_down());
    expect_at_most(connection_usage());
}

static ssize_t ask_the_executable(void *unused, const char *line, size_t bytes) {
    hsa_executable_state_t state;
    OK(hsa_executable_get_info(gpus->kernels, HSA_EXECUTABLE_INFO_STATE, &state));
    calls++;
    return bytes;
}

CASE(the_logs_stream_calls_back_in, "gfx906") {
    start();
    FILE *stream = fopencookie(NULL, "w", (cookie_io_functions_t){.write = ask_the_executable});
    OK(hsa_amd_enable_logging((uint8_t[8]){1 << HSA_AMD_LOG_FLAG_AQL}, stream));
    struct file code = read_file("runtime/tests/kernels/api.bundle");
    OK(load(gpus, code, &gpus->kernels));
    CHECK(calls);
    free(code.bytes);
}

static void *copy(void *unused) {
    OK(try_copying(gpus, 1));
    return NULL;
}

CASE(the_log_does_not_wait_for_a_locked_stream, "gfx906") {
    start();
    FILE *stream = tmpfile();
    OK(hsa_amd_enable_logging((uint8_t[8]){7}, stream));
    flockfile(stream);
    pthread_t thread;
    CHECK(!pthread_create(&thread, NULL, copy, NULL) && !pthread_join(thread, NULL));
    CHECK(ftell(stream) > 0);
}

static hsa_status_t sleep_and_count(hsa_agent_t agent, void *unused) {
    usleep(1);
    calls++;
    return HSA_STATUS_INFO_BREAK;
}

// Nothing here is a cancellation point, outside the runtime and its callback.
static void *work_while_cancelled(void *code) {
    pthread_cancel(pthread_self());
    start();
    OK(load(gpus, *(struct file *)code, &gpus->kernels));
    OK(try_allocating(gpus, 1));
    OK(try_copying(gpus, 1));
    OK(try_locking(gpus, 1));
    OK(try_dispatching(gpus, 1));
    hsa_signal_t polled;
    OK(hsa_amd_signal_create(1, 0, NULL, HSA_AMD_SIGNAL_AMD_GPU_ONLY, &polled));
    CHECK(hsa_signal_wait_scacquire(polled, HSA_SIGNAL_CONDITION_EQ, 0, 20000000, 0) == 1);
    CHECK(hsa_signal_wait_scacquire(new_signal(1), HSA_SIGNAL_CONDITION_EQ, 0, 20000000, 0) == 1);
    EXPECT(hsa_iterate_agents(sleep_and_count, NULL), HSA_STATUS_INFO_BREAK);
    OK(hsa_shut_down());
    calls++;
    pthread_testcancel();
    return NULL;
}

CASE(a_cancellation_waits_for_the_call_to_return, OLD_AND_NEW) {
    struct file code = read_file("runtime/tests/kernels/api.bundle");
    pthread_t thread;
    void *result;
    CHECK(!pthread_create(&thread, NULL, work_while_cancelled, &code) && !pthread_join(thread, &result));
    CHECK(result == PTHREAD_CANCELED && calls == 2);
    free(code.bytes);
    start();
    expect_everything_works();
}

// Rust's clock panics if this fails.
static __thread bool clock_is_broken;

int clock_gettime(clockid_t clock, struct timespec *time) {
    static typeof(&clock_gettime) _Atomic real;
    if (!real)
        real = dlsym(RTLD_NEXT, "clock_gettime");
    return clock_is_broken ? (errno = EINVAL, -1) : real(clock, time);
}

CASE(a_wait_that_panics_is_unmet, "gfx906") {
    start();
    hsa_signal_t signal = new_signal(1);
    hsa_signal_condition_t equal = HSA_SIGNAL_CONDITION_EQ;
    hsa_signal_value_t zero = 0;
    clock_is_broken = true;
    CHECK(await(signal) >= 1);
    CHECK(hsa_amd_signal_wait_any(1, &signal, &equal, &zero, UINT64_MAX, 0, NULL) == UINT32_MAX);
    CHECK(hsa_amd_signal_wait_all(1, &signal, &equal, &zero, UINT64_MAX, 0, NULL) == UINT32_MAX);
    clock_is_broken = false;
    OK(hsa_shut_down());
}

// A tool, and the queues that it intercepts. Its library is ../tool.c.
#include "suite.h"

#include <dlfcn.h>

typedef void writer(const void *packets, uint64_t count);
typedef void handler(const void *packets, uint64_t count, uint64_t index, void *data, writer *write);
typedef void notifier(const hsa_queue_t *queue, hsa_agent_t agent, void *data);

static typeof(hsa_queue_create) *create_intercepted;
static hsa_status_t (*add_handler)(hsa_queue_t *, handler *, void *);
static hsa_status_t (*register_notifier)(notifier *, void *);

static char tool[4096];
static void (*in_constructor)(void), (*in_unload)(void), (*_Atomic before_dlopen)(void);
static atomic_int starts, stops;

void tool_is_constructed(void) {
    if (in_constructor)
        in_constructor();
}

// hsa_api_trace.h is C++. Each table starts with two words of version.
void tool_starts(void ***table) {
    void **amd_ext = table[3] + 2;
    create_intercepted = amd_ext[37], add_handler = amd_ext[38], register_notifier = amd_ext[41];
    starts++;
}

void tool_stops(void) {
    if (in_unload)
        in_unload();
    stops++;
}

void *dlopen(const char *path, int flags) {
    void (*hook)(void) = path && !strcmp(path, tool) ? atomic_exchange(&before_dlopen, NULL) : NULL;
    if (hook)
        hook();
    return ((typeof(&dlopen))dlsym(RTLD_NEXT, "dlopen"))(path, flags);
}

static void name_the_tool(void) {
    CHECK(readlink("/proc/self/exe", tool, sizeof tool - 16) > 0);
    strcpy(strrchr(tool, '/'), "/tool.so");
    char quoted[sizeof tool + 2];
    snprintf(quoted, sizeof quoted, "\"%s\"", tool);
    setenv("HSA_TOOLS_LIB", quoted, true);
}

static void init(void) { OK(hsa_init()); }

static atomic_bool wants_the_loader, has_the_loader;

static void let_the_other_thread_load(void) {
    wants_the_loader = true;
    EVENTUALLY(has_the_loader);
}

static void init_inside_the_loader(void) {
    has_the_loader = true;
    init();
}

static void init_or_load(int thread) {
    if (thread == 0)
        return init();
    EVENTUALLY(wants_the_loader);
    CHECK(dlopen(tool, RTLD_NOW));
}

CASE(a_constructors_init_meets_one_that_loads_a_tool, "gfx906") {
    name_the_tool();
    before_dlopen = let_the_other_thread_load;
    in_constructor = init_inside_the_loader;
    on_threads(2, init_or_load);
    OK(hsa_shut_down());
    CHECK(starts == 1 && stops == 0);
    OK(hsa_shut_down());
    CHECK(stops == 1);
}

CASE(a_tools_constructor_does_not_keep_it_started, "gfx906") {
    name_the_tool();
    in_constructor = init;
    init();
    OK(hsa_shut_down());
    CHECK(starts == 1 && stops == 1);
}

static void count_queue(const hsa_queue_t *queue, hsa_agent_t agent, void *count) { ++*(int *)count; }

CASE(a_stopped_tools_notifier_is_forgotten, "gfx906") {
    int old = 0, new = 0;
    name_the_tool();
    // This keeps the runtime, as another thread's hsa_init would.
    in_unload = init;
    start();
    OK(register_notifier(count_queue, &old));
    OK(hsa_shut_down());
    start();
    CHECK(starts == 2);
    OK(register_notifier(count_queue, &new));
    EXPECT(register_notifier(count_queue, &old), HSA_STATUS_ERROR);
    char *vram = allocate(gpus, 8192);
    hsa_signal_t done = new_signal(1);
    OK(hsa_amd_memory_async_copy(vram, gpus->handle, vram + 4096, gpus->handle, 4096, 0, NULL, done));
    await(done);
    // One queue for blocking work, and one for asynchronous copies.
    CHECK(old == 0 && new == 2);
}

static atomic_int handled;

static void pass_on(const void *packets, uint64_t count, uint64_t index, void *data, writer *write) {
    handled++;
    write(packets, count);
}

static hsa_queue_t *intercept(hsa_queue_type32_t type, handler *handle, void *data) {
    hsa_queue_t *queue;
    OK(create_intercepted(gpus->handle, 64, type, NULL, NULL, 0, 0, &queue));
    OK(add_handler(queue, handle, data));
    return queue;
}

// Returns the packet's completion signal.
static hsa_signal_t submit_barrier(hsa_queue_t *queue) {
    hsa_signal_t done = new_signal(1);
    uint64_t index = hsa_queue_add_write_index_relaxed(queue, 1);
    hsa_barrier_and_packet_t *slot = (hsa_barrier_and_packet_t *)queue->base_address + index;
    slot->completion_signal = done;
    __atomic_store_n(&slot->header, HSA_PACKET_TYPE_BARRIER_AND, __ATOMIC_RELEASE);
    hsa_signal_store_screlease(queue->doorbell_signal, index);
    return done;
}

CASE(a_stopped_cooperative_queue_gets_nothing_from_any_tool, "gfx906") {
    name_the_tool();
    start();
    hsa_queue_t *first = intercept(HSA_QUEUE_TYPE_COOPERATIVE, pass_on, NULL);
    hsa_queue_t *second = intercept(HSA_QUEUE_TYPE_COOPERATIVE, pass_on, NULL);
    await(submit_barrier(second));
    OK(hsa_queue_inactivate(first));
    submit_barrier(second);
    submit_barrier(intercept(HSA_QUEUE_TYPE_COOPERATIVE, pass_on, NULL));
    CHECK(handled == 1);
    OK(hsa_shut_down());
    expect_at_most(connection_usage());
}

static hsa_queue_t *own, *other;

static void meet_and_inactivate(const void *packets, uint64_t count, uint64_t index, void *data,
                                writer *write) {
    handled++;
    EVENTUALLY(handled == 2);
    OK(hsa_queue_inactivate(*(hsa_queue_t **)data));
}

static void submit_to_either(int thread) { submit_barrier(thread ? own : other); }

CASE(two_packet_handlers_stop_one_cooperative_queue, "gfx906") {
    name_the_tool();
    start();
    own = intercept(HSA_QUEUE_TYPE_COOPERATIVE, meet_and_inactivate, &own);
    other = intercept(HSA_QUEUE_TYPE_COOPERATIVE, meet_and_inactivate, &other);
    long queues = usage().queues;
    on_threads(2, submit_to_either);
    CHECK(usage().queues == queues - 1);
}

static void ring_and_shut_down(const void *packets, uint64_t count, uint64_t index, void *data,
                               writer *write) {
    hsa_signal_store_screlease(own->doorbell_signal, index);
    // This gives the queue's own thread time to try it.
    await(submit_barrier(other));
    OK(hsa_shut_down());
}

CASE(a_packet_handler_rings_its_own_queue_and_shuts_down, "gfx906") {
    name_the_tool();
    start();
    own = intercept(HSA_QUEUE_TYPE_MULTI, ring_and_shut_down, NULL);
    other = intercept(HSA_QUEUE_TYPE_MULTI, pass_on, NULL);
    submit_barrier(own);
    CHECK(handled == 1 && stops == 1);
    expect_at_most(connection_usage());
}

static hsa_status_t outlast_the_shutdown(hsa_agent_t agent, void *unused) {
    handled++;
    uint16_t version;
    EVENTUALLY(hsa_system_get_info(HSA_SYSTEM_INFO_VERSION_MAJOR, &version));
    // Time for a shutdown that does not wait to return.
    usleep(100000);
    return HSA_STATUS_INFO_BREAK;
}

static void hold_the_runtime(const void *packets, uint64_t count, uint64_t index, void *data,
                             writer *write) {
    EXPECT(hsa_iterate_agents(outlast_the_shutdown, NULL), HSA_STATUS_INFO_BREAK);
}

static void ring_other(const void *packets, uint64_t count, uint64_t index, void *data, writer *write) {
    submit_barrier(other);
}

CASE(the_intercepting_thread_keeps_no_queue_past_a_shutdown, "gfx906") {
    name_the_tool();
    start();
    other = intercept(HSA_QUEUE_TYPE_MULTI, hold_the_runtime, NULL);
    submit_barrier(intercept(HSA_QUEUE_TYPE_MULTI, ring_other, NULL));
    EVENTUALLY(handled);
    OK(hsa_shut_down());
    CHECK(usage().queues == 0);
}

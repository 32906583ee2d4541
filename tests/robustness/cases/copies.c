// Asynchronous copies when the driver or a GPU fails.
#include "suite.h"

#define APART "gfx1100,gfx906 small-bar"

static atomic_int events;

static hsa_status_t count_event(const hsa_amd_event_t *event, void *unused) {
    if (event->event_type == (int)SHUTDOWN_EVENT)
        return HSA_STATUS_SUCCESS;
    events++;
    return HSA_STATUS_SUCCESS;
}

// Returns the completion signal. The copy starts when `gate` is zero.
static hsa_signal_t copy_after(hsa_signal_t gate, void *to, const void *from, size_t bytes) {
    hsa_signal_t done = new_signal(1);
    OK(hsa_amd_memory_async_copy(to, gpus->handle, from, gpus->handle, bytes, 1, &gate, done));
    return done;
}

// From ordinary memory to each GPU in turn and back, in more pieces than the staging memory holds.
CASE(an_accepted_copy_asks_the_driver_for_nothing, APART) {
    size_t count = (5 << 18) + 3, bytes = 4 * count;
    uint32_t *sent = malloc(bytes), *received = malloc(bytes);
    for (size_t i = 0; i < count; i++)
        sent[i] = i;
    start();
    void *first = allocate(&gpus[0], bytes), *second = allocate(&gpus[1], bytes);
    hsa_signal_t gate = new_signal(1), done = copy_after(gate, first, sent, bytes);
    done = copy_after(done, second, first, bytes);
    done = copy_after(done, received, second, bytes);
    inject((struct faults){.error = ENOMEM, .nth = 1, .lasting = true});
    hsa_signal_store_screlease(gate, 0);
    CHECK(await(done) == 0);
    CHECK(!inject(NO_FAULTS));
    CHECK(!memcmp(sent, received, bytes));
    free(sent);
    free(received);
    OK(hsa_shut_down());
    expect_at_most(connection_usage());
}

CASE(a_copy_whose_gpu_is_lost_completes_nothing, APART) {
    start_with_kernels();
    OK(hsa_amd_register_system_event_handler(count_event, NULL));
    void *first = allocate(&gpus[0], 4), *second = allocate(&gpus[1], 4);
    uint32_t word;
    hsa_signal_t gate = new_signal(1), lost = copy_after(gate, first, second, 4);
    struct queue queue;
    OK(open_queue(gpus, &queue));
    launch(&queue, "poke", NULL, 0);
    EVENTUALLY(events);
    hsa_signal_store_screlease(gate, 0);
    // One thread makes such copies, in order.
    CHECK(await(copy_after(gate, &word, second, 4)) == 0);
    CHECK(hsa_signal_load_scacquire(lost) == 1 && events == 1);
    CHECK(hsa_amd_memory_async_copy(first, cpu.handle, second, cpu.handle, 4, 0, NULL, lost));
    OK(hsa_shut_down());
    expect_at_most(connection_usage());
}

// Each of the first copy's calls fails in turn. Where that is the engine's queue, the copy goes on.
CASE(kernels_stand_in_for_a_copy_engine_that_cannot_be_had, "gfx906") {
    int stand_ins = 0;
    for (long nth = 1, failed = 1; failed; nth++) {
        start();
        uint32_t *host = allocate(&cpu, 4), *vram = allocate(gpus, 4);
        hsa_signal_t done = new_signal(1);
        OK(hsa_amd_memory_fill(vram, 9, 1));
        inject((struct faults){.error = ENOMEM, .nth = nth});
        bool accepted = !hsa_amd_memory_async_copy(host, cpu.handle, vram, gpus->handle, 4, 0, NULL, done);
        failed = inject(NO_FAULTS);
        CHECK(!accepted || (await(done) == 0 && *host == 9));
        stand_ins += accepted && failed;
        OK(hsa_shut_down());
    }
    CHECK(stand_ins);
}

CASE(the_hdp_page_is_asked_for_again, "gfx906") {
    start();
    for (int has_memory = 0; has_memory < 2; has_memory++) {
        hsa_amd_hdp_flush_t flush;
        inject(has_memory ? NO_FAULTS : (struct faults){.error = ENOMEM, .request = KFD_ALLOC_MEMORY});
        OK(hsa_agent_get_info(gpus->handle, (int)HSA_AMD_AGENT_INFO_HDP_FLUSH, &flush));
        CHECK(!!flush.HDP_MEM_FLUSH_CNTL == has_memory);
    }
}

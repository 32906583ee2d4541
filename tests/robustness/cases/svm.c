// Shared virtual memory when the driver fails, and when the program is careless.
#include "suite.h"

#include <sys/mman.h>

enum { ROOM = 64 << 10 };

static atomic_int events;

static hsa_status_t count_event(const hsa_amd_event_t *event, void *unused) {
    if (event->event_type == (int)SHUTDOWN_EVENT)
        return HSA_STATUS_SUCCESS;
    CHECK(event->event_type == HSA_AMD_GPU_HW_EXCEPTION_EVENT);
    CHECK(event->hw_exception.agent.handle == gpus->handle.handle);
    events++;
    return HSA_STATUS_SUCCESS;
}

static void *new_pages(void) {
    return mmap(NULL, ROOM, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static hsa_status_t prefetch(void *pages, hsa_signal_t gate, hsa_signal_t done) {
    return hsa_amd_svm_prefetch_async(pages, ROOM, gpus->handle, 1, &gate, done);
}

static hsa_signal_t fail_an_accepted_prefetch(void) {
    void *pages = new_pages();
    hsa_signal_t gate = new_signal(1), done = new_signal(1);
    OK(prefetch(pages, gate, done));
    inject((struct faults){.error = ENOMEM, .request = KFD_SVM});
    hsa_signal_store_screlease(gate, 0);
    return done;
}

CASE(a_prefetch_that_fails_reaches_the_system_handler, "gfx906") {
    start();
    OK(hsa_amd_register_system_event_handler(count_event, NULL));
    hsa_signal_t done = fail_an_accepted_prefetch();
    EVENTUALLY(events);
    CHECK(said("a prefetch or a discard was accepted, and cannot be finished"));
    CHECK(hsa_signal_load_scacquire(done) == 1);
    inject(NO_FAULTS);
    OK(prefetch(new_pages(), new_signal(0), done));
    CHECK(await(done) == 0);
    OK(hsa_shut_down());
    expect_at_most(connection_usage());
}

CASE(a_prefetch_that_fails_without_a_handler_aborts, "gfx906", "a prefetch .* was accepted") {
    start();
    await(fail_an_accepted_prefetch());
}

CASE(memory_that_cannot_be_shared_is_refused_at_once, "gfx906") {
    start();
    hsa_signal_t open = new_signal(0), done = new_signal(1);
    EXPECT(prefetch(allocate(&cpu, ROOM), open, done), HSA_STATUS_ERROR_INVALID_ARGUMENT);
    CHECK(said("some of them are a pool's"));
    EXPECT(prefetch((void *)4096, open, done), HSA_STATUS_ERROR_INVALID_ARGUMENT);
    CHECK(said("some of them are unmapped"));
    EXPECT(prefetch((void *)-4096L, open, done), HSA_STATUS_ERROR_INVALID_ARGUMENT);
    CHECK(hsa_signal_load_scacquire(done) == 1);
}

CASE(svm_calls_say_that_the_driver_lacks_it, "gfx906 no-svm") {
    start();
    EXPECT(prefetch(new_pages(), new_signal(0), new_signal(1)), HSA_STATUS_ERROR_NOT_SUPPORTED);
    CHECK(said("no shared virtual memory"));
}

// The driver answers for the pages that have attributes, and passes over the others.
CASE(a_copy_of_partly_shared_memory_is_whole, "gfx906") {
    start();
    uint32_t *pages = new_pages(), *host = allocate(&cpu, ROOM);
    hsa_amd_svm_attribute_pair_t access = {HSA_AMD_SVM_ATTRIB_AGENT_ACCESSIBLE, gpus->handle.handle};
    OK(hsa_amd_svm_attributes_set(pages, 1, &access, 1));
    for (int i = 0; i < ROOM / 4; i++)
        pages[i] = i;
    hsa_signal_t done = new_signal(1);
    OK(hsa_amd_memory_async_copy(host, gpus->handle, pages, cpu.handle, ROOM, 0, NULL, done));
    CHECK(await(done) == 0);
    CHECK_EACH(ROOM / 4, host[i], i);

    // Pages that GPUs may only read are written by the CPU.
    hsa_amd_svm_attribute_pair_t read_only = {HSA_AMD_SVM_ATTRIB_READ_ONLY, true};
    OK(hsa_amd_svm_attributes_set(memset(pages, 0, ROOM), 1, &read_only, 1));
    hsa_signal_store_relaxed(done, 1);
    OK(hsa_amd_memory_async_copy(pages, cpu.handle, host, gpus->handle, ROOM, 0, NULL, done));
    CHECK(await(done) == 0);
    CHECK_EACH(ROOM / 4, pages[i], i);
}

// A copy of this size would otherwise lock the pages, and have the GPU write them.
CASE(a_large_copy_leaves_the_attributes_of_its_pages, "gfx906") {
    enum { BYTES = 1 << 20 };
    start();
    uint32_t *vram = allocate(gpus, BYTES);
    OK(hsa_amd_memory_fill(vram, 7, BYTES / 4));
    hsa_amd_svm_attribute_pair_t given[] = {
        {HSA_AMD_SVM_ATTRIB_READ_ONLY, true},
        {HSA_AMD_SVM_ATTRIB_GLOBAL_FLAG, HSA_AMD_SVM_GLOBAL_FLAG_COARSE_GRAINED},
    };
    uint32_t *pages = aligned_alloc(64 << 10, COUNT(given) * BYTES);
    for (size_t kind = 0; kind < COUNT(given); kind++) {
        uint32_t *own = pages + kind * BYTES / 4;
        OK(hsa_amd_svm_attributes_set(own, BYTES, &given[kind], 1));
        OK(hsa_memory_copy(own, vram, BYTES));
        CHECK_EACH(BYTES / 4, own[i], 7);
        hsa_amd_svm_attribute_pair_t found = {given[kind].attribute, ~0ul};
        OK(hsa_amd_svm_attributes_get(own, BYTES, &found, 1));
        CHECK(found.value == given[kind].value);
    }
    free(pages);
}

static void *inherited;

static void prefetch_in_a_child(void) {
    EXPECT(prefetch(inherited, (hsa_signal_t){1}, (hsa_signal_t){0}), HSA_STATUS_ERROR_NOT_INITIALIZED);
    start();
    hsa_amd_svm_attribute_pair_t place = {HSA_AMD_SVM_ATTRIB_PREFETCH_LOCATION};
    OK(hsa_amd_svm_attributes_get(inherited, ROOM, &place, 1));
    CHECK(place.value == 0);
    hsa_signal_t done = new_signal(1);
    OK(prefetch(inherited, new_signal(0), done));
    exit(await(done));
}

CASE(a_waiting_prefetch_survives_a_fork_and_ends_with_the_runtime, "gfx906") {
    start();
    OK(prefetch(inherited = new_pages(), new_signal(1), new_signal(1)));
    CHECK(in_child(prefetch_in_a_child) == 0);
    OK(hsa_shut_down());
    expect_at_most(connection_usage());
}

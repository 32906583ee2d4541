// Each call of each operation fails in turn, in a new process: once by itself, and once with every
// call after it. The operation succeeds or gives a status, a second attempt works, and nothing leaks.
#include "suite.h"

enum { SUCCEEDED = 10, REFUSED, NO_SUCH_CALL };

static void (*prepare)(void);
static operation *attempt;
static struct faults faults;
static long bytes_kept;

static void fail_one_call(void) {
    prepare();
    inject(faults);
    hsa_status_t status = attempt(gpus, 1);
    long injected = inject(NO_FAULTS);
    if (status) {
        CHECK(injected);
        OK(attempt(gpus, 2));
    }
    OK(hsa_shut_down());
    struct usage most = connection_usage();
    most.mapped_bytes += bytes_kept;
    expect_at_most(most);
    exit(status ? REFUSED : injected ? SUCCEEDED : NO_SUCH_CALL);
}

static void sweep(void (*before)(void), operation *swept) {
    prepare = before, attempt = swept, quiet = true;
    for (int lasting = 0; lasting < 2; lasting++) {
        int outcome = 0, calls = 0, refusals = 0;
        for (int nth = 1; outcome != NO_SUCH_CALL; nth += 20 / repeats(20), calls++) {
            faults = (struct faults){.error = lasting ? ENOMEM : EIO, .nth = nth, .lasting = lasting};
            outcome = in_child(fail_one_call);
            if (outcome < SUCCEEDED || outcome > NO_SUCH_CALL) {
                printf("with call %d failing (lasting: %d), the status is %d\n", nth, lasting, outcome);
                exit(1);
            }
            refusals += outcome == REFUSED;
        }
        printf("%d calls failed, which gave %d errors\n", calls - 1, refusals);
        // The operation may get past any single failure.
        CHECK(calls > 1 && (refusals || !lasting));
    }
}

static void nothing(void) {}

// A runtime that starts shows the machine as it is, or says which GPU it left out.
static hsa_status_t try_starting(struct agent *unused, uint32_t seed) {
    hsa_status_t status = hsa_init();
    if (status) {
        CHECK(said("os error"));
        expect_at_most((struct usage){0});
        return status;
    }
    find_agents();
    CHECK(gpu_count == 2 || said("is left out"));
    for (int i = 0; i < gpu_count; i++) {
        size_t bytes;
        OK(hsa_amd_memory_pool_get_info(gpus[i].pool, HSA_AMD_MEMORY_POOL_INFO_SIZE, &bytes));
        CHECK(bytes > 1 << 30);
    }
    return status;
}

static hsa_status_t try_a_queue(struct agent *gpu, uint32_t seed) {
    struct queue queue;
    hsa_status_t status = open_queue(gpu, &queue);
    close_queue(&queue);
    return status;
}

// Attributes, a prefetch that stays waiting, and a copy that asks whether the pages are shared.
static hsa_status_t try_sharing_pages(struct agent *gpu, uint32_t seed) {
    static _Alignas(64 << 10) uint32_t pages[16 << 10];
    hsa_amd_svm_attribute_pair_t set = {HSA_AMD_SVM_ATTRIB_AGENT_ACCESSIBLE, gpu->handle.handle};
    hsa_amd_svm_attribute_pair_t place = {HSA_AMD_SVM_ATTRIB_PREFETCH_LOCATION};
    hsa_signal_t gate, done;
    pages[0] = seed;
    hsa_status_t status = hsa_signal_create(1, 0, NULL, &gate) ?: hsa_signal_create(1, 0, NULL, &done)
        ?: hsa_amd_svm_attributes_set(pages, sizeof pages, &set, 1)
        ?: hsa_amd_svm_prefetch_async(pages, sizeof pages, gpu->handle, 1, &gate, done)
        ?: hsa_amd_svm_attributes_get(pages, sizeof pages, &place, 1)
        ?: hsa_amd_memory_async_copy(pages + 1, gpu->handle, pages, cpu.handle, 4, 0, NULL, done);
    CHECK(status || (place.value == gpu->handle.handle && await(done) == 0 && pages[1] == seed));
    return status;
}

// A ring in VRAM, a copy queue, and two users of a counted queue. The shutdown ends what is left.
static hsa_status_t try_newer_queues(struct agent *gpu, uint32_t seed) {
    struct queue_descriptor wanted[] = {
        QUEUE_DESCRIPTOR(.flags = RING_IN_VRAM, .cu_mask = (uint32_t[]){15}, .cu_mask_bits = 32),
        QUEUE_DESCRIPTOR(.engine = SDMA_ENGINE),
    };
    hsa_status_t status = hsa_amd_queue_create(gpu->handle, wanted, 2);
    CHECK(!status == (wanted[0].queue && wanted[1].queue));
    hsa_queue_t *counted;
    for (int user = 0; user < 2 && !status; user++)
        status = hsa_amd_counted_queue_acquire(gpu->handle, HSA_QUEUE_TYPE_MULTI,
                                               HSA_AMD_QUEUE_PRIORITY_NORMAL, NULL, NULL, 0, &counted);
    return status ?: hsa_amd_counted_queue_release(counted);
}

static void start_with_one_counted_queue(void) {
    setenv("GPU_MAX_HW_QUEUES", "1", 1);
    start();
}

// The runtime's own queue is swept once, with the first user's.
static void start_with_a_queue(void) {
    start();
    OK(try_a_queue(gpus, 0));
}

static void start_traced(void) {
    trace_from_now_on();
    start_with_kernels();
}

CASE(errors_while_starting, "gfx1100,gfx906") { sweep(nothing, try_starting); }
CASE(errors_while_allocating, "gfx1100,gfx906") { sweep(start, try_allocating); }
CASE(errors_while_creating_the_first_queue, "gfx906") { sweep(start, try_a_queue); }
CASE(errors_while_creating_newer_queues, "gfx906") {
    sweep(start_with_one_counted_queue, try_newer_queues);
}
CASE(errors_while_loading, OLD_AND_NEW) { sweep(start_with_a_queue, try_loading); }
CASE(errors_while_copying, "gfx906") { sweep(start_with_a_queue, try_copying); }
CASE(errors_while_locking, "gfx906 no-svm") { sweep(start_with_a_queue, try_locking); }
CASE(errors_while_sharing_pages, "gfx906") { sweep(start_with_a_queue, try_sharing_pages); }
CASE(errors_while_dispatching, "gfx906 kfd=1.11") { sweep(start_with_kernels, try_dispatching); }
CASE(errors_while_dispatching_under_a_trace, "gfx906") { sweep(start_traced, try_dispatching); }
CASE(errors_while_using_images, "gfx906") { sweep(start_with_a_queue, try_imaging); }
CASE(errors_while_adding_a_handler, "gfx906") { sweep(start, try_handlers); }
CASE(errors_while_attaching, "gfx1100,gfx906") { sweep(start, try_attaching); }
CASE(errors_in_virtual_memory, "gfx1100,gfx906") { sweep(start, try_virtual_memory); }

CASE(errors_while_sharing_signals, "gfx906") {
    bytes_kept = SHARED_SIGNAL_BYTES;
    sweep(start, try_sharing_signals);
}

CASE(interrupted_calls_are_repeated, "gfx1100,gfx906 eintr=2|gfx906 kfd=1.11,eintr=3") {
    start();
    expect_everything_works();
    OK(hsa_shut_down());
    expect_at_most(connection_usage());
}

CASE(waits_poll_if_the_driver_cannot_sleep, "gfx906") {
    inject((struct faults){.error = ENOMEM, .request = KFD_WAIT_EVENTS});
    start();
    expect_everything_works();
    CHECK(inject(NO_FAULTS));
}

CASE(an_allocation_gets_past_one_failure, "gfx906") {
    start();
    long nth = 0;
    do {
        inject((struct faults){.error = ENOMEM, .nth = ++nth});
        allocate(&cpu, 3 << 20), allocate(gpus, 3 << 20);
    } while (inject(NO_FAULTS));
    CHECK(nth > 4);
}

CASE(signals_do_without_new_events, OLD_AND_NEW) {
    start();
    // With no event at all waits poll, and later they share the events that there are.
    for (int has_events = 0; has_events < 2; has_events++) {
        inject((struct faults){.error = ENOMEM, .request = KFD_CREATE_EVENT});
        for (int i = 0; i < 100; i++)
            new_signal(0);
        OK(try_handlers(gpus, 0));
        if (has_events)
            expect_everything_works();
        CHECK(inject(NO_FAULTS));
        expect_everything_works();
    }
}

CASE(the_first_copy_does_without_events, "gfx1030") {
    start();
    inject((struct faults){.error = ENOMEM, .request = KFD_CREATE_EVENT});
    OK(try_copying(gpus, 1));
    CHECK(inject(NO_FAULTS) && said("a GPU's fault would be a hang"));
    expect_everything_works();
}

CASE(threads_run_out, "gfx906") {
    start();
    inject((struct faults){.threads = true});
    EXPECT(try_a_queue(gpus, 0), HSA_STATUS_ERROR_OUT_OF_RESOURCES);
    CHECK(said("cannot start the thread"));
    EXPECT(try_handlers(gpus, 0), HSA_STATUS_ERROR_OUT_OF_RESOURCES);
    inject(NO_FAULTS);
    expect_everything_works();

    // An error callback has no caller to refuse, so it runs without a thread of its own.
    struct queue queue;
    load_kernels();
    OK(open_queue(gpus, &queue));
    inject((struct faults){.threads = true});
    launch(&queue, "trap", NULL, 0);
    EXPECT(finish(&queue), HSA_STATUS_ERROR_EXCEPTION);
    close_queue(&queue);
    OK(hsa_shut_down());
    expect_at_most(connection_usage());
}

// Passing over a file or a GPU for this reason would cripple the process for good.
CASE(descriptors_run_out, "gfx1100,gfx906") {
    const char *paths[] = {"topology/nodes", "nodes/0/properties", "nodes/2/gpu_id",
                           "nodes/1/mem_banks", "/dev/kfd", "renderD128", "renderD129"};
    for (size_t i = 0; i < COUNT(paths); i++) {
        inject((struct faults){.error = EMFILE, .paths = {paths[i]}});
        EXPECT(hsa_init(), HSA_STATUS_ERROR_OUT_OF_RESOURCES);
        CHECK(said("Too many open files"));
        expect_at_most((struct usage){0});
    }
    inject(NO_FAULTS);
    start();
    CHECK(gpu_count == 2);

    // What is read on first use is not remembered as absent.
    uint32_t hops = 0, caches[4] = {0};
    for (int has_descriptors = 0; has_descriptors < 2; has_descriptors++) {
        inject(has_descriptors ? NO_FAULTS : (struct faults){.error = EMFILE, .paths = {"/"}});
        hsa_status_t status = has_descriptors ? 0 : HSA_STATUS_ERROR_OUT_OF_RESOURCES;
        EXPECT(hsa_amd_agent_memory_pool_get_info(gpus->handle, cpu.pool,
                                                  HSA_AMD_AGENT_MEMORY_POOL_INFO_NUM_LINK_HOPS, &hops),
               status);
        EXPECT(hsa_agent_get_info(gpus->handle, HSA_AGENT_INFO_CACHE_SIZE, caches), status);
        EXPECT(try_copying(gpus, 1), status);
    }
    CHECK(hops == 1 && caches[0]);
}

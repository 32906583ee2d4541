// Eight threads do every kind of work on two GPUs, while driver calls fail and kernels trap.
// The runner sets SOAK_SECONDS for the long run.
#include "suite.h"

#include <dirent.h>
#include <malloc.h>
#include <time.h>

enum { THREADS = 8, PERIODS = 4 };

static time_t end;
static atomic_long succeeded, refused;

static hsa_status_t try_trapping(struct agent *gpu, uint32_t seed) {
    struct queue queue;
    hsa_status_t status = open_queue(gpu, &queue);
    if (!status) {
        launch(&queue, "trap", NULL, 0);
        EXPECT(finish(&queue), HSA_STATUS_ERROR_EXCEPTION);
    }
    close_queue(&queue);
    return status;
}

static operation *const operations[] = {try_allocating, try_loading,     try_copying, try_locking,
                                        try_handlers,   try_dispatching, try_trapping,
                                        try_imaging};

static void work(int thread) {
    static atomic_uint next_seed;
    unsigned seed = next_seed++;
    do {
        operation *chosen = operations[rand_r(&seed) % COUNT(operations)];
        struct agent *gpu = &gpus[rand_r(&seed) % gpu_count];
        chosen(gpu, rand_r(&seed)) ? refused++ : succeeded++;
    } while (time(NULL) < end);
}

// What the whole process holds, the software GPU included.
struct footprint {
    long heap, mappings, descriptors;
};

static struct footprint footprint(void) {
    struct footprint it = {mallinfo2().uordblks};
    FILE *maps = fopen("/proc/self/maps", "r");
    for (int c; (c = getc(maps)) != EOF;)
        it.mappings += c == '\n';
    fclose(maps);
    DIR *descriptors = opendir("/proc/self/fd");
    while (readdir(descriptors))
        it.descriptors++;
    closedir(descriptors);
    printf("  process: %ld bytes of heap, %ld mappings, %ld descriptors\n", it.heap, it.mappings,
           it.descriptors);
    return it;
}

CASE(soak, "gfx1100,gfx906 eintr=7") {
    int seconds = atoi(getenv("SOAK_SECONDS") ?: "4");
    quiet = true;
    start();
    expect_everything_works();
    load_kernels();
    struct usage most = usage();
    // Each thread may need more signals at once, and each GPU may keep the four buffers of a second queue.
    most.events += 4 * THREADS, most.buffers += 2 * 4, most.mapped_bytes += 2 * (48 << 20);
    // In each arena, each of three pools may keep two spare blocks and eight freed buffers.
    long cores = sysconf(_SC_NPROCESSORS_ONLN), arenas = cores < 2 ? 2 : cores < THREADS ? cores : THREADS;
    most.buffers += arenas * 3 * (2 + 8), most.mapped_bytes += arenas * 3 * (2 + 8) * (4 << 20);
    struct footprint first = {0};
    long injected = 0;
    for (int period = 0; period < PERIODS; period++) {
        inject((struct faults){.error = period % 2 ? EIO : ENOMEM, .one_in = 50});
        end = time(NULL) + seconds / PERIODS;
        on_threads(THREADS, work);
        injected += inject(NO_FAULTS);
        printf("%ld operations right, %ld refused, %ld calls failed\n", succeeded, refused, injected);
        expect_at_most(most);
        print_usage("  runtime", usage());
        struct footprint now = footprint();
        first = period ? first : now;
        CHECK(now.heap <= first.heap + (512 << 10) && now.mappings <= first.mappings + 64 &&
              now.descriptors <= first.descriptors + 6);
    }
    CHECK(succeeded && refused <= injected);
    expect_everything_works();
    OK(hsa_shut_down());
    struct usage left = connection_usage();
    left.events = most.events;
    expect_at_most(left);
}

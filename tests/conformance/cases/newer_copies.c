// Batches of copies.
#include "suite.h"

#include "newer.h"

#define JOB(...) ((struct copy_job){.version = 1, __VA_ARGS__})
#define START(job) hsa_amd_memory_async_batch_copy(&(job), 1, 0, NULL)

static struct copy_job single(void *to, hsa_agent_t to_agent, void *from, hsa_agent_t from_agent,
                              size_t size, hsa_signal_t done) {
    return JOB(.done = done, .from_or_list = from, .from_agent = from_agent, .to_or_list = to,
               .to_agent = to_agent, .size = size);
}

static bool vram_has_pattern(void *vram, hsa_agent_t agent, size_t size, unsigned seed) {
    char *host = allocate_shared(size);
    return copies(host, cpu, vram, agent, size) && has_pattern(host, size, seed);
}

static void *vram_with_pattern(const struct agent *agent, size_t size, unsigned seed) {
    char *host = allocate_shared(size), *vram = allocate(agent->coarse, size);
    fill_pattern(host, size, seed);
    REQUIRE(copies(vram, agent->handle, host, cpu, size));
    return vram;
}

// Each job lowers the signal by one, however many entries it has, and none starts early.
CASE(lists) {
    enum { ENTRIES = 300, EACH = 100 };
    char *host = allocate_shared(ENTRIES * EACH), *vram = allocate(gpus->coarse, ENTRIES * EACH);
    char *other = vram_with_pattern(gpus, 4096, 2), *back = allocate_shared(4096);
    char *within = allocate(gpus->coarse, 4096);
    void *from[ENTRIES], *to[ENTRIES];
    hsa_agent_t agents[ENTRIES];
    size_t sizes[ENTRIES];
    for (int i = 0; i < ENTRIES; i++) {
        from[i] = host + (ENTRIES - 1 - i) * EACH, to[i] = vram + (ENTRIES - 1 - i) * EACH;
        agents[i] = gpu, sizes[i] = EACH;
    }
    hsa_signal_t gate = new_signal(1), done = new_signal(4);
    struct copy_job jobs[] = {
        JOB(.entries = ENTRIES, .done = done, .from_or_list = from, .from_agent = cpu,
            .to_or_list = to, .to_agents = agents, .sizes = sizes),
        single(back, cpu, other, gpu, 4096, done),
        single(within, gpu, other, gpu, 4096, done),
    };
    OK(hsa_amd_memory_async_batch_copy(jobs, COUNT(jobs), 1, &gate));
    // The lists are the caller's again.
    memset(from, 0, sizeof from);
    CHECK(stays_at(gate, 1) && hsa_signal_load_relaxed(done) >= 4 && !has_pattern(back, 4096, 2));
    fill_pattern(host, ENTRIES * EACH, 1);
    hsa_signal_store_screlease(gate, 0);
    CHECK(reaches(done, 1) && stays_at(done, 1));
    CHECK(vram_has_pattern(vram, gpu, ENTRIES * EACH, 1) && has_pattern(back, 4096, 2));
    CHECK(vram_has_pattern(within, gpu, 4096, 2));
}

CASE(broadcast) {
    void *from = vram_with_pattern(gpus, 5000, 3), *to[18] = {allocate_shared(5000)};
    hsa_agent_t agents[18] = {cpu};
    size_t count = 1;
    EACH_GPU(each) {
        to[count] = allocate(each->coarse, 5000);
        agents[count++] = each->handle;
        if (pool_access(gpu, each->coarse) != HSA_AMD_MEMORY_POOL_ACCESS_NEVER_ALLOWED)
            MUST(hsa_amd_agents_allow_access(1, &gpu, NULL, to[count - 1]));
    }
    struct copy_job job = JOB(.type = COPY_BROADCAST, .entries = count, .done = new_signal(1),
                              .from_or_list = from, .from_agent = gpu, .to_or_list = to,
                              .to_agents = agents, .size = 5000);
    OK(START(job));
    CHECK(reaches(job.done, 0) && has_pattern(to[0], 5000, 3));
    for (size_t i = 1; i < count; i++)
        CHECK(vram_has_pattern(to[i], agents[i], 5000, 3));
    job.from_agent = cpu;
    FAILS(INVALID_AGENT, START(job));
}

CASE(swap) {
    // More than passes through the host at once.
    enum { LARGE = (9 << 20) + 64 };
    char *host = allocate_shared(LARGE), *vram = vram_with_pattern(gpus, LARGE, 5);
    fill_pattern(host, LARGE, 4);
    struct copy_job job = single(vram, gpu, host, cpu, LARGE, new_signal(1));
    job.type = COPY_SWAP, job.second_size = LARGE;
    if (!OK(START(job)))
        return;
    CHECK(reaches(job.done, 0) && has_pattern(host, LARGE, 5) && vram_has_pattern(vram, gpu, LARGE, 4));
    job.second_size = 64;
    FAILS(INVALID_ARGUMENT, START(job));
    job.size = 128, job.second_size = 128, job.from_or_list = vram + 64, job.from_agent = gpu;
    FAILS(INVALID_ARGUMENT, START(job));

    void *first[] = {vram_with_pattern(gpus, 256, 6), vram_with_pattern(gpus, 64, 7)};
    void *second[] = {vram_with_pattern(gpus, 256, 8), vram_with_pattern(gpus, 64, 9)};
    job = JOB(.type = COPY_SWAP, .entries = 2, .done = new_signal(1), .from_or_list = first,
              .from_agent = gpu, .to_or_list = second, .to_agents = (hsa_agent_t[]){gpu, gpu},
              .sizes = (size_t[]){256, 64});
    OK(START(job));
    CHECK(reaches(job.done, 0) && vram_has_pattern(first[0], gpu, 256, 8));
    CHECK(vram_has_pattern(second[0], gpu, 256, 6) && vram_has_pattern(second[1], gpu, 64, 7));
}

CASE(boxes) {
    char *vram = vram_with_pattern(gpus, 4096, 1), *host = allocate_shared(4096), source[4096];
    fill_pattern(source, 4096, 1);
    struct copy_corner from[] = {{{vram, 64, 1024}, {4, 1, 0}}, {{vram, 128, 1024}, {0, 2, 1}}};
    struct copy_corner to[] = {{{host, 16, 64}}, {{host + 1024, 32, 64}, {8, 0, 1}}};
    hsa_dim3_t ranges[] = {{12, 3, 1}, {20, 2, 2}};
    struct copy_job job = JOB(.type = COPY_BOXES, .entries = 2, .done = new_signal(1),
                              .from_or_list = from, .from_agent = gpu, .to_or_list = to,
                              .to_agents = (hsa_agent_t[]){cpu, cpu}, .ranges = ranges);
    if (!OK(START(job)))
        return;
    char expected[4096] = {0};
    for (int row = 0; row < 3; row++)
        memcpy(expected + 16 * row, source + 4 + 64 * (1 + row), 12);
    for (int slice = 1; slice < 3; slice++)
        for (int row = 0; row < 2; row++)
            memcpy(expected + 1032 + 64 * slice + 32 * row, source + 1024 * slice + 128 * (2 + row), 20);
    CHECK(reaches(job.done, 0) && !memcmp(host, expected, 4096));
    ranges[1].y = 0;
    FAILS(INVALID_ARGUMENT, START(job));
    ranges[1] = (hsa_dim3_t){33, 1, 1};
    FAILS(INVALID_ARGUMENT, START(job));
}

CASE(times) {
    char *host = allocate_shared(8192), *vram = allocate(gpus->coarse, 8192);
    MUST(hsa_amd_profiling_async_copy_enable(true));
    struct copy_job job = JOB(.entries = 2, .done = new_signal(1), .from_agent = cpu,
                              .from_or_list = (void *[]){host, host + 4096},
                              .to_or_list = (void *[]){vram, vram + 4096},
                              .to_agents = (hsa_agent_t[]){gpu, gpu}, .sizes = (size_t[]){4096, 4});
    OK(START(job));
    CHECK(reaches(job.done, 0));
    hsa_amd_profiling_async_copy_time_t time;
    OK(hsa_amd_profiling_get_async_copy_time(job.done, &time));
    CHECK(time.start != 0 && time.start <= time.end);
}

// A bad job keeps the good one before it from starting.
#define REFUSES(error, change)                                                                     \
    (jobs[1] = jobs[0], jobs[1].change,                                                            \
     STEP(#change, expect_status(hsa_amd_memory_async_batch_copy(jobs, 2, 0, NULL),                \
                                 HSA_STATUS_ERROR_##error)))

CASE(bad_jobs) {
    char *host = allocate_shared(4096), *vram = vram_with_pattern(gpus, 4096, 1);
    hsa_signal_t done = new_signal(2);
    struct copy_job jobs[2] = {single(host, cpu, vram, gpu, 4096, done)};
    FAILS(INVALID_ARGUMENT, hsa_amd_memory_async_batch_copy(NULL, 1, 0, NULL));
    FAILS(INVALID_ARGUMENT, hsa_amd_memory_async_batch_copy(jobs, 0, 0, NULL));
    FAILS(INVALID_ARGUMENT, hsa_amd_memory_async_batch_copy(jobs, 1, 1, NULL));
    FAILS(INVALID_ARGUMENT, hsa_amd_memory_async_batch_copy(jobs, 1, 0, &done));
    REFUSES(INVALID_ARGUMENT, version = 2);
    REFUSES(INVALID_ARGUMENT, type = 7);
    REFUSES(INVALID_ARGUMENT, type = COPY_BROADCAST);
    REFUSES(INVALID_ARGUMENT, type = COPY_SWAP);
    REFUSES(INVALID_ARGUMENT, reserved = 1);
    REFUSES(INVALID_ARGUMENT, second_size = 1);
    REFUSES(INVALID_ARGUMENT, from_or_list = NULL);
    REFUSES(INVALID_ARGUMENT, to_or_list = NULL);
    REFUSES(INVALID_ARGUMENT, wait[0] = 3);
    REFUSES(INVALID_ARGUMENT, signal[0] = 1);
    REFUSES(INVALID_AGENT, from_agent = NONE(hsa_agent_t));
    REFUSES(INVALID_AGENT, to_agent = NONE(hsa_agent_t));
    CHECK(stays_at(done, 2) && !has_pattern(host, 4096, 1));
    REFUSES(INVALID_ARGUMENT, done = NONE(hsa_signal_t));
    REFUSES(INVALID_AGENT, from_agent = cpu);
    REFUSES(INVALID_ARGUMENT, type = COPY_INDIRECT_SOURCE);
    REFUSES(INVALID_ARGUMENT, size = 4097);
    CHECK(stays_at(done, 2));
}

// Whoever set the signal to the number of jobs would otherwise wait for ever.
CASE(empty_job) {
    struct copy_job job = single(allocate(gpus->coarse, 4096), gpu, allocate_shared(4096), cpu, 0, new_signal(1));
    hsa_signal_t gate = new_signal(1);
    OK(hsa_amd_memory_async_batch_copy(&job, 1, 1, &gate));
    CHECK(stays_at(job.done, 1));
    hsa_signal_store_screlease(gate, 0);
    CHECK(reaches(job.done, 0));
}

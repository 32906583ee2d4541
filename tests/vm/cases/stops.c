// Each case shows how often the driver stopped the process's queues while something else went on.
#include "driver.h"

#include <sched.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>

#define ROUNDS 3
#define POOL_BYTES (16 * MIB)

static hsa_queue_t *queue;
static char *pool_memory;

// What a program has by the time it is under way: code, queues, signals and memory of both kinds.
static void start_working(void) {
    queue = new_queue(gpu);
    pool_memory = allocate_shared(POOL_BYTES);
    REQUIRE(works(queue, gpus));
    REQUIRE(copies(allocate(gpus->coarse, CROWDED_OUT), gpu, pool_memory, cpu, MIB));
    watch_driver();
}

static void count_stops(void (*disturb)(void)) {
    long before = driver_events().stops;
    for (int round = 0; round < ROUNDS; round++) {
        disturb();
        await_queue(queue);
        driver_events();
    }
    STEP("stops", show("%ld", driver_events().stops - before));
    CHECK(works(queue, gpus));
}

static void lock_ordinary_memory(void) {
    void *address;
    MUST(hsa_amd_memory_lock(ordinary_memory(4096), 4096, &gpu, 1, &address));
}

static void spawn_child(void) {
    pid_t child;
    REQUIRE(!posix_spawn(&child, "/bin/true", NULL, NULL, (char *[]){"true", NULL}, NULL));
    REQUIRE(waitpid(child, NULL, 0) == child);
}

static void fork_child(void) {
    pid_t child = fork();
    if (!child)
        _exit(0);
    REQUIRE(waitpid(child, NULL, 0) == child);
    memset(pool_memory, 2, POOL_BYTES);
}

CASE(spawn) {
    start_working();
    count_stops(spawn_child);
}

CASE(fork) {
    start_working();
    count_stops(fork_child);
}

CASE(fork_with_lock) {
    lock_ordinary_memory();
    start_working();
    count_stops(fork_child);
}

static long completed_scans(void) {
    long scans = -1;
    FILE *file = fopen("/proc/self/sched", "r");
    for (char line[256]; fgets(line, sizeof line, file);)
        sscanf(line, "mm->numa_scan_seq : %ld", &scans);
    REQUIRE(!fclose(file) && scans >= 0);
    return scans;
}

// Works on the other node until NUMA balancing has been through all of the process's memory.
static void change_node(void) {
    cpu_set_t other;
    CPU_ZERO(&other);
    CPU_SET(!sched_getcpu(), &other);
    REQUIRE(!sched_setaffinity(0, sizeof other, &other));
    for (long before = completed_scans(); completed_scans() < before + 2; driver_events()) {
        await_queue(queue);
        for (size_t i = 0; i < POOL_BYTES; i += 4096)
            pool_memory[i]++;
    }
}

static void count_balancing_stops(void) {
    REQUIRE(cpu_count == 2);
    write_setting("/proc/sys/kernel/numa_balancing", "1");
    write_setting("/sys/kernel/debug/sched/numa_balancing/scan_period_min_ms", "20");
    write_setting("/sys/kernel/debug/sched/numa_balancing/scan_period_max_ms", "40");
    start_working();
    count_stops(change_node);
}

CASE(numa_balancing) { count_balancing_stops(); }

// The program's own memory has no policy, so this shows that the balancing does stop queues.
CASE(numa_balancing_with_lock) {
    lock_ordinary_memory();
    count_balancing_stops();
}

static void compact_memory(void) { write_setting("/proc/sys/vm/compact_memory", "1"); }

// Every runtime has some small pages, which compaction may move once. What it then does to a large
// buffer depends on the runtime.
CASE(compaction) {
    start_working();
    for (int round = 0; round < ROUNDS; round++) {
        compact_memory();
        await_queue(queue);
    }
    allocate_for_gpus(cpus->fine, 256 * MIB);
    count_stops(compact_memory);
}

CASE_WITH(UNSTARTED, vram_pressure) {
    start_rival();
    start_runtime();
    start_working();
    count_stops(crowd_vram);
}

// What a forked child gets of the host pool, and that its stores never reach the parent.
#include "suite.h"

#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define BLOCK (2 << 20)
enum { OWN = 1, LIVE, FREED, LATER };

// The parent goes on, and only then lets the child look.
static int in_late_child(void (*in_parent)(void), void (*in_child)(void)) {
    int ends[2], status;
    CHECK(!pipe(ends));
    pid_t child = fork();
    if (!child) {
        CHECK(read(ends[0], &(char){0}, 1) == 1);
        in_child();
        _exit(0);
    }
    in_parent();
    CHECK(write(ends[1], "", 1) == 1 && waitpid(child, &status, 0) == child);
    return status;
}

static char *kept, *large, *pieces[80];

static void change_and_reuse(void) {
    *kept = LATER;
    for (size_t i = 0; i < COUNT(pieces); i++) {
        OK(hsa_amd_memory_pool_free(pieces[i]));
        *(char *)allocate(&cpu, BLOCK / 4) = LATER;
    }
    OK(hsa_amd_memory_pool_free(large));
}

static void expect_own_in_kept(void) { CHECK(*kept == OWN); }

static void read_and_store(void) {
    CHECK(*large == OWN && in_child(expect_own_in_kept) == 0);
    for (size_t i = 0; i < COUNT(pieces); i++)
        CHECK(*pieces[i] == OWN), *pieces[i] = FREED;
    kept[1] = large[1] = FREED;
}

// There are more blocks than a fork copies.
CASE(a_child_keeps_the_host_pool_as_it_was, "gfx906") {
    start();
    int lowest_free = dup(0);
    CHECK(!close(lowest_free));
    for (size_t i = 0; i < COUNT(pieces); i++)
        *(pieces[i] = allocate(&cpu, BLOCK / 4)) = OWN;
    *(kept = allocate(&cpu, BLOCK)) = *(large = allocate(&cpu, 32 * BLOCK)) = OWN;
    CHECK(dup(0) == lowest_free);
    CHECK(in_late_child(change_and_reuse, read_and_store) == 0 && said("fork does not copy"));
    CHECK(kept[0] == LATER && kept[1] == 0);
    shut_down_without_leaks(0);
}

static void free_and_reuse_kept(void) {
    OK(hsa_amd_memory_pool_free(kept));
    *(char *)allocate(&cpu, BLOCK) = LATER;
}

// A fork copies the newest 32 MiB, so the child still reads the parent's pages of the oldest.
CASE(a_buffer_that_a_child_reads_is_not_reused, "gfx906") {
    start();
    *(kept = allocate(&cpu, BLOCK)) = OWN;
    for (int i = 0; i < 16; i++)
        allocate(&cpu, BLOCK);
    CHECK(in_late_child(free_and_reuse_kept, expect_own_in_kept) == 0);
}

static void store_later(void) { *kept = LATER; }

CASE(empty_blocks_leave_the_copying_to_live_memory, "gfx906") {
    start();
    *(kept = allocate(&cpu, 14 * BLOCK)) = OWN;
    for (size_t bytes = BLOCK / 8; bytes <= 2 * BLOCK; bytes *= 2) {
        for (int i = 0; i < 8; i++)
            pieces[i] = allocate(&cpu, bytes);
        for (int i = 0; i < 8; i++)
            OK(hsa_amd_memory_pool_free(pieces[i]));
    }
    CHECK(in_late_child(store_later, expect_own_in_kept) == 0 && !said("fork"));
}

static void store_in_kept(void) { kept[1] = FREED; }

CASE(each_fork_sees_the_host_pool_anew, "gfx906") {
    start();
    kept = allocate(&cpu, 2);
    CHECK(in_child(store_in_kept) == 0);
    *kept = OWN;
    CHECK(in_child(expect_own_in_kept) == 0 && kept[1] == 0 && !said("fork"));
    pid_t raw = syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
    if (!raw)
        _exit(is_readable(kept));
    int status;
    CHECK(waitpid(raw, &status, 0) == raw && status == 0);
}

static void expect_read_only(void) {
    int ends[2];
    CHECK(*kept == OWN && !pipe(ends) && write(ends[1], "", 1) == 1 && read(ends[0], kept, 1) < 0);
}

CASE(without_a_file_a_child_only_reads_the_host_pool, "gfx906") {
    start();
    allocate(&cpu, 1);
    struct rlimit limit;
    CHECK(!getrlimit(RLIMIT_FSIZE, &limit) && !setrlimit(RLIMIT_FSIZE, &(struct rlimit){BLOCK, limit.rlim_max}));
    *(kept = allocate(&cpu, 2 * BLOCK)) = OWN;
    CHECK(!setrlimit(RLIMIT_FSIZE, &limit) && in_child(expect_read_only) == 0);
}

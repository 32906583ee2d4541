// What every case includes. Each case runs in a process of its own, which a failed check ends.
#pragma once

#include <errno.h>
#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>
#include <hsa/hsa_ven_amd_loader.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#include "../../clients/check.h"
#include "../../conformance/support/newer.h"
#include "rig.h"
#include "spy.h"

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

#define EXPECT(call, status) expect_status(call, (hsa_status_t)(status), #call, __FILE__, __LINE__)
#define OK(call) EXPECT(call, HSA_STATUS_SUCCESS)
void expect_status(hsa_status_t found, hsa_status_t wanted, const char *call, const char *file,
                   int line);

// For what another thread does in its own time. The runner's time limit ends an endless wait.
#define EVENTUALLY(condition)                                                                      \
    while (!(condition))                                                                           \
    usleep(1000)

struct test_case {
    const char *name;
    void (*run)(void);
    // The software GPUs and their options. Each of the machines that `|` separates gets a run.
    const char *machines;
    // If set, the process must print this and abort.
    const char *report;
    struct test_case *next;
};
void add_case(struct test_case *);

#define CASE(function, ...)                                                                        \
    static void function(void);                                                                    \
    __attribute__((constructor)) static void add_##function(void) {                                \
        static struct test_case it = {#function, function, __VA_ARGS__};                           \
        add_case(&it);                                                                             \
    }                                                                                              \
    static void function(void)

// The machine with the oldest driver, which has no event ages (E6), and the one with the newest.
#define OLD_AND_NEW "gfx906 kfd=1.11,small-bar|gfx1100"

// How many times to repeat something: `full`, or fewer under valgrind.
int repeats(int full);
// Runs `work` on `count` threads that start together, each with its number.
void on_threads(int count, void (*work)(int));
// Runs `work` in a forked child, and returns its exit status.
int in_child(void (*work)(void));

static inline bool is_readable(const void *address) {
    // Valgrind would take the probe for a mistake in any call that names this process's own memory.
    struct iovec to = {&(char){0}, 1}, from = {(void *)address, 1};
    bool was_read = process_vm_readv(getpid(), &to, 1, &from, 1, 0) == 1;
    CHECK(was_read || errno == EFAULT);
    return was_read;
}

static inline void shut_down_without_leaks(long shared_signals) {
    OK(hsa_shut_down());
    struct usage most = connection_usage();
    most.mapped_bytes += shared_signals * SHARED_SIGNAL_BYTES / 2;
    expect_at_most(most);
}

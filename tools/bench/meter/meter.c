#include "meter.h"

#include <ctype.h>
#include <dlfcn.h>
#include <linux/ioctl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "counts.h"

enum { FEWEST_BATCHES = 5, MOST_BATCHES = 1000, SHORTEST_RUN_NS = 60000000 };

// In nanoseconds. CPU and IN_IOCTLS concern the measuring thread, and the others the process.
enum { WALL, CPU, ALL_CPU, IN_IOCTLS, IN_RUNTIME, CLOCKS };
static const char *const clock_names[CLOCKS] = {"wall", "cpu", "all_cpu", "in_ioctls",
                                                "in_runtime"};
// These run from the first batch to the report, and so take in the waits between batches.
static const char *const count_names[COUNTS] = {"all_ioctls", "sleeps", "page_faults", "interrupts",
                                                "dispatches"};

static double began[CLOCKS], samples[CLOCKS][MOST_BATCHES], first_began, exec_began;
static long batches, all_operations, ioctls_before, counted_ioctls, first_counts[COUNTS];
static atomic_long ioctls, in_runtime;
static struct meter_function *_Atomic functions;
static atomic_int kfd = -1;
static _Thread_local double in_ioctls;
static int (*next_ioctl)(int, unsigned long, void *);

static double now(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

// Counts the calls of every thread to the compute driver and to the render nodes.
int ioctl(int fd, unsigned long request, void *argument) {
    if (!next_ioctl)
        next_ioctl = dlsym(RTLD_NEXT, "ioctl");
    if (_IOC_TYPE(request) == 'K')
        kfd = fd;
    ioctls += _IOC_TYPE(request) == 'K' || _IOC_TYPE(request) == 'd';
    double before = now(CLOCK_MONOTONIC);
    int result = next_ioctl(fd, request, argument);
    in_ioctls += now(CLOCK_MONOTONIC) - before;
    return result;
}

int meter_kfd(void) { return kfd; }

void meter_add_call(struct meter_function *function, long nanoseconds) {
    in_runtime += nanoseconds;
    __atomic_add_fetch(&function->nanoseconds, nanoseconds, __ATOMIC_RELAXED);
    if (!__atomic_exchange_n(&function->is_listed, 1, __ATOMIC_RELAXED))
        function->next = atomic_exchange(&functions, function);
}

// The software GPU builds its machine at the first look. That time is not the runtime's.
__attribute__((constructor)) static void build_the_machine(void) {
    double before = now(CLOCK_MONOTONIC);
    access("/dev/dri/renderD128", R_OK);
    const char *exec = getenv("BENCH_EXEC_NS");
    exec_began = (exec ? atof(exec) : before) + now(CLOCK_MONOTONIC) - before;
}

void meter_start(void) {
    if (!batches) {
        read_counts(first_counts);
        first_counts[IOCTLS] = ioctls;
        for (struct meter_function *it = functions; it; it = it->next)
            it->nanoseconds = 0;
    }
    ioctls_before = ioctls;
    began[IN_RUNTIME] = in_runtime;
    began[IN_IOCTLS] = in_ioctls;
    began[ALL_CPU] = now(CLOCK_PROCESS_CPUTIME_ID);
    began[CPU] = now(CLOCK_THREAD_CPUTIME_ID);
    began[WALL] = now(CLOCK_MONOTONIC);
    first_began = batches ? first_began : began[WALL];
}

void meter_stop(long operations) {
    double ended[CLOCKS];
    ended[WALL] = now(CLOCK_MONOTONIC);
    ended[CPU] = now(CLOCK_THREAD_CPUTIME_ID);
    ended[ALL_CPU] = now(CLOCK_PROCESS_CPUTIME_ID);
    ended[IN_IOCTLS] = in_ioctls;
    ended[IN_RUNTIME] = in_runtime;
    for (int clock = 0; clock < CLOCKS; clock++)
        samples[clock][batches] = (ended[clock] - began[clock]) / operations;
    batches++, all_operations += operations, counted_ioctls += ioctls - ioctls_before;
}

void meter_stop_since_exec(void) {
    began[WALL] = exec_began;
    meter_stop(1);
}

int meter_wants_more(void) {
    return batches < FEWEST_BATCHES ||
           (batches < MOST_BATCHES && now(CLOCK_MONOTONIC) - first_began < SHORTEST_RUN_NS);
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

// Also names each runtime that is mapped. The software GPU's code and data are left out. Its heap
// cannot be told from the runtime's.
static long resident_bytes(void) {
    long resident_kib = 0, kib;
    char line[4400];
    FILE *file = fopen("/proc/self/smaps", "r");
    for (int is_emulator = 0; fgets(line, sizeof line, file);) {
        if (sscanf(line, "Rss: %ld", &kib) == 1 && !is_emulator)
            resident_kib += kib;
        else if (isdigit(line[0]) || islower(line[0]))
            is_emulator = !!strstr(line, "libhsa_vgpu_shim.so");
        if (strstr(line, "runtime64.so") && strstr(line, " r-xp "))
            printf("\nruntime %s", strchr(line, '/'));
    }
    fclose(file);
    return resident_kib * 1024;
}

// Unlike that of `getrusage`, this peak does not carry over an exec.
static long peak_bytes(void) {
    long kib = 0;
    char line[256];
    FILE *file = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, file) && sscanf(line, "VmHWM: %ld", &kib) != 1)
        ;
    fclose(file);
    return kib * 1024;
}

void meter_report(void) {
    long counts[COUNTS] = {[IOCTLS] = ioctls};
    read_counts(counts);
    long resident = resident_bytes();
    printf("\n{\"resident\": %ld, \"peak\": %ld, ", resident, peak_bytes());
    for (int clock = 0; clock < CLOCKS; clock++) {
        qsort(samples[clock], batches, sizeof(double), ascending);
        printf("\"%s\": %f, ", clock_names[clock], samples[clock][batches / 2]);
    }
    for (int count = 0; count < COUNTS; count++) {
        double total = counts[count] - first_counts[count];
        printf("\"%s\": %f, ", count_names[count], total / all_operations);
    }
    for (struct meter_function *it = functions; it; it = it->next)
        printf("\"%s\": %f, ", it->name, (double)it->nanoseconds / all_operations);
    printf("\"operations\": %ld, \"all_dispatches\": %ld, ", all_operations, counts[DISPATCHES]);
    printf("\"ioctls\": %f}\n", (double)counted_ioctls / all_operations);
    fflush(stdout);
}

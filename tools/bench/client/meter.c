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

enum { FEWEST_BATCHES = 5, MOST_BATCHES = 1000, SHORTEST_RUN_NS = 60000000 };

// In nanoseconds. CPU and IN_IOCTLS concern the measuring thread, and ALL_CPU the process.
enum { WALL, CPU, ALL_CPU, IN_IOCTLS, CLOCKS };
static const char *const names[CLOCKS] = {"wall", "cpu", "all_cpu", "in_ioctls"};

static double began[CLOCKS], samples[CLOCKS][MOST_BATCHES], first_began, exec_began;
static long batches, all_operations, ioctls_before, counted_ioctls;
static atomic_long ioctls;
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

// The software GPU builds its machine at the first look. That time is not the runtime's.
__attribute__((constructor)) static void build_the_machine(void) {
    double before = now(CLOCK_MONOTONIC);
    access("/dev/dri/renderD128", R_OK);
    const char *exec = getenv("BENCH_EXEC_NS");
    exec_began = (exec ? atof(exec) : before) + now(CLOCK_MONOTONIC) - before;
}

void meter_start(void) {
    ioctls_before = ioctls;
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

void meter_report(void) {
    // The software GPU's code and data are left out. Its heap cannot be told from the runtime's.
    long resident_kib = 0, kib;
    char line[4400];
    FILE *file = fopen("/proc/self/smaps", "r");
    for (int is_emulator = 0; fgets(line, sizeof line, file);) {
        if (sscanf(line, "Rss: %ld", &kib) == 1 && !is_emulator)
            resident_kib += kib;
        else if (isdigit(line[0]) || islower(line[0]))
            is_emulator = !!strstr(line, "libhsa_vgpu_shim.so");
        // Which runtime answered.
        if (strstr(line, "runtime64.so") && strstr(line, " r-xp "))
            printf("runtime %s", strchr(line, '/'));
    }
    fclose(file);

    printf("{\"resident\": %ld, ", resident_kib * 1024);
    for (int clock = 0; clock < CLOCKS; clock++) {
        qsort(samples[clock], batches, sizeof(double), ascending);
        printf("\"%s\": %f, ", names[clock], samples[clock][batches / 2]);
    }
    printf("\"ioctls\": %f}\n", (double)counted_ioctls / all_operations);
    fflush(stdout);
}

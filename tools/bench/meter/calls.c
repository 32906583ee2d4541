// A preloaded library that adds up the time inside the runtime's functions, on all threads.
// It is built with a header `timed.h`, which has TIMED(name) for each.
#include <dlfcn.h>
#include <time.h>

#include "meter.h"

// A callback's calls are part of the call that runs it.
static _Thread_local __attribute__((tls_model("initial-exec"))) int is_inside;

// Every argument is an integer or a pointer, and is passed on whether it is there or not.
#define PARAMETERS                                                                                 \
    long a, long b, long c, long d, long e, long f, long g, long h, long i, long j, long k, long l
#define ARGUMENTS a, b, c, d, e, f, g, h, i, j, k, l

static long now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

#define TIMED(name)                                                                                \
    static long (*next_##name)(PARAMETERS);                                                        \
    __attribute__((noinline)) static long timed_##name(PARAMETERS) {                               \
        next_##name = next_##name ?: dlsym(RTLD_NEXT, #name);                                      \
        if (is_inside)                                                                             \
            return next_##name(ARGUMENTS);                                                         \
        static struct meter_function function = {#name};                                           \
        is_inside = 1;                                                                             \
        long before = now(), result = next_##name(ARGUMENTS);                                      \
        meter_add_call(&function, now() - before);                                                 \
        is_inside = 0;                                                                             \
        return result;                                                                             \
    }                                                                                              \
    long name(PARAMETERS) {                                                                        \
        return is_inside && next_##name ? next_##name(ARGUMENTS) : timed_##name(ARGUMENTS);        \
    }

#include "timed.h"

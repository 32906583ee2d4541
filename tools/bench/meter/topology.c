// Sends reads of the driver's topology to the copy in $BENCH_TOPOLOGY. The software GPU's own files
// cost several times as much as sysfs's, which would count against the runtime that reads more.
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST_PATH = 4096 };

static const char *redirect(const char *path, char *buffer) {
    static const char *const roots[] = {"/sys/devices/virtual/kfd/kfd/topology",
                                        "/sys/class/kfd/kfd/topology"};
    for (int i = 0; path && i < 2; i++) {
        if (strncmp(path, roots[i], strlen(roots[i])))
            continue;
        const char *copy = getenv("BENCH_TOPOLOGY"), *rest = path + strlen(roots[i]);
        if (copy && strlen(copy) + strlen(rest) < LONGEST_PATH)
            return strcat(strcpy(buffer, copy), rest);
    }
    return path;
}

// The other arguments are integers or pointers, and are passed on whether they are there or not.
#define REDIRECTED(name)                                                                           \
    long redirected_##name(const char *path, long second, long third) __asm__(#name);              \
    long redirected_##name(const char *path, long second, long third) {                            \
        static long (*next)(const char *, long, long);                                             \
        char buffer[LONGEST_PATH];                                                                 \
        next = next ?: dlsym(RTLD_NEXT, #name);                                                    \
        return next(redirect(path, buffer), second, third);                                        \
    }

REDIRECTED(open)
REDIRECTED(open64)
REDIRECTED(fopen)
REDIRECTED(fopen64)
REDIRECTED(opendir)

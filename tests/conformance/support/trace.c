#include "suite.h"

#include <fcntl.h>
#include <stdarg.h>

static int log_file(void) {
    static int file;
    const char *path = getenv("HSA_VGPU_LOG");
    REQUIRE(path != NULL);
    if (!file)
        file = open(path, O_WRONLY | O_APPEND | O_CREAT, 0600);
    REQUIRE(file > 0);
    return file;
}

void trace(const char *topic, const char *format, ...) {
    char title[128];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(title, sizeof title, format, arguments);
    va_end(arguments);
    dprintf(log_file(), "suite-trace %s %s\n", topic, title);
    scope("%s", title);
}

// Each submission starts with an HDP flush and ends with a trap, after it has completed its signal.
static bool is_sdma_busy(void) {
    FILE *log = fopen(getenv("HSA_VGPU_LOG"), "r");
    char line[4096];
    int unfinished = 0;
    REQUIRE(log != NULL);
    while (fgets(line, sizeof line, log))
        if (!strncmp(line, "sdma ", 5))
            unfinished += !!strstr(line, " Poll [8,") - !!strstr(line, " Trap ");
    fclose(log);
    return unfinished > 0;
}

void end_trace(void) {
    for (int tries = 0; tries < 1000 && is_sdma_busy(); tries++)
        usleep(5000);
    dprintf(log_file(), "suite-end\n");
}

void name_range(const char *name, const void *start, size_t size) {
    dprintf(log_file(), "suite-name %s %lx %zx\n", name, (uint64_t)start, size);
}

hsa_signal_t name_signal(const char *name, hsa_signal_t signal) {
    // The handle is the address of an amd_signal_t (E4).
    const uint64_t *fields = (const uint64_t *)signal.handle;
    dprintf(log_file(), "suite-signal %s %lx %lx %x\n", name, signal.handle, fields[2],
            (uint32_t)fields[3]);
    return signal;
}

void trace_memory(const char *title, const void *address) {
    dprintf(log_file(), "suite-memory %lx %s\n", (uint64_t)address, title);
}

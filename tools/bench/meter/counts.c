#include "counts.h"

#include <dirent.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

// The start of one of a thread's files. It is empty if the thread has ended.
static const char *read_thread(const char *thread, const char *name) {
    static char text[4096];
    snprintf(text, sizeof text, "/proc/self/task/%s/%s", thread, name);
    FILE *file = fopen(text, "r");
    text[file ? fread(text, 1, sizeof text - 1, file) : 0] = 0;
    if (file)
        fclose(file);
    return text;
}

static void leave_out_the_software_gpu(long counts[COUNTS]) {
    DIR *threads = opendir("/proc/self/task");
    for (struct dirent *thread; (thread = readdir(threads));) {
        long faults;
        const char *stat = read_thread(thread->d_name, "stat");
        if (sscanf(stat, "%*d (vgpu-%*d) %*c %*d %*d %*d %*d %*d %*u %ld", &faults) != 1)
            continue;
        const char key[] = "\nvoluntary_ctxt_switches:";
        counts[PAGE_FAULTS] -= faults;
        counts[SLEEPS] -= atol(strstr(read_thread(thread->d_name, "status"), key) + strlen(key));
    }
    closedir(threads);
}

// Those of all the machine's cards, on all processors.
static long interrupts_of_the_driver(void) {
    long total = 0;
    char *line = NULL;
    FILE *file = fopen("/proc/interrupts", "r");
    for (size_t size; getline(&line, &size, file) > 0;) {
        if (!strstr(line, "amdgpu"))
            continue;
        for (char *start = NULL, *end = strchr(line, ':') + 1; start != end;)
            total += strtol(start = end, &end, 10);
    }
    free(line), fclose(file);
    return total;
}

void read_counts(long counts[COUNTS]) {
    long (*emulated)(const char *) = dlsym(RTLD_DEFAULT, "hsa_vgpu_counter");
    counts[INTERRUPTS] = emulated ? emulated("interrupts") : interrupts_of_the_driver();
    counts[DISPATCHES] = emulated ? emulated("dispatches") : 0;
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    counts[SLEEPS] = usage.ru_nvcsw, counts[PAGE_FAULTS] = usage.ru_minflt;
    if (emulated)
        leave_out_the_software_gpu(counts);
}

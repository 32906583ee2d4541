// Loads, uses and unloads the runtime again and again. It is a program of its own, since the suite
// is linked to the runtime and so could never unload it.
#include <dlfcn.h>
#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>
#include <string.h>
#include <unistd.h>

#include "../clients/check.h"

#define CALL(name, ...) ((typeof(&name))dlsym(library, #name))(__VA_ARGS__)

static hsa_status_t keep_last(hsa_agent_t agent, void *last) {
    *(hsa_agent_t *)last = agent;
    return HSA_STATUS_SUCCESS;
}

static int count_lines(const char *path) {
    int count = 0;
    FILE *file = fopen(path, "r");
    for (int c; (c = getc(file)) != EOF;)
        count += c == '\n';
    fclose(file);
    return count;
}

int main(int count, char **arguments) {
    // `hsa run` preloads the software GPU and then the runtime. The last is not wanted.
    char *runtime = strrchr(getenv("LD_PRELOAD"), ':');
    if (runtime && strstr(runtime, "runtime64")) {
        *runtime = 0;
        CHECK(!execv(arguments[0], arguments));
    }
    CHECK(!dlsym(RTLD_DEFAULT, "hsa_init"));
    int mappings = 0, free_descriptor = 0;
    for (int round = 0; round < 24; round++) {
        void *library = dlopen("libhsa-runtime64.so.1", RTLD_NOW);
        hsa_agent_t gpu;
        hsa_queue_t *queue;
        CHECK(library && !CALL(hsa_init) && !CALL(hsa_iterate_agents, keep_last, &gpu));
        CHECK(!CALL(hsa_queue_create, gpu, 64, HSA_QUEUE_TYPE_MULTI, NULL, NULL, 0, 0, &queue));
        // Every other time, the library is closed while its threads run, and opened to end them.
        if (round % 2)
            CHECK(!dlclose(library) && (library = dlopen("libhsa-runtime64.so.1", RTLD_NOW)));
        CHECK(!CALL(hsa_shut_down) && !dlclose(library));
        int descriptor = dup(0);
        close(descriptor);
        if (round == 3)
            mappings = count_lines("/proc/self/maps"), free_descriptor = descriptor;
        // The software GPU may start another thread, with a stack and a heap.
        CHECK(round < 3 || (count_lines("/proc/self/maps") < mappings + 16 && descriptor <= free_descriptor));
    }
    return passed();
}

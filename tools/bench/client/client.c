// client RUNTIME CASE [NUMBER [PATH]]
#include "client.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/stat.h>

struct functions hsa;
hsa_agent_t gpu, cpu;
hsa_amd_memory_pool_t vram, host_memory, kernargs;
static const char *runtime;

void fail(const char *file, int line, const char *condition) {
    fprintf(stderr, "%s:%d: failed: %s\n", file, line, condition);
    _exit(1);
}

void open_runtime(void) {
    void *library = dlopen(runtime, RTLD_LAZY);
    if (!library)
        fail(__FILE__, __LINE__, dlerror());
#define FIND(name) CHECK(hsa.name = dlsym(library, "hsa_" #name));
    FUNCTIONS(FIND)
}

static hsa_status_t note_pool(hsa_amd_memory_pool_t pool, void *owner) {
    hsa_amd_segment_t segment;
    uint32_t flags = 0;
    OK(hsa.amd_memory_pool_get_info(pool, HSA_AMD_MEMORY_POOL_INFO_SEGMENT, &segment));
    if (segment == HSA_AMD_SEGMENT_GLOBAL)
        OK(hsa.amd_memory_pool_get_info(pool, HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS, &flags));
    if (owner == &gpu && flags == HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED)
        vram = pool;
    if (owner == &cpu && flags == HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_FINE_GRAINED)
        host_memory = pool;
    if (owner == &cpu && flags & HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_KERNARG_INIT)
        kernargs = pool;
    return HSA_STATUS_SUCCESS;
}

static hsa_status_t note_agent(hsa_agent_t agent, void *unused) {
    hsa_device_type_t type;
    OK(hsa.agent_get_info(agent, HSA_AGENT_INFO_DEVICE, &type));
    hsa_agent_t *first = type == HSA_DEVICE_TYPE_GPU ? &gpu : &cpu;
    if (first->handle)
        return HSA_STATUS_SUCCESS;
    *first = agent;
    return hsa.amd_agent_iterate_memory_pools(agent, note_pool, first);
}

void start(void) {
    open_runtime();
    OK(hsa.init());
    OK(hsa.iterate_agents(note_agent, NULL));
    CHECK(vram.handle && host_memory.handle && kernargs.handle);
}

struct file read_file(const char *path) {
    struct stat status;
    int fd = open(path, O_RDONLY);
    CHECK(fd >= 0 && !fstat(fd, &status));
    struct file file = {malloc(status.st_size), status.st_size};
    CHECK(read(fd, file.bytes, file.size) == status.st_size && !close(fd));
    return file;
}

void *allocate(hsa_amd_memory_pool_t pool, size_t bytes) {
    void *memory;
    OK(hsa.amd_memory_pool_allocate(pool, bytes, 0, &memory));
    return memory;
}

hsa_signal_t new_signal(hsa_signal_value_t value) {
    hsa_signal_t signal;
    OK(hsa.signal_create(value, 0, NULL, &signal));
    return signal;
}

void await_zero(hsa_signal_t signal, hsa_wait_state_t state) {
    while (hsa.signal_wait_scacquire(signal, HSA_SIGNAL_CONDITION_EQ, 0, UINT64_MAX, state))
        ;
}

hsa_queue_t *new_queue(void) {
    hsa_queue_t *queue;
    OK(hsa.queue_create(gpu, 4096, HSA_QUEUE_TYPE_MULTI, NULL, NULL, UINT32_MAX, UINT32_MAX,
                        &queue));
    return queue;
}

hsa_executable_t load(struct file code) {
    hsa_code_object_reader_t reader;
    hsa_executable_t executable;
    OK(hsa.code_object_reader_create_from_memory(code.bytes, code.size, &reader));
    OK(hsa.executable_create_alt(HSA_PROFILE_BASE, HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT, NULL,
                                 &executable));
    OK(hsa.executable_load_agent_code_object(executable, gpu, reader, NULL, NULL));
    OK(hsa.executable_freeze(executable, NULL));
    OK(hsa.code_object_reader_destroy(reader));
    return executable;
}

uint64_t ask_kernel(hsa_executable_t executable, const char *name,
                    hsa_executable_symbol_info_t what) {
    hsa_executable_symbol_t symbol;
    uint64_t answer = 0;
    OK(hsa.executable_get_symbol_by_name(executable, name, &gpu, &symbol));
    OK(hsa.executable_symbol_get_info(symbol, what, &answer));
    return answer;
}

uint64_t find_kernel(hsa_executable_t executable, const char *name) {
    return ask_kernel(executable, name, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT);
}

uint64_t find_copy(hsa_executable_t executable, long number) {
    char name[32];
    snprintf(name, sizeof name, "work_%ld.kd", number);
    return find_kernel(executable, name);
}

static atomic_long busy_threads;

static void *repeat(void *work) {
    ((void (*)(void))work)();
    for (busy_threads++;;)
        ((void (*)(void))work)();
    return NULL;
}

void keep_busy(long threads, void (*work)(void)) {
    pthread_t other;
    for (long i = 0; i < threads; i++)
        CHECK(!pthread_create(&other, NULL, repeat, work));
    while (busy_threads < threads)
        ;
}

int main(int count, char **arguments) {
    extern const struct bench_case __start_cases[], __stop_cases[];
    CHECK(count >= 3);
    runtime = arguments[1];
    for (const struct bench_case *it = __start_cases; it < __stop_cases; it++)
        if (!strcmp(it->name, arguments[2])) {
            it->run(count > 3 ? atol(arguments[3]) : 0, count > 4 ? arguments[4] : NULL);
            meter_report();
            _exit(0);
        }
    fail(__FILE__, __LINE__, "there is a case of that name");
}

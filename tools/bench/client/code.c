// Loading code, and finding its kernels.
#include "client.h"

// `number` divides the cost.
CASE(loads) {
    start();
    struct file code = read_file(path);
    OK(hsa.executable_destroy(load(code)));
    while (meter_wants_more()) {
        meter_start();
        OK(hsa.executable_destroy(load(code)));
        meter_stop(number);
    }
}

// Only the driver's part, and one copy of the file. With a small BAR, it goes to host memory.
CASE(loads_floor) {
    start();
    struct file code = read_file(path);
    hsa_amd_memory_pool_access_t access;
    OK(hsa.amd_agent_memory_pool_get_info(cpu, vram, HSA_AMD_AGENT_MEMORY_POOL_INFO_ACCESS,
                                          &access));
    hsa_amd_memory_pool_t pool = access ? vram : host_memory;
    REPEAT(1, {
        void *image = allocate(pool, code.size);
        OK(hsa.amd_agents_allow_access(1, &cpu, NULL, image));
        OK(hsa.amd_memory_pool_free(memcpy(image, code.bytes, code.size)));
    });
}

// The object has the kernels work_0 and up, `number` of them.
CASE(symbols) {
    start();
    hsa_executable_t executable = load(read_file(path));
    char(*names)[32] = malloc(number * sizeof *names);
    for (long i = 0; i < number; i++)
        snprintf(names[i], sizeof *names, "work_%ld.kd", i);
    REPEAT(number, find_kernel(executable, names[i]));
}

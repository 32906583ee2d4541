// Loading code, and finding its kernels.
#include "client.h"

#include <elf.h>
#include <hsa/hsa_ven_amd_loader.h>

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

// How much of a file its loadable segments span.
static size_t loaded_bytes(struct file code) {
    Elf64_Ehdr *header = code.bytes;
    Elf64_Phdr *segments = (Elf64_Phdr *)((char *)header + header->e_phoff);
    size_t end = 0;
    for (int i = 0; i < header->e_phnum; i++)
        if (segments[i].p_type == PT_LOAD && segments[i].p_filesz)
            end = segments[i].p_offset + segments[i].p_filesz;
    return end;
}

// Only the driver's part, and one copy of the segments. With a small BAR, it goes to host memory.
CASE(loads_floor) {
    start();
    struct file code = read_file(path);
    code.size = loaded_bytes(code);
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

// What HIP 6 does for each kernel: it adds up the sizes of the executable's constants.
static hsa_status_t ask_whether_constant(hsa_executable_t unused, hsa_executable_symbol_t symbol,
                                         void *visited) {
    bool is_constant = false;
    hsa.executable_symbol_get_info(symbol, HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_IS_CONST,
                                   &is_constant);
    *(long *)visited += !is_constant;
    return HSA_STATUS_SUCCESS;
}

// The object has `number` kernels.
CASE(iterations) {
    start();
    hsa_executable_t executable = load(read_file(path));
    REPEAT(10, {
        long visited = 0;
        OK(hsa.executable_iterate_symbols(executable, ask_whether_constant, &visited));
        CHECK(visited == number);
    });
}

static hsa_executable_t *load_many(struct file code, long count) {
    hsa_executable_t *executables = malloc(count * sizeof *executables);
    for (long i = 0; i < count; i++)
        executables[i] = load(code);
    return executables;
}

CASE(many_executables) {
    start();
    struct file code = read_file(path);
    OK(hsa.executable_destroy(load(code)));
    meter_start();
    hsa_executable_t *executables = load_many(code, number);
    for (long i = 0; i < number; i++)
        OK(hsa.executable_destroy(executables[i]));
    meter_stop(number);
}

// Each query is about the kernel of one of `number` executables, in a random order.
CASE(address_queries) {
    start();
    hsa_executable_t *executables = load_many(read_file(path), number), found;
    void **kernels = malloc(number * sizeof *kernels);
    for (long i = 0; i < number; i++)
        kernels[i] = (void *)find_kernel(executables[i], "work.kd");
    hsa_ven_amd_loader_1_00_pfn_t loader;
    OK(hsa.system_get_major_extension_table(HSA_EXTENSION_AMD_LOADER, 1, sizeof loader, &loader));
    REPEAT(2000, {
        long which = random_below(number);
        OK(loader.hsa_ven_amd_loader_query_executable(kernels[which], &found));
        CHECK(found.handle == executables[which].handle);
    });
}

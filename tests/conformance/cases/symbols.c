// An executable's symbols, and linking across code objects and the host.
#include "suite.h"

#define SYMBOL(name, kind, size) ATTRIBUTE(HSA_EXECUTABLE_SYMBOL_INFO_, name, kind, size)
#define ADDRESS HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_ADDRESS

static const struct attribute variable[] = {
    SYMBOL(VARIABLE_ADDRESS, VARYING, 8), SYMBOL(VARIABLE_ALLOCATION, NUMBER, 4),
    SYMBOL(VARIABLE_SEGMENT, NUMBER, 4),  SYMBOL(VARIABLE_ALIGNMENT, NUMBER, 4),
    SYMBOL(VARIABLE_SIZE, NUMBER, 4),     SYMBOL(VARIABLE_IS_CONST, NUMBER, 1),
};

static const struct attribute kernel[] = {
    SYMBOL(KERNEL_OBJECT, VARYING, 8),
    SYMBOL(KERNEL_KERNARG_SEGMENT_SIZE, NUMBER, 4),
    SYMBOL(KERNEL_KERNARG_SEGMENT_ALIGNMENT, NUMBER, 4),
    SYMBOL(KERNEL_GROUP_SEGMENT_SIZE, NUMBER, 4),
    SYMBOL(KERNEL_PRIVATE_SEGMENT_SIZE, NUMBER, 4),
    SYMBOL(KERNEL_DYNAMIC_CALLSTACK, NUMBER, 1),
    SYMBOL(KERNEL_CALL_CONVENTION, NUMBER, 4),
};

static const struct attribute function[] = {
    SYMBOL(INDIRECT_FUNCTION_OBJECT, VARYING, 8),
    SYMBOL(INDIRECT_FUNCTION_CALL_CONVENTION, NUMBER, 4),
};

QUERY(hsa_executable_symbol_get_info, hsa_executable_symbol_t)

static void show_symbol(hsa_executable_t executable, const char *name) {
    uint64_t symbol = find_symbol(executable, gpu, name).handle;
    bool is_kernel = strstr(name, ".kd");
    const struct attribute common[] = {
        SYMBOL(TYPE, NUMBER, 4),
        SYMBOL(NAME_LENGTH, NUMBER, 4),
        SYMBOL(NAME, TEXT, strlen(name)),
        SYMBOL(MODULE_NAME_LENGTH, NUMBER, 4),
        SYMBOL(MODULE_NAME, TEXT, 0),
        SYMBOL(AGENT, AGENT, 8),
        SYMBOL(LINKAGE, NUMBER, 4),
        SYMBOL(IS_DEFINITION, NUMBER, 1),
    };
    scope("%s", name);
    SHOW_ATTRIBUTES(hsa_executable_symbol_get_info, symbol, common, true);
    SHOW_ATTRIBUTES(hsa_executable_symbol_get_info, symbol, kernel, is_kernel);
    SHOW_ATTRIBUTES(hsa_executable_symbol_get_info, symbol, variable, !is_kernel);
    SHOW_ATTRIBUTES(hsa_executable_symbol_get_info, symbol, function, false);
}

CASE(attributes) {
    hsa_executable_t basic = load(gpus, "basic");
    show_symbol(basic, "reverse.kd");
    show_symbol(basic, "counter");
    show_symbol(basic, "zeroed");
    show_symbol(basic, "primes");
    show_symbol(load(gpus, "basic-v4"), "add.kd");
    show_symbol(load(gpus, "scratch"), "spill.kd");
    show_symbol(load(gpus, "recursive"), "recurse.kd");
}

static uint32_t *address_of(hsa_executable_t executable, const char *name) {
    return (uint32_t *)symbol_number(find_symbol(executable, gpu, name), ADDRESS);
}

CASE(variables) {
    hsa_executable_t executable = load(gpus, "basic");
    uint32_t words[64], *out = allocate_shared(4096), hundred = 100;
    OK(hsa_memory_copy(words, address_of(executable, "primes"), 16));
    CHECK(words[0] == 2 && words[3] == 7);
    OK(hsa_memory_copy(words, address_of(executable, "zeroed"), sizeof words));
    CHECK(!memcmp(words, zeroed_memory, sizeof words));
    OK(hsa_memory_copy(address_of(executable, "counter"), &hundred, 4));
    CHECK(run(new_queue(gpu), dispatch_packet(executable, gpu, "count", out, NULL, 1)));
    CHECK(copies(out + 1, cpu, address_of(executable, "counter"), gpu, 4));
    CHECK(out[0] == 103 && out[1] == 103);

    // HIP asks this before it copies to a variable.
    hsa_amd_pointer_info_t info = {.size = sizeof info};
    OK(hsa_amd_pointer_info(address_of(executable, "counter"), &info, NULL, NULL, NULL));
    SHOW(info.type);
    SHOW_TEXT(agent_label(info.agentOwner));
}

static hsa_status_t collect(hsa_executable_t executable, hsa_executable_symbol_t symbol,
                            void *handles) {
    return handles ? collect_handle((hsa_agent_t){symbol.handle}, handles) : HSA_STATUS_INFO_BREAK;
}

static hsa_status_t collect_of_agent(hsa_executable_t executable, hsa_agent_t agent,
                                     hsa_executable_symbol_t symbol, void *handles) {
    return agent.handle == gpu.handle ? collect(executable, symbol, handles) : HSA_STATUS_ERROR;
}

static const char *names_of(struct handles *symbols) {
    return sorted_names(query_hsa_executable_symbol_get_info, symbols);
}

CASE(iteration) {
    hsa_executable_t executable = load(gpus, "basic"), none = {0};
    struct handles all = {0}, of_gpu = {0}, of_cpu = {0}, of_program = {0};
    OK(hsa_executable_iterate_symbols(executable, collect, &all));
    SHOW_TEXT(names_of(&all));
    OK(hsa_executable_iterate_agent_symbols(executable, gpu, collect_of_agent, &of_gpu));
    SHOW_TEXT(names_of(&of_gpu));
    OK(hsa_executable_iterate_agent_symbols(executable, cpu, collect_of_agent, &of_cpu));
    OK(hsa_executable_iterate_program_symbols(executable, collect, &of_program));
    CHECK(of_gpu.count == all.count && of_cpu.count == 0 && of_program.count == 0);
    RETURNS(HSA_STATUS_INFO_BREAK, hsa_executable_iterate_symbols(executable, collect, NULL));
    FAILS(INVALID_ARGUMENT, hsa_executable_iterate_symbols(executable, NULL, NULL));
    FAILS(INVALID_ARGUMENT, hsa_executable_iterate_agent_symbols(executable, gpu, NULL, NULL));
    FAILS(INVALID_ARGUMENT, hsa_executable_iterate_program_symbols(executable, NULL, NULL));
    FAILS(INVALID_EXECUTABLE, hsa_executable_iterate_symbols(none, collect, NULL));
    FAILS(INVALID_EXECUTABLE, hsa_executable_iterate_agent_symbols(none, gpu, collect_of_agent, 0));
    FAILS(INVALID_EXECUTABLE, hsa_executable_iterate_program_symbols(none, collect, NULL));
}

CASE(lookup) {
    hsa_executable_t executable = load(gpus, "basic"), none = {0};
    hsa_executable_symbol_t symbol, add = find_symbol(executable, gpu, "add.kd");
    uint64_t value;
    OK(hsa_executable_get_symbol(executable, NULL, "add.kd", gpu, 0, &symbol));
    CHECK(symbol.handle == add.handle);
    OBSERVE(hsa_executable_get_symbol(executable, "", "add.kd", gpu, 0, &symbol));
    OBSERVE(hsa_executable_get_symbol(executable, "module", "add.kd", gpu, 0, &symbol));
    FAILS(INVALID_SYMBOL_NAME, hsa_executable_get_symbol(executable, NULL, "no", gpu, 0, &symbol));
    FAILS(INVALID_ARGUMENT, hsa_executable_get_symbol(executable, NULL, NULL, gpu, 0, &symbol));
#define FIND(name, agent) hsa_executable_get_symbol_by_name(executable, name, agent, &symbol)
    OBSERVE(FIND("add", &gpu));
    FAILS(INVALID_SYMBOL_NAME, FIND("no", &gpu));
    FAILS(INVALID_SYMBOL_NAME, FIND("", &gpu));
    FAILS(INVALID_SYMBOL_NAME, FIND("add.kd", &cpu));
    FAILS(INVALID_SYMBOL_NAME, FIND("add.kd", NULL));
    FAILS(INVALID_ARGUMENT, FIND(NULL, &gpu));
    FAILS(INVALID_ARGUMENT, hsa_executable_get_symbol_by_name(executable, "add.kd", &gpu, NULL));
    FAILS(INVALID_EXECUTABLE, hsa_executable_get_symbol_by_name(none, "add.kd", &gpu, &symbol));
    FAILS(INVALID_ARGUMENT, hsa_executable_symbol_get_info(add, 77, &value));
    FAILS(INVALID_ARGUMENT, hsa_executable_symbol_get_info(add, 0, NULL));
    FAILS(INVALID_EXECUTABLE_SYMBOL,
          hsa_executable_symbol_get_info(NONE(hsa_executable_symbol_t), 0, &value));
}

static hsa_status_t add_object(hsa_executable_t executable, const char *name) {
    hsa_code_object_reader_t reader = new_reader(name, gpus->target);
    return hsa_executable_load_agent_code_object(executable, gpu, reader, NULL, NULL);
}

CASE(linking) {
    hsa_executable_t executable = new_executable();
    hsa_queue_t *queue = new_queue(gpu);
    uint32_t *host = allocate_shared(4096), *out = host + 64;
    host[0] = 11, host[1] = 22;
    OK(hsa_executable_agent_global_variable_define(executable, gpu, "from_host", host));
    OK(hsa_executable_readonly_variable_define(executable, gpu, "read_only", host + 1));
    OK(add_object(executable, "basic"));
    OK(add_object(executable, "provider"));
    OK(add_object(executable, "consumer"));
    OK(hsa_executable_freeze(executable, NULL));
    CHECK(run(queue, dispatch_packet(executable, gpu, "consume", out, NULL, 0)));
    CHECK(out[0] == 40 && out[1] == 11 && out[2] == 22);
    CHECK(run(queue, dispatch_packet(executable, gpu, "provide", NULL, NULL, 41)));
    CHECK(run(queue, dispatch_packet(executable, gpu, "consume", out, NULL, 0)));
    EQUAL(out[0], 41);
    CHECK(address_of(executable, "from_host") == host);
    show_symbol(executable, "from_host");
    show_symbol(executable, "read_only");
}

CASE(definitions) {
    hsa_executable_t executable = new_executable(), none = {0};
    hsa_executable_symbol_t symbol;
    struct handles of_program = {0};
    void *host = allocate_shared(4096);
#define FOR_PROGRAM(name) hsa_executable_global_variable_define(executable, name, host)
#define FOR_GPU(name) hsa_executable_agent_global_variable_define(executable, gpu, name, host)
#define READ_ONLY(name) hsa_executable_readonly_variable_define(executable, gpu, name, host)
    OK(FOR_PROGRAM("everywhere"));
    OK(FOR_GPU("here"));
    FAILS(VARIABLE_ALREADY_DEFINED, FOR_PROGRAM("everywhere"));
    FAILS(VARIABLE_ALREADY_DEFINED, FOR_GPU("here"));
    FAILS(VARIABLE_ALREADY_DEFINED, READ_ONLY("here"));
    FAILS(INVALID_ARGUMENT, FOR_PROGRAM(NULL));
    FAILS(INVALID_ARGUMENT, FOR_GPU(NULL));
    FAILS(INVALID_ARGUMENT, READ_ONLY(NULL));
    FAILS(INVALID_EXECUTABLE, hsa_executable_global_variable_define(none, "a", host));
    FAILS(INVALID_AGENT,
          hsa_executable_agent_global_variable_define(executable, NONE(hsa_agent_t), "a", host));
    OK(hsa_executable_freeze(executable, NULL));
    FAILS(FROZEN_EXECUTABLE, FOR_PROGRAM("late"));
    FAILS(FROZEN_EXECUTABLE, FOR_GPU("late"));
    FAILS(FROZEN_EXECUTABLE, READ_ONLY("late"));
    if (OK(hsa_executable_get_symbol_by_name(executable, "everywhere", NULL, &symbol)))
        CHECK(symbol_number(symbol, ADDRESS) == (uint64_t)host);
    OK(hsa_executable_iterate_program_symbols(executable, collect, &of_program));
    SHOW_TEXT(names_of(&of_program));
}

CASE(bad_links) {
    hsa_executable_t lacking = new_executable(), doubled = new_executable();
    // A runtime may notice at either call.
    FAILS(VARIABLE_UNDEFINED, add_object(lacking, "consumer") ?: hsa_executable_freeze(lacking, 0));
    OK(add_object(doubled, "provider"));
    OBSERVE(add_object(doubled, "provider"));
    OK(hsa_executable_destroy(lacking));
    OK(hsa_executable_destroy(doubled));
}

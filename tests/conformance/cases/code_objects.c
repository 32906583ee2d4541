// The deprecated code-object calls, which both OpenMP runtimes use.
#include "suite.h"

#define OBJECT(name, kind, size) ATTRIBUTE(HSA_CODE_OBJECT_INFO_, name, kind, size)
#define SYMBOL(name, kind, size) ATTRIBUTE(HSA_CODE_SYMBOL_INFO_, name, kind, size)

QUERY(hsa_code_object_get_info, hsa_code_object_t)
QUERY(hsa_code_symbol_get_info, hsa_code_symbol_t)

static hsa_code_object_t deserialize(const char *name) {
    struct file file = read_code_object(name, gpus->target);
    hsa_code_object_t object;
    MUST(hsa_code_object_deserialize(file.bytes, file.size, NULL, &object));
    // The object must not depend on the caller's bytes.
    memset(file.bytes, 0, file.size);
    return object;
}

CASE(loading) {
    hsa_code_object_t object = deserialize("basic");
    hsa_executable_t executable = new_executable();
    uint32_t *out = allocate_shared(4096);
    FAILS(INCOMPATIBLE_ARGUMENTS,
          hsa_executable_load_code_object(executable, gpu, deserialize("foreign"), NULL));
    OK(hsa_executable_load_code_object(executable, gpu, object, ""));
    OK(hsa_executable_freeze(executable, NULL));
    FAILS(FROZEN_EXECUTABLE, hsa_executable_load_code_object(executable, gpu, object, NULL));
    OK(hsa_code_object_destroy(object));
    CHECK(run(new_queue(gpu), dispatch_packet(executable, gpu, "count", out, NULL, 0)));
    EQUAL(*out, 7);
}

CASE(attributes) {
    const struct attribute attributes[] = {
        OBJECT(VERSION, TEXT, 64),        OBJECT(TYPE, NUMBER, 4),
        OBJECT(ISA, VARYING, 8),          OBJECT(MACHINE_MODEL, NUMBER, 4),
        OBJECT(PROFILE, NUMBER, 4),       OBJECT(DEFAULT_FLOAT_ROUNDING_MODE, NUMBER, 4),
    };
    hsa_code_object_t object = deserialize("basic");
    hsa_isa_t isa, agent_isa;
    bool fits = false;
    SHOW_ATTRIBUTES(hsa_code_object_get_info, object.handle, attributes, true);
    MUST(hsa_agent_get_info(gpu, HSA_AGENT_INFO_ISA, &agent_isa));
    CHECK(!hsa_code_object_get_info(object, HSA_CODE_OBJECT_INFO_ISA, &isa) &&
          !hsa_isa_compatible(isa, agent_isa, &fits) && fits);
}

static void show_symbol(hsa_code_object_t object, const char *name) {
    const struct attribute common[] = {
        SYMBOL(TYPE, NUMBER, 4),        SYMBOL(NAME_LENGTH, NUMBER, 4),
        SYMBOL(NAME, TEXT, strlen(name)), SYMBOL(MODULE_NAME_LENGTH, NUMBER, 4),
        SYMBOL(MODULE_NAME, TEXT, 0),   SYMBOL(LINKAGE, NUMBER, 4),
        SYMBOL(IS_DEFINITION, NUMBER, 1),
    };
    const struct attribute by_kind[] = {
        SYMBOL(VARIABLE_ALLOCATION, NUMBER, 4),
        SYMBOL(VARIABLE_SEGMENT, NUMBER, 4),
        SYMBOL(VARIABLE_ALIGNMENT, NUMBER, 4),
        SYMBOL(VARIABLE_SIZE, NUMBER, 4),
        SYMBOL(VARIABLE_IS_CONST, NUMBER, 1),
        SYMBOL(KERNEL_KERNARG_SEGMENT_SIZE, NUMBER, 4),
        SYMBOL(KERNEL_KERNARG_SEGMENT_ALIGNMENT, NUMBER, 4),
        SYMBOL(KERNEL_GROUP_SEGMENT_SIZE, NUMBER, 4),
        SYMBOL(KERNEL_PRIVATE_SEGMENT_SIZE, NUMBER, 4),
        SYMBOL(KERNEL_DYNAMIC_CALLSTACK, NUMBER, 1),
        SYMBOL(KERNEL_CALL_CONVENTION, NUMBER, 4),
        SYMBOL(KERNEL_WAVEFRONT_SIZE, NUMBER, 4),
        SYMBOL(INDIRECT_FUNCTION_CALL_CONVENTION, NUMBER, 4),
    };
    hsa_code_symbol_t symbol, same;
    uint32_t value;
    scope("%s", name);
    if (!OK(hsa_code_object_get_symbol(object, name, &symbol)))
        return;
    CHECK(!hsa_code_object_get_symbol_from_name(object, NULL, name, &same) &&
          same.handle == symbol.handle);
    SHOW_ATTRIBUTES(hsa_code_symbol_get_info, symbol.handle, common, true);
    SHOW_ATTRIBUTES(hsa_code_symbol_get_info, symbol.handle, by_kind, false);
    FAILS(INVALID_ARGUMENT, hsa_code_symbol_get_info(symbol, 77, &value));
    FAILS(INVALID_ARGUMENT, hsa_code_symbol_get_info(symbol, HSA_CODE_SYMBOL_INFO_TYPE, NULL));
}

static hsa_status_t collect(hsa_code_object_t object, hsa_code_symbol_t symbol, void *handles) {
    return handles ? collect_handle((hsa_agent_t){symbol.handle}, handles) : HSA_STATUS_INFO_BREAK;
}

CASE(symbols) {
    hsa_code_object_t object = deserialize("basic");
    struct handles symbols = {0};
    OK(hsa_code_object_iterate_symbols(object, collect, &symbols));
    SHOW_TEXT(sorted_names(query_hsa_code_symbol_get_info, &symbols));
    RETURNS(HSA_STATUS_INFO_BREAK, hsa_code_object_iterate_symbols(object, collect, NULL));
    show_symbol(object, "counter");
    show_symbol(object, "reverse.kd");
}

static hsa_status_t allocate_bytes(size_t size, hsa_callback_data_t status, void **address) {
    *address = malloc(size);
    return status.handle;
}

CASE(serialization) {
    struct file file = read_code_object("basic", gpus->target);
    hsa_code_object_t object = deserialize("basic"), none = {0};
    hsa_callback_data_t succeed = {0}, refuse = {HSA_STATUS_ERROR_OUT_OF_RESOURCES};
    void *bytes;
    size_t size;
#define SERIALIZE(object, callback, data, bytes)                                                   \
    hsa_code_object_serialize(object, callback, data, NULL, bytes, &size)
    if (OK(SERIALIZE(object, allocate_bytes, succeed, &bytes)))
        CHECK(size == file.size && !memcmp(bytes, file.bytes, size));
    FAILS(OUT_OF_RESOURCES, SERIALIZE(object, allocate_bytes, refuse, &bytes));
    FAILS(INVALID_ARGUMENT, SERIALIZE(object, NULL, succeed, &bytes));
    FAILS(INVALID_ARGUMENT, SERIALIZE(object, allocate_bytes, succeed, NULL));
    FAILS(INVALID_CODE_OBJECT, SERIALIZE(none, allocate_bytes, succeed, &bytes));
}

CASE(bad_arguments) {
    hsa_code_object_t object = deserialize("basic"), other, none = {0};
    hsa_code_symbol_t symbol;
    char value[64];
    FAILS(INVALID_ARGUMENT, hsa_code_object_deserialize(NULL, 8, NULL, &other));
    FAILS(INVALID_ARGUMENT, hsa_code_object_deserialize(value, 0, NULL, &other));
    FAILS(INVALID_ARGUMENT, hsa_code_object_deserialize(value, 8, NULL, NULL));
    OBSERVE(hsa_code_object_deserialize(zeroed_memory, 4096, NULL, &other));
    FAILS(INVALID_CODE_OBJECT, hsa_code_object_destroy(none));
    FAILS(INVALID_CODE_OBJECT, hsa_code_object_get_info(none, HSA_CODE_OBJECT_INFO_TYPE, value));
    FAILS(INVALID_ARGUMENT, hsa_code_object_get_info(object, 77, value));
    FAILS(INVALID_ARGUMENT, hsa_code_object_get_info(object, HSA_CODE_OBJECT_INFO_TYPE, NULL));
    FAILS(INVALID_SYMBOL_NAME, hsa_code_object_get_symbol(object, "no", &symbol));
    FAILS(INVALID_ARGUMENT, hsa_code_object_get_symbol(object, NULL, &symbol));
    FAILS(INVALID_CODE_OBJECT, hsa_code_object_get_symbol(none, "counter", &symbol));
    FAILS(INVALID_SYMBOL_NAME, hsa_code_object_get_symbol_from_name(object, "no", "no", &symbol));
    FAILS(INVALID_CODE_SYMBOL, hsa_code_symbol_get_info(NONE(hsa_code_symbol_t), 0, value));
    FAILS(INVALID_ARGUMENT, hsa_code_object_iterate_symbols(object, NULL, NULL));
    FAILS(INVALID_CODE_OBJECT, hsa_code_object_iterate_symbols(none, collect, NULL));
    FAILS(INVALID_CODE_OBJECT, hsa_executable_load_code_object(new_executable(), gpu, none, NULL));
    FAILS(INVALID_EXECUTABLE,
          hsa_executable_load_code_object(NONE(hsa_executable_t), gpu, object, NULL));
}

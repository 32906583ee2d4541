// AMD's loader extension.
#include "suite.h"

#define LOADER(function) loader_table().hsa_ven_amd_loader_##function
#define INFO(name) HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_##name
#define LOADED(name, kind, size) {#name, INFO(name), kind, size}

static size_t entries_in(void **table) {
    size_t count = 0;
    while (table[count])
        count++;
    memset(table, 0, count * sizeof *table);
    return count;
}

CASE(tables) {
    void *table[32] = {0};
    for (int minor = 0; minor <= 4; minor++) {
        scope("version 1.%d", minor);
        OBSERVE(hsa_system_get_extension_table(HSA_EXTENSION_AMD_LOADER, 1, minor, table));
        SHOW(entries_in(table));
    }
    for (size_t room = 2; room < 12; room += 4) {
        scope("room for %zu", room);
        OK(hsa_system_get_major_extension_table(HSA_EXTENSION_AMD_LOADER, 1, room * 8, table));
        EQUAL(entries_in(table), room < 7 ? room : 7);
    }
}

static hsa_status_t query_loaded(uint64_t handle, int attribute, void *value) {
    hsa_loaded_code_object_t loaded = {handle};
    return LOADER(loaded_code_object_get_info)(loaded, attribute, value);
}

static uint64_t loaded_number(uint64_t handle, int attribute) {
    uint64_t value = 0;
    MUST(query_loaded(handle, attribute, &value));
    return value;
}

static const char *uri_of(uint64_t handle) {
    size_t length = loaded_number(handle, INFO(URI_LENGTH));
    char *uri = memset(calloc(1, length + 9), '!', length + 8);
    MUST(query_loaded(handle, INFO(URI), uri));
    REQUIRE(!strcmp(uri + length, "!!!!!!!!"));
    uri[length] = 0;
    return uri;
}

static hsa_status_t collect(hsa_executable_t executable, hsa_loaded_code_object_t loaded,
                            void *handles) {
    return handles ? collect_handle((hsa_agent_t){loaded.handle}, handles) : HSA_STATUS_INFO_BREAK;
}

static hsa_executable_t executable;

static uint64_t load_from(hsa_code_object_reader_t reader) {
    hsa_loaded_code_object_t loaded;
    executable = new_executable();
    MUST(hsa_executable_load_agent_code_object(executable, gpu, reader, NULL, &loaded));
    MUST(hsa_executable_freeze(executable, NULL));
    return loaded.handle;
}

static uint64_t kernel_object(void) {
    return symbol_number(find_symbol(executable, gpu, "reverse.kd"),
                         HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT);
}

CASE(loaded_objects) {
    const struct attribute attributes[] = {
        LOADED(EXECUTABLE, VARYING, 8),
        LOADED(KIND, NUMBER, 4),
        LOADED(AGENT, AGENT, 8),
        LOADED(CODE_OBJECT_STORAGE_TYPE, NUMBER, 4),
        LOADED(CODE_OBJECT_STORAGE_MEMORY_BASE, VARYING, 8),
        LOADED(CODE_OBJECT_STORAGE_MEMORY_SIZE, NUMBER, 8),
        LOADED(LOAD_DELTA, VARYING, 8),
        LOADED(LOAD_BASE, VARYING, 8),
        LOADED(LOAD_SIZE, NUMBER, 8),
        LOADED(URI_LENGTH, VARYING, 4),
    };
    const struct attribute of_files[] = {LOADED(CODE_OBJECT_STORAGE_FILE, VARYING, 4)};
    struct file file = read_code_object("basic", gpus->target);
    struct handles all = {0};
    hsa_code_object_reader_t reader;
    char uri[128];
    MUST(hsa_code_object_reader_create_from_memory(file.bytes, file.size, &reader));
    uint64_t loaded = load_from(reader), value;
    SHOW_ATTRIBUTES(loaded, loaded, attributes, true);
    SHOW_ATTRIBUTES(loaded, loaded, of_files, false);
    CHECK(loaded_number(loaded, INFO(EXECUTABLE)) == executable.handle);
    CHECK(loaded_number(loaded, INFO(CODE_OBJECT_STORAGE_MEMORY_BASE)) == (uint64_t)file.bytes);
    uint64_t base = loaded_number(loaded, INFO(LOAD_BASE));
    CHECK(kernel_object() - base < loaded_number(loaded, INFO(LOAD_SIZE)));
    CHECK(loaded_number(loaded, INFO(LOAD_DELTA)) == base);
    snprintf(uri, sizeof uri, "memory://%d#offset=%p&size=%zu", getpid(), file.bytes, file.size);
    CHECK(!strcmp(uri_of(loaded), uri));
    FAILS(INVALID_ARGUMENT, query_loaded(loaded, 77, &value));
    FAILS(INVALID_ARGUMENT, query_loaded(loaded, INFO(KIND), NULL));
    REFUSED(query_loaded(0, INFO(KIND), &value));

#define ITERATE LOADER(executable_iterate_loaded_code_objects)
    OK(ITERATE(executable, collect, &all));
    CHECK(all.count == 1 && all.all[0] == loaded);
    RETURNS(HSA_STATUS_INFO_BREAK, ITERATE(executable, collect, NULL));
    FAILS(INVALID_ARGUMENT, ITERATE(executable, NULL, NULL));
    FAILS(INVALID_EXECUTABLE, ITERATE(NONE(hsa_executable_t), collect, NULL));
}

CASE(part_of_a_file) {
    struct file file = read_code_object("basic", gpus->target);
    char path[] = "/tmp/hsa conformance-XXXXXX", uri[128];
    int descriptor = mkstemp(path);
    hsa_code_object_reader_t reader;
    REQUIRE(pwrite(descriptor, file.bytes, file.size, 4104) == (ssize_t)file.size);
#define READ LOADER(code_object_reader_create_from_file_with_offset_size)
    bool opened = OK(READ(descriptor, 4104, file.size, &reader));
    uint64_t loaded = opened ? load_from(reader) : 0;
    unlink(path);
    REQUIRE(opened);
    snprintf(uri, sizeof uri, "file:///tmp/hsa%%20%s#offset=4104&size=%zu", path + 9, file.size);
    CHECK(!strcmp(uri_of(loaded), uri));
    SHOW(loaded_number(loaded, INFO(CODE_OBJECT_STORAGE_TYPE)));
    REFUSED(READ(descriptor, 4104, 0, &reader));
    REFUSED(READ(descriptor, 4104, file.size + 1, &reader));
    FAILS(INVALID_FILE, READ(-1, 0, 8, &reader));
    FAILS(INVALID_ARGUMENT, READ(descriptor, 4104, file.size, NULL));
}

CASE(addresses) {
    load_from(new_reader("basic", gpus->target));
    const void *descriptor = (const void *)kernel_object(), *host = NULL;
    hsa_executable_t owner = {0};
    // A descriptor starts with the kernel's group segment size.
    if (OK(LOADER(query_host_address)(descriptor, &host)))
        EQUAL(*(const uint32_t *)host, 256);
    OK(LOADER(query_executable)(descriptor, &owner));
    CHECK(owner.handle == executable.handle);
    FAILS(INVALID_ARGUMENT, LOADER(query_host_address)(&owner, &host));
    FAILS(INVALID_ARGUMENT, LOADER(query_host_address)(NULL, &host));
    FAILS(INVALID_ARGUMENT, LOADER(query_host_address)(descriptor, NULL));
    FAILS(INVALID_ARGUMENT, LOADER(query_executable)(&owner, &owner));
    FAILS(INVALID_ARGUMENT, LOADER(query_executable)(descriptor, NULL));
    MUST(hsa_executable_destroy(executable));
    FAILS(INVALID_ARGUMENT, LOADER(query_executable)(descriptor, &owner));
}

CASE(segments) {
    hsa_ven_amd_loader_segment_descriptor_t segments[16];
    size_t count = 0, wrong = COUNT(segments), zero = 0;
    uint64_t base = loaded_number(load_from(new_reader("basic", gpus->target)), INFO(LOAD_BASE));
    OK(LOADER(query_segment_descriptors)(NULL, &count));
    SHOW(count);
    REQUIRE(count > 0 && count < COUNT(segments));
    OK(LOADER(query_segment_descriptors)(segments, &count));
    for (__auto_type each = segments; each < segments + count; each++) {
        CHECK(each->agent.handle == gpu.handle && each->executable.handle == executable.handle);
        SHOW(each->code_object_storage_type);
        SHOW(each->code_object_storage_size);
        SHOW(each->code_object_storage_offset);
        SHOW((uint64_t)each->segment_base - base);
        SHOW(each->segment_size);
    }
    FAILS(INCOMPATIBLE_ARGUMENTS, LOADER(query_segment_descriptors)(segments, &wrong));
    FAILS(INVALID_ARGUMENT, LOADER(query_segment_descriptors)(segments, &zero));
    FAILS(INVALID_ARGUMENT, LOADER(query_segment_descriptors)(NULL, &count));
    FAILS(INVALID_ARGUMENT, LOADER(query_segment_descriptors)(NULL, NULL));
}

CASE(executables) {
    hsa_executable_t gone = load(gpus, "basic"), frozen = load(gpus, "basic"),
                     empty = new_executable();
    struct handles all = {0};
    MUST(hsa_executable_destroy(gone));
    OK(LOADER(iterate_executables)(COLLECT(hsa_executable_t), &all));
    CHECK(all.count == 2 && all.all[0] == frozen.handle && all.all[1] == empty.handle);
    RETURNS(HSA_STATUS_INFO_BREAK, LOADER(iterate_executables)(STOP(hsa_executable_t), NULL));
    FAILS(INVALID_ARGUMENT, LOADER(iterate_executables)(NULL, NULL));
}

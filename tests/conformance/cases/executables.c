// Readers, and the life of an executable.
#include "suite.h"

#include <fcntl.h>

#define NEAR HSA_DEFAULT_FLOAT_ROUNDING_MODE_NEAR

QUERY(hsa_executable_get_info, hsa_executable_t)

static void show_executable(hsa_executable_t executable) {
    const struct attribute attributes[] = {
        ATTRIBUTE(HSA_EXECUTABLE_INFO_, PROFILE, NUMBER, 4),
        ATTRIBUTE(HSA_EXECUTABLE_INFO_, STATE, NUMBER, 4),
        ATTRIBUTE(HSA_EXECUTABLE_INFO_, DEFAULT_FLOAT_ROUNDING_MODE, NUMBER, 4),
    };
    SHOW_ATTRIBUTES(hsa_executable_get_info, executable.handle, attributes, true);
}

static hsa_status_t load_into(hsa_executable_t executable, hsa_agent_t agent,
                              hsa_code_object_reader_t reader) {
    return hsa_executable_load_agent_code_object(executable, agent, reader, NULL, NULL);
}

static bool counts(hsa_executable_t executable, hsa_agent_t agent, uint32_t expected) {
    uint32_t *out = allocate_shared(4096);
    hsa_queue_t *queue = new_queue(agent);
    bool ran = run(queue, dispatch_packet(executable, agent, "count", out, NULL, 3));
    MUST(hsa_queue_destroy(queue));
    return ran && *out == expected;
}

CASE(life) {
    hsa_code_object_reader_t reader = new_reader("basic", gpus->target);
    hsa_executable_t executable;
    hsa_loaded_code_object_t loaded = {0};
    uint32_t result = 7;
    OK(hsa_executable_create_alt(HSA_PROFILE_BASE, NEAR, "", &executable));
    show_executable(executable);
    OK(hsa_executable_load_agent_code_object(executable, gpu, reader, "", &loaded));
    CHECK(loaded.handle != 0);
    OK(hsa_executable_freeze(executable, ""));
    scope("frozen");
    show_executable(executable);
    CHECK(!hsa_executable_validate(executable, &result) && result == 0);
    result = 7;
    CHECK(!hsa_executable_validate_alt(executable, NULL, &result) && result == 0);
    FAILS(INVALID_ARGUMENT, hsa_executable_validate(executable, NULL));
    FAILS(FROZEN_EXECUTABLE, hsa_executable_freeze(executable, NULL));
    FAILS(FROZEN_EXECUTABLE, load_into(executable, gpu, reader));
    OK(hsa_code_object_reader_destroy(reader));
    CHECK(counts(executable, gpu, 12) && counts(executable, gpu, 19));
    OK(hsa_executable_destroy(executable));
}

CASE(deprecated_creation) {
    hsa_executable_t executable;
    for (int state = 0; state <= HSA_EXECUTABLE_STATE_FROZEN; state++) {
        scope("state %d", state);
        OK(hsa_executable_create(HSA_PROFILE_FULL, state, NULL, &executable));
        show_executable(executable);
        OK(hsa_executable_destroy(executable));
    }
}

// New code at a used address must not run as the old code (L5).
CASE(reloaded) {
    for (int round = 0; round < 4; round++) {
        hsa_executable_t executable = load(gpus, round % 2 ? "basic-v4" : "basic");
        CHECK(counts(executable, gpu, 12));
        OK(hsa_executable_destroy(executable));
        executable = load(gpus, "provider");
        CHECK(run(new_queue(gpu), dispatch_packet(executable, gpu, "provide", NULL, NULL, 1)));
        OK(hsa_executable_destroy(executable));
    }
}

CASE(on_every_gpu) {
    hsa_executable_t executable = new_executable();
    EACH_GPU(each) OK(load_into(executable, each->handle, new_reader("basic", each->target)));
    OK(hsa_executable_freeze(executable, NULL));
    EACH_GPU(each) CHECK(counts(executable, each->handle, 12));
}

CASE(from_a_file) {
    int file = open(read_code_object("basic", gpus->target).path, O_RDONLY);
    hsa_code_object_reader_t reader;
    hsa_executable_t executable = new_executable();
    OK(hsa_code_object_reader_create_from_file(file, &reader));
    OK(load_into(executable, gpu, reader));
    OK(hsa_executable_freeze(executable, NULL));
    OK(hsa_code_object_reader_destroy(reader));
    CHECK(close(file) == 0);
    CHECK(counts(executable, gpu, 12));
    FAILS(INVALID_FILE, hsa_code_object_reader_create_from_file(-1, &reader));
    FAILS(INVALID_FILE, hsa_code_object_reader_create_from_file(file + 100, &reader));
    FAILS(INVALID_ARGUMENT, hsa_code_object_reader_create_from_file(0, NULL));
}

static hsa_status_t load_bytes(const void *bytes, size_t size) {
    hsa_code_object_reader_t reader;
    hsa_status_t status = hsa_code_object_reader_create_from_memory(bytes, size, &reader);
    return status ? status : load_into(new_executable(), gpu, reader);
}

CASE(bad_code_objects) {
    struct file good = read_code_object("basic", gpus->target);
    struct file foreign = read_code_object("foreign", gpus->target);
    // The rest of the file is there, but zeroed.
    void *headers_only = memcpy(calloc(1, good.size), good.bytes, 600);
    FAILS(INCOMPATIBLE_ARGUMENTS, load_bytes(foreign.bytes, foreign.size));
    FAILS(INVALID_CODE_OBJECT, load_bytes(zeroed_memory, sizeof zeroed_memory));
    FAILS(INVALID_CODE_OBJECT, load_bytes(headers_only, 600));
    FAILS(INVALID_CODE_OBJECT, load_bytes(good.bytes, 100));
    FAILS(INVALID_ARGUMENT, load_bytes(good.bytes, 0));
    FAILS(INVALID_ARGUMENT, load_bytes(NULL, good.size));
}

CASE(bad_arguments) {
    hsa_code_object_reader_t reader = new_reader("basic", gpus->target), no_reader = {0};
    hsa_executable_t executable = new_executable(), other, none = {0};
    uint32_t value;
    FAILS(INVALID_ARGUMENT, hsa_code_object_reader_create_from_memory(&value, 4, NULL));
    FAILS(INVALID_CODE_OBJECT_READER, hsa_code_object_reader_destroy(no_reader));
    FAILS(INVALID_ARGUMENT, hsa_executable_create_alt(7, NEAR, NULL, &other));
    FAILS(INVALID_ARGUMENT, hsa_executable_create_alt(HSA_PROFILE_FULL, 7, NULL, &other));
    FAILS(INVALID_ARGUMENT, hsa_executable_create_alt(HSA_PROFILE_FULL, NEAR, NULL, NULL));
    FAILS(INVALID_ARGUMENT, hsa_executable_create(HSA_PROFILE_FULL, 7, NULL, &other));
    FAILS(INVALID_EXECUTABLE, hsa_executable_destroy(none));
    FAILS(INVALID_EXECUTABLE, hsa_executable_freeze(none, NULL));
    FAILS(INVALID_EXECUTABLE, hsa_executable_validate(none, &value));
    FAILS(INVALID_EXECUTABLE, hsa_executable_get_info(none, HSA_EXECUTABLE_INFO_STATE, &value));
    FAILS(INVALID_ARGUMENT, hsa_executable_get_info(executable, 77, &value));
    FAILS(INVALID_ARGUMENT, hsa_executable_get_info(executable, HSA_EXECUTABLE_INFO_STATE, NULL));
    FAILS(INVALID_EXECUTABLE, load_into(none, gpu, reader));
    FAILS(INVALID_CODE_OBJECT_READER, load_into(executable, gpu, no_reader));
    FAILS(INVALID_AGENT, load_into(executable, BOGUS(hsa_agent_t), reader));
    REFUSED(load_into(executable, NONE(hsa_agent_t), reader));
    REFUSED(load_into(executable, cpu, reader));
    // Compilers make only agent code objects.
    REFUSED(hsa_executable_load_program_code_object(executable, reader, NULL, NULL));
    FAILS(INVALID_EXECUTABLE, hsa_executable_load_program_code_object(none, reader, NULL, NULL));
}

// System attributes, status strings and extensions.
#include "suite.h"

#define CORE(name, kind, size) ATTRIBUTE(HSA_SYSTEM_INFO_, name, kind, size)
#define AMD(name, kind, size) ATTRIBUTE(HSA_AMD_SYSTEM_INFO_, name, kind, size)

static const struct attribute attributes[] = {
    CORE(VERSION_MAJOR, NUMBER, 2),
    CORE(VERSION_MINOR, NUMBER, 2),
    CORE(TIMESTAMP, VARYING, 8),
    CORE(TIMESTAMP_FREQUENCY, NUMBER, 8),
    CORE(SIGNAL_MAX_WAIT, NUMBER, 8),
    CORE(ENDIANNESS, NUMBER, 4),
    CORE(MACHINE_MODEL, NUMBER, 4),
    CORE(EXTENSIONS, NUMBER, 128),
    AMD(BUILD_VERSION, VARYING, 8),
    AMD(SVM_SUPPORTED, NUMBER, 1),
    AMD(SVM_ACCESSIBLE_BY_DEFAULT, NUMBER, 1),
    AMD(MWAITX_ENABLED, NUMBER, 1),
    AMD(DMABUF_SUPPORTED, NUMBER, 1),
    AMD(VIRTUAL_MEM_API_SUPPORTED, NUMBER, 1),
    AMD(XNACK_ENABLED, NUMBER, 1),
    AMD(EXT_VERSION_MAJOR, NUMBER, 2),
    AMD(EXT_VERSION_MINOR, NUMBER, 2),
};

static hsa_status_t query_system(uint64_t unused, int attribute, void *value) {
    return hsa_system_get_info(attribute, value);
}

CASE(attributes) {
    uint64_t value;
    SHOW_ATTRIBUTES(system, 0, attributes, true);
    FAILS(INVALID_ARGUMENT, hsa_system_get_info(0x7777, &value));
    FAILS(INVALID_ARGUMENT, hsa_system_get_info(HSA_SYSTEM_INFO_TIMESTAMP, NULL));

    uint64_t before = timestamp();
    usleep(20000);
    uint64_t elapsed = timestamp() - before;
    CHECK(elapsed >= milliseconds(19) && elapsed < milliseconds(20000));
}

CASE(status_strings) {
    const char *text;
    for (const struct status *status = statuses; status->name; status++) {
        scope("%s", status->name);
        // The wording is each runtime's own. Programs and people search for the name in it.
        CHECK(hsa_status_string(status->value, &text) == 0 && strstr(text, status->name));
    }
    scope("bad");
    FAILS(INVALID_ARGUMENT, hsa_status_string(0x7777, &text));
    FAILS(INVALID_ARGUMENT, hsa_status_string(HSA_STATUS_SUCCESS, NULL));
}

static const struct {
    const char *name;
    uint16_t id;
} extensions[] = {
    {"finalizer", HSA_EXTENSION_FINALIZER},
    {"images", HSA_EXTENSION_IMAGES},
    {"counters", HSA_EXTENSION_PERFORMANCE_COUNTERS},
    {"events", HSA_EXTENSION_PROFILING_EVENTS},
    {"profiler", HSA_EXTENSION_AMD_PROFILER},
    {"loader", HSA_EXTENSION_AMD_LOADER},
    {"aqlprofile", HSA_EXTENSION_AMD_AQLPROFILE},
    {"sampling", HSA_EXTENSION_AMD_PC_SAMPLING},
};

// The answers start at values that no runtime gives, so one that is not written shows.
static unsigned char supported;
static uint16_t minor;

static bool show_support(hsa_status_t status) {
    show("%s, supported %d, minor %d", status_name(status), supported, minor);
    return true;
}

#define SUPPORT(...) (supported = minor = 99, STEP(#__VA_ARGS__, show_support(__VA_ARGS__)))

CASE(extensions) {
    const char *name;
    bool *answer = (bool *)&supported;
    for (size_t i = 0; i < COUNT(extensions); i++) {
        uint16_t id = extensions[i].id;
        scope("%s", extensions[i].name);
        if (OBSERVE(hsa_extension_get_name(id, &name)))
            SHOW_TEXT(name);
        SUPPORT(hsa_system_extension_supported(id, 1, 0, answer));
        SUPPORT(hsa_system_extension_supported(id, 9, 0, answer));
        SUPPORT(hsa_system_major_extension_supported(id, 1, &minor, answer));
        SUPPORT(hsa_system_major_extension_supported(id, 9, &minor, answer));
        SUPPORT(hsa_agent_extension_supported(id, gpu, 1, 0, answer));
        SUPPORT(hsa_agent_extension_supported(id, cpu, 1, 0, answer));
        SUPPORT(hsa_agent_major_extension_supported(id, gpu, 1, &minor, answer));
        SUPPORT(hsa_agent_major_extension_supported(id, cpu, 1, &minor, answer));
    }
}

CASE(bad_extensions) {
    const char *name;
    bool answer;
    void *table[32];
    hsa_agent_t nobody = {0};
    FAILS(INVALID_ARGUMENT, hsa_extension_get_name(0x777, &name));
    FAILS(INVALID_ARGUMENT, hsa_extension_get_name(HSA_EXTENSION_IMAGES, NULL));
    FAILS(INVALID_ARGUMENT, hsa_system_extension_supported(0x777, 1, 0, &answer));
    FAILS(INVALID_ARGUMENT, hsa_system_extension_supported(0, 1, 0, NULL));
    FAILS(INVALID_ARGUMENT, hsa_system_major_extension_supported(0x777, 1, &minor, &answer));
    FAILS(INVALID_ARGUMENT, hsa_system_major_extension_supported(0, 1, NULL, &answer));
    FAILS(INVALID_ARGUMENT, hsa_system_major_extension_supported(0, 1, &minor, NULL));
    FAILS(INVALID_ARGUMENT, hsa_agent_extension_supported(0x777, gpu, 1, 0, &answer));
    FAILS(INVALID_ARGUMENT, hsa_agent_extension_supported(0, gpu, 1, 0, NULL));
    FAILS(INVALID_AGENT, hsa_agent_extension_supported(0, nobody, 1, 0, &answer));
    FAILS(INVALID_ARGUMENT, hsa_agent_major_extension_supported(0x777, gpu, 1, &minor, &answer));
    FAILS(INVALID_ARGUMENT, hsa_agent_major_extension_supported(0, gpu, 1, &minor, NULL));
    FAILS(INVALID_AGENT, hsa_agent_major_extension_supported(0, nobody, 1, &minor, &answer));
    REFUSED(hsa_system_get_extension_table(0x777, 1, 0, table));
    REFUSED(hsa_system_get_major_extension_table(0x777, 1, sizeof table, table));
    REFUSED(hsa_system_get_major_extension_table(HSA_EXTENSION_AMD_LOADER, 9, 8, table));
    FAILS(INVALID_ARGUMENT, hsa_system_get_extension_table(HSA_EXTENSION_AMD_LOADER, 1, 0, NULL));
    FAILS(INVALID_ARGUMENT,
          hsa_system_get_major_extension_table(HSA_EXTENSION_AMD_LOADER, 1, 8, NULL));
    OBSERVE(hsa_system_get_major_extension_table(HSA_EXTENSION_AMD_LOADER, 1, 0, table));
}

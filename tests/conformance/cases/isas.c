// Instruction sets and wavefronts.
#include "suite.h"

#define ISA(name, kind, size) ATTRIBUTE(HSA_ISA_INFO_, name, kind, size)

QUERY(hsa_isa_get_info_alt, hsa_isa_t)
QUERY(hsa_wavefront_get_info, hsa_wavefront_t)

static hsa_status_t query_hsa_isa_get_info(uint64_t handle, int attribute, void *value) {
    return hsa_isa_get_info((hsa_isa_t){handle}, attribute, 0, value);
}

static hsa_isa_t isa_of(hsa_agent_t agent) {
    hsa_isa_t isa;
    MUST(hsa_agent_get_info(agent, HSA_AGENT_INFO_ISA, &isa));
    return isa;
}

static const char *name_of(hsa_isa_t isa) {
    static char name[256];
    memset(name, 0, sizeof name);
    MUST(hsa_isa_get_info_alt(isa, HSA_ISA_INFO_NAME, name));
    return name;
}

static hsa_isa_t named(const char *target) {
    char name[128];
    hsa_isa_t isa;
    snprintf(name, sizeof name, "amdgcn-amd-amdhsa--%s", target);
    MUST(hsa_isa_from_name(name, &isa));
    return isa;
}

CASE(attributes) {
    EACH_GPU(each) {
        hsa_isa_t isa = isa_of(each->handle);
        uint32_t length = 0;
        MUST(hsa_isa_get_info_alt(isa, HSA_ISA_INFO_NAME_LENGTH, &length));
        const struct attribute current[] = {
            ISA(NAME_LENGTH, NUMBER, 4),
            ISA(NAME, TEXT, length),
            ISA(MACHINE_MODELS, NUMBER, 2),
            ISA(PROFILES, NUMBER, 2),
            ISA(DEFAULT_FLOAT_ROUNDING_MODES, NUMBER, 3),
            ISA(BASE_PROFILE_DEFAULT_FLOAT_ROUNDING_MODES, NUMBER, 3),
            ISA(FAST_F16_OPERATION, NUMBER, 1),
            ISA(WORKGROUP_MAX_DIM, NUMBER, 6),
            ISA(WORKGROUP_MAX_SIZE, NUMBER, 4),
            ISA(GRID_MAX_DIM, NUMBER, 12),
            ISA(GRID_MAX_SIZE, NUMBER, 8),
            ISA(FBARRIER_MAX_SIZE, NUMBER, 4),
        };
        const struct attribute deprecated[] = {
            ISA(CALL_CONVENTION_COUNT, NUMBER, 4),
            ISA(CALL_CONVENTION_INFO_WAVEFRONT_SIZE, NUMBER, 4),
            ISA(CALL_CONVENTION_INFO_WAVEFRONTS_PER_COMPUTE_UNIT, NUMBER, 4),
        };
        scope("%s", each->label);
        SHOW_ATTRIBUTES(hsa_isa_get_info_alt, isa.handle, current, true);
        SHOW_ATTRIBUTES(hsa_isa_get_info_alt, isa.handle, deprecated, false);
        scope("%s deprecated", each->label);
        SHOW_ATTRIBUTES(hsa_isa_get_info, isa.handle, current, true);
        SHOW_ATTRIBUTES(hsa_isa_get_info, isa.handle, deprecated, true);
    }
    uint32_t value;
    hsa_isa_t isa = isa_of(gpu), none = {0};
    scope("bad");
    FAILS(INVALID_ISA, hsa_isa_get_info_alt(none, HSA_ISA_INFO_NAME_LENGTH, &value));
    FAILS(INVALID_ARGUMENT, hsa_isa_get_info_alt(isa, 77, &value));
    FAILS(INVALID_ARGUMENT, hsa_isa_get_info_alt(isa, HSA_ISA_INFO_NAME_LENGTH, NULL));
    FAILS(INVALID_ISA, hsa_isa_get_info(none, HSA_ISA_INFO_NAME_LENGTH, 0, &value));
    FAILS(INVALID_INDEX,
          hsa_isa_get_info(isa, HSA_ISA_INFO_CALL_CONVENTION_INFO_WAVEFRONT_SIZE, 9, &value));
}

CASE(iteration) {
    EACH_AGENT(each) {
        struct handles isas = {0};
        scope("%s", each->label);
        OK(hsa_agent_iterate_isas(each->handle, COLLECT(hsa_isa_t), &isas));
        for (size_t i = 0; i < isas.count; i++)
            SHOW_TEXT(name_of((hsa_isa_t){isas.all[i]}));
        if (each != cpus)
            CHECK(isas.count > 0 && isas.all[0] == isa_of(each->handle).handle);
    }
    scope("bad");
    RETURNS(HSA_STATUS_INFO_BREAK, hsa_agent_iterate_isas(gpu, STOP(hsa_isa_t), NULL));
    FAILS(INVALID_ARGUMENT, hsa_agent_iterate_isas(gpu, NULL, NULL));
    FAILS(INVALID_AGENT, hsa_agent_iterate_isas(NONE(hsa_agent_t), STOP(hsa_isa_t), NULL));
}

CASE(names) {
    const char *targets[] = {
        "gfx803",         "gfx900:xnack-",          "gfx906",
        "gfx906:xnack+",  "gfx906:sramecc+:xnack-", "gfx906:xnack-:sramecc+",
        "gfx90a:sramecc-", "gfx942",                "gfx1030",
        "gfx1030:xnack+", "gfx1100",                "gfx1201",
        "gfx11-generic",  "gfx9999",                "",
    };
    hsa_isa_t isa;
    for (size_t i = 0; i < COUNT(targets); i++) {
        char name[128];
        snprintf(name, sizeof name, "amdgcn-amd-amdhsa--%s", targets[i]);
        scope("\"%s\"", targets[i]);
        if (OBSERVE(hsa_isa_from_name(name, &isa)))
            SHOW_TEXT(name_of(isa));
    }
    scope("own name");
    OK(hsa_isa_from_name(name_of(isa_of(gpu)), &isa));
    CHECK(isa.handle == isa_of(gpu).handle);
    scope("bad");
    FAILS(INVALID_ISA_NAME, hsa_isa_from_name("gfx906", &isa));
    FAILS(INVALID_ISA_NAME, hsa_isa_from_name("", &isa));
    FAILS(INVALID_ARGUMENT, hsa_isa_from_name(NULL, &isa));
    FAILS(INVALID_ARGUMENT, hsa_isa_from_name("amdgcn-amd-amdhsa--gfx906", NULL));
}

static bool is_compatible(const char *code, const char *agent) {
    bool result;
    MUST(hsa_isa_compatible(named(code), named(agent), &result));
    return result;
}

CASE(compatibility) {
    bool result;
    CHECK(is_compatible("gfx1030", "gfx1030"));
    CHECK(is_compatible("gfx906", "gfx906:sramecc+:xnack-"));
    CHECK(is_compatible("gfx906:xnack-", "gfx906:sramecc+:xnack-"));
    CHECK(!is_compatible("gfx906:xnack+", "gfx906:sramecc+:xnack-"));
    CHECK(!is_compatible("gfx906:sramecc-", "gfx906:sramecc+:xnack-"));
    CHECK(!is_compatible("gfx1030", "gfx1031"));
    FAILS(INVALID_ARGUMENT, hsa_isa_compatible(isa_of(gpu), isa_of(gpu), NULL));
    FAILS(INVALID_ISA, hsa_isa_compatible(NONE(hsa_isa_t), isa_of(gpu), &result));
    FAILS(INVALID_ISA, hsa_isa_compatible(isa_of(gpu), NONE(hsa_isa_t), &result));
}

CASE(arithmetic) {
    hsa_isa_t isa = isa_of(gpu), none = {0};
    hsa_round_method_t method = 0;
    uint16_t mask = 0x7777;
    for (hsa_fp_type_t type = HSA_FP_TYPE_16; type <= HSA_FP_TYPE_64; type *= 2)
        for (hsa_flush_mode_t mode = HSA_FLUSH_MODE_FTZ; mode <= HSA_FLUSH_MODE_NON_FTZ; mode++) {
            scope("type %d, mode %d", type, mode);
            OK(hsa_isa_get_round_method(isa, type, mode, &method));
            SHOW(method);
        }
    scope("policies");
    OK(hsa_isa_get_exception_policies(isa, HSA_PROFILE_BASE, &mask));
    SHOW(mask);
    scope("bad");
    FAILS(INVALID_ISA, hsa_isa_get_round_method(none, 1, 1, &method));
    FAILS(INVALID_ARGUMENT, hsa_isa_get_round_method(isa, 3, 1, &method));
    FAILS(INVALID_ARGUMENT, hsa_isa_get_round_method(isa, 1, 7, &method));
    FAILS(INVALID_ARGUMENT, hsa_isa_get_round_method(isa, 1, 1, NULL));
    FAILS(INVALID_ISA, hsa_isa_get_exception_policies(none, HSA_PROFILE_BASE, &mask));
    FAILS(INVALID_ARGUMENT, hsa_isa_get_exception_policies(isa, 7, &mask));
    FAILS(INVALID_ARGUMENT, hsa_isa_get_exception_policies(isa, HSA_PROFILE_BASE, NULL));
}

CASE(wavefronts) {
    const struct attribute attributes[] = {ATTRIBUTE(HSA_WAVEFRONT_INFO_, SIZE, NUMBER, 4)};
    struct handles waves = {0};
    hsa_isa_t isa = isa_of(gpu);
    uint32_t size;
    OK(hsa_isa_iterate_wavefronts(isa, COLLECT(hsa_wavefront_t), &waves));
    REQUIRE(waves.count > 0);
    for (size_t i = 0; i < waves.count; i++)
        SHOW_ATTRIBUTES(hsa_wavefront_get_info, waves.all[i], attributes, true);
    hsa_wavefront_t wave = {waves.all[0]};
    RETURNS(HSA_STATUS_INFO_BREAK, hsa_isa_iterate_wavefronts(isa, STOP(hsa_wavefront_t), NULL));
    FAILS(INVALID_ARGUMENT, hsa_isa_iterate_wavefronts(isa, NULL, NULL));
    FAILS(INVALID_ISA, hsa_isa_iterate_wavefronts(NONE(hsa_isa_t), STOP(hsa_wavefront_t), NULL));
    FAILS(INVALID_WAVEFRONT, hsa_wavefront_get_info(NONE(hsa_wavefront_t), 0, &size));
    FAILS(INVALID_ARGUMENT, hsa_wavefront_get_info(wave, 7, &size));
    FAILS(INVALID_ARGUMENT, hsa_wavefront_get_info(wave, HSA_WAVEFRONT_INFO_SIZE, NULL));
}

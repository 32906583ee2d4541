// HSAIL finalization, on a system with no finalizer. The headers in use leave these calls out.
#include "suite.h"

typedef struct {
    uint64_t handle;
} program_t;
typedef struct {
    uint64_t words[18];
} directives_t;

hsa_status_t hsa_ext_program_create(hsa_machine_model_t, hsa_profile_t,
                                    hsa_default_float_rounding_mode_t, const char *, program_t *);
hsa_status_t hsa_ext_program_destroy(program_t);
hsa_status_t hsa_ext_program_add_module(program_t, void *);
hsa_status_t hsa_ext_program_iterate_modules(program_t, void *, void *);
hsa_status_t hsa_ext_program_get_info(program_t, int, void *);
hsa_status_t hsa_ext_program_finalize(program_t, hsa_isa_t, int32_t, directives_t, const char *,
                                      hsa_code_object_type_t, hsa_code_object_t *);

CASE(absent) {
    program_t program = {0};
    hsa_code_object_t object;
    hsa_isa_t isa;
    void *table[8];
    MUST(hsa_agent_get_info(gpu, HSA_AGENT_INFO_ISA, &isa));
    REFUSED(hsa_ext_program_create(HSA_MACHINE_MODEL_LARGE, HSA_PROFILE_BASE, 0, NULL, &program));
    REFUSED(hsa_ext_program_add_module(program, zeroed_memory));
    REFUSED(hsa_ext_program_iterate_modules(program, stop_iteration, NULL));
    REFUSED(hsa_ext_program_get_info(program, 0, table));
    REFUSED(hsa_ext_program_finalize(program, isa, -1, (directives_t){0}, NULL, 0, &object));
    REFUSED(hsa_ext_program_destroy(program));
    OBSERVE(hsa_system_get_extension_table(HSA_EXTENSION_FINALIZER, 1, 0, table));
    OBSERVE(hsa_system_get_major_extension_table(HSA_EXTENSION_FINALIZER, 1, 48, table));
}

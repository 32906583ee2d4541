// Environment variables as people type them.
#include "suite.h"

struct spelling {
    const char *value;
    // The GPUs that result, each followed by a space.
    const char *gpus;
    // Whether a line names the variable.
    bool complains;
};

static void try_spellings(const char *variable, const struct spelling *all, size_t count) {
    for (const struct spelling *it = all; it < all + count; it++) {
        setenv(variable, it->value, 1);
        start();
        char names[256] = "", name[64];
        for (int i = 0; i < gpu_count; i++) {
            OK(hsa_agent_get_info(gpus[i].handle, HSA_AGENT_INFO_NAME, name));
            strcat(strcat(names, name), " ");
        }
        printf("%s=\"%s\" gives \"%s\"\n", variable, it->value, names);
        CHECK(!strcmp(names, it->gpus));
        CHECK(said(variable) == it->complains);
        OK(hsa_shut_down());
    }
    unsetenv(variable);
}

CASE(visibility_lists, "gfx1100,gfx906") {
    const struct spelling spellings[] = {
        {"1,0", "gfx906 gfx1100 "},
        {" 1 , 0 ", "gfx906 gfx1100 "},
        {",1,,0,", "gfx906 gfx1100 "},
        {"GPU-50f76b0000000002", "gfx906 "},
        {"gpu-50F76B0000000002, 0", "gfx906 gfx1100 "},
        {"-1", ""},
        {"0,7", "gfx1100 ", true},
        {"0 1", "", true},
        {"GPU-50f7", "", true},
        {"99999999999999999999999", "", true},
        {"\xff\x1b", "", true},
    };
    try_spellings("ROCR_VISIBLE_DEVICES", spellings, COUNT(spellings));

    // As in ROCr, an empty list hides every GPU.
    for (const char *blank = "  "; *blank++;) {
        setenv("ROCR_VISIBLE_DEVICES", blank, 1);
        start();
        CHECK(gpu_count == 0);
        OK(try_handlers(NULL, 1));
        OK(hsa_amd_memory_pool_free(allocate(&cpu, 100)));
        OK(hsa_shut_down());
    }
}

CASE(overrides, "gfx1030") {
    const struct spelling spellings[] = {
        {"10.3.1", "gfx1031 "},     {" 10.3.1\n", "gfx1031 "},    {"gfx1031", "gfx1031 "},
        {"GFX1031", "gfx1031 "},    {"", "gfx1030 "},             {" ", "gfx1030 "},
        {"10.3", "gfx1030 ", true}, {"10,3,1", "gfx1030 ", true}, {"99.9.9", "gfx1030 ", true},
    };
    try_spellings("HSA_OVERRIDE_GFX_VERSION", spellings, COUNT(spellings));
}

CASE(switches_and_numbers, "gfx906") {
    const char *variables[] = {
        "HSA_ENABLE_SDMA",           "HSA_ENABLE_INTERRUPT",   "HSA_DISABLE_FRAGMENT_ALLOCATOR",
        "HSA_FORCE_FINE_GRAIN_PCIE", "HSA_NO_SCRATCH_RECLAIM", "HSA_NO_SCRATCH_THREAD_LIMITER",
        "HSA_SCRATCH_SINGLE_LIMIT",  "HSA_XNACK",              "HSA_CU_MASK",
        "HSA_ENABLE_PEER_SDMA",
    };
    const struct spelling spellings[] = {
        {"", "gfx906 "}, {" \t", "gfx906 "}, {"maybe", "gfx906 ", true}, {"-", "gfx906 ", true}};
    for (size_t i = 0; i < COUNT(variables); i++)
        try_spellings(variables[i], spellings, COUNT(spellings));
}

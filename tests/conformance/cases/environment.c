// The variables that people rely on. A runtime may read them only once, so each value is a case.
#include "suite.h"

static void start_with(const char *variable, const char *value) {
    setenv(variable, value, 1);
    start_runtime();
}

static size_t installed_count(void) {
    size_t count = 1;
    for (const char *letter = installed_targets; *letter; letter++)
        count += *letter == ',';
    return count;
}

static void show_gpus(void) {
    SHOW(gpu_count);
    EACH_GPU(each) {
        hsa_isa_t isa;
        char isa_name[128] = "";
        scope("%s", each->label);
        MUST(hsa_agent_get_info(each->handle, HSA_AGENT_INFO_ISA, &isa));
        MUST(hsa_isa_get_info_alt(isa, HSA_ISA_INFO_NAME, isa_name));
        SHOW_TEXT(each->target);
        SHOW_TEXT(isa_name);
        SHOW(agent_number(each->handle, HSA_AGENT_INFO_NODE));
    }
}

static void sees(const char *list, size_t expected) {
    start_with("ROCR_VISIBLE_DEVICES", list);
    EQUAL(gpu_count, expected);
    show_gpus();
    EACH_GPU(each) CHECK(works(new_queue(each->handle), each));
}

#define VISIBLE(name, list, expected) CASE_WITH(UNSTARTED, visible_##name) { sees(list, expected); }

VISIBLE(first, "0", 1)
VISIBLE(reversed, "1,0", installed_count() > 1 ? 2 : 0)
VISIBLE(repeated, "0,0,1", 1)
VISIBLE(up_to_a_bad_one, "0,99,1", 1)
VISIBLE(negative, "-1", 0)
VISIBLE(nonsense, "GPU-zz", 0)
VISIBLE(empty, "", 0)

CASE_WITH(UNSTARTED, visible_by_uuid) {
    // A child finds the last GPU's UUID, so that this process reads the variable afresh.
    char uuid[64] = "";
    int ends[2];
    REQUIRE(!pipe(ends));
    if (fork() == 0) {
        start_runtime();
        MUST(hsa_agent_get_info(gpus[gpu_count - 1].handle, (int)HSA_AMD_AGENT_INFO_UUID, uuid));
        _exit(write(ends[1], uuid, sizeof uuid) < 0);
    }
    close(ends[1]);
    REQUIRE(read(ends[0], uuid, sizeof uuid) == sizeof uuid);
    sees(uuid, strcmp(uuid, "GPU-XX") != 0);
}

// A chip that runs the first GPU's code, for the three that are emulated.
static const char *sibling(void) {
    return !strncmp(installed_targets, "gfx906", 6)    ? "9.0.0"
           : !strncmp(installed_targets, "gfx1030", 7) ? "10.3.1"
                                                       : "11.0.1";
}

CASE_WITH(UNSTARTED | EMULATED, override) {
    setenv("ROCR_VISIBLE_DEVICES", "0", 1);
    start_with("HSA_OVERRIDE_GFX_VERSION", sibling());
    show_gpus();
    CHECK(strncmp(installed_targets, gpus->target, strlen(gpus->target)));
    CHECK(works(new_queue(gpu), gpus));
}

CASE_WITH(UNSTARTED | EMULATED, override_one_node) {
    start_with("HSA_OVERRIDE_GFX_VERSION_1", sibling());
    show_gpus();
    EACH_GPU(each) CHECK(works(new_queue(each->handle), each));
}

CASE_WITH(UNSTARTED, override_with_nonsense) {
    setenv("HSA_OVERRIDE_GFX_VERSION", "eleven", 1);
    OBSERVE(hsa_init());
}

static void copies_both_ways(void) {
    unsigned char *host = allocate_shared(16384), *device = allocate(gpus->coarse, 8192);
    fill_pattern(host, 8192, 1);
    CHECK(copies(device, gpu, host, cpu, 8192) && copies(host + 8192, cpu, device, gpu, 8192));
    CHECK(has_pattern(host + 8192, 8192, 1));
}

CASE_WITH(UNSTARTED, without_sdma) {
    uint32_t engines = 0;
    start_with("HSA_ENABLE_SDMA", "0");
    for (int round = 0; round < 2; round++) {
        OBSERVE(hsa_amd_memory_copy_engine_status(gpu, cpu, &engines));
        SHOW(engines);
        copies_both_ways();
    }
}

static bool count_call(hsa_signal_value_t value, void *calls) { return !++*(atomic_int *)calls; }

CASE_WITH(UNSTARTED, without_interrupts) {
    static atomic_int calls;
    start_with("HSA_ENABLE_INTERRUPT", "0");
    hsa_signal_t signal = new_signal(1);
    bool has_mailbox = ((const uint64_t *)signal.handle)[2];
    CHECK(!has_mailbox);
    OK(hsa_amd_signal_async_handler(signal, HSA_SIGNAL_CONDITION_EQ, 0, count_call, &calls));
    store_later(signal, 0);
    CHECK(reaches(signal, 0) && counts_to(&calls, 1));
    CHECK(uses_scratch(new_queue(gpu), gpus, "scratch", 256));
    copies_both_ways();
}

static void asks_for_xnack(const char *value) {
    bool enabled = false;
    start_with("HSA_XNACK", value);
    OK(hsa_system_get_info(HSA_AMD_SYSTEM_INFO_XNACK_ENABLED, &enabled));
    SHOW(enabled);
    show_gpus();
    CHECK(works(new_queue(gpu), gpus));
}

CASE_WITH(UNSTARTED, xnack_on) { asks_for_xnack("1"); }
CASE_WITH(UNSTARTED, xnack_off) { asks_for_xnack("0"); }

static hsa_queue_t *masked_by(const char *masks) {
    start_with("HSA_CU_MASK", masks);
    EACH_GPU(each) SHOW_TEXT(cu_mask_of(new_queue(each->handle)));
    hsa_queue_t *queue = new_queue(gpu);
    CHECK(works(queue, gpus));
    return queue;
}

CASE_WITH(UNSTARTED, cu_mask) {
    hsa_queue_t *queue = masked_by("0:0-3,6,7;1:2-5");
    uint32_t inside = 0xc, beyond = 0x3c;
    CHECK(!strcmp(cu_mask_of(queue), "cf"));
    OK(hsa_amd_queue_cu_set_mask(queue, 32, &inside));
    RETURNS(HSA_STATUS_CU_MASK_REDUCED, hsa_amd_queue_cu_set_mask(queue, 32, &beyond));
    CHECK(!strcmp(cu_mask_of(queue), "c"));
    OBSERVE(hsa_amd_queue_cu_set_mask(queue, 0, NULL));
    CHECK(!strcmp(cu_mask_of(queue), "cf"));
}

CASE_WITH(UNSTARTED, cu_mask_in_hexadecimal) {
    hsa_queue_t *queue = masked_by("0-1:0xF0");
    CHECK(!strcmp(cu_mask_of(queue), "f0"));
}

CASE_WITH(UNSTARTED, cu_mask_of_nonsense) { masked_by("all"); }

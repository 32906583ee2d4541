// Machines with a bad GPU, or with files and pages unlike most.
#include "suite.h"

static void expect_only_the_second_gpu(void) {
    char name[64];
    CHECK(gpu_count == 1);
    OK(hsa_agent_get_info(gpus->handle, HSA_AGENT_INFO_NAME, name));
    CHECK(!strcmp(name, "gfx906"));
    expect_everything_works();
}

CASE(an_unknown_chip_is_left_out, "gfx1100,gfx906") {
    edit_property("nodes/1/properties", "gfx_target_version", 990101);
    start();
    CHECK(said("gfx9911 is not supported"));
    expect_only_the_second_gpu();
}

CASE(a_gpu_with_impossible_counts_is_left_out, "gfx1100,gfx906") {
    edit_property("nodes/1/properties", "simd_per_cu", 0);
    start();
    CHECK(said("impossible counts"));
    expect_only_the_second_gpu();
}

CASE(a_forbidden_render_node_is_left_out, "gfx1100,gfx906 deny-render=0:EACCES") {
    start();
    CHECK(said("renderD128: Permission denied"));
    expect_only_the_second_gpu();
}

// A container hides GPUs on purpose, so the reason is given only to those who ask.
CASE(a_hidden_gpu_is_left_out, "gfx1100,gfx906 deny-render=0:ENOENT|gfx1100,gfx906 deny-render=0:EPERM|"
                               "gfx1100,gfx906 deny-gpu=0") {
    setenv("HSA_LOG", "info", 1);
    start();
    CHECK(said("node 1 is left out"));
    expect_only_the_second_gpu();
}

CASE(with_no_usable_gpu_the_reason_is_given, "gfx906 deny-render=0:EACCES") {
    EXPECT(hsa_init(), HSA_STATUS_ERROR_OUT_OF_RESOURCES);
    CHECK(said("Permission denied"));
    expect_at_most((struct usage){0});
}

// Every attribute of the CPU has an answer or a status, and work gets done.
static void expect_a_usable_host(void) {
    start();
    char value[256];
    for (int i = 0; i < 64; i++) {
        hsa_status_t core = hsa_agent_get_info(cpu.handle, i, value);
        hsa_status_t amd = hsa_agent_get_info(cpu.handle, 0xA000 + i, value);
        CHECK(!core || core == HSA_STATUS_ERROR_INVALID_ARGUMENT);
        CHECK(!amd || amd == HSA_STATUS_ERROR_INVALID_ARGUMENT);
    }
    CHECK(gpu_count == 1);
    expect_everything_works();
}

CASE(cpu_and_numa_files_are_unreadable, "gfx906") {
    inject((struct faults){.error = EACCES, .paths = {"/proc/", "/sys/devices/system", "amdgpu.ids"}});
    expect_a_usable_host();
    CHECK(inject(NO_FAULTS));
}

CASE(the_cpu_node_is_unreadable, "gfx906") {
    inject((struct faults){.error = EACCES, .paths = {"topology/nodes/0/"}});
    expect_a_usable_host();
    CHECK(inject(NO_FAULTS));
}

CASE(a_second_cpu_node_has_no_memory, "gfx906,gfx1100") {
    edit_property("nodes/2/properties", "simd_count", 0);
    edit_property("nodes/2/properties", "cpu_cores_count", 4);
    edit_property("nodes/2/properties", "mem_banks_count", 0);
    expect_a_usable_host();
    uint32_t node;
    OK(hsa_agent_get_info(cpu.handle, HSA_AGENT_INFO_NODE, &node));
    CHECK(node == 2);
}

CASE(the_cpu_node_has_no_memory_bank, "gfx906") {
    edit_property("nodes/0/properties", "mem_banks_count", 0);
    expect_a_usable_host();
}

CASE(the_cpu_node_has_an_empty_memory_bank, "gfx906") {
    edit_property("nodes/0/mem_banks/0/properties", "size_in_bytes", 0);
    expect_a_usable_host();
}

// The software GPU's pages stay at 4 KiB. Later drivers than this one compare a queue's buffers
// with sizes that they round to their own pages, so they cannot be told otherwise.
#define ANY_PAGES "gfx906 kfd=1.11|gfx1030 kfd=1.11,no-svm,small-bar"

CASE(pages_have_16_kib, ANY_PAGES) {
    pretend_page_size(16 << 10);
    expect_a_usable_host();
}

CASE(pages_have_64_kib, ANY_PAGES) {
    pretend_page_size(64 << 10);
    expect_a_usable_host();
    OK(hsa_amd_memory_pool_free(allocate(&cpu, 64)));
    long buffers = usage().buffers;
    for (int i = 0; i < 10; i++)
        OK(hsa_amd_memory_pool_free(allocate(&cpu, 64)));
    CHECK(usage().buffers == buffers);
}

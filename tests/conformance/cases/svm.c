// Shared virtual memory: the attributes of ordinary pages, prefetches, and XNACK.
#include "suite.h"

#include <sys/mman.h>

enum { PAGE = 4096, ROOM = 4 * PAGE };

#define A(name) HSA_AMD_SVM_ATTRIB_##name
#define PAIRS(...) (hsa_amd_svm_attribute_pair_t[]){__VA_ARGS__}

static void *new_pages(void) {
    return mmap(NULL, ROOM, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static bool system_flag(int attribute) {
    bool value;
    MUST(hsa_system_get_info(attribute, &value));
    return value;
}

static hsa_status_t set(void *start, size_t size, uint64_t attribute, uint64_t value) {
    return hsa_amd_svm_attributes_set(start, size, PAIRS({attribute, value}), 1);
}

// Without SVM, the calls must refuse.
static bool has_svm(void) {
    bool has = system_flag(HSA_AMD_SYSTEM_INFO_SVM_SUPPORTED);
    SHOW(has);
    if (!has)
        CHECK(set(new_pages(), ROOM, A(AGENT_ACCESSIBLE), gpu.handle));
    return has;
}

static uint64_t get(void *start, size_t size, uint64_t attribute) {
    hsa_amd_svm_attribute_pair_t pair = {attribute, 0x5555};
    MUST(hsa_amd_svm_attributes_get(start, size, &pair, 1));
    REQUIRE(pair.attribute == attribute);
    return pair.value;
}

static uint64_t access_of(void *start, size_t size, hsa_agent_t agent) {
    hsa_amd_svm_attribute_pair_t pair = {A(ACCESS_QUERY), agent.handle};
    MUST(hsa_amd_svm_attributes_get(start, size, &pair, 1));
    REQUIRE(pair.value == agent.handle);
    return pair.attribute;
}

static const char *place_of(void *start, size_t size, uint64_t attribute) {
    return agent_label((hsa_agent_t){get(start, size, attribute)});
}

static void *open_pages(void) {
    void *pages = new_pages();
    EACH_GPU(each) MUST(set(pages, ROOM, A(AGENT_ACCESSIBLE), each->handle.handle));
    return pages;
}

CASE(defaults) {
    if (!has_svm())
        return;
    void *pages = new_pages();
    bool by_default = system_flag(HSA_AMD_SYSTEM_INFO_SVM_ACCESSIBLE_BY_DEFAULT);
    EQUAL(get(pages, ROOM, A(GLOBAL_FLAG)), HSA_AMD_SVM_GLOBAL_FLAG_FINE_GRAINED);
    EQUAL(get(pages, ROOM, A(PREFERRED_LOCATION)), 0);
    EQUAL(get(pages, ROOM, A(PREFETCH_LOCATION)), 0);
    SHOW(get(pages, ROOM, A(MIGRATION_GRANULARITY)));
    EQUAL(access_of(pages, ROOM, cpu), A(AGENT_ACCESSIBLE));
    EQUAL(access_of(pages, ROOM, gpu), by_default ? A(AGENT_ACCESSIBLE) : A(AGENT_NO_ACCESS));
}

CASE(attributes) {
    if (!has_svm())
        return;
    char *pages = open_pages();
    const int flags[] = {A(READ_ONLY), A(HIVE_LOCAL), A(READ_MOSTLY)};
    for (size_t i = 0; i < COUNT(flags); i++) {
        scope("attribute %d", flags[i]);
        // Two bytes, which lie in two pages.
        OK(set(pages + PAGE - 1, 2, flags[i], true));
        CHECK(get(pages, 2 * PAGE, flags[i]) && !get(pages, ROOM, flags[i]));
        CHECK(!get(pages, PAGE, flags[(i + 1) % COUNT(flags)]));
        OK(set(pages, ROOM, flags[i], false));
        CHECK(!get(pages, PAGE, flags[i]));
    }
    scope("grain");
    OK(set(pages, PAGE, A(GLOBAL_FLAG), HSA_AMD_SVM_GLOBAL_FLAG_COARSE_GRAINED));
    EQUAL(get(pages, PAGE, A(GLOBAL_FLAG)), HSA_AMD_SVM_GLOBAL_FLAG_COARSE_GRAINED);
    EQUAL(get(pages, ROOM, A(GLOBAL_FLAG)), HSA_AMD_SVM_GLOBAL_FLAG_INDETERMINATE);
    OK(set(pages, PAGE, A(GLOBAL_FLAG), HSA_AMD_SVM_GLOBAL_FLAG_FINE_GRAINED));
    EQUAL(get(pages, ROOM, A(GLOBAL_FLAG)), HSA_AMD_SVM_GLOBAL_FLAG_FINE_GRAINED);
    scope("granularity");
    OK(set(pages, ROOM, A(MIGRATION_GRANULARITY), 40));
    OK(set(pages, PAGE, A(MIGRATION_GRANULARITY), 3));
    EQUAL(get(pages, PAGE, A(MIGRATION_GRANULARITY)), 3);
    SHOW(get(pages + PAGE, PAGE, A(MIGRATION_GRANULARITY)));
    EACH_AGENT(each) {
        scope("%s", each->label);
        OK(set(pages, PAGE, A(PREFERRED_LOCATION), each->handle.handle));
        CHECK(get(pages, PAGE, A(PREFERRED_LOCATION)) == each->handle.handle);
        EQUAL(get(pages, ROOM, A(PREFERRED_LOCATION)), 0);
        for (int access = A(AGENT_NO_ACCESS); access >= A(AGENT_ACCESSIBLE); access--) {
            OK(set(pages, ROOM, access, each->handle.handle));
            if (each == cpus)
                SHOW(access_of(pages, ROOM, cpu));
            else
                EQUAL(access_of(pages, ROOM, each->handle), access);
        }
    }
    scope("several");
    OK(hsa_amd_svm_attributes_set(pages, ROOM, PAIRS({A(PREFERRED_LOCATION), 0}, {A(GPU_EXEC), 1},
                                                     {A(READ_MOSTLY), 1}), 3));
    hsa_amd_svm_attribute_pair_t list[] = {{A(READ_MOSTLY)}, {A(ACCESS_QUERY), gpu.handle},
                                           {A(PREFERRED_LOCATION), 1}, {A(GPU_EXEC)}};
    OK(hsa_amd_svm_attributes_get(pages, ROOM, list, 3));
    CHECK(list[0].value && list[1].attribute == A(AGENT_ACCESSIBLE) && !list[2].value);
    CHECK(!hsa_amd_svm_attributes_get(pages, ROOM, &list[3], 1) && list[3].value);
}

CASE(kernels_and_copies) {
    if (!has_svm())
        return;
    char *pages = open_pages();
    EACH_GPU(each) {
        scope("%s", each->label);
        hsa_agent_t agent = each->handle;
        hsa_signal_t done = new_signal(1);
        void *device = allocate(each->coarse, ROOM);
        OK(hsa_amd_svm_prefetch_async(pages, ROOM, agent, 0, NULL, done));
        CHECK(reaches(done, 0));
        CHECK(adds(new_queue(agent), each, (void *)pages, (void *)(pages + PAGE)));
        fill_pattern(pages, 2 * PAGE, each - gpus);
        CHECK(copies(device, agent, pages + 1, cpu, PAGE));
        CHECK(copies(pages + 2 * PAGE, cpu, device, agent, PAGE));
        CHECK(!memcmp(pages + 2 * PAGE, pages + 1, PAGE));
        EQUAL(access_of(pages, ROOM, agent), A(AGENT_ACCESSIBLE));
    }
}

CASE(prefetches) {
    if (!has_svm())
        return;
    char *pages = open_pages();
    hsa_signal_t gates[] = {new_signal(1), new_signal(1)}, first = new_signal(2);
    hsa_signal_t second = new_signal(1), none = {0};
    OK(hsa_amd_svm_prefetch_async(pages, ROOM, gpu, 2, gates, first));
    SHOW_TEXT(place_of(pages, ROOM, A(PREFETCH_LOCATION)));
    // A later prefetch of the middle ends first, and the earlier one then moves the middle too.
    OK(hsa_amd_svm_prefetch_async(pages + PAGE, PAGE, cpu, 0, NULL, second));
    CHECK(reaches(second, 0));
    CHECK(get(pages + PAGE, PAGE, A(PREFETCH_LOCATION)) == cpu.handle);
    CHECK(get(pages + 2 * PAGE, 2 * PAGE, A(PREFETCH_LOCATION)) == gpu.handle);
    EQUAL(get(pages, ROOM, A(PREFETCH_LOCATION)), 0);
    hsa_signal_store_screlease(gates[1], 0);
    CHECK(stays_at(first, 2));
    hsa_signal_store_screlease(gates[0], 0);
    CHECK(reaches(first, 1) && get(pages, ROOM, A(PREFETCH_LOCATION)) == gpu.handle);
    OK(hsa_amd_svm_prefetch_async(pages, ROOM, cpu, 0, NULL, none));
    CHECK(get(pages, ROOM, A(PREFETCH_LOCATION)) == cpu.handle);
}

CASE(bad_arguments) {
    if (!has_svm())
        return;
    char *pages = open_pages(), *gone = pages + 3 * PAGE;
    void *pooled = allocate(gpus->coarse, PAGE);
    hsa_signal_t done = new_signal(1);
    uint64_t nobody = BOGUS(hsa_agent_t).handle;
    REQUIRE(!munmap(gone, PAGE));
    REFUSED(set(gone, PAGE, A(READ_ONLY), true));
    REFUSED(hsa_amd_svm_attributes_get(gone, PAGE, PAIRS({A(READ_ONLY)}), 1));
    REFUSED(set(pooled, PAGE, A(READ_ONLY), true));
    REFUSED(set(NULL, PAGE, A(READ_ONLY), true));
    REFUSED(set(pages, 0, A(READ_ONLY), true));
    FAILS(INVALID_ARGUMENT, set(pages, PAGE, A(GLOBAL_FLAG), HSA_AMD_SVM_GLOBAL_FLAG_INDETERMINATE));
    FAILS(INVALID_ARGUMENT, set(pages, PAGE, A(PREFETCH_LOCATION), gpu.handle));
    FAILS(INVALID_ARGUMENT, set(pages, PAGE, A(ACCESS_QUERY), gpu.handle));
    FAILS(INVALID_ARGUMENT, set(pages, PAGE, 99, 0));
    FAILS(INVALID_AGENT, set(pages, PAGE, A(AGENT_ACCESSIBLE), 0));
    FAILS(INVALID_AGENT, set(pages, PAGE, A(PREFERRED_LOCATION), nobody));
    FAILS(INCOMPATIBLE_ARGUMENTS,
          hsa_amd_svm_attributes_set(pages, PAGE, PAIRS({A(READ_ONLY), 1}, {A(READ_ONLY), 0}), 2));
    FAILS(INCOMPATIBLE_ARGUMENTS,
          hsa_amd_svm_attributes_set(pages, PAGE, PAIRS({A(AGENT_ACCESSIBLE), gpu.handle},
                                                        {A(AGENT_NO_ACCESS), gpu.handle}), 2));
    FAILS(INVALID_ARGUMENT,
          hsa_amd_svm_attributes_get(pages, PAGE, PAIRS({A(AGENT_ACCESSIBLE), gpu.handle}), 1));
    FAILS(INVALID_AGENT, hsa_amd_svm_attributes_get(pages, PAGE, PAIRS({A(ACCESS_QUERY), 0}), 1));
    CHECK(!get(pages, PAGE, A(READ_ONLY)));
    FAILS(INVALID_AGENT, hsa_amd_svm_prefetch_async(pages, PAGE, NONE(hsa_agent_t), 0, NULL, done));
    CHECK(stays_at(done, 1));
}

// Where the chips can retry an access, kernels use any of the process's memory as it is.
CASE_WITH(UNSTARTED, xnack) {
    setenv("HSA_XNACK", "1", 1);
    start_runtime();
    bool by_default = system_flag(HSA_AMD_SYSTEM_INFO_SVM_ACCESSIBLE_BY_DEFAULT);
    SHOW(system_flag(HSA_AMD_SYSTEM_INFO_XNACK_ENABLED));
    SHOW(by_default);
    if (!by_default)
        return;
    uint32_t on_the_stack[64], *on_the_heap = malloc(PAGE);
    EACH_GPU(each) {
        scope("%s", each->label);
        void *device = allocate(each->coarse, PAGE), *pages = new_pages();
        EQUAL(access_of(pages, ROOM, each->handle), A(AGENT_ACCESSIBLE));
        CHECK(adds(new_queue(each->handle), each, on_the_heap, on_the_stack));
        fill_pattern(on_the_heap, PAGE, 3);
        CHECK(copies(device, each->handle, on_the_heap, cpu, PAGE));
        CHECK(copies(pages, cpu, device, each->handle, PAGE) && has_pattern(pages, PAGE, 3));
    }
}

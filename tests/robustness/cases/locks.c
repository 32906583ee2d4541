// Locks, and the copies that open a program's memory to a GPU by themselves.
#include "suite.h"

#include <sys/mman.h>

enum { LARGE = 3 << 20 };

static char *map_pages(void *at, char value) {
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | (at ? MAP_FIXED : 0);
    return memset(mmap(at, LARGE, PROT_READ | PROT_WRITE, flags, -1, 0), value, LARGE);
}

static void *lock(void *host, size_t bytes) {
    void *on_gpu;
    OK(hsa_amd_memory_lock(host, bytes, &gpus->handle, 1, &on_gpu));
    return on_gpu;
}

static hsa_amd_pointer_type_t type_of(void *address) {
    hsa_amd_pointer_info_t info = {.size = sizeof info};
    OK(hsa_amd_pointer_info(address, &info, NULL, NULL, NULL));
    return info.type;
}

static void copy_and_wait(void *to, const void *from, size_t bytes) {
    hsa_signal_t done = new_signal(1);
    OK(hsa_amd_memory_async_copy(to, gpus->handle, from, gpus->handle, bytes, 0, NULL, done));
    CHECK(await(done) == 0);
}

static char last_of(char *vram, size_t bytes) {
    char found;
    OK(hsa_memory_copy(&found, vram + bytes - 1, 1));
    return found;
}

CASE(copies_see_the_pages_that_replaced_a_locks, "gfx906|gfx1100") {
    start();
    char *vram = allocate(gpus, LARGE), *pages = map_pages(NULL, 1), value = 1;
    for (size_t bytes = 100; bytes <= LARGE; bytes += LARGE - 100)
        for (int is_async = 0; is_async < 2; is_async++) {
            lock(pages, LARGE);
            map_pages(pages, ++value);
            if (is_async)
                copy_and_wait(vram, pages, bytes);
            else
                OK(hsa_memory_copy(vram, pages, bytes));
            CHECK(last_of(vram, bytes) == value);
        }
}

CASE(a_lock_ends_by_either_of_its_addresses, "gfx906 no-svm") {
    start();
    char *pages = map_pages(NULL, 0);
    long buffers = usage().buffers;
    void *first = lock(pages, LARGE), *second = lock(pages, LARGE);
    OK(hsa_amd_memory_unlock(first));
    CHECK(type_of(first) == HSA_EXT_POINTER_TYPE_UNKNOWN);
    CHECK(type_of(second) == HSA_EXT_POINTER_TYPE_LOCKED && usage().buffers == buffers + 1);
    OK(hsa_amd_memory_unlock(pages));
    CHECK(type_of(pages) == HSA_EXT_POINTER_TYPE_UNKNOWN && usage().buffers == buffers);
}

CASE(a_lock_pins_what_the_driver_will_not_share, "gfx1100") {
    start();
    char *vram = allocate(gpus, LARGE), *pages = map_pages(NULL, 7);
    inject((struct faults){.error = ENOMEM, .request = KFD_SVM});
    void *on_gpu = lock(pages, LARGE);
    CHECK(inject(NO_FAULTS) == 1 && on_gpu != pages);
    copy_and_wait(vram, on_gpu, LARGE);
    CHECK(last_of(vram, LARGE) == 7);
}

static void expect_attributes(void *pages, size_t bytes, uint64_t grain, uint64_t access) {
    hsa_amd_svm_attribute_pair_t found[] = {
        {HSA_AMD_SVM_ATTRIB_GLOBAL_FLAG}, {HSA_AMD_SVM_ATTRIB_ACCESS_QUERY, gpus->handle.handle}};
    OK(hsa_amd_svm_attributes_get(pages, bytes, found, COUNT(found)));
    CHECK(found[0].value == grain && found[1].attribute == access);
}

CASE(managed_pages_keep_their_attributes, "gfx1100|gfx902 retry") {
    start();
    char *vram = allocate(gpus, LARGE), *pages = map_pages(NULL, 5), *managed = pages + LARGE / 3;
    uint64_t coarse = HSA_AMD_SVM_GLOBAL_FLAG_COARSE_GRAINED;
    hsa_amd_svm_attribute_pair_t wanted[] = {
        {HSA_AMD_SVM_ATTRIB_GLOBAL_FLAG, coarse},
        {HSA_AMD_SVM_ATTRIB_AGENT_ACCESSIBLE, gpus->handle.handle}};
    OK(hsa_amd_svm_attributes_set(managed, LARGE / 3, wanted, COUNT(wanted)));
    OK(hsa_memory_copy(vram, pages, LARGE));
    OK(hsa_memory_copy(pages, vram, LARGE));
    CHECK(lock(pages, LARGE) == pages);
    copy_and_wait(vram, pages, LARGE);
    CHECK(last_of(vram, LARGE) == 5);
    expect_attributes(managed, LARGE / 3, coarse, HSA_AMD_SVM_ATTRIB_AGENT_ACCESSIBLE);
    expect_attributes(pages, LARGE / 3, HSA_AMD_SVM_GLOBAL_FLAG_FINE_GRAINED,
                      HSA_AMD_SVM_ATTRIB_AGENT_ACCESSIBLE_IN_PLACE);
}

static hsa_status_t take_event(const hsa_amd_event_t *event, void *unused) {
    return HSA_STATUS_SUCCESS;
}

CASE(a_copy_that_fails_keeps_its_memory_until_shutdown, "gfx1030 no-svm,reset-at=2") {
    start();
    OK(hsa_amd_register_system_event_handler(take_event, NULL));
    char *vram = allocate(gpus, LARGE), *pages = map_pages(NULL, 0);
    OK(hsa_amd_memory_fill(vram, 0, 1));
    long buffers = usage().buffers;
    CHECK(hsa_memory_copy(pages, vram, LARGE));
    CHECK(hsa_memory_copy(pages, vram, LARGE));
    OK(hsa_amd_memory_pool_free(vram));
    // The first copy's pin, and the VRAM that was freed.
    CHECK(usage().buffers == buffers + 1);
    OK(hsa_shut_down());
    expect_at_most(connection_usage());
}

// The driver would stop every queue whenever such pages went missing later.
CASE(a_large_copy_leaves_no_pages_open_to_the_gpu, "gfx1100") {
    start();
    char *vram = allocate(gpus, LARGE), *pages = map_pages(NULL, 3);
    OK(hsa_memory_copy(vram, pages, LARGE));
    OK(hsa_memory_copy(pages, vram, LARGE));
    uint64_t fine = HSA_AMD_SVM_GLOBAL_FLAG_FINE_GRAINED, none = HSA_AMD_SVM_ATTRIB_AGENT_NO_ACCESS;
    expect_attributes(pages, LARGE, fine, none);
    // Nor does it open pages that the program has closed.
    hsa_amd_svm_attribute_pair_t closed = {none, gpus->handle.handle};
    OK(hsa_amd_svm_attributes_set(memset(pages, 4, LARGE), LARGE, &closed, 1));
    OK(hsa_memory_copy(vram, pages, LARGE));
    CHECK(last_of(vram, LARGE) == 4);
    expect_attributes(pages, LARGE, fine, none);
}

CASE(a_lock_opens_new_pages_amid_managed_ones, "gfx1100") {
    start_with_kernels();
    char *pages = map_pages(NULL, 0), *middle = pages + LARGE / 3;
    hsa_amd_svm_attribute_pair_t open = {HSA_AMD_SVM_ATTRIB_AGENT_ACCESSIBLE, gpus->handle.handle};
    OK(hsa_amd_svm_attributes_set(pages, LARGE, &open, 1));
    mmap(middle, LARGE / 3, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    lock(pages, LARGE);
    struct queue queue;
    OK(open_queue(gpus, &queue));
    launch(&queue, "poke", middle, 0);
    OK(finish(&queue));
    CHECK(*(uint32_t *)middle);
}

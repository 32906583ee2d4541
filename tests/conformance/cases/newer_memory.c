// Virtual memory from host pools, discards, and what is known of an address.
#include "suite.h"

#include "newer.h"

enum { PAGE = 4096, SIZE = 2 << 20 };

static bool system_flag(int attribute) {
    bool flag;
    MUST(hsa_system_get_info(attribute, &flag));
    return flag;
}

static struct longer_pointer_info info_of(void *address, uint32_t size) {
    struct longer_pointer_info info = {.older.size = size, .allocation_flags = UINT32_MAX};
    MUST(hsa_amd_pointer_info(address, &info.older, NULL, NULL, NULL));
    return info;
}

#define INFO(address) info_of(address, sizeof(struct longer_pointer_info))

// For the CPU and every GPU.
static void *map_for_all(hsa_amd_vmem_alloc_handle_t memory) {
    void *address;
    MUST(hsa_amd_vmem_address_reserve(&address, SIZE, 0, 0));
    MUST(hsa_amd_vmem_map(address, SIZE, 0, memory, 0));
    EACH_AGENT(each) {
        hsa_amd_memory_access_desc_t grant = {HSA_ACCESS_PERMISSION_RW, each->handle};
        MUST(hsa_amd_vmem_set_access(address, SIZE, &grant, 1));
    }
    return address;
}

CASE(host_pools) {
    bool is_supported = system_flag(HSA_AMD_SYSTEM_INFO_VIRTUAL_MEM_API_SUPPORTED);
    EQUAL(system_flag(SYSTEM_HOST_DMABUFS), is_supported);
    EQUAL(agent_number(gpu, AGENT_HOST_DMABUFS), is_supported);
    hsa_amd_vmem_alloc_handle_t memory, imported;
    if (!is_supported) {
        REFUSED(hsa_amd_vmem_handle_create(cpus->fine, SIZE, MEMORY_TYPE_PINNED, 0, &memory));
        return;
    }
    EACH_POOL(pool, cpus) {
        scope("%s", pool->label);
        MUST(hsa_amd_vmem_handle_create(pool->handle, SIZE, MEMORY_TYPE_PINNED, 0, &memory));
        uint32_t *words = map_for_all(memory);
        EACH_GPU(each) {
            hsa_queue_t *queue = new_queue(each->handle);
            CHECK(adds(queue, each, words, words + 1024));
            MUST(hsa_queue_destroy(queue));
        }
        EQUAL(INFO(words).older.type, POINTER_VIRTUAL);
        SHOW_TEXT(agent_label(INFO(words).older.agentOwner));

        int fd;
        MUST(hsa_amd_vmem_export_shareable_handle(&fd, memory, 0));
        MUST(hsa_amd_vmem_import_shareable_handle(fd, &imported));
        close(fd);
        char *again = map_for_all(imported), *vram = allocate(gpus->coarse, PAGE);
        fill_pattern(words, PAGE, 3);
        CHECK(copies(vram, gpu, again, cpu, PAGE) && copies(again + PAGE, cpu, vram, gpu, PAGE));
        CHECK(has_pattern(words + 1024, PAGE, 3));
        struct physical_info info = {sizeof info};
        OK(hsa_amd_vmem_get_vmem_info(imported, &info));
        CHECK(info.bytes == SIZE && info.agent.handle == cpu.handle);
        OK(hsa_amd_vmem_unmap(again, SIZE));
        OK(hsa_amd_vmem_unmap(words, SIZE));
        OK(hsa_amd_vmem_handle_release(imported));
        OK(hsa_amd_vmem_handle_release(memory));
    }
}

CASE(physical_info) {
    hsa_amd_vmem_alloc_handle_t memory;
    struct fabric_handle fabric = {0};
    EQUAL(system_flag(SYSTEM_FABRIC_HANDLES), false);
    REFUSED(hsa_amd_vmem_import_fabric_handle(fabric, &memory));
    FAILS(INVALID_ALLOCATION, hsa_amd_vmem_export_fabric_handle(&fabric, BOGUS(typeof(memory)), 0));
    struct physical_info info = {sizeof info + 8};
    FAILS(INVALID_ALLOCATION, hsa_amd_vmem_get_vmem_info(BOGUS(typeof(memory)), &info));
    if (!system_flag(HSA_AMD_SYSTEM_INFO_VIRTUAL_MEM_API_SUPPORTED))
        return;
    MUST(hsa_amd_vmem_handle_create(gpus->coarse, SIZE, MEMORY_TYPE_NONE, 0, &memory));
    OK(hsa_amd_vmem_get_vmem_info(memory, &info));
    CHECK(info.size == sizeof info && info.bytes == SIZE && info.agent.handle == gpu.handle);
    info = (struct physical_info){16};
    OK(hsa_amd_vmem_get_vmem_info(memory, &info));
    CHECK(info.size == 16 && info.bytes == SIZE && !info.agent.handle);
    FAILS(INVALID_ARGUMENT, hsa_amd_vmem_get_vmem_info(memory, &(struct physical_info){0}));
    FAILS(INVALID_ARGUMENT, hsa_amd_vmem_get_vmem_info(memory, NULL));
    RETURNS(RESOURCE_NOT_READY, hsa_amd_vmem_export_fabric_handle(&fabric, memory, 0));
}

CASE(allocation_flags) {
    bool is_reachable = pool_access(cpu, gpus->coarse) != HSA_AMD_MEMORY_POOL_ACCESS_NEVER_ALLOWED;
    void *host, *vram;
    MUST(hsa_amd_memory_pool_allocate(cpus->fine, PAGE, HSA_AMD_MEMORY_POOL_EXECUTABLE_FLAG, &host));
    MUST(hsa_amd_memory_pool_allocate(gpus->coarse, PAGE, HSA_AMD_MEMORY_POOL_EXECUTABLE_FLAG, &vram));
    EQUAL(INFO(host).older.size, sizeof(struct longer_pointer_info));
    EQUAL(INFO(host).allocation_flags, IS_EXECUTABLE | IS_HOST_ACCESSIBLE);
    EQUAL(INFO(vram).allocation_flags, IS_EXECUTABLE | IS_NOT_PAGED | is_reachable * IS_HOST_ACCESSIBLE);
    EQUAL(info_of(host, sizeof(hsa_amd_pointer_info_t)).allocation_flags, UINT32_MAX);
}

static char *reserve_ordinary(void) {
    void *address;
    MUST(hsa_amd_vmem_address_reserve(&address, SIZE, 0, HSA_AMD_VMEM_ADDRESS_NO_REGISTER));
    return address;
}

static void open_to_gpu(void *address) {
    hsa_amd_svm_attribute_pair_t access = {HSA_AMD_SVM_ATTRIB_AGENT_ACCESSIBLE, gpu.handle};
    MUST(hsa_amd_svm_attributes_set(address, SIZE, &access, 1));
}

CASE(managed_pointers) {
    char *address = reserve_ordinary();
    EQUAL(INFO(address).older.type, POINTER_RESERVED);
    if (!system_flag(HSA_AMD_SYSTEM_INFO_SVM_SUPPORTED))
        return;
    open_to_gpu(address);
    EQUAL(INFO(address + PAGE).older.type, POINTER_MANAGED);
    // A client with the older struct has never heard of that type.
    EQUAL(info_of(address, sizeof(hsa_amd_pointer_info_t)).older.type, POINTER_RESERVED);
    MUST(hsa_amd_vmem_address_free(address, SIZE));
    EQUAL(INFO(reserve_ordinary()).older.type, POINTER_RESERVED);
}

CASE_WITH(UNSTARTED, discards) {
    setenv("HSA_XNACK", "1", 1);
    start_runtime();
    char *first = reserve_ordinary(), *second = reserve_ordinary();
    void *addresses[] = {first + 100, second};
    size_t sizes[] = {3 * PAGE, SIZE};
    hsa_agent_t agents[] = {cpu, gpu};
    hsa_signal_t gate = new_signal(1), done = new_signal(1);
#define DISCARD(...) hsa_amd_svm_discard_batch_async(__VA_ARGS__, done)
#define AND_PREFETCH(...) hsa_amd_svm_discard_and_prefetch_batch_async(addresses, sizes, __VA_ARGS__, done)
    FAILS(INVALID_ARGUMENT, DISCARD(NULL, sizes, 2, 0, NULL));
    FAILS(INVALID_ARGUMENT, DISCARD(addresses, NULL, 2, 0, NULL));
    FAILS(INVALID_ARGUMENT, DISCARD(addresses, sizes, 0, 0, NULL));
    FAILS(INVALID_ARGUMENT, AND_PREFETCH(2, NULL, 2, 0, NULL));
    if (!system_flag(HSA_AMD_SYSTEM_INFO_XNACK_ENABLED) || !system_flag(HSA_AMD_SYSTEM_INFO_SVM_SUPPORTED)) {
        if (!system_flag(HSA_AMD_SYSTEM_INFO_XNACK_ENABLED)) {
            RETURNS(XNACK_DISABLED, DISCARD(addresses, sizes, 2, 0, NULL));
            RETURNS(XNACK_DISABLED, AND_PREFETCH(2, agents, 2, 0, NULL));
        }
        return;
    }
    open_to_gpu(first);
    open_to_gpu(second);
    memset(first, 1, SIZE);
    memset(second, 2, SIZE);
    OK(DISCARD(addresses, sizes, 2, 1, &gate));
    CHECK(stays_at(done, 1) && first[PAGE] == 1 && second[0] == 2);
    hsa_signal_store_screlease(gate, 0);
    CHECK(reaches(done, 0));
    // The pages at the edges hold bytes that were not given up.
    CHECK(first[99] == 1 && first[3 * PAGE + 100] == 1);
    CHECK(first[PAGE] == 0 && first[3 * PAGE - 1] == 0 && second[0] == 0 && second[SIZE - 1] == 0);

    hsa_signal_store_relaxed(done, 1);
    OK(AND_PREFETCH(2, agents, 2, 0, NULL));
    CHECK(reaches(done, 0));
    hsa_amd_svm_attribute_pair_t place = {HSA_AMD_SVM_ATTRIB_PREFETCH_LOCATION};
    MUST(hsa_amd_svm_attributes_get(second, SIZE, &place, 1));
    CHECK(place.value == gpu.handle);
    CHECK(adds(new_queue(gpu), gpus, (uint32_t *)second, (uint32_t *)(second + PAGE)));

    FAILS(INVALID_ARGUMENT, AND_PREFETCH(2, agents, 1, 0, NULL));
    FAILS(INVALID_ARGUMENT, DISCARD(addresses, sizes, 2, 1, NULL));
    first[PAGE] = 3;
    addresses[1] = aligned_alloc(PAGE, SIZE);
    FAILS(INVALID_ARGUMENT, DISCARD(addresses, sizes, 2, 0, NULL));
    addresses[1] = second + PAGE;
    FAILS(INVALID_ARGUMENT, DISCARD(addresses, sizes, 2, 0, NULL));
    CHECK(stays_at(done, 0) && first[PAGE] == 3);
}

CASE(foreign_buffer_with_size) {
    if (!system_flag(HSA_AMD_SYSTEM_INFO_DMABUF_SUPPORTED)) {
        SHOW(system_flag(HSA_AMD_SYSTEM_INFO_DMABUF_SUPPORTED));
        return;
    }
    char *host = allocate_shared(2 * PAGE), *vram = allocate(gpus->coarse, SIZE), *mapped;
    int fd;
    uint64_t offset;
    size_t size;
    fill_pattern(host, PAGE, 1);
    MUST(hsa_amd_portable_export_dmabuf(vram, SIZE, &fd, &offset));
    MUST(hsa_amd_interop_map_buffer_with_size(1, &gpu, fd, 0, SIZE, &size, (void **)&mapped, NULL, NULL));
    CHECK(size >= SIZE && copies(vram, gpu, host, cpu, PAGE));
    CHECK(copies(host + PAGE, cpu, mapped + offset, gpu, PAGE) && has_pattern(host + PAGE, PAGE, 1));
    OK(hsa_amd_interop_unmap_buffer(mapped));
    FAILS(INVALID_ARGUMENT,
          hsa_amd_interop_map_buffer_with_size(1, &gpu, fd, 0, 0, NULL, (void **)&mapped, NULL, NULL));
}

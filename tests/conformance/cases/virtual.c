// The virtual memory API: addresses and memory that are made apart, and then joined.
#include "suite.h"

#include <fcntl.h>

#define CHUNK ((size_t)64 << 10)

typedef hsa_amd_vmem_alloc_handle_t handle_t;

// Without the feature, nothing can be reserved or created.
static bool is_supported(void) {
    bool supported;
    void *address;
    handle_t handle;
    MUST(hsa_system_get_info(HSA_AMD_SYSTEM_INFO_VIRTUAL_MEM_API_SUPPORTED, &supported));
    if (!supported) {
        REFUSED(hsa_amd_vmem_address_reserve(&address, CHUNK, 0, 0));
        REFUSED(hsa_amd_vmem_handle_create(gpus->coarse, CHUNK, MEMORY_TYPE_NONE, 0, &handle));
    }
    return supported;
}

static char *reserve(size_t size) {
    void *address;
    MUST(hsa_amd_vmem_address_reserve(&address, size, 0, 0));
    return address;
}

static handle_t create(const struct agent *owner, size_t size) {
    handle_t handle;
    MUST(hsa_amd_vmem_handle_create(owner->coarse, size, MEMORY_TYPE_PINNED, 0, &handle));
    return handle;
}

static hsa_status_t allow(void *address, size_t size, hsa_agent_t agent, hsa_access_permission_t access) {
    return hsa_amd_vmem_set_access(address, size, &(hsa_amd_memory_access_desc_t){access, agent}, 1);
}

static char *mapped(handle_t handle, hsa_agent_t agent) {
    char *address = reserve(CHUNK);
    MUST(hsa_amd_vmem_map(address, CHUNK, 0, handle, 0));
    MUST(allow(address, CHUNK, agent, HSA_ACCESS_PERMISSION_RW));
    return address;
}

static int access_of(void *address, hsa_agent_t agent) {
    hsa_access_permission_t access;
    return hsa_amd_vmem_get_access(address, &access, agent) ? -1 : (int)access;
}

static bool takes_pattern(void *memory, hsa_agent_t agent, size_t size, unsigned seed) {
    void *bytes = allocate_shared(size);
    fill_pattern(bytes, size, seed);
    return copies(memory, agent, bytes, cpu, size);
}

static bool holds_pattern(void *memory, hsa_agent_t agent, size_t size, unsigned seed) {
    void *bytes = allocate_shared(size);
    return copies(bytes, cpu, memory, agent, size) && has_pattern(bytes, size, seed);
}

// Whether a kernel copies 64 words, adding 7.
static bool kernel_adds(const struct agent *agent, void *out, const void *in) {
    return run(new_queue(agent->handle), dispatch_packet(load(agent, "basic"), agent->handle, "add", out, in, 7));
}

CASE(addresses) {
    if (!is_supported())
        return;
    void *first, *second;
    FAILS(INVALID_ARGUMENT, hsa_amd_vmem_address_reserve(&first, 0, 0, 0));
    REFUSED(hsa_amd_vmem_address_reserve(NULL, CHUNK, 0, 0));
    REFUSED(hsa_amd_vmem_address_reserve(&first, CHUNK + 1, 0, 0));
    FAILS(OUT_OF_RESOURCES, hsa_amd_vmem_address_reserve(&first, (size_t)1 << 60, 0, 0));
    REFUSED(hsa_amd_vmem_address_reserve_align(&first, CHUNK, 0, 3 * 4096, 0));

    OK(hsa_amd_vmem_address_reserve_align(&first, CHUNK, 0, 1 << 30, 0));
    CHECK((uintptr_t)first % (1 << 30) == 0);
    OK(hsa_amd_vmem_address_reserve(&second, CHUNK, (uintptr_t)first, 0));
    CHECK(second != first);
    FAILS(INVALID_ARGUMENT, hsa_amd_vmem_address_free(first, 2 * CHUNK));
    FAILS(INVALID_ALLOCATION, hsa_amd_vmem_address_free((char *)first + 4096, CHUNK));
    REFUSED(hsa_amd_memory_pool_free(first));
    OK(hsa_amd_vmem_address_free(first, CHUNK));
    FAILS(INVALID_ALLOCATION, hsa_amd_vmem_address_free(first, CHUNK));

    // An allocator asks for the addresses that follow those it has.
    const uintptr_t wanted = (uintptr_t)1 << 45;
    OK(hsa_amd_vmem_address_reserve(&first, CHUNK, wanted, 0));
    OK(hsa_amd_vmem_address_reserve(&second, CHUNK, wanted + CHUNK, 0));
    // gfx8 has only low addresses (V4).
    CHECK(((uintptr_t)first == wanted && (uintptr_t)second == wanted + CHUNK) || strstr(installed_targets, "gfx8"));
    // PyTorch reserves more than the GPU has.
    const size_t vast = (size_t)8 << 40;
    OBSERVE(hsa_amd_vmem_address_reserve(&first, vast, 0, 0) ?: hsa_amd_vmem_address_free(first, vast));
}

CASE(handles) {
    if (!is_supported())
        return;
    handle_t handle, retained;
    pool_t pool;
    hsa_amd_memory_type_t type;
    FAILS(INVALID_ARGUMENT, hsa_amd_vmem_handle_create(gpus->coarse, 0, MEMORY_TYPE_NONE, 0, &handle));
    FAILS(INVALID_ARGUMENT, hsa_amd_vmem_handle_create(gpus->coarse, 100, MEMORY_TYPE_NONE, 0, &handle));
    FAILS(INVALID_ARGUMENT, hsa_amd_vmem_handle_create(gpus->coarse, CHUNK, 2, 0, &handle));
    FAILS(INVALID_ARGUMENT, hsa_amd_vmem_handle_create(NONE(pool_t), CHUNK, MEMORY_TYPE_NONE, 0, &handle));
    REFUSED(hsa_amd_vmem_handle_create(gpus->coarse, (size_t)1 << 50, MEMORY_TYPE_NONE, 0, &handle));
    FAILS(INVALID_ALLOCATION, hsa_amd_vmem_handle_release(BOGUS(handle_t)));
    FAILS(INVALID_ALLOCATION, hsa_amd_vmem_get_alloc_properties_from_handle(BOGUS(handle_t), &pool, &type));
    EACH_GPU(owner) EACH_POOL(each, owner) {
        scope("%s", each->label);
        if (OBSERVE(hsa_amd_vmem_handle_create(each->handle, CHUNK, MEMORY_TYPE_NONE, 0, &handle))) {
            OK(hsa_amd_vmem_get_alloc_properties_from_handle(handle, &pool, &type));
            CHECK(pool.handle == each->handle.handle && type == MEMORY_TYPE_NONE);
            OK(hsa_amd_vmem_handle_release(handle));
            FAILS(INVALID_ALLOCATION, hsa_amd_vmem_handle_release(handle));
        }
    }

    scope("a mapping keeps its memory");
    char *memory = mapped(handle = create(gpus, CHUNK), gpu);
    CHECK(takes_pattern(memory, gpu, CHUNK, 1));
    OK(hsa_amd_vmem_handle_release(handle));
    FAILS(INVALID_ALLOCATION, hsa_amd_vmem_handle_release(handle));
    CHECK(holds_pattern(memory, gpu, CHUNK, 1));
    FAILS(INVALID_ALLOCATION, hsa_amd_vmem_retain_alloc_handle(&retained, zeroed_memory));
    OK(hsa_amd_vmem_retain_alloc_handle(&retained, memory));
    CHECK(retained.handle == handle.handle);
    OK(hsa_amd_vmem_unmap(memory, CHUNK));
    CHECK(holds_pattern(mapped(retained, gpu), gpu, CHUNK, 1));
    OK(hsa_amd_vmem_get_alloc_properties_from_handle(retained, &pool, &type));
    EQUAL(type, MEMORY_TYPE_PINNED);
    OK(hsa_amd_vmem_handle_release(retained));
}

CASE(mappings) {
    if (!is_supported())
        return;
    char *range = reserve(2 * CHUNK);
    handle_t handle = create(gpus, CHUNK);
    FAILS(INVALID_ARGUMENT, hsa_amd_vmem_map(range, 0, 0, handle, 0));
    FAILS(INVALID_ARGUMENT, hsa_amd_vmem_map(range, CHUNK, 0, BOGUS(handle_t), 0));
    FAILS(INVALID_ARGUMENT, hsa_amd_vmem_map(range + CHUNK + 4096, CHUNK, 0, handle, 0));
    FAILS(INVALID_ARGUMENT, hsa_amd_vmem_map(zeroed_memory, CHUNK, 0, handle, 0));
    REFUSED(hsa_amd_vmem_map(range, 2 * CHUNK, 0, handle, 0));
    FAILS(INVALID_ALLOCATION, allow(range, CHUNK, gpu, HSA_ACCESS_PERMISSION_RW));
    FAILS(INVALID_ALLOCATION, hsa_amd_vmem_unmap(range, CHUNK));
    EQUAL(access_of(range, gpu), -1);

    OK(hsa_amd_vmem_map(range, CHUNK, 0, handle, 0));
    FAILS(INVALID_ARGUMENT, hsa_amd_vmem_map(range + 4096, CHUNK, 0, handle, 0));
    FAILS(RESOURCE_FREE, hsa_amd_vmem_address_free(range, 2 * CHUNK));
    FAILS(INVALID_ARGUMENT, hsa_amd_vmem_unmap(range, 4096));
    FAILS(INVALID_ALLOCATION, allow(range, 2 * CHUNK, gpu, HSA_ACCESS_PERMISSION_RW));
    FAILS(INVALID_ARGUMENT, allow(range, 3 * CHUNK, gpu, HSA_ACCESS_PERMISSION_RW));
    FAILS(INVALID_AGENT, allow(range, CHUNK, NONE(hsa_agent_t), HSA_ACCESS_PERMISSION_RW));
    EQUAL(access_of(range, gpu), HSA_ACCESS_PERMISSION_NONE);
    for (int access = HSA_ACCESS_PERMISSION_RW; access >= 0; access--) {
        OK(allow(range, CHUNK, gpu, access));
        CHECK(access_of(range + 100, gpu) == access);
    }
    OK(hsa_amd_agents_allow_access(1, &gpu, NULL, range));
    EQUAL(access_of(range, gpu), HSA_ACCESS_PERMISSION_RW);
    hsa_amd_pointer_info_t info = {.size = sizeof info};
    OK(hsa_amd_pointer_info(range + 100, &info, NULL, NULL, NULL));
    SHOW(info.type);

    // HIP passes the offset in the reservation, where the header has one in the memory.
    scope("one memory at two addresses");
    OK(hsa_amd_vmem_map(range + CHUNK, CHUNK, CHUNK, handle, 0));
    OK(allow(range + CHUNK, CHUNK, gpu, HSA_ACCESS_PERMISSION_RO));
    CHECK(takes_pattern(range, gpu, CHUNK, 2));
    OK(hsa_amd_vmem_unmap(range, CHUNK));
    CHECK(holds_pattern(range + CHUNK, gpu, CHUNK, 2));
    OK(hsa_amd_vmem_unmap(range + CHUNK, CHUNK));
    OK(hsa_amd_vmem_address_free(range, 2 * CHUNK));
    OK(hsa_amd_vmem_handle_release(handle));
}

// As PyTorch's and llama.cpp's allocators do: map more at the end, and use the range as one.
CASE(a_growing_pool) {
    if (!is_supported())
        return;
    EACH_GPU(owner) {
        scope("%s", owner->label);
        char *range = reserve(16 * CHUNK);
        for (size_t used = 0; used < 3 * CHUNK; used += CHUNK) {
            handle_t handle = create(owner, CHUNK);
            MUST(hsa_amd_vmem_map(range + used, CHUNK, 0, handle, 0));
            MUST(hsa_amd_vmem_handle_release(handle));
        }
        OK(allow(range, 3 * CHUNK, owner->handle, HSA_ACCESS_PERMISSION_RW));
        CHECK(takes_pattern(range + 100, owner->handle, 2 * CHUNK, 3));
        CHECK(holds_pattern(range + 100, owner->handle, 2 * CHUNK, 3));
        uint32_t *words = allocate_shared(4096);
        words[63] = 100;
        CHECK(kernel_adds(owner, range + CHUNK - 128, words));
        CHECK(kernel_adds(owner, words, range + CHUNK - 128));
        CHECK(words[0] == 14 && words[63] == 114);
        OK(hsa_amd_vmem_unmap(range + 2 * CHUNK, CHUNK));
        // llama.cpp unmaps its whole pool in one call.
        OK(hsa_amd_vmem_unmap(range, 2 * CHUNK) ?: hsa_amd_vmem_address_free(range, 16 * CHUNK));
    }
}

CASE(other_agents) {
    if (!is_supported())
        return;
    char *memory = mapped(create(gpus, CHUNK), gpu);
    CHECK(takes_pattern(memory, gpu, CHUNK, 4));
    EACH_AGENT(user) {
        if (user == gpus || pool_access(user->handle, gpus->coarse) == HSA_AMD_MEMORY_POOL_ACCESS_NEVER_ALLOWED)
            continue;
        scope("%s", user->label);
        OK(allow(memory, CHUNK, user->handle, HSA_ACCESS_PERMISSION_RW));
        SHOW(access_of(memory, user->handle));
        if (user == cpus) {
            CHECK(has_pattern(memory, CHUNK, 4));
        } else {
            uint32_t *words = allocate_shared(4096), expected;
            fill_pattern(&expected, 4, 4);
            CHECK(kernel_adds(user, words, memory) && *words == expected + 7);
        }
    }
    OK(hsa_amd_vmem_unmap(memory, CHUNK));
}

CASE(descriptors) {
    if (!is_supported())
        return;
    int fd;
    handle_t handle = create(gpus, CHUNK), imported;
    FAILS(INVALID_ALLOCATION, hsa_amd_vmem_export_shareable_handle(&fd, BOGUS(handle_t), 0));
    FAILS(INVALID_ARGUMENT, hsa_amd_vmem_export_shareable_handle(NULL, handle, 0));
    REFUSED(hsa_amd_vmem_import_shareable_handle(-1, &imported));
    REFUSED(hsa_amd_vmem_import_shareable_handle(open("/dev/null", O_RDONLY), &imported));
    OK(hsa_amd_vmem_export_shareable_handle(&fd, handle, 0));
    CHECK(lseek(fd, 0, SEEK_END) == CHUNK);
    OK(hsa_amd_vmem_import_shareable_handle(fd, &imported));
    CHECK(close(fd) == 0);

    // The kernel has one uncounted handle for the two (I3).
    char *first = mapped(handle, gpu), *second = mapped(imported, gpu);
    CHECK(takes_pattern(first, gpu, CHUNK, 5));
    OK(hsa_amd_vmem_unmap(first, CHUNK));
    OK(hsa_amd_vmem_handle_release(handle));
    CHECK(holds_pattern(second, gpu, CHUNK, 5));
    OK(hsa_amd_vmem_unmap(second, CHUNK));
    OK(hsa_amd_vmem_handle_release(imported));
}

// Pointer information, locked memory and deallocation callbacks.
#include "suite.h"

#include <sys/mman.h>

static hsa_amd_pointer_info_t info_of(const void *pointer) {
    hsa_amd_pointer_info_t info = {.size = sizeof info};
    MUST(hsa_amd_pointer_info(pointer, &info, NULL, NULL, NULL));
    return info;
}

static const char *users_of(const void *pointer) {
    static char labels[256];
    hsa_amd_pointer_info_t info = {.size = sizeof info};
    hsa_agent_t *agents = NULL;
    uint32_t count = 0;
    MUST(hsa_amd_pointer_info(pointer, &info, malloc, &count, &agents));
    strcpy(labels, "users:");
    EACH_AGENT(each) for (uint32_t i = 0; i < count; i++) {
        if (agents[i].handle == each->handle.handle)
            strcat(strcat(labels, " "), each->label);
    }
    free(agents);
    return labels;
}

static char *map_pages(size_t size) {
    char *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(pages != MAP_FAILED);
    return memset(pages, 0, size);
}

CASE(allocated) {
    EACH_AGENT(owner) EACH_POOL(pool, owner) {
        if (!pool->can_allocate)
            continue;
        scope("%s", pool->label);
        char *memory = allocate(pool->handle, 5000);
        hsa_amd_pointer_info_t info = info_of(memory + 4999);
        EQUAL(info.type, HSA_EXT_POINTER_TYPE_HSA);
        CHECK(info.agentBaseAddress == memory);
        SHOW(info.hostBaseAddress == memory);
        SHOW(info.sizeInBytes);
        CHECK(info.userData == NULL);
        CHECK(info.agentOwner.handle == owner->handle.handle);
        SHOW(info.global_flags);
        SHOW(info_of(memory + 5000).type);
        SHOW_TEXT(users_of(memory));
        if (owner == cpus) {
            MUST(hsa_amd_agents_allow_access(1, &gpu, NULL, memory));
            SHOW_TEXT(users_of(memory));
        }
        OK(hsa_amd_pointer_info_set_userdata(memory, &info));
        CHECK(info_of(memory + 8).userData == &info);
        MUST(hsa_amd_memory_pool_free(memory));
        EQUAL(info_of(memory).type, HSA_EXT_POINTER_TYPE_UNKNOWN);
    }
}

// The caller states its struct's size, so that the struct can grow.
CASE(struct_sizes) {
    void *memory = allocate(gpus->coarse, 4096);
    for (uint32_t size = 8; size <= 72; size += 16) {
        union {
            hsa_amd_pointer_info_t info;
            unsigned char bytes[128];
        } buffer;
        memset(&buffer, 0xa5, sizeof buffer);
        buffer.info.size = size;
        scope("%u bytes", size);
        OK(hsa_amd_pointer_info(memory, &buffer.info, NULL, NULL, NULL));
        SHOW(buffer.info.size);
        size_t written = sizeof buffer;
        while (buffer.bytes[written - 1] == 0xa5)
            written--;
        CHECK(written <= size);
    }
}

CASE(unknown) {
    hsa_amd_pointer_info_t info = {.size = sizeof info}, unsized = {0};
    EQUAL(info_of(&info).type, HSA_EXT_POINTER_TYPE_UNKNOWN);
    EQUAL(info_of((void *)8).type, HSA_EXT_POINTER_TYPE_UNKNOWN);
    FAILS(INVALID_ARGUMENT, hsa_amd_pointer_info(NULL, &info, NULL, NULL, NULL));
    FAILS(INVALID_ARGUMENT, hsa_amd_pointer_info(&info, NULL, NULL, NULL, NULL));
    FAILS(INVALID_ARGUMENT, hsa_amd_pointer_info(&info, &unsized, NULL, NULL, NULL));
    FAILS(INVALID_ARGUMENT, hsa_amd_pointer_info_set_userdata(NULL, &info));
    REFUSED(hsa_amd_pointer_info_set_userdata(&info, &info));
}

// Whether the GPU, given `device`, changes what the CPU sees at `host`.
static bool gpu_writes(const struct agent *agent, void *device, uint32_t *host) {
    uint32_t *zeroes = allocate_shared(4096), value = host[63] + 1;
    hsa_queue_t *queue = new_queue(agent->handle);
    bool ran = run(queue, dispatch_packet(load(agent, "basic"), agent->handle, "add", device,
                                          zeroes, value));
    MUST(hsa_queue_destroy(queue));
    return ran && host[0] == value && host[63] == value;
}

CASE(locked) {
    char *host = map_pages(16384) + 4000;
    void *device;
    OK(hsa_amd_memory_lock(host, 5000, NULL, 0, &device));
    EACH_GPU(each) CHECK(gpu_writes(each, device, (uint32_t *)host));
    hsa_amd_pointer_info_t info = info_of(host + 10);
    SHOW(info.type);
    if (info.type == HSA_EXT_POINTER_TYPE_LOCKED) {
        CHECK(info.hostBaseAddress == host && info.agentBaseAddress == device);
        EQUAL(info.sizeInBytes, 5000);
        SHOW_TEXT(agent_label(info.agentOwner));
        SHOW(info.global_flags);
        SHOW_TEXT(users_of(host));
        EQUAL(info_of(device).type, HSA_EXT_POINTER_TYPE_LOCKED);
    }
    OK(hsa_amd_memory_unlock(host));
    EQUAL(info_of(host).type, HSA_EXT_POINTER_TYPE_UNKNOWN);
}

CASE(locked_to_pools) {
    EACH_POOL(pool, cpus) {
        char *host = map_pages(8192);
        void *device;
        scope("%s", pool->label);
        if (!OK(hsa_amd_memory_lock_to_pool(host, 8192, &gpu, 1, pool->handle, 0, &device)))
            continue;
        CHECK(gpu_writes(gpus, device, (uint32_t *)host));
        SHOW(info_of(host).global_flags);
        OK(hsa_amd_memory_unlock(host));
    }
}

CASE(locked_twice) {
    char *host = map_pages(16384);
    void *first, *again, *overlapping;
    OK(hsa_amd_memory_lock(host, 8192, &gpu, 1, &first));
    OK(hsa_amd_memory_lock(host, 8192, &gpu, 1, &again));
    OK(hsa_amd_memory_lock(host + 4096, 8192, &gpu, 1, &overlapping));
    OK(hsa_amd_memory_unlock(host));
    CHECK(gpu_writes(gpus, first, (uint32_t *)host));
    OK(hsa_amd_memory_unlock(host));
    CHECK(gpu_writes(gpus, overlapping, (uint32_t *)(host + 4096)));
    OK(hsa_amd_memory_unlock(host + 4096));
}

CASE(bad_locks) {
    char *host = map_pages(8192), *unmapped = (char *)0x10000;
    hsa_agent_t nobody = {0};
    void *device;
    FAILS(INVALID_ARGUMENT, hsa_amd_memory_lock(NULL, 8, NULL, 0, &device));
    FAILS(INVALID_ARGUMENT, hsa_amd_memory_lock(host, 0, NULL, 0, &device));
    FAILS(INVALID_ARGUMENT, hsa_amd_memory_lock(host, 8, NULL, 0, NULL));
    FAILS(INVALID_ARGUMENT, hsa_amd_memory_lock(host, 8, NULL, 1, &device));
    FAILS(INVALID_ARGUMENT, hsa_amd_memory_lock(host, 8, &gpu, 0, &device));
    FAILS(INVALID_AGENT, hsa_amd_memory_lock(host, 8, &nobody, 1, &device));
    REFUSED(hsa_amd_memory_lock(unmapped, 8, NULL, 0, &device));
    FAILS(INVALID_MEMORY_POOL,
          hsa_amd_memory_lock_to_pool(host, 8, NULL, 0, NONE(pool_t), 0, &device));
    FAILS(INVALID_MEMORY_POOL,
          hsa_amd_memory_lock_to_pool(host, 8, NULL, 0, gpus->coarse, 0, &device));
    FAILS(INVALID_ARGUMENT, hsa_amd_memory_lock_to_pool(host, 8, NULL, 0, cpus->fine, 99, &device));
    OBSERVE(hsa_amd_memory_unlock(NULL));
    OBSERVE(hsa_amd_memory_unlock(host));
    if (OK(hsa_amd_memory_lock(host, 8, &cpu, 1, &device)))
        OK(hsa_amd_memory_unlock(host));
}

static void *freed[3];

static void note_free(void *pointer, void *slot) { *(void **)slot = pointer; }
static void also_note_free(void *pointer, void *slot) { note_free(pointer, slot); }

CASE(deallocation_callbacks) {
    char *memory = allocate(gpus->coarse, 8192);
    OK(hsa_amd_register_deallocation_callback(memory, note_free, &freed[0]));
    OK(hsa_amd_register_deallocation_callback(memory + 5000, note_free, &freed[1]));
    OK(hsa_amd_register_deallocation_callback(memory, also_note_free, &freed[2]));
    OK(hsa_amd_deregister_deallocation_callback(memory, also_note_free));
    FAILS(INVALID_ARGUMENT, hsa_amd_deregister_deallocation_callback(memory, also_note_free));
    FAILS(INVALID_ARGUMENT, hsa_amd_deregister_deallocation_callback(NULL, note_free));
    FAILS(INVALID_ARGUMENT, hsa_amd_register_deallocation_callback(NULL, note_free, NULL));
    FAILS(INVALID_ARGUMENT, hsa_amd_register_deallocation_callback(memory, NULL, NULL));
    FAILS(INVALID_ALLOCATION, hsa_amd_register_deallocation_callback(freed, note_free, NULL));
    CHECK(!freed[0] && !freed[1]);
    OK(hsa_amd_memory_pool_free(memory));
    CHECK(freed[0] == memory && freed[1] == memory + 5000 && !freed[2]);
}

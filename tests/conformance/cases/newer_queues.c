// Queues from descriptors, counted queues, and the newer attributes of both.
#include "suite.h"

#include "newer.h"

#define UNMAPPED ((void *)0x123456000)
#define CREATE(agent, ...) hsa_amd_queue_create(agent, &QUEUE_DESCRIPTOR(__VA_ARGS__), 1)

static uint64_t queue_number(hsa_queue_t *queue, int attribute) {
    uint64_t value = 0;
    MUST(hsa_amd_queue_get_info(queue, attribute, &value));
    return value;
}

static bool cpu_reaches_vram(const struct agent *agent) {
    return pool_access(cpu, agent->coarse) != HSA_AMD_MEMORY_POOL_ACCESS_NEVER_ALLOWED;
}

static bool has_host_atomics(const struct agent *agent) {
    return agent_number(agent->handle, AGENT_HOST_ATOMICS) & 1;
}

static bool goes_round_twice(hsa_queue_t *queue, const struct agent *agent) {
    uint32_t *words = allocate_shared(4096);
    hsa_kernel_dispatch_packet_t packet =
        dispatch_packet(load(agent, "basic"), agent->handle, "add", words, words, 1);
    uint32_t count = 2 * queue->size + 3;
    hsa_signal_store_relaxed(packet.completion_signal, count);
    for (uint32_t i = 0; i < count; i++)
        submit(queue, &packet);
    return reaches(packet.completion_signal, 0) && words[0] == count && words[63] == count;
}

CASE(descriptors) {
    uint32_t mask = 0xc;
    struct queue_descriptor all[] = {
        QUEUE_DESCRIPTOR(),
        QUEUE_DESCRIPTOR(.traffic_class = 1, .queue = UNMAPPED),
        QUEUE_DESCRIPTOR(.engine = AI_ENGINE),
        QUEUE_DESCRIPTOR(.cu_mask = &mask, .cu_mask_bits = 32),
    };
    all[3].priority = HSA_AMD_QUEUE_PRIORITY_HIGH;
    all[3].ring_bytes = 8192;
    FAILS(INVALID_ARGUMENT, hsa_amd_queue_create(gpu, all, COUNT(all)));
    REQUIRE(all[0].queue && !all[1].queue && !all[2].queue && all[3].queue);
    CHECK(all[0].queue->size == 64 && all[3].queue->size == 128);
    CHECK(!strcmp(cu_mask_of(all[3].queue), "c") && strcmp(cu_mask_of(all[0].queue), "c"));
    CHECK(works(all[0].queue, gpus) && works(all[3].queue, gpus));
    CHECK(uses_scratch(all[0].queue, gpus, "scratch", 1024));
    OK(hsa_queue_destroy(all[0].queue));
    OK(hsa_queue_destroy(all[3].queue));
}

CASE(bad_descriptors) {
    struct queue_descriptor it = QUEUE_DESCRIPTOR();
    uint32_t mask = 3;
    FAILS(INVALID_ARGUMENT, hsa_amd_queue_create(gpu, NULL, 1));
    FAILS(INVALID_ARGUMENT, hsa_amd_queue_create(gpu, &it, 0));
    FAILS(INVALID_AGENT, CREATE(NONE(hsa_agent_t)));
    REFUSED(CREATE(cpu));
    FAILS(INVALID_QUEUE_CREATION, CREATE(gpu, .engine = AI_ENGINE));
    FAILS(INVALID_ARGUMENT, CREATE(gpu, .engine = 3));
    FAILS(INVALID_ARGUMENT, CREATE(gpu, .flags = 4));
    FAILS(INVALID_ARGUMENT, CREATE(gpu, .type = 3));
    FAILS(INVALID_ARGUMENT, CREATE(gpu, .reserved_header[2] = 1));
    FAILS(INVALID_ARGUMENT, CREATE(gpu, .reserved_compute[2] = 1));
    FAILS(INVALID_ARGUMENT, CREATE(gpu, .reserved[19] = 1));
    FAILS(INVALID_ARGUMENT, CREATE(gpu, .cu_mask = &mask));
    FAILS(INVALID_ARGUMENT, CREATE(gpu, .cu_mask_bits = 32));
    FAILS(INVALID_ARGUMENT, CREATE(gpu, .cu_mask = &mask, .cu_mask_bits = 8));
    FAILS(OUT_OF_RESOURCES, CREATE(gpu, .private_bytes = 1 << 30));
    for (uint32_t *bytes = (uint32_t[]){32, 2048, 4096 + 64, 0, 1}; *bytes != 1; bytes++) {
        scope("%u bytes", it.ring_bytes = *bytes);
        FAILS(INVALID_ARGUMENT, hsa_amd_queue_create(gpu, &it, 1));
    }
    scope("%u bytes", it.ring_bytes = 1u << 31);
    FAILS(OUT_OF_RESOURCES, hsa_amd_queue_create(gpu, &it, 1));
    it = QUEUE_DESCRIPTOR();
    scope("priority %u", it.priority = 3);
    FAILS(INVALID_ARGUMENT, hsa_amd_queue_create(gpu, &it, 1));
    it = QUEUE_DESCRIPTOR();
    scope("version %u", it.version = 2);
    FAILS(INVALID_ARGUMENT, hsa_amd_queue_create(gpu, &it, 1));
}

CASE(in_vram) {
    EACH_GPU(each) for (int flags = 1; flags <= (RING_IN_VRAM | STRUCT_IN_VRAM); flags++) {
        scope("%s, flags %d", each->label, flags);
        struct queue_descriptor it = QUEUE_DESCRIPTOR(.flags = flags);
        bool is_possible = cpu_reaches_vram(each) && strcmp(each->target, "gfx803") &&
                           (flags == RING_IN_VRAM || has_host_atomics(each));
        if (!is_possible) {
            FAILS(INVALID_QUEUE_CREATION, hsa_amd_queue_create(each->handle, &it, 1));
            continue;
        }
        // The second queue gets the first one's buffers.
        for (int turn = 0; turn < 2; turn++) {
            MUST(hsa_amd_queue_create(each->handle, &it, 1));
            CHECK(goes_round_twice(it.queue, each));
            CHECK(uses_scratch(it.queue, each, "scratch", 1024));
            OK(hsa_queue_destroy(it.queue));
        }
    }
}

CASE(cooperative) {
    struct queue_descriptor first = QUEUE_DESCRIPTOR(.type = HSA_QUEUE_TYPE_COOPERATIVE), second = first;
    if (!(agent_number(gpu, HSA_AMD_AGENT_INFO_COOPERATIVE_QUEUES) & 1)) {
        REFUSED(hsa_amd_queue_create(gpu, &first, 1));
        return;
    }
    second.flags = cpu_reaches_vram(gpus) ? RING_IN_VRAM : 0;
    second.priority = HSA_AMD_QUEUE_PRIORITY_HIGH;
    MUST(hsa_amd_queue_create(gpu, &first, 1));
    MUST(hsa_amd_queue_create(gpu, &second, 1));
    CHECK(first.queue == second.queue);
    OK(hsa_queue_destroy(first.queue));
    CHECK(works(second.queue, gpus));
    OK(hsa_queue_destroy(second.queue));
}

CASE(attributes) {
    hsa_queue_t *queue = new_queue(gpu);
    uint64_t unused;
    EQUAL(queue_number(queue, QUEUE_USE_COUNT), UINT32_MAX);
    CHECK(queue_number(queue, QUEUE_HARDWARE_ID) == queue->id);
    for (int it = QUEUE_METADATA_DISPATCH_MAJOR; it <= QUEUE_ENGINE; it++) {
        scope("%d", it);
        EQUAL(queue_number(queue, it), it <= QUEUE_METADATA_BARRIER_MINOR ? 0xff : 0);
    }
    for (int it = QUEUE_SDMA_ENGINE; it <= QUEUE_WRITE_POINTER + 1; it++) {
        scope("%d", it);
        FAILS(INVALID_ARGUMENT, hsa_amd_queue_get_info(queue, it, &unused));
    }
}

static hsa_status_t count_fault(const hsa_amd_event_t *event, void *counter) {
    *(atomic_int *)counter += event->event_type == HSA_AMD_GPU_MEMORY_FAULT_EVENT;
    return HSA_STATUS_SUCCESS;
}

static void ignore_error(hsa_status_t status, hsa_queue_t *queue, void *data) {}

CASE(fault) {
    static atomic_int faults;
    struct queue_descriptor guilty = QUEUE_DESCRIPTOR(.callback = ignore_error), other = guilty;
    MUST(hsa_amd_register_system_event_handler(count_fault, &faults));
    MUST(hsa_amd_queue_create(gpu, &guilty, 1));
    MUST(hsa_amd_queue_create(gpu, &other, 1));
    hsa_kernel_dispatch_packet_t packet =
        dispatch_packet(load(gpus, "basic"), gpu, "add", UNMAPPED, allocate_shared(4096), 0);
    submit(guilty.queue, &packet);
    CHECK(counts_to(&faults, 1));
    EQUAL(queue_number(other.queue, QUEUE_HAS_FAULTED), false);
    // Not every driver says whose wave it was.
    bool is_blamed = queue_number(guilty.queue, QUEUE_HAS_FAULTED);
    SHOW(is_blamed);
    EQUAL(queue_number(guilty.queue, QUEUE_FAULT_ADDRESS), is_blamed ? (uint64_t)UNMAPPED : 0);
    EQUAL(queue_number(guilty.queue, QUEUE_FAULT_REASON), is_blamed);
}

// Appends a linear copy and a fence, and rings. It takes 128 bytes.
static void copy_by_hand(hsa_queue_t *queue, void *to, void *from, uint32_t bytes, uint32_t *fence,
                         uint32_t value) {
#define HALVES(pointer) (uint32_t)(uint64_t)(pointer), (uint64_t)(pointer) >> 32
#define CACHES(control) has_l2 * 0x111, 0, has_l2 * (control), 0, 0
    // From gfx10 on, the engine goes through the L2 cache. Zeros do nothing.
    uint32_t has_l2 = gpus->target[3] == '1';
    uint32_t words[32] = {CACHES(0xc3c00000), 1, bytes - 1, 0, HALVES(from), HALVES(to),
                          CACHES(0x80400000), 5 | 3 << 16, HALVES(fence), value};
    uint64_t write = hsa_queue_load_write_index_relaxed(queue);
    memcpy((char *)queue->base_address + write % queue->size, words, sizeof words);
    hsa_signal_store_screlease(queue->doorbell_signal, write + sizeof words);
}

CASE(copy_engines) {
    uint32_t engines = agent_number(gpu, HSA_AMD_AGENT_INFO_NUM_SDMA_ENG) +
                       agent_number(gpu, HSA_AMD_AGENT_INFO_NUM_SDMA_XGMI_ENG);
    FAILS(INVALID_AGENT, CREATE(cpu, .engine = SDMA_ENGINE));
    FAILS(INVALID_ARGUMENT, CREATE(gpu, .engine = SDMA_ENGINE, .reserved_sdma[0] = 1));
    struct queue_descriptor any = QUEUE_DESCRIPTOR(.engine = SDMA_ENGINE, .sdma_engine = UINT32_MAX);
    struct queue_descriptor next = any, last = any;
    // An older driver cannot put a queue on a chosen engine.
    if (hsa_amd_queue_create(gpu, &any, 1) != HSA_STATUS_SUCCESS) {
        FAILS(INVALID_QUEUE_CREATION, hsa_amd_queue_create(gpu, &any, 1));
        return;
    }
    last.sdma_engine = engines - 1;
    last.flags = cpu_reaches_vram(gpus) ? RING_IN_VRAM : 0;
    MUST(hsa_amd_queue_create(gpu, &next, 1));
    EQUAL(queue_number(next.queue, QUEUE_SDMA_ENGINE),
          (queue_number(any.queue, QUEUE_SDMA_ENGINE) + 1) % engines);
    // Some APUs have room for only two.
    OK(hsa_queue_destroy(next.queue));
    MUST(hsa_amd_queue_create(gpu, &last, 1));
    FAILS(INVALID_ARGUMENT, CREATE(gpu, .engine = SDMA_ENGINE, .sdma_engine = engines));
    EQUAL(queue_number(last.queue, QUEUE_SDMA_ENGINE), engines - 1);
    EQUAL(queue_number(any.queue, QUEUE_ENGINE), SDMA_ENGINE);
    CHECK(any.queue->size == 4096 && any.queue->type == HSA_QUEUE_TYPE_SINGLE && !any.queue->features);
    REFUSED(hsa_amd_queue_set_priority(any.queue, HSA_AMD_QUEUE_PRIORITY_HIGH));
    for (hsa_queue_t **queue = (hsa_queue_t *[]){any.queue, last.queue, NULL}; *queue; queue++) {
        char *from = allocate_for_gpus(cpus->kernarg, 4096), *to = allocate_for_gpus(cpus->kernarg, 4096);
        atomic_int *fence = allocate_shared(4096);
        fill_pattern(from, 4096, 7);
        // Twice round the ring.
        for (int i = 0; i < 64; i++) {
            copy_by_hand(*queue, to + 64 * i, from + 64 * i, 64, (uint32_t *)fence, i + 1);
            REQUIRE(i % 8 != 7 || counts_to(fence, i + 1));
        }
        CHECK(has_pattern(to, 4096, 7));
        EQUAL(*(uint64_t *)queue_number(*queue, QUEUE_WRITE_POINTER), 8192);
        CHECK(counts_to((atomic_int *)queue_number(*queue, QUEUE_READ_POINTER), 8192));
        EQUAL(hsa_queue_load_read_index_scacquire(*queue), 8192);
    }
    OK(hsa_queue_inactivate(last.queue));
    OK(hsa_queue_destroy(last.queue));
    OK(hsa_queue_destroy(any.queue));
}

struct user {
    hsa_queue_t *queue, *reported;
    atomic_int reports;
};

static void note_error(hsa_status_t status, hsa_queue_t *queue, void *user) {
    ((struct user *)user)->reported = queue;
    ((struct user *)user)->reports++;
}

static hsa_status_t acquire(struct user *user, hsa_amd_queue_priority_t priority) {
    return hsa_amd_counted_queue_acquire(gpu, HSA_QUEUE_TYPE_MULTI, priority, note_error, user, 0,
                                         &user->queue);
}

#define HARDWARE(user) queue_number((user).queue, QUEUE_HARDWARE_ID)
#define USERS(user) queue_number((user).queue, QUEUE_USE_COUNT)

CASE_WITH(UNSTARTED, counted) {
    setenv("GPU_MAX_HW_QUEUES", "2", 1);
    start_runtime();
    static struct user users[4], urgent;
    for (int i = 0; i < 3; i++)
        MUST(acquire(&users[i], HSA_AMD_QUEUE_PRIORITY_NORMAL));
    MUST(acquire(&urgent, HSA_AMD_QUEUE_PRIORITY_HIGH));
    CHECK(HARDWARE(users[0]) != HARDWARE(users[1]) && HARDWARE(users[0]) == HARDWARE(users[2]));
    CHECK(users[0].queue != users[2].queue);
    CHECK(USERS(users[0]) == 2 && USERS(users[1]) == 1 && USERS(urgent) == 1);
    CHECK(works(users[0].queue, gpus) && works(users[2].queue, gpus) && works(urgent.queue, gpus));
    EQUAL(hsa_queue_load_write_index_relaxed(users[0].queue), 2);
    FAILS(INVALID_QUEUE, hsa_amd_queue_set_priority(users[0].queue, HSA_AMD_QUEUE_PRIORITY_LOW));
    FAILS(INVALID_QUEUE, hsa_amd_queue_cu_set_mask(users[0].queue, 32, &(uint32_t){3}));

    uint64_t idle = HARDWARE(users[1]);
    OK(hsa_amd_counted_queue_release(users[1].queue));
    MUST(acquire(&users[3], HSA_AMD_QUEUE_PRIORITY_NORMAL));
    CHECK(HARDWARE(users[3]) == idle && USERS(users[3]) == 1);
    OK(hsa_queue_destroy(users[0].queue));
    CHECK(USERS(users[2]) == 1 && works(users[2].queue, gpus));
    RETURNS(HSA_STATUS_ERROR, hsa_amd_counted_queue_release(users[0].queue));
    RETURNS(HSA_STATUS_ERROR, hsa_amd_counted_queue_release(new_queue(gpu)));
    FAILS(INVALID_ARGUMENT, hsa_amd_counted_queue_release(NULL));

    hsa_queue_t *queue;
    FAILS(INVALID_ARGUMENT, acquire(&urgent, 3));
    FAILS(INVALID_ARGUMENT, hsa_amd_counted_queue_acquire(gpu, 0, 1, NULL, NULL, 0, NULL));
    FAILS(INVALID_QUEUE_CREATION, hsa_amd_counted_queue_acquire(gpu, 1, 1, NULL, NULL, 0, &queue));
    FAILS(INVALID_AGENT, hsa_amd_counted_queue_acquire(cpu, 0, 1, NULL, NULL, 0, &queue));
    OK(hsa_shut_down());
}

// Each user hears of the error under its own address, and the next one gets a queue that works.
CASE_WITH(UNSTARTED, counted_error) {
    setenv("GPU_MAX_HW_QUEUES", "1", 1);
    start_runtime();
    static struct user gone, first, second, later;
    MUST(acquire(&gone, 1));
    MUST(acquire(&first, 1));
    MUST(acquire(&second, 1));
    MUST(hsa_amd_counted_queue_release(gone.queue));
    hsa_kernel_dispatch_packet_t packet = dispatch_packet(load(gpus, "failing"), gpu, "trap", NULL, NULL, 0);
    submit(second.queue, &packet);
    CHECK(counts_to(&second.reports, 1) && counts_to(&first.reports, 1) && !gone.reports);
    CHECK(first.reported == first.queue && second.reported == second.queue);
    MUST(acquire(&later, 1));
    CHECK(HARDWARE(later) != HARDWARE(first) && works(later.queue, gpus));
    OK(hsa_amd_counted_queue_release(first.queue));
    OK(hsa_amd_counted_queue_release(second.queue));
    OK(hsa_shut_down());
}

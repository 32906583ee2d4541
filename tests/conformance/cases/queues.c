// Creating queues, their indexes and their settings.
#include "suite.h"

#define MULTI HSA_QUEUE_TYPE_MULTI

static void show_queue(hsa_queue_t *queue) {
    SHOW(queue->type);
    SHOW(queue->features);
    SHOW(queue->size);
    EQUAL((uint64_t)queue->base_address % 64, 0);
    EQUAL(hsa_queue_load_read_index_relaxed(queue), 0);
    EQUAL(hsa_queue_load_write_index_relaxed(queue), 0);
    uint32_t invalid = 0;
    for (uint32_t i = 0; i < queue->size; i++)
        invalid += ((uint8_t *)queue->base_address)[i * 64] == HSA_PACKET_TYPE_INVALID;
    CHECK(invalid == queue->size);
}

CASE(creation) {
    const uint32_t sizes[] = {64, 4096, agent_number(gpu, HSA_AGENT_INFO_QUEUE_MAX_SIZE)};
    hsa_queue_t *queue, *other = new_queue(gpu);
    for (size_t i = 0; i < COUNT(sizes); i++) {
        scope("%u packets", sizes[i]);
        hsa_queue_type32_t type = i % 2 ? HSA_QUEUE_TYPE_SINGLE : MULTI;
        if (!OK(hsa_queue_create(gpu, sizes[i], type, NULL, NULL, 0, 0, &queue)))
            continue;
        show_queue(queue);
        CHECK(queue->id != other->id);
        CHECK(works(queue, gpus));
        OK(hsa_queue_destroy(queue));
    }
}

CASE(cooperative) {
    hsa_queue_t *queue, *again;
    hsa_queue_type32_t type = HSA_QUEUE_TYPE_COOPERATIVE;
    if (!SHOW(agent_number(gpu, HSA_AMD_AGENT_INFO_COOPERATIVE_QUEUES)) ||
        !OBSERVE(hsa_queue_create(gpu, 64, type, NULL, NULL, 0, 0, &queue)))
        return;
    EQUAL(queue->type, type);
    OK(hsa_queue_create(gpu, 64, type, NULL, NULL, 0, 0, &again));
    SHOW(again == queue);
    OK(hsa_queue_destroy(queue));
    CHECK(works(again, gpus));
    OK(hsa_queue_destroy(again));
}

CASE(bad_creation) {
    uint32_t too_many = agent_number(gpu, HSA_AGENT_INFO_QUEUE_MAX_SIZE) * 2;
    hsa_queue_t *queue, *foreign = (hsa_queue_t *)(zeroed_memory + 2048);
    FAILS(INVALID_ARGUMENT, hsa_queue_create(gpu, 0, MULTI, NULL, NULL, 0, 0, &queue));
    FAILS(INVALID_ARGUMENT, hsa_queue_create(gpu, 100, MULTI, NULL, NULL, 0, 0, &queue));
    FAILS(INVALID_ARGUMENT, hsa_queue_create(gpu, 64, 7, NULL, NULL, 0, 0, &queue));
    FAILS(INVALID_ARGUMENT, hsa_queue_create(gpu, 64, MULTI, NULL, NULL, 0, 0, NULL));
    REFUSED(hsa_queue_create(gpu, 32, MULTI, NULL, NULL, 0, 0, &queue));
    REFUSED(hsa_queue_create(gpu, too_many, MULTI, NULL, NULL, 0, 0, &queue));
    REFUSED(hsa_queue_create(gpu, 64, MULTI, NULL, NULL, 1 << 30, 0, &queue));
    FAILS(INVALID_QUEUE_CREATION, hsa_queue_create(cpu, 64, MULTI, NULL, NULL, 0, 0, &queue));
    FAILS(INVALID_AGENT, hsa_queue_create(NONE(hsa_agent_t), 64, MULTI, NULL, NULL, 0, 0, &queue));
    FAILS(INVALID_ARGUMENT, hsa_queue_destroy(NULL));
    FAILS(INVALID_QUEUE, hsa_queue_destroy(foreign));
    FAILS(INVALID_ARGUMENT, hsa_queue_inactivate(NULL));
    FAILS(INVALID_QUEUE, hsa_queue_inactivate(foreign));
}

CASE(inactivation) {
    hsa_queue_t *queue = new_queue(gpu);
    CHECK(works(queue, gpus));
    hsa_barrier_and_packet_t barrier = {.header = packet_header(HSA_PACKET_TYPE_BARRIER_AND),
                                        .dep_signal = {new_signal(1)},
                                        .completion_signal = new_signal(1)};
    submit(queue, &barrier);
    OK(hsa_queue_inactivate(queue));
    OK(hsa_queue_inactivate(queue));
    hsa_signal_store_screlease(barrier.dep_signal[0], 0);
    CHECK(stays_at(barrier.completion_signal, 1));
    OK(hsa_queue_destroy(queue));
}

#define EACH_ORDER(TEST, operation)                                                                \
    TEST(hsa_queue_##operation##_scacq_screl)                                                      \
    TEST(hsa_queue_##operation##_scacquire)                                                        \
    TEST(hsa_queue_##operation##_screlease)                                                        \
    TEST(hsa_queue_##operation##_relaxed)                                                          \
    TEST(hsa_queue_##operation##_acq_rel)                                                          \
    TEST(hsa_queue_##operation##_acquire)                                                          \
    TEST(hsa_queue_##operation##_release)

#define ADDS(function)                                                                             \
    CHECK(function(queue, 2) == index && hsa_queue_load_write_index_relaxed(queue) == index + 2);  \
    index += 2;
#define COMPARES(function)                                                                         \
    CHECK(function(queue, index + 1, 0) == index && function(queue, index, index + 1) == index);   \
    index++;
#define STORES(which, store, load)                                                                 \
    hsa_queue_store_##which##_index_##store(queue, ++index);                                       \
    EQUAL(hsa_queue_load_##which##_index_##load(queue), index);

static void move_write_index(hsa_queue_t *queue, uint64_t index) {
    STORES(write, relaxed, relaxed)
    STORES(write, screlease, scacquire)
    STORES(write, release, acquire)
    EACH_ORDER(ADDS, add_write_index)
    EACH_ORDER(COMPARES, cas_write_index)
    EQUAL(hsa_queue_load_write_index_relaxed(queue), index);
}

CASE(indexes) {
    hsa_queue_t *queue = new_queue(gpu);
    move_write_index(queue, 0);
    EQUAL(hsa_queue_load_read_index_scacquire(queue), 0);
    OK(hsa_queue_destroy(queue));
}

CASE(soft) {
    struct handles regions = {0};
    MUST(hsa_agent_iterate_regions(cpu, COLLECT(hsa_region_t), &regions));
    hsa_region_t region = {regions.all[0]};
    hsa_signal_t bell = new_signal(-1);
    uint32_t feature = HSA_QUEUE_FEATURE_AGENT_DISPATCH;
    hsa_queue_t *queue;
    MUST(hsa_soft_queue_create(region, 16, HSA_QUEUE_TYPE_SINGLE, feature, bell, &queue));
    show_queue(queue);
    CHECK(queue->doorbell_signal.handle == bell.handle);
    hsa_agent_dispatch_packet_t packet = {.header = HSA_PACKET_TYPE_AGENT_DISPATCH, .arg = {7}};
    submit(queue, &packet);
    CHECK(reaches(bell, 0) && !memcmp(queue->base_address, &packet, sizeof packet));

    uint64_t index = 1L << 40;
    move_write_index(queue, index);
    STORES(read, relaxed, relaxed)
    STORES(read, screlease, scacquire)
    STORES(read, release, acquire)
    OBSERVE(hsa_queue_inactivate(queue));
    OBSERVE(hsa_amd_queue_set_priority(queue, HSA_AMD_QUEUE_PRIORITY_HIGH));
    OBSERVE(hsa_amd_queue_cu_set_mask(queue, 32, &feature));
    OK(hsa_queue_destroy(queue));

    scope("bad");
    hsa_signal_t no_bell = {0};
    FAILS(INVALID_ARGUMENT, hsa_soft_queue_create(region, 0, MULTI, feature, bell, &queue));
    FAILS(INVALID_ARGUMENT, hsa_soft_queue_create(region, 12, MULTI, feature, bell, &queue));
    FAILS(INVALID_ARGUMENT, hsa_soft_queue_create(region, 16, 7, feature, bell, &queue));
    FAILS(INVALID_ARGUMENT, hsa_soft_queue_create(region, 16, MULTI, feature, no_bell, &queue));
    FAILS(INVALID_ARGUMENT, hsa_soft_queue_create(region, 16, MULTI, feature, bell, NULL));
    REFUSED(hsa_soft_queue_create(NONE(hsa_region_t), 16, MULTI, feature, bell, &queue));
    OK(hsa_signal_destroy(bell));
}

static hsa_status_t query_queue(uint64_t queue, int attribute, void *value) {
    return hsa_amd_queue_get_info((hsa_queue_t *)queue, attribute, value);
}

CASE(attributes) {
    const struct attribute attributes[] = {
        ATTRIBUTE(HSA_AMD_QUEUE_INFO_, AGENT, AGENT, 8),
        ATTRIBUTE(HSA_AMD_QUEUE_INFO_, DOORBELL_ID, VARYING, 8),
    };
    uint64_t value;
    EACH_GPU(each) SHOW_ATTRIBUTES(queue, (uint64_t)new_queue(each->handle), attributes, true);
    hsa_queue_t *queue = new_queue(gpu);
    FAILS(INVALID_ARGUMENT, hsa_amd_queue_get_info(queue, 77, &value));
    REFUSED(hsa_amd_queue_get_info(queue, HSA_AMD_QUEUE_INFO_AGENT, NULL));
    REFUSED(hsa_amd_queue_get_info(NULL, HSA_AMD_QUEUE_INFO_AGENT, &value));
}

CASE(priorities) {
    hsa_queue_t *queue = new_queue(gpu);
    for (int priority = 0; priority <= HSA_AMD_QUEUE_PRIORITY_HIGH; priority++) {
        OK(hsa_amd_queue_set_priority(queue, priority));
        CHECK(works(queue, gpus));
    }
    FAILS(INVALID_ARGUMENT, hsa_amd_queue_set_priority(queue, 7));
    REFUSED(hsa_amd_queue_set_priority(NULL, HSA_AMD_QUEUE_PRIORITY_LOW));
}

CASE(cu_masks) {
    hsa_queue_t *queue = new_queue(gpu);
    uint32_t some = 0x3f0c, nothing = 0, everything[16];
    memset(everything, 0xff, sizeof everything);
    SHOW_TEXT(cu_mask_of(queue));
    OK(hsa_amd_queue_cu_set_mask(queue, 32, &some));
    CHECK(!strcmp(cu_mask_of(queue), "3f0c"));
    CHECK(works(queue, gpus));
    OK(hsa_amd_queue_cu_set_mask(queue, 512, everything));
    SHOW_TEXT(cu_mask_of(queue));
    OK(hsa_amd_queue_cu_set_mask(queue, 32, &some));
    OK(hsa_amd_queue_cu_set_mask(queue, 0, NULL));
    SHOW_TEXT(cu_mask_of(queue));
    CHECK(works(queue, gpus));

    scope("bad");
    FAILS(INVALID_ARGUMENT, hsa_amd_queue_cu_set_mask(queue, 31, &some));
    FAILS(INVALID_ARGUMENT, hsa_amd_queue_cu_set_mask(queue, 32, NULL));
    FAILS(INVALID_QUEUE, hsa_amd_queue_cu_set_mask(NULL, 32, &some));
    FAILS(INVALID_ARGUMENT, hsa_amd_queue_cu_get_mask(queue, 0, &nothing));
    FAILS(INVALID_ARGUMENT, hsa_amd_queue_cu_get_mask(queue, 31, &nothing));
    FAILS(INVALID_ARGUMENT, hsa_amd_queue_cu_get_mask(queue, 32, NULL));
    FAILS(INVALID_QUEUE, hsa_amd_queue_cu_get_mask(NULL, 32, &nothing));
    // From gfx10 on, units come in pairs (Q14).
    uint32_t half_a_pair = 1;
    OBSERVE(hsa_amd_queue_cu_set_mask(queue, 32, &half_a_pair));
}

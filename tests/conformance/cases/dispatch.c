// Kernels and barriers, with group memory and scratch.
#include "suite.h"

CASE(every_gpu) {
    EACH_GPU(each) {
        scope("%s", each->label);
        uint32_t *out = allocate_shared(4096), right = 0;
        hsa_kernel_dispatch_packet_t packet =
            dispatch_packet(load(each, "basic"), each->handle, "reverse", out, NULL, 0);
        packet.grid_size_x = 1024;
        CHECK(run(new_queue(each->handle), packet));
        for (uint32_t i = 0; i < 1024; i++)
            right += out[i] == (i ^ 63);
        EQUAL(right, 1024);
    }
}

CASE(around_the_ring) {
    uint32_t *words = allocate_shared(4096);
    hsa_queue_t *queue = new_queue(gpu);
    hsa_kernel_dispatch_packet_t packet =
        dispatch_packet(load(gpus, "basic"), gpu, "add", words, words, 3);
    hsa_signal_store_relaxed(packet.completion_signal, 200);
    for (int i = 0; i < 200; i++)
        submit(queue, &packet);
    CHECK(reaches(packet.completion_signal, 0));
    EQUAL(words[63], 600);
    EQUAL(hsa_queue_load_write_index_scacquire(queue), 200);
}

CASE(barriers) {
    hsa_queue_t *queue = new_queue(gpu);
    hsa_signal_t first = new_signal(1), second = new_signal(1), done = new_signal(2);
    hsa_barrier_and_packet_t barrier = {.header = packet_header(HSA_PACKET_TYPE_BARRIER_OR),
                                        .dep_signal = {first, {0}, {0}, {0}, second},
                                        .completion_signal = done};
    submit(queue, &barrier);
    barrier.header = packet_header(HSA_PACKET_TYPE_BARRIER_AND);
    submit(queue, &barrier);
    CHECK(stays_at(done, 2));
    hsa_signal_store_screlease(second, 0);
    CHECK(reaches(done, 1) && stays_at(done, 1));
    hsa_signal_store_screlease(first, 0);
    CHECK(reaches(done, 0));
}

// Fine-grained memory is shared with the host while a kernel runs (M3).
CASE(fine_grained) {
    hsa_queue_t *queue = new_queue(gpu);
    pool_t pools[] = {cpus->fine, cpus->kernarg};
    for (size_t i = 0; i < COUNT(pools); i++) {
        atomic_int *flags = memset(allocate_for_gpus(pools[i], 4096), 0, 4096);
        hsa_kernel_dispatch_packet_t packet =
            dispatch_packet(load(gpus, "basic"), gpu, "handshake", flags, flags + 64, 0);
        submit(queue, &packet);
        CHECK(counts_to(flags, 1) && stays_at(packet.completion_signal, 1));
        flags[64] = 1;
        CHECK(reaches(packet.completion_signal, 0));
    }
}

CASE(scratch) {
    // It grows, passes the size that a queue may keep, and shrinks.
    const uint32_t sizes[] = {256, 600, 16384, 256};
    EACH_GPU(each) {
        hsa_queue_t *queue = new_queue(each->handle);
        for (size_t i = 0; i < COUNT(sizes); i++) {
            scope("%s, %u bytes", each->label, sizes[i]);
            CHECK(uses_scratch(queue, each, "scratch", sizes[i]));
            CHECK(uses_scratch(queue, each, "scratch-wave64", sizes[i]));
        }
        OK(hsa_queue_destroy(queue));
    }
}

CASE(scratch_from_the_start) {
    hsa_queue_t *queue;
    if (OK(hsa_queue_create(gpu, 64, HSA_QUEUE_TYPE_MULTI, NULL, NULL, 512, 1024, &queue)))
        CHECK(uses_scratch(queue, gpus, "scratch", 512));
}

// Where the firmware allows it, the lower limit takes back what the queue has kept (S8).
CASE(scratch_limit) {
    hsa_queue_t *queue = new_queue(gpu);
    CHECK(uses_scratch(queue, gpus, "scratch", 256));
    OBSERVE(hsa_amd_agent_set_async_scratch_limit(gpu, 1 << 20));
    CHECK(uses_scratch(queue, gpus, "scratch", 256));
    FAILS(INVALID_AGENT, hsa_amd_agent_set_async_scratch_limit(cpu, 1 << 20));
    FAILS(INVALID_AGENT, hsa_amd_agent_set_async_scratch_limit(NONE(hsa_agent_t), 1 << 20));
}

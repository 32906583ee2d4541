// What one GPU does with another's memory, and which engine does it.
#include "peers.h"

CASE(kernels) {
    SHOW(gpu_count);
    EACH_PAIR(own, peer) {
        scope("%s on %s", own->label, peer->label);
        uint32_t words[64], *in = allocate(peer->coarse, 4 << 20);
        bool is_allowed = OBSERVE(hsa_amd_agents_allow_access(1, &own->handle, NULL, in));
        CHECK(is_allowed == reaches_memory_of(own, peer));
        if (!is_allowed)
            continue;
        for (uint32_t i = 0; i < 64; i++)
            words[i] = 3 * i;
        MUST(hsa_memory_copy(in, words, sizeof words));
        hsa_executable_t executable = load(own, "basic");
        CHECK(run(new_queue(own->handle), dispatch_packet(executable, own->handle, "add", in + 64, in, 7)));
        MUST(hsa_memory_copy(words, in + 64, sizeof words));
        CHECK(words[0] == 7 && words[63] == 3 * 63 + 7);
    }
}

static bool arrives(void *to, void *from, const struct agent *own, const struct agent *peer,
                    hsa_amd_sdma_engine_id_t engine) {
    static char bytes[ROOM];
    hsa_signal_t done = new_signal(1);
    fill_pattern(bytes, ROOM, engine);
    MUST(hsa_memory_copy(from, bytes, ROOM));
    memset(bytes, 0, ROOM);
    return !hsa_amd_memory_async_copy_on_engine(to, peer->handle, from, own->handle, ROOM, 0, NULL,
                                                done, engine, false) &&
           reaches(done, 0) && !hsa_memory_copy(bytes, to, ROOM) && has_pattern(bytes, ROOM, engine);
}

CASE(engines) {
    SHOW(gpu_count);
    EACH_PAIR(own, peer) if (peer < gpus + 2 && reaches_memory_of(own, peer)) {
        scope("%s to %s", own->label, peer->label);
        void *from = allocate_for_both(own, peer), *to = allocate_for_both(peer, own);
        uint32_t available = 0, preferred = 0;
        OK(hsa_amd_memory_copy_engine_status(peer->handle, own->handle, &available));
        SHOW(available);
        CHECK(!hsa_amd_memory_get_preferred_copy_engine(peer->handle, own->handle, &preferred) &&
              preferred && !(preferred & ~available));
        for (uint32_t engine = 1; engine <= available; engine <<= 1)
            if (engine & available)
                CHECK(arrives(to, from, own, peer, engine));
    }
}

// HIP takes the lowest engine that is offered, so its copies overlap only if a busy one is not.
CASE(busy_engine) {
    void *host = allocate_shared(ROOM), *device = allocate(gpus->coarse, ROOM);
    hsa_signal_t gate = new_signal(1), done = new_signal(1);
    uint32_t before, meanwhile;
    MUST(hsa_amd_memory_copy_engine_status(gpu, cpu, &before));
    MUST(hsa_amd_memory_async_copy_on_engine(device, gpu, host, cpu, ROOM, 1, &gate, done,
                                             HSA_AMD_SDMA_ENGINE_0, false));
    if (OBSERVE(hsa_amd_memory_copy_engine_status(gpu, cpu, &meanwhile)))
        SHOW(before ^ meanwhile);
    hsa_signal_store_screlease(gate, 0);
    CHECK(reaches(done, 0));
}

// Scenes in which the runner compares who copies between GPUs and shared pages, and how.
#include "peers.h"

static void trace_peer_copies(const char *topic) {
    SHOW(gpu_count);
    EACH_GPU(each) if (each < gpus + 2) REQUIRE(works(new_queue(each->handle), each));
    EACH_PAIR(own, peer) if (reaches_memory_of(own, peer)) {
        void *from = allocate_for_both(own, peer), *to = allocate_for_both(peer, own);
        hsa_signal_t done = name_signal("done", new_signal(1));
        name_range("from", from, ROOM);
        name_range("to", to, ROOM);
        trace(topic, "%s to %s", own->label, peer->label);
        // ROCr spreads a copy of a page or more over the engines of a wide link.
        OK(hsa_amd_memory_async_copy(to, peer->handle, from, own->handle, 4000, 0, NULL, done));
        CHECK(reaches(done, 0));
        end_trace();
    }
}

CASE_WITH(EMULATED, packets) { trace_peer_copies("sdma"); }

CASE_WITH(EMULATED, engine_choice) { trace_peer_copies("engines"); }

CASE_WITH(UNSTARTED | EMULATED, without_sdma) {
    setenv("HSA_ENABLE_PEER_SDMA", "0", 1);
    start_runtime();
    trace_peer_copies("sdma");
}

// A copy engine reads the pages where they are. The CPU would take them out of VRAM.
CASE_WITH(EMULATED, shared_pages) {
    static _Alignas(4096) char pages[ROOM];
    hsa_amd_svm_attribute_pair_t access = {HSA_AMD_SVM_ATTRIB_AGENT_ACCESSIBLE, gpu.handle};
    bool is_shared = !hsa_amd_svm_attributes_set(pages, ROOM, &access, 1);
    SHOW(is_shared);
    if (!is_shared)
        return;
    void *device = allocate(gpus->coarse, ROOM);
    hsa_signal_t done = name_signal("done", new_signal(1));
    name_range("pages", pages, ROOM);
    name_range("device", device, ROOM);
    trace("sdma", "upload");
    OK(hsa_amd_memory_async_copy(device, gpu, pages, cpu, ROOM, 0, NULL, done));
    CHECK(reaches(done, 0));
    end_trace();
}

// Scenes in which the runner compares what the driver and the GPU are given.
#include "suite.h"

#include <sys/mman.h>

// Makes the runtime create the queues of its own, so that they are not taken for the scene's.
static void warm_up(const struct agent *agent) {
    hsa_queue_t *queue = new_queue(agent->handle);
    REQUIRE(works(queue, agent));
    MUST(hsa_queue_destroy(queue));
}

CASE_WITH(UNSTARTED | EMULATED, process) {
    trace("process", "start");
    start_runtime();
    EACH_GPU(each) warm_up(each);
    end_trace();
    trace_memory("signal", (void *)new_signal(0).handle);
    trace_memory("mailbox", ((void **)new_signal(0).handle)[2]);
    EACH_GPU(each) {
        hsa_amd_hdp_flush_t flush;
        MUST(hsa_agent_get_info(each->handle, (int)HSA_AMD_AGENT_INFO_HDP_FLUSH, &flush));
        trace_memory("HDP flush", flush.HDP_MEM_FLUSH_CNTL);
    }
}

CASE_WITH(EMULATED, pools) {
    const struct {
        const char *name;
        size_t size;
        uint32_t flags;
    } kinds[] = {
        {"small", 4096, 0},
        {"large", 4 << 20, 0},
        {"PCIe", 4 << 20, HSA_AMD_MEMORY_POOL_PCIE_FLAG},
        {"contiguous", 4 << 20, HSA_AMD_MEMORY_POOL_CONTIGUOUS_FLAG},
    };
    // On gfx8 the kind of memory shows only once its GPU is set up for queues (V4).
    EACH_GPU(each) new_queue(each->handle);
    EACH_AGENT(owner) EACH_POOL(pool, owner) for (size_t i = 0; i < COUNT(kinds); i++) {
        char title[96];
        uint32_t flags = kinds[i].flags;
        void *memory;
        if (!pool->can_allocate)
            continue;
        snprintf(title, sizeof title, "%s, %s", pool->label, kinds[i].name);
        scope("%s", title);
        if (!OBSERVE(hsa_amd_memory_pool_allocate(pool->handle, kinds[i].size, flags, &memory)))
            continue;
        if (owner == cpus)
            MUST(hsa_amd_agents_allow_access(1, &gpu, NULL, memory));
        trace_memory(title, memory);
    }
}

CASE_WITH(EMULATED, locks) {
    EACH_GPU(each) new_queue(each->handle);
    EACH_POOL(pool, cpus) {
        void *host = mmap(NULL, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        void *device;
        MUST(hsa_amd_memory_lock_to_pool(host, 8192, &gpu, 1, pool->handle, 0, &device));
        trace_memory(pool->label, device);
    }
    void *device;
    MUST(hsa_amd_memory_lock(zeroed_memory, sizeof zeroed_memory, NULL, 0, &device));
    trace_memory("no pool", device);
}

CASE_WITH(EMULATED, queues) {
    EACH_GPU(each) {
        hsa_queue_t *queue;
        uint32_t mask = 0x3f0c;
        warm_up(each);
        trace("queue", "%s, creation", each->label);
        OK(hsa_queue_create(each->handle, 1024, HSA_QUEUE_TYPE_MULTI, NULL, NULL, 0, 0, &queue));
        // A runtime may fill in the rest of amd_queue_t after the driver call (A1).
        const uint32_t *words = (const uint32_t *)queue;
        for (int offset = 136; offset < 192; offset += 4) {
            scope("%s, amd_queue_t+%d", each->label, offset);
            SHOW(words[offset / 4]);
        }
        trace_memory("ring afterwards", queue->base_address);
        trace_memory("pointers afterwards", queue);
        trace_memory("doorbell", ((void **)queue->doorbell_signal.handle)[1]);
        for (int priority = 0; priority <= HSA_AMD_QUEUE_PRIORITY_HIGH; priority++) {
            trace("queue", "%s, priority %d", each->label, priority);
            OK(hsa_amd_queue_set_priority(queue, priority));
        }
        trace("queue", "%s, some units", each->label);
        OK(hsa_amd_queue_cu_set_mask(queue, 32, &mask));
        trace("queue", "%s, all units", each->label);
        OK(hsa_amd_queue_cu_set_mask(queue, 0, NULL));
        trace("queue", "%s, single producer", each->label);
        OK(hsa_queue_create(each->handle, 64, HSA_QUEUE_TYPE_SINGLE, NULL, NULL, 0, 0, &queue));
        end_trace();
    }
}

static void trace_scratch(void) {
    const uint32_t sizes[] = {208, 600, 16384, 256};
    const char *objects[] = {"scratch", "scratch-wave64"};
    warm_up(gpus);
    for (size_t object = 0; object < COUNT(objects); object++) {
        hsa_queue_t *queue = new_queue(gpu);
        for (size_t i = 0; i < COUNT(sizes); i++) {
            hsa_kernel_dispatch_packet_t packet = dispatch_packet(
                load(gpus, objects[object]), gpu, "spill", allocate_shared(4096), NULL, 0);
            packet.private_segment_size = sizes[i];
            packet.grid_size_x = 1024;
            trace("scratch", "%s, %u bytes", objects[object], sizes[i]);
            CHECK(run(queue, packet));
            // Single-use scratch is given back after the completion, but before the next packet.
            hsa_barrier_and_packet_t next = {.header = packet_header(HSA_PACKET_TYPE_BARRIER_AND),
                                             .completion_signal = new_signal(1)};
            submit(queue, &next);
            REQUIRE(reaches(next.completion_signal, 0));
            end_trace();
        }
        MUST(hsa_queue_destroy(queue));
    }
}

CASE_WITH(EMULATED, scratch) { trace_scratch(); }

CASE_WITH(UNSTARTED | EMULATED, scratch_with_a_low_limit) {
    setenv("HSA_SCRATCH_SINGLE_LIMIT", "1000000", 1);
    setenv("HSA_SCRATCH_SINGLE_LIMIT_ASYNC", "1000000", 1);
    start_runtime();
    trace_scratch();
}

CASE_WITH(UNSTARTED | EMULATED, scratch_never_reclaimed) {
    setenv("HSA_NO_SCRATCH_RECLAIM", "1", 1);
    start_runtime();
    trace_scratch();
}

CASE_WITH(EMULATED, code) {
    EACH_GPU(each) {
        warm_up(each);
        trace("pm4", "%s, load", each->label);
        hsa_executable_t executable = load(each, "basic");
        end_trace();
        hsa_executable_symbol_t add = find_symbol(executable, each->handle, "add.kd");
        trace_memory("code", (void *)symbol_number(add, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT));
    }
}

enum { ROOM = 5 << 20 };

static char *host, *device;

static void prepare_copies(void) {
    name_range("host", host = allocate_shared(ROOM), ROOM);
    name_range("device", device = allocate(gpus->coarse, ROOM), ROOM);
    warm_up(gpus);
    REQUIRE(copies(device, gpu, host, cpu, 1 << 20) && copies(host, cpu, device, gpu, 1 << 20));
    end_trace();
}

static void trace_copy(const char *title, bool to_gpu, size_t size, bool has_gate) {
    hsa_signal_t done = name_signal("done", new_signal(1));
    hsa_signal_t gate = name_signal("gate", new_signal(1));
    trace("sdma", "%s", title);
    OK(hsa_amd_memory_async_copy(to_gpu ? device : host + 1, to_gpu ? gpu : cpu,
                                 to_gpu ? host : device + 2, to_gpu ? cpu : gpu, size, has_gate,
                                 has_gate ? &gate : NULL, done));
    hsa_signal_store_screlease(gate, 0);
    CHECK(reaches(done, 0));
    end_trace();
}

CASE_WITH(EMULATED, copies) {
    prepare_copies();
    trace_copy("to the GPU", true, 1 << 20, false);
    trace_copy("to the host", false, (1 << 20) + 3, false);
    trace_copy("small", true, 4, false);
    trace_copy("large", true, ROOM, false);
    trace_copy("gated", true, 1 << 20, true);
    MUST(hsa_amd_profiling_async_copy_enable(true));
    trace_copy("timed", true, 1 << 20, false);
}

CASE_WITH(EMULATED, rectangles) {
    const hsa_dim3_t offsets[] = {{16, 2, 1}, {5, 3, 1}}, ranges[] = {{64, 20, 3}, {37, 11, 1}};
    prepare_copies();
    for (size_t i = 0; i < COUNT(ranges); i++) {
        hsa_pitched_ptr_t to = {device, 256, 256 * 64}, from = {host, 128, 128 * 32};
        hsa_dim3_t zero = {0};
        hsa_signal_t done = name_signal("done", new_signal(1));
        trace("sdma", i ? "unaligned" : "aligned");
        OK(hsa_amd_memory_async_copy_rect(&to, &offsets[i], &from, &zero, &ranges[i], gpu,
                                          hsaHostToDevice, 0, NULL, done));
        CHECK(reaches(done, 0));
        end_trace();
    }
}

CASE_WITH(UNSTARTED | EMULATED, without_sdma) {
    setenv("HSA_ENABLE_SDMA", "0", 1);
    start_runtime();
    prepare_copies();
    trace_copy("to the GPU", true, 4096, true);
}

CASE_WITH(EMULATED, sdma_queue) {
    host = allocate_shared(ROOM);
    device = allocate(gpus->coarse, ROOM);
    new_queue(gpu);
    trace("sdma-queue", "creation");
    CHECK(copies(device, gpu, host, cpu, 1 << 20));
    end_trace();
}

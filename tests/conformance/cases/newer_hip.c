// The calls that HIP after ROCm 7.2 makes, in its order, as its source has them. No such HIP has run.
#include "suite.h"

#include <dlfcn.h>
#include <sys/mman.h>

#include "images.h"
#include "newer.h"

#define QUEUE_INFO(queue, attribute, type)                                                         \
    ({ type value = 0; MUST(hsa_amd_queue_get_info(queue, attribute, &value)); value; })

static void fail(hsa_status_t status, hsa_queue_t *queue, void *data) { abort(); }

struct stream {
    hsa_queue_t *queue;
    volatile uint64_t *doorbell;
};

// It asks for the largest ring that it wants, and halves that until one is given.
static struct stream new_stream(hsa_amd_queue_priority_t priority, const uint32_t *cu_mask) {
    bool has_large_bar = pool_access(cpu, gpus->coarse) != HSA_AMD_MEMORY_POOL_ACCESS_NEVER_ALLOWED;
    struct queue_descriptor wanted =
        QUEUE_DESCRIPTOR(.flags = has_large_bar ? RING_IN_VRAM : 0, .callback = fail,
                         .private_bytes = UINT32_MAX, .cu_mask = cu_mask, .cu_mask_bits = cu_mask ? 32 : 0);
    wanted.priority = priority;
    for (wanted.ring_bytes = 16384 * 64; hsa_amd_queue_create(gpu, &wanted, 1); wanted.ring_bytes /= 2)
        REQUIRE(wanted.ring_bytes > 4096);
    hsa_queue_t *queue = wanted.queue;
    EQUAL(queue->size, 16384);
    OK(hsa_amd_profiling_set_profiler_enabled(queue, 1));
    // Any smaller version, or an address, would have it write metadata beside each packet.
    CHECK(QUEUE_INFO(queue, QUEUE_METADATA_DISPATCH_MAJOR, uint8_t) >= 8);
    EQUAL(QUEUE_INFO(queue, QUEUE_METADATA_RING, uint64_t), 0);
    return (struct stream){queue, (void *)QUEUE_INFO(queue, HSA_AMD_QUEUE_INFO_DOORBELL_ID, uint64_t)};
}

// As with DEBUG_CLR_DIRECT_DOORBELL=1.
static bool has_direct_doorbell;

// All bodies, then the headers with the first one last, and one doorbell.
static void launch(struct stream stream, const hsa_kernel_dispatch_packet_t *packets, size_t count) {
    uint64_t first = hsa_queue_add_write_index_screlease(stream.queue, count);
#define SLOT(i) ((uint32_t *)stream.queue->base_address + (first + i) % stream.queue->size * 16)
    for (size_t i = 0; i < count; i++)
        memcpy(SLOT(i) + 1, (const char *)&packets[i] + 4, 60);
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
    for (size_t i = count; i--;)
        __atomic_store_n(SLOT(i), packets[i].header | packets[i].setup << 16, __ATOMIC_RELEASE);
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
    // gfx8's doorbell is of an older kind, which that HIP no longer knows.
    if (has_direct_doorbell && strcmp(gpus->target, "gfx803"))
        *stream.doorbell = first + count - 1;
    else
        hsa_signal_store_screlease(stream.queue->doorbell_signal, first + count - 1);
}

// Its pool of signals comes from one batch.
static void new_signals(hsa_signal_t signals[4]) {
    uint64_t batch;
    MUST(hsa_amd_signal_batch_create(4, (hsa_signal_value_t[]){1, 1, 1, 1}, 0, NULL, 0, cpus->fine, &batch, signals));
    MUST(hsa_amd_signal_batch_destroy(batch));
}

CASE(start_up) {
    uint64_t groups[3], cluster = 0, persisting = 1;
    OK(hsa_agent_get_info(gpu, AGENT_GROUPS_BY_AXIS, groups));
    CHECK(groups[0] == INT32_MAX && groups[1] == UINT16_MAX && groups[2] == UINT16_MAX);
    OK(hsa_agent_get_info(gpu, AGENT_LARGEST_CLUSTER, &cluster));
    OK(hsa_agent_get_info(gpu, AGENT_LARGEST_PERSISTING_CACHE, &persisting));
    CHECK(cluster == 1 && persisting == 0);
    // Each of these would turn on packets or hints that the supported chips do not take.
    uint64_t extensions = 1;
    OK(hsa_agent_get_info(gpu, HSA_AMD_AGENT_INFO_AQL_EXTENSIONS, &extensions));
    CHECK(!extensions && !agent_number(gpu, AGENT_PM4_EMULATION) && !agent_number(gpu, AGENT_PREFETCH_REGIONS));
    bool is_capable = false;
    OK(hsa_amd_memory_pool_get_info(cpus->fine, POOL_SIGNAL_CAPABLE, &is_capable));
    CHECK(is_capable);
    struct stream stream = new_stream(HSA_AMD_QUEUE_PRIORITY_NORMAL, NULL);
    CHECK(works(stream.queue, gpus));
}

// hipMemcpyBatchAsync up, a kernel behind a barrier, and a batch down behind the kernel.
CASE(stream_and_copies) {
    struct stream stream = new_stream(HSA_AMD_QUEUE_PRIORITY_HIGH, &(uint32_t){0xf});
    hsa_signal_t signals[4];
    new_signals(signals);
    uint32_t *host = allocate_shared(4096), *back = allocate_shared(4096), *vram = allocate(gpus->coarse, 4096);
    for (int i = 0; i < 64; i++)
        host[i] = i;
    size_t halves[] = {128, 128};
    MUST(hsa_amd_profiling_async_copy_enable(true));
    struct copy_job up = {1, COPY_LINEAR, 2, 0, signals[0], (void *[]){host, host + 32}, cpu,
                          .to_agents = (hsa_agent_t[]){gpu, gpu}, (void *[]){vram + 32, vram}, .sizes = halves};
    struct copy_job down = {1, COPY_LINEAR, 2, 0, signals[2], (void *[]){vram, vram + 32}, gpu,
                            .to_agents = (hsa_agent_t[]){cpu, cpu}, (void *[]){back, back + 32}, .sizes = halves};
    hsa_kernel_dispatch_packet_t packets[2] = {[1] = dispatch_packet(load(gpus, "basic"), gpu, "add", vram, vram, 100)};
    hsa_barrier_and_packet_t barrier = {packet_header(HSA_PACKET_TYPE_BARRIER_AND), .dep_signal[0] = signals[0]};
    memcpy(packets, &barrier, sizeof barrier);
    packets[1].completion_signal = signals[1];
    OK(hsa_amd_memory_async_batch_copy(&up, 1, 0, NULL));
    launch(stream, packets, 2);
    OK(hsa_amd_memory_async_batch_copy(&down, 1, 1, &signals[1]));
    CHECK(reaches(signals[2], 0));
    int wrong = 0;
    for (int i = 0; i < 64; i++)
        wrong += back[i] != 100 + (i + 32) % 64;
    EQUAL(wrong, 0);
    hsa_amd_profiling_dispatch_time_t time;
    OK(hsa_amd_profiling_get_dispatch_time(gpu, signals[1], &time));
    CHECK(time.start != 0 && time.start <= time.end);
    OK(hsa_queue_destroy(stream.queue));
}

// A graph's packets are made once, and each launch copies them into the ring. Only the last signals.
static void replay_a_graph(void) {
    enum { NODES = 20, LAUNCHES = 3 };
    struct stream stream = new_stream(HSA_AMD_QUEUE_PRIORITY_LOW, NULL);
    uint32_t *words = allocate_shared(4096);
    hsa_executable_t executable = load(gpus, "basic");
    hsa_kernel_dispatch_packet_t packets[NODES];
    hsa_signal_t signals[4];
    new_signals(signals);
    for (int i = 0; i < NODES; i++) {
        packets[i] = dispatch_packet(executable, gpu, "add", words, words, i + 1);
        packets[i].completion_signal = NONE(hsa_signal_t);
    }
    for (int i = 0; i < LAUNCHES; i++) {
        packets[NODES - 1].completion_signal = signals[i];
        launch(stream, packets, NODES);
    }
    CHECK(reaches(signals[LAUNCHES - 1], 0));
    EQUAL(words[63], LAUNCHES * NODES * (NODES + 1) / 2);
}

CASE(graph) { replay_a_graph(); }

CASE(graph_with_direct_doorbell) {
    has_direct_doorbell = true;
    replay_a_graph();
}

// hipMallocArray, a copy into it through a view of raw bits, and a texture object.
CASE(texture) {
    need_images();
    struct image_with_levels array = {{GEOMETRY(2D), 8, 2, 0, 0, {TYPE(FLOAT), ORDER(R)}}, 1}, raw = array;
    raw.image.format.channel_type = TYPE(UNSIGNED_INT32);
    hsa_ext_image_data_info_t info;
    OK(hsa_ext_image_data_get_info_v2(gpu, &array, READ_WRITE, &info));
    char *data = allocate(gpus->coarse, info.size + info.alignment);
    data += -(size_t)data % info.alignment;
    struct job job = {.points = {{2.5, 0.5}, {3, 1}, {99, 1.5}}};
    hsa_ext_image_t view;
    MUST(CREATE_IMAGE_V2(gpu, &array, data, READ_WRITE, &job.from));
    MUST(CREATE_IMAGE_V2(gpu, &raw, data, READ_WRITE, &view));
    float values[16];
    for (int i = 0; i < 16; i++)
        values[i] = i;
    hsa_ext_image_region_t region = whole(array.image);
    OK(hsa_ext_image_import(gpu, values, 0, 0, view, &region));
    struct sampler_v3 modes = {.filter = HSA_EXT_SAMPLER_FILTER_MODE_LINEAR, FIRST_LEVEL, {1, 1, 1}};
    OK(hsa_ext_sampler_create_v3(gpu, &modes, &job.sampler));
    const union colour *found = run_sample(array.image, &job);
    CHECK(found[0].real[0] == 2 && found[1].real[0] == 6.5 && found[2].real[0] == 15);
    OK(hsa_ext_image_destroy_v2(gpu, view));
    OK(hsa_ext_image_destroy_v2(gpu, job.from));
}

// hipHostRegister with hipHostRegisterIoMemory, from HIP 7.2 on.
CASE(uncached_registration) {
    void *device;
    hsa_amd_pointer_info_t info = {.size = sizeof info};
    OK(hsa_amd_memory_lock_to_pool(zeroed_memory, 4096, &gpu, 1, cpus->coarse,
                                   HSA_AMD_MEMORY_POOL_UNCACHED_FLAG, &device));
    MUST(hsa_amd_pointer_info(zeroed_memory, &info, NULL, NULL, NULL));
    EQUAL(info.global_flags,
          HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_KERNARG_INIT | HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_FINE_GRAINED);
    OK(hsa_amd_memory_unlock(zeroed_memory));
}

// A captured hipMallocAsync sets access too early, from HIP 7.2 on. The program is right, so the
// refusal must print nothing.
CASE(captured_allocation) {
    void *range;
    hsa_amd_memory_access_desc_t access = {HSA_ACCESS_PERMISSION_RW, gpu};
    bool has_virtual_memory;
    MUST(hsa_system_get_info(HSA_AMD_SYSTEM_INFO_VIRTUAL_MEM_API_SUPPORTED, &has_virtual_memory));
    if (!has_virtual_memory) {
        REFUSED(hsa_amd_vmem_address_reserve(&range, 1 << 16, 0, 0));
        return;
    }
    MUST(hsa_amd_vmem_address_reserve(&range, 1 << 16, 0, 0));
    REQUIRE(dup2(memfd_create("messages", 0), STDERR_FILENO) == STDERR_FILENO);
    FAILS(INVALID_ALLOCATION, hsa_amd_vmem_set_access(range, 1 << 16, &access, 1));
    EQUAL(lseek(STDERR_FILENO, 0, SEEK_CUR), 0);
    OK(hsa_amd_vmem_address_free(range, 1 << 16));
}

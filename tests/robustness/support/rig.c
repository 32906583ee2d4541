#include "suite.h"

#include <glob.h>
#include <sys/stat.h>

#define TRY(call) (status = status ? status : (call))
#define KERNELS "runtime/tests/kernels/api.bundle"

struct agent cpu, gpus[4];
int gpu_count;
const char *checkout;

static hsa_status_t note_pool(hsa_amd_memory_pool_t pool, void *data) {
    struct agent *agent = data;
    uint32_t flags = 0;
    bool allocates;
    OK(hsa_amd_memory_pool_get_info(pool, HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_ALLOWED, &allocates));
    OK(hsa_amd_memory_pool_get_info(pool, HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS, &flags));
    uint32_t wanted = agent == &cpu ? HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_KERNARG_INIT
                                    : HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED;
    if (allocates && flags & wanted && !agent->pool.handle)
        agent->pool = pool;
    return HSA_STATUS_SUCCESS;
}

static hsa_status_t note_agent(hsa_agent_t handle, void *unused) {
    hsa_device_type_t type;
    OK(hsa_agent_get_info(handle, HSA_AGENT_INFO_DEVICE, &type));
    struct agent *agent = type == HSA_DEVICE_TYPE_GPU ? &gpus[gpu_count++] : &cpu;
    // The last CPU's agent is kept, with the first CPU's pool.
    *agent = (struct agent){handle, agent == &cpu ? cpu.pool : (hsa_amd_memory_pool_t){0}};
    return hsa_amd_agent_iterate_memory_pools(handle, note_pool, agent);
}

void find_agents(void) {
    gpu_count = 0, cpu = (struct agent){0};
    OK(hsa_iterate_agents(note_agent, NULL));
}

void start(void) {
    OK(hsa_init());
    find_agents();
}

struct file read_file(const char *path) {
    char full[4096];
    snprintf(full, sizeof full, "%s/%s", checkout, path);
    FILE *stream = fopen(full, "r");
    CHECK(stream && !fseek(stream, 0, SEEK_END));
    struct file file = {malloc(ftell(stream)), ftell(stream)};
    rewind(stream);
    CHECK(fread(file.bytes, file.size, 1, stream) == 1);
    fclose(stream);
    return file;
}

hsa_status_t load(struct agent *gpu, struct file code, hsa_executable_t *executable) {
    hsa_code_object_reader_t reader;
    OK(hsa_executable_create_alt(HSA_PROFILE_BASE, HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT, NULL,
                                 executable));
    hsa_status_t status = hsa_code_object_reader_create_from_memory(code.bytes, code.size, &reader);
    if (status)
        return status;
    TRY(hsa_executable_load_agent_code_object(*executable, gpu->handle, reader, NULL, NULL));
    TRY(hsa_executable_freeze(*executable, NULL));
    OK(hsa_code_object_reader_destroy(reader));
    return status;
}

static hsa_status_t load_test_kernels(struct agent *gpu, hsa_executable_t *executable) {
    struct file code = read_file(KERNELS);
    hsa_status_t status = load(gpu, code, executable);
    free(code.bytes);
    return status;
}

void load_kernels(void) {
    for (int i = 0; i < gpu_count; i++)
        OK(load_test_kernels(&gpus[i], &gpus[i].kernels));
}

void start_with_kernels(void) {
    start();
    load_kernels();
}

void *allocate(struct agent *owner, size_t bytes) {
    void *memory;
    OK(hsa_amd_memory_pool_allocate(owner->pool, bytes, 0, &memory));
    return memory;
}

hsa_signal_t new_signal(hsa_signal_value_t value) {
    hsa_signal_t signal;
    OK(hsa_signal_create(value, 0, NULL, &signal));
    return signal;
}

static void destroy_signal(hsa_signal_t signal) {
    if (signal.handle)
        OK(hsa_signal_destroy(signal));
}

hsa_signal_value_t await(hsa_signal_t signal) {
    return hsa_signal_wait_scacquire(signal, HSA_SIGNAL_CONDITION_LT, 1, UINT64_MAX,
                                     HSA_WAIT_STATE_BLOCKED);
}

static void store_error(hsa_status_t status, hsa_queue_t *queue, void *done) {
    hsa_signal_store_screlease((hsa_signal_t){(uint64_t)done}, -(int64_t)status);
}

hsa_status_t open_queue(struct agent *gpu, struct queue *queue) {
    *queue = (struct queue){gpu};
    hsa_status_t status = hsa_signal_create(0, 0, NULL, &queue->done);
    TRY(hsa_amd_memory_pool_allocate(cpu.pool, 4096, 0, (void **)&queue->arguments));
    return TRY(hsa_queue_create(gpu->handle, 64, HSA_QUEUE_TYPE_MULTI, store_error,
                                (void *)queue->done.handle, 0, 0, &queue->handle));
}

void close_queue(struct queue *queue) {
    if (queue->handle)
        OK(hsa_queue_destroy(queue->handle));
    OK(hsa_amd_memory_pool_free(queue->arguments));
    destroy_signal(queue->done);
}

void dispatch(struct queue *queue, const char *kernel, uint64_t *arguments) {
    char name[64];
    snprintf(name, sizeof name, "%s.kd", kernel);
    hsa_executable_symbol_t symbol;
    OK(hsa_executable_get_symbol_by_name(queue->gpu->kernels, name, &queue->gpu->handle, &symbol));
    hsa_kernel_dispatch_packet_t packet = {
        .header = HSA_PACKET_TYPE_KERNEL_DISPATCH | 1 << HSA_PACKET_HEADER_BARRIER |
                  HSA_FENCE_SCOPE_SYSTEM << HSA_PACKET_HEADER_SCACQUIRE_FENCE_SCOPE |
                  HSA_FENCE_SCOPE_SYSTEM << HSA_PACKET_HEADER_SCRELEASE_FENCE_SCOPE,
        .setup = 1,
        .workgroup_size_x = 1, .workgroup_size_y = 1, .workgroup_size_z = 1,
        .grid_size_x = 1, .grid_size_y = 1, .grid_size_z = 1,
        .kernarg_address = arguments,
        .completion_signal = queue->done,
    };
    OK(hsa_executable_symbol_get_info(symbol, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT,
                                      &packet.kernel_object));
    OK(hsa_executable_symbol_get_info(symbol, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_PRIVATE_SEGMENT_SIZE,
                                      &packet.private_segment_size));
    hsa_queue_t *ring = queue->handle;
    uint64_t index = hsa_queue_add_write_index_relaxed(ring, 1);
    EVENTUALLY(index - hsa_queue_load_read_index_scacquire(ring) < ring->size);
    uint32_t *slot = (uint32_t *)ring->base_address + index % ring->size * 16;
    memcpy(slot + 1, (char *)&packet + 4, 60);
    __atomic_store_n(slot, packet.header | packet.setup << 16, __ATOMIC_RELEASE);
    hsa_signal_store_screlease(ring->doorbell_signal, index);
}

void launch(struct queue *queue, const char *kernel, void *first, uint64_t second) {
    queue->arguments[0] = (uint64_t)first;
    queue->arguments[1] = second;
    hsa_signal_store_relaxed(queue->done, 1);
    dispatch(queue, kernel, queue->arguments);
}

hsa_status_t finish(struct queue *queue) { return -await(queue->done); }

hsa_status_t try_allocating(struct agent *gpu, uint32_t seed) {
    hsa_status_t status = HSA_STATUS_SUCCESS;
    // A piece of a shared buffer and a buffer of its own, on the host and in VRAM.
    void *blocks[4] = {0};
    for (int i = 0; i < 4; i++) {
        size_t bytes = 1 + seed % 5000 + (i % 2 << 20);
        TRY(hsa_amd_memory_pool_allocate(i < 2 ? cpu.pool : gpu->pool, bytes, 0, &blocks[i]));
        if (!status && i < 2)
            ((char *)blocks[i])[bytes - 1] = 1;
    }
    for (int i = 0; i < 4; i++)
        OK(hsa_amd_memory_pool_free(blocks[i]));
    return status;
}

hsa_status_t try_loading(struct agent *gpu, uint32_t seed) {
    hsa_executable_t executable;
    hsa_executable_symbol_t symbol;
    hsa_status_t status = load_test_kernels(gpu, &executable);
    if (!status)
        OK(hsa_executable_get_symbol_by_name(executable, "mix.kd", &gpu->handle, &symbol));
    OK(hsa_executable_destroy(executable));
    return status;
}

static hsa_status_t copy_later(struct agent *gpu, void *to, const void *from, size_t bytes) {
    hsa_signal_t done = {0};
    hsa_status_t status = hsa_signal_create(1, 0, NULL, &done);
    TRY(hsa_amd_memory_async_copy(to, gpu->handle, from, gpu->handle, bytes, 0, NULL, done));
    CHECK(status || await(done) == 0);
    destroy_signal(done);
    return status;
}

// Through a copy engine each way, a kernel, and the host's thread with its staging buffer.
hsa_status_t try_copying(struct agent *gpu, uint32_t seed) {
    size_t count = 100 + seed % 900, bytes = count * 4;
    uint32_t plain[1000] = {0}, *host = NULL, *vram = NULL;
    hsa_status_t status = hsa_amd_memory_pool_allocate(cpu.pool, 2 * bytes, 0, (void **)&host);
    TRY(hsa_amd_memory_pool_allocate(gpu->pool, 2 * bytes, 0, (void **)&vram));
    for (size_t i = 0; !status && i < count; i++)
        host[i] = seed + i, host[count + i] = 0;
    TRY(copy_later(gpu, vram, host, bytes));
    TRY(copy_later(gpu, vram + count, vram, bytes));
    TRY(copy_later(gpu, plain, vram + count, bytes));
    TRY(hsa_amd_memory_fill(vram, 0, count));
    TRY(hsa_memory_copy(vram, plain, bytes));
    TRY(copy_later(gpu, host + count, vram, bytes));
    CHECK_EACH(status ? 0 : count, host[count + i], seed + i);
    OK(hsa_amd_memory_pool_free(host));
    OK(hsa_amd_memory_pool_free(vram));
    return status;
}

hsa_status_t try_locking(struct agent *gpu, uint32_t seed) {
    // Whole pages of any size that the runtime is told of.
    uint32_t *words = aligned_alloc(64 << 10, 64 << 10), *plain = words + seed % 1000, *vram = NULL;
    void *locked = NULL;
    hsa_status_t status = hsa_amd_memory_pool_allocate(gpu->pool, 8000, 0, (void **)&vram);
    TRY(hsa_amd_memory_lock(plain, 8000, NULL, 0, &locked));
    TRY(hsa_amd_memory_fill(vram, seed, 2000));
    TRY(copy_later(gpu, locked, vram, 8000));
    CHECK_EACH(status ? 0 : 2000, plain[i], seed);
    if (locked)
        OK(hsa_amd_memory_unlock(plain));
    free(words);
    OK(hsa_amd_memory_pool_free(vram));
    return status;
}

static bool pass_on(hsa_signal_value_t value, void *answer) {
    hsa_signal_store_screlease((hsa_signal_t){(uint64_t)answer}, value);
    return false;
}

hsa_status_t try_handlers(struct agent *gpu, uint32_t seed) {
    hsa_signal_t question = {0}, answer = {0};
    hsa_status_t status = hsa_signal_create(1, 0, NULL, &question);
    TRY(hsa_signal_create(1, 0, NULL, &answer));
    TRY(hsa_amd_signal_async_handler(question, HSA_SIGNAL_CONDITION_LT, 1, pass_on,
                                     (void *)answer.handle));
    if (!status) {
        hsa_signal_store_screlease(question, -(int64_t)seed);
        CHECK(await(answer) == -(int64_t)seed);
    }
    destroy_signal(question);
    destroy_signal(answer);
    return status;
}

// A new queue runs a kernel without scratch, and then one with it.
hsa_status_t try_dispatching(struct agent *gpu, uint32_t seed) {
    struct queue queue;
    hsa_status_t status = open_queue(gpu, &queue);
    if (!status) {
        uint32_t *state = (uint32_t *)&queue.arguments[500];
        *state = seed;
        launch(&queue, "mix", state, 5);
        OK(finish(&queue));
        launch(&queue, "small_scratch", state, 0);
        CHECK((status = finish(&queue)) || *state == (seed * 31 + 5) * 31 + 7);
    }
    close_queue(&queue);
    return status;
}

hsa_status_t try_imaging(struct agent *gpu, uint32_t seed) {
    enum { WIDTH = 10, COUNT = 3 * WIDTH };
    hsa_ext_image_descriptor_t plane = {
        HSA_EXT_IMAGE_GEOMETRY_2D, WIDTH, COUNT / WIDTH,
        .format = {HSA_EXT_IMAGE_CHANNEL_TYPE_UNSIGNED_INT32, HSA_EXT_IMAGE_CHANNEL_ORDER_R}};
    hsa_ext_image_region_t all = {.range = {WIDTH, COUNT / WIDTH, 1}};
    hsa_ext_image_region_t row = {.range = {WIDTH, 1, 1}};
    uint32_t words[COUNT], colour[4] = {~seed};
    for (size_t i = 0; i < COUNT; i++)
        words[i] = seed + i;
    hsa_ext_image_t image = {0};
    hsa_ext_sampler_t sampler = {0};
    void *data = NULL;
    hsa_status_t status = hsa_amd_memory_pool_allocate(gpu->pool, 4096, 0, &data);
    TRY(hsa_ext_image_create(gpu->handle, &plane, data, HSA_ACCESS_PERMISSION_RW, &image));
    TRY(hsa_ext_sampler_create(gpu->handle, &(hsa_ext_sampler_descriptor_t){0}, &sampler));
    TRY(hsa_ext_image_import(gpu->handle, words, 0, 0, image, &all));
    TRY(hsa_ext_image_clear(gpu->handle, image, colour, &row));
    TRY(hsa_ext_image_export(gpu->handle, image, memset(words, 0, sizeof words), 0, 0, &all));
    CHECK_EACH(status ? 0 : COUNT, words[i], i < WIDTH ? ~seed : seed + i);
    if (image.handle)
        OK(hsa_ext_image_destroy(gpu->handle, image));
    if (sampler.handle)
        OK(hsa_ext_sampler_destroy(gpu->handle, sampler));
    OK(hsa_amd_memory_pool_free(data));
    return status;
}

void expect_everything_works(void) {
    load_kernels();
    for (struct agent *gpu = gpus; gpu < gpus + gpu_count; gpu++) {
        OK(try_allocating(gpu, 11));
        OK(try_copying(gpu, 12));
        OK(try_locking(gpu, 13));
        OK(try_handlers(gpu, 14));
        OK(try_dispatching(gpu, 15));
        OK(try_imaging(gpu, 16));
        OK(hsa_executable_destroy(gpu->kernels));
    }
}

static size_t journal_bytes;

void trace_from_now_on(void) {
    char folder[] = "trace-XXXXXX";
    glob_t rings;
    struct stat ring;
    CHECK(mkdtemp(folder) && !setenv("HSA_TRACE_FOLDER", folder, 1));
    // It is opened even by a start that fails.
    inject((struct faults){.error = EIO, .paths = {"/dev/kfd"}});
    CHECK(hsa_init());
    inject(NO_FAULTS);
    CHECK(!glob("trace-*/*", 0, NULL, &rings) && !stat(*rings.gl_pathv, &ring));
    CHECK(!unlink(*rings.gl_pathv) && !rmdir(folder));
    journal_bytes = ring.st_size + 4095;
    globfree(&rings);
}

struct usage connection_usage(void) {
    // The event page and the first slab of signals, each with its padding, and the fork mark.
    return (struct usage){.buffers = 2, .events = 32, .descriptors = 1 + gpu_count,
                          .mapped_bytes = journal_bytes + 2 * (32 << 10) + 2 * (64 << 10) + 2 * 4096 + 1};
}

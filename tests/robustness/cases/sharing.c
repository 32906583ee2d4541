// Memory and signals that other processes hold, when those processes or the driver fail.
#include "suite.h"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#define TRY(call) (status = status ? status : (call))
#define INVALID HSA_STATUS_ERROR_INVALID_ARGUMENT
#define PAGE 4096

static hsa_status_t allow(void *address, size_t bytes, hsa_agent_t agent, hsa_access_permission_t access) {
    return hsa_amd_vmem_set_access(address, bytes, &(hsa_amd_memory_access_desc_t){access, agent}, 1);
}

// By a handle, and by a descriptor. The CPU reads and writes through the large BAR.
hsa_status_t try_attaching(struct agent *gpu, uint32_t seed) {
    uint32_t *own = NULL, *attached = NULL;
    void *mapped = NULL;
    hsa_amd_ipc_memory_t handle;
    uint64_t offset;
    size_t bytes;
    int fd = -1;
    hsa_status_t status = hsa_amd_memory_pool_allocate(gpu->pool, 5000, 0, (void **)&own);
    TRY(hsa_amd_ipc_memory_create(own, 5000, &handle));
    TRY(hsa_amd_ipc_memory_attach(&handle, 5000, 0, NULL, (void **)&attached));
    CHECK(status || (*own = seed, *attached == seed));
    TRY(hsa_amd_portable_export_dmabuf(own, 5000, &fd, &offset));
    TRY(hsa_amd_interop_map_buffer(1, &gpu->handle, fd, 0, &bytes, &mapped, NULL, NULL));
    CHECK(fd < 0 || !hsa_amd_portable_close_dmabuf(fd));
    CHECK(!attached || !hsa_amd_ipc_memory_detach(attached));
    OK(hsa_amd_interop_unmap_buffer(mapped));
    OK(hsa_amd_memory_pool_free(own));
    return status;
}

hsa_status_t try_sharing_signals(struct agent *gpu, uint32_t seed) {
    hsa_signal_t own = {0}, attached = {0};
    hsa_amd_ipc_signal_t handle;
    hsa_status_t status = hsa_amd_signal_create(seed, 0, NULL, HSA_AMD_SIGNAL_IPC, &own);
    TRY(hsa_amd_ipc_signal_create(own, &handle));
    TRY(hsa_amd_ipc_signal_attach(&handle, &attached));
    CHECK(!own.handle || !hsa_signal_destroy(own));
    CHECK(status || (hsa_signal_load_scacquire(attached) == seed && !hsa_signal_destroy(attached)));
    return status;
}

// One memory at two addresses, the second by way of a descriptor. Unmapping may fail too, and what
// that leaves is for the shutdown to free.
hsa_status_t try_virtual_memory(struct agent *gpu, uint32_t seed) {
    uint32_t *range = NULL;
    hsa_amd_vmem_alloc_handle_t handles[2] = {0};
    int fd = -1, mapped = 0;
    hsa_status_t status = hsa_amd_vmem_address_reserve((void **)&range, 2 * PAGE, 0, 0);
    TRY(hsa_amd_vmem_handle_create(gpu->pool, PAGE, MEMORY_TYPE_PINNED, 0, &handles[0]));
    TRY(hsa_amd_vmem_export_shareable_handle(&fd, handles[0], 0));
    TRY(hsa_amd_vmem_import_shareable_handle(fd, &handles[1]));
    while (mapped < 2 && !TRY(hsa_amd_vmem_map((char *)range + mapped * PAGE, PAGE, 0, handles[mapped], 0)))
        mapped++;
    TRY(allow(range, 2 * PAGE, cpu.handle, HSA_ACCESS_PERMISSION_RW));
    for (int i = 0; i < gpu_count; i++)
        TRY(allow(range, 2 * PAGE, gpus[i].handle, HSA_ACCESS_PERMISSION_RW));
    TRY(allow(range, PAGE, gpu->handle, HSA_ACCESS_PERMISSION_RO));
    CHECK(status || (*range = seed, range[PAGE / 4] == seed));
    CHECK(fd < 0 || !hsa_amd_portable_close_dmabuf(fd));
    for (int i = 0; i < 2; i++)
        CHECK(!handles[i].handle || !hsa_amd_vmem_handle_release(handles[i]));
    hsa_status_t unmapped = mapped ? hsa_amd_vmem_unmap(range, mapped * PAGE) : 0;
    CHECK(unmapped || !range || !hsa_amd_vmem_address_free(range, 2 * PAGE));
    return TRY(unmapped);
}

// What a partner process has put up.
static struct offers {
    hsa_amd_ipc_memory_t memory;
    hsa_amd_ipc_signal_t signal;
    _Atomic pid_t owner, its_child;
    atomic_bool should_shut_down;
} *offers;

static void fork_a_sleeper(void) {
    pid_t child = fork();
    if (!child)
        alarm(120), pause();
    offers->its_child = child;
}

// The partner shares a page of its last GPU's that is filled with 7, and a signal at 1.
static void start_partner(void (*finally)(void)) {
    offers = mmap(NULL, sizeof *offers, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (!fork()) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        start();
        hsa_signal_t signal;
        void *memory = allocate(&gpus[gpu_count - 1], PAGE);
        OK(hsa_amd_memory_fill(memory, 7, PAGE / 4));
        OK(hsa_amd_ipc_memory_create(memory, PAGE, &offers->memory));
        OK(hsa_amd_signal_create(1, 0, NULL, HSA_AMD_SIGNAL_IPC, &signal));
        OK(hsa_amd_ipc_signal_create(signal, &offers->signal));
        if (finally)
            finally();
        offers->owner = getpid();
        EVENTUALLY(offers->should_shut_down);
        _exit(hsa_shut_down());
    }
    EVENTUALLY(offers->owner);
}

// It stays a zombie, as it would under a parent that is busy waiting for a signal.
static void await_partners_end(void) { CHECK(!waitid(P_PID, offers->owner, &(siginfo_t){0}, WEXITED | WNOWAIT)); }

static uint32_t first_word(const void *memory) {
    uint32_t word;
    OK(hsa_memory_copy(&word, memory, 4));
    return word;
}

static void expect_refusal(const hsa_amd_ipc_memory_t *handle, const char *reason) {
    EXPECT(hsa_amd_ipc_memory_attach(handle, PAGE, 0, NULL, &(void *){0}), INVALID);
    CHECK(said(reason));
}

static void shut_down_without_leaks(long shared_signals) {
    OK(hsa_shut_down());
    struct usage most = connection_usage();
    most.mapped_bytes += shared_signals * SHARED_SIGNAL_BYTES / 2;
    expect_at_most(most);
}

CASE(an_owner_dies_and_leaves_a_child, "gfx906") {
    start_partner(fork_a_sleeper);
    start();
    void *memory;
    hsa_signal_t signal;
    OK(hsa_amd_ipc_memory_attach(&offers->memory, PAGE, 0, NULL, &memory));
    OK(hsa_amd_ipc_signal_attach(&offers->signal, &signal));
    kill(offers->owner, SIGKILL);
    await_partners_end();

    expect_refusal(&offers->memory, "has ended");
    EXPECT(hsa_amd_ipc_signal_attach(&offers->signal, &(hsa_signal_t){0}), INVALID);
    CHECK(first_word(memory) == 7);
    CHECK(await(signal) == 1 && said("has died"));
    hsa_signal_condition_t below = HSA_SIGNAL_CONDITION_LT;
    hsa_signal_value_t one = 1;
    CHECK(hsa_amd_signal_wait_any(1, &signal, &below, &one, UINT64_MAX, 0, NULL) == UINT32_MAX);
    CHECK(hsa_amd_signal_wait_all(1, &signal, &below, &one, UINT64_MAX, 0, NULL) == UINT32_MAX);
    kill(offers->its_child, SIGKILL);
    shut_down_without_leaks(1);
}

static hsa_signal_t awaited;

static void wait_or_store_late(int thread) {
    if (thread)
        usleep(1500 * 1000), hsa_signal_store_screlease(awaited, 0);
    else
        CHECK(await(awaited) == 0);
}

CASE(a_wait_outlasts_an_owner_that_lives_or_shuts_down, "gfx906") {
    start_partner(NULL);
    start();
    OK(hsa_amd_ipc_signal_attach(&offers->signal, &awaited));
    on_threads(2, wait_or_store_late);
    offers->should_shut_down = true;
    await_partners_end();
    hsa_signal_store_screlease(awaited, 1);
    on_threads(2, wait_or_store_late);
    expect_refusal(&offers->memory, "shut down");
}

CASE(stale_and_damaged_handles, "gfx1100") {
    start();
    hsa_amd_ipc_memory_t stale, handle, again;
    hsa_amd_ipc_signal_t of_signal;
    hsa_signal_t signal;
    // The neighbour keeps the block, and its own handle.
    void *freed = allocate(gpus, PAGE), *neighbour = allocate(gpus, PAGE);
    OK(hsa_amd_ipc_memory_create(freed, PAGE, &stale));
    OK(hsa_amd_ipc_memory_create(neighbour, PAGE, &handle));
    OK(hsa_amd_ipc_memory_create(neighbour, PAGE, &again));
    CHECK(!memcmp(&handle, &again, sizeof handle));
    OK(hsa_amd_memory_pool_free(freed));
    expect_refusal(&stale, "has freed the memory");
    EXPECT(hsa_amd_ipc_memory_attach(&handle, 2 * PAGE, 0, NULL, &freed), INVALID);
    EXPECT(hsa_amd_ipc_signal_attach(&handle, &signal), INVALID);
    expect_refusal(&(hsa_amd_ipc_memory_t){0}, "made no such handle");
    for (int word = 4; word < 8; word++) {
        again = handle, again.handle[word]++;
        expect_refusal(&again, "has freed");
    }

    OK(hsa_amd_signal_create(0, 0, NULL, HSA_AMD_SIGNAL_IPC, &signal));
    OK(hsa_amd_ipc_signal_create(signal, &of_signal));
    expect_refusal(&of_signal, "made no such handle");
    OK(hsa_signal_destroy(signal));
    EXPECT(hsa_signal_destroy(signal), HSA_STATUS_ERROR_INVALID_SIGNAL);
    // A store may still be on its way.
    hsa_signal_store_screlease(signal, 1);
    EXPECT(hsa_amd_ipc_signal_attach(&of_signal, &signal), INVALID);

    shut_down_without_leaks(1);
    start();
    expect_refusal(&handle, "shut down");
}

// The whole driver buffer is read, as an importer could.
CASE(nothing_new_is_placed_in_an_exported_buffer, "gfx1100") {
    start();
    const size_t sizes[] = {PAGE, 3 << 19};
    for (int i = 0; i < 4; i++) {
        size_t bytes = sizes[i / 2];
        char *neighbour = allocate(gpus, PAGE), *exported = allocate(gpus, bytes), *whole;
        hsa_amd_ipc_memory_t handle;
        uint64_t offset = bytes == PAGE ? (uintptr_t)exported % (2 << 20) : 0;
        size_t length = bytes == PAGE ? 2 << 20 : bytes;
        int fd;
        if (i % 2) {
            OK(hsa_amd_ipc_memory_create(exported, bytes, &handle));
            OK(hsa_amd_ipc_memory_attach(&handle, bytes, 0, NULL, (void **)&whole));
            whole -= offset;
        } else {
            OK(hsa_amd_portable_export_dmabuf(exported, bytes, &fd, &offset));
            whole = mmap(NULL, length, PROT_READ, MAP_SHARED, fd, 0);
            OK(hsa_amd_portable_close_dmabuf(fd));
        }
        memset(exported, 1, bytes);
        for (int round = 0; round < 3; round++) {
            memset(allocate(gpus, bytes), 2 + i, bytes);
            OK(hsa_amd_memory_pool_free(round == 0 ? exported : round == 1 ? neighbour : NULL));
        }
        CHECK(whole[offset] == 1 && !memchr(whole, 2 + i, length));
    }
    shut_down_without_leaks(0);
}

// As a job with one GPU for each rank has it.
CASE(the_owners_gpu_is_hidden, "gfx1100,gfx906|gfx1100,gfx906 small-bar") {
    start_partner(NULL);
    setenv("ROCR_VISIBLE_DEVICES", "0", 1);
    start();
    void *memory;
    if (strstr(getenv("HSA_VGPU_OPTIONS"), "small-bar")) {
        expect_refusal(&offers->memory, "no visible GPU can reach");
        EXPECT(hsa_amd_ipc_memory_attach(&offers->memory, PAGE, 1, &gpus->handle, &memory), INVALID);
        CHECK(said("GPU 0 (gfx1100) cannot reach the memory of GPU 1"));
    } else {
        OK(hsa_amd_ipc_memory_attach(&offers->memory, PAGE, 0, NULL, &memory));
        CHECK(first_word(memory) == 7);
    }
    // The hidden GPU is open too.
    gpu_count++;
    shut_down_without_leaks(0);
}

// The driver names the first GPU for the signal's page.
CASE(a_signal_needs_no_gpu_in_common, "gfx1100,gfx906") {
    start_partner(NULL);
    inject((struct faults){EACCES, .paths = {"renderD128"}});
    start();
    hsa_signal_t signal;
    CHECK(gpu_count == 1);
    OK(hsa_amd_ipc_signal_attach(&offers->signal, &signal));
    CHECK(hsa_signal_load_scacquire(signal) == 1);
}

CASE(attaching_needs_a_descriptor_and_keeps_none, "gfx906") {
    start_partner(NULL);
    start();
    void *memory;
    struct rlimit limit;
    int lowest_free = dup(0);
    CHECK(!close(lowest_free) && !getrlimit(RLIMIT_NOFILE, &limit));
    for (int spare = 0; spare < 2; spare++) {
        CHECK(!setrlimit(RLIMIT_NOFILE, &(struct rlimit){lowest_free + spare, limit.rlim_max}));
        EXPECT(hsa_amd_ipc_memory_attach(&offers->memory, PAGE, 0, NULL, &memory), HSA_STATUS_ERROR_OUT_OF_RESOURCES);
        CHECK(said("Too many open files"));
    }
    CHECK(!setrlimit(RLIMIT_NOFILE, &limit));
    long descriptors = usage().descriptors;
    OK(hsa_amd_ipc_memory_attach(&offers->memory, PAGE, 0, NULL, &memory));
    CHECK(usage().descriptors == descriptors);
}

static char *mapped_page(hsa_access_permission_t access) {
    void *range;
    hsa_amd_vmem_alloc_handle_t handle;
    OK(hsa_amd_vmem_address_reserve(&range, 2 * PAGE, 0, 0));
    OK(hsa_amd_vmem_handle_create(gpus->pool, PAGE, MEMORY_TYPE_NONE, 0, &handle));
    OK(hsa_amd_vmem_map(range, PAGE, 0, handle, 0));
    OK(allow(range, PAGE, gpus->handle, access));
    return range;
}

CASE(copies_respect_virtual_memory, "gfx1100,gfx906 small-bar") {
    start();
    char bytes[2 * PAGE] = {0};
    char *closed = mapped_page(HSA_ACCESS_PERMISSION_NONE), *constant = mapped_page(HSA_ACCESS_PERMISSION_RO);
    EXPECT(hsa_memory_copy(bytes, closed, 1), INVALID);
    CHECK(said("no agent may read"));
    EXPECT(hsa_memory_copy(constant, bytes, 1), INVALID);
    EXPECT(hsa_amd_memory_async_copy(constant, gpus->handle, bytes, cpu.handle, 1, 0, NULL, new_signal(1)), INVALID);
    CHECK(said("no agent may write"));
    EXPECT(hsa_amd_memory_fill(constant, 0, 1), HSA_STATUS_ERROR_INVALID_ALLOCATION);
    EXPECT(hsa_memory_copy(bytes, constant, PAGE + 1), INVALID);
    EXPECT(hsa_memory_copy(bytes, constant + PAGE, 1), INVALID);
    OK(hsa_memory_copy(bytes, constant, PAGE));

    EXPECT(allow(closed, PAGE, cpu.handle, HSA_ACCESS_PERMISSION_RO), INVALID);
    EXPECT(allow(closed, PAGE, gpus[1].handle, HSA_ACCESS_PERMISSION_RO), INVALID);
    CHECK(said("GPU 1 (gfx906) cannot reach"));
    OK(allow(closed, PAGE, gpus->handle, HSA_ACCESS_PERMISSION_RW));
    OK(hsa_amd_memory_fill(closed, 9, 1));
    void *apart = allocate(&gpus[1], 4);
    OK(hsa_memory_copy(apart, closed, 4));
    CHECK(first_word(apart) == 9);
    shut_down_without_leaks(0);
}

// The software GPU has no TLB, so this goes by the driver's calls.
CASE(changed_mappings_are_flushed, "gfx1100,gfx906") {
    start();
    hsa_amd_vmem_alloc_handle_t handle;
    char *page = mapped_page(HSA_ACCESS_PERMISSION_RW), *other = mapped_page(HSA_ACCESS_PERMISSION_RW);
    CHECK(!unflushed_gpus());
    OK(allow(page, PAGE, gpus[1].handle, HSA_ACCESS_PERMISSION_RW));
    CHECK(!unflushed_gpus());
    // The old access ends, and the new one fails.
    inject((struct faults){ENOMEM, .request = DRM_GEM_VA});
    CHECK(allow(page, PAGE, gpus->handle, HSA_ACCESS_PERMISSION_RO) && !unflushed_gpus());
    inject((struct faults){EIO, .request = KFD_MAP_MEMORY});
    CHECK(allow(page, PAGE, gpus->handle, HSA_ACCESS_PERMISSION_RO) && said("cannot flush"));
    inject(NO_FAULTS);
    OK(allow(page, PAGE, gpus->handle, HSA_ACCESS_PERMISSION_RO));
    CHECK(!unflushed_gpus());

    // Only the mapping keeps the memory now.
    OK(hsa_amd_vmem_retain_alloc_handle(&handle, page));
    OK(hsa_amd_vmem_handle_release(handle) ?: hsa_amd_vmem_handle_release(handle));
    inject((struct faults){EIO, .request = KFD_MAP_MEMORY});
    CHECK(hsa_amd_vmem_unmap(page, PAGE) && unflushed_gpus() == 2);
    inject(NO_FAULTS);
    long buffers = usage().buffers;
    OK(hsa_amd_vmem_unmap(page, PAGE));
    CHECK(!unflushed_gpus() && usage().buffers == buffers - 1);
    OK(hsa_amd_vmem_unmap(other, PAGE));
    CHECK(!unflushed_gpus());
    mapped_page(HSA_ACCESS_PERMISSION_RW);
    shut_down_without_leaks(0);
    CHECK(!unflushed_gpus() && !unflushed_frees);
}

CASE(a_kernel_writes_to_read_only_memory, "gfx906", "a write that is not allowed.*\\n.* mapping of 4096 .*may only read") {
    start_with_kernels();
    struct queue queue;
    OK(open_queue(gpus, &queue));
    launch(&queue, "poke", mapped_page(HSA_ACCESS_PERMISSION_RO), 0);
    finish(&queue);
}

CASE(an_old_kernel_says_what_it_lacks, "gfx906 kfd=1.11") {
    start();
    CHECK(try_attaching(gpus, 1) && said("sharing memory needs 1.12"));
    CHECK(try_sharing_signals(gpus, 1) && said("sharing memory needs 1.12"));
    CHECK(try_virtual_memory(gpus, 1) && said("virtual memory needs 1.15"));
    shut_down_without_leaks(1);
}

static void share_everything(int thread) {
    for (int round = 0; round < repeats(10); round++) {
        struct agent *gpu = &gpus[round % gpu_count];
        OK(try_attaching(gpu, thread) ?: try_sharing_signals(gpu, thread) ?: try_virtual_memory(gpu, thread));
    }
}

static void share_in_child(void) {
    start();
    share_everything(1);
    OK(hsa_shut_down());
}

CASE(threads_and_children_share_at_once, "gfx1100,gfx906 eintr=5|gfx942") {
    start();
    hsa_amd_ipc_memory_t handle;
    void *memory = allocate(gpus, PAGE);
    OK(hsa_amd_ipc_memory_create(memory, PAGE, &handle));
    OK(allow(mapped_page(HSA_ACCESS_PERMISSION_RW), PAGE, gpus->handle, HSA_ACCESS_PERMISSION_RO));
    CHECK(in_child(share_in_child) == 0);
    on_threads(4, share_everything);
    OK(hsa_amd_ipc_memory_attach(&handle, PAGE, 0, NULL, &memory));
    shut_down_without_leaks(8);
}

// Memory and signals that other processes hold, when those processes or the driver fail.
#include "suite.h"

#include <fcntl.h>
#include <sys/ioctl.h>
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

#define BLOCK (2 << 20)
enum { OWN = 1, LIVE, FREED, LATER };

static char *filled(size_t bytes, int value) { return memset(allocate(gpus, bytes), value, bytes); }

struct dmabuf {
    char *start, *own;
    size_t bytes;
};

// The whole driver buffer is mapped, as an importer could.
static struct dmabuf exported(void *memory, size_t bytes) {
    int fd;
    uint64_t offset;
    OK(hsa_amd_portable_export_dmabuf(memory, bytes, &fd, &offset));
    size_t whole = lseek(fd, 0, SEEK_END);
    char *start = mmap(NULL, whole, PROT_READ, MAP_SHARED, fd, 0);
    OK(hsa_amd_portable_close_dmabuf(fd));
    return (struct dmabuf){start, start + offset, whole};
}

static size_t count_in(struct dmabuf dmabuf, int value) {
    size_t count = 0;
    for (size_t i = 0; i < dmabuf.bytes; i++)
        count += dmabuf.start[i] == value;
    return count;
}

static void *attached(void *memory, size_t bytes) {
    hsa_amd_ipc_memory_t handle;
    OK(hsa_amd_ipc_memory_create(memory, bytes, &handle));
    OK(hsa_amd_ipc_memory_attach(&handle, bytes, 1, &gpus->handle, &memory));
    return memory;
}

CASE(a_dmabuf_holds_nothing_freed_and_nothing_new, "gfx1100|gfx906 kfd=1.17") {
    start();
    OK(hsa_amd_memory_pool_free(filled(16 * PAGE, FREED)));
    char *before = filled(101, LIVE), *own = filled(PAGE + 3, OWN), *after = filled(PAGE, LIVE);
    struct dmabuf dmabuf = exported(own, PAGE + 3);
    CHECK(*dmabuf.own == OWN && count_in(dmabuf, OWN) == PAGE + 3);
    CHECK(count_in(dmabuf, LIVE) == 101 + PAGE && !count_in(dmabuf, FREED));
    OK(hsa_amd_memory_pool_free(before));
    CHECK(count_in(dmabuf, LIVE) == PAGE);
    // The importer keeps what it was given.
    OK(hsa_amd_memory_pool_free(own));
    filled(101, LATER), filled(PAGE + 3, LATER);
    OK(hsa_amd_memory_pool_free(after));
    CHECK(count_in(dmabuf, OWN) == PAGE + 3 && count_in(dmabuf, 0) == BLOCK - 2 * PAGE);

    OK(hsa_amd_memory_pool_free(filled(3 << 19, FREED)));
    own = filled((3 << 19) - 5, OWN);
    dmabuf = exported(own, 1);
    OK(hsa_amd_memory_pool_free(own));
    filled(3 << 19, LATER);
    CHECK(count_in(dmabuf, OWN) == (3 << 19) - 5 && count_in(dmabuf, 0) == dmabuf.bytes - (3 << 19) + 5);
    shut_down_without_leaks(0);
}

CASE(an_export_says_what_else_it_gives_away, "gfx1100") {
    start();
    exported(filled(PAGE, OWN), PAGE);
    CHECK(!said("whoever"));
    // That size has buffers of its own from now on.
    filled(PAGE, LIVE);
    CHECK(exported(filled(PAGE, OWN), PAGE).bytes == PAGE && !said("whoever"));
    filled(2 * PAGE, LIVE);
    exported(filled(2 * PAGE, OWN), PAGE);
    CHECK(said("the other allocations in its block"));
}

CASE(an_attachments_dmabuf_holds_nothing_that_its_owner_freed, "gfx1100") {
    start();
    OK(hsa_amd_memory_pool_free(filled(PAGE, FREED)));
    char *neighbour = filled(PAGE, LIVE);
    struct dmabuf passed_on = exported(attached(filled(PAGE, OWN), PAGE), PAGE);
    CHECK(said("the other allocations in its block") && *passed_on.own == OWN);
    CHECK(count_in(passed_on, LIVE) == PAGE && !count_in(passed_on, FREED));
    OK(hsa_amd_memory_pool_free(neighbour));
    OK(hsa_amd_memory_pool_free(filled(3 * PAGE, LATER)));
    CHECK(!count_in(passed_on, LIVE) && !count_in(passed_on, LATER));
}

CASE(a_handle_of_a_rounded_buffer_shows_nothing_freed, "gfx1100") {
    start();
    OK(hsa_amd_memory_pool_free(filled(BLOCK, FREED)));
    char *own = attached(filled(BLOCK / 2 + 1, OWN), BLOCK / 2 + 1);
    CHECK(count_in((struct dmabuf){own, own, BLOCK}, 0) == BLOCK / 2 - 1);
    OK(hsa_amd_memory_pool_free(filled(BLOCK, FREED)));
    char *unwritten = attached(allocate(gpus, BLOCK), BLOCK);
    CHECK(!count_in((struct dmabuf){unwritten, unwritten, BLOCK}, FREED));
}

CASE(a_thousand_small_exports_take_little_vram, "gfx1100 fast,vram=48M") {
    start();
    for (int by_handle = 1; by_handle >= 0; by_handle--) {
        uint64_t before, after, offset;
        long buffers = usage().buffers;
        OK(hsa_agent_get_info(gpus->handle, (int)HSA_AMD_AGENT_INFO_MEMORY_AVAIL, &before));
        for (int i = 0, fd; i < repeats(1000); i++) {
            void *memory = allocate(gpus, PAGE);
            if (by_handle)
                OK(hsa_amd_ipc_memory_create(memory, PAGE, &(hsa_amd_ipc_memory_t){0}));
            else
                OK(hsa_amd_portable_export_dmabuf(memory, PAGE, &fd, &offset) ?: hsa_amd_portable_close_dmabuf(fd));
        }
        OK(hsa_agent_get_info(gpus->handle, (int)HSA_AMD_AGENT_INFO_MEMORY_AVAIL, &after));
        CHECK(!by_handle || (before - after <= 16 << 20 && usage().buffers <= buffers + 2));
    }
    // The driver's figure counts 2 MiB for each buffer, so only an allocation shows what dmabufs have left.
    allocate(gpus, 32 << 20);
}

static int count_users(void *address) {
    hsa_amd_pointer_info_t info = {.size = sizeof info};
    hsa_agent_t *users;
    uint32_t count;
    OK(hsa_amd_pointer_info(address, &info, malloc, &count, &users));
    CHECK(info.type == HSA_EXT_POINTER_TYPE_IPC && info.agentBaseAddress == address);
    free(users);
    return count;
}

CASE(an_attachment_is_the_allocations_pages_alone, "gfx1100,gfx906") {
    start();
    OK(hsa_amd_memory_pool_free(filled(16 * PAGE, FREED)));
    filled(PAGE, LIVE);
    char *own = filled(PAGE + 3, OWN);
    CHECK(filled(PAGE, LIVE) == own + 2 * PAGE);
    char *first = attached(own, PAGE + 3), *second = attached(first, PAGE + 3);
    CHECK((uintptr_t)filled(PAGE, LIVE) / BLOCK == (uintptr_t)own / BLOCK);
    OK(hsa_amd_memory_pool_free(own));
    filled(PAGE + 3, LATER);
    OK(hsa_amd_ipc_memory_detach(first));
    struct dmabuf pages = {second, second, 2 * PAGE};
    CHECK(count_in(pages, OWN) == PAGE + 3 && !count_in(pages, FREED) && !count_in(pages, LATER));
    CHECK(!is_readable(second + 2 * PAGE) && first_word(second) == 0x01010101);

    CHECK(count_users(second) == 1);
    OK(hsa_amd_agents_allow_access(1, &gpus[1].handle, NULL, second));
    CHECK(count_users(second) == 2 && !unflushed_gpus());
    uint32_t *on_peer = allocate(&gpus[1], 4);
    hsa_signal_t done = new_signal(1);
    OK(hsa_amd_memory_async_copy(on_peer, gpus[1].handle, second, gpus[1].handle, 4, 0, NULL, done));
    CHECK(await(done) == 0 && *on_peer == 0x01010101);
    shut_down_without_leaks(0);
    CHECK(!unflushed_gpus() && !unflushed_frees);
}

CASE(a_kernel_runs_past_an_attachment, "gfx906", "memory fault") {
    start_with_kernels();
    struct queue queue;
    OK(open_queue(gpus, &queue));
    char *own = allocate(gpus, PAGE);
    allocate(gpus, PAGE);
    launch(&queue, "poke", (char *)attached(own, PAGE) + PAGE, 0);
    finish(&queue);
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
        CHECK(said("GPU 0 (gfx1100) cannot reach the memory of the hidden GPU"));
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

// A graphics program asks for more VRAM than is free.
static void evict(void) {
    uint64_t create[4] = {60 << 20, PAGE, 4};
    CHECK(!ioctl(open("/dev/dri/renderD128", O_RDWR), _IOWR('d', 0x40, create), create));
}

CASE(memory_is_mapped_during_an_eviction, "gfx1100 vram=64M") {
    start();
    allocate(gpus, 8 << 20);
    char *page = mapped_page(HSA_ACCESS_PERMISSION_RW), *own = filled(PAGE, OWN);
    OK(hsa_amd_memory_fill(page, 9, 1));
    attached(own, PAGE);
    evict();
    OK(allow(page, PAGE, gpus->handle, HSA_ACCESS_PERMISSION_RO));
    CHECK(first_word(page) == 9);
    evict();
    CHECK(first_word(attached(own, PAGE)) == 0x01010101);
}

// As HIP 7 makes managed memory.
CASE(an_unregistered_reservation_is_ordinary_memory, "gfx1100|gfx906 kfd=1.11") {
    start();
    char *range, *vram = allocate(gpus, 100);
    OK(hsa_amd_vmem_address_reserve_align((void **)&range, 100, 0, BLOCK, HSA_AMD_VMEM_ADDRESS_NO_REGISTER));
    CHECK((uintptr_t)range % BLOCK == 0 && range[99] == 0);
    range[99] = OWN;
    OK(hsa_memory_copy(vram, range, 100));
    OK(hsa_memory_copy(range, vram + 99, 1));
    CHECK(range[0] == OWN);
    OK(hsa_amd_vmem_address_free(range, 100));
    CHECK(!is_readable(range));
    shut_down_without_leaks(0);
}

CASE(flags_of_sharing_are_honoured_or_refused, "gfx1100 small-bar") {
    start();
    char *range;
    int fd;
    hsa_amd_vmem_alloc_handle_t handle;
    hsa_amd_pointer_info_t info = {.size = sizeof info};
    EXPECT(hsa_amd_vmem_address_reserve((void **)&range, PAGE, 0, 2), INVALID);
    EXPECT(hsa_amd_vmem_handle_create(gpus->pool, PAGE, MEMORY_TYPE_NONE, 16, &handle), INVALID);
    EXPECT(hsa_amd_vmem_handle_create(gpus->pool, PAGE, MEMORY_TYPE_NONE, 1ul << 32, &handle), INVALID);
    EXPECT(hsa_amd_memory_pool_allocate(cpu.pool, PAGE, HSA_AMD_MEMORY_POOL_CONTIGUOUS_FLAG, (void **)&range), INVALID);
    OK(hsa_amd_vmem_address_reserve((void **)&range, 3 * PAGE, 0, HSA_AMD_VMEM_ADDRESS_NO_REGISTER));
    OK(hsa_amd_vmem_handle_create(gpus->pool, PAGE, MEMORY_TYPE_NONE, HSA_AMD_MEMORY_POOL_UNCACHED_FLAG, &handle));
    EXPECT(hsa_amd_vmem_export_shareable_handle(&fd, handle, 1), INVALID);
    EXPECT(hsa_amd_vmem_map(range, PAGE, 0, handle, 1), INVALID);
    EXPECT(hsa_amd_vmem_map(range, PAGE, PAGE, handle, 0), INVALID);

    char *middle = range + PAGE;
    OK(hsa_amd_vmem_map(middle, PAGE, PAGE, handle, 0));
    OK(hsa_amd_pointer_info(middle, &info, NULL, NULL, NULL));
    CHECK(info.global_flags & HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_FINE_GRAINED);
    CHECK(is_readable(range) && !is_readable(middle));
    EXPECT(hsa_memory_copy(allocate(gpus, 2), middle - 1, 2), INVALID);
    OK(hsa_amd_vmem_unmap(middle, PAGE));
    CHECK(first_word(middle) == 0);

    size_t bytes;
    hsa_amd_ipc_memory_t offer;
    void *own = allocate(gpus, PAGE);
    OK(hsa_amd_ipc_memory_create(own, PAGE, &offer));
    EXPECT(hsa_amd_ipc_memory_attach(&offer, PAGE, 1, &cpu.handle, (void **)&range), INVALID);
    EXPECT(hsa_amd_interop_unmap_buffer(attached(own, PAGE)), INVALID);
    OK(hsa_amd_vmem_export_shareable_handle(&fd, handle, 0));
    EXPECT(hsa_amd_interop_map_buffer(1, &cpu.handle, fd, 0, &bytes, (void **)&range, NULL, NULL), HSA_STATUS_ERROR_INVALID_AGENT);
    OK(hsa_amd_interop_map_buffer(1, &gpus->handle, fd, 0, &bytes, (void **)&range, NULL, NULL));
    OK(hsa_amd_interop_unmap_buffer(range + 8) ?: hsa_amd_pointer_info(range, &info, NULL, NULL, NULL));
    CHECK(info.type == HSA_EXT_POINTER_TYPE_UNKNOWN);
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

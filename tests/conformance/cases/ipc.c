// Sharing with another process. The case attaches to what a forked partner owns.
#include "suite.h"

#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

enum order { SHARE_MEMORY, SHARE_HANDLE, HAS_PATTERN, FREE, SHARE_SIGNAL, ANSWER_SIGNAL, QUIT };

// Both an order and its answer. A descriptor may come with it.
struct message {
    enum order order;
    size_t gpu, size;
    unsigned seed;
    hsa_status_t status;
    hsa_amd_ipc_memory_t handle;
    int fd;
};

static int line;
static bool is_partner;

static void pass(struct message *message, bool sending) {
    char control[CMSG_SPACE(sizeof(int))] = {0};
    struct iovec body = {message, sizeof *message};
    struct msghdr header = {NULL, 0, &body, 1, control, sizeof control};
    struct cmsghdr *rights = CMSG_FIRSTHDR(&header);
    if (sending) {
        *rights = (struct cmsghdr){CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
        memcpy(CMSG_DATA(rights), &message->fd, sizeof(int));
    }
    ssize_t passed = sending ? sendmsg(line, &header, MSG_NOSIGNAL) : recvmsg(line, &header, 0);
    if (passed == 0 && is_partner)
        _exit(0);
    REQUIRE(passed == sizeof *message);
    if (!sending)
        memcpy(&message->fd, CMSG_DATA(rights), sizeof(int));
}

static void write_pattern(void *memory, size_t size, unsigned seed) {
    void *bytes = allocate_shared(size);
    fill_pattern(bytes, size, seed);
    MUST(hsa_memory_copy(memory, bytes, size));
}

// By a copy engine, which goes by the address alone.
static bool holds_pattern(const void *memory, hsa_agent_t agent, size_t size, unsigned seed) {
    void *bytes = allocate_shared(size);
    return copies(bytes, cpu, memory, agent, size) && has_pattern(bytes, size, seed);
}

static void *map_handle(hsa_amd_vmem_alloc_handle_t handle, hsa_agent_t agent, size_t size) {
    void *address;
    hsa_amd_memory_access_desc_t access = {HSA_ACCESS_PERMISSION_RW, agent};
    MUST(hsa_amd_vmem_address_reserve(&address, size, 0, 0));
    MUST(hsa_amd_vmem_map(address, size, 0, handle, 0));
    MUST(hsa_amd_vmem_set_access(address, size, &access, 1));
    return address;
}

static void serve(struct message *it) {
    static void *memory;
    static hsa_signal_t signal;
    struct agent *owner = &gpus[it->gpu];
    hsa_amd_vmem_alloc_handle_t handle;
    switch (it->order) {
    case SHARE_MEMORY:
        // A small allocation must not be the first of its block.
        allocate(owner->coarse, 4096);
        write_pattern(memory = allocate(owner->coarse, it->size), it->size, it->seed);
        it->status = hsa_amd_ipc_memory_create(memory, it->size, &it->handle);
        break;
    case SHARE_HANDLE:
        it->status = hsa_amd_vmem_handle_create(owner->coarse, it->size, MEMORY_TYPE_PINNED, 0, &handle);
        if (!it->status) {
            memory = map_handle(handle, owner->handle, it->size);
            it->status = hsa_amd_vmem_export_shareable_handle(&it->fd, handle, 0);
        }
        break;
    case HAS_PATTERN:
        it->status = !holds_pattern(memory, owner->handle, it->size, it->seed);
        break;
    case FREE:
        it->status = hsa_amd_memory_pool_free(memory);
        break;
    case SHARE_SIGNAL:
        it->status = hsa_amd_signal_create(it->seed, 0, NULL, HSA_AMD_SIGNAL_IPC, &signal)
                         ?: hsa_amd_ipc_signal_create(signal, &it->handle);
        break;
    case ANSWER_SIGNAL:
        it->status = !reaches(signal, 0);
        hsa_signal_store_screlease(signal, it->seed);
        break;
    case QUIT:
        _exit(hsa_shut_down());
    }
}

// Otherwise ROCr uses calls that only AMD's own kernel has (I1).
static void start_for_sharing(void) {
    setenv("HSA_ENABLE_IPC_MODE_LEGACY", "0", 1);
    start_runtime();
}

static void start_with_partner(void) {
    int ends[2];
    REQUIRE(!socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends));
    is_partner = !fork();
    line = ends[is_partner];
    close(ends[!is_partner]);
    if (is_partner)
        prctl(PR_SET_PDEATHSIG, SIGKILL);
    start_for_sharing();
    for (struct message message; is_partner; pass(&message, true)) {
        pass(&message, false);
        serve(&message);
    }
}

static struct message ask(struct message message) {
    pass(&message, true);
    pass(&message, false);
    return message;
}

static bool partner_quits(void) {
    int status;
    pass(&(struct message){QUIT}, true);
    return wait(&status) > 0 && status == 0;
}

static bool has_feature(int attribute) {
    bool has;
    MUST(hsa_system_get_info(attribute, &has));
    return has;
}

#define HAS_DMABUF has_feature(HSA_AMD_SYSTEM_INFO_DMABUF_SUPPORTED)

static void attaches(struct agent *owner, size_t size, uint32_t agent_count) {
    struct message shared = ask((struct message){SHARE_MEMORY, owner - gpus, size, 1});
    if (!HAS_DMABUF) {
        REFUSED(shared.status);
        return;
    }
    uint32_t *memory = NULL;
    OK(shared.status);
    if (!OK(hsa_amd_ipc_memory_attach(&shared.handle, size, agent_count, &owner->handle, (void **)&memory)))
        return;
    CHECK(holds_pattern(memory, owner->handle, size, 1));
    hsa_amd_pointer_info_t info = {.size = sizeof info};
    OK(hsa_amd_pointer_info(memory + 1, &info, NULL, NULL, NULL));
    EQUAL(info.type, HSA_EXT_POINTER_TYPE_IPC);
    SHOW(info.global_flags);
    CHECK(info.agentBaseAddress == memory && info.sizeInBytes == size);
    CHECK(info.agentOwner.handle == owner->handle.handle);
    OK(hsa_amd_agents_allow_access(1, &owner->handle, NULL, memory));
    REFUSED(hsa_amd_memory_pool_free(memory));
    CHECK(adds(new_queue(owner->handle), owner, memory, memory + 64));
    write_pattern(memory, size, 2);
    OK(ask((struct message){HAS_PATTERN, owner - gpus, size, 2}).status);
    OK(hsa_amd_ipc_memory_detach(memory));
    OK(hsa_amd_pointer_info(memory, &info, NULL, NULL, NULL));
    EQUAL(info.type, HSA_EXT_POINTER_TYPE_UNKNOWN);
    FAILS(INVALID_ARGUMENT, hsa_amd_ipc_memory_detach(memory));
    OK(ask((struct message){FREE}).status);
}

CASE_WITH(UNSTARTED, memory) {
    start_with_partner();
    EACH_GPU(owner) {
        scope("%s, a piece of a block", owner->label);
        attaches(owner, 5000, 1);
        scope("%s, a whole buffer", owner->label);
        attaches(owner, (2 << 20) + 4096, 0);
    }
    CHECK(partner_quits());
    MUST(hsa_shut_down());
}

CASE_WITH(UNSTARTED, attachments_outlive_the_owner) {
    start_with_partner();
    struct message shared = ask((struct message){SHARE_MEMORY, 0, 8192, 3});
    void *first, *second;
    if (OBSERVE(shared.status)) {
        MUST(hsa_amd_ipc_memory_attach(&shared.handle, 8192, 0, NULL, &first));
        MUST(hsa_amd_ipc_memory_attach(&shared.handle, 8192, 0, NULL, &second));
        OK(ask((struct message){FREE}).status);
        CHECK(partner_quits());
        OK(hsa_amd_ipc_memory_detach(first));
        EACH_GPU(each) CHECK(holds_pattern(second, each->handle, 8192, 3));
        OK(hsa_amd_ipc_memory_detach(second));
    } else {
        CHECK(partner_quits());
    }
    MUST(hsa_shut_down());
}

CASE_WITH(UNSTARTED, arguments) {
    start_for_sharing();
    hsa_amd_ipc_memory_t handle;
    char *memory = allocate(gpus->coarse, 5000);
    void *attached;
    FAILS(INVALID_ARGUMENT, hsa_amd_ipc_memory_create(NULL, 5000, &handle));
    FAILS(INVALID_ARGUMENT, hsa_amd_ipc_memory_create(memory, 5000, NULL));
    FAILS(INVALID_ARGUMENT, hsa_amd_ipc_memory_create(memory, 4096, &handle));
    FAILS(INVALID_ARGUMENT, hsa_amd_ipc_memory_create(memory + 4096, 904, &handle));
    FAILS(INVALID_ARGUMENT, hsa_amd_ipc_memory_create(zeroed_memory, 4096, &handle));
    REFUSED(hsa_amd_ipc_memory_create(allocate(cpus->fine, 4096), 4096, &handle));
    FAILS(INVALID_ARGUMENT, hsa_amd_ipc_memory_detach(NULL));
    FAILS(INVALID_ARGUMENT, hsa_amd_ipc_memory_detach(memory));
    FAILS(INVALID_ARGUMENT, hsa_amd_ipc_signal_create(new_signal(0), &handle));
    // Older versions of HIP round the length up.
    size_t size = OBSERVE(hsa_amd_ipc_memory_create(memory, 8192, &handle)) ? 8192 : 5000;
    // An old driver shares nothing.
    if (OBSERVE(hsa_amd_ipc_memory_create(memory, size, &handle))) {
        FAILS(INVALID_ARGUMENT, hsa_amd_ipc_memory_attach(&handle, size, 0, NULL, NULL));
        FAILS(INVALID_ARGUMENT, hsa_amd_ipc_memory_attach(&handle, size, 1, NULL, &attached));
        FAILS(INVALID_AGENT, hsa_amd_ipc_memory_attach(&handle, size, 1, &NONE(hsa_agent_t), &attached));
        // UCX attaches to its own process's memory.
        write_pattern(memory, 5000, 4);
        OK(hsa_amd_ipc_memory_attach(&handle, size, 0, NULL, &attached));
        CHECK(holds_pattern(attached, gpu, 5000, 4));
        OK(hsa_amd_ipc_memory_detach(attached));
    }
    MUST(hsa_shut_down());
}

static bool note_value(hsa_signal_value_t value, void *counter) {
    *(atomic_int *)counter = value;
    return false;
}

CASE_WITH(UNSTARTED, signals) {
    start_with_partner();
    struct message shared = ask((struct message){SHARE_SIGNAL, .seed = 2});
    hsa_signal_t signal, again;
    if (OBSERVE(shared.status) && OK(hsa_amd_ipc_signal_attach(&shared.handle, &signal))) {
        EQUAL(hsa_signal_load_scacquire(signal), 2);
        static atomic_int seen;
        bool is_watched =
            OK(hsa_amd_signal_async_handler(signal, HSA_SIGNAL_CONDITION_EQ, 9, note_value, &seen));

        // A dispatch and a copy count it down, and the partner answers that with 9.
        uint32_t *words = allocate_shared(4096);
        hsa_kernel_dispatch_packet_t packet =
            dispatch_packet(load(gpus, "basic"), gpu, "add", words, words + 64, 5);
        packet.completion_signal = signal;
        submit(new_queue(gpu), &packet);
        CHECK(reaches(signal, 1) && *words == 5);
        OK(hsa_amd_memory_async_copy(allocate(gpus->coarse, 4096), gpu, words, cpu, 4096, 0, NULL, signal));
        OK(ask((struct message){ANSWER_SIGNAL, .seed = 9}).status);
        CHECK(reaches(signal, 9));
        CHECK(!is_watched || counts_to(&seen, 9));

        bool is_twice = OK(hsa_amd_ipc_signal_attach(&shared.handle, &again));
        CHECK(partner_quits());
        hsa_signal_store_screlease(signal, 11);
        OK(hsa_signal_destroy(signal));
        CHECK(!is_twice || (hsa_signal_load_scacquire(again) == 11 && !hsa_signal_destroy(again)));
    } else {
        CHECK(partner_quits());
    }
    MUST(hsa_shut_down());
}

CASE_WITH(UNSTARTED, shareable_handles) {
    const size_t size = 2 << 20;
    start_with_partner();
    EACH_GPU(owner) {
        scope("%s", owner->label);
        struct message shared = ask((struct message){SHARE_HANDLE, owner - gpus, size});
        hsa_amd_vmem_alloc_handle_t handle;
        if (!OBSERVE(shared.status) || !OK(hsa_amd_vmem_import_shareable_handle(shared.fd, &handle)))
            continue;
        CHECK(close(shared.fd) == 0);
        pool_t pool;
        hsa_amd_memory_type_t type;
        OK(hsa_amd_vmem_get_alloc_properties_from_handle(handle, &pool, &type));
        CHECK(pool_access(owner->handle, pool) == HSA_AMD_MEMORY_POOL_ACCESS_ALLOWED_BY_DEFAULT);
        SHOW(type);
        void *memory = map_handle(handle, owner->handle, size), *bytes = allocate_shared(size);
        fill_pattern(bytes, size, 5);
        CHECK(copies(memory, owner->handle, bytes, cpu, size));
        OK(ask((struct message){HAS_PATTERN, owner - gpus, size, 5}).status);
        OK(hsa_amd_vmem_unmap(memory, size));
        OK(hsa_amd_vmem_handle_release(handle));
    }
    CHECK(partner_quits());
    MUST(hsa_shut_down());
}

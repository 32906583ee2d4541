// Work that waits for a shared signal, when the only other process that held it has died.
#include "suite.h"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

static struct queue queue;
static atomic_int heard;

// Starts the runtime. The signal is at 1.
static hsa_signal_t attach_and_kill_the_owner(void) {
    struct {
        hsa_amd_ipc_signal_t handle;
        atomic_bool is_ready;
    } *offer = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    hsa_signal_t signal;
    pid_t owner = fork();
    start();
    if (!owner) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        OK(hsa_amd_signal_create(1, 0, NULL, HSA_AMD_SIGNAL_IPC, &signal));
        OK(hsa_amd_ipc_signal_create(signal, &offer->handle));
        offer->is_ready = true;
        pause();
    }
    EVENTUALLY(offer->is_ready);
    OK(hsa_amd_ipc_signal_attach(&offer->handle, &signal));
    CHECK(!kill(owner, SIGKILL) && waitpid(owner, NULL, 0) == owner);
    return signal;
}

static bool note_value(hsa_signal_value_t value, void *unused) {
    heard = heard * 10 + value;
    return value == 1;
}

CASE(a_handler_hears_once_that_the_peers_have_died, "gfx906") {
    hsa_signal_t signal = attach_and_kill_the_owner();
    OK(hsa_amd_signal_async_handler(signal, HSA_SIGNAL_CONDITION_EQ, 2, note_value, NULL));
    EVENTUALLY(heard);
    CHECK(heard == 1 && said("has died"));
    hsa_signal_store_screlease(signal, 2);
    EVENTUALLY(heard != 1);
    CHECK(heard == 12);
}

// Gives the first of the packet's words that follow its header.
static uint64_t *reserve_packet(void) {
    OK(open_queue(gpus, &queue));
    hsa_signal_store_relaxed(queue.done, 1);
    CHECK(hsa_queue_add_write_index_relaxed(queue.handle, 1) == 0);
    ((hsa_barrier_and_packet_t *)queue.handle->base_address)->completion_signal = queue.done;
    return (uint64_t *)queue.handle->base_address + 1;
}

static void submit(uint32_t header) {
    __atomic_store_n((uint32_t *)queue.handle->base_address, header, __ATOMIC_RELEASE);
    hsa_signal_store_screlease(queue.handle->doorbell_signal, 0);
}

static void expect_a_failed_queue(void) {
    EXPECT(finish(&queue), HSA_STATUS_ERROR);
    CHECK(said("cannot pass a barrier: every other process"));
    close_queue(&queue);
}

CASE(a_barrier_fails_when_the_peers_have_died, "gfx906|gfx1100") {
    hsa_signal_t signal = attach_and_kill_the_owner();
    reserve_packet()[3] = signal.handle;
    submit(HSA_PACKET_TYPE_BARRIER_AND);
    expect_a_failed_queue();

    // Another of its signals can still lift this one.
    hsa_signal_t own = new_signal(1);
    memcpy(reserve_packet(), (hsa_signal_t[]){signal, own}, 2 * sizeof own);
    submit(HSA_PACKET_TYPE_BARRIER_OR);
    CHECK(hsa_signal_wait_scacquire(queue.done, HSA_SIGNAL_CONDITION_NE, 1, 2500000000, 0) == 1);
    hsa_signal_store_screlease(own, 0);
    OK(finish(&queue));
}

CASE(a_barrier_on_a_value_fails_when_the_peers_have_died, "gfx90a") {
    hsa_signal_t signal = attach_and_kill_the_owner();
    memcpy(reserve_packet(), (uint64_t[]){signal.handle, 3, 0xff, HSA_SIGNAL_CONDITION_GTE}, 32);
    submit(HSA_PACKET_TYPE_VENDOR_SPECIFIC | HSA_AMD_PACKET_TYPE_BARRIER_VALUE << 16);
    expect_a_failed_queue();
}

CASE(a_copy_is_reported_when_the_peers_have_died, "gfx906", "cannot be finished: every other process") {
    static char from[64], to[64];
    hsa_signal_t signal = attach_and_kill_the_owner(), done = new_signal(1);
    OK(hsa_amd_memory_async_copy(to, cpu.handle, from, cpu.handle, 64, 1, &signal, done));
    await(done);
}

CASE(a_gpus_copy_is_reported_when_the_peers_have_died, "gfx906|gfx1100", "cannot be finished: every other process") {
    hsa_signal_t signal = attach_and_kill_the_owner(), done = new_signal(1);
    OK(hsa_amd_memory_async_copy(allocate(gpus, 64), gpus->handle, allocate(&cpu, 64), cpu.handle, 64, 1, &signal, done));
    await(done);
}

CASE(a_refused_copy_is_not_reported_when_the_peers_have_died, "gfx906") {
    hsa_signal_t signal = attach_and_kill_the_owner(), done = new_signal(1);
    void *to = allocate(gpus, 64), *from = allocate(&cpu, 64);
    // This starts the thread that watches, so that only the copy's own queue is refused.
    OK(open_queue(gpus, &queue));
    inject((struct faults){.error = ENOMEM, .request = KFD_CREATE_QUEUE});
    EXPECT(hsa_amd_memory_async_copy(to, gpus->handle, from, cpu.handle, 64, 1, &signal, done), HSA_STATUS_ERROR_OUT_OF_RESOURCES);
    inject(NO_FAULTS);
    // A report would abort the process during this wait.
    CHECK(hsa_signal_wait_scacquire(done, HSA_SIGNAL_CONDITION_NE, 1, 3500000000, 0) == 1);
}

CASE(a_copy_is_reported_though_another_ends_on_its_signal, "gfx1100", "cannot be finished: every other process") {
    hsa_signal_t signal = attach_and_kill_the_owner(), done = new_signal(2);
    OK(hsa_amd_memory_async_copy(allocate(gpus, 64), gpus->handle, allocate(&cpu, 64), cpu.handle, 64, 1, &signal, done));
    hsa_signal_subtract_screlease(done, 1);
    await(done);
}

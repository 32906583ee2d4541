// Faults, traps and resets with work pending.
#include "suite.h"

static struct queue queue;
static _Atomic int event_type = -1;

static hsa_status_t note_event(const hsa_amd_event_t *event, void *unused) {
    if (event->event_type == (int)SHUTDOWN_EVENT)
        return HSA_STATUS_SUCCESS;
    CHECK(event->memory_fault.agent.handle == gpus->handle.handle);
    event_type = event->event_type;
    return HSA_STATUS_SUCCESS;
}

// Runs a kernel that writes to address 0, with another behind it.
static void launch_a_stray_write(void) {
    OK(open_queue(gpus, &queue));
    launch(&queue, "poke", NULL, 0);
    dispatch(&queue, "poke", queue.arguments);
}

// More dispatches than the runtime makes for itself, so that the reset meets one of these.
#define RESET "reset-at=10"

static void launch_until_the_reset(void) {
    OK(open_queue(gpus, &queue));
    launch(&queue, "poke", &queue.arguments[500], 0);
    hsa_signal_add_relaxed(queue.done, 20);
    for (int i = 0; i < 20; i++)
        dispatch(&queue, "poke", queue.arguments);
}

static void expect_only_the_first_gpu_lost(void (*lose)(void), int type) {
    start_with_kernels();
    OK(hsa_amd_register_system_event_handler(note_event, NULL));
    lose();
    EVENTUALLY(event_type == type);
    CHECK(try_copying(gpus, 1) && try_dispatching(gpus, 1) && try_loading(gpus, 1));
    OK(try_copying(&gpus[1], 1));
    OK(try_dispatching(&gpus[1], 1));
    close_queue(&queue);
    OK(hsa_shut_down());
    expect_at_most(connection_usage());
}

CASE(a_fault_reaches_the_system_handler, "gfx1100,gfx906|gfx906,gfx1030 kfd=1.11") {
    expect_only_the_first_gpu_lost(launch_a_stray_write, HSA_AMD_GPU_MEMORY_FAULT_EVENT);
}

CASE(a_reset_reaches_the_system_handler, "gfx1100,gfx906 " RESET) {
    expect_only_the_first_gpu_lost(launch_until_the_reset, HSA_AMD_GPU_HW_EXCEPTION_EVENT);
}

CASE(a_trap_stops_only_its_queue, OLD_AND_NEW) {
    start_with_kernels();
    OK(open_queue(gpus, &queue));
    launch(&queue, "trap", NULL, 0);
    EXPECT(finish(&queue), HSA_STATUS_ERROR_EXCEPTION);
    expect_everything_works();
    close_queue(&queue);
    OK(hsa_shut_down());
    expect_at_most(connection_usage());
}

CASE(a_fault_without_a_handler_aborts, OLD_AND_NEW, "memory fault") {
    start_with_kernels();
    launch_a_stray_write();
    finish(&queue);
}

CASE(a_reset_without_a_handler_aborts, "gfx1100 " RESET, "was reset") {
    start_with_kernels();
    launch_until_the_reset();
    finish(&queue);
}

CASE(a_trap_without_a_callback_aborts, OLD_AND_NEW, "trap") {
    start_with_kernels();
    queue = (struct queue){gpus, .done = new_signal(1), .arguments = allocate(&cpu, 4096)};
    OK(hsa_queue_create(gpus->handle, 64, HSA_QUEUE_TYPE_MULTI, NULL, NULL, 0, 0, &queue.handle));
    launch(&queue, "trap", NULL, 0);
    finish(&queue);
}

CASE(a_queue_that_cannot_be_stopped_keeps_its_memory, "gfx906") {
    start_with_kernels();
    OK(open_queue(gpus, &queue));
    long buffers = usage().buffers;
    inject((struct faults){.error = EBUSY, .request = KFD_DESTROY_QUEUE});
    EXPECT(hsa_queue_destroy(queue.handle), HSA_STATUS_ERROR_RESOURCE_FREE);
    CHECK(usage().buffers == buffers);
    inject(NO_FAULTS);
    close_queue(&queue);
    // Only now does the next queue get its buffers.
    OK(open_queue(gpus, &queue));
    CHECK(usage().buffers == buffers);
}

// The software GPU ends the case if the running kernel loses its code, its data or its signal.
CASE(a_shutdown_that_cannot_stop_a_queue_keeps_all_memory, "gfx906") {
    start_with_kernels();
    OK(open_queue(gpus, &queue));
    uint32_t *gate = memset(allocate(&cpu, 8), 0, 8);
    launch(&queue, "gated", gate + 1, (uint64_t)gate);
    inject((struct faults){.error = ETIME, .request = KFD_DESTROY_QUEUE});
    OK(hsa_shut_down());
    CHECK(said("cannot be stopped"));
    // Nor does the next shutdown free any of it, or the next start reuse it.
    inject(NO_FAULTS);
    for (int round = 0; round < 2; round++) {
        start();
        EXPECT(hsa_signal_destroy(queue.done), HSA_STATUS_ERROR_INVALID_SIGNAL);
        for (int i = 0; i < 100; i++)
            CHECK(new_signal(7).handle != queue.done.handle);
        OK(hsa_shut_down());
    }
    __atomic_store_n(gate, 1, __ATOMIC_RELEASE);
    // With no runtime, a wait would end at once.
    EVENTUALLY(hsa_signal_load_scacquire(queue.done) == 0);
    CHECK(gate[1] == 1);
}

// The only queues here are the runtime's own: a copy engine's, and one for its kernels.
CASE(a_shutdown_that_cannot_stop_a_copy_keeps_its_signals, "gfx1100") {
    start();
    uint32_t *host = allocate(&cpu, 8);
    char *vram = allocate(gpus, 8);
    hsa_signal_t gate = new_signal(1), copied = new_signal(2);
    OK(hsa_amd_memory_async_copy(vram, gpus->handle, host, cpu.handle, 4, 1, &gate, copied));
    OK(hsa_amd_memory_async_copy(vram + 4, gpus->handle, vram, gpus->handle, 4, 1, &gate, copied));
    inject((struct faults){.error = ETIME, .request = KFD_DESTROY_QUEUE});
    OK(hsa_shut_down());
    CHECK(said("cannot be stopped"));
    inject(NO_FAULTS);
    start();
    hsa_signal_t others[] = {new_signal(5), new_signal(5), new_signal(5)};
    hsa_signal_store_screlease(gate, 0);
    EVENTUALLY(hsa_signal_load_scacquire(copied) == 0);
    CHECK_EACH(COUNT(others), hsa_signal_load_scacquire(others[i]), 5);
}

// With no handler of its own, the first library's event thread would abort.
CASE(a_fault_after_such_a_shutdown_reaches_the_new_handler, "gfx906") {
    start();
    OK(open_queue(gpus, &queue));
    inject((struct faults){.error = ETIME, .request = KFD_DESTROY_QUEUE});
    OK(hsa_shut_down());
    inject(NO_FAULTS);
    start_with_kernels();
    OK(hsa_amd_register_system_event_handler(note_event, NULL));
    launch_a_stray_write();
    EVENTUALLY(event_type == HSA_AMD_GPU_MEMORY_FAULT_EVENT);
}

// The driver takes a queue apart even when it times out, and may give its id to the next (Q11).
CASE(a_queue_that_timed_out_never_uses_its_id_again, "gfx1100") {
    start_with_kernels();
    OK(open_queue(gpus, &queue));
    inject((struct faults){.error = ETIMEDOUT, .request = KFD_DESTROY_QUEUE});
    EXPECT(hsa_queue_destroy(queue.handle), HSA_STATUS_ERROR_RESOURCE_FREE);
    CHECK(inject((struct faults){.error = EINVAL, .request = KFD_DESTROY_QUEUE}) == 1);
    EXPECT(hsa_queue_destroy(queue.handle), HSA_STATUS_ERROR_RESOURCE_FREE);
    CHECK(inject(NO_FAULTS) == 0);
    // Nor its doorbell: the signal starts with its kind, and zero is none.
    CHECK(*(int64_t *)queue.handle->doorbell_signal.handle == 0);
}

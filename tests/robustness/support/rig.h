// The machine, and everyday work on it.
#pragma once

struct agent {
    hsa_agent_t handle;
    // VRAM for a GPU, and memory for kernel arguments for a CPU.
    hsa_amd_memory_pool_t pool;
    // The kernels of runtime/tests/kernels/api.c, once `load_kernels` has run.
    hsa_executable_t kernels;
};
extern struct agent cpu, gpus[4];
extern int gpu_count;

// Calls hsa_init, then `find_agents`.
void start(void);
// Fills in the variables above.
void find_agents(void);
void load_kernels(void);
// Both.
void start_with_kernels(void);

// Has later starts trace, as under `hsa trace`, which intercepts every queue. Nobody reads the trace.
void trace_from_now_on(void);

extern const char *checkout;
struct file {
    char *bytes;
    size_t size;
};
// The path starts at the checkout.
struct file read_file(const char *path);
// The executable is the caller's to destroy, whatever the status.
hsa_status_t load(struct agent *gpu, struct file code, hsa_executable_t *executable);

void *allocate(struct agent *owner, size_t bytes);
hsa_signal_t new_signal(hsa_signal_value_t value);
// Waits until the signal is zero or less, and returns its value.
hsa_signal_value_t await(hsa_signal_t signal);

// A queue whose error callback stores the negated status in `done`.
struct queue {
    struct agent *gpu;
    hsa_queue_t *handle;
    hsa_signal_t done;
    uint64_t *arguments;
};
// It is the caller's to close, whatever the status.
hsa_status_t open_queue(struct agent *gpu, struct queue *queue);
void close_queue(struct queue *queue);
// Starts one work-item, which decrements `done`. Any thread may call this.
void dispatch(struct queue *queue, const char *kernel, uint64_t *arguments);
// The same with the queue's own arguments, for one thread at a time.
void launch(struct queue *queue, const char *kernel, void *first, uint64_t second);
// Waits for what was launched, and returns the queue's error if it has one.
hsa_status_t finish(struct queue *queue);

// Each does a piece of work and gives back all that it took. It may return an error, but it ends
// the case if it finds a wrong result. Only `try_dispatching` needs `load_kernels`.
typedef hsa_status_t operation(struct agent *gpu, uint32_t seed);
operation try_allocating, try_loading, try_copying, try_locking, try_handlers, try_dispatching;
operation try_imaging;
// These need a driver that exports dmabufs. The process is its own partner in them.
operation try_attaching, try_sharing_signals, try_virtual_memory;
// The addresses that `try_sharing_signals` leaves reserved, as slabs of signals stay.
#define SHARED_SIGNAL_BYTES (2 * 5 * 4096)

// Each operation succeeds on each GPU.
void expect_everything_works(void);
// What may stay after the last hsa_shut_down of a process that had few signals (P2, E1).
struct usage connection_usage(void);

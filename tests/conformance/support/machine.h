// The machine's agents and pools, found once, and everyday objects.
#pragma once

typedef hsa_amd_memory_pool_t pool_t;

struct pool {
    pool_t handle;
    // Such as "gpu0 coarse", which does not depend on the order of the pools.
    char label[48];
    bool can_allocate;
};

struct agent {
    hsa_agent_t handle;
    char label[16], target[64];
    struct pool pools[16];
    size_t pool_count;
    pool_t coarse, fine, kernarg;
};

// `gpu` and `cpu` are the first of their kinds.
extern struct agent cpus[16], gpus[16];
extern size_t cpu_count, gpu_count;
extern hsa_agent_t cpu, gpu;
// The machine's GPUs, separated by commas, whatever the environment hides or renames.
extern const char *installed_targets;

#define EACH_GPU(each) for (struct agent *each = gpus; each < gpus + gpu_count; each++)
// The first CPU, then the GPUs.
#define EACH_AGENT(each) for (struct agent *each = cpus; each; each = next_agent(each))
#define EACH_POOL(each, owner)                                                                     \
    for (struct pool *each = (owner)->pools; each < (owner)->pools + (owner)->pool_count; each++)

// Handles that no runtime gave out. The second kind points at zeroed memory.
#define NONE(type) ((type){0})
#define BOGUS(type) ((type){(uint64_t)zeroed_memory})
extern char zeroed_memory[4096];

// An iteration's callback that takes a `struct handles`, and one that stops the iteration.
struct handles {
    uint64_t all[512];
    size_t count;
};
#define COLLECT(type) ((hsa_status_t(*)(type, void *))collect_handle)
#define STOP(type) ((hsa_status_t(*)(type, void *))stop_iteration)
hsa_status_t collect_handle(hsa_agent_t any_handle, void *handles);
hsa_status_t stop_iteration(hsa_agent_t any_handle, void *unused);

// Calls hsa_init, and fills in the variables above.
void start_runtime(void);
struct agent *next_agent(struct agent *agent);
const char *agent_label(hsa_agent_t agent);
uint32_t agent_number(hsa_agent_t agent, int attribute);
// Names a pool or a region by its owner, segment and flags.
void label_memory(char label[48], const char *owner, uint32_t segment, uint32_t flags);
hsa_amd_memory_pool_access_t pool_access(hsa_agent_t agent, pool_t pool);

void *allocate(pool_t pool, size_t size);
// The same, and every GPU may use it.
void *allocate_for_gpus(pool_t pool, size_t size);
// Zeroed fine-grained memory for the CPU and every GPU.
void *allocate_shared(size_t size);
void fill_pattern(void *memory, size_t size, unsigned seed);
bool has_pattern(const void *memory, size_t size, unsigned seed);

hsa_signal_t new_signal(hsa_signal_value_t value);
uint64_t timestamp(void);
uint64_t milliseconds(uint64_t count);
// These wait far longer than any step should take, and then return false.
bool reaches(hsa_signal_t signal, hsa_signal_value_t value);
bool counts_to(atomic_int *counter, int value);
// Waits long enough for work that is wrongly under way to finish.
bool stays_at(hsa_signal_t signal, hsa_signal_value_t value);
// Stores to the signal from another thread, once the caller has had time to fall asleep.
void store_later(hsa_signal_t signal, hsa_signal_value_t value);
void join_storing_thread(void);

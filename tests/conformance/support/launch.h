// Loads the suite's kernels and writes packets.
#pragma once

// Holds NAME-TARGET.hsaco for each source in kernels/.
extern const char *kernel_folder;

struct file {
    char path[4096];
    void *bytes;
    size_t size;
};

struct file read_code_object(const char *name, const char *target);
hsa_code_object_reader_t new_reader(const char *name, const char *target);
hsa_executable_t new_executable(void);
// A frozen executable with kernels/NAME.c loaded for one GPU.
hsa_executable_t load(const struct agent *agent, const char *name);
hsa_executable_symbol_t find_symbol(hsa_executable_t executable, hsa_agent_t agent,
                                    const char *name);
uint64_t symbol_number(hsa_executable_symbol_t symbol, hsa_executable_symbol_info_t attribute);
hsa_ven_amd_loader_1_03_pfn_t loader_table(void);

// A queue of 64 packets.
hsa_queue_t *new_queue(hsa_agent_t agent);

// A packet with the barrier bit and system-scope fences.
uint16_t packet_header(hsa_packet_type_t type);
// One work-group of 64, with a new completion signal at 1. Every kernel takes these arguments.
hsa_kernel_dispatch_packet_t dispatch_packet(hsa_executable_t executable, hsa_agent_t agent,
                                             const char *kernel, void *out, const void *in,
                                             uint32_t value);
void submit(hsa_queue_t *queue, const void *packet);
// Submits the packet, and says whether it completed.
bool run(hsa_queue_t *queue, hsa_kernel_dispatch_packet_t packet);

// Whether the GPU reads `in` and writes `out`, 64 words each, and computes the right sums.
bool adds(hsa_queue_t *queue, const struct agent *agent, uint32_t *out, uint32_t *in);
// The same in memory of its own.
bool works(hsa_queue_t *queue, const struct agent *agent);
// Whether a kernel that spills to scratch, and is given `bytes` a work-item, gets right results.
bool uses_scratch(hsa_queue_t *queue, const struct agent *agent, const char *name, uint32_t bytes);

// Whether hsa_amd_memory_async_copy accepts the copy and completes it.
bool copies(void *to, hsa_agent_t to_agent, const void *from, hsa_agent_t from_agent, size_t size);

// The words of the queue's compute-unit mask in hexadecimal, without trailing zeroes.
const char *cu_mask_of(const hsa_queue_t *queue);

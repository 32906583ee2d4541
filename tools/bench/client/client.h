// What the cases share. The runtime is opened by its path, so one binary serves every runtime, and
// the floors that use none.
#pragma once

#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "meter.h"

#define FUNCTIONS(X)                                                                               \
    X(init) X(iterate_agents) X(agent_get_info) X(amd_agent_iterate_memory_pools)                  \
    X(amd_memory_pool_get_info) X(amd_memory_pool_allocate) X(amd_memory_pool_free)                \
    X(amd_agents_allow_access) X(amd_pointer_info) X(amd_memory_lock) X(amd_memory_unlock)         \
    X(amd_memory_async_copy) X(signal_create) X(signal_destroy) X(signal_store_screlease)          \
    X(signal_wait_scacquire) X(amd_signal_async_handler) X(queue_create) X(queue_destroy)          \
    X(queue_add_write_index_relaxed) X(code_object_reader_create_from_memory)                      \
    X(code_object_reader_destroy) X(executable_create_alt) X(executable_load_agent_code_object)    \
    X(executable_freeze) X(executable_destroy) X(executable_get_symbol_by_name)                    \
    X(executable_symbol_get_info) X(amd_agent_memory_pool_get_info) X(executable_iterate_symbols)  \
    X(system_get_major_extension_table) X(amd_portable_export_dmabuf) X(amd_portable_close_dmabuf) \
    X(amd_ipc_memory_create)

#define MEMBER(name) typeof(hsa_##name) *name;
extern struct functions { FUNCTIONS(MEMBER) } hsa;

#define CHECK(condition) ((condition) ? (void)0 : fail(__FILE__, __LINE__, #condition))
#define OK(call) CHECK((call) == HSA_STATUS_SUCCESS)
_Noreturn void fail(const char *file, int line, const char *condition);

// Times batches of `count` runs of a statement, which may use `i`. The first batch warms up.
#define REPEAT(count, ...)                                                                         \
    for (int warm = 0; !warm || meter_wants_more(); warm = 1) {                                    \
        meter_start();                                                                             \
        for (long i = 0; i < (count); i++) {                                                       \
            __VA_ARGS__;                                                                           \
        }                                                                                          \
        if (warm)                                                                                  \
            meter_stop(count);                                                                     \
    }

// Defines a case. `number` and `path` are its arguments, which not every case needs.
#define CASE(name)                                                                                 \
    static void name(long number, const char *path);                                               \
    __attribute__((used, section("cases")))                                                        \
    static const struct bench_case case_##name = {#name, name};                                    \
    static void name(long number, const char *path)

struct bench_case {
    const char *name;
    void (*run)(long number, const char *path);
};

// What a signal's handle points to (E4).
struct signal {
    int64_t kind;
    union {
        volatile int64_t value;
        volatile uint64_t *doorbell;
    };
    uint64_t mailbox;
    uint32_t event_id;
};

struct file {
    void *bytes;
    size_t size;
};

// The first GPU and CPU, and their pools.
extern hsa_agent_t gpu, cpu;
extern hsa_amd_memory_pool_t vram, host_memory, kernargs;

void open_runtime(void);
// Opens and starts the runtime, and finds the agents and pools.
void start(void);
struct file read_file(const char *path);
void *allocate(hsa_amd_memory_pool_t pool, size_t bytes);
hsa_signal_t new_signal(hsa_signal_value_t value);
void await_zero(hsa_signal_t signal, hsa_wait_state_t state);
hsa_queue_t *new_queue(void);
hsa_executable_t load(struct file code);
// An attribute of a kernel's symbol, of up to eight bytes.
uint64_t ask_kernel(hsa_executable_t executable, const char *symbol,
                    hsa_executable_symbol_info_t what);
uint64_t find_kernel(hsa_executable_t executable, const char *symbol);
// The kernel work_`number`, of the copies that runner/builds.py makes.
uint64_t find_copy(hsa_executable_t executable, long number);
// Starts that many more threads, which repeat `work` until the process ends.
void keep_busy(long threads, void (*work)(void));
// The next of a fixed sequence of numbers below `limit`.
static inline long random_below(long limit) {
    static uint64_t state = 1;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (state >> 32) * limit >> 32;
}

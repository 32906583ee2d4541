// Host pools on a machine with several NUMA nodes. The host may have only one, so the request is
// watched, and refused as a container refuses it.
#include "suite.h"

#include <dlfcn.h>
#include <linux/mempolicy.h>
#include <stdarg.h>
#include <sys/syscall.h>

static struct request {
    long address, bytes, mode, nodes, buffers;
} latest;
static bool is_watching;

long syscall(long number, ...) {
    static long (*_Atomic next)(long, ...);
    long a[6];
    va_list rest;
    va_start(rest, number);
    for (size_t i = 0; i < COUNT(a); i++)
        a[i] = va_arg(rest, long);
    va_end(rest);
    if (number == SYS_mbind && is_watching) {
        latest = (struct request){a[0], a[1], (int)a[2], *(long *)a[3], usage().buffers};
        return errno = EPERM, -1;
    }
    return (next ? next : (next = dlsym(RTLD_NEXT, "syscall")))(number, a[0], a[1], a[2], a[3], a[4], a[5]);
}

static hsa_status_t keep_pool(hsa_amd_memory_pool_t pool, void *place) {
    *(hsa_amd_memory_pool_t *)place = pool;
    return HSA_STATUS_INFO_BREAK;
}

CASE(host_memory_comes_from_the_pools_node, "gfx906,gfx906 numa=2") {
    start();
    is_watching = true;
    for (int node = 0; node < 2; node++) {
        struct agent near;
        OK(hsa_agent_get_info(gpus[node].handle, (int)HSA_AMD_AGENT_INFO_NEAREST_CPU, &near.handle));
        EXPECT(hsa_amd_agent_iterate_memory_pools(near.handle, keep_pool, &near.pool), HSA_STATUS_INFO_BREAK);
        // The driver takes a buffer's pages at once, so the request comes first.
        long buffers = usage().buffers, address = (long)allocate(&near, 100);
        CHECK(latest.buffers == buffers && latest.nodes == 1 << node);
        CHECK(latest.mode == (MPOL_PREFERRED | MPOL_F_STATIC_NODES));
        CHECK(latest.address <= address && address + 100 <= latest.address + latest.bytes);

        // So do a queue's buffers.
        hsa_queue_t *queue;
        latest = (struct request){0};
        OK(hsa_queue_create(gpus[node].handle, 64, HSA_QUEUE_TYPE_MULTI, NULL, NULL, 0, 0, &queue));
        CHECK(latest.nodes == 1 << node);
    }
    expect_everything_works();
}

// NUMA balancing would move it, and stop every queue for that.
CASE(the_memory_of_signals_has_a_node_too, "gfx906,gfx906 numa=2") {
    is_watching = true;
    start();
    long signal = new_signal(0).handle;
    CHECK(latest.nodes == 1 && latest.address <= signal && signal < latest.address + latest.bytes);
}

CASE(with_one_node_nothing_is_asked, "gfx906") {
    is_watching = true;
    start();
    allocate(&cpu, 100);
    CHECK(!latest.address);
}

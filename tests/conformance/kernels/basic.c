#include "kernel.h"

EXPORTED GLOBAL unsigned counter = 5;
EXPORTED GLOBAL unsigned long zeroed[32];
EXPORTED const GLOBAL unsigned primes[4] = {2, 3, 5, 7};

KERNEL(add) { out[work_item()] = in[work_item()] + value; }

KERNEL(count) {
    if (work_item() == 0)
        *out = counter += primes[value];
}

KERNEL(reverse) {
    static __attribute__((address_space(3), loader_uninitialized)) unsigned tile[64];
    unsigned lane = __builtin_amdgcn_workitem_id_x();
    tile[lane] = work_item();
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
    out[work_item()] = tile[63 - lane];
}

// Sets *out, then waits for the host to set *in.
KERNEL(handshake) {
    __atomic_store_n(out, 1, __ATOMIC_RELEASE);
    while (!__atomic_load_n(in, __ATOMIC_ACQUIRE))
        __builtin_amdgcn_s_sleep(8);
}

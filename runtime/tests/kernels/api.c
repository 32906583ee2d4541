// Kernels for the tests of the Rust API.

#define KERNEL __attribute__((amdgpu_kernel, visibility("protected")))
#define GLOBAL __attribute__((address_space(1)))

typedef unsigned u32;
typedef unsigned long u64;

// Not commutative, so the result shows the order of dispatches.
KERNEL void mix(GLOBAL u32 *state, u32 value) { *state = *state * 31 + value; }

KERNEL void poke(GLOBAL u32 *base, u64 index) { base[index] = 1; }

KERNEL void trap(void) { __builtin_trap(); }

KERNEL void illegal(void) { __asm__ volatile(".long 0xffffffff, 0xffffffff"); }

KERNEL void breakpoint(GLOBAL u32 *out) {
    __asm__ volatile("s_trap 3");
    *out = 7;
}

// Runs until the host opens the gate, then acts on what it finds there: 1 goes on, and 2 traps.
KERNEL void gated(GLOBAL u32 *out, u64 gate) {
    u32 verdict;
    while (!(verdict = __atomic_load_n((GLOBAL u32 *)gate, __ATOMIC_ACQUIRE)))
        __builtin_amdgcn_s_sleep(64);
    if (verdict == 2)
        __builtin_trap();
    *out = 1;
}

static __attribute__((noinline)) u32 descend(u32 depth) {
    volatile u32 frame[60];
    frame[depth % 60] = depth;
    return depth ? descend(depth - 1) + frame[depth % 60] : 0;
}

// Each level takes about 256 bytes of stack.
KERNEL void deep(GLOBAL u32 *out, u32 depth) {
    out[__builtin_amdgcn_workgroup_id_x()] = descend(depth);
}

#define PRIVATE_ARRAY(name, words) \
    KERNEL void name(GLOBAL u32 *state) { \
        volatile u32 table[words]; \
        for (u32 i = 0; i < words; i++) \
            table[i] = i; \
        *state = *state * 31 + table[words - 1]; \
    }

PRIVATE_ARRAY(small_scratch, 8)
PRIVATE_ARRAY(medium_scratch, 100)
PRIVATE_ARRAY(large_scratch, 2000)

// The smallest kernels that show each rule. Every argument takes 8 bytes.

#define KERNEL __attribute__((amdgpu_kernel, visibility("protected")))

typedef unsigned long u64;
typedef __attribute__((address_space(1))) u64 word;

KERNEL void store(word *to, u64 value) { *to = value; }

KERNEL void copy(word *to, const volatile word *from) { *to = *from; }

// Says that it has started, and runs until the host lets it go.
KERNEL void linger(word *started, word *released) {
    __atomic_store_n(started, 1, __ATOMIC_RELAXED);
    while (!__atomic_load_n(released, __ATOMIC_RELAXED))
        __builtin_amdgcn_s_sleep(1);
}

// The number stands once in the code, where a test can change it.
KERNEL void constant(word *to) { *to = 0x600dc0de; }

// The pointer needs a dynamic relocation.
static word answer = 42;
static word *volatile answer_pointer = &answer;
KERNEL void follow_pointer(word *to) { *to = *answer_pointer; }

// Sums 0 to count - 1, for a count up to 32, by way of scratch.
KERNEL void spill(word *to, u64 count) {
    volatile u64 numbers[32];
    u64 sum = 0;
    for (u64 i = 0; i < count; i++)
        numbers[i] = i;
    for (u64 i = 0; i < count; i++)
        sum += numbers[i];
    *to = sum;
}

__attribute__((noinline)) static u64 sum_down(u64 from) {
    volatile u64 kept = from;
    return from ? sum_down(from - 1) + kept : 0;
}

KERNEL void recurse(word *to, u64 depth) { *to = sum_down(depth); }

// Traps with SCC clear, and stores 1 + SCC afterwards. The trap handler may use v30 and v31.
#define TRAPPING(name, instruction)                                                                \
    KERNEL void name(word *to) {                                                                   \
        unsigned result;                                                                           \
        __asm__ volatile("s_cmp_eq_u32 0, 1\n" instruction "\ns_cselect_b32 %0, 2, 1"              \
                         : "=s"(result)::"scc", "v30", "v31");                                     \
        *to = result;                                                                              \
    }

TRAPPING(trap, "s_trap 2")
TRAPPING(illegal, ".long 0xffffffff")

KERNEL void abort_as_compiled(void) { __builtin_trap(); }

#ifndef __GFX12__
KERNEL void use_wave_sync(void) { __builtin_amdgcn_ds_gws_init(0, 0); }
#endif

// Each group stores HW_ID or HW_ID1, and above that its XCC.
#define WHOLE_REGISTER(id) __builtin_amdgcn_s_getreg(31 << 11 | id)
KERNEL void locate(word *to) {
#if defined(__GFX8__) || defined(__GFX9__)
    u64 place = WHOLE_REGISTER(4);
#else
    u64 place = WHOLE_REGISTER(23);
#endif
#ifdef __gfx942__
    place |= (u64)WHOLE_REGISTER(20) << 32;
#endif
    to[__builtin_amdgcn_workgroup_id_x()] = place;
}

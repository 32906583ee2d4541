// A grid-wide barrier, made as AMD's device library makes it, and kernels with the names of C++.

#define KERNEL __attribute__((amdgpu_kernel, visibility("protected")))
#define GLOBAL __attribute__((address_space(1)))
#define CONSTANT __attribute__((address_space(4)))

typedef unsigned u32;

struct grid {
    u32 unused[8], arrivals, unused_too, groups;
};

// Each group of one work-item stores its number, and after the barrier fetches the next group's.
KERNEL void rotate(GLOBAL u32 *numbers, GLOBAL u32 *out) {
    GLOBAL struct grid *grid =
        (GLOBAL struct grid *)((CONSTANT unsigned long *)__builtin_amdgcn_implicitarg_ptr())[11];
    u32 own = __builtin_amdgcn_workgroup_id_x(), groups = grid->groups;
    numbers[own] += own;
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "agent");
#if defined(__GFX10__) || defined(__GFX9__) && !defined(__gfx942__)
    __builtin_amdgcn_ds_gws_barrier(groups - 1, 0);
#else
    __atomic_fetch_add(&grid->arrivals, 1, __ATOMIC_RELAXED);
    while (__atomic_load_n(&grid->arrivals, __ATOMIC_RELAXED) != groups)
        __builtin_amdgcn_s_sleep(1);
#endif
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "agent");
    out[own] = numbers[(own + 1) % groups];
}

// template <class T> void size_of(unsigned *out)
#define SIZE_OF(type, symbol) \
    KERNEL void size_of_##type(GLOBAL u32 *out) __asm__(symbol); \
    KERNEL void size_of_##type(GLOBAL u32 *out) { *out = sizeof(type); }

SIZE_OF(float, "_Z7size_ofIfEvPj")
SIZE_OF(double, "_Z7size_ofIdEvPj")

KERNEL void follow(GLOBAL u32 *GLOBAL *table, GLOBAL u32 *optional) { **table += optional ? *optional : 100; }

// The kernels of `hsa selftest`. Each leans on a different part of the GPU or of the runtime.

#define KERNEL __attribute__((amdgpu_kernel, visibility("protected")))
#define GLOBAL __attribute__((address_space(1)))
#define ID(axis) \
    (__builtin_amdgcn_workgroup_id_##axis() * FULL_GROUP_##axis + __builtin_amdgcn_workitem_id_##axis())

// The hidden arguments start with three 32-bit group counts, then the sizes of a full group.
#define HIDDEN ((const __attribute__((address_space(4))) unsigned short *)__builtin_amdgcn_implicitarg_ptr())
#define FULL_GROUP_x HIDDEN[6]
#define FULL_GROUP_y HIDDEN[7]
#define FULL_GROUP_z HIDDEN[8]

typedef unsigned u32;
typedef unsigned long u64;

static void barrier(void) {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

KERNEL void saxpy(float a, GLOBAL const float *x, GLOBAL float *y) {
    y[ID(x)] = __builtin_fmaf(a, x[ID(x)], y[ID(x)]);
}

// Not commutative, so the result shows the order of dispatches.
KERNEL void mix(GLOBAL u32 *state, u32 value) {
    state[ID(x)] = state[ID(x)] * 31 + value;
}

// Sums each group of 256.
KERNEL void reduce(GLOBAL const u32 *values, GLOBAL u32 *sums) {
    static __attribute__((address_space(3), loader_uninitialized)) u32 partial[256];
    u32 lane = __builtin_amdgcn_workitem_id_x();
    partial[lane] = values[ID(x)];
    for (u32 half = 128; half > 0; half /= 2) {
        barrier();
        if (lane < half)
            partial[lane] += partial[lane + half];
    }
    if (lane == 0)
        sums[__builtin_amdgcn_workgroup_id_x()] = partial[0];
}

KERNEL void histogram(GLOBAL const u32 *values, GLOBAL u32 *bins) {
    __scoped_atomic_fetch_add(&bins[values[ID(x)] % 64], 1, __ATOMIC_RELAXED, __MEMORY_SCOPE_DEVICE);
}

KERNEL void divide(GLOBAL const u64 *values, GLOBAL u64 *quotients, GLOBAL double *ratios) {
    u64 top = values[ID(x)], bottom = (values[ID(x) + 1] >> ID(x) % 64) | 1;
    quotients[ID(x)] = top / bottom;
    ratios[ID(x)] = (double)top / (double)bottom;
}

KERNEL void coordinates(GLOBAL u32 *out, u32 width, u32 height) {
    out[(ID(z) * height + ID(y)) * width + ID(x)] = ID(x) | ID(y) << 8 | ID(z) << 16;
}

KERNEL void private_array(GLOBAL u32 *values) {
    volatile u32 table[64];
    for (u32 i = 0; i < 64; i++)
        table[i] = i * ID(x);
    values[ID(x)] = table[values[ID(x)] % 64];
}

static __attribute__((noinline)) u32 fibonacci(u32 n) {
    return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

KERNEL void recurse(GLOBAL u32 *out) {
    out[ID(x)] = fibonacci(ID(x) % 12);
}

// The loader has to relocate `cursor`, and to zero `visits`.
__attribute__((visibility("protected"))) u32 primes[4] = {2, 3, 5, 7}, visits[4];
__attribute__((visibility("protected"))) u32 *volatile cursor = &primes[0];

KERNEL void visit(void) {
    visits[ID(x)] += cursor[ID(x)];
}

KERNEL void trap(void) {
    __builtin_trap();
}

// Kernels that each read one hidden argument, at its place in version 5 and later.

#define KERNEL __attribute__((amdgpu_kernel, visibility("protected")))
#define CONSTANT __attribute__((address_space(4)))

#define READER(name, offset) \
    KERNEL void name(unsigned long *out) { \
        *out = ((CONSTANT unsigned long *)__builtin_amdgcn_implicitarg_ptr())[offset / 8]; \
    }

READER(grid_barrier, 88)
READER(default_queue, 104)
READER(completion_action, 112)

KERNEL void none(unsigned long *out) { *out = 7; }

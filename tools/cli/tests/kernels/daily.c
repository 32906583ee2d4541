// Kernels for the command's tests.

#define KERNEL __attribute__((amdgpu_kernel, visibility("protected"))) void
#define GLOBAL __attribute__((address_space(1)))

KERNEL small(signed char a, GLOBAL float *out, unsigned short b, _Float16 c, __bf16 d, GLOBAL int *spare) {
    out[0] = a, out[1] = b, out[2] = c, out[3] = d, out[4] = spare == 0;
}

KERNEL forever(GLOBAL volatile int *flag) {
    while (!*flag) {}
}

__attribute__((noinline)) static int twice(int n) { return 2 * n; }

// Their symbols are mangled, as in C++.
__attribute__((overloadable)) KERNEL grow(GLOBAL int *n) { *n = twice(*n); }
__attribute__((overloadable)) KERNEL grow(GLOBAL float *x, float by) { *x *= by; }

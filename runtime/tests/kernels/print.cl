// OpenCL's printf. The compiler writes the records, and the device library would find room for them.

global char *__printf_alloc(uint bytes) {
    global uint *header = (global uint *)((constant ulong *)__builtin_amdgcn_implicitarg_ptr())[9];
    uint used = __atomic_fetch_add(header, bytes, __ATOMIC_RELAXED);
    return (global char *)(header + 2) + used;
}

kernel void kinds(int n) {
    printf("%d: %s%s %.2f %v3hhd %#v2hlx %v2hlg %c %ld 100%%\n", n, "four", "", 1.5f * n,
           (char3)(1, -2, 3), (uint2)(10, 11), (float2)(0.5f, 2), (char)'z', -5000000000L);
}

kernel void count(int n) { printf("[%d]", n); }

kernel void malformed(int n) { printf("%d %d", n); }

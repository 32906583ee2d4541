// Kernels that are compiled for uniform groups of 64, as HIP's are.

static uint first(void) {
    return __builtin_amdgcn_workgroup_id_x() * 64 + __builtin_amdgcn_workitem_id_x();
}

// A grid-stride loop. The first hidden argument is the count of groups.
kernel void stride(global uint *visits, uint length) {
    uint groups = *(constant uint *)__builtin_amdgcn_implicitarg_ptr();
    for (uint i = first(); i < length; i += groups * 64)
        visits[i]++;
}

kernel void once(global uint *visits, uint length) {
    if (first() < length)
        visits[first()]++;
}

// Every kernel takes the same arguments, so that one function can launch them all.
#pragma once

#define GLOBAL __attribute__((address_space(1)))
#define EXPORTED __attribute__((visibility("protected")))
#define KERNEL(name)                                                                               \
    __attribute__((amdgpu_kernel)) EXPORTED void name(GLOBAL unsigned *out, GLOBAL unsigned *in,   \
                                                      unsigned value)

// Work-groups have 64 work-items.
static inline unsigned work_item(void) {
    return __builtin_amdgcn_workgroup_id_x() * 64 + __builtin_amdgcn_workitem_id_x();
}

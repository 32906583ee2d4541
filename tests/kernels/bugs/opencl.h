// The few of OpenCL's functions that the buggy kernels use, so that they need no device library.
#ifdef __AMDGCN__
#define INLINE static inline __attribute__((always_inline, nodebug))
#define get_local_id(axis) __builtin_amdgcn_workitem_id_x()
#define get_group_id(axis) __builtin_amdgcn_workgroup_id_x()
#define get_global_id(axis) (get_group_id(0) * 256 + get_local_id(0))
#define atomic_add(place, value) __atomic_fetch_add(place, value, __ATOMIC_RELAXED)
#define atomic_max(place, value) __atomic_fetch_max(place, value, __ATOMIC_RELAXED)
#define barrier(flags) group_barrier()

INLINE void group_barrier(void) {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}
#endif

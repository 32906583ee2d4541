// The runtime's copy and fill kernels. Each work-item moves 16 bytes at a time, at any alignment,
// which the driver sets the GPU up to allow. `lanes` is the grid's size along x.

#define KERNEL __attribute__((amdgpu_kernel, visibility("protected")))

typedef unsigned long u64;
typedef __attribute__((address_space(1))) unsigned char byte;
typedef unsigned chunk __attribute__((ext_vector_type(4)));
typedef chunk unaligned_chunk __attribute__((aligned(1), may_alias));
typedef __attribute__((address_space(1))) unaligned_chunk stored_chunk;

static u64 lane(void) {
    return (u64)__builtin_amdgcn_workgroup_id_x() * 256 + __builtin_amdgcn_workitem_id_x();
}

// Copies `bytes` in each row. The grid's y and z count rows and slices.
KERNEL void copy(byte *to, const byte *from, u64 bytes, u64 lanes, u64 to_row, u64 from_row,
                 u64 to_slice, u64 from_slice) {
    u64 row = __builtin_amdgcn_workgroup_id_y(), slice = __builtin_amdgcn_workgroup_id_z();
    to += row * to_row + slice * to_slice;
    from += row * from_row + slice * from_slice;
    for (u64 i = lane(); i < bytes / 16; i += lanes)
        ((stored_chunk *)to)[i] = ((const stored_chunk *)from)[i];
    u64 last = bytes / 16 * 16 + lane();
    if (last < bytes)
        to[last] = from[last];
}

// Repeats the 16 bytes of `low` and `high`.
KERNEL void fill(byte *to, u64 bytes, u64 lanes, u64 low, u64 high) {
    for (u64 i = lane(); i < bytes / 16; i += lanes)
        ((stored_chunk *)to)[i] = (chunk){low, low >> 32, high, high >> 32};
    u64 last = bytes / 16 * 16 + lane();
    if (last < bytes)
        to[last] = (lane() < 8 ? low : high) >> (lane() % 8 * 8);
}

// On these chips AMD's device library makes a grid's barrier from the global wave sync, which must
// first be told how many groups there are. Later ones count in memory.
#if defined(__GFX10__) || defined(__GFX9__) && !defined(__gfx942__) && !defined(__gfx950__)
KERNEL void start_barrier(unsigned groups_less_one) {
    __builtin_amdgcn_ds_gws_init(groups_less_one, 0);
}
#endif

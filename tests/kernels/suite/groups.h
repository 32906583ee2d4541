// Work-items that work together: grids, LDS, barriers and atomics.

KERNEL saxpy(f32 a, GLOBAL const f32 *x, GLOBAL f32 *y, u32 count) {
    u32 i = global_id(x);
    if (i < count)
        y[i] = a * x[i] + y[i];
}

KERNEL reduce(GLOBAL const u32 *values, GLOBAL u32 *sums) {
    SHARED u32 partial[256];
    u32 i = local_id(x);
    partial[i] = values[global_id(x)];
    for (u32 stride = group_size(x) / 2; stride > 0; stride /= 2) {
        group_barrier();
        if (i < stride)
            partial[i] += partial[i + stride];
    }
    if (i == 0)
        sums[group_id(x)] = partial[0];
}

#define TILE 16

KERNEL tiled_product(GLOBAL const f32 *a, GLOBAL const f32 *b, GLOBAL f32 *c, u32 n) {
    SHARED f32 a_tile[TILE][TILE];
    SHARED f32 b_tile[TILE][TILE];
    u32 x = local_id(x), y = local_id(y), column = global_id(x), row = global_id(y);
    f32 sum = 0;
    for (u32 start = 0; start < n; start += TILE) {
        a_tile[y][x] = row < n && start + x < n ? a[row * n + start + x] : 0;
        b_tile[y][x] = column < n && start + y < n ? b[(start + y) * n + column] : 0;
        group_barrier();
        for (u32 k = 0; k < TILE; k++)
            sum = __builtin_fmaf(a_tile[y][k], b_tile[k][x], sum);
        group_barrier();
    }
    if (row < n && column < n)
        c[row * n + column] = sum;
}

KERNEL histogram(GLOBAL const u8 *bytes, u32 count, GLOBAL u32 *bins) {
    SHARED u32 group_bins[256];
    for (u32 bin = local_id(x); bin < 256; bin += group_size(x))
        group_bins[bin] = 0;
    group_barrier();
    for (u32 i = global_id(x); i < count; i += grid_size(x))
        __atomic_fetch_add(&group_bins[bytes[i]], 1, __ATOMIC_RELAXED);
    group_barrier();
    for (u32 bin = local_id(x); bin < 256; bin += group_size(x))
        __atomic_fetch_add(&bins[bin], group_bins[bin], __ATOMIC_RELAXED);
}

// Applies each kind of atomic to a cell of its own. The order of work-items does not matter.
#define APPLY_ATOMICS(signed_type, unsigned_type, space, cells, value)                        \
    do {                                                                                      \
        unsigned_type v = (unsigned_type)(value), bit = (unsigned_type)1 << v % 23;           \
        __atomic_fetch_add(&cells[0], v, __ATOMIC_RELAXED);                                   \
        __atomic_fetch_sub(&cells[1], v, __ATOMIC_ACQ_REL);                                   \
        __atomic_fetch_and(&cells[2], ~bit, __ATOMIC_RELAXED);                                \
        __atomic_fetch_or(&cells[3], bit, __ATOMIC_RELAXED);                                  \
        __atomic_fetch_xor(&cells[4], v, __ATOMIC_SEQ_CST);                                   \
        __atomic_fetch_min(&cells[5], v, __ATOMIC_RELAXED);                                   \
        __atomic_fetch_max(&cells[6], v, __ATOMIC_RELAXED);                                   \
        __atomic_fetch_min((space signed_type *)&cells[7], (signed_type)v, __ATOMIC_RELAXED); \
        __atomic_fetch_max((space signed_type *)&cells[8], (signed_type)v, __ATOMIC_RELAXED); \
        for (unsigned_type seen = __atomic_load_n(&cells[9], __ATOMIC_RELAXED), found;        \
             (found = __sync_val_compare_and_swap(&cells[9], seen, seen * (v | 1))) != seen;) \
            seen = found;                                                                     \
    } while (0)

KERNEL global_atomics(GLOBAL const u64 *values, GLOBAL u32 *narrow, GLOBAL u64 *wide) {
    APPLY_ATOMICS(i32, u32, GLOBAL, narrow, values[global_id(x)]);
    APPLY_ATOMICS(i64, u64, GLOBAL, wide, values[global_id(x)]);
}

KERNEL lds_atomics(GLOBAL const u64 *values, GLOBAL u32 *narrow, GLOBAL u64 *wide) {
    SHARED u32 narrow_cells[10];
    SHARED u64 wide_cells[10];
    u32 i = local_id(x);
    if (i < 10)
        narrow_cells[i] = narrow[i], wide_cells[i] = wide[i];
    group_barrier();
    APPLY_ATOMICS(i32, u32, LOCAL, narrow_cells, values[i]);
    APPLY_ATOMICS(i64, u64, LOCAL, wide_cells, values[i]);
    group_barrier();
    if (i < 10)
        narrow[i] = narrow_cells[i], wide[i] = wide_cells[i];
}

// Atomics whose old value is used, and sums of floats.
KERNEL tickets(GLOBAL u32 *counters, GLOBAL u32 *drawn, GLOBAL u32 *swapped, GLOBAL f32 *total,
               GLOBAL f64 *wide_total) {
    u32 i = global_id(x);
    drawn[i] = __atomic_fetch_add(&counters[0], 1, __ATOMIC_RELAXED);
    swapped[i] = __atomic_exchange_n(&counters[1], i + 1, __ATOMIC_RELAXED);
    __atomic_fetch_add(total, (f32)i, __ATOMIC_RELAXED);
    __atomic_fetch_add(wide_total, i * 0.5, __ATOMIC_RELAXED);
}

// Adds, so that a work-item that runs twice or outside the grid shows.
KERNEL grid_ids(GLOBAL u32 *cells) {
    u32 i = (global_id(z) * grid_size(y) + global_id(y)) * grid_size(x) + global_id(x);
    u32 ids = local_id(x) | local_id(y) << 4 | local_id(z) << 8 | group_id(x) << 12 |
              group_id(y) << 16 | group_id(z) << 20;
    __atomic_fetch_add(&cells[i], 1 << 24 | ids, __ATOMIC_RELAXED);
}

KERNEL cross_lane(GLOBAL const u32 *values, GLOBAL u64 *row) {
    u32 value = values[global_id(x)], lanes = __AMDGCN_WAVEFRONT_SIZE__;
    u32 lane = __builtin_amdgcn_mbcnt_hi(~0u, __builtin_amdgcn_mbcnt_lo(~0u, 0));
    row += global_id(x) * 9;
    EMIT(lanes << 8 | lane);
    EMIT((u32)__builtin_amdgcn_readfirstlane(value));
    EMIT((u32)__builtin_amdgcn_readlane(value, lanes - 3));
    EMIT(__builtin_amdgcn_ballot_w64(value & 1));
    // From gfx10 on, the permutes of a wave64 stay within each half.
    EMIT((u32)__builtin_amdgcn_ds_bpermute(((lane & 32) | value % 32) * 4, value));
    EMIT((u32)__builtin_amdgcn_ds_permute(((lane & 32) | (lane + 5) % 32) * 4, value));
    EMIT((u32)__builtin_amdgcn_ds_swizzle(value, 0x1f | 9 << 10));
    // A prefix sum in each row of 16 lanes, by row_shr:1, 2, 4 and 8.
    u32 sum = value;
    sum += __builtin_amdgcn_update_dpp(0u, sum, 0x111, 0xf, 0xf, 0);
    sum += __builtin_amdgcn_update_dpp(0u, sum, 0x112, 0xf, 0xf, 0);
    sum += __builtin_amdgcn_update_dpp(0u, sum, 0x114, 0xf, 0xf, 0);
    sum += __builtin_amdgcn_update_dpp(0u, sum, 0x118, 0xf, 0xf, 0);
    EMIT(sum);
    *row = 0;
    if (value % 3 == 0)
        *row = __builtin_amdgcn_ballot_w64(value & 4);
}

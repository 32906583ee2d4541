// Kernels with one ordinary mistake each. With -DMENDED, they are their right twins.
//
// A name starts with the kind of finding that is expected, and each line that it may name ends in "// here".
// Four groups of 256 run them. `in` and `out` have n = 1000 elements, and `in` holds 1 to n. `fresh` has
// as many, which nothing has written. `freed` was such a buffer, and `in` serves as its twin.

#include "opencl.h"

#ifdef MENDED
#define BUG(wrong, right) right
#else
#define BUG(wrong, right) wrong
#endif

#define KERNEL(name) \
    kernel void name(global int *out, global const int *in, global int *fresh, global int *freed, int n)
#define IDS int i = get_global_id(0), t = get_local_id(0), g = get_group_id(0); (void)i, (void)t, (void)g
#define SYNC barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
#define INPUT (i < n ? in[i] : 0)

KERNEL(bounds_no_guard) { IDS;
    if (BUG(1, i < n)) out[i] = i; // here
}
KERNEL(bounds_guard_off_by_one) { IDS;
    if (BUG(i <= n, i < n)) out[i] = i; // here
}
KERNEL(bounds_next_neighbour) { IDS;
    if (i < BUG(n, n - 1)) out[i] = in[i + 1]; // here
}
KERNEL(bounds_previous_neighbour) { IDS;
    if (BUG(1, i > 0) && i < n) out[i] = in[i - 1]; // here
}
KERNEL(bounds_reversed) { IDS;
    if (i < n) out[i] = in[n - i - BUG(0, 1)]; // here
}
KERNEL(bounds_one_byte) { IDS;
    if (i == 0) ((global char *)out)[4 * n - BUG(0, 1)] = 1; // here
}
KERNEL(bounds_wide_load) { IDS;
    typedef int wide __attribute__((ext_vector_type(4), aligned(4)));
    if (i < n - BUG(1, 3)) {
        wide all = *(global const wide *)(in + i); // here
        out[i] = all.x + all.y + all.z + all.w;
    }
}
KERNEL(bounds_uniform_load) { IDS;
    if (i < n) out[i] = in[n - BUG(0, 1)]; // here
}
KERNEL(bounds_uniform_run) { IDS;
    global const int *last = in + n - BUG(3, 4);
    int sum = last[0] + last[1] + last[2] + last[3]; // here
    if (i < n) out[i] = sum;
}
KERNEL(bounds_atomic) { IDS;
    if (i < n) atomic_add(&out[in[i] - BUG(0, 1)], 1); // here
}
KERNEL(bounds_pitch) { IDS;
    if (i < n) out[i / 100 * BUG(101, 100) + i % 100] = i; // here
}
KERNEL(bounds_lds_write) { IDS;
    local int tile[BUG(250, 256)];
    tile[t] = INPUT; // here
    SYNC;
    if (i < n) out[i] = tile[t / 2];
}
KERNEL(bounds_lds_read) { IDS;
    local int tile[256];
    tile[t] = INPUT;
    SYNC;
    if (i < n) out[i] = tile[BUG(t + 1, (t + 1) % 256)]; // here
}
KERNEL(bounds_private_array) { IDS;
    int own[40];
    for (int k = 0; k < 40; k++) own[k] = in[k] + t;
    if (i < n) out[i] = own[in[i] % BUG(48, 40)]; // here
}
KERNEL(freed_read) { IDS;
    if (i < n) out[i] = BUG(freed, in)[i]; // here
}
KERNEL(freed_write) { IDS;
    if (i < n) BUG(freed, out)[i] = i; // here
}

KERNEL(unwritten_accumulator) { IDS;
    if (i < n) fresh[i] = BUG(fresh[i], 0) + in[i]; // here
}
KERNEL(unwritten_histogram) { IDS;
    if (i < n) atomic_add(&BUG(fresh, out)[in[i] % 16], 1); // here
}
KERNEL(unwritten_input) { IDS;
    if (i < n) {
        int value = BUG(fresh, in)[i]; // here
        out[i] = value * 3;
    }
}
KERNEL(unwritten_condition) { IDS;
    if (i < n && BUG(fresh, in)[i] > 0) out[i] = in[i]; // here
}
KERNEL(unwritten_flag) { IDS;
    if (i < n && BUG(fresh, in)[i] == 1) out[i] = in[i]; // here
}
KERNEL(unwritten_lds_flag) { IDS;
    local int found[2];
    if (t < BUG(1, 2)) found[t] = in[g];
    SYNC;
    if (i < n && found[in[i] % 2]) out[i] = 1; // here
}
KERNEL(unwritten_index) { IDS;
    if (i < n) {
        int index = BUG(fresh, in)[i] & 255; // here
        out[i] = in[index];
    }
}
KERNEL(unwritten_uniform) { IDS;
    int scale = BUG(fresh, in)[7]; // here
    if (i < n) out[i] = in[i] * scale;
}
KERNEL(unwritten_lds_tail) { IDS;
    local int tile[256];
    if (BUG(i < n, 1)) tile[t] = INPUT;
    SYNC;
    int sum = 0;
    if (t == 0) {
        for (int k = 0; k < 256; k++) sum += tile[k]; // here
        out[g] = sum;
    }
}
KERNEL(unwritten_lds_counter) { IDS;
    local int count[2];
    if (t == BUG(1, 0)) count[t] = n;
    SYNC;
    atomic_add(&count[0], INPUT); // here
    SYNC;
    if (t == 0) out[g] = count[0];
}
KERNEL(unwritten_lds_halo) { IDS;
    local int tile[258];
    tile[t + 1] = INPUT;
    if (BUG(t == 0, t < 2)) tile[257 * t] = 0;
    SYNC;
    if (i < n) out[i] = tile[t] + tile[t + 2]; // here
}
KERNEL(unwritten_through_lds) { IDS;
    local int tile[256];
    tile[t] = i < n ? BUG(fresh, in)[i] : 0; // here
    SYNC;
    if (i < n) out[i] = tile[255 - t] + 1;
}
KERNEL(unwritten_byte) { IDS;
    local unsigned char bytes[1024];
    for (int k = 0; k < BUG(3, 4); k++) bytes[4 * t + k] = t + n;
    SYNC;
    if (i < n) out[i] = bytes[4 * t + in[i] % 4] + 1; // here
}

KERNEL(unwritten_private_bins) { IDS;
    int bins[100];
    for (int k = 0; k < n / BUG(20, 10); k++) bins[k] = 0;
    for (int k = 0; k < n / 100; k++) bins[in[k + t] % 100]++; // here
    if (i < n) out[i] = bins[in[t] % 100]; // here
}
KERNEL(unwritten_label) { IDS;
    if (i < n && BUG(fresh, in)[i] == n) out[i] = in[i]; // here
}

KERNEL(race_reverse) { IDS;
    local int tile[256];
    tile[t] = INPUT; // here
    BUG(, SYNC);
    if (i < n) out[i] = tile[255 - t]; // here
}
KERNEL(race_broadcast) { IDS;
    local int first[2];
    if (t < 2) first[t] = in[g + t]; // here
    BUG(, SYNC);
    if (i < n) out[i] = first[in[i] % 2]; // here
}
KERNEL(race_reduction) { IDS;
    local int sums[256];
    sums[t] = INPUT;
    SYNC;
    for (int step = 128; step > 0; step /= 2) {
        if (t < step) sums[t] += sums[t + step]; // here
        BUG(, SYNC);
    }
    if (t == 0) out[g] = sums[0];
}
KERNEL(race_tile_reused) { IDS;
    local int tile[256];
    int sum = 0;
    for (int round = 0; round < n / 256; round++) {
        tile[t] = in[256 * round + t]; // here
        SYNC;
        sum += tile[(t + 100) % 256]; // here
        BUG(, SYNC);
    }
    if (i < n) out[i] = sum;
}
KERNEL(race_scan_in_place) { IDS;
    local int sums[256];
    sums[t] = INPUT;
    for (int step = 1; step < 256; step *= 2) {
        SYNC;
        int before = t >= step ? sums[t - step] : 0; // here
        BUG(, SYNC);
        sums[t] += before; // here
    }
    if (i < n) out[i] = sums[t];
}
KERNEL(race_lds_histogram) { IDS;
    local int bins[256];
    bins[t] = 0;
    SYNC;
    BUG(bins[INPUT % 16]++, atomic_add(&bins[INPUT % 16], 1)); // here
    SYNC;
    if (i < n) out[i] = bins[t];
}
KERNEL(race_lds_cleared_late) { IDS;
    local int bins[256];
    bins[t] = 0; // here
    BUG(, SYNC);
    atomic_add(&bins[255 - t], INPUT); // here
    SYNC;
    if (i < n) out[i] = bins[t];
}
KERNEL(race_sum) { IDS;
    if (i < n) BUG(out[0] += in[i], atomic_add(&out[0], in[i])); // here
}
KERNEL(race_sum_of_groups) { IDS;
    if (t == 0) BUG(out[0] += in[g], atomic_add(&out[0], in[g])); // here
}
KERNEL(race_histogram) { IDS;
    if (i < n) BUG(out[in[i] % 16]++, atomic_add(&out[in[i] % 16], 1)); // here
}
KERNEL(race_maximum) { IDS;
    if (i < n) BUG(if (in[i] > out[0]) out[0] = in[i], atomic_max(&out[0], in[i])); // here
}
KERNEL(race_local_id_for_global) { IDS;
    if (i < n) out[BUG(t, i)] = in[i]; // here
}
KERNEL(race_stencil_in_place) { IDS;
    if (i < n - 1) out[i] = BUG(out, in)[i + 1] + i + 1; // here
}
KERNEL(race_barrier_for_the_grid) { IDS;
    if (i < n) fresh[i] = in[i]; // here
    SYNC;
    if (i < n) out[i] = fresh[BUG(n - 1 - i, i - t)]; // here
}
#ifdef __AMDGCN__
KERNEL(race_fence_for_the_grid) { IDS;
    if (t == 0) fresh[g] = in[g]; // here
    __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "agent");
    if (t == 0) out[g] = fresh[BUG(g / 2, g + in[0] - 1)]; // here
}
#endif
KERNEL(race_total_cleared_by_one) { IDS;
    if (i == 0) out[BUG(0, 1)] = -n; // here
    SYNC;
    if (i < n) atomic_add(&out[0], in[i]); // here
}
KERNEL(race_lds_bins_read_early) { IDS;
    local int bins[256];
    bins[t] = 0;
    SYNC;
    atomic_add(&bins[INPUT % 256], 1); // here
    BUG(, SYNC);
    if (i < n) atomic_add(&out[t], bins[t]); // here
}
KERNEL(race_lds_queue) { IDS;
    local int queue[256], length;
    if (t == 0) length = 0;
    SYNC;
    queue[atomic_add(&length, 1)] = INPUT; // here
    BUG(, SYNC);
    if (i < n) out[i] = queue[255 - t]; // here
}
KERNEL(race_total_read_early) { IDS;
    if (t == 0) atomic_add(&out[0], in[g]); // here
    SYNC;
    if (i < n) fresh[i] = in[i] + out[BUG(0, 1)]; // here
}
KERNEL(race_beside_a_ticket) { IDS;
    if (t == 0) {
        fresh[atomic_add(&out[1], 1)] = g;
        BUG(out[0] += in[g], atomic_add(&out[0], in[g])); // here
    }
}
KERNEL(race_lanes_of_one_wave) { IDS;
    if (i < 16) BUG(out[0] += in[i], atomic_add(&out[0], in[i])); // here
}
KERNEL(race_lds_lanes_of_one_wave) { IDS;
    local int chosen[8];
    if (t < BUG(16, 8)) chosen[in[t] % 8] = t; // here
    SYNC;
    if (i < n) out[i] = chosen[t % 8];
}

KERNEL(barrier_in_a_branch) { IDS;
    if (BUG(t < 64, g < 2)) SYNC; // here
    if (i < n) out[i] = in[i];
}
KERNEL(barrier_after_return) { IDS;
    if (BUG(i, g * 256) >= n / 3) return;
    SYNC; // here
    out[i] = in[i];
}
KERNEL(barrier_after_the_tail_returns) { IDS;
    if (BUG(i, g * 256) >= n) return;
    SYNC; // here
    if (i < n) out[i] = in[i];
}
KERNEL(barrier_in_an_uneven_loop) { IDS;
    for (int k = BUG(t, 0); k < n / 3; k += 256) {
        if (i < n) out[i] += in[k];
        SYNC; // here
    }
}
KERNEL(barrier_inside_a_reduction) { IDS;
    for (int step = n / 8; step > 0; step /= 2) {
        if (BUG(t < step, 1)) {
            if (t < step) out[i] += step;
            SYNC; // here
        }
    }
}

// The checker misses these, as its guide says. They are here for the comparison with Oclgrind.
KERNEL(missed_overrun_into_the_next_array) { IDS;
    local int first[256], second[256];
    first[t] = second[t] = INPUT;
    SYNC;
    int before = BUG(1, t > 0) ? second[t - 1] : 0;
    if (i < n) out[i] = first[255 - t] + before;
}
KERNEL(missed_unwritten_half_of_a_word) { IDS;
    global short *halves = (global short *)fresh;
    if (i < n) halves[2 * i] = t;
    SYNC;
    if (i < n) out[i] = 3 * halves[2 * i + BUG(1, 0)];
}
KERNEL(missed_count_in_one_wave) { IDS;
    if (i < 16) BUG(out[in[i] % 2]++, atomic_add(&out[in[i] % 2], 1));
}
KERNEL(missed_barrier_within_one_wave) { IDS;
    local int tile[256];
    tile[t] = INPUT;
    BUG(, SYNC);
    if (i < n) out[i] = tile[t ^ 1];
}

#ifdef __AMDGCN__
#if defined __GFX12__
#define WAIT_FOR_LOADS(count) "s_wait_loadcnt " #count "\n"
#define WAIT_FOR_LDS "s_wait_dscnt 0\n"
#define WAIT_FOR_SCALARS(count) "s_wait_kmcnt " #count "\n"
#else
#define WAIT_FOR_LOADS(count) "s_waitcnt vmcnt(" #count ")\n"
#define WAIT_FOR_LDS "s_waitcnt lgkmcnt(0)\n"
#define WAIT_FOR_SCALARS(count) "s_waitcnt lgkmcnt(" #count ")\n"
#endif
// The compiler cannot see LDS instructions in assembly, after which gfx10.1 needs this before a branch.
#ifdef __GFX10__
#define BEFORE_BRANCH "s_waitcnt_vscnt null, 0\n"
#else
#define BEFORE_BRANCH
#endif
#ifdef __GFX8__
#define LOAD(to) "flat_load_dword " to ", %2\n"
#else
#define LOAD(to) "global_load_dword " to ", %2, off\n"
#endif
// %0 becomes the result, and %1 is spare. They may use a pointer to `in` as %2 and %3, and an LDS address as %4.
#define ASSEMBLY(text) \
    int result, spare; \
    __asm__ volatile("s_nop 7\n" text WAIT_FOR_LOADS(0) WAIT_FOR_SCALARS(0) BEFORE_BRANCH "s_nop 7\n" \
                     : "=&v"(result), "=&v"(spare) : "v"(in + t), "s"(in), "v"(4 * t) : "s20", "s21", "memory"); \
    if (i < n) out[i] = result

KERNEL(wait_none) { IDS;
    ASSEMBLY(LOAD("%1") BUG("", WAIT_FOR_LOADS(0)) "v_mov_b32 %0, %1\n"); // here
}
KERNEL(wait_for_too_few) { IDS;
    ASSEMBLY(LOAD("%0") LOAD("%1") BUG(WAIT_FOR_LOADS(1), WAIT_FOR_LOADS(0)) "v_or_b32 %0, %0, %1\n"); // here
}
KERNEL(wait_before_overwriting) { IDS;
    ASSEMBLY(LOAD("%0") BUG("", WAIT_FOR_LOADS(0)) "v_mov_b32 %0, 1\n"); // here
}
KERNEL(wait_on_the_wrong_counter) { IDS;
    ASSEMBLY("ds_swizzle_b32 %1, %4\n" BUG(WAIT_FOR_LOADS(0), WAIT_FOR_LDS) "v_mov_b32 %0, %1\n"); // here
}
#define SCALAR_LOADS "s_load_dword s20, %3, 0\n s_load_dword s21, %3, 4\n"
KERNEL(wait_for_scalars_in_order) { IDS;
    ASSEMBLY(SCALAR_LOADS BUG(WAIT_FOR_SCALARS(1), WAIT_FOR_SCALARS(0)) "v_mov_b32 %0, s20\n"); // here
}

#if defined __GFX9__
KERNEL(hazard_dpp) { IDS;
    ASSEMBLY("v_mov_b32 %1, %4\n" BUG("s_nop 0\n", "s_nop 1\n") "v_mov_b32 %0, %1 row_mirror\n"); // here
}
#define LANE_NUMBER "v_readfirstlane_b32 s20, %4\n"
KERNEL(hazard_lane_number) { IDS;
    ASSEMBLY(LANE_NUMBER BUG("", "s_nop 3\n") "v_readlane_b32 s21, %4, s20\n s_nop 1\n v_mov_b32 %0, s21\n"); // here
}
#elif defined __GFX12__
#define READ_THEN_WRITTEN "s_mov_b32 s20, 0\n s_wait_alu 0\n v_mov_b32 %1, s20\n s_mov_b32 s20, 1\n"
KERNEL(hazard_scalar_rewritten) { IDS;
    ASSEMBLY(READ_THEN_WRITTEN BUG("", "s_wait_alu 0xfffe\n") "v_mov_b32 %0, s20\n"); // here
}
#endif
#endif

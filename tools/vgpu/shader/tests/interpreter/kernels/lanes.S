#include "check.h"

KERNEL lanes
    SHUFFLE(5, 106, v_mov_b32 v0, v1 quad_perm:[3,2,1,0])
    SHUFFLE(17, 120, v_mov_b32 v0, v1 row_shl:3)
    SHUFFLE(30, OLD, v_mov_b32 v0, v1 row_shl:3)
    SHUFFLE(19, 116, v_mov_b32 v0, v1 row_shr:3)
    SHUFFLE(18, 118, ADD_U32 v0, v1, v1 row_shr:3 bound_ctrl:1)
    SHUFFLE(16, 131, v_mov_b32 v0, v1 row_ror:1)
    SHUFFLE(17, 130, v_mov_b32 v0, v1 row_mirror)
    SHUFFLE(17, 122, v_mov_b32 v0, v1 row_half_mirror)
    SHUFFLE(17, OLD, v_mov_b32 v0, v1 row_mirror row_mask:0xd)
    SHUFFLE(20, OLD, v_mov_b32 v0, v1 row_mirror bank_mask:0xd)
    SHUFFLE(24, 123, v_mov_b32 v0, v1 row_mirror bank_mask:0xd)
#if GFX == 9
    SHUFFLE(40, 131, v_mov_b32 v0, v1 row_bcast:15)
    SHUFFLE(3, OLD, v_mov_b32 v0, v1 row_bcast:15)
    SHUFFLE(63, 131, v_mov_b32 v0, v1 row_bcast:31)
    SHUFFLE(63, 100, v_mov_b32 v0, v1 wave_rol:1)
    // The upper half reads what the lower half held before.
    SHUFFLE(0, OLD, v_mov_b32 v1, v1 wave_shr:1)
    EXPECT_LANE(v1, 32, 131)
#else
    SHUFFLE(20, 119, v_mov_b32 v0, v1 row_share:3)
    SHUFFLE(20, 123, v_mov_b32 v0, v1 row_xmask:3)
    SHUFFLE(9, 114, v_mov_b32 v0, v1 dpp8:[7,6,5,4,3,2,1,0])
    s_mov_b32 s0, 0x89abcdef
    SHUFFLE(17, 130, v_permlane16_b32 v0, v1, s0, 0)
    SHUFFLE(17, 114, v_permlanex16_b32 v0, v1, s0, 0)
    SHUFFLE(9, 116, v_permlanex16_b32 v0, v1, s0, 0)
#endif
#if GFX >= 11
    SHUFFLE(5, 216, v_add3_u32_e64_dpp v0, v1, v1, LANE row_shl:1)
#if LANES == 64
    SHUFFLE(5, 137, v_permlane64_b32 v0, v1)
#endif
#endif

    SHUFFLE(5, 106, ds_swizzle_b32 v0, v1 offset:swizzle(QUAD_PERM,3,2,1,0))
    SHUFFLE(5, 121, ds_swizzle_b32 v0, v1 offset:swizzle(SWAP,16))
    SHUFFLE(9, 111, ds_swizzle_b32 v0, v1 offset:swizzle(BROADCAST,8,3))
    SHUFFLE(31, 100, ds_swizzle_b32 v0, v1 offset:0xc020)
    SHUFFLE(1, 116, ds_swizzle_b32 v0, v1 offset:0xe000)
    v_lshlrev_b32 v2, 2, LANE
    SHUFFLE(5, 107, ds_bpermute_b32 v0, v2, v1 offset:8)
    SHUFFLE(5, 103, ds_permute_b32 v0, v2, v1 offset:8)
    // Only gfx9 crosses between the halves of a wave.
#if GFX == 9
    SHUFFLE(31, 133, ds_bpermute_b32 v0, v2, v1 offset:8)
#else
    SHUFFLE(31, 101, ds_bpermute_b32 v0, v2, v1 offset:8)
#endif

    // Lane 6 is inactive, and holds 106.
    SET_EXEC 0x30
    SHUFFLE(5, OLD, v_mov_b32 v0, v1 row_shl:1)
    SHUFFLE(5, 0, v_mov_b32 v0, v1 row_shl:1 bound_ctrl:1)
    SHUFFLE(5, 0, ds_bpermute_b32 v0, v2, v1 offset:4)
#if GFX >= 10
    SHUFFLE(5, 106, v_mov_b32 v0, v1 row_shl:1 fi:1)
#endif
    v_readfirstlane_b32 s0, v1
    EXPECT(s0, 104)
    SET_EXEC 0
    v_readfirstlane_b32 s0, v1
    EXPECT(s0, 100)
    v_writelane_b32 v1, 7, 9
    EXPECT_LANE(v1, 9, 7)
    SET_EXEC -1
    SHUFFLE(5, 105, v_swap_b32 v0, v1)
    EXPECT_LANE(v1, 5, OLD)
    s_endpgm

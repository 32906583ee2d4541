// What gfx803 and gfx900 do otherwise than gfx906.

#include "../check.h"

#if GFX == 8
KERNEL additions
    // Every addition has a carry, and every 16-bit result clears the upper half.
    VECTOR(1, -1, 2, 0, v_add_u32 v0, vcc, v1, v2)
    EXPECT(vcc_hi, -1)
    VECTOR(4, 1, 2, 0, v_addc_u32 v0, vcc, v1, v2, vcc)
    VECTOR(7, 2, 3, 1, v_mad_u16 v0, v1, v2, v3)
    VECTOR(0x4500, 0x4000, 0x4000, 0x3c00, v_fma_f16 v0, v1, v2, v3)
    VECTOR(0x4400, 0x40000000, 0x4000, 0, v_mul_f16 v0, v1, v2 src0_sel:WORD_1)
    v_mov_b32 v4, 0x3c00
    v_mac_f16 v4, v1, v2 src0_sel:WORD_1
    EXPECT_LANE(v4, 0, 0x4500)
    s_mov_b32 m0, 2
    VECTOR(9, 0, 0, 9, v_movrels_b32 v0, v1)

    // LDS ends at m0.
    s_mov_b32 m0, 8
    v_lshlrev_b32 v14, 2, LANE
    ds_write_b32 v14, LANE
    ds_read_b32 v0, v14
    EXPECT_LANE(v0, 1, 1)
    EXPECT_LANE(v0, 2, 0)
    s_mov_b32 m0, -1
    ds_read_b32 v0, v14
    EXPECT_LANE(v0, 2, 0xdeadbeef)

    // Flat and buffer instructions agree on scratch, although the flat base is an offset.
    EXPECT(flat_scratch_lo, 64)
    buffer_store_dword LANE, off, SCRATCH, 0 offset:12
    VECTOR(63, 12, 0x20000001, 0, flat_load_dword v0, v[1:2])
    VECTOR(1, 4, 0x20000000, 0, flat_load_dword v0, v[1:2])

    // A buffer with a stride of 4 still counts its 10 records in bytes.
    global_store_dword v14, LANE, BUFFER
    s_mov_b32 s4, BUFFER_LOW
    s_or_b32 s5, BUFFER_HIGH, 0x40000
    s_mov_b32 s6, 10
    s_mov_b32 s7, 0x00024fac
    buffer_load_dword v0, LANE, s[4:7], 0 idxen
    EXPECT_LANE(v0, 1, 1)
    EXPECT_LANE(v0, 2, 0)
    // Each 16-bit component has its own register.
    tbuffer_load_format_d16_xy v[0:1], LANE, s[4:7], 0 format:[BUF_DATA_FORMAT_16_16,BUF_NUM_FORMAT_UINT] idxen offset:2
    EXPECT_LANE(v0, 0, 0)
    EXPECT_LANE(v1, 0, 1)
    s_mov_b32 s0, 20
    s_load_dword s0, BUFFER, s0
    EXPECT(s0, 5)
    s_endpgm
#endif

#ifdef __gfx900__
KERNEL additions
    VECTOR(7.0, 0xc2000000, 2.0, 0, v_mad_mix_f32 v0, |v1|, v2, 1.0 op_sel:[1,0,0] op_sel_hi:[1,0,0])
    // Not fused: the product 1 + 2^-11 + 2^-24 is rounded first.
    VECTOR(0x3a000000, 0x3f800800, 0x3f800800, -1.0, v_mad_mix_f32 v0, v1, v2, v3)
    VECTOR(0xaaaa4500, 2.0, 2.0, 1.0, v_mad_mixlo_f16 v0, v1, v2, v3)
    VECTOR(0x4500bbbb, 2.0, 2.0, 0, v_mad_mixhi_f16 v0, v1, v2, 1.0 op_sel_hi:[0,0,1])
    s_endpgm
#endif

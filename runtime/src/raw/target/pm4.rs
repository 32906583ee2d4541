//! Encodes the PM4 commands that AQL has no packet for.

/// The form of `ACQUIRE_MEM` that a family takes.
#[derive(Clone, Copy, Debug)]
pub enum CacheControl {
    /// Actions in `CP_COHER_CNTL`, the second word.
    Coherency,
    /// Actions in `GCR_CNTL`, an eighth word.
    Gcr,
}

const INDIRECT_BUFFER: u32 = 0x3f;
const ACQUIRE_MEM: u32 = 0x58;

const fn header(opcode: u32, dwords: u32) -> u32 {
    3 << 30 | (dwords - 2) << 16 | opcode << 8
}

pub(super) fn indirect_buffer(address: u64, dwords: u32) -> [u32; 4] {
    const VALID: u32 = 1 << 23;
    [header(INDIRECT_BUFFER, 4), address as u32, (address >> 32) as u32, dwords | VALID]
}

/// Invalidates the instruction, scalar and vector caches over all addresses (L5).
pub fn invalidate_code(form: CacheControl) -> &'static [u32] {
    match form {
        CacheControl::Coherency => {
            &const { [header(ACQUIRE_MEM, 7), 0x2884_0000, !0, 0xff, 0, 0, 0] }
        }
        CacheControl::Gcr => &const { [header(ACQUIRE_MEM, 8), 0, !0, 0xff, 0, 0, 0, 0x4381] },
    }
}

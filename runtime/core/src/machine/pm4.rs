//! Encodes the PM4 commands that AQL has no packet for.

/// The form of `ACQUIRE_MEM` that a family takes.
#[derive(Clone, Copy, Debug)]
pub enum CacheControl {
    /// Actions in `CP_COHER_CNTL`, the second word.
    Coherency,
    /// Actions in `GCR_CNTL`, an eighth word.
    Gcr,
}

const NOP: u32 = 0x10;
const INDIRECT_BUFFER: u32 = 0x3f;
const RELEASE_MEM: u32 = 0x49;
const ACQUIRE_MEM: u32 = 0x58;

const fn header(opcode: u32, dwords: u32) -> u32 {
    3 << 30 | (dwords - 2) << 16 | opcode << 8
}

pub(super) fn indirect_buffer(address: u64, dwords: u32) -> [u32; 4] {
    const VALID: u32 = 1 << 23;
    [header(INDIRECT_BUFFER, 4), address as u32, (address >> 32) as u32, dwords | VALID]
}

/// Commands that fill an AQL slot: they run a buffer, and last of all free the slot (A5).
pub(super) fn slot(address: u64, dwords: u32) -> [u32; 16] {
    const AQL_EVENT: u32 = 7 << 8;
    let mut words = [0; 16];
    words[0] = header(NOP, 5);
    words[5..9].copy_from_slice(&indirect_buffer(address, dwords));
    words[9..11].copy_from_slice(&[header(RELEASE_MEM, 7), AQL_EVENT]);
    words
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

//! Finds the aborts in gfx11 code, and encodes a jump to put in their place (X3).
//!
//! Where `s_trap` may do nothing, clang follows it with code that sends the kernel a message and
//! halts the wave. An old kernel drops that message, so the queue would hang.

use zerocopy::FromBytes;
use zerocopy::little_endian::U32;

const TRAP_ABORT: u32 = 0xbf90_0002;
/// `s_sendmsg_rtn_b32` with `MSG_RTN_GET_DOORBELL`, and the bits that name its destination.
const GET_DOORBELL: u32 = 0xbe80_4c80;
const DESTINATION: u32 = 0x7f << 16;
const SEND_INTERRUPT: u32 = 0xbfb6_0001;

const JUMP_WORDS: usize = 6;
/// Clang sends the message nine words after the trap. This leaves room for added waits.
const LONGEST_REPORT: usize = 16;

/// The offsets in `code` at which a [`jump`] can replace an abort's report.
pub fn reports(code: &[u8]) -> impl Iterator<Item = usize> {
    let words = <[U32]>::ref_from_prefix(code).map_or(&[][..], |(words, _)| words);
    let is_report = |words: &[U32]| {
        words.first().is_some_and(|word| word.get() & !DESTINATION == GET_DOORBELL)
            && words.iter().take(LONGEST_REPORT).skip(JUMP_WORDS).any(|&it| it == SEND_INTERRUPT)
    };
    let after_traps = (1..words.len()).filter(|&position| words[position - 1] == TRAP_ABORT);
    after_traps.filter(move |&position| is_report(&words[position..])).map(|position| 4 * position)
}

/// Goes to `address`, through `s[0:1]`. It first lets loads land, which could overwrite those.
pub fn jump(address: u64) -> [u32; JUMP_WORDS] {
    const WAIT_FOR_ALL: u32 = 0xbf89_0000;
    const MOVE_TO_S0: u32 = 0xbe80_00ff;
    const MOVE_TO_S1: u32 = 0xbe81_00ff;
    const SET_PC: u32 = 0xbe80_4800;
    [WAIT_FOR_ALL, MOVE_TO_S0, address as u32, MOVE_TO_S1, (address >> 32) as u32, SET_PC]
}

#[cfg(test)]
mod tests {
    use zerocopy::IntoBytes;

    use super::*;

    /// What clang 19 and 21 make of `__builtin_trap()` for gfx1100, without optimisation.
    #[rustfmt::skip]
    const ABORT: [u32; 13] = [
        0xbf90_0002, 0xbe80_4c80, 0xbeee_007d, 0xbf89_fc07, 0x8b00_ff00, 0x3ff, 0x8c00_ff00, 0x400,
        0xbefd_0000, 0xbfb6_0001, 0xbefd_006e, 0xbf82_0005, 0xbfa0_fffe,
    ];

    #[test]
    fn only_a_whole_report_is_found() {
        let found = |words: &[u32]| reports(words.as_bytes()).collect::<Vec<_>>();
        assert_eq!(found(&[&[TRAP_ABORT][..], &ABORT, &ABORT].concat()), [8, 60]);
        assert_eq!(found(&ABORT[..9]), [0; 0]);
        assert_eq!(found(&ABORT[1..]), [0; 0]);
        assert_eq!(found(&[TRAP_ABORT, GET_DOORBELL, SEND_INTERRUPT, 0, 0, 0, 0, 0]), [0; 0]);
    }
}

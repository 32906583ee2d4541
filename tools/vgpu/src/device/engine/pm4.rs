//! PM4 commands, which an AQL queue reaches through a vendor packet, or on gfx8 holds itself (A5).

use zerocopy::IntoBytes;

use super::bits::{field, pair};
use super::context::Context;
use crate::report::{Stop, count, log, require};

pub(super) const VENDOR_FORMAT: u8 = 1;

const NOP: u32 = 0x10;
const INDIRECT_BUFFER: u32 = 0x3f;
const RELEASE_MEM: u32 = 0x49;
const ACQUIRE_MEM: u32 = 0x58;

/// The length of a legacy chip's `RELEASE_MEM`, and its event that retires an AQL slot.
const RELEASE_WORDS: usize = 7;
const AQL_EVENT: u32 = 7;

/// The opcode and the length in words of a type-3 command.
fn decode(header: u32) -> Option<(u32, usize)> {
    // The largest count stands for a command that is only a header.
    let words = (field(header, 16, 14) + 2) & 0x3fff;
    (header >> 30 == 3).then_some((field(header, 8, 8), words as usize))
}

pub(super) fn run(context: &Context<'_>, packet: &[u32; 16]) -> Result<(), Stop> {
    let [_, header, low, high, control, remaining, ..] = *packet;
    require!(
        "A5",
        decode(header) == Some((INDIRECT_BUFFER, 4))
            && field(control, 23, 1) == 1
            && remaining == 10,
        "a PM4 packet holds {:x?}, not a valid INDIRECT_BUFFER followed by 10",
        &packet[1..6]
    );
    run_buffer(context, [low, high, control])
}

/// Runs a legacy queue's slot. Its last command must free the slot, or the read index stays for ever.
pub(super) fn run_in_place(context: &Context<'_>, slot: &[u32; 16]) -> Result<(), Stop> {
    let (commands, release) = slot.split_at(slot.len() - RELEASE_WORDS);
    require!(
        "A5",
        decode(release[0]) == Some((RELEASE_MEM, RELEASE_WORDS))
            && field(release[1], 8, 4) == AQL_EVENT,
        "a slot of type 0 is raw PM4 on this GPU, and {slot:x?} does not end with the RELEASE_MEM that frees it"
    );
    run_commands(context, commands, true)
}

fn run_buffer(context: &Context<'_>, [low, high, control]: [u32; 3]) -> Result<(), Stop> {
    let address = pair(low & !3, high & 0xffff);
    let mut buffer = vec![0u32; field(control, 0, 20) as usize];
    context.space()?.read_into(address, buffer.as_mut_bytes())?;
    let is_executable = context.space()?.lookup(address, false)?.executable;
    require!("M2", is_executable, "the PM4 buffer at {address:#x} is not executable");
    run_commands(context, &buffer, false)
}

fn run_commands(context: &Context<'_>, mut rest: &[u32], is_in_ring: bool) -> Result<(), Stop> {
    while let Some(&header) = rest.first() {
        let (opcode, words) = decode(header).unwrap_or_default();
        require!(
            "A5",
            (1..=rest.len()).contains(&words),
            "{header:#x} does not start a PM4 command that fits in its buffer"
        );
        let command;
        (command, rest) = rest.split_at(words);
        log!(context.hardware, "pm4 {context} {command:x?}");
        match opcode {
            NOP => {}
            INDIRECT_BUFFER if is_in_ring => {
                let is_valid = words == 4 && field(command[3], 23, 1) == 1;
                require!("A5", is_valid, "{command:x?} is not a valid INDIRECT_BUFFER");
                run_buffer(context, [command[1], command[2], command[3]])?;
            }
            ACQUIRE_MEM => acquire_memory(context, command)?,
            _ => return Err(Stop::unruled(format!("the PM4 opcode {opcode:#x} is not emulated"))),
        }
    }
    Ok(())
}

/// Invalidates and writes back caches (L5).
fn acquire_memory(context: &Context<'_>, command: &[u32]) -> Result<(), Stop> {
    require!(
        "L5",
        !context.gpu.chip.invalidates_code_unasked(),
        "this firmware invalidates code by itself, and is not known to take ACQUIRE_MEM"
    );
    let has_gcr = context.gpu.chip.is_rdna();
    let words = if has_gcr { 8 } else { 7 };
    require!(
        "L5",
        command.len() == words,
        "ACQUIRE_MEM has {} words, and this GPU's has {words}",
        command.len()
    );
    let start = pair(command[4], command[5] & 0xff_ffff) << 8;
    let range = start..start.saturating_add(pair(command[2], command[3] & 0xff) << 8);

    let bit = |word: usize, place| field(command[word], place, 1) == 1;
    let (code, write_back, invalidate) = if has_gcr {
        let code = match field(command[7], 0, 2) {
            0 => None,
            1 => Some(0..u64::MAX),
            _ => Some(range),
        };
        (code, bit(7, 15), bit(7, 14))
    } else {
        (bit(1, 29).then_some(range), bit(1, 18), bit(1, 23))
    };
    context.gpu.fence(write_back, invalidate);
    if let Some(range) = code {
        context.gpu.code.invalidate(range);
        count(&context.hardware.counters.code_invalidations, 1);
    }
    Ok(())
}

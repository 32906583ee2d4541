//! Encodes submissions for the copy engines (section B).

/// A family's SDMA dialect.
#[derive(Clone, Copy, Debug)]
pub struct SdmaRules {
    /// Whether a process's own queues on the engines are reliable (B3).
    pub usable: bool,
    /// The most bytes in one copy packet (B4).
    pub max_copy: u32,
    /// Whether the engine works through L2, and so needs cache control and uncached fences (B8, B9).
    pub through_l2: bool,
    /// Whether a poll can pass before its condition holds, so that the engine cannot wait (B7).
    pub polls_pass_early: bool,
    /// Whether the engine can flush the CPU's writes to VRAM (B10).
    pub flushes_host_writes: bool,
    /// The fewest bytes in one submission (B6).
    pub least_submission: usize,
    /// Whether the first engine is safe only for copies from the host to the GPU (B12).
    pub first_engine_only_uploads: bool,
    /// The engine for copies from the host, if it matters which. The next one copies to the host (B12).
    pub upload_engine: Option<u32>,
    /// Whether a fence must say that it is for the whole system (B8).
    pub fences_have_scope: bool,
    pub boxes: BoxFormat,
}

/// The widths of the fields of a packet that copies a box (B11).
#[derive(Clone, Copy, Debug)]
pub struct BoxFormat {
    pub pitch_bits: u32,
    pub slice_bits: u32,
    pub side_bits: u32,
    pub depth_bits: u32,
}

const COPY: u32 = 1;
const FENCE: u32 = 5;
const TRAP: u32 = 6;
const POLL: u32 = 8;
const ATOMIC: u32 = 10;
const TIMESTAMP: u32 = 13;
const GCR: u32 = 17;

/// More would not fit in a ring.
const MOST_BOX_PACKETS: u64 = 1 << 14;
const USUAL_WORDS: usize = 256;

/// The words of one submission.
#[derive(Debug)]
pub struct Commands {
    rules: SdmaRules,
    words: Vec<u32>,
}

fn split(address: u64) -> [u32; 2] {
    [address as u32, (address >> 32) as u32]
}

fn pieces(bytes: u64, most: u64) -> impl Iterator<Item = (u64, u32)> {
    let starts = std::iter::successors(Some(0), move |done: &u64| done.checked_add(most));
    starts
        .take_while(move |&done| done < bytes)
        .map(move |done| (done, most.min(bytes - done) as u32))
}

impl Commands {
    pub fn new(rules: SdmaRules) -> Self {
        Self { rules, words: Vec::new() }
    }

    /// Starts the next submission. It keeps the room of a usual one.
    #[inline]
    pub fn clear(&mut self) {
        self.words.clear();
        self.words.shrink_to(USUAL_WORDS);
    }

    pub fn rules(&self) -> &SdmaRules {
        &self.rules
    }

    pub fn words(&self) -> &[u32] {
        &self.words
    }

    /// Makes the submission long enough (B6).
    #[inline]
    pub fn pad(&mut self) {
        let least = self.rules.least_submission / 4;
        if let Some(skipped) = least.checked_sub(self.words.len() + 1) {
            // One NOP, which counts the words that it skips.
            self.words.push((skipped as u32) << 16);
            self.words.resize(least, 0);
        }
    }

    /// Waits until the 64 bits at `address` are zero. A poll compares only 32 (B7).
    pub fn wait_for_zero(&mut self, address: u64) {
        const MEMORY_EQUALS: u32 = 1 << 31 | 3 << 28;
        const FOREVER: u32 = 0xfff << 16 | 4;
        for [low, high] in [split(address + 4), split(address)] {
            self.words.extend([POLL | MEMORY_EQUALS, low, high, 0, !0, FOREVER]);
        }
    }

    /// Pushes the CPU's lingering writes into VRAM (B10).
    pub fn flush_host_writes(&mut self) {
        if self.rules.flushes_host_writes {
            self.words.extend([POLL, 0, 0x8000_0000, 0, 0, 0]);
        }
    }

    /// Writes back and invalidates the caches, before a transfer (B9).
    pub fn acquire(&mut self) {
        const INVALIDATE: u32 = 1 << 30 | 1 << 25 | 1 << 24 | 1 << 23;
        self.control_caches(INVALIDATE);
    }

    /// Writes back the caches, after a transfer (B9).
    pub fn release(&mut self) {
        self.control_caches(0);
    }

    fn control_caches(&mut self, invalidate: u32) {
        const WRITE_BACK: u32 = 1 << 31 | 1 << 22;
        if self.rules.through_l2 {
            self.words.extend([GCR | 1 << 8, 0, WRITE_BACK | invalidate, 0, 0]);
        }
    }

    #[inline]
    pub fn copy(&mut self, destination: u64, source: u64, bytes: u64) {
        // A piece that is a multiple of 256 keeps the next one as aligned as the first.
        for (done, count) in pieces(bytes, u64::from(self.rules.max_copy) & !255) {
            let ([from_low, from_high], [to_low, to_high]) =
                (split(source + done), split(destination + done));
            self.words.extend([COPY, count - 1, 0, from_low, from_high, to_low, to_high]);
        }
    }

    /// Copies a box of so many bytes, rows and slices. Each end is an address, and the distances
    /// between rows and between slices. Returns false if the packet cannot describe them (B11).
    pub fn copy_box(&mut self, mut to: [u64; 3], mut from: [u64; 3], mut size: [u64; 3]) -> bool {
        let format = self.rules.boxes;
        // The slices' field is wider, so rows that lie far apart go as slices.
        if size[2] == 1 && to[1].max(from[1]) > 1 << format.pitch_bits {
            for axes in [&mut to, &mut from, &mut size] {
                axes.swap(1, 2);
            }
        }
        // A distance that is never stepped over may be anything.
        let steps = |end: [u64; 3]| [1, 2].map(|axis| if size[axis] > 1 { end[axis] } else { 0 });
        let all_steps = [steps(to), steps(from)].concat().into_iter().fold(0, |all, it| all | it);
        // The packet counts elements of up to 16 bytes, from an address that is a multiple of 4.
        let shift = (16 | all_steps | size[0] | ((to[0] | from[0]) % 4)).trailing_zeros();
        let fits = |end| {
            let [row, slice] = steps(end).map(|step| step >> shift);
            let is_stated = |axis: usize| size[axis] == 1 || end[axis] != 0;
            row <= 1 << format.pitch_bits
                && slice <= 1 << format.slice_bits
                && is_stated(1)
                && is_stated(2)
        };
        let most = [1 << (format.side_bits + shift), 1 << format.side_bits, 1 << format.depth_bits];
        let packets = (0..3).fold(1, |all, it| size[it].div_ceil(most[it]).saturating_mul(all));
        if all_steps % 4 != 0 || !fits(to) || !fits(from) || packets > MOST_BOX_PACKETS {
            return false;
        }
        for (z, slices) in pieces(size[2], most[2]) {
            for (y, rows) in pieces(size[1], most[1]) {
                for (x, bytes) in pieces(size[0], most[0]) {
                    self.words.push(COPY | 4 << 8 | shift << 29);
                    for end in [from, to] {
                        let address = end[0] + x + y * end[1] + z * end[2];
                        let [row, slice] = steps(end).map(|it| (it >> shift).max(1) - 1);
                        // Even an unused pitch must be a multiple of 4 bytes, as the largest is.
                        let row = if size[1] == 1 { u64::MAX } else { row };
                        self.words.extend(split(address & !3));
                        self.words.push((address as u32 % 4) >> shift);
                        self.words.extend([(row as u32) << (32 - format.pitch_bits), slice as u32]);
                    }
                    self.words.extend([((bytes >> shift) - 1) | (rows - 1) << 16, slices - 1]);
                }
            }
        }
        true
    }

    /// Writes the GPU's clock to `address` (C3).
    pub fn timestamp(&mut self, address: u64) {
        self.words.push(TIMESTAMP | 2 << 8);
        self.words.extend(split(address));
    }

    /// Subtracts one from the 64 bits at `address`. The host link needs atomics (B8).
    pub fn decrement(&mut self, address: u64) {
        const ADD_64: u32 = 47 << 25;
        let [low, high] = split(address);
        self.words.extend([ATOMIC | ADD_64, low, high, !0, !0, 0, 0, 0]);
    }

    /// Stores `value` once everything before it is done.
    pub fn fence(&mut self, address: u64, value: u32) {
        let uncached = if self.rules.through_l2 { 3 << 16 } else { 0 };
        let system = u32::from(self.rules.fences_have_scope) << 20;
        let [low, high] = split(address);
        self.words.extend([FENCE | uncached | system, low, high, value]);
    }

    /// Sets a driver event (E5).
    pub fn interrupt(&mut self, mailbox: u64, event_id: u32) {
        self.fence(mailbox, event_id);
        self.words.extend([TRAP, event_id]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::machine::chips::example;

    #[test]
    fn a_long_copy_is_cut_at_the_packets_limit() {
        let mut commands = Commands::new(example("gfx906").0.family.sdma);
        commands.copy(0x2_0000_0000, 0x1000, 0x40_0001);
        let expected =
            [[1, 0x3f_feff, 0, 0x1000, 0, 0, 2], [1, 0x100, 0, 0x40_0f00, 0, 0x3f_ff00, 2]];
        assert_eq!(commands.words(), expected.as_flattened());
    }
}

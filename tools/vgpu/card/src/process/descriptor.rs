//! What the card reads of a queue's descriptor, the MQD.

use std::ops::Range;

use hsa_vgpu::device::{Chip, QueueKind, UnitMask};

use crate::bits::{field, pair, pair_at};
use crate::memory::View;
use crate::model::Model;

/// From this word on, a compute or graphics descriptor is an image of the queue's registers.
const REGISTER_IMAGE: u64 = 128;
const IMAGE_WORDS: u32 = 18;

const SDMA_WORDS: u32 = 32;

/// Words that belong to the firmware: when the queue was connected, and a packet in progress.
const COMPUTE_MARK: u64 = 88;
const SDMA_MARK: u64 = 32;

/// The masks of the first four shader engines' compute units.
const FIRST_UNIT_MASKS: [u64; 4] = [23, 24, 26, 27];

/// Each XCC has a descriptor, and this word of the first has the distance between them.
const STRIDE: u64 = 226;

pub struct Descriptor {
    pub ring: Range<u64>,
    pub read_pointer: u64,
    pub write_pointer: u64,
}

impl Descriptor {
    pub fn read(
        kernel: &View<'_>,
        address: u64,
        kind: QueueKind,
        model: &Model,
    ) -> Result<Self, String> {
        if matches!(kind, QueueKind::Aql) {
            let image = kernel.words(address + 4 * REGISTER_IMAGE, IMAGE_WORDS)?;
            return Ok(Self::of_queue_registers(|index| image[index as usize]));
        }
        let words = kernel.words(address, SDMA_WORDS)?;
        let [read_pointer, write_pointer] =
            [model.sdma.read_pointer_words, model.sdma.write_pointer_words]
                .map(|[low, high]| pair(words[low], words[high]));
        let (base, bytes) = (pair_at(&words, 1) << 8, 4 << field(words[0], 1, 5));
        Ok(Self { ring: base..base + bytes, read_pointer, write_pointer })
    }

    pub fn of_queue_registers(register: impl Fn(u32) -> u32) -> Self {
        let [base, read_pointer, write_pointer] =
            [8, 11, 13].map(|low| pair(register(low), register(low + 1)));
        let bytes = 8 << field(register(17), 0, 6);
        Self { ring: base << 8..(base << 8) + bytes, read_pointer, write_pointer }
    }

    /// The compute units that a compute queue may use.
    pub fn unit_mask(kernel: &View<'_>, address: u64, chip: &Chip) -> Result<UnitMask, String> {
        let words = FIRST_UNIT_MASKS.into_iter().chain(if chip.is_rdna() { 44.. } else { 39.. });
        let stride = if chip.xccs > 1 { kernel.load(address + 4 * STRIDE)? } else { 0 };
        let mut mask = UnitMask([[0; 8]; 8]);
        for (xcc, engines) in (0..chip.xccs).zip(&mut mask.0) {
            let descriptor = address + u64::from(xcc * stride);
            for (units, word) in
                engines[..chip.engines_per_xcc() as usize].iter_mut().zip(words.clone())
            {
                *units = kernel.load(descriptor + 4 * word)?;
            }
        }
        Ok(mask)
    }

    /// The address of a word that the driver zeroes in a new descriptor, and then leaves alone.
    pub fn mark(address: u64, kind: QueueKind) -> u64 {
        address + 4 * if matches!(kind, QueueKind::Aql) { COMPUTE_MARK } else { SDMA_MARK }
    }
}

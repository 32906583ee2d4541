//! The image formats: MIMG, and from gfx12 on VIMAGE and VSAMPLE.

use super::memory_gfx12::scope_and_hint;
use super::{Decoded, Decoder, Reject};
use crate::bits::{bit, field};
use crate::image::{Action, Image, Operation, Shape};
use crate::instruction::{Kind, Policy};
use crate::target::{CacheBits, Family};

/// An encoding's fields, wherever its family has them.
#[derive(Default)]
struct Fields {
    name: &'static str,
    dimension: Option<u32>,
    layered: bool,
    addresses: Vec<u8>,
    data: u32,
    resource: u32,
    sampler: u32,
    channels: u32,
    unnormalized: bool,
    short_addresses: bool,
    short_data: bool,
    /// A status for partially resident textures, a descriptor of four words, or accumulators.
    has_rarity: bool,
    policy: Policy,
}

impl Decoder<'_> {
    pub(super) fn image(&mut self, first: u32) -> Decoded<Kind> {
        let (is_gcn, is_gfx11) = (self.family.is_gcn(), self.family == Family::Gfx11);
        let (opcode, more_words) = match self.family {
            _ if is_gcn => (field(first, 18, 7), 0),
            Family::Gfx10 => (field(first, 18, 7) | field(first, 0, 1) << 7, field(first, 1, 2)),
            _ => (field(first, 18, 8), field(first, 0, 1)),
        };
        let name = self.opcode("mimg", opcode)?;
        let second = self.word()?;
        let mut addresses = vec![second as u8];
        for _ in 0..more_words {
            addresses.extend(self.word()?.to_le_bytes());
        }
        let common = Fields {
            name,
            addresses,
            data: field(second, 8, 8),
            resource: 4 * field(second, 16, 5),
            sampler: 4 * field(second, if is_gfx11 { 26 } else { 21 }, 5),
            channels: field(first, 8, 4),
            unnormalized: bit(first, if is_gfx11 { 7 } else { 12 }),
            short_data: if is_gfx11 { bit(first, 17) } else { bit(second, 31) },
            ..Fields::default()
        };
        let policy = |[glc, slc]: [u32; 2], dlc| Policy {
            glc: bit(first, glc),
            slc: bit(first, slc),
            dlc,
            scope: 0,
        };
        self.image_with(match self.family {
            _ if is_gcn => Fields {
                layered: bit(first, 14),
                short_addresses: bit(first, 15),
                has_rarity: field(first, 16, 2) != 0
                    || self.family == Family::Gfx8 && bit(first, 15),
                policy: policy(
                    [13, 25],
                    self.design.cache_bits == CacheBits::LevelsAndSystem && bit(first, 7),
                ),
                ..common
            },
            Family::Gfx10 => Fields {
                dimension: Some(field(first, 3, 3)),
                short_addresses: bit(second, 30),
                has_rarity: field(first, 15, 3) != 0,
                policy: policy([13, 25], bit(first, 7)),
                ..common
            },
            _ => Fields {
                dimension: Some(field(first, 2, 3)),
                short_addresses: bit(first, 16),
                has_rarity: bit(first, 15) || field(second, 21, 2) != 0,
                policy: policy([14, 12], bit(first, 13)),
                ..common
            },
        })
    }

    pub(super) fn image_gfx12(&mut self, format: &str, first: u32) -> Decoded<Kind> {
        let name = self.opcode(format, field(first, 14, 8))?;
        let (second, third, samples) = (self.word()?, self.word()?, format == "vsample");
        let fifth = (!samples).then_some((second >> 24) as u8);
        let has_status = if samples { bit(first, 3) || bit(second, 8) } else { bit(second, 23) };
        self.image_with(Fields {
            name,
            dimension: Some(field(first, 0, 3)),
            layered: false,
            addresses: third.to_le_bytes().into_iter().chain(fifth).collect(),
            data: field(second, 0, 8),
            resource: field(second, 9, 7),
            sampler: field(second, 23, 7),
            channels: field(first, 22, 4),
            unnormalized: samples && bit(first, 13),
            short_addresses: bit(first, 6),
            short_data: bit(first, 5),
            has_rarity: has_status || bit(first, 4),
            policy: scope_and_hint(second),
        })
    }

    fn image_with(&mut self, fields: Fields) -> Decoded<Kind> {
        let Fields { name, channels, short_data, .. } = fields;
        let wide = channels == if name.contains("cmpswap") { 0xf } else { 0x3 };
        let operation = Operation::find(name, wide).ok_or(Reject::Unsupported)?;
        let shape =
            fields.dimension.map(|code| Shape::of(code).ok_or(Reject::Unsupported)).transpose()?;
        let is_meaningful = match operation.action {
            Action::Atomic(atomic) => {
                !short_data && channels + 1 == 1 << (atomic.operands * atomic.bytes / 4)
            }
            Action::Gather => channels.is_power_of_two(),
            Action::Query => channels != 0 && !short_data,
            _ => channels != 0,
        };
        if fields.has_rarity || !is_meaningful {
            return Err(Reject::Unsupported);
        }
        let mut image = Image {
            operation,
            shape,
            layered: fields.layered,
            addresses: fields.addresses,
            data: 0,
            resource: self.sgpr(fields.resource, 8)?,
            sampler: if operation.has_sampler() { self.sgpr(fields.sampler, 4)? } else { 0 },
            channels: channels as u8,
            unnormalized: fields.unnormalized,
            short_addresses: fields.short_addresses,
            short_data,
            packs_data: self.family >= Family::Gfx9,
            policy: fields.policy,
        };
        image.data = self.vgpr(fields.data, image.data_words());
        if let Some(shape) = shape {
            let (_, words) = image.address_words(shape);
            // Only from gfx11 on may the last of several registers stand for a run.
            let listed = image.addresses.len();
            if self.family == Family::Gfx10 && listed > 1 && listed < words.into() {
                return Err(Reject::Unsupported);
            }
            image.addresses.truncate(words.into());
        }
        Ok(Kind::Image(Box::new(image)))
    }
}

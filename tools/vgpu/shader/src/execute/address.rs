//! Where each lane of a memory instruction points.

use super::Executor;
use super::host::{Places, Request, Space};
use crate::bits::{bit, field, join, ones, set_bits, signed_field};
use crate::instruction::{Addressing, BufferAddress, Memory, sgpr};
use crate::row::{LANES, Row};
use crate::target::Family;
use crate::vectors::with_wide_vectors;

/// A buffer's descriptor: four scalar registers.
#[derive(Clone, Copy)]
pub(super) struct Resource {
    words: [u32; 4],
    family: Family,
}

impl Resource {
    pub(super) fn base(&self) -> u64 {
        ((join(self.words[0], self.words[1]) << 16) as i64 >> 16) as u64
    }

    fn stride(&self) -> u32 {
        field(self.words[1], 16, 14)
    }

    /// The limit of a scalar load's offset.
    pub(super) fn bytes(&self) -> u64 {
        u64::from(self.words[2]) * u64::from(self.stride().max(1))
    }

    /// The size of the elements in which records are interleaved, if they are.
    fn swizzle(&self) -> Option<u32> {
        match (self.family, self.words[1] >> 30) {
            (_, 0) => None,
            (Family::Gfx11 | Family::Gfx12, size) => Some(2 << size),
            (_, 1) => None,
            (Family::Gfx8, _) => Some(2 << field(self.words[3], 19, 2)),
            _ => Some(4),
        }
    }

    /// How many records are interleaved.
    fn index_stride(&self) -> u32 {
        8 << field(self.words[3], 21, 2)
    }

    fn adds_lane(&self) -> bool {
        bit(self.words[3], 23)
    }

    pub(super) fn format(&self) -> u32 {
        match self.family {
            Family::Gfx8 | Family::Gfx9 => {
                field(self.words[3], 15, 4) | field(self.words[3], 12, 3) << 4
            }
            Family::Gfx10 => field(self.words[3], 12, 7),
            Family::Gfx11 | Family::Gfx12 => field(self.words[3], 12, 6),
        }
    }

    /// What a formatted load puts in each component: 0 is zero, 1 is one, and 4 to 7 are the element's.
    pub(super) fn component_selects(&self) -> [u32; 4] {
        [0, 3, 6, 9].map(|low| field(self.words[3], low, 3))
    }

    /// The scalar offset counts only where the range is in bytes. rocBLAS ends its sums that way.
    fn holds(&self, index: u32, offset: u32, scalar_offset: u32, bytes: u8, indexed: bool) -> bool {
        let (records, stride) = (self.words[2], self.stride());
        let has_record = index < records;
        let end = u64::from(offset) + u64::from(bytes);
        let whole_end = end + u64::from(scalar_offset);
        let (in_bytes, in_record) = (whole_end <= records.into(), end <= stride.into());
        let swizzled = self.swizzle().is_some() && stride != 0;
        match (self.family, field(self.words[3], 28, 2)) {
            // Unless they are swizzled, gfx8 counts records in bytes.
            (Family::Gfx8, _) if !swizzled => {
                u64::from(index) * u64::from(stride) + whole_end <= records.into()
            }
            (Family::Gfx9, _) if stride == 0 || !(indexed || self.adds_lane()) => in_bytes,
            (Family::Gfx8 | Family::Gfx9, _) => has_record && (!swizzled || in_record),
            (_, 1) => has_record,
            (_, 2) => records != 0,
            (_, 3) if !swizzled => in_bytes,
            _ => has_record && in_record,
        }
    }

    fn offset_of(&self, index: u32, offset: u32) -> u64 {
        let Some(element) = self.swizzle() else {
            return u64::from(index) * u64::from(self.stride()) + u64::from(offset);
        };
        let together = self.index_stride();
        let group =
            (index / together).wrapping_mul(self.stride()).wrapping_add(offset & !(element - 1));
        group
            .wrapping_mul(together)
            .wrapping_add(index % together * element + offset % element)
            .into()
    }
}

/// Where byte `offset` of a lane's private segment lies in its wave's scratch, whose words are interleaved.
#[inline(always)]
fn interleave(offset: u32, lane: usize, lanes: usize) -> u64 {
    u64::from(offset & !3) * lanes as u64 + (lane as u64 * 4 + u64::from(offset & 3))
}

impl Executor<'_> {
    pub(super) fn resource(&self, first: u8) -> Resource {
        Resource {
            words: [0, 1, 2, 3].map(|word| self.wave.sgpr(first + word)),
            family: self.launch.family(),
        }
    }

    fn flat_scratch(&self) -> u64 {
        match self.launch.family() {
            Family::Gfx8 => {
                let offset = field(self.wave.sgpr(sgpr::FLAT_SCRATCH + 1), 0, 24);
                self.launch.scratch_origin().wrapping_add(u64::from(offset) << 8)
            }
            Family::Gfx9 => self.wave.pair(sgpr::FLAT_SCRATCH),
            _ => self.wave.flat_scratch,
        }
    }

    /// Fills in the workspace's places for `bytes` at `offset`. Lanes that are out of a buffer's range are left out.
    /// A flat request still needs its [apertures resolved](Self::resolve_apertures).
    #[inline(always)]
    pub(super) fn locate(
        &mut self,
        memory: &Memory,
        offset: i32,
        bytes: u8,
        half: usize,
        lanes: u32,
    ) -> Request {
        let (wave_lanes, first_lane) = (self.wave.lanes(), half * LANES);
        let request = |space, lanes| Request::linear(space, lanes, bytes);
        let private =
            |lanes| Request { stride: 4 * wave_lanes as u64, ..request(Space::Scratch, lanes) };
        let (wave, places) = (&*self.wave, &mut self.workspace.places);
        match memory.addressing {
            Addressing::Flat { vector }
            | Addressing::Global { vector: Some(vector), scalar: None } => {
                let (low, high) = (wave.row(vector, half), wave.row(vector + 1, half));
                fill(places, |lane| join(low[lane], high[lane]).wrapping_add_signed(offset.into()));
                request(Space::Global, lanes)
            }
            Addressing::Global { vector, scalar } => {
                let base =
                    scalar.map_or(0, |first| wave.pair(first)).wrapping_add_signed(offset.into());
                match vector.map(|vector| wave.row(vector, half)) {
                    Some(row) => fill(places, |lane| base.wrapping_add(row[lane].into())),
                    None => fill(places, |lane| base.wrapping_add(4 * (first_lane + lane) as u64)),
                }
                request(Space::Global, lanes)
            }
            Addressing::Scratch { vector, scalar } => {
                let base = scalar.map_or(0, |number| wave.sgpr(number)).wrapping_add_signed(offset);
                let row = vector.map_or(Row::splat(0), |vector| *wave.row(vector, half));
                let scratch = self.flat_scratch();
                fill(&mut self.workspace.places, |lane| {
                    scratch.wrapping_add(interleave(
                        base.wrapping_add(row[lane]),
                        first_lane + lane,
                        wave_lanes,
                    ))
                });
                private(lanes)
            }
            Addressing::Lds { vector: Some(vector) } | Addressing::LdsPair { vector, .. } => {
                let row = wave.row(vector, half);
                fill(places, |lane| row[lane].wrapping_add_signed(offset).into());
                // On gfx8, `m0` is the size of the LDS that the wave may use.
                let limit = wave.sgpr(sgpr::M0);
                if self.launch.family() == Family::Gfx8 && limit < self.launch.dispatch.lds_bytes {
                    let beyond = set_bits(lanes).filter(|&lane| places[lane] >= limit.into());
                    return request(
                        Space::Lds,
                        beyond.fold(lanes, |lanes, lane| lanes & !(1 << lane)),
                    );
                }
                request(Space::Lds, lanes)
            }
            Addressing::LdsToLds { vector, .. } => {
                fill(places, |lane| field(wave.row(vector, half)[lane], 0, 17).into());
                request(Space::Lds, lanes)
            }
            Addressing::Lds { vector: None } => self.locate_lds_by_lane(offset, bytes, half, lanes),
            Addressing::Buffer(address) => {
                let skipped = (offset - memory.offset) as u32;
                self.locate_in_buffer(&address, offset, skipped, bytes, half, lanes)
            }
        }
    }

    /// Where in LDS an instruction with no data register finds its operand.
    pub(super) fn locate_operand(&mut self, memory: &Memory, half: usize, lanes: u32) -> Request {
        let bytes = memory.action.dwords() * 4;
        let Addressing::LdsToLds { vector, distance } = memory.addressing else {
            return self.locate_lds_by_lane(memory.offset, bytes, half, lanes);
        };
        let row = self.wave.row(vector, half);
        fill(&mut self.workspace.places, |lane| {
            let words = if distance >> 15 != 0 {
                signed_field(row[lane], 17, 15)
            } else {
                signed_field(distance.into(), 0, 15)
            };
            field(row[lane], 0, 17).wrapping_add_signed(4 * words).into()
        });
        Request::linear(Space::Lds, lanes, bytes)
    }

    /// Consecutive words of LDS, from `m0`. Wider accesses take four words each.
    pub(super) fn locate_lds_by_lane(
        &mut self,
        offset: i32,
        bytes: u8,
        half: usize,
        lanes: u32,
    ) -> Request {
        let address_bits = self.launch.design().lds_bytes.next_power_of_two().ilog2();
        let base = field(self.wave.sgpr(sgpr::M0), 0, address_bits).wrapping_add_signed(offset);
        let stride = if bytes > 4 { 16 } else { 4 };
        fill(&mut self.workspace.places, |lane| {
            u64::from(base) + stride * (half * LANES + lane) as u64
        });
        Request::linear(Space::Lds, lanes, bytes)
    }

    /// Divides a flat request among global memory, LDS and scratch, and rewrites the places of the last two.
    pub(super) fn resolve_apertures(&mut self, request: Request, half: usize) -> [Request; 3] {
        let (dispatch, scratch, wave_lanes) =
            (&self.launch.dispatch, self.flat_scratch(), self.wave.lanes());
        let (shared, private) = with_wide_vectors(
            &mut self.workspace.places,
            #[inline(always)]
            |places, _| {
                let (mut shared, mut private) = (0, 0);
                for (lane, place) in places.iter_mut().enumerate() {
                    let (window, offset) = (*place & !ones(32), *place as u32);
                    let (is_shared, is_private) =
                        (window == dispatch.shared_aperture, window == dispatch.private_aperture);
                    let in_scratch =
                        scratch.wrapping_add(interleave(offset, half * LANES + lane, wave_lanes));
                    *place = if is_shared {
                        offset.into()
                    } else if is_private {
                        in_scratch
                    } else {
                        *place
                    };
                    shared |= u32::from(is_shared) << lane;
                    private |= u32::from(is_private & !is_shared) << lane;
                }
                (shared, private)
            },
        );
        [
            Request { lanes: request.lanes & !(shared | private), ..request },
            Request { space: Space::Lds, lanes: request.lanes & shared, ..request },
            Request {
                space: Space::Scratch,
                lanes: request.lanes & private,
                stride: 4 * wave_lanes as u64,
                ..request
            },
        ]
    }

    /// Whether this is the descriptor that the wave got for its scratch, with or without its slot's offset.
    pub(super) fn is_scratch(&self, resource: &Resource) -> bool {
        let given = Resource { words: self.launch.scratch_descriptor(), ..*resource };
        let offset = resource.base().wrapping_sub(given.base());
        !self.launch.design().architected_flat_scratch
            && resource.words[2..] == given.words[2..]
            && (offset == 0 || offset == self.wave.scratch_offset)
    }

    /// `offset` includes the `skipped` bytes of the access that come before these.
    #[inline(always)]
    fn locate_in_buffer(
        &mut self,
        address: &BufferAddress,
        offset: i32,
        skipped: u32,
        bytes: u8,
        half: usize,
        lanes: u32,
    ) -> Request {
        let resource = self.resource(address.resource);
        let scalar_offset = self.wave.uniform(address.scalar_offset, self.launch) as u32;
        let is_scratch = self.is_scratch(&resource);
        let row = |register: Option<u8>| {
            register.map_or(Row::splat(0), |register| *self.wave.row(register, half))
        };
        let (indexes, mut offsets) = (row(address.index), row(address.offset));
        offsets.update(|value| value.wrapping_add_signed(offset));
        let (wave_lanes, first_lane) = (self.wave.lanes(), half * LANES);
        let stride =
            if resource.swizzle() == Some(4) { 4 * u64::from(resource.index_stride()) } else { 4 };
        let space = if is_scratch { Space::Scratch } else { Space::Global };
        let (base, places) = (resource.base(), &mut self.workspace.places);

        if is_scratch
            && stride == 4 * wave_lanes as u64
            && resource.adds_lane()
            && address.index.is_none()
        {
            // A negative offset from the stack pointer wraps around in 32 bits.
            fill(places, |lane| {
                let offset = interleave(offsets[lane], first_lane + lane, wave_lanes) as u32;
                base.wrapping_add(offset.wrapping_add(scalar_offset).into())
            });
            return Request { space, lanes, bytes, stride };
        }
        if address.index.is_none() && !resource.adds_lane() && resource.swizzle().is_none() {
            let active = Row::from_mask(lanes);
            let starts = Row::from_fn(|lane| offsets[lane].wrapping_sub(skipped) & active[lane]);
            let farthest = starts.greatest().checked_add(skipped);
            if farthest.is_some_and(|offset| resource.holds(0, offset, scalar_offset, bytes, false))
            {
                let base = base.wrapping_add(scalar_offset.into());
                fill(places, |lane| base.wrapping_add(offsets[lane].into()));
                return Request { space, lanes, bytes, stride };
            }
        }
        let mut in_range = 0;
        for lane in set_bits(lanes) {
            let index = indexes[lane].wrapping_add(if resource.adds_lane() {
                (first_lane + lane) as u32
            } else {
                0
            });
            places[lane] = base
                .wrapping_add(resource.offset_of(index, offsets[lane]) + u64::from(scalar_offset));
            // An access that starts just below 4 GiB does not wrap around into the buffer.
            // rocBLAS turns a lane off with the offset -1.
            let holds = offsets[lane] >= skipped
                && resource.holds(
                    index,
                    offsets[lane],
                    scalar_offset,
                    bytes,
                    address.index.is_some(),
                );
            in_range |= u32::from(is_scratch || holds) << lane;
        }
        Request { space, lanes: in_range, bytes, stride }
    }
}

/// Through a copy, so that the compiler knows that the places overlap no register.
#[inline(always)]
fn fill(places: &mut Places, place: impl Fn(usize) -> u64) {
    let mut filled = [0; LANES];
    for (lane, slot) in filled.iter_mut().enumerate() {
        *slot = place(lane);
    }
    *places = filled;
}

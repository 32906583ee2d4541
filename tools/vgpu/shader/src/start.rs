//! The state in which a wave starts, as its kernel descriptor asks for it.

use crate::bits::{bit, field, ones};
use crate::instruction::sgpr;
use crate::launch::Launch;
use crate::mode::Mode;
use crate::row::{LANES, Row};
use crate::target::Family;
use crate::vectors::with_wide_vectors;
use crate::wave::{Activity, GARBAGE, Wave, half_of};

/// Where on the chip a work-group runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ComputeUnit {
    /// The XCC, on a chip that has several.
    pub xcc: u32,
    /// The shader engine in that XCC.
    pub engine: u32,
    /// The shader array in that engine.
    pub array: u32,
    /// The unit in that array. From gfx10 on, each two are a work-group processor.
    pub number: u32,
}

/// A work-group's place in the grid.
#[derive(Clone, Copy)]
pub(crate) struct Placement {
    pub id: [u32; 3],
    /// Less than the dispatch's group size at the grid's far edges.
    pub size: [u32; 3],
    pub first_scratch_slot: u32,
}

impl Placement {
    pub(crate) fn items(&self) -> u32 {
        self.size.iter().product()
    }
}

impl Wave {
    pub(crate) fn start(&mut self, launch: &Launch, group: &Placement, index: u32) {
        let dispatch = &launch.dispatch;
        let scratch_offset = (u64::from(group.first_scratch_slot) + u64::from(index))
            * u64::from(dispatch.scratch.wave_bytes);
        let scratch = launch
            .scratch_origin()
            .wrapping_add(dispatch.scratch.backing_address)
            .wrapping_add(scratch_offset);
        *self = Self {
            activity: Activity::Running,
            pc: launch.entry() & !3,
            mode: Mode::initial(launch.design(), launch.rsrc1()),
            vgprs: std::mem::take(&mut self.vgprs),
            vgpr_count: launch.vgprs() as u16,
            accumulator_count: launch.accumulators() as u16,
            awaits_arguments: !launch.preloaded_words().is_empty(),
            sgpr_count: launch.sgprs() as u8,
            halves: launch.wave_size() as usize / LANES,
            index,
            scratch_offset,
            scratch: scratch
                ..scratch.saturating_add(
                    launch.scratch_needed().min(dispatch.scratch.wave_bytes.into()),
                ),
            ..Self::default()
        };
        if launch.design().architected_flat_scratch && launch.has_private_segment() {
            if launch.family().is_gcn() {
                self.set_pair(sgpr::FLAT_SCRATCH, scratch);
            } else {
                self.flat_scratch = scratch;
            }
        }
        self.set_pair(sgpr::ZERO, 0);
        self.set_sgpr(sgpr::ONES, u32::MAX);
        self.start_user_sgprs(launch);
        self.start_system_sgprs(launch, group);
        self.start_temporaries(launch, group);
        self.start_vgprs(launch, group);
    }

    fn start_user_sgprs(&mut self, launch: &Launch) {
        let dispatch = &launch.dispatch;
        let address = |value: u64| [value as u32, (value >> 32) as u32, 0, 0];
        let flat_scratch = match launch.family() {
            Family::Gfx8 => {
                [dispatch.scratch.backing_address as u32, dispatch.scratch.wave_bytes / 64, 0, 0]
            }
            _ => address(dispatch.scratch.backing_address),
        };
        let values = [
            launch.scratch_descriptor(),
            address(dispatch.packet_address),
            address(dispatch.queue_address),
            address(dispatch.kernarg_address),
            address(dispatch.dispatch_id),
            flat_scratch,
            [dispatch.private_bytes.wrapping_add(3) & !3, 0, 0, 0],
        ];
        let words =
            values.iter().zip(launch.user_sgpr_sizes()).flat_map(|(value, size)| &value[..size]);
        for (register, word) in self.sgprs.iter_mut().zip(words) {
            *register = *word;
        }
    }

    fn start_system_sgprs(&mut self, launch: &Launch, group: &Placement) {
        let (rsrc2, family) = (launch.rsrc2(), launch.family());
        let mut info =
            u32::from(self.index == 0) << 31 | group.items().div_ceil(launch.wave_size());
        if family >= Family::Gfx10 {
            info |= self.index << 20;
        }
        let id =
            |axis: usize| (bit(rsrc2, 7 + axis as u32) && family < Family::Gfx12, group.id[axis]);
        let values = [
            id(0),
            id(1),
            id(2),
            (bit(rsrc2, 10), info),
            (
                launch.has_private_segment() && !launch.design().architected_flat_scratch,
                self.scratch_offset as u32,
            ),
        ];
        let words = values.into_iter().filter_map(|(enabled, value)| enabled.then_some(value));
        for (register, word) in self.sgprs[launch.user_sgpr_count()..].iter_mut().zip(words) {
            *register = word;
        }
    }

    /// What a trap handler finds out about the wave. From gfx12 on, the kernel reads its ids there too.
    fn start_temporaries(&mut self, launch: &Launch, group: &Placement) {
        let packet = field(launch.dispatch.dispatch_id as u32, 0, 25);
        let temporaries = &mut self.sgprs[sgpr::TTMP.into()..][..16];
        temporaries.fill(0);
        match launch.family() {
            Family::Gfx8 => {}
            Family::Gfx12 => {
                let [x, y, z] = group.id;
                let (has_y, has_z) = (field(launch.rsrc2(), 8, 2) != 0, bit(launch.rsrc2(), 9));
                temporaries[7] =
                    if has_y { y & 0xffff } else { 0 } | if has_z { z << 16 } else { 0 };
                temporaries[8] = packet | self.index << 25 | u32::from(has_y) << 30;
                temporaries[9] = x;
            }
            _ => {
                temporaries[8..11].copy_from_slice(&group.id);
                temporaries[11] = self.index;
                if launch.design().packet_index_in_ttmp11 {
                    temporaries[11] |= packet << 6;
                } else {
                    temporaries[6] = packet;
                }
            }
        }
    }

    fn start_vgprs(&mut self, launch: &Launch, group: &Placement) {
        self.rows_per_half = usize::from(self.vgpr_count + self.accumulator_count) + 3;
        let setting = self.setting();
        self.vgprs.resize(setting.rows(), Row::default());
        with_wide_vectors(
            &mut &mut self.vgprs[..setting.register_rows()],
            #[inline(always)]
            |rows, _| rows.fill(Row::splat(GARBAGE)),
        );

        let first = self.index * launch.wave_size();
        let active = (group.items() - first).min(launch.wave_size());
        self.set_pair(sgpr::EXEC, ones(active));

        let axes = field(launch.rsrc2(), 11, 2).min(2) as usize + 1;
        let packed = launch.design().packs_work_item_ids;
        let [width, height, _] = group.size;
        if group.size[1..] == [1, 1] {
            let lanes = ones(active);
            for half in 0..self.halves {
                let ids = Row::from_fn(|lane| first + (half * LANES + lane) as u32);
                self.row_mut(0u8, half).merge(&ids, half_of(lanes, half), u32::MAX);
                for axis in 1..if packed { 1 } else { axes } {
                    self.row_mut(axis, half).merge(&Row::splat(0), half_of(lanes, half), u32::MAX);
                }
            }
            return;
        }
        let mut id = [first % width, first / width % height, first / width / height];
        for lane in 0..active as usize {
            if packed {
                self.set_lane(
                    0u8,
                    lane,
                    (0..axes).fold(0, |all, axis| all | id[axis] << (10 * axis)),
                );
            } else {
                (0..axes).for_each(|axis| self.set_lane(axis as u8, lane, id[axis]));
            }
            id = match id {
                [x, y, z] if x + 1 < width => [x + 1, y, z],
                [_, y, z] if y + 1 < height => [0, y + 1, z],
                [_, _, z] => [0, 0, z + 1],
            };
        }
    }
}

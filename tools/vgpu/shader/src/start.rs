//! The state in which a wave starts, as its kernel descriptor asks for it.

use crate::bits::{bit, field, ones};
use crate::instruction::sgpr;
use crate::launch::Launch;
use crate::mode::Mode;
use crate::row::{LANES, Row};
use crate::target::Family;
use crate::wave::{Activity, DIRT, Wave};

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
        let scratch = dispatch.scratch.backing_address.wrapping_add(scratch_offset);
        *self = Self {
            activity: Activity::Running,
            pc: launch.entry() & !3,
            mode: Mode::initial(launch.rsrc1()),
            vgprs: std::mem::take(&mut self.vgprs),
            vgpr_count: launch.vgprs() as u16,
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
        if dispatch.target.family().has_architected_flat_scratch() && launch.has_private_segment() {
            self.flat_scratch = scratch;
        }
        self.set_pair(sgpr::ZERO, 0);
        self.start_user_sgprs(launch);
        self.start_system_sgprs(launch, group);
        self.start_vgprs(launch, group);
    }

    fn start_user_sgprs(&mut self, launch: &Launch) {
        let dispatch = &launch.dispatch;
        let address = |value: u64| [value as u32, (value >> 32) as u32, 0, 0];
        let values = [
            launch.scratch_descriptor(),
            address(dispatch.packet_address),
            address(dispatch.queue_address),
            address(dispatch.kernarg_address),
            address(dispatch.dispatch_id),
            address(dispatch.scratch.backing_address),
            [dispatch.private_bytes.wrapping_add(3) & !3, 0, 0, 0],
        ];
        let words =
            values.iter().zip(launch.user_sgpr_sizes()).flat_map(|(value, size)| &value[..size]);
        for (register, word) in self.sgprs.iter_mut().zip(words) {
            *register = *word;
        }
    }

    fn start_system_sgprs(&mut self, launch: &Launch, group: &Placement) {
        let dispatch = &launch.dispatch;
        let (rsrc2, family) = (launch.rsrc2(), dispatch.target.family());
        let mut info =
            u32::from(self.index == 0) << 31 | group.items().div_ceil(launch.wave_size());
        if family >= Family::Gfx10 {
            info |= self.index << 20;
        }
        let values = [
            (bit(rsrc2, 7), group.id[0]),
            (bit(rsrc2, 8), group.id[1]),
            (bit(rsrc2, 9), group.id[2]),
            (bit(rsrc2, 10), info),
            (
                launch.has_private_segment() && !family.has_architected_flat_scratch(),
                self.scratch_offset as u32,
            ),
        ];
        let words = values.into_iter().filter_map(|(enabled, value)| enabled.then_some(value));
        for (register, word) in self.sgprs[launch.user_sgpr_count()..].iter_mut().zip(words) {
            *register = word;
        }

        // What a trap handler finds out about the wave.
        let temporaries = &mut self.sgprs[sgpr::TTMP.into()..][..16];
        temporaries.fill(0);
        temporaries[6] = field(dispatch.dispatch_id as u32, 0, 25);
        temporaries[8..11].copy_from_slice(&group.id);
        temporaries[11] = self.index;
    }

    fn start_vgprs(&mut self, launch: &Launch, group: &Placement) {
        self.vgprs.clear();
        self.rows_per_half = usize::from(self.vgpr_count) + 3;
        self.vgprs.resize(self.rows_per_half * self.halves, Row::splat(DIRT));

        let first = self.index * launch.wave_size();
        let active = (group.items() - first).min(launch.wave_size());
        self.set_pair(sgpr::EXEC, ones(active));

        let axes = field(launch.rsrc2(), 11, 2).min(2) as usize + 1;
        let packed = launch.dispatch.target.family().packs_work_item_ids();
        let [width, height, _] = group.size;
        let mut id = [first % width, first / width % height, first / width / height];
        for lane in 0..active as usize {
            if packed {
                self.set_lane(
                    0,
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

//! The order in which waves and groups run, chosen so that a missing barrier or atomic gives a wrong result.
//!
//! A wave runs as far as it can, so it overtakes the others wherever a barrier is missing. That alone would hide a
//! store that others need, if its wave came first, and every update that should be atomic. So some groups also *hold*
//! such stores until the others have had a turn. A card may do all of this, so no right program notices.

/// The groups at each end of a grid that start out of order. In between, a group may spin until an earlier one has
/// ended, as a scan's do, and that would be slow.
const END_GROUPS: u64 = 4;

/// The most stores that a wave holds between two barriers.
const HOLDS_OF_WAVE: u8 = 16;

/// The most times that a group stands aside for the others.
pub(crate) const HOLDS_OF_GROUP: u8 = 8;

/// Holding can stand in for a barrier, so it is left out after one barrier in this many.
const HOLDING_PERIOD: u64 = 4;

/// The order of one dispatch's groups.
#[derive(Clone, Copy, Debug)]
pub struct GroupOrder {
    /// Chooses among the orders.
    pub seed: u64,
    /// How many groups there are.
    pub groups: u64,
    /// How many can be resident at once.
    pub residents: u32,
    /// Whether a group's waves run in step instead, which hides races as a card tends to.
    pub in_step: bool,
}

/// How the waves of one group take turns.
#[derive(Clone, Copy, Debug, Default)]
pub struct WaveOrder {
    key: u64,
    pub(crate) holds_stores: bool,
    pub(crate) has_other_groups: bool,
    pub(crate) is_in_step: bool,
}

/// Which of `count` comes at `position`. Key 0 gives 0, 3, 1, 2, in which each end precedes its neighbour, and
/// neighbours meet in both orders. An odd key mirrors that, and the other bits rotate it.
fn outside_in(position: u64, count: u64, key: u64) -> u64 {
    let inward = position / 2;
    let index = if (position ^ key) & 1 == 0 { inward } else { count - 1 - inward };
    let rotated = index + ((((key / 2).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) * count) >> 32);
    if rotated < count { rotated } else { rotated - count }
}

impl GroupOrder {
    /// The number of the group that starts at `position`, and the order of its waves.
    pub fn at(self, position: u64) -> (u64, WaveOrder) {
        let Self { seed, groups, residents, in_step: is_in_step } = self;
        let (first, count) = match position {
            _ if groups <= 2 * END_GROUPS => (0, groups),
            ..END_GROUPS => (0, END_GROUPS),
            _ if position >= groups - END_GROUPS => (groups - END_GROUPS, END_GROUPS),
            _ => (position, 1),
        };
        // A group that waits for an earlier one must not keep it from starting.
        let fits = count <= residents.into();
        let number =
            if fits { first + outside_in(position - first, count, seed ^ 1) } else { position };
        let holds_stores =
            !is_in_step && (count > 1 || position == 0 || position.is_power_of_two());
        (
            number,
            WaveOrder {
                key: seed ^ number,
                holds_stores,
                has_other_groups: groups > 1,
                is_in_step,
            },
        )
    }
}

impl WaveOrder {
    /// Whether stores are held after this many barriers.
    pub(crate) fn holds_after(self, barriers: u64) -> bool {
        barriers.wrapping_add(self.key) % HOLDING_PERIOD != HOLDING_PERIOD - 1
    }

    /// Puts the numbers of the waves in their order after this many barriers.
    pub(crate) fn arrange(self, waves: &mut [u8], barriers: u64) {
        let (count, key) = (waves.len() as u64, self.key ^ u64::from(!self.holds_after(barriers)));
        for (position, wave) in (0..).zip(waves) {
            *wave = outside_in(position, count, key) as u8;
        }
    }
}

/// For whom a wave holds a store.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Hold {
    Waves,
    Groups,
}

/// Where an access goes: the addresses of its first and its last lane, which are enough to tell it from others.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Footprint([u32; 2]);

impl Footprint {
    /// `lanes` must not be empty.
    #[inline(always)]
    pub(crate) fn of(lanes: u32, address: impl Fn(usize) -> u32) -> Self {
        Self(
            [lanes.trailing_zeros(), 31 - lanes.leading_zeros()]
                .map(|it| address(it as usize % 32)),
        )
    }
}

/// Decides which of a wave's stores are held.
#[derive(Default)]
pub(crate) struct Holds {
    /// How many more may be. While none may, loads need not be noted.
    left: u8,
    only_global_updates: bool,
    loads: [Option<Footprint>; 8],
    next_load: u8,
    has_used_lds: bool,
    /// The instruction that was held last. It goes ahead when the wave comes back to it, as do its repeats in a loop.
    held_at: u64,
}

impl Holds {
    /// For a wave that has passed this many barriers.
    pub(crate) fn new(order: WaveOrder, barriers: u64) -> Self {
        let left = if order.holds_stores { HOLDS_OF_WAVE } else { 0 };
        Self { left, only_global_updates: !order.holds_after(barriers), ..Self::default() }
    }

    pub(crate) fn pass_barrier(&mut self, order: WaveOrder, barriers: u64) {
        // An update of global memory may span a barrier, which means nothing to other groups.
        *self = Self { loads: self.loads, next_load: self.next_load, ..Self::new(order, barriers) };
    }

    #[inline(always)]
    pub(crate) fn are_possible(&self) -> bool {
        self.left != 0
    }

    #[inline(always)]
    pub(crate) fn note_load(&mut self, footprint: Footprint, is_lds: bool) {
        self.next_load = self.next_load.wrapping_add(1);
        self.loads[usize::from(self.next_load) % self.loads.len()] = Some(footprint);
        self.has_used_lds |= is_lds;
    }

    /// Whether the store at `pc`, by this many lanes, should wait.
    pub(crate) fn decide(
        &mut self,
        pc: u64,
        footprint: Footprint,
        lanes: u32,
        is_lds: bool,
    ) -> Option<Hold> {
        let is_update = self.loads.contains(&Some(footprint));
        // After a read of LDS, a store may be one that comes too early, and must not be delayed.
        let is_for_others = lanes == 1 || is_lds && !self.has_used_lds;
        self.has_used_lds |= is_lds;
        let hold = match () {
            () if pc == self.held_at => return None,
            () if is_update && !is_lds => Hold::Groups,
            () if (is_update || is_for_others) && !self.only_global_updates => Hold::Waves,
            () => return None,
        };
        (self.held_at, self.left) = (pc, self.left - 1);
        Some(hold)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_group_starts_once_and_none_keeps_an_earlier_one_out() {
        for (seed, groups, residents) in (0..2000).map(|n| (n / 200, n % 20 + 1, n / 20 % 10 + 1)) {
            let order = GroupOrder { seed, groups, residents: residents as u32, in_step: false };
            let mut numbers: Vec<_> = (0..groups).map(|position| order.at(position).0).collect();
            for (position, number) in numbers.iter().enumerate() {
                let ahead = numbers[..position].iter().filter(|&other| other > number).count();
                assert!((ahead as u64) < residents, "{order:?}");
            }
            numbers.sort_unstable();
            assert_eq!(numbers, Vec::from_iter(0..groups), "{order:?}");
        }
    }

    #[test]
    fn every_wave_has_one_place() {
        for (key, count) in (0..640).map(|n| (n / 32, n % 32 + 1)) {
            let mut waves = vec![0; count as usize];
            WaveOrder { key, ..WaveOrder::default() }.arrange(&mut waves, 0);
            waves.sort_unstable();
            assert_eq!(waves, Vec::from_iter(0..count as u8), "key {key}");
        }
    }
}

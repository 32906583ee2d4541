//! Mistakes among the lanes of one wave. They run together, so there are only these two.

use super::Inspector;
use crate::bits::{ones, set_bits};
use crate::check::effects::{Register, VECTOR};
use crate::check::sighting::Bug;
use crate::execute::host::{Request, Space};
use crate::row::LANES;

impl Inspector<'_, '_> {
    pub(super) fn check_lanes_at_barrier(&mut self) {
        let launch = self.executor.launch;
        let items: u32 = launch.size_of_group(self.executor.group).iter().product();
        let lanes = (items - self.wave * launch.wave_size()).min(launch.wave_size());
        let (exec, all) = (self.executor.wave.exec(), ones(lanes));
        if exec & all != all && exec != 0 {
            let waiting = self.actor("waits", exec.trailing_zeros() as usize);
            let absent = self.actor("is not there", exec.trailing_ones() as usize);
            self.report(Bug::SkippedBarrier, &[waiting, absent], None, || {
                "only some work-items of a wave reach a barrier".to_owned()
            });
        }
    }

    /// Of two lanes that store different values to one place, only one's arrives. `data` is the first register of what
    /// they store, and how many bits into it that starts.
    pub(super) fn check_lanes_of_store(
        &mut self,
        request: Request,
        half: usize,
        data: (Register, u32),
    ) {
        let places = &self.executor.workspace.places;
        if request.lanes == u32::MAX
            && places.windows(2).fold(true, |all, it| all & (it[0] < it[1]))
        {
            return;
        }
        let differ = |one: usize, other: usize| {
            let stored = (ones(8 * u32::from(request.bytes.min(4))) as u32) << data.1;
            (data.0..).take(request.bytes.div_ceil(4).into()).any(|register| {
                let value = |lane| self.executor.wave.lane(register - VECTOR, half * LANES + lane);
                (value(one) ^ value(other)) & stored != 0
            })
        };
        // The last lane with each hash of a place. A collision at worst hides a race.
        let mut holders = [u8::MAX; 256];
        let pair = set_bits(request.lanes).find_map(|lane| {
            let hash = places[lane].wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56;
            let other = usize::from(std::mem::replace(&mut holders[hash as usize], lane as u8));
            (places.get(other) == Some(&places[lane]) && differ(lane, other))
                .then_some([lane, other])
        });
        if let Some(pair) = pair {
            let (address, sides) =
                (places[pair[0]], pair.map(|it| self.actor("writes", half * LANES + it)));
            let allocation = match request.space {
                Space::Global if let Some(index) = self.recent_around(address) => {
                    Some((self.watch.recent[index].address, self.watch.recent[index].bytes))
                }
                Space::Lds if address < self.executor.launch.dispatch.lds_bytes.into() => None,
                _ => return,
            };
            self.report(Bug::Race, &sides, allocation, || {
                let (start, name) = allocation.map_or((0, "the LDS"), |it| (it.0, "an allocation"));
                let byte = address.wrapping_sub(start) as i64;
                format!("two work-items of a wave write different values to byte {byte} of {name}")
            });
        }
    }
}

//! Shows a wave's loads and stores to its [`Holds`](crate::order::Holds).

use super::Executor;
use super::host::{Request, Space};
use super::memory::Half;
use crate::instruction::{Addressing, Memory};
use crate::order::{Footprint, Hold};
use crate::wave::half_of;

impl Executor<'_> {
    #[inline(always)]
    fn footprint(&self, request: Request) -> Option<Footprint> {
        (request.space != Space::Scratch && request.lanes != 0)
            .then(|| Footprint::of(request.lanes, |lane| self.workspace.places[lane] as u32))
    }

    #[inline(always)]
    pub(super) fn note_load(&mut self, request: Request) {
        if self.wave.holds.are_possible()
            && let Some(footprint) = self.footprint(request)
        {
            self.wave.holds.note_load(footprint, request.space == Space::Lds);
        }
    }

    /// Whether a store of `bytes` should wait. The first half with an active lane speaks for the wave.
    #[inline(never)]
    pub(super) fn hold_of(&mut self, store: &Memory, bytes: u8) -> Option<Hold> {
        let (exec, index) = (self.wave.exec(), self.wave.first_active_lane() / 32);
        let offset = match store.addressing {
            Addressing::LdsPair { offsets, unit, .. } => i32::from(offsets[0]) * i32::from(unit),
            _ => store.offset,
        };
        let requests =
            self.requests(store, offset, bytes, Half { index, lanes: half_of(exec, index) });
        let (space, footprint) =
            requests.into_iter().flatten().find_map(|it| Some((it.space, self.footprint(it)?)))?;
        self.wave.holds.decide(self.wave.pc, footprint, exec.count_ones(), space == Space::Lds)
    }
}

//! The prefetches that wait for their signals. A query reports where the latest will put a page.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use hsa_core::Session;
use hsa_core::memory::{Change, Location, Svm, svm};
use hsa_core::sync::Mutex;
use hsa_core::transfer::AsyncCopies;

use crate::handle::Handle;
use crate::signal::{self, dead_peers};
use crate::status::Outcome;

#[derive(Default)]
pub struct Prefetches(Mutex<State>);

#[derive(Default)]
struct State {
    /// By their first address. A later prefetch takes its pages from earlier ones.
    targets: BTreeMap<u64, Target>,
    count: u64,
}

#[derive(Clone)]
struct Target {
    pages: Range<u64>,
    to: Location,
    prefetch: u64,
}

/// What is done with one range.
pub struct Move {
    pub bytes: Range<u64>,
    /// Whether its contents are given up first, so that they need not move.
    pub discards: bool,
    pub to: Option<Location>,
}

/// A prefetch is listed until this is dropped.
struct Listed(Arc<Prefetches>, Target);

impl Drop for Listed {
    fn drop(&mut self) {
        let Self(prefetches, Target { pages, prefetch, .. }) = self;
        let is_own = |_: &u64, target: &mut Target| target.prefetch == *prefetch;
        prefetches.0.lock().targets.extract_if(pages.clone(), is_own).for_each(drop);
    }
}

impl State {
    /// The targets that have some of these pages, in order.
    fn overlapping(&self, pages: &Range<u64>) -> Vec<Target> {
        let below_end = self.targets.range(..pages.end).rev().map(|(_, target)| target);
        let mut met: Vec<_> =
            below_end.take_while(|it| it.pages.end > pages.start).cloned().collect();
        met.reverse();
        met
    }
}

impl Move {
    fn make(&self, session: &Session, pages: Range<u64>) -> hsa_core::Result<()> {
        let Range { start, end } = self.bytes;
        if self.discards {
            // SAFETY: the client has given up the contents.
            unsafe { session.virtual_memory().discard(start, (end - start) as usize) }?;
        }
        // SAFETY: moving the pages gives no GPU more access to them.
        self.to
            .map_or(Ok(()), |to| unsafe { session.locks().manage(pages, &[Change::Prefetch(to)]) })
    }
}

impl Prefetches {
    /// Makes the moves once each of `after` has been zero, and then decrements `done`.
    pub fn start(
        self: &Arc<Self>,
        session: &Arc<Session>,
        copies: &AsyncCopies,
        moves: Vec<Move>,
        after: &[Handle],
        done: Option<Handle>,
    ) -> Outcome {
        let gpu = moves.iter().find_map(|it| match it.to? {
            Location::Gpu(gpu) => Some(gpu),
            Location::Host => None,
        });
        let work = ("a prefetch or a discard", gpu);
        let pages =
            moves.iter().map(|it| svm::pages(it.bytes.start, it.bytes.end - it.bytes.start));
        let pages = pages.collect::<hsa_core::Result<Vec<_>>>()?;
        dead_peers::submit_and_watch(session, work, after, done, || {
            // A call that is refused must not displace the prefetches that are listed.
            let after =
                after.iter().map(|&it| signal::share(session, it)).collect::<Outcome<_>>()?;
            let done = done.map(|it| signal::share(session, it)).transpose()?;
            let listed = moves
                .iter()
                .zip(&pages)
                .filter_map(|(it, pages)| Some(self.list(pages.clone(), it.to?)));
            let (listed, session): (Vec<_>, _) = (listed.collect(), session.clone());
            Ok(copies.run_after(work, after, done, move || {
                let outcome =
                    moves.iter().zip(pages).try_for_each(|(it, pages)| it.make(&session, pages));
                drop(listed);
                outcome
            })?)
        })
    }

    fn list(self: &Arc<Self>, pages: Range<u64>, to: Location) -> Listed {
        let state = &mut *self.0.lock();
        state.count += 1;
        let met = state.overlapping(&pages);
        met.iter().for_each(|it| _ = state.targets.remove(&it.pages.start));
        let below = met.first().map(|it| Target { pages: it.pages.start..pages.start, ..*it });
        let above = met.last().map(|it| Target { pages: pages.end..it.pages.end, ..*it });
        let target = Target { pages, to, prefetch: state.count };
        let targets = [below, Some(target.clone()), above].into_iter().flatten();
        state
            .targets
            .extend(targets.filter(|it| !it.pages.is_empty()).map(|it| (it.pages.start, it)));
        Listed(self.clone(), target)
    }

    /// Where the latest prefetch of each page goes or went, if that is one place for them all.
    pub fn destination(&self, svm: &Svm, pages: Range<u64>) -> hsa_core::Result<Option<Location>> {
        let waiting = self.0.lock().overlapping(&pages);
        let mut places: Vec<_> = waiting.iter().map(|target| Some(target.to)).collect();
        let starts = [pages.start].into_iter().chain(waiting.iter().map(|target| target.pages.end));
        let ends = waiting.iter().map(|target| target.pages.start).chain([pages.end]);
        for (start, end) in starts.zip(ends).filter(|(start, end)| start < end) {
            places.push(svm.attributes(start..end)?.prefetched);
        }
        places.dedup();
        Ok(if let [place] = places[..] { place } else { None })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_later_prefetch_takes_pages_and_each_ends_by_itself() {
        let prefetches = Arc::<Prefetches>::default();
        let listed = |pages| {
            let targets = prefetches.0.lock().overlapping(&pages);
            targets.into_iter().map(|it| (it.pages, it.prefetch)).collect::<Vec<_>>()
        };
        let [first, second, _third] =
            [0..10, 3..5, 4..7].map(|it| prefetches.list(it, Location::Host));
        assert_eq!(listed(0..20), [(0..3, 1), (3..4, 2), (4..7, 3), (7..10, 1)]);
        assert_eq!(listed(3..5), [(3..4, 2), (4..7, 3)]);
        drop(first);
        assert_eq!(listed(0..20), [(3..4, 2), (4..7, 3)]);
        drop(second);
        assert_eq!(listed(0..20), [(4..7, 3)]);
    }
}

//! The prefetches that wait for their signals. A query reports where the latest will put a page.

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
    /// In the order of their addresses. A later prefetch takes its pages from earlier ones.
    targets: Vec<Target>,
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
struct Listed(Arc<Prefetches>, u64);

impl Drop for Listed {
    fn drop(&mut self) {
        self.0.0.lock().targets.retain(|target| target.prefetch != self.1);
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
        let first = state.targets.partition_point(|target| target.pages.end <= pages.start);
        let end = state.targets.partition_point(|target| target.pages.start < pages.end);
        let met = &state.targets[first..end];
        let below = met.first().map(|it| Target { pages: it.pages.start..pages.start, ..*it });
        let above = met.last().map(|it| Target { pages: pages.end..it.pages.end, ..*it });
        let targets = [below, Some(Target { pages, to, prefetch: state.count }), above];
        state
            .targets
            .splice(first..end, targets.into_iter().flatten().filter(|it| !it.pages.is_empty()));
        Listed(self.clone(), state.count)
    }

    /// Where the latest prefetch of each page goes or went, if that is one place for them all.
    pub fn destination(&self, svm: &Svm, pages: Range<u64>) -> hsa_core::Result<Option<Location>> {
        let overlaps = |it: &&Target| it.pages.start < pages.end && pages.start < it.pages.end;
        let waiting: Vec<Target> = self.0.lock().targets.iter().filter(overlaps).cloned().collect();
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

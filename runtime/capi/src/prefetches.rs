//! The prefetches that wait for their signals. A query reports where the latest will put a page.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use hsa_core::memory::Location;
use hsa_core::memory::Svm;
use hsa_core::sync::lock;

#[derive(Default)]
pub struct Prefetches(Mutex<State>);

#[derive(Default)]
struct State {
    /// In the order of their addresses. A later prefetch takes its pages from earlier ones.
    parts: Vec<Part>,
    count: u64,
}

#[derive(Clone)]
struct Part {
    pages: Range<u64>,
    to: Location,
    prefetch: u64,
}

/// A prefetch is listed until this is dropped.
pub struct Listed(Arc<Prefetches>, u64);

impl Drop for Listed {
    fn drop(&mut self) {
        lock(&self.0.0).parts.retain(|part| part.prefetch != self.1);
    }
}

impl Prefetches {
    pub fn list(self: &Arc<Self>, pages: Range<u64>, to: Location) -> Listed {
        let state = &mut *lock(&self.0);
        state.count += 1;
        let first = state.parts.partition_point(|part| part.pages.end <= pages.start);
        let end = state.parts.partition_point(|part| part.pages.start < pages.end);
        let met = &state.parts[first..end];
        let below = met.first().map(|it| Part { pages: it.pages.start..pages.start, ..*it });
        let above = met.last().map(|it| Part { pages: pages.end..it.pages.end, ..*it });
        let parts = [below, Some(Part { pages, to, prefetch: state.count }), above];
        state
            .parts
            .splice(first..end, parts.into_iter().flatten().filter(|it| !it.pages.is_empty()));
        Listed(self.clone(), state.count)
    }

    /// Where the latest prefetch of each page goes or went, if that is one place for them all.
    pub fn destination(&self, svm: &Svm, pages: Range<u64>) -> hsa_core::Result<Option<Location>> {
        let overlaps = |it: &&Part| it.pages.start < pages.end && pages.start < it.pages.end;
        let waiting: Vec<Part> = lock(&self.0).parts.iter().filter(overlaps).cloned().collect();
        let mut places: Vec<_> = waiting.iter().map(|part| Some(part.to)).collect();
        let starts = [pages.start].into_iter().chain(waiting.iter().map(|part| part.pages.end));
        let ends = waiting.iter().map(|part| part.pages.start).chain([pages.end]);
        for (start, end) in starts.zip(ends).filter(|(start, end)| start < end) {
            places.push(svm.attributes(start..end)?.prefetched);
        }
        places.dedup();
        Ok(if let [place] = places[..] { place } else { None })
    }
}

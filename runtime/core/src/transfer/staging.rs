//! Copies that pass through host memory, because no GPU reaches both ends.
//!
//! The memory has two halves. While one end fills a half, the other end empties the other.

use super::place::Place;
use super::request::{BoxSize, End, Request};
use super::started::Started;
use crate::error::Result;
use crate::memory::Allocation;

const HALF: u64 = 2 << 20;
/// Enough for any copy.
pub(super) const MOST_BYTES: u64 = 2 * HALF;

/// The memory that a copy needs.
pub(super) fn bytes_for(extent: BoxSize) -> u64 {
    if extent.total_bytes() <= HALF { extent.total_bytes() } else { MOST_BYTES }
}

/// `start` hands a leg to a GPU, unless it is the CPU's to make.
///
/// # Safety
///
/// Both boxes are valid and not empty. `memory` is host memory of [`bytes_for`] the extent. Nothing
/// else uses it or the destination.
pub(super) unsafe fn copy<'a>(
    request: &Request,
    memory: &Allocation,
    change: &dyn Fn(&mut [u8]),
    start: impl Fn(&Request) -> Option<Result<Started<'a>>>,
) -> Result<()> {
    let mut emptying = None;
    for ((corner, extent), offset) in request.extent.pieces(HALF).zip([0, HALF].into_iter().cycle())
    {
        let half = End::packed(Place::of(memory).offset(offset), extent);
        let filling = Request { to: half.clone(), from: request.from.at(corner), extent };
        // SAFETY: the legs lie in the caller's boxes, and in different halves.
        unsafe { move_together([Some(filling), emptying], &start) }?;
        let first = (memory.address() + offset) as *mut u8;
        // SAFETY: the piece fits its half, which no GPU uses between the two legs.
        change(unsafe { std::slice::from_raw_parts_mut(first, extent.total_bytes() as usize) });
        emptying = Some(Request { to: request.to.at(corner), from: half, extent });
    }
    // SAFETY: the leg lies in the last half that was filled, and in the caller's destination.
    unsafe { move_together([None, emptying], &start) }
}

/// It waits for each GPU that has started, even if the other fails.
///
/// # Safety
///
/// The boxes of each leg are valid, and nothing else uses its destination.
unsafe fn move_together<'a>(
    legs: [Option<Request>; 2],
    start: impl Fn(&Request) -> Option<Result<Started<'a>>>,
) -> Result<()> {
    let started = legs.each_ref().map(|leg| leg.as_ref().and_then(&start));
    for leg in legs.iter().flatten() {
        // SAFETY: the caller vouches for each leg.
        unsafe { leg.try_on_cpu() };
    }
    let [first, second] = started.map(|it| it.map_or(Ok(()), |it| it.and_then(Started::wait)));
    first.and(second)
}

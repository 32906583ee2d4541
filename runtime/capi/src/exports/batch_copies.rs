//! `hsa_amd_memory_async_batch_copy`. Each of its jobs is one or more ordinary copies.

use hsa_core::transfer::{Request, Route};

use super::copies::{Dimensions, PitchedPointer, copying_gpu, line, rectangle};
use super::prelude::*;
use crate::copies::Part;

const VERSION: u16 = 1;

/// `hsa_amd_memory_copy_op_type_t`, whose 0 is a plain copy.
const BROADCAST: u16 = 1;
const SWAP: u16 = 2;
const INDIRECT: std::ops::RangeInclusive<u16> = 3..=5;
const RECTANGLES: u16 = 6;

/// `hsa_amd_memory_copy_op_t`. If it has entries, each `In` points to a list, but for a broadcast's
/// source and size. Otherwise each is the value itself.
#[derive(Clone, Copy)]
#[repr(C)]
struct Job {
    version: u16,
    kind: u16,
    entries: u16,
    /// A hint, which the supported chips' engines have no field for.
    _traffic_class: u16,
    done: Handle,
    from: In<Address>,
    from_agent: Handle,
    to_agent: In<Handle>,
    to: In<Address>,
    bytes: In<u64>,
    /// The size of a single swap's second end.
    second_bytes: u64,
    /// A word in memory to wait for, and one to change at the end.
    wait: [u64; 4],
    signal: [u64; 3],
    reserved: u64,
}

const _: () = assert!(size_of::<Job>() == 128);

/// `hsa_amd_memory_copy_rect_ptr_t`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Corner(PitchedPointer, Dimensions);

fn invalid<T>(reason: &str) -> Outcome<T> {
    Err(Status::INVALID_ARGUMENT.because(reason))
}

fn checked_line(to: Address, from: Address, bytes: u64) -> Outcome<Request> {
    Status::INVALID_ARGUMENT.unless(to != 0 && from != 0)?;
    Ok(line(to, from, bytes as usize))
}

impl Job {
    fn check(&self, hsa: &Library) -> Outcome {
        if self.version != VERSION || self.kind > RECTANGLES || self.reserved != 0 {
            return invalid("a copy's version or type is unknown, or a reserved field is not 0");
        }
        Status::INVALID_ARGUMENT.unless(self.done != Handle::NULL)?;
        signal::find(&hsa.session, self.done)?;
        if INDIRECT.contains(&self.kind) {
            return invalid("the copy engines of the supported chips cannot follow a pointer");
        }
        if (self.wait, self.signal) != Default::default() {
            return invalid("a copy cannot wait for a word of memory, or change one; use signals");
        }
        match (self.kind, self.entries) {
            (SWAP, 0) if self.second_bytes != self.bytes.address() => {
                invalid("the two ends of a swap must have one size")
            }
            (SWAP, 0) => Status::INVALID_ARGUMENT.unless(self.second_bytes != 0),
            (BROADCAST | RECTANGLES, 0) => invalid("a broadcast or a list of boxes needs entries"),
            _ => Status::INVALID_ARGUMENT.unless(self.second_bytes == 0),
        }
    }

    /// An entry's copy, and the agent of its destination.
    fn entry(&self, entry: usize) -> Outcome<(Request, Handle)> {
        let (count, from, bytes) = (self.entries.into(), self.from.address(), self.bytes.address());
        if count == 0 {
            return Ok((
                checked_line(self.to.address(), from, bytes)?,
                Handle(self.to_agent.address()),
            ));
        }
        let listed = |list: In<u64>| list.list(count).map(|it| it[entry]);
        let corner =
            |list: In<u64>| list.cast::<Corner>().list(count).map(|it| (it[entry].0, it[entry].1));
        let request = match self.kind {
            BROADCAST => checked_line(listed(self.to)?, from, bytes)?,
            RECTANGLES => {
                let range = self.bytes.cast::<Dimensions>().list(count)?[entry];
                rectangle(corner(self.to)?, corner(self.from)?, range)?
            }
            _ => checked_line(listed(self.to)?, listed(self.from)?, listed(self.bytes)?)?,
        };
        Status::INVALID_ARGUMENT.unless(self.kind == BROADCAST || !request.extent.is_empty())?;
        Ok((request, self.to_agent.list(count)?[entry]))
    }

    /// The copies that are not empty, with their ends located.
    fn parts(&self, hsa: &Library) -> Outcome<Vec<Part>> {
        self.check(hsa)?;
        let is_from_gpu = !hsa.agents.get(self.from_agent)?.is_cpu();
        Status::INVALID_AGENT.unless(is_from_gpu || self.kind != BROADCAST)?;
        let (transfers, is_swap, mut parts) =
            (hsa.session.transfers(), self.kind == SWAP, Vec::new());
        for entry in 0..usize::from(self.entries.max(1)) {
            let (mut request, to_agent) = self.entry(entry)?;
            let gpu = copying_gpu(hsa, to_agent, self.from_agent)?;
            if request.extent.is_empty() {
                continue;
            }
            let gpu = gpu.ok_or(Status::INVALID_AGENT)?.index;
            match is_swap {
                true => transfers.locate_for_swap(&mut request)?,
                false => transfers.locate(&mut request)?,
            }
            // Clients use batches to leave the compute units free, so even these go to an engine.
            let route = (to_agent == self.from_agent).then_some(Route::ToHost);
            parts.push(Part { request, is_swap, gpu, route });
        }
        Ok(parts)
    }
}

exports!(
    // Every job is checked before the first starts, so bad arguments leave nothing under way.
    fn hsa_amd_memory_async_batch_copy(
        hsa: &Library,
        jobs: In<Job>,
        count: u32,
        signals: u32,
        after: In<Handle>,
    ) -> Outcome {
        Status::INVALID_ARGUMENT.unless(count != 0)?;
        let (jobs, after) = (jobs.list(count as usize)?, after.list_or_null(signals as usize)?);
        after.iter().try_for_each(|&it| signal::find(&hsa.session, it).map(drop))?;
        let parts = jobs.iter().map(|job| job.parts(hsa)).collect::<Outcome<Vec<_>>>()?;
        for (job, mut parts) in jobs.iter().zip(parts) {
            // SAFETY: the header has the client keep every end until the job's signal changes.
            unsafe { hsa.copies.start_parts(&hsa.session, &mut parts, after, job.done) }?;
        }
        Ok(())
    }
);

//! Shared virtual memory: the attributes of ordinary pages, and prefetches.

use std::ops::Range;

use hsa_core::memory::{Attributes, Change, Location, Reach, svm};
use kfd_sys::kfd::SvmFlags;

use super::prelude::*;
use crate::prefetches::Move;

/// `hsa_amd_svm_attribute_pair_t`.
type Pair = [u64; 2];

/// `hsa_amd_svm_attribute_t`.
const GLOBAL_FLAG: u64 = 0;
const MIGRATION_GRANULARITY: u64 = 3;
const PREFERRED_LOCATION: u64 = 4;
const PREFETCH_LOCATION: u64 = 5;
const ACCESSIBLE: u64 = 0x200;
const ACCESSIBLE_IN_PLACE: u64 = 0x201;
const NO_ACCESS: u64 = 0x202;
const ACCESS_QUERY: u64 = 0x203;

/// `hsa_amd_svm_model_t`.
const FINE_GRAINED: u64 = 0;
const COARSE_GRAINED: u64 = 1;
const INDETERMINATE: u64 = 2;

/// A gigabyte, as in ROCr.
const LARGEST_GRANULARITY: u64 = 18;

/// The driver's flag for an attribute that is true or false.
fn flag(attribute: u64) -> Outcome<SvmFlags> {
    match attribute {
        1 => Ok(SvmFlags::GPU_RO),
        2 => Ok(SvmFlags::HIVE_LOCAL),
        6 => Ok(SvmFlags::GPU_READ_MOSTLY),
        7 => Ok(SvmFlags::GPU_EXEC),
        _ => Err(Status::INVALID_ARGUMENT.into()),
    }
}

fn pages(hsa: &Library, address: Address, bytes: usize) -> Outcome<Range<u64>> {
    Status::INVALID_ARGUMENT.unless(address != 0 && bytes != 0)?;
    if !hsa.session.locks().svm.is_available() {
        return Err(Status::NOT_SUPPORTED.because("the driver has no shared virtual memory"));
    }
    Ok(svm::pages(address, bytes as u64)?)
}

fn location(hsa: &Library, agent: Handle) -> Outcome<Location> {
    Ok(hsa.agents.get(agent)?.location())
}

fn agent_at(hsa: &Library, location: Option<Location>) -> u64 {
    location.map_or(0, |location| hsa.agents.handle_at(location).0)
}

fn start(hsa: &Library, moves: Vec<Move>, after: &[Handle], done: Handle) -> Outcome {
    let done = Some(done).filter(|&it| it != Handle::NULL);
    hsa.prefetches.start(&hsa.session, &hsa.copies.asynchronous, moves, after, done)
}

/// `agents` is empty, or says where each range goes afterwards.
fn discards(
    hsa: &Library,
    addresses: &[Address],
    sizes: &[usize],
    agents: &[Handle],
) -> Outcome<Vec<Move>> {
    Status::INVALID_ARGUMENT.unless(!addresses.is_empty())?;
    // Otherwise the driver would stop every queue, and bring the pages straight back.
    if !hsa.session.xnack() {
        return Err(Status::XNACK_DISABLED.because("discarding memory needs HSA_XNACK=1"));
    }
    let convert = |(position, (&address, &bytes))| {
        pages(hsa, address, bytes)?;
        hsa.session.virtual_memory().check_discard(address, bytes)?;
        let to = agents.get::<usize>(position).map(|&agent| location(hsa, agent)).transpose()?;
        Ok(Move { bytes: address..address + bytes as u64, discards: true, to })
    };
    addresses.iter().zip(sizes).enumerate().map(convert).collect()
}

fn changes(hsa: &Library, pairs: &[Pair]) -> Outcome<Vec<Change>> {
    let (mut changes, mut subjects, mut host_access) = (Vec::new(), Vec::new(), None);
    for &[attribute, value] in pairs {
        let mut subject = (attribute, 0);
        match attribute {
            GLOBAL_FLAG if value <= COARSE_GRAINED => {
                changes.push(Change::Flags(SvmFlags::COHERENT, value == FINE_GRAINED));
            }
            MIGRATION_GRANULARITY => {
                changes.push(Change::Granularity(value.min(LARGEST_GRANULARITY) as u32));
            }
            PREFERRED_LOCATION if value == 0 => changes.push(Change::Prefer(None)),
            PREFERRED_LOCATION => changes.push(Change::Prefer(Some(location(hsa, Handle(value))?))),
            ACCESSIBLE..=NO_ACCESS => {
                subject = (ACCESSIBLE, value);
                let reach = match attribute {
                    ACCESSIBLE => Reach::Anywhere,
                    ACCESSIBLE_IN_PLACE => Reach::InPlace,
                    _ => Reach::None,
                };
                match location(hsa, Handle(value))? {
                    Location::Gpu(gpu) => changes.push(Change::Reach(gpu, reach)),
                    // The driver has one flag for all CPUs, so any of them gets it for all.
                    Location::Host => host_access = host_access.max(Some(reach != Reach::None)),
                }
            }
            _ => changes.push(Change::Flags(flag(attribute)?, value != 0)),
        }
        Status::INCOMPATIBLE_ARGUMENTS.unless(!subjects.contains(&subject))?;
        subjects.push(subject);
    }
    changes.extend(host_access.map(|on| Change::Flags(SvmFlags::HOST_ACCESS, on)));
    Ok(changes)
}

fn answer(hsa: &Library, pages: &Range<u64>, found: &Attributes, question: Pair) -> Outcome<Pair> {
    let [attribute, value] = question;
    let value = match attribute {
        GLOBAL_FLAG if found.set.contains(SvmFlags::COHERENT) => FINE_GRAINED,
        GLOBAL_FLAG if found.clear.contains(SvmFlags::COHERENT) => COARSE_GRAINED,
        GLOBAL_FLAG => INDETERMINATE,
        MIGRATION_GRANULARITY => found.granularity.into(),
        PREFERRED_LOCATION => agent_at(hsa, found.preferred),
        PREFETCH_LOCATION => {
            agent_at(hsa, hsa.prefetches.destination(&hsa.session.locks().svm, pages.clone())?)
        }
        ACCESS_QUERY => {
            let access = match location(hsa, Handle(value))? {
                Location::Host if found.set.contains(SvmFlags::HOST_ACCESS) => ACCESSIBLE,
                Location::Host => NO_ACCESS,
                Location::Gpu(gpu) => match found.reach[gpu] {
                    Reach::Anywhere => ACCESSIBLE,
                    Reach::InPlace => ACCESSIBLE_IN_PLACE,
                    Reach::None => NO_ACCESS,
                },
            };
            return Ok([access, value]);
        }
        _ => u64::from(found.set.contains(flag(attribute)?)),
    };
    Ok([attribute, value])
}

exports!(
    fn hsa_amd_svm_attributes_set(
        hsa: &Library,
        address: Address,
        bytes: usize,
        pairs: In<Pair>,
        count: usize,
    ) -> Outcome {
        let changes = changes(hsa, pairs.list(count)?)?;
        // SAFETY: the client answers for what GPUs do with the pages that it opens to them.
        unsafe { hsa.session.locks().manage(pages(hsa, address, bytes)?, &changes) }?;
        hsa.session.virtual_memory().note_managed(address);
        hsa.session.locks().announce_managed(address, bytes as u64, &changes);
        Ok(())
    }

    fn hsa_amd_svm_attributes_get(
        hsa: &Library,
        address: Address,
        bytes: usize,
        pairs: Option<Out<Pair>>,
        count: usize,
    ) -> Outcome {
        let pages = pages(hsa, address, bytes)?;
        let found = hsa.session.locks().svm.attributes(pages.clone())?;
        if count == 0 {
            return Ok(());
        }
        let pairs = required(pairs)?;
        let questions = pairs.as_input();
        let answers = questions.list(count)?.iter().map(|&it| answer(hsa, &pages, &found, it));
        pairs.put(answers.collect::<Outcome<Vec<_>>>()?.as_slice())
    }

    fn hsa_amd_svm_prefetch_async(
        hsa: &Library,
        address: Address,
        bytes: usize,
        agent: Handle,
        count: u32,
        after: In<Handle>,
        done: Handle,
    ) -> Outcome {
        let (to, after) = (location(hsa, agent)?, after.list(count as usize)?);
        let pages = pages(hsa, address, bytes)?;
        // This refuses what is not ordinary memory, while there is a status to give.
        hsa.session.locks().svm.attributes(pages.clone())?;
        start(hsa, vec![Move { bytes: pages, discards: false, to: Some(to) }], after, done)
    }

    fn hsa_amd_svm_discard_batch_async(
        hsa: &Library,
        addresses: In<Address>,
        sizes: In<usize>,
        count: u32,
        signals: u32,
        after: In<Handle>,
        done: Handle,
    ) -> Outcome {
        let moves =
            discards(hsa, addresses.list(count as usize)?, sizes.list(count as usize)?, &[])?;
        start(hsa, moves, after.list_or_null(signals as usize)?, done)
    }

    fn hsa_amd_svm_discard_and_prefetch_batch_async(
        hsa: &Library,
        addresses: In<Address>,
        sizes: In<usize>,
        count: u32,
        agents: In<Handle>,
        agent_count: u32,
        signals: u32,
        after: In<Handle>,
        done: Handle,
    ) -> Outcome {
        Status::INVALID_ARGUMENT.unless(agent_count != 0)?;
        let (count, agents) = (count as usize, agents.list(agent_count as usize)?);
        let moves = discards(hsa, addresses.list(count)?, sizes.list(count)?, agents)?;
        Status::INVALID_ARGUMENT.unless(agents.len() == count)?;
        start(hsa, moves, after.list_or_null(signals as usize)?, done)
    }
);

//! Finds out what lies at the addresses that a client names.

use super::place::{MappedOn, Place};
use super::request::Request;
use crate::address::{GpuAddress, HostAddress};
use crate::context::Context;
use crate::error::{Error, Result};
use crate::memory::vmem::Accessor;

/// Looks up each end that is still [`Place::Pageable`], with one look at the table of allocations.
/// A place is changed where it lies, since moving a new one stalls the processor.
#[inline(always)]
pub(super) fn ends(context: &Context, Request { to, from, extent }: &mut Request) -> Result<()> {
    let (to_span, from_span) = (to.span(*extent), from.span(*extent));
    all(context, [(&mut to.place, to_span, true), (&mut from.place, from_span, false)])
}

/// Each range has its length, and whether it is to be written.
#[inline(always)]
pub(super) fn all<const N: usize>(
    context: &Context,
    mut ranges: [(&mut Place, u64, bool); N],
) -> Result<()> {
    let mut table = context.memory.lookup();
    for (place, bytes, _) in &mut ranges {
        if let Place::Pageable { address: HostAddress(address) } = **place
            && let Some(entry) = table.get(address)
            && entry.placement.covers(address, *bytes)
        {
            **place = Place::in_pool(address, entry.placement.pool.location, &entry.object);
        }
    }
    drop(table);
    for (place, bytes, write) in ranges {
        if let Place::Pageable { address: HostAddress(address) } = *place {
            *place = outside_allocations(context, address, bytes, write)?;
        }
    }
    Ok(())
}

#[inline(never)]
fn outside_allocations(context: &Context, address: u64, bytes: u64, write: bool) -> Result<Place> {
    if let Some(placement) = context.memory.with_entry(address, |entry| entry.placement) {
        return Err(Error::invalid(format!(
            "{bytes} bytes at {address:#x} run past the allocation of {} bytes at {:#x}",
            placement.bytes, placement.address
        )));
    }
    if let Some(users) = context.virtual_memory.users(address, bytes, write) {
        return match users.first() {
            Some(&Accessor::Gpu(gpu)) => Ok(Place::Vram {
                address: GpuAddress(address),
                gpu,
                mapped_on: MappedOn::Virtual(users.into()),
            }),
            Some(Accessor::Cpu) => Ok(Place::unknown(address)),
            None => Err(Error::invalid(format!(
                "no agent may {} all of the {bytes} reserved bytes at {address:#x}",
                if write { "write" } else { "read" }
            ))),
        };
    }
    if address.checked_add(bytes).is_none() {
        return Err(Error::invalid(format!("there are no {bytes} bytes at {address:#x}")));
    }
    // A lock says nothing about what is at its host address now: the program may have unmapped the
    // pages without unlocking them. Only a lock's second address is ours, and can be trusted.
    Ok(match context.locks.find(address, bytes) {
        Some((lock, offset)) if lock.host + offset != HostAddress(address) => {
            Place::Host { address: lock.host + offset, gpu_address: GpuAddress(address) }
        }
        _ => Place::unknown(address),
    })
}

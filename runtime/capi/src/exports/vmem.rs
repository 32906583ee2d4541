//! Virtual memory.

use std::ffi::c_int;
use std::os::fd::IntoRawFd;

use hsa_core::ErrorKind;
use hsa_core::driver::page_size;
use hsa_core::machine::Coherence;
use hsa_core::memory::vmem::{Permission, Physical};
use hsa_core::memory::{Dmabuf, Pool, Usage};

use super::prelude::*;
use crate::status::Refusal;
use crate::vmem::refusal;

/// `hsa_amd_memory_type_t`.
const UNPINNED: u32 = 0;
const PINNED: u32 = 1;

/// `HSA_AMD_VMEM_ADDRESS_NO_REGISTER`.
const NO_REGISTER: u64 = 1;

/// By their values in `hsa_access_permission_t`.
const ACCESSES: [Permission; 4] =
    [Permission::None, Permission::Read, Permission::Write, Permission::ReadWrite];

/// `hsa_amd_memory_access_desc_t`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Grant {
    access: u32,
    agent: Handle,
}

fn reserve(
    hsa: &Library,
    address: Option<Out<Address>>,
    bytes: usize,
    wanted: u64,
    alignment: u64,
    flags: u64,
) -> Outcome {
    let address = required(address.filter(|_| bytes != 0))?;
    let (memory, alignment) = (hsa.session.virtual_memory(), alignment as usize);
    address.set(match flags {
        0 => memory.reserve(bytes, wanted, alignment)?,
        NO_REGISTER => memory.reserve_pageable(bytes, wanted, alignment)?,
        _ => return Err(unknown(flags)),
    })
}

fn unknown(flags: u64) -> Refusal {
    Status::INVALID_ARGUMENT.because(format_args!("the flags {flags:#x} are not supported"))
}

fn no_flags(flags: u64) -> Outcome {
    if flags == 0 { Ok(()) } else { Err(unknown(flags)) }
}

exports!(
    fn hsa_amd_vmem_address_reserve(
        hsa: &Library,
        address: Option<Out<Address>>,
        bytes: usize,
        wanted: u64,
        flags: u64,
    ) -> Outcome {
        reserve(hsa, address, bytes, wanted, 0, flags)
    }

    fn hsa_amd_vmem_address_reserve_align(
        hsa: &Library,
        address: Option<Out<Address>>,
        bytes: usize,
        wanted: u64,
        alignment: u64,
        flags: u64,
    ) -> Outcome {
        reserve(hsa, address, bytes, wanted, alignment, flags)
    }

    fn hsa_amd_vmem_address_free(hsa: &Library, address: Address, bytes: usize) -> Outcome {
        Status::INVALID_ARGUMENT.unless(address != 0 && bytes != 0)?;
        match hsa.session.virtual_memory().unreserve(address, bytes).map_err(refusal)? {
            true => Ok(()),
            false => Err(Status::RESOURCE_FREE.because("memory is still mapped in the range")),
        }
    }

    // The flags are a pool's: HIP 7 asks for uncached memory with them.
    fn hsa_amd_vmem_handle_create(
        hsa: &Library,
        pool: Handle,
        bytes: usize,
        kind: u32,
        flags: u64,
        handle: Option<Out<Handle>>,
    ) -> Outcome {
        let (handle, pool) = (required(handle)?, required(hsa.pools().pool(pool).ok())?);
        let is_whole_pages = bytes != 0 && bytes.is_multiple_of(page_size());
        Status::INVALID_ARGUMENT.unless(is_whole_pages && [UNPINNED, PINNED].contains(&kind))?;
        let usage = pool.usage(bytes, flags.try_into().map_err(|_| unknown(flags))?)?;
        let memory = Physical::create(
            hsa.session.memory(),
            Pool { location: pool.owner.location(), usage },
            bytes,
        )?;
        handle.set(hsa.physical.add(memory, kind, pool.handle))
    }

    fn hsa_amd_vmem_handle_release(hsa: &Library, handle: Handle) -> Outcome {
        hsa.physical.release(handle)
    }

    // HIP passes the address's offset in its reservation, and expects the start of the memory.
    fn hsa_amd_vmem_map(
        hsa: &Library,
        address: Address,
        bytes: usize,
        offset: usize,
        handle: Handle,
        flags: u64,
    ) -> Outcome {
        let held = required(hsa.physical.get(handle))?;
        let (memory, label) = (hsa.session.virtual_memory(), held.label(handle));
        no_flags(flags)?;
        if offset != 0 && memory.reservation_start(address) != address.checked_sub(offset as u64) {
            let reason = "a mapping starts at the start of its memory, so the offset must be 0";
            return Err(Status::INVALID_ARGUMENT.because(reason));
        }
        Ok(memory.map(address, bytes, held.memory, label)?)
    }

    fn hsa_amd_vmem_unmap(hsa: &Library, address: Address, bytes: usize) -> Outcome {
        Status::INVALID_ARGUMENT.unless(address != 0 && bytes != 0)?;
        hsa.session.virtual_memory().unmap(address, bytes).map_err(refusal)
    }

    fn hsa_amd_vmem_set_access(
        hsa: &Library,
        address: Address,
        bytes: usize,
        grants: In<Grant>,
        count: usize,
    ) -> Outcome {
        Status::INVALID_ARGUMENT.unless(address != 0 && bytes != 0 && count != 0)?;
        let convert = |it: &Grant| {
            Ok((hsa.agents.get(it.agent)?.accessor(), *required(ACCESSES.get(it.access as usize))?))
        };
        let grants = grants.list(count)?.iter().map(convert).collect::<Outcome<Vec<_>>>()?;
        let outcome = hsa.session.virtual_memory().set_access((address, bytes), &grants);
        outcome.map_err(|error| match error.kind() {
            // HIP 7 tries this on every allocation that a graph captures, before it is mapped.
            ErrorKind::NotFound => refusal(error).routine(),
            _ => refusal(error),
        })
    }

    fn hsa_amd_vmem_get_access(
        hsa: &Library,
        address: Address,
        access: Option<Out<u32>>,
        agent: Handle,
    ) -> Outcome {
        let (access, user) =
            (required(access.filter(|_| address != 0))?, hsa.agents.get(agent)?.accessor());
        let found = hsa.session.virtual_memory().access(address, user);
        let value = ACCESSES.iter().position(|&it| Some(it) == found);
        access.set(value.ok_or(Status::INVALID_ALLOCATION)? as u32)
    }

    fn hsa_amd_vmem_export_shareable_handle(
        hsa: &Library,
        fd: Option<Out<c_int>>,
        handle: Handle,
        flags: u64,
    ) -> Outcome {
        let fd = required(fd)?;
        no_flags(flags)?;
        let held = hsa.physical.get(handle).ok_or(Status::INVALID_ALLOCATION)?;
        fd.set(held.memory.export()?.into_raw_fd())
    }

    fn hsa_amd_vmem_import_shareable_handle(
        hsa: &Library,
        fd: c_int,
        handle: Option<Out<Handle>>,
    ) -> Outcome {
        let (handle, connection) = (required(handle)?, hsa.session.connection());
        let usage = Usage::code(Coherence::Coarse);
        // SAFETY: the client keeps its descriptor open during the call.
        let dmabuf = unsafe { Dmabuf::describe(connection, fd) }?;
        let memory = Physical::import(connection, &dmabuf, usage)?;
        // A hidden GPU has no pools.
        let pools = hsa
            .agents
            .get(hsa.agents.handle_at(memory.location))
            .map(|owner| hsa.pools().of_agent(owner));
        let pool = pools.into_iter().flatten().find(|it| it.coherence == Some(usage.coherence));
        let pool = pool.map_or(Handle::NULL, |it| it.handle);
        handle.set(hsa.physical.add(memory, UNPINNED, pool))
    }

    fn hsa_amd_vmem_retain_alloc_handle(
        hsa: &Library,
        handle: Option<Out<Handle>>,
        address: Address,
    ) -> Outcome {
        let handle = required(handle.filter(|_| address != 0))?;
        let span = hsa.session.virtual_memory().find(address);
        let (memory, label) = span.and_then(|it| it.memory).ok_or(Status::INVALID_ALLOCATION)?;
        handle.set(hsa.physical.retain(memory, label))
    }

    fn hsa_amd_vmem_get_alloc_properties_from_handle(
        hsa: &Library,
        handle: Handle,
        pool: Option<Out<Handle>>,
        kind: Option<Out<u32>>,
    ) -> Outcome {
        let (pool, kind) = (required(pool)?, required(kind)?);
        let held = hsa.physical.get(handle).ok_or(Status::INVALID_ALLOCATION)?;
        pool.set(held.pool).and(kind.set(held.kind))
    }

    // `info` has its own size, the memory's size and its agent. A client may know only the first ones.
    fn hsa_amd_vmem_get_vmem_info(
        hsa: &Library,
        handle: Handle,
        info: Option<Out<u64>>,
    ) -> Outcome {
        let info = required(info)?;
        let fields = (info.get() / 8).min(3);
        Status::INVALID_ARGUMENT.unless(fields != 0)?;
        let held = hsa.physical.get(handle).ok_or(Status::INVALID_ALLOCATION)?;
        let in_pool = hsa.pools().pool(held.pool).map(|pool| pool.owner.handle);
        info.put(
            &[fields * 8, held.memory.bytes as u64, in_pool.unwrap_or_default().0]
                [..fields as usize],
        )
    }
);

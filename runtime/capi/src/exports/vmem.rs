//! Virtual memory. The header marks every `flags` as unsupported or as a hint, so all are ignored.

use std::ffi::c_int;
use std::os::fd::IntoRawFd;

use hsa::raw::memory::vmem::{Access, Physical};
use hsa::raw::memory::{Coherence, Dmabuf, Usage};
use hsa::raw::process::page_size;

use super::prelude::*;
use crate::agent::gpu_handle;
use crate::vmem::refusal;

/// `hsa_amd_memory_type_t`.
const UNPINNED: u32 = 0;
const PINNED: u32 = 1;

/// By their values in `hsa_access_permission_t`.
const ACCESSES: [Access; 4] = [Access::None, Access::Read, Access::Write, Access::ReadWrite];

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
) -> Outcome {
    let address = required(address.filter(|_| bytes != 0))?;
    address.set(hsa.core.context().virtual_memory.reserve(bytes, wanted, alignment as usize)?)
}

exports!(
    fn hsa_amd_vmem_address_reserve(
        hsa: &Library,
        address: Option<Out<Address>>,
        bytes: usize,
        wanted: u64,
        _flags: u64,
    ) -> Outcome {
        reserve(hsa, address, bytes, wanted, 0)
    }

    fn hsa_amd_vmem_address_reserve_align(
        hsa: &Library,
        address: Option<Out<Address>>,
        bytes: usize,
        wanted: u64,
        alignment: u64,
        _flags: u64,
    ) -> Outcome {
        reserve(hsa, address, bytes, wanted, alignment)
    }

    fn hsa_amd_vmem_address_free(hsa: &Library, address: Address, bytes: usize) -> Outcome {
        Status::INVALID_ARGUMENT.unless(address != 0 && bytes != 0)?;
        match hsa.core.context().virtual_memory.unreserve(address, bytes).map_err(refusal)? {
            true => Ok(()),
            false => Err(Status::RESOURCE_FREE.because("memory is still mapped in the range")),
        }
    }

    fn hsa_amd_vmem_handle_create(
        hsa: &Library,
        pool: Handle,
        bytes: usize,
        kind: u32,
        _flags: u64,
        handle: Option<Out<Handle>>,
    ) -> Outcome {
        let (handle, pool) = (required(handle)?, required(hsa.pool(pool).ok())?);
        let is_whole_pages = bytes != 0 && bytes.is_multiple_of(page_size());
        Status::INVALID_ARGUMENT.unless(is_whole_pages && [UNPINNED, PINNED].contains(&kind))?;
        let gpu = (pool.owner.gpu(&hsa.core))
            .map_err(|_| Status::INVALID_ARGUMENT.because("virtual memory needs a GPU's pool"))?;
        let coherence = pool.coherence.filter(|_| bytes as u64 <= pool.largest_allocation(hsa));
        let usage = Usage::code(coherence.ok_or(Status::INVALID_ALLOCATION)?);
        handle.set(hsa.physical.add(Physical::create(hsa.core.memory(), gpu, bytes, usage)?, kind))
    }

    fn hsa_amd_vmem_handle_release(hsa: &Library, handle: Handle) -> Outcome {
        hsa.physical.release(handle)
    }

    // HIP passes the address's offset in its reservation, and expects the start of the memory.
    fn hsa_amd_vmem_map(
        hsa: &Library,
        address: Address,
        bytes: usize,
        _offset: usize,
        handle: Handle,
        _flags: u64,
    ) -> Outcome {
        let held = required(hsa.physical.get(handle))?;
        let label = held.label(handle);
        Ok(hsa.core.context().virtual_memory.map(address, bytes, held.memory, label)?)
    }

    fn hsa_amd_vmem_unmap(hsa: &Library, address: Address, bytes: usize) -> Outcome {
        Status::INVALID_ARGUMENT.unless(address != 0 && bytes != 0)?;
        hsa.core.context().virtual_memory.unmap(address, bytes).map_err(refusal)
    }

    fn hsa_amd_vmem_set_access(
        hsa: &Library,
        address: Address,
        bytes: usize,
        grants: In<Grant>,
        count: usize,
    ) -> Outcome {
        Status::INVALID_ARGUMENT.unless(address != 0 && bytes != 0 && count != 0)?;
        let convert =
            |it: &Grant| Ok((hsa.user(it.agent)?, *required(ACCESSES.get(it.access as usize))?));
        let grants = grants.list(count)?.iter().map(convert).collect::<Outcome<Vec<_>>>()?;
        hsa.set_access((address, bytes), &grants)
    }

    fn hsa_amd_vmem_get_access(
        hsa: &Library,
        address: Address,
        access: Option<Out<u32>>,
        agent: Handle,
    ) -> Outcome {
        let (access, user) = (required(access.filter(|_| address != 0))?, hsa.user(agent)?);
        let found = hsa.core.context().virtual_memory.access(address, user);
        let value = ACCESSES.iter().position(|&it| Some(it) == found);
        access.set(value.ok_or(Status::INVALID_ALLOCATION)? as u32)
    }

    fn hsa_amd_vmem_export_shareable_handle(
        hsa: &Library,
        fd: Option<Out<c_int>>,
        handle: Handle,
        _flags: u64,
    ) -> Outcome {
        let fd = required(fd)?;
        let held = hsa.physical.get(handle).ok_or(Status::INVALID_ALLOCATION)?;
        fd.set(held.memory.export()?.into_raw_fd())
    }

    fn hsa_amd_vmem_import_shareable_handle(
        hsa: &Library,
        fd: c_int,
        handle: Option<Out<Handle>>,
    ) -> Outcome {
        let (handle, process) = (required(handle)?, hsa.core.process());
        let usage = Usage::code(Coherence::Coarse);
        let memory = Physical::import(process, &Dmabuf::describe(process, fd)?, usage)?;
        handle.set(hsa.physical.add(memory, UNPINNED))
    }

    fn hsa_amd_vmem_retain_alloc_handle(
        hsa: &Library,
        handle: Option<Out<Handle>>,
        address: Address,
    ) -> Outcome {
        let handle = required(handle.filter(|_| address != 0))?;
        let span = hsa.core.context().virtual_memory.find(address);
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
        // A hidden GPU has no pools.
        let pools = hsa.agents.get(gpu_handle(held.memory.gpu)).map(|owner| hsa.pools(owner));
        let found = pools
            .into_iter()
            .flatten()
            .find(|it| it.coherence == Some(held.memory.usage.coherence));
        pool.set(found.map_or(Handle::NULL, |it| it.handle)).and(kind.set(held.kind))
    }
);

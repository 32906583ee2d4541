//! Locking the client's own memory, and what is known of an address.

use hsa_core::HostAddress;
use hsa_core::machine::{Coherence, GpuIndex};
use hsa_core::memory::vmem::Accessor;
use hsa_core::memory::{Location, Placement, Pool};
use zerocopy::{Immutable, IntoBytes};

use super::prelude::*;
use crate::agent::{Agent, gpu_handle};
use crate::boundary::client;
use crate::notes::{ClientNotes, FreeNotice, OnFree};
use crate::pool::{UNCACHED_FLAG, global_flags};

/// `hsa_amd_pointer_type_t`.
const LOCKED: u32 = 2;
const RESERVED: u32 = 5;
const VIRTUAL: u32 = 6;
const MANAGED: u32 = 7;

/// `hsa_amd_pointer_info_alloc_flag_t`.
const EXECUTABLE: u32 = 1;
const CONTIGUOUS: u32 = 2;
const NOT_PAGED: u32 = 4;
const HOST_ACCESS: u32 = 16;

/// `hsa_amd_pointer_info_t`. All zeros describe an unknown address.
#[derive(Default, IntoBytes, Immutable)]
#[repr(C)]
struct PointerInfo {
    size: u32,
    kind: u32,
    agent_base: Address,
    host_base: Address,
    bytes: usize,
    user_data: Address,
    owner: Handle,
    global_flags: u32,
    registered: bool,
    padding: [u8; 3],
    allocation_flags: u32,
    last_padding: u32,
}

fn allocation_flags(hsa: &Library, Pool { location, usage }: Pool) -> u32 {
    let place = match location {
        Location::Host => HOST_ACCESS,
        Location::Gpu(gpu) if hsa.session.connection().gpus()[gpu].node.has_large_bar() => {
            NOT_PAGED | HOST_ACCESS
        }
        Location::Gpu(_) => NOT_PAGED,
    };
    place
        | if usage.executable { EXECUTABLE } else { 0 }
        | if usage.contiguous { CONTIGUOUS } else { 0 }
}

/// A client whose struct is shorter than `PointerInfo` knows managed memory as a reservation.
fn describe(hsa: &Library, address: Address, size: u32) -> PointerInfo {
    // ROCr reports the extended scope as plain fine grain here.
    let flags = |it| global_flags(if it == Coherence::ExtendedFine { Coherence::Fine } else { it });
    let (memory, host) = (hsa.session.memory(), hsa.agents.first_cpu().handle);
    let allocated = memory.with_note(address, |Placement { address, bytes, pool }, note| {
        let (origin, user_data) =
            ClientNotes::of(note).map_or_else(Default::default, |it| (it.origin, it.user_data));
        let on_node = |cpu: &&Agent| Some(cpu.node.id) == pool.usage.numa_node;
        PointerInfo {
            kind: origin as u32,
            agent_base: address,
            host_base: address,
            bytes,
            user_data,
            owner: match pool.location {
                Location::Gpu(gpu) => gpu_handle(gpu),
                Location::Host => hsa.agents.cpus().find(on_node).map_or(host, |cpu| cpu.handle),
            },
            global_flags: flags(pool.usage.coherence),
            allocation_flags: allocation_flags(hsa, pool),
            registered: true,
            ..PointerInfo::default()
        }
    });
    let locked = || {
        hsa.session.locks().find(address, 1).map(|(lock, _)| PointerInfo {
            kind: LOCKED,
            agent_base: lock.gpu_address.0,
            host_base: lock.host.0,
            bytes: lock.bytes,
            user_data: lock.user_data,
            owner: host,
            global_flags: flags(lock.coherence),
            allocation_flags: HOST_ACCESS,
            registered: true,
            ..PointerInfo::default()
        })
    };
    let reserved = || {
        let span = hsa.session.virtual_memory().find(address)?;
        let memory = span.memory.map(|(memory, _)| memory);
        let owner =
            memory.as_ref().and_then(|it| hsa.agents.get(hsa.agents.handle_at(it.location)).ok());
        let pool = memory.as_ref().map(|it| Pool { location: it.location, usage: it.usage });
        Some(PointerInfo {
            kind: match memory {
                Some(_) => VIRTUAL,
                None if span.is_managed && size as usize == size_of::<PointerInfo>() => MANAGED,
                None => RESERVED,
            },
            agent_base: span.address,
            host_base: span.address,
            bytes: span.bytes,
            owner: owner.map_or(Handle::NULL, |it| it.handle),
            global_flags: pool.map_or(0, |it| flags(it.usage.coherence)),
            allocation_flags: pool.map_or(0, |it| allocation_flags(hsa, it)),
            registered: !span.is_pageable,
            ..PointerInfo::default()
        })
    };
    allocated
        .filter(|it| address - it.agent_base < it.bytes as u64)
        .or_else(locked)
        .or_else(reserved)
        .unwrap_or_default()
}

pub fn gpus_among(hsa: &Library, agents: &[&Agent]) -> Vec<GpuIndex> {
    agents.iter().filter_map(|it| Some(it.gpu(&hsa.session).ok()?.index)).collect()
}

fn lock(
    hsa: &Library,
    host: Address,
    bytes: usize,
    agents: &In<Handle>,
    count: i32,
    coherence: Outcome<Coherence>,
    gpu_address: Option<Out<Address>>,
) -> Outcome {
    let gpu_address = required(gpu_address)?;
    Status::INVALID_ARGUMENT.unless(host != 0 && bytes != 0)?;
    gpu_address.set(0)?;
    let agents = hsa.agents.list(agents.list_or_null(required(count.try_into().ok())?)?)?;
    let named = gpus_among(hsa, &agents);
    // SAFETY: the header has the client keep the range until it unlocks it.
    gpu_address
        .set(unsafe { hsa.session.locks().lock(HostAddress(host), bytes, coherence?, &named) }?.0)
}

exports!(
    fn hsa_amd_memory_lock(
        hsa: &Library,
        host: Address,
        bytes: usize,
        agents: In<Handle>,
        count: i32,
        gpu_address: Option<Out<Address>>,
    ) -> Outcome {
        // It is the first of ROCr's host pools that is not plain fine-grained.
        lock(hsa, host, bytes, &agents, count, Ok(Coherence::ExtendedFine), gpu_address)
    }

    fn hsa_amd_memory_lock_to_pool(
        hsa: &Library,
        host: Address,
        bytes: usize,
        agents: In<Handle>,
        count: i32,
        pool: Handle,
        flags: u32,
        gpu_address: Option<Out<Address>>,
    ) -> Outcome {
        // The header reserves the flags, but HIP 7 passes this one for `hipHostRegisterIoMemory`.
        Status::INVALID_ARGUMENT.unless(flags & !UNCACHED_FLAG == 0)?;
        let coherence = hsa.pools().pool(pool).and_then(|pool| {
            let own =
                pool.coherence.filter(|_| pool.is_host()).ok_or(Status::INVALID_MEMORY_POOL)?;
            Ok(if flags == UNCACHED_FLAG { Coherence::Uncached } else { own })
        });
        lock(hsa, host, bytes, &agents, count, coherence, gpu_address)
    }

    // The header has no status for memory that is not locked, and ROCr's clients pass such.
    fn hsa_amd_memory_unlock(hsa: &Library, host: Address) -> Outcome {
        hsa.session.locks().unlock(host);
        Ok(())
    }

    fn hsa_amd_pointer_info(
        hsa: &Library,
        address: Address,
        info: Option<Out<u32>>,
        allocate: Option<extern "C-unwind" fn(usize) -> Option<Out<Handle>>>,
        count: Option<Out<u32>>,
        agents: Option<Out<Option<Out<Handle>>>>,
    ) -> Outcome {
        let info = required(info)?;
        // The struct has grown over time, and starts with the size that the client knows.
        let size = info.get().min(size_of::<PointerInfo>() as u32);
        Status::INVALID_ARGUMENT.unless(address != 0 && size != 0)?;
        let found = PointerInfo { size, ..describe(hsa, address, size) };
        info.put(&found.as_bytes()[..size as usize])?;
        let (Some(allocate), Some(count), Some(agents)) = (allocate, count, agents) else {
            return Ok(());
        };
        if found.kind == 0 {
            return count.set(0).and(agents.set(None));
        }
        let object = hsa.session.memory().find(address).map(|found| found.object);
        let allowed = hsa.session.virtual_memory().users(address, 1, false);
        let selected =
            (found.kind == LOCKED).then(|| hsa.session.locks().selected_users(address)).flatten();
        let users = hsa.session.gpus().iter().filter(|gpu| {
            object.as_ref().is_none_or(|it| it.is_mapped_on(gpu))
                && selected.as_ref().is_none_or(|it| it.contains(&gpu.index))
                && allowed.as_ref().is_none_or(|it| it.contains(&Accessor::Gpu(gpu.index)))
        });
        let users: Vec<Handle> = users.map(|gpu| gpu_handle(gpu.index)).collect();
        let list = client::call(|| allocate(size_of_val(users.as_slice()))).flatten();
        match &list {
            Some(list) => list.put(users.as_slice())?,
            None => Status::OUT_OF_RESOURCES.unless(users.is_empty())?,
        }
        count.set(users.len() as u32).and(agents.set(list))
    }

    fn hsa_amd_pointer_info_set_userdata(
        hsa: &Library,
        address: Address,
        data: Address,
    ) -> Outcome {
        let memory = hsa.session.memory();
        let set = memory
            .with_note(address, |_, note| ClientNotes::change(note, |it| it.user_data = data));
        Status::INVALID_ARGUMENT
            .unless(set.is_some() || hsa.session.locks().set_user_data(address, data))
    }

    fn hsa_amd_register_deallocation_callback(
        hsa: &Library,
        address: Address,
        callback: Option<OnFree>,
        data: Address,
    ) -> Outcome {
        let notice = FreeNotice { address, callback: required(callback)?, data };
        Status::INVALID_ARGUMENT.unless(address != 0)?;
        let added = hsa
            .session
            .memory()
            .with_note(address, |_, note| ClientNotes::change(note, |it| it.on_free.push(notice)));
        Status::INVALID_ALLOCATION.unless(added.is_some())
    }

    fn hsa_amd_deregister_deallocation_callback(
        hsa: &Library,
        address: Address,
        callback: Option<OnFree>,
    ) -> Outcome {
        let callback = required(callback)?;
        let is_meant = |it: &mut FreeNotice| {
            it.address == address && std::ptr::fn_addr_eq(it.callback, callback)
        };
        let removed = hsa.session.memory().with_note(address, |_, note| {
            ClientNotes::change(note, |it| it.on_free.extract_if(.., is_meant).count())
        });
        Status::INVALID_ARGUMENT.unless(removed > Some(0))
    }
);

//! Locking the client's own memory, and what is known of an address.

use hsa::raw::memory::vmem::User;
use hsa::raw::memory::{Coherence, FreeNotice, Location};
use zerocopy::{Immutable, IntoBytes};

use super::prelude::*;
use crate::agent::gpu_handle;
use crate::pool::global_flags;

/// `hsa_amd_pointer_type_t`.
const ALLOCATED: u32 = 1;
const LOCKED: u32 = 2;
const RESERVED: u32 = 5;
const VIRTUAL: u32 = 6;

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
}

type OnFree = extern "C" fn(Address, Address);

fn describe(hsa: &Library, address: Address) -> PointerInfo {
    // ROCr reports the extended scope as plain fine grain here.
    let flags = |it| global_flags(if it == Coherence::ExtendedFine { Coherence::Fine } else { it });
    let (memory, host) = (hsa.core.memory(), hsa.agents.first_cpu().handle);
    let allocated = memory.with_entry(address, |entry| PointerInfo {
        kind: ALLOCATED.max(entry.notes.origin.into()),
        agent_base: entry.record.address,
        host_base: entry.record.address,
        bytes: entry.record.bytes,
        user_data: entry.notes.user_data,
        owner: match (entry.record.pool.location, entry.notes.owner) {
            (Location::Gpu(gpu), _) => gpu_handle(gpu),
            (Location::Host, 0) => host,
            (Location::Host, cpu) => Handle(cpu),
        },
        global_flags: flags(entry.record.pool.usage.coherence),
        registered: true,
        ..PointerInfo::default()
    });
    let locked = || {
        memory.with_lock(address, 1, |lock, _| PointerInfo {
            kind: LOCKED,
            agent_base: lock.gpu_address,
            host_base: lock.host,
            bytes: lock.bytes,
            user_data: lock.user_data,
            owner: host,
            global_flags: flags(lock.coherence),
            registered: true,
            ..PointerInfo::default()
        })
    };
    let reserved = || {
        let span = hsa.core.context().virtual_memory.find(address)?;
        let memory = span.memory.map(|(memory, _)| memory);
        let owner = memory.as_ref().and_then(|it| hsa.agents.get(gpu_handle(it.gpu)).ok());
        Some(PointerInfo {
            kind: if memory.is_some() { VIRTUAL } else { RESERVED },
            agent_base: span.address,
            host_base: span.address,
            bytes: span.bytes,
            owner: owner.map_or(Handle::NULL, |it| it.handle),
            global_flags: memory.as_ref().map_or(0, |it| flags(it.usage.coherence)),
            registered: memory.is_some(),
            ..PointerInfo::default()
        })
    };
    allocated
        .filter(|it| address - it.agent_base < it.bytes as u64)
        .or_else(locked)
        .or_else(reserved)
        .unwrap_or_default()
}

/// Every visible GPU gets to reach the range, whichever the client names.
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
    hsa.agents.list(agents.list_or_null(required(count.try_into().ok())?)?)?;
    // SAFETY: the client asks for this, and keeps the range until it unlocks it.
    let exposed = unsafe { hsa.core.memory().expose(host, bytes, coherence?) }?;
    gpu_address.set(exposed.gpu_address)?;
    hsa.core.memory().record_lock(exposed);
    Ok(())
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
        Status::INVALID_ARGUMENT.unless(flags == 0)?;
        let coherence = hsa.pool(pool).and_then(|pool| {
            Ok(pool.coherence.filter(|_| pool.is_host()).ok_or(Status::INVALID_MEMORY_POOL)?)
        });
        lock(hsa, host, bytes, &agents, count, coherence, gpu_address)
    }

    // The header has no status for memory that is not locked, and ROCr's clients pass such.
    fn hsa_amd_memory_unlock(hsa: &Library, host: Address) -> Outcome {
        hsa.core.memory().unlock(host);
        Ok(())
    }

    fn hsa_amd_pointer_info(
        hsa: &Library,
        address: Address,
        info: Option<Out<u32>>,
        allocate: Option<extern "C" fn(usize) -> Option<Out<Handle>>>,
        count: Option<Out<u32>>,
        agents: Option<Out<Option<Out<Handle>>>>,
    ) -> Outcome {
        let info = required(info)?;
        // The struct has grown over time, and starts with the size that the client knows.
        let size = info.get().min(size_of::<PointerInfo>() as u32);
        Status::INVALID_ARGUMENT.unless(address != 0 && size != 0)?;
        let found = PointerInfo { size, ..describe(hsa, address) };
        info.put(&found.as_bytes()[..size as usize])?;
        let (Some(allocate), Some(count), Some(agents)) = (allocate, count, agents) else {
            return Ok(());
        };
        if found.kind == 0 {
            return count.set(0).and(agents.set(None));
        }
        let object = hsa.core.memory().find(address).map(|found| found.object);
        let allowed = hsa.core.context().virtual_memory.users(address, 1, false);
        let users = hsa.core.visible().filter(|gpu| {
            object.as_ref().is_none_or(|it| it.is_mapped_on(gpu))
                && allowed.as_ref().is_none_or(|it| it.contains(&User::Gpu(gpu.index)))
        });
        let users: Vec<Handle> = users.map(|gpu| gpu_handle(gpu.index)).collect();
        let list = allocate(size_of_val(users.as_slice()));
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
        let memory = hsa.core.memory();
        let set = memory.with_entry(address, |entry| entry.notes.user_data = data);
        required(set.or_else(|| memory.with_lock(address, 1, |lock, _| lock.user_data = data)))
    }

    fn hsa_amd_register_deallocation_callback(
        hsa: &Library,
        address: Address,
        callback: Option<OnFree>,
        data: Address,
    ) -> Outcome {
        let notice = FreeNotice { address, callback: required(callback)?, data };
        Status::INVALID_ARGUMENT.unless(address != 0)?;
        let added = hsa.core.memory().with_entry(address, |entry| entry.notes.on_free.push(notice));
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
        let removed = hsa
            .core
            .memory()
            .with_entry(address, |entry| entry.notes.on_free.extract_if(.., is_meant).count());
        Status::INVALID_ARGUMENT.unless(removed > Some(0))
    }
);

//! Regions and pools, and allocating from them.

use hsa_core::memory::vmem::Permission;
use hsa_core::memory::{Freed, Location};

use super::pointers::gpus_among;
use super::prelude::*;
use crate::agent::Agent;
use crate::attributes::pool as attributes;
use crate::notes::ClientNotes;
use crate::pool::MemoryPool;

#[inline(always)]
fn allocate(
    hsa: &Library,
    pool: Outcome<MemoryPool<'_>>,
    bytes: usize,
    flags: u32,
    address: Option<Out<Address>>,
) -> Outcome {
    let address = required(address)?;
    Status::INVALID_ARGUMENT.unless(bytes != 0)?;
    let pool = pool?;
    match allocate_once(hsa, &pool, bytes, flags) {
        Ok(allocated) => address.set(allocated),
        Err(_) => address.set(allocate_again(hsa, pool.handle, bytes, flags)?),
    }
}

/// Host memory is zeroed: ROCr's is always fresh, and programs count on that.
#[inline(always)]
fn allocate_once(
    hsa: &Library,
    pool: &MemoryPool<'_>,
    bytes: usize,
    flags: u32,
) -> Outcome<Address> {
    Ok(hsa.memory.allocate_by_address(pool.source(bytes, flags)?, bytes)?)
}

/// A shortage may have passed. HIP does not survive the refusal of its own buffers, so ROCr asks twice too.
#[cold]
#[inline(never)]
fn allocate_again(hsa: &Library, pool: Handle, bytes: usize, flags: u32) -> Outcome<Address> {
    allocate_once(hsa, &hsa.pools().pool(pool)?, bytes, flags)
}

/// What `hsa_amd_agents_allow_access` means for an address that is no allocation's.
fn allow_mapped(hsa: &Library, address: Address, agents: &[&Agent]) -> Outcome {
    let memory = hsa.session.virtual_memory();
    let range = memory.mapped_from(address).ok_or(Status::INVALID_ALLOCATION)?;
    let grants: Vec<_> = agents.iter().map(|it| (it.accessor(), Permission::ReadWrite)).collect();
    memory.set_access(range, &grants).map_err(crate::vmem::refusal)
}

exports!(
    fn hsa_agent_iterate_regions(
        hsa: &Library,
        agent: Handle,
        visit: Visit,
        data: Address,
    ) -> Outcome {
        visit_all(hsa.pools().regions(hsa.agents.get(agent)?).map(|pool| pool.handle), visit, data)
    }

    fn hsa_amd_agent_iterate_memory_pools(
        hsa: &Library,
        agent: Handle,
        visit: Visit,
        data: Address,
    ) -> Outcome {
        visit_all(hsa.pools().of_agent(hsa.agents.get(agent)?).map(|pool| pool.handle), visit, data)
    }

    fn hsa_region_get_info(
        hsa: &Library,
        region: Handle,
        attribute: u32,
        value: Option<Answer>,
    ) -> Outcome {
        let value = required(value)?;
        attributes::of_region(hsa.pools().region(region)?, attribute, &value)
    }

    fn hsa_amd_memory_pool_get_info(
        hsa: &Library,
        pool: Handle,
        attribute: u32,
        value: Option<Answer>,
    ) -> Outcome {
        let value = required(value)?;
        attributes::of_pool(hsa.pools().pool(pool)?, attribute, &value)
    }

    fn hsa_amd_agent_memory_pool_get_info(
        hsa: &Library,
        agent: Handle,
        pool: Handle,
        attribute: u32,
        value: Option<Answer>,
    ) -> Outcome {
        let value = required(value)?;
        attributes::of_access(hsa.agents.get(agent)?, hsa.pools().pool(pool)?, attribute, &value)
    }

    fn hsa_memory_allocate(
        hsa: &Library,
        region: Handle,
        bytes: usize,
        address: Option<Out<Address>>,
    ) -> Outcome {
        allocate(hsa, hsa.pools().region(region), bytes, 0, address)
    }

    fn hsa_amd_memory_pool_allocate(
        hsa: &Library,
        pool: Handle,
        bytes: usize,
        flags: u32,
        address: Option<Out<Address>>,
    ) -> Outcome {
        allocate(hsa, hsa.pools().pool(pool), bytes, flags, address)
    }

    #[also(hsa_amd_memory_pool_free)]
    fn hsa_memory_free(hsa: &Library, address: Address) -> Outcome {
        // SAFETY: the header lets a client free only its own memory, once it is done with it.
        match unsafe { hsa.memory.free(address) } {
            Freed::Done => Ok(()),
            Freed::Noted(noted) => {
                let (notes, _allocation) = *noted;
                ClientNotes::from_core(notes).announce_free();
                Ok(())
            }
            Freed::Unknown if address == 0 => Ok(()),
            Freed::Unknown if hsa.imported.holds(address) => Err(Status::INVALID_ARGUMENT
                .because("imported memory is detached or unmapped, not freed")),
            Freed::Unknown => Err(Status::INVALID_ALLOCATION.into()),
        }
    }

    // Every visible GPU reaches host memory from the start. Access is never taken away, since
    // small allocations share it (M12).
    fn hsa_amd_agents_allow_access(
        hsa: &Library,
        count: u32,
        agents: In<Handle>,
        flags: In<u32>,
        address: Address,
    ) -> Outcome {
        Status::INVALID_ARGUMENT.unless(count != 0 && flags.is_null() && address != 0)?;
        let agents = hsa.agents.list(agents.list(count as usize)?)?;
        let Some(found) = hsa.session.memory().find(address) else {
            return match hsa.session.locks().find(address, 1) {
                Some((lock, _)) => {
                    // SAFETY: the header has the client keep a locked range until it unlocks it.
                    Ok(unsafe { hsa.session.locks().allow(&lock, &gpus_among(hsa, &agents)) }?)
                }
                None => allow_mapped(hsa, address, &agents),
            };
        };
        if found.placement.pool.location == Location::Host {
            return Ok(());
        }
        Ok(found.object.map(
            agents.iter().filter_map(|agent| agent.gpu(&hsa.session).ok().map(|gpu| &**gpu)),
        )?)
    }

    // Fences hand coarse-grained memory from one agent to the next, so there is nothing to do.
    #[state("no effect")]
    fn hsa_memory_assign_agent(
        hsa: &Library,
        address: Address,
        agent: Handle,
        access: u32,
    ) -> Outcome {
        Status::INVALID_ARGUMENT.unless(address != 0 && (1..=3).contains(&access))?;
        hsa.agents.get(agent).map(drop)
    }

    // The header makes these hints, which matter only to agents of the full profile.
    #[state("no effect")]
    fn hsa_memory_register(_hsa: &Library, address: Address, bytes: usize) -> Outcome {
        Status::INVALID_ARGUMENT.unless(bytes != 0 || address == 0)
    }

    #[state("no effect")]
    fn hsa_memory_deregister(_hsa: &Library, _address: Address, _bytes: usize) -> Outcome {
        Ok(())
    }

    // No memory can move between pools, and ROCr says so with this status.
    #[state("always refused")]
    fn hsa_amd_memory_pool_can_migrate(
        hsa: &Library,
        from: Handle,
        to: Handle,
        result: Option<Out<bool>>,
    ) -> Outcome {
        let result = required(result)?;
        hsa.pools().pool(from).and(hsa.pools().pool(to))?;
        result.set(false)?;
        Err(Status::OUT_OF_RESOURCES.into())
    }

    #[state("always refused")]
    fn hsa_amd_memory_migrate(
        hsa: &Library,
        address: Address,
        pool: Handle,
        flags: u32,
    ) -> Outcome {
        Status::INVALID_ARGUMENT.unless(address != 0 && flags == 0)?;
        hsa.pools().pool(pool)?;
        Err(Status::OUT_OF_RESOURCES.into())
    }
);

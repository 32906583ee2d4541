//! Regions and pools, and allocating from them.

use hsa_core::memory::{Freed, Location};

use super::prelude::*;
use crate::attributes::pool as attributes;
use crate::notes::ClientNotes;
use crate::pool::Pool;

#[inline(always)]
fn allocate(
    hsa: &Library,
    pool: Outcome<Pool<'_>>,
    bytes: usize,
    flags: u32,
    address: Option<Out<Address>>,
) -> Outcome {
    let address = required(address)?;
    Status::INVALID_ARGUMENT.unless(bytes != 0)?;
    let pool = pool?;
    match pool.allocate(hsa, bytes, flags) {
        Ok(allocated) => address.set(allocated),
        Err(_) => address.set(allocate_again(hsa, pool.handle, bytes, flags)?),
    }
}

/// A shortage may have passed. HIP does not survive the refusal of its own buffers, so ROCr asks twice too.
#[cold]
#[inline(never)]
fn allocate_again(hsa: &Library, pool: Handle, bytes: usize, flags: u32) -> Outcome<Address> {
    hsa.pool(pool)?.allocate(hsa, bytes, flags)
}

exports!(
    fn hsa_agent_iterate_regions(
        hsa: &Library,
        agent: Handle,
        visit: Visit,
        data: Address,
    ) -> Outcome {
        visit_all(hsa.regions(hsa.agents.get(agent)?).map(|pool| pool.handle), visit, data)
    }

    fn hsa_amd_agent_iterate_memory_pools(
        hsa: &Library,
        agent: Handle,
        visit: Visit,
        data: Address,
    ) -> Outcome {
        visit_all(hsa.pools(hsa.agents.get(agent)?).map(|pool| pool.handle), visit, data)
    }

    fn hsa_region_get_info(
        hsa: &Library,
        region: Handle,
        attribute: u32,
        value: Option<Answer>,
    ) -> Outcome {
        let value = required(value)?;
        attributes::of_region(hsa, hsa.region(region)?, attribute, &value)
    }

    fn hsa_amd_memory_pool_get_info(
        hsa: &Library,
        pool: Handle,
        attribute: u32,
        value: Option<Answer>,
    ) -> Outcome {
        let value = required(value)?;
        attributes::of_pool(hsa, hsa.pool(pool)?, attribute, &value)
    }

    fn hsa_amd_agent_memory_pool_get_info(
        hsa: &Library,
        agent: Handle,
        pool: Handle,
        attribute: u32,
        value: Option<Answer>,
    ) -> Outcome {
        let value = required(value)?;
        attributes::of_access(hsa, hsa.agents.get(agent)?, hsa.pool(pool)?, attribute, &value)
    }

    fn hsa_memory_allocate(
        hsa: &Library,
        region: Handle,
        bytes: usize,
        address: Option<Out<Address>>,
    ) -> Outcome {
        allocate(hsa, hsa.region(region), bytes, 0, address)
    }

    fn hsa_amd_memory_pool_allocate(
        hsa: &Library,
        pool: Handle,
        bytes: usize,
        flags: u32,
        address: Option<Out<Address>>,
    ) -> Outcome {
        allocate(hsa, hsa.pool(pool), bytes, flags, address)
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
            Freed::Unknown if hsa.imports.holds(address) => Err(Status::INVALID_ARGUMENT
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
        let handles = agents.list(count as usize)?;
        let agents = hsa.agents.list(handles)?;
        let Some(found) = hsa.session.memory().find(address) else {
            let is_locked = hsa.session.locks().find(address, 1).is_some();
            return if is_locked { Ok(()) } else { hsa.allow_virtual(address, handles) };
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
        hsa.pool(from).and(hsa.pool(to))?;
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
        hsa.pool(pool)?;
        Err(Status::OUT_OF_RESOURCES.into())
    }
);

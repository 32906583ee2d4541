//! Agents, their caches and their instruction sets.

use std::sync::atomic::Ordering::Relaxed;

use hsa_loader::TargetId;

use super::prelude::*;
use crate::attributes::{agent, isa};
use crate::single_isa_clients;

exports!(
    fn hsa_iterate_agents(hsa: &Library, visit: Visit, data: Address) -> Outcome {
        visit_all(hsa.agents.all().iter().map(|agent| agent.handle), visit, data)
    }

    fn hsa_agent_get_info(
        hsa: &Library,
        agent: Handle,
        attribute: u32,
        value: Option<Answer>,
    ) -> Outcome {
        let value = required(value)?;
        agent::get(&hsa.session, &hsa.agents, hsa.agents.get(agent)?, attribute, &value)
    }

    fn hsa_agent_get_exception_policies(
        hsa: &Library,
        agent: Handle,
        profile: u32,
        mask: Option<Out<u16>>,
    ) -> Outcome {
        check_profile(profile)?;
        hsa.agents.get(agent)?;
        required(mask)?.set(0)
    }

    fn hsa_agent_iterate_caches(
        hsa: &Library,
        agent: Handle,
        visit: Visit,
        data: Address,
    ) -> Outcome {
        let agent = hsa.agents.get(agent)?;
        let places = 0..agent.caches(&hsa.session)?.all.len() as u32;
        visit_all(places.map(|place| agent.handle.part(Kind::Cache, place)), visit, data)
    }

    fn hsa_cache_get_info(
        hsa: &Library,
        cache: Handle,
        attribute: u32,
        value: Option<Answer>,
    ) -> Outcome {
        let found = hsa.agents.owner_of(cache, Kind::Cache).map(|(it, place)| (it, place as usize));
        let (owner, place) = found.ok_or(Status::INVALID_CACHE)?;
        Status::INVALID_CACHE.unless(place < owner.caches(&hsa.session)?.all.len())?;
        agent::of_cache(&hsa.session, owner, place, attribute, &required(value)?)
    }

    // Only gfx7 and gfx8 have an aperture that the type governs (V4), so it is just remembered.
    #[state("no effect")]
    fn hsa_amd_coherency_set_type(hsa: &Library, agent: Handle, kind: u32) -> Outcome {
        let agent = hsa.agents.get(agent)?;
        Status::INVALID_ARGUMENT.unless(kind <= 1)?;
        agent.gpu(&hsa.session)?;
        agent.coherent.store(kind == 0, Relaxed);
        Ok(())
    }

    fn hsa_amd_coherency_get_type(hsa: &Library, agent: Handle, kind: Option<Out<u32>>) -> Outcome {
        let (agent, kind) = (hsa.agents.get(agent)?, required(kind)?);
        agent.gpu(&hsa.session)?;
        kind.set(u32::from(!agent.coherent.load(Relaxed)))
    }

    fn hsa_amd_agent_set_async_scratch_limit(hsa: &Library, agent: Handle, bytes: u64) -> Outcome {
        let gpu = hsa.agents.get(agent)?.gpu(&hsa.session)?;
        Status::INVALID_ARGUMENT.unless(bytes <= gpu.counts.most_scratch())?;
        Ok(hsa.session.set_scratch_limit(gpu, bytes)?)
    }

    fn hsa_agent_iterate_isas(
        hsa: &Library,
        agent: Handle,
        visit: Visit,
        data: Address,
    ) -> Outcome {
        let own = hsa.agents.get(agent)?.target();
        let generic = own.and_then(TargetId::generic);
        let generic = generic.filter(|_| !single_isa_clients::is_one_loaded());
        visit_all(own.into_iter().chain(generic).map(isa::handle), visit, data)
    }

    fn hsa_isa_from_name(_hsa: &Library, name: Text, isa: Option<Out<Handle>>) -> Outcome {
        let (name, isa) = (required(name.get())?, required(isa)?);
        let target = name.parse().ok().filter(|target: &TargetId| target.isa_name() == name);
        isa.set(isa::handle(target.ok_or(Status::INVALID_ISA_NAME)?))
    }

    fn hsa_isa_get_info(
        _hsa: &Library,
        isa: Handle,
        attribute: u32,
        index: u32,
        value: Option<Answer>,
    ) -> Outcome {
        let value = required(value)?;
        Status::INVALID_INDEX.unless(index == 0)?;
        isa::get(isa::target(isa)?, attribute, &value)
    }

    fn hsa_isa_get_info_alt(
        _hsa: &Library,
        isa: Handle,
        attribute: u32,
        value: Option<Answer>,
    ) -> Outcome {
        let value = required(value)?;
        isa::get(isa::target(isa)?, attribute, &value)
    }

    fn hsa_isa_get_exception_policies(
        _hsa: &Library,
        isa: Handle,
        profile: u32,
        mask: Option<Out<u16>>,
    ) -> Outcome {
        check_profile(profile)?;
        isa::target(isa)?;
        required(mask)?.set(0)
    }

    fn hsa_isa_get_round_method(
        _hsa: &Library,
        isa: Handle,
        fp_type: u32,
        flush_mode: u32,
        method: Option<Out<u32>>,
    ) -> Outcome {
        const ROUNDS_ONCE: u32 = 1;
        Status::INVALID_ARGUMENT.unless(matches!((fp_type, flush_mode), (1 | 2 | 4, 1 | 2)))?;
        isa::target(isa)?;
        required(method)?.set(ROUNDS_ONCE)
    }

    fn hsa_isa_compatible(
        _hsa: &Library,
        code: Handle,
        agent: Handle,
        result: Option<Out<bool>>,
    ) -> Outcome {
        required(result)?.set(isa::target(code)?.runs_on(isa::target(agent)?).is_ok())
    }

    fn hsa_isa_iterate_wavefronts(
        _hsa: &Library,
        isa: Handle,
        visit: Visit,
        data: Address,
    ) -> Outcome {
        visit_all([isa::wavefront(isa::target(isa)?)], visit, data)
    }

    fn hsa_wavefront_get_info(
        _hsa: &Library,
        wavefront: Handle,
        attribute: u32,
        value: Option<Answer>,
    ) -> Outcome {
        isa::of_wavefront(wavefront, attribute, &required(value)?)
    }

    fn hsa_amd_agent_preload(hsa: &Library, agent: Handle, flags: u64) -> Outcome {
        const SKIP_CLOCK: u64 = 1;
        const SKIP_COPY_QUEUES: u64 = 2;
        let gpu = hsa.agents.get(agent)?.gpu(&hsa.session)?;
        Status::INVALID_ARGUMENT.unless(flags & !(SKIP_CLOCK | SKIP_COPY_QUEUES) == 0)?;
        if flags & SKIP_CLOCK == 0 {
            gpu.start_clock()?;
        }
        if flags & SKIP_COPY_QUEUES == 0 {
            hsa.copies.asynchronous.preload(gpu)?;
        }
        Ok(())
    }
);

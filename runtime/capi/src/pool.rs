//! Memory pools, which core HSA calls regions.

use hsa_core::driver::page_size;
use hsa_core::machine::topology::{Bank, Link};
use hsa_core::machine::{CPU_POOLS, Coherence};
use hsa_core::memory::{Pool, Usage};
use hsa_core::{Gpu, Session};

use crate::agent::{Agent, Agents};
use crate::handle::{Handle, Kind};
use crate::status::{Outcome, Status};

/// `hsa_amd_memory_pool_flag_t`.
const PCIE_FLAG: u32 = 1;
const CONTIGUOUS_FLAG: u32 = 2;
const EXECUTABLE_FLAG: u32 = 4;
pub const UNCACHED_FLAG: u32 = 8;

/// The pools of all agents. What is known of them is found on first use, and kept in their agents.
#[derive(Clone, Copy)]
pub struct Pools<'a> {
    pub session: &'a Session,
    pub agents: &'a Agents,
}

/// What a client knows as a pool or a region. With an allocation's flags it gives the core's [`Pool`].
#[derive(Clone, Copy)]
pub struct MemoryPool<'a> {
    pub pools: Pools<'a>,
    pub owner: &'a Agent,
    pub handle: Handle,
    /// Absent for the group segment, from which nothing is allocated.
    pub coherence: Option<Coherence>,
}

/// `hsa_amd_memory_pool_access_t`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PoolAccess {
    Never,
    ByDefault,
    OnRequest,
}

/// `hsa_amd_memory_pool_global_flag_t`.
pub fn global_flags(coherence: Coherence) -> u32 {
    match coherence {
        Coherence::Uncached => 1 | 2,
        Coherence::Fine => 2,
        Coherence::Coarse => 4,
        Coherence::ExtendedFine => 8,
    }
}

impl<'a> Pools<'a> {
    pub fn of_agent(self, owner: &'a Agent) -> impl Iterator<Item = MemoryPool<'a>> {
        let (global, group) = (self.global_pools(owner), (!owner.is_cpu()).then_some(None));
        let kinds = global.iter().copied().map(Some).chain(group);
        (0..).zip(kinds).map(move |(part, coherence)| MemoryPool {
            pools: self,
            owner,
            handle: owner.handle.part(Kind::Pool, part),
            coherence,
        })
    }

    #[inline]
    fn global_pools(&self, owner: &Agent) -> &'static [Coherence] {
        owner.global_pools.get_or_init(|| match owner.is_cpu() {
            true => &CPU_POOLS,
            false => owner.node.vram_pools(self.session.config().fine_grained_pcie),
        })
    }

    /// An agent's own pools if it is a GPU, then all of the host's, the fine-grained ones first.
    pub fn regions(self, agent: &'a Agent) -> impl Iterator<Item = MemoryPool<'a>> {
        let is_fine = |pool: &MemoryPool| {
            matches!(pool.coherence, Some(Coherence::Fine | Coherence::Uncached))
        };
        let host = || self.agents.cpus().flat_map(move |cpu| self.of_agent(cpu));
        let own = self.of_agent(agent).filter(|_| !agent.is_cpu());
        own.chain(host().filter(is_fine)).chain(host().filter(move |pool| !is_fine(pool)))
    }

    // A pool that is returned through memory stalls the allocation that reads it back.
    #[inline(always)]
    pub fn pool(self, handle: Handle) -> Outcome<MemoryPool<'a>> {
        self.find_pool(handle).ok_or_else(|| Status::INVALID_MEMORY_POOL.into())
    }

    #[inline(always)]
    pub fn region(self, handle: Handle) -> Outcome<MemoryPool<'a>> {
        self.find_pool(handle).ok_or_else(|| Status::INVALID_REGION.into())
    }

    #[inline(always)]
    fn find_pool(self, handle: Handle) -> Option<MemoryPool<'a>> {
        let (owner, part) = self.agents.owner_of(handle, Kind::Pool)?;
        let global = self.global_pools(owner);
        let coherence = global.get(part as usize).copied();
        let is_group = part as usize == global.len() && !owner.is_cpu();
        (coherence.is_some() || is_group).then_some(MemoryPool {
            pools: self,
            owner,
            handle,
            coherence,
        })
    }
}

impl<'a> MemoryPool<'a> {
    pub fn is_host(&self) -> bool {
        self.owner.is_cpu()
    }

    /// The memory that it draws on.
    /// Signals lie in fine-grained host memory, and nowhere else.
    pub fn can_hold_signals(&self) -> bool {
        self.is_host() && matches!(self.coherence, Some(Coherence::Fine | Coherence::Uncached))
    }

    pub fn bank(&self) -> Option<&'a Bank> {
        self.owner.node.bank(self.is_host()).filter(|_| self.coherence.is_some())
    }

    pub fn bytes(&self) -> u64 {
        match self.coherence {
            None => u64::from(self.owner.node.properties.lds_size_in_kb) << 10,
            Some(_) if self.is_host() => self.bank().map_or(0, |bank| bank.size_in_bytes),
            Some(_) => self.owner.gpu(self.pools.session).map_or(0, Gpu::total_bytes),
        }
    }

    /// Host memory may come from any node.
    #[inline]
    pub fn largest_allocation(&self) -> u64 {
        let whole_pages = |bytes: u64| bytes & !(page_size() as u64 - 1);
        let find = || match self.is_host() {
            false => whole_pages(self.bytes()),
            true => (self.pools.agents.cpus())
                .map(|owner| whole_pages(MemoryPool { owner, ..*self }.bytes()))
                .fold(0, u64::saturating_add),
        };
        self.coherence.map_or(0, |_| *self.owner.largest_allocation.get_or_init(find))
    }

    /// Whether an agent may use it, and over which link.
    pub fn access<'b>(&self, agent: &'b Agent) -> Outcome<(PoolAccess, Option<&'b Link>)> {
        if agent.handle == self.owner.handle {
            return Ok((PoolAccess::ByDefault, None));
        }
        let link = agent.link_to(self.owner, self.pools.session.connection())?;
        let same_hive = agent.node.properties.hive_id == self.owner.node.properties.hive_id;
        Ok(match self.coherence {
            _ if self.is_host() && agent.is_cpu() => (PoolAccess::ByDefault, link),
            // An old APU's two agents share a node, which has no link to itself (M14).
            Some(_) if self.is_host() && agent.node.id == self.owner.node.id => {
                (PoolAccess::OnRequest, None)
            }
            _ if link.is_none() => (PoolAccess::Never, None),
            None => (PoolAccess::Never, None),
            Some(Coherence::Fine) if !self.is_host() && !same_hive => (PoolAccess::Never, None),
            Some(_) => (PoolAccess::OnRequest, link),
        })
    }

    /// How `bytes` of it are to be made, with these values of `hsa_amd_memory_pool_flag_t`.
    #[inline(always)]
    pub fn usage(&self, bytes: usize, flags: u32) -> Outcome<Usage> {
        let known = PCIE_FLAG | CONTIGUOUS_FLAG | EXECUTABLE_FLAG | UNCACHED_FLAG;
        Status::INVALID_ARGUMENT.unless(bytes != 0 && flags & !known == 0)?;
        let coherence = match self.coherence.ok_or(Status::INVALID_ALLOCATION)? {
            _ if flags & UNCACHED_FLAG != 0 => Coherence::Uncached,
            Coherence::Coarse if flags & PCIE_FLAG != 0 => Coherence::Fine,
            coherence => coherence,
        };
        Status::INVALID_ALLOCATION.unless(bytes as u64 <= self.largest_allocation())?;
        let contiguous = flags & CONTIGUOUS_FLAG != 0;
        if contiguous {
            self.check_contiguous()?;
        }
        // Up to ROCr 6.3 all of it is executable, so older clients never pass that flag.
        let usage = Usage::code(coherence);
        let on_node =
            || usage.on_node(self.pools.session.connection(), self.owner.node.id).numa_node;
        Ok(Usage { contiguous, numa_node: self.is_host().then(on_node).flatten(), ..usage })
    }

    #[cold]
    fn check_contiguous(&self) -> Outcome {
        let reason = match self.owner.gpu(self.pools.session) {
            Err(_) => return Err(Status::INVALID_ARGUMENT.because("only VRAM can be contiguous")),
            Ok(_) if !self.pools.session.connection().interface().has_contiguous_vram() => {
                "this kernel has no contiguous VRAM"
            }
            Ok(gpu) if gpu.vram_is_system_memory() => "this APU's memory cannot be contiguous",
            Ok(_) => return Ok(()),
        };
        Err(Status::OUT_OF_RESOURCES.because(reason))
    }

    /// What the core is to allocate from.
    #[inline(always)]
    pub fn source(&self, bytes: usize, flags: u32) -> Outcome<Pool> {
        Ok(Pool { location: self.owner.location(), usage: self.usage(bytes, flags)? })
    }
}

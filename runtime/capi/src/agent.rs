//! Agents: the CPU nodes, then the visible GPUs.

use std::ffi::{CStr, CString};
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;

use hsa_core::driver::{Adapter, Connection};
use hsa_core::machine::topology::{Cache, Link, Node, host};
use hsa_core::machine::{Caches, Coherence, Generation, GpuIndex};
use hsa_core::memory::Location;
use hsa_core::memory::vmem::Accessor;
use hsa_core::sync::Lazy;
use hsa_core::{Gpu, Session};
use hsa_loader::TargetId;

use crate::handle::{Handle, Kind};
use crate::status::{Outcome, Status};

pub struct Agents(Vec<Agent>);

pub struct Agent {
    pub handle: Handle,
    pub node: Node,
    gpu: Option<GpuFacts>,
    /// What `hsa_amd_coherency_set_type` was told last. Nothing depends on it, so it is relaxed.
    pub coherent: AtomicBool,
    /// The same for each of its pools. Finding it may take a driver call.
    pub largest_allocation: OnceLock<u64>,
    /// The kinds of its pools, but for the group segment.
    pub global_pools: OnceLock<&'static [Coherence]>,
    product_name: OnceLock<String>,
    links: Lazy<Vec<Link>>,
    caches: Lazy<Caches>,
    cache_outline: Lazy<Caches>,
    cache_names: OnceLock<Vec<CString>>,
}

#[derive(Clone, Copy)]
struct GpuFacts {
    index: GpuIndex,
    number: usize,
    target: TargetId,
}

pub fn gpu_handle(index: GpuIndex) -> Handle {
    Handle::new(Kind::Agent, (index.get() as u64) << 1 | 1, 0)
}

impl Agents {
    pub fn new(session: &Session) -> Self {
        let agent = |handle, node: &Node, gpu| Agent {
            handle,
            node: node.clone(),
            gpu,
            coherent: AtomicBool::new(false),
            largest_allocation: OnceLock::new(),
            global_pools: OnceLock::new(),
            product_name: OnceLock::new(),
            links: Lazy::default(),
            caches: Lazy::default(),
            cache_outline: Lazy::default(),
            cache_names: OnceLock::new(),
        };
        let mut cpus: Vec<Node> = session
            .connection()
            .topology()
            .nodes
            .iter()
            .filter(|node| node.is_cpu())
            .cloned()
            .collect();
        if cpus.is_empty() {
            cpus.push(host::stand_in_cpu());
        }
        // One node may have no memory, but the host has some, whatever its files say.
        if cpus.iter().flat_map(|cpu| &cpu.banks).all(|bank| bank.size_in_bytes == 0) {
            cpus[0].banks = host::stand_in_cpu().banks;
        }
        let cpus = (0..).zip(&cpus);
        let cpus =
            cpus.map(|(place, cpu)| agent(Handle::new(Kind::Agent, place << 1, 0), cpu, None));
        let gpus = session.gpus().iter();
        let gpus = gpus.map(|gpu| {
            let facts =
                GpuFacts { index: gpu.index, number: gpu.number(), target: gpu.shown_target() };
            agent(gpu_handle(gpu.index), &gpu.node, Some(facts))
        });
        Self(cpus.chain(gpus).collect())
    }

    pub fn all(&self) -> &[Agent] {
        &self.0
    }

    pub fn cpus(&self) -> impl Iterator<Item = &Agent> + Clone {
        self.0.iter().filter(|agent| agent.is_cpu())
    }

    pub fn first_cpu(&self) -> &Agent {
        &self.0[0]
    }

    /// The agent that stands for a place. It may be a hidden GPU's.
    pub fn handle_at(&self, location: Location) -> Handle {
        match location {
            Location::Host => self.first_cpu().handle,
            Location::Gpu(gpu) => gpu_handle(gpu),
        }
    }

    pub fn get(&self, handle: Handle) -> Outcome<&Agent> {
        Ok(self.0.iter().find(|agent| agent.handle == handle).ok_or(Status::INVALID_AGENT)?)
    }

    pub fn list(&self, handles: &[Handle]) -> Outcome<Vec<&Agent>> {
        handles.iter().map(|&handle| self.get(handle)).collect()
    }

    /// The GPUs in a list of agents.
    pub fn gpus_among<'a>(
        &self,
        session: &'a Session,
        list: &[Handle],
    ) -> Outcome<Vec<&'a Adapter>> {
        Ok(self.list(list)?.iter().filter_map(|it| Some(&**it.gpu(session).ok()?)).collect())
    }

    /// The agent that a pool's or a cache's handle leads to, and the part's number.
    pub fn owner_of(&self, part: Handle, kind: Kind) -> Option<(&Agent, u32)> {
        let (number, part) = part.parts(kind)?;
        Some((self.get(Handle::new(Kind::Agent, number, 0)).ok()?, part))
    }
}

impl Agent {
    pub fn is_cpu(&self) -> bool {
        self.gpu.is_none()
    }

    pub fn gpu<'a>(&self, session: &'a Session) -> Outcome<&'a Gpu> {
        Ok(&session.gpus()[self.gpu.ok_or(Status::INVALID_AGENT)?.number])
    }

    #[inline]
    pub fn gpu_index(&self) -> Option<GpuIndex> {
        self.gpu.map(|gpu| gpu.index)
    }

    /// Where its memory is.
    #[inline]
    pub fn location(&self) -> Location {
        self.gpu.map_or(Location::Host, |gpu| Location::Gpu(gpu.index))
    }

    pub fn target(&self) -> Option<TargetId> {
        self.gpu.map(|gpu| gpu.target)
    }

    /// Its index and its generation of images, if it is a GPU that has them.
    pub fn texture_unit(&self, session: &Session) -> Option<(GpuIndex, Generation)> {
        let gpu = self.gpu(session).ok()?;
        Some((gpu.index, gpu.chip.family.images?))
    }

    pub fn accessor(&self) -> Accessor {
        self.gpu_index().map_or(Accessor::Cpu, Accessor::Gpu)
    }

    pub fn name(&self, session: &Session) -> &str {
        self.target().map_or_else(|| self.product_name(session), |target| target.processor().name())
    }

    pub fn product_name(&self, session: &Session) -> &str {
        self.product_name.get_or_init(|| match self.gpu(session) {
            Ok(gpu) => gpu.product_name().unwrap_or_else(|| "AMD Radeon Graphics".to_owned()),
            Err(_) => host::cpu_name().unwrap_or_else(|| "CPU".to_owned()),
        })
    }

    /// The link over which it reaches another agent's memory.
    pub fn link_to(&self, other: &Self, connection: &Connection) -> Outcome<Option<&Link>> {
        let links = self.links.get_or_build(|| self.node.links(connection.kfd().driver()))?;
        Ok(links.iter().find(|link| link.node_to == other.node.id && link.carries_memory_traffic()))
    }

    pub fn caches(&self, session: &Session) -> hsa_core::Result<&Caches> {
        self.caches.get_or_build(|| match self.gpu {
            None => Ok(Caches::of_cpu(&self.node)),
            Some(_) => Caches::of_gpu(&self.node, session.connection().kfd().driver()),
        })
    }

    /// It lasts as long as the agent, since clients are given a pointer to it.
    /// Enough of [`Self::caches`] for their sizes.
    pub fn cache_outline(&self, session: &Session) -> hsa_core::Result<&Caches> {
        let driver = session.connection().kfd().driver();
        match self.gpu {
            None => self.caches(session),
            Some(_) => {
                self.cache_outline.get_or_build(|| Caches::outline_of_gpu(&self.node, driver))
            }
        }
    }

    pub fn cache_name(&self, session: &Session, place: usize) -> Outcome<&CStr> {
        let name = |cache: &Cache| {
            CString::new(format!("{} L{}", self.name(session), cache.level)).unwrap_or_default()
        };
        let caches = &self.caches(session)?.all;
        Ok(&self.cache_names.get_or_init(|| caches.iter().map(name).collect())[place])
    }
}

//! Agents: the CPU nodes, then the visible GPUs.

use std::ffi::{CStr, CString};
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;

use hsa::raw::Runtime;
use hsa::raw::memory::{Coherence, Location};
use hsa::raw::process::{Gpu, Process};
use hsa::raw::properties::Caches;
use hsa::raw::sync::Lazy;
use hsa::raw::topology::{Cache, Link, Node, host};
use hsa_loader::TargetId;

use crate::handle::{Handle, Kind};
use crate::status::{Outcome, Status};

pub struct Agents(Vec<Agent>);

pub struct Agent {
    pub handle: Handle,
    pub node: Node,
    /// For a GPU, its place in the process's list and what it is reported as.
    pub device: Option<(usize, TargetId)>,
    /// What `hsa_amd_coherency_set_type` was told last. Nothing depends on it, so it is relaxed.
    pub coherent: AtomicBool,
    /// The same for each of its pools. Finding it may take a driver call.
    pub largest_allocation: OnceLock<u64>,
    /// The kinds of its pools, but for the group segment.
    pub global_pools: OnceLock<&'static [Coherence]>,
    product_name: OnceLock<String>,
    links: Lazy<Vec<Link>>,
    caches: Lazy<Caches>,
    cache_names: OnceLock<Vec<CString>>,
}

/// The handle of the GPU at this place in the process's list.
pub fn gpu_handle(index: usize) -> Handle {
    Handle::new(Kind::Agent, (index as u64) << 1 | 1, 0)
}

impl Agents {
    pub fn new(core: &Runtime) -> Self {
        let agent = |handle, node: &Node, device| Agent {
            handle,
            node: node.clone(),
            device,
            coherent: AtomicBool::new(false),
            largest_allocation: OnceLock::new(),
            global_pools: OnceLock::new(),
            product_name: OnceLock::new(),
            links: Lazy::default(),
            caches: Lazy::default(),
            cache_names: OnceLock::new(),
        };
        let mut cpus: Vec<Node> =
            core.process().topology.nodes.iter().filter(|node| node.is_cpu()).cloned().collect();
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
        let gpus = core.visible();
        let gpus = gpus.map(|gpu| {
            agent(gpu_handle(gpu.index), &gpu.node, Some((gpu.index, core.target(gpu))))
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

    pub fn get(&self, handle: Handle) -> Outcome<&Agent> {
        Ok(self.0.iter().find(|agent| agent.handle == handle).ok_or(Status::INVALID_AGENT)?)
    }

    pub fn list(&self, handles: &[Handle]) -> Outcome<Vec<&Agent>> {
        handles.iter().map(|&handle| self.get(handle)).collect()
    }

    /// The agent that a pool's or a cache's handle leads to, and the part's number.
    pub fn owner_of(&self, part: Handle, kind: Kind) -> Option<(&Agent, u32)> {
        let (number, part) = part.parts(kind)?;
        Some((self.get(Handle::new(Kind::Agent, number, 0)).ok()?, part))
    }
}

impl Agent {
    pub fn is_cpu(&self) -> bool {
        self.device.is_none()
    }

    pub fn gpu<'a>(&self, core: &'a Runtime) -> Outcome<&'a Gpu> {
        Ok(&core.process().gpus[self.device.ok_or(Status::INVALID_AGENT)?.0])
    }

    /// Where its memory is.
    #[inline]
    pub fn location(&self) -> Location {
        self.device.map_or(Location::Host, |(gpu, _)| Location::Gpu(gpu))
    }

    pub fn target(&self) -> Option<TargetId> {
        self.device.map(|(_, target)| target)
    }

    pub fn part(&self, kind: Kind, part: u32) -> Handle {
        Handle::new(kind, self.handle.number(Kind::Agent).unwrap_or(0), part)
    }

    pub fn name(&self, core: &Runtime) -> &str {
        self.target().map_or_else(|| self.product_name(core), |target| target.processor().name())
    }

    pub fn product_name(&self, core: &Runtime) -> &str {
        self.product_name.get_or_init(|| match self.gpu(core) {
            Ok(gpu) => gpu.product_name().unwrap_or_else(|| "AMD Radeon Graphics".to_owned()),
            Err(_) => host::cpu_name().unwrap_or_else(|| "CPU".to_owned()),
        })
    }

    /// The link over which it reaches another agent's memory.
    pub fn link_to(&self, other: &Self, process: &Process) -> Outcome<Option<&Link>> {
        let links = self.links.get_or_build(|| self.node.links(process.kfd.driver()))?;
        Ok(links.iter().find(|link| link.node_to == other.node.id && link.carries_memory_traffic()))
    }

    pub fn caches(&self, core: &Runtime) -> hsa::Result<&Caches> {
        self.caches.get_or_build(|| match self.device {
            None => Ok(Caches::of_cpu(&self.node)),
            Some(_) => Caches::of_gpu(&self.node, core.process().kfd.driver()),
        })
    }

    /// It lasts as long as the agent, since clients are given a pointer to it.
    pub fn cache_name(&self, core: &Runtime, place: usize) -> Outcome<&CStr> {
        let name = |cache: &Cache| {
            CString::new(format!("{} L{}", self.name(core), cache.level)).unwrap_or_default()
        };
        let caches = &self.caches(core)?.all;
        Ok(&self.cache_names.get_or_init(|| caches.iter().map(name).collect())[place])
    }
}

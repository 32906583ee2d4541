//! The open driver. The kernel keeps a process's GPUs until it ends, and hands them to no second
//! set of descriptors (P2), so a connection outlives any one session.

use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, OnceLock};

use hsa_loader::TargetId;
use kfd_sys::kfd::{AcquireVm, Apertures, GetProcessApertures};
use kfd_sys::sysfs::Capabilities;
use kfd_sys::{DeviceFile, Driver, Linux};

use super::adapter::Adapter;
use super::file::DriverFile;
use super::fork::{ForkMark, ParentOnly};
use super::interface::Interface;
use super::libdrm::{self, Libdrm};
use super::low_addresses::{FULL_LIMIT, LowAddresses, Zone};
use super::private_table::{PrivateTable, TableInUse};
use crate::error::{Error, ErrorKind, Result};
use crate::machine::config::Config;
use crate::machine::topology::{Node, Topology};
use crate::machine::{Chip, GpuIndex};
use crate::report::{HostFiles, log, startup};
use crate::sync::{Lazy, Mutex};

/// The signal events that a process can have, with the reserved one (E3).
pub const EVENT_SLOTS: usize = kfd_sys::kfd::event_limit::SIGNAL_EVENT_LIMIT as usize;

/// The open driver, and the GPUs acquired through it. Other crates only read it, since the sizes of
/// what a GPU writes to are worked out from it.
pub struct Connection {
    pub(crate) kfd: DriverFile,
    /// The table that the render nodes are in, and `kfd` there, unless it is the process's (P8).
    private: Option<(Arc<PrivateTable>, DriverFile)>,
    pub(crate) interface: Interface,
    pub(crate) topology: Topology,
    /// Never empty after [`Self::open`].
    pub(crate) gpus: Vec<Adapter>,
    pub(crate) unusable: Vec<(u32, Error)>,
    /// Present if a GPU reaches only low addresses (V4).
    pub(crate) low_addresses: Option<LowAddresses>,
    /// The size of all live userptrs. It is only a figure to report, so accesses are relaxed.
    pub(crate) userptr_bytes: AtomicU64,
    /// Whether a dmabuf has been made or imported. It is only a hint, so accesses are relaxed.
    pub(crate) shares_memory: AtomicBool,
    /// The sessions that have asked the kernel to report queue errors (P4).
    pub(super) enabled_sessions: Mutex<EnabledSessions>,
}

#[derive(Default)]
pub(super) struct EnabledSessions {
    pub count: usize,
    /// Whether a session has enabled the reports. Another library may have, and then relies on them.
    pub must_disable: bool,
}

/// Reads a driver's topology, and says so plainly if there is no driver.
pub fn read_topology(driver: &dyn Driver) -> Result<Topology> {
    Topology::read(driver).map_err(|error| match error.raw_os_error() {
        Some(libc::ENOENT) => {
            let cause = startup::no_gpu_listed(&HostFiles::this());
            Error::new(ErrorKind::NoDriver, format!("there is no amdgpu compute driver: {cause}"))
        }
        _ => error,
    })
}

/// Whether neither the driver nor the PCI bus knows of an AMD GPU. Programs that merely look for
/// one should hear nothing from the runtime then.
pub fn machine_lacks_amd_gpu() -> bool {
    let lists_gpu = |it: Topology| it.nodes.iter().any(Node::is_gpu) || !it.unreadable.is_empty();
    // Any other failure to read it, such as a lack of descriptors, shows nothing either way.
    let may_list_gpu =
        read_topology(&Linux).map_or_else(|it| it.kind() != ErrorKind::NoDriver, lists_gpu);
    !may_list_gpu && HostFiles::this().amd_gpus().is_empty()
}

impl Connection {
    /// Opens the driver and acquires every GPU that works. Nothing can fail after the first is
    /// acquired, so a failed attempt can be repeated.
    pub fn open(driver: Arc<dyn Driver>, config: &Config) -> Result<Self> {
        let connection = Self::connect(driver, config.private_render_nodes)?;
        if connection.gpus.is_empty() { Err(no_gpu(&connection.unusable)) } else { Ok(connection) }
    }

    /// As [`Self::open`], for a tool that describes the machine: `gpus` may be empty.
    pub fn probe(driver: Arc<dyn Driver>) -> Result<Self> {
        Self::connect(driver, false)
    }

    fn connect(driver: Arc<dyn Driver>, private_render_nodes: bool) -> Result<Self> {
        log::start();
        let topology = read_topology(&*driver)?;
        let nodes: Vec<&Node> = topology.nodes.iter().filter(|node| node.is_gpu()).collect();
        let mut unusable = topology.unreadable.clone();
        if nodes.is_empty() {
            return Err(no_gpu(&unusable));
        }
        let kfd = DriverFile::open(&driver, ForkMark::new()?, DeviceFile::Kfd)
            .map_err(|error| error.with_kind(ErrorKind::NoDriver))?;
        let interface = Interface::ask(&kfd)?;
        // The driver also lists the GPUs whose nodes could not be read.
        let apertures = apertures(&kfd, nodes.len() + unusable.len())?;

        // A GPU that is left out stays out, so a shortage must show before the first is acquired.
        let open_render = |node: &&Node| {
            let file = DeviceFile::Render(node.properties.drm_render_minor);
            match DriverFile::open(&driver, kfd.fork_mark(), file) {
                Err(error) if error.is_shortage() => Err(error),
                render => Ok(render),
            }
        };
        let mut renders = nodes.iter().map(open_render).collect::<Result<Vec<_>>>()?;
        // It keeps copies of the render nodes among the process's descriptors in any case.
        let libdrm = Libdrm::found();
        let private = (private_render_nodes && libdrm.is_none() && interface.may_evict_on_close())
            .then(|| move_to_private_table(&driver, &kfd, &mut renders))
            .flatten();
        let acquirer = private.as_ref().map_or(&kfd, |(_, kfd)| kfd);
        let mut gpus = Vec::new();
        for (node, render) in nodes.into_iter().zip(renders) {
            match render.and_then(|render| {
                let index = GpuIndex::new(gpus.len());
                acquire(acquirer, &topology, node, index, &apertures, render, libdrm)
            }) {
                Ok(gpu) => {
                    tracing::info!(node = node.id, interface = interface.0, "acquired {gpu}");
                    gpus.push(gpu);
                }
                Err(error) if error.is_shortage() && gpus.is_empty() => return Err(error),
                Err(error) => {
                    tracing::warn!(node = node.id, "cannot use a GPU: {error}");
                    unusable.push((node.id, error));
                }
            }
        }
        Ok(Self {
            low_addresses: LowAddresses::new(gpus.iter().map(|gpu| &gpu.apertures)),
            userptr_bytes: AtomicU64::new(0),
            shares_memory: AtomicBool::new(false),
            kfd,
            private,
            interface,
            topology,
            gpus,
            unusable,
            enabled_sessions: Mutex::default(),
        })
    }

    #[inline]
    pub fn kfd(&self) -> &DriverFile {
        &self.kfd
    }

    /// `/dev/kfd`, for the calls that take or make a descriptor that is used with a render node.
    pub(crate) fn kfd_beside_render_nodes(&self) -> &DriverFile {
        self.private.as_ref().map_or(&self.kfd, |(_, kfd)| kfd)
    }

    /// A session keeps the answer while it lasts.
    pub(crate) fn begin_session(&self) -> Option<TableInUse> {
        self.private.as_ref().map(|(table, _)| table.begin_session())
    }

    pub fn interface(&self) -> Interface {
        self.interface
    }

    pub fn topology(&self) -> &Topology {
        &self.topology
    }

    /// Every GPU that was acquired, hidden ones included.
    pub fn gpus(&self) -> &[Adapter] {
        &self.gpus
    }

    /// Why each other GPU cannot be used, by node id.
    pub fn unusable(&self) -> &[(u32, Error)] {
        &self.unusable
    }

    /// The nodes that are not hidden from this process, usable or not (Y1).
    pub fn reachable_nodes(&self) -> impl Iterator<Item = &Node> {
        (self.topology.nodes.iter()).filter(move |node| {
            !self.unusable.iter().any(|(id, why)| *id == node.id && why.is_hiding())
        })
    }

    /// The number by which users know a node: its place among the reachable ones.
    pub fn node_number(&self, node: &Node) -> u32 {
        self.reachable_nodes().take_while(|other| other.id < node.id).count() as u32
    }

    /// The GPU that ioctls call `gpu_id`.
    pub(crate) fn gpu_with_id(&self, gpu_id: u32) -> Option<&Adapter> {
        self.gpus.iter().find(|gpu| gpu.gpu_id() == gpu_id)
    }

    /// What the locations of a GPU's scratch count from, if not from zero (S6).
    pub(crate) fn scratch_base(&self, gpu: &Adapter) -> Option<u64> {
        let low = self.low_addresses.as_ref().filter(|_| gpu.chip.family.scratch.is_relative);
        Some(low?.zone(Zone::Scratch).start)
    }
}

/// It must come before the render nodes are acquired, when closing the process's own copies stops
/// nothing yet. Where it cannot be done they stay, which costs only time.
fn move_to_private_table(
    driver: &Arc<dyn Driver>,
    kfd: &DriverFile,
    renders: &mut [Result<DriverFile>],
) -> Option<(Arc<PrivateTable>, DriverFile)> {
    let files: Vec<_> =
        [kfd].into_iter().chain(renders.iter().flatten()).map(DriverFile::fd).collect();
    let (table, numbers) = PrivateTable::new(driver.clone(), kfd.fork_mark(), &files)
        .inspect_err(|cause| tracing::debug!("children will inherit the render nodes: {cause}"))
        .ok()?;
    for (render, &fd) in renders.iter_mut().flatten().zip(&numbers[1..]) {
        *render = render.copy_in(&table, fd);
    }
    let kfd = kfd.copy_in(&table, numbers[0]);
    Some((table, kfd))
}

fn no_gpu(unusable: &[(u32, Error)]) -> Error {
    let reasons: Vec<String> =
        unusable.iter().map(|(node, error)| format!("node {node}: {error}")).collect();
    let message = match reasons.as_slice() {
        [] => format!(
            "the amdgpu driver lists no GPU: {}",
            startup::no_gpu_listed(&HostFiles::this())
        ),
        reasons => format!("no GPU can be used ({})", reasons.join("; ")),
    };
    Error::new(ErrorKind::NoGpu, message)
}

fn apertures(kfd: &DriverFile, gpus: usize) -> Result<Vec<Apertures>> {
    let mut apertures = vec![Apertures::default(); gpus];
    let mut request = GetProcessApertures {
        apertures_ptr: apertures.as_mut_ptr() as u64,
        num_of_nodes: gpus as u32,
        pad: 0,
    };
    // SAFETY: the kernel writes at most `num_of_nodes` entries, during the call.
    unsafe { kfd.call(&mut request) }?;
    apertures.truncate(request.num_of_nodes as usize);
    Ok(apertures)
}

fn acquire(
    kfd: &DriverFile,
    topology: &Topology,
    node: &Node,
    index: GpuIndex,
    apertures: &[Apertures],
    render: DriverFile,
    libdrm: Option<&'static Libdrm>,
) -> Result<Adapter> {
    let refuse = |reason: String| Error::new(ErrorKind::NoGpu, reason);
    let chip = node.chip().ok_or_else(|| {
        let device = || format!("the PCI device {:04x}", node.properties.device_id);
        let name = node.processor().unwrap_or_else(device);
        refuse(format!("{name} is not supported: {}", Chip::why_absent(node.target_version())))
    })?;
    let counts =
        node.counts().ok_or_else(|| refuse("its topology has impossible counts".into()))?;
    let apertures = *(apertures.iter().find(|entry| entry.gpu_id == node.gpu_id))
        .ok_or_else(|| refuse("the driver gives this process no addresses on it".into()))?;
    let sramecc = node.has_capability(Capabilities::SRAM_EDCSUPPORTED);
    let target = chip.name.parse::<TargetId>()?.with_sramecc(sramecc);
    // libhsakmt would move the range by which a GPU with only low addresses tells what to cache (V4).
    let libdrm = libdrm.filter(|_| apertures.gpuvm_limit >= FULL_LIMIT);
    let (render, libdrm) = acquire_address_space(kfd, node, render, libdrm)?;
    Ok(Adapter {
        index,
        number: AtomicUsize::new(index.get()),
        cpu_nodes: topology.nodes.iter().filter(|it| it.is_cpu()).map(|it| it.id).collect(),
        node: node.clone(),
        chip,
        counts,
        target,
        apertures,
        render,
        gem_handles: Mutex::default(),
        libdrm: libdrm.map(|device| ParentOnly::new(kfd.fork_mark(), device)),
        failure: OnceLock::new(),
        host_link: Lazy::default(),
        links: Lazy::default(),
        has_pcie_peers: OnceLock::new(),
        device_info: Lazy::default(),
        own_vram_bytes: Lazy::default(),
    })
}

/// Returns the file that has it, which is libdrm_amdgpu's if the driver takes that.
fn acquire_address_space(
    kfd: &DriverFile,
    node: &Node,
    mut render: DriverFile,
    libdrm: Option<&'static Libdrm>,
) -> Result<(DriverFile, Option<libdrm::Device>)> {
    let offer = |render: &DriverFile| {
        kfd.ask(AcquireVm { drm_fd: render.fd() as u32, gpu_id: node.gpu_id })
    };
    if let Some(device) = libdrm.and_then(|libdrm| libdrm.device(&render)) {
        // Acquiring the parent's file would take its address space from it. `EBUSY` shows that this
        // process has acquired a file already, so offering another can do no harm.
        if device.may_be_inherited(&render) {
            match offer(&render) {
                Err(error) if error.raw_os_error() == Some(libc::EBUSY) => {}
                offered => return offered.map(|_| (render, None)),
            }
        }
        render.become_copy_of(device.fd())?;
        if offer(&render).is_ok() {
            device.mark_taken();
            return Ok((render, Some(device)));
        }
        // An old kernel refuses a file that a graphics driver has mapped memory with.
        render = kfd.open_beside(DeviceFile::Render(node.properties.drm_render_minor))?;
    }
    offer(&render).map_err(|error| match error.raw_os_error() {
        Some(libc::EBUSY) => error.advice(
            "another HSA runtime or libhsakmt in this process has the GPU. The Rust API, the C library \
             and AMD's runtime exclude each other, so use one of them, or a process for each",
        ),
        _ => error,
    })?;
    Ok((render, None))
}

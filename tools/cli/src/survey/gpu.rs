//! What is known about one GPU.

use std::sync::Arc;

use hsa::Driver;
use hsa_core::driver::{Connection, DriverFile, VisibleGpus};
use hsa_core::machine::topology::{Link, Node, Tree, host};
use hsa_loader::{Processor, TargetId};
use kfd_sys::drm::{DeviceInfo, HeapInfo, IdsFlags, query};

pub enum State {
    /// It has this place in a capture. Whether it would work is not known.
    Captured(usize),
    /// Programs see it at this index, and their code must suit this target.
    Usable(usize, TargetId),
    /// It works, but `ROCR_VISIBLE_DEVICES` leaves it out.
    Filtered,
    Unusable(hsa_core::Error),
}

pub struct SurveyedGpu {
    pub node_id: u32,
    /// `None` if its files cannot be read.
    pub node: Option<Node>,
    pub state: State,
    pub links: Vec<Link>,
    /// What the render node adds (Y6), if it can be opened.
    device_info: Option<DeviceInfo>,
    /// The memory that the firmware has set aside for an APU.
    pub carve_out: Option<u64>,
    /// The size of its pools, if the runtime can use it.
    pool_bytes: Option<u64>,
}

impl SurveyedGpu {
    pub(super) fn listed(node: &Node, index: usize, tree: &(impl Tree + ?Sized)) -> Self {
        let (state, links) = (State::Captured(index), node.links(tree).unwrap_or_default());
        let (node_id, node) = (node.id, Some(node.clone()));
        Self { node_id, node, state, links, device_info: None, carve_out: None, pool_bytes: None }
    }

    pub(super) fn unreadable(node_id: u32, error: &hsa_core::Error) -> Self {
        let state = State::Unusable(error.clone());
        Self {
            node_id,
            node: None,
            state,
            links: Vec::new(),
            device_info: None,
            carve_out: None,
            pool_bytes: None,
        }
    }

    /// The render node answers even for a GPU that the runtime cannot drive.
    pub(super) fn ask_render_node(&mut self, driver: &Arc<dyn Driver>) {
        let Some(Ok(render)) = self.node.as_ref().map(|node| DriverFile::open_render(driver, node))
        else {
            return;
        };
        self.device_info = render.query(query::DEV_INFO).ok();
        if self.is_apu() == Some(true) {
            let vram = render.query::<HeapInfo>(query::MEMORY);
            self.carve_out = vram.ok().map(|heap| heap.total_heap_size);
        }
    }

    pub(super) fn place_in(&mut self, connection: &Connection, view: &VisibleGpus) {
        if let Some(gpu) = connection.gpus().iter().find(|gpu| gpu.node.id == self.node_id) {
            self.pool_bytes = Some(gpu.total_memory(connection));
            let index = view.gpus.iter().position(|&index| index == gpu.index);
            self.state = index.map_or(State::Filtered, |it| State::Usable(it, view.target(gpu)));
        } else if let Some((_, why)) =
            connection.unusable().iter().find(|(id, _)| *id == self.node_id)
        {
            self.state = State::Unusable(why.clone());
        }
    }

    pub fn index(&self) -> Option<usize> {
        match self.state {
            State::Captured(index) | State::Usable(index, _) => Some(index),
            State::Filtered | State::Unusable(_) => None,
        }
    }

    /// The chip that it is, whatever an override says.
    pub fn target(&self) -> Option<String> {
        self.node.as_ref()?.processor()
    }

    pub fn processor(&self) -> Option<Processor> {
        self.target()?.parse().ok()
    }

    /// The processor that code must be built for.
    pub fn reported_target(&self) -> Option<String> {
        match self.state {
            State::Usable(_, target) => Some(target.processor().to_string()),
            _ => self.target(),
        }
    }

    /// `None` if the name depends on a revision that is not known.
    pub fn name(&self) -> Option<String> {
        let revision = self.device_info.map(|info| info.pci_rev);
        let mut names = host::gpu_names(self.node.as_ref()?.properties.device_id, revision);
        let Some(first) = names.next() else { return self.target() };
        (revision.is_some() || names.all(|name| name == first)).then_some(first)
    }

    pub fn is_apu(&self) -> Option<bool> {
        let shares_node = self.node.as_ref()?.is_cpu().then_some(true);
        let flagged = self.device_info.map(|info| info.ids_flags.contains(IdsFlags::FUSION));
        shares_node.or(flagged).or_else(|| self.node.as_ref()?.chip()?.is_apu.then_some(true))
    }

    /// What programs can allocate. On an APU that may exceed the carve-out (M14).
    pub fn memory(&self) -> Option<u64> {
        let banks = &self.node.as_ref()?.banks;
        self.pool_bytes.or(banks.iter().map(|bank| bank.size_in_bytes).reduce(u64::saturating_add))
    }

    /// The PCI domain and slot, if it is a chip that can be partitioned. The driver puts the
    /// partition's number in the place of the PCI function.
    pub fn partitioned_slot(&self) -> Option<(u32, u32)> {
        let properties = &self.node.as_ref()?.properties;
        let can_be_partitioned = matches!(properties.gfx_target_version / 100, 9_04 | 9_05 | 12_05);
        can_be_partitioned.then_some((properties.domain, properties.location_id >> 3))
    }

    /// Whether the tree has a file for every link that the node counts.
    pub fn has_all_links(&self) -> bool {
        self.node.as_ref().is_some_and(|Node { properties, .. }| {
            self.links.len() as u64
                == u64::from(properties.io_links_count) + u64::from(properties.p2p_links_count)
        })
    }
}

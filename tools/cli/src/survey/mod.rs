//! Finds out what GPUs a machine has and which of them work, as far as permissions allow.

#[cfg(test)]
pub mod altered;
mod capture;
mod gpu;

pub use capture::Capture;
pub use gpu::{State, SurveyedGpu};

use std::sync::Arc;

use hsa::Driver;
use hsa_core::driver::{Connection, VisibleGpus, read_topology};
use hsa_core::machine::config::Config;
use hsa_core::machine::overrides::Situation;
use hsa_core::machine::topology::{Node, Topology, Tree};

pub struct Survey {
    pub topology: Topology,
    /// The open driver, or why it cannot be opened. A capture has neither.
    pub connection: Option<hsa_core::Result<Arc<Connection>>>,
    /// The environment's settings, with the runtime's complaints about them.
    pub config: Config,
    /// In the driver's order.
    pub gpus: Vec<SurveyedGpu>,
}

impl Survey {
    /// Opens the GPUs as the runtime would. It fails only if there is no topology to read.
    pub fn of_driver(driver: &Arc<dyn Driver>, mut config: Config) -> hsa_core::Result<Self> {
        let topology = read_topology(&**driver)?;
        let mut gpus = listed(&topology, &**driver);
        gpus.iter_mut().for_each(|gpu| gpu.ask_render_node(driver));
        let connection = Connection::probe(driver.clone())
            .map(|connection| (VisibleGpus::new(&connection, &mut config), connection));
        for gpu in &mut gpus {
            match &connection {
                Ok((view, connection)) => gpu.place_in(connection, view),
                Err(error) if gpu.node.is_some() => gpu.state = State::Unusable(error.clone()),
                Err(_) => {}
            }
        }
        Ok(Self {
            topology,
            connection: Some(connection.map(|(_, connection)| connection.into())),
            config,
            gpus,
        })
    }

    /// This machine's environment has no bearing on another's GPUs.
    pub fn of_capture(capture: &Capture) -> anyhow::Result<Self> {
        let topology = Topology::read(capture)?;
        let gpus = listed(&topology, capture);
        capture.check()?;
        Ok(Self { topology, connection: None, config: Config::default(), gpus })
    }

    pub fn open_connection(&self) -> Option<&Arc<Connection>> {
        self.connection.as_ref()?.as_ref().ok()
    }

    /// The nodes that the variables count, as far as that is known.
    pub fn numbered_nodes(&self) -> Vec<&Node> {
        match self.open_connection() {
            Some(connection) => connection.reachable_nodes().collect(),
            None => self.topology.nodes.iter().collect(),
        }
    }

    /// The number in the name of the GPU's own override, and what advice must know of it.
    pub fn situation(&self, gpu: &SurveyedGpu) -> Option<(u32, Situation)> {
        let nodes = self.numbered_nodes();
        let number = nodes.iter().position(|node| node.id == gpu.node_id)? as u32;
        Some((number, Situation::new(gpu.processor()?, number, &self.config, nodes)))
    }

    /// The GPUs that programs are shown, in the order in which they are.
    pub fn usable(&self) -> Vec<&SurveyedGpu> {
        let mut usable: Vec<&SurveyedGpu> =
            self.gpus.iter().filter(|gpu| gpu.index().is_some()).collect();
        usable.sort_by_key(|gpu| gpu.index());
        usable
    }

    /// The usable GPUs, and then the unusable ones. Scripts that ask what to build for are often
    /// run by another user, or for another runtime, than the program will be.
    pub fn shown(&self) -> impl Iterator<Item = &SurveyedGpu> {
        let unusable = self.gpus.iter().filter(|gpu| matches!(gpu.state, State::Unusable(_)));
        self.usable().into_iter().chain(unusable)
    }
}

/// The kernel hides only GPUs' nodes (Y1), so an unreadable node is taken to be one.
fn listed(topology: &Topology, tree: &(impl Tree + ?Sized)) -> Vec<SurveyedGpu> {
    let nodes = topology.nodes.iter().filter(|node| node.is_gpu()).enumerate();
    let mut gpus: Vec<SurveyedGpu> =
        nodes.map(|(index, node)| SurveyedGpu::listed(node, index, tree)).collect();
    gpus.extend(topology.unreadable.iter().map(|(id, error)| SurveyedGpu::unreadable(*id, error)));
    gpus.sort_by_key(|gpu| gpu.node_id);
    gpus
}

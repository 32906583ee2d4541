//! Puts host memory on a NUMA node. The driver's CPU nodes have the kernel's node numbers.

use std::ffi::{c_int, c_ulong};
use std::io;

use super::pool::Usage;
use crate::driver::{Adapter, Connection, Region};
use crate::machine::topology::Node;

/// The most nodes that Linux can be built for.
const MOST_NODES: usize = 1024;
const WORD_BITS: usize = c_ulong::BITS as usize;

/// Unlike a binding, a preference lets other nodes serve when the node is full.
const PREFERRED: c_int = libc::MPOL_PREFERRED | libc::MPOL_F_STATIC_NODES;

fn has_choice(connection: &Connection) -> bool {
    connection.topology.nodes.iter().filter(|node| node.is_cpu()).nth(1).is_some()
}

impl Usage {
    /// The same, for host memory of a CPU's node.
    pub fn on_node(self, connection: &Connection, node: u32) -> Self {
        let is_cpu =
            has_choice(connection) && connection.topology.node(node).is_some_and(Node::is_cpu);
        Self { numa_node: is_cpu.then_some(node), ..self }
    }

    /// The same, for host memory of the node that a GPU is attached to, if that is known.
    pub fn near(self, connection: &Connection, gpu: &Adapter) -> Self {
        let link = has_choice(connection).then(|| gpu.host_link().ok()?).flatten();
        link.map_or(self, |link| self.on_node(connection, link.node_to))
    }
}

/// Asks that a region's pages, of which it has none yet, come from a node, or else from the first.
/// Memory with no such wish is moved about by NUMA balancing, which stops all queues each time (M8).
/// Containers often forbid the call, and the memory is then only slower.
pub(super) fn prefer(region: &Region, node: Option<u32>) {
    let connection = region.connection();
    let first = || connection.topology.nodes.iter().find(|it| it.is_cpu()).map(|it| it.id);
    let Some(node) = node.or_else(first).filter(|_| has_choice(connection)) else { return };
    let mut mask = [0 as c_ulong; MOST_NODES / WORD_BITS];
    let Some(word) = mask.get_mut(node as usize / WORD_BITS) else { return };
    *word = 1 << (node as usize % WORD_BITS);
    let (address, bytes) = (region.address(), region.length());
    // SAFETY: the kernel reads one bit fewer than it is told, and a policy changes no contents.
    let result = unsafe {
        libc::syscall(libc::SYS_mbind, address, bytes, PREFERRED, mask.as_ptr(), MOST_NODES + 1, 0)
    };
    if result != 0 {
        tracing::debug!("cannot put memory on node {node}: {}", io::Error::last_os_error());
    }
}

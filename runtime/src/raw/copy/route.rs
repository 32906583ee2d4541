//! Which of a GPU's engines makes a transfer. Pure.

use crate::raw::topology::{Link, Node};

/// Who should make a transfer. The kernels make whatever a copy engine cannot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    /// The runtime's kernels, which are the fastest within VRAM.
    Shader,
    /// A copy engine that faces the host. Each direction has its own queue, so that the two overlap.
    ToDevice,
    /// It also serves peers that no xGMI engine reaches.
    ToHost,
    /// One of the copy engines that face the xGMI links, counted from 0.
    Xgmi(u32),
}

const HOST_ROUTES: u32 = 2;
/// HSA names 16 engines.
const MOST_ENGINES: u32 = 16;

impl Route {
    /// The route of an engine as HSA numbers them: the two that face the host, then the others.
    pub fn of_engine(number: u32) -> Self {
        match number {
            0 => Self::ToDevice,
            1 => Self::ToHost,
            _ => Self::Xgmi(number - HOST_ROUTES),
        }
    }

    pub fn engine(self) -> Option<u32> {
        match self {
            Self::Shader => None,
            Self::ToDevice => Some(0),
            Self::ToHost => Some(1),
            Self::Xgmi(place) => Some(HOST_ROUTES + place),
        }
    }

    /// How many engine numbers a GPU has. One with a single engine for the host has both queues on it.
    pub fn count(node: &Node) -> u32 {
        HOST_ROUTES + xgmi_engines(node)
    }

    /// The way to a peer over `link`. `rank` is the peer's place among the GPU's peers, and spreads
    /// them over the engines where the driver recommends none (B12).
    pub fn to_peer(node: &Node, link: Option<&Link>, rank: usize) -> Self {
        let engines = xgmi_engines(node);
        let Some(link) = link.filter(|link| link.is_xgmi() && engines > 0) else {
            return Self::ToHost;
        };
        let mask = link.recommended_sdma_engine_id_mask;
        let recommended = (mask.trailing_zeros().checked_sub(node.properties.num_sdma_engines))
            .filter(|&place| mask.is_power_of_two() && place < engines);
        Self::Xgmi(recommended.unwrap_or(rank as u32 % engines))
    }
}

fn xgmi_engines(node: &Node) -> u32 {
    node.properties.num_sdma_xgmi_engines.min(MOST_ENGINES - HOST_ROUTES)
}

#[cfg(test)]
mod tests {
    use kfd_sys::sysfs::link_type::{PCIEXPRESS, XGMI};

    use super::*;
    use crate::raw::topology::Properties;

    fn to_peer(xgmi_engines: u32, r#type: u32, mask: u32, rank: usize) -> Route {
        let properties = Properties {
            num_sdma_engines: 2,
            num_sdma_xgmi_engines: xgmi_engines,
            ..Properties::default()
        };
        let link = Link { r#type, recommended_sdma_engine_id_mask: mask, ..Link::default() };
        Route::to_peer(&Node { id: 1, gpu_id: 1, properties, banks: vec![] }, Some(&link), rank)
    }

    #[test]
    fn a_peer_gets_the_one_engine_that_the_driver_recommends() {
        assert_eq!(to_peer(14, XGMI, 1 << 6, 0), Route::Xgmi(4));
    }

    #[test]
    fn other_peers_take_turns_at_the_xgmi_engines() {
        for mask in [0, 0b11100, 0b10, 1 << 5] {
            let routes = [0, 1, 2, 3].map(|rank| to_peer(3, XGMI, mask, rank));
            assert_eq!(routes, [0, 1, 2, 0].map(Route::Xgmi), "{mask:#b}");
        }
    }

    #[test]
    fn the_engine_to_the_host_serves_the_rest() {
        assert_eq!(to_peer(3, PCIEXPRESS, 0b100, 1), Route::ToHost);
        assert_eq!(to_peer(0, XGMI, 0, 1), Route::ToHost);
    }
}

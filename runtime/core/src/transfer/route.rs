//! Which of a GPU's engines makes a transfer.

use super::request::Request;
use crate::context::Context;
use crate::driver::Adapter;
use crate::error::Result;
use crate::machine::topology::{Link, Node};

/// Who should make an asynchronous copy. Kernels stand in for a copy engine that cannot be had.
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
            Self::Xgmi(position) => Some(HOST_ROUTES + position),
        }
    }

    /// How many engine numbers a GPU has. One with a single engine for the host has both queues on it.
    pub fn count(node: &Node) -> u32 {
        HOST_ROUTES + xgmi_engines(node)
    }

    /// Its place among all of a GPU's routes, which are one more than its engines.
    #[inline]
    pub(super) fn number(self) -> usize {
        self.engine().map_or(0, |engine| engine as usize + 1)
    }

    /// The route of `gpu` that suits a copy, or the `wanted` one if that is allowed.
    #[inline(always)]
    pub(super) fn for_copy(
        context: &Context,
        gpu: &Adapter,
        request: &Request,
        wanted: Option<Self>,
    ) -> Result<Self> {
        let (to, from) = (request.to.place.owner(), request.from.place.owner());
        let peer = [to, from].into_iter().flatten().find(|&it| it != gpu.index);
        Ok(match (to, from, peer, wanted) {
            (Some(_), Some(_), Some(_), _) if !context.config.use_peer_sdma => Self::Shader,
            (Some(_), None, None, Some(wanted)) => wanted,
            (.., Some(wanted)) => wanted.unless_upload_only(gpu),
            (_, _, Some(peer), _) => Self::between(gpu, &context.connection.gpus[peer])?,
            (Some(_), Some(_), ..) => Self::Shader,
            (Some(_), None, ..) => Self::ToDevice,
            (None, ..) => Self::ToHost,
        })
    }

    /// The other engines that should share a copy on this route.
    pub(super) fn helpers(
        self,
        context: &Context,
        gpu: &Adapter,
        request: &Request,
    ) -> Result<Vec<Self>> {
        let can_gang = context.config.gang_sdma && !gpu.chip.family.sdma.polls_pass_early;
        let peer = request.owners().find(|&it| it != gpu.index).filter(|_| can_gang);
        let (Self::Xgmi(leader), Some(peer)) = (self, peer) else { return Ok(Vec::new()) };
        let Some(link) = gpu.link_to(&context.connection.gpus[peer])? else {
            return Ok(Vec::new());
        };
        let engines = xgmi_engines(&gpu.node);
        let wanted = engines_to_fill(link, gpu.has_coherent_host_link()?).min(engines);
        Ok((1..wanted).map(|place| Self::Xgmi((leader + place) % engines)).collect())
    }

    /// The route that serves in place of this one, for anything but a copy from the host (B12).
    pub fn unless_upload_only(self, gpu: &Adapter) -> Self {
        match self {
            Self::ToDevice if gpu.chip.family.sdma.first_engine_only_uploads => Self::ToHost,
            _ => self,
        }
    }

    /// The best way for `gpu` to copy between its VRAM and a peer's.
    pub fn between(gpu: &Adapter, peer: &Adapter) -> Result<Self> {
        let peer_number = peer.index.get() - usize::from(peer.index > gpu.index);
        Ok(Self::to_peer(&gpu.node, gpu.link_to(peer)?, peer_number))
    }

    /// The way to a peer over `link`. `peer_number` is the peer's place among the GPU's peers, and spreads
    /// them over the engines where the driver recommends none (B12).
    fn to_peer(node: &Node, link: Option<&Link>, peer_number: usize) -> Self {
        let engines = xgmi_engines(node);
        let Some(link) = link.filter(|link| link.is_xgmi() && engines > 0) else {
            return Self::ToHost;
        };
        let mask = link.recommended_sdma_engine_id_mask;
        let recommended = (mask.trailing_zeros().checked_sub(node.properties.num_sdma_engines))
            .filter(|&position| mask.is_power_of_two() && position < engines);
        Self::Xgmi(recommended.unwrap_or(peer_number as u32 % engines))
    }
}

/// How many engines it takes to fill a link. One fills a lane, whose speed is the link's least (B12).
fn engines_to_fill(link: &Link, has_xgmi_to_host: bool) -> u32 {
    const WITHIN_PACKAGE: u32 = 13;
    const ONE_HOP: u32 = 15;
    const BETWEEN_PARTITIONED_PACKAGES: u32 = 41;
    match link.weight {
        _ if !link.is_xgmi() || link.recommended_sdma_engine_id_mask.is_power_of_two() => 1,
        ONE_HOP => link.max_bandwidth.checked_div(link.min_bandwidth).unwrap_or(1),
        WITHIN_PACKAGE | BETWEEN_PARTITIONED_PACKAGES if has_xgmi_to_host => 2,
        _ => 1,
    }
}

fn xgmi_engines(node: &Node) -> u32 {
    node.properties.num_sdma_xgmi_engines.min(MOST_ENGINES - HOST_ROUTES)
}

#[cfg(test)]
mod tests {
    use kfd_sys::sysfs::link_type::{PCIEXPRESS, XGMI};

    use super::*;

    fn to_peer(xgmi_engines: u32, r#type: u32, mask: u32, peer_number: usize) -> Route {
        let mut node = Node { id: 1, gpu_id: 1, properties: Default::default(), banks: vec![] };
        (node.properties.num_sdma_engines, node.properties.num_sdma_xgmi_engines) =
            (2, xgmi_engines);
        let link = Link { r#type, recommended_sdma_engine_id_mask: mask, ..Link::default() };
        Route::to_peer(&node, Some(&link), peer_number)
    }

    #[test]
    fn a_peer_gets_the_one_engine_that_the_driver_recommends() {
        assert_eq!(to_peer(14, XGMI, 1 << 6, 0), Route::Xgmi(4));
    }

    #[test]
    fn other_peers_take_turns_at_the_xgmi_engines() {
        for mask in [0, 0b11100, 0b10, 1 << 5] {
            let routes = [0, 1, 2, 3].map(|peer_number| to_peer(3, XGMI, mask, peer_number));
            assert_eq!(routes, [0, 1, 2, 0].map(Route::Xgmi), "{mask:#b}");
        }
    }

    #[test]
    fn a_link_takes_an_engine_for_each_lane_unless_the_driver_names_one() {
        let engines = |weight, min_bandwidth, recommended_sdma_engine_id_mask, is_apu| {
            let link = Link { r#type: XGMI, weight, max_bandwidth: 200, ..Link::default() };
            engines_to_fill(
                &Link { min_bandwidth, recommended_sdma_engine_id_mask, ..link },
                is_apu,
            )
        };
        assert_eq!([50, 200, 0].map(|least| engines(15, least, 0b11100, false)), [4, 1, 1]);
        assert_eq!([engines(15, 50, 0b100, false), engines(30, 50, 0, false)], [1, 1]);
        assert_eq!([false, true].map(|is_apu| engines(13, 50, 0, is_apu)), [1, 2]);
    }

    #[test]
    fn the_engine_to_the_host_serves_the_rest() {
        assert_eq!(to_peer(3, PCIEXPRESS, 0b100, 1), Route::ToHost);
        assert_eq!(to_peer(0, XGMI, 0, 1), Route::ToHost);
    }
}

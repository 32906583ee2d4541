//! What `hsa info` reports. The field names are those of `--json`, and `None` means unknown.

use serde::Serialize;

use crate::survey::{State, Survey, SurveyedGpu};

#[derive(Serialize)]
pub struct Report {
    pub driver_interface: Option<String>,
    pub cpu_nodes: usize,
    pub cards: usize,
    pub hives: usize,
    pub gpus: Vec<GpuReport>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Usable,
    Hidden,
    Unusable,
    Captured,
}

#[derive(Serialize)]
pub struct GpuReport {
    pub index: Option<usize>,
    pub node: u32,
    pub status: Status,
    pub reason: Option<String>,
    pub name: Option<String>,
    pub target: Option<String>,
    pub reported_target: Option<String>,
    /// The override that decides that target, if any does.
    #[serde(skip)]
    pub variable: String,
    pub compute_units: Option<u32>,
    pub memory_bytes: Option<u64>,
    pub apu: Option<bool>,
    pub carve_out_bytes: Option<u64>,
    pub uuid: Option<String>,
    pub pci_address: Option<String>,
    pub pci_id: Option<String>,
    pub card: usize,
    pub partition: Option<u32>,
    pub hive: Option<usize>,
    pub links: Vec<LinkReport>,
    pub links_complete: bool,
}

#[derive(Serialize)]
pub struct LinkReport {
    pub node: u32,
    pub kind: LinkKind,
    pub weight: u32,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum LinkKind {
    Xgmi,
    Pcie,
}

/// Numbers keys in the order of their first appearance.
struct Numbering<K>(Vec<K>);

impl<K: PartialEq> Numbering<K> {
    fn number(&mut self, key: K) -> usize {
        self.0.iter().position(|known| *known == key).unwrap_or_else(|| {
            self.0.push(key);
            self.0.len() - 1
        })
    }
}

impl Report {
    pub fn new(survey: &Survey) -> Self {
        let (mut cards, mut hives) = (Numbering(Vec::new()), Numbering(Vec::new()));
        let describe = |gpu: &SurveyedGpu| {
            let slot = gpu.partitioned_slot();
            let sharers = survey.gpus.iter().filter(|other| other.partitioned_slot() == slot);
            let hive = gpu.node.as_ref().map(|node| node.properties.hive_id).filter(|&id| id != 0);
            let card = cards.number(slot.ok_or(gpu.node_id));
            let partitioned = slot.is_some() && sharers.count() > 1;
            let variable = survey.situation(gpu).map(|(_, it)| it.variable_in_force());
            let report = GpuReport::new(gpu, card, partitioned, hive.map(|id| hives.number(id)));
            GpuReport { variable: variable.unwrap_or_default(), ..report }
        };
        Self {
            driver_interface: survey.open_connection().map(|it| it.interface().to_string()),
            cpu_nodes: survey.topology.nodes.iter().filter(|node| node.is_cpu()).count(),
            gpus: survey.gpus.iter().map(describe).collect(),
            cards: cards.0.len(),
            hives: hives.0.len(),
        }
    }
}

impl GpuReport {
    fn new(gpu: &SurveyedGpu, card: usize, partitioned: bool, hive: Option<usize>) -> Self {
        let (status, reason) = match &gpu.state {
            State::Captured(_) => (Status::Captured, None),
            State::Usable(..) => (Status::Usable, None),
            State::Filtered => (Status::Hidden, Some("ROCR_VISIBLE_DEVICES leaves it out".into())),
            State::Unusable(error) => (Status::Unusable, Some(error.to_string())),
        };
        let node = gpu.node.as_ref();
        let pci_address = node.filter(|node| node.properties.location_id != 0).map(|node| {
            let mut card = node.clone();
            card.properties.location_id &= if partitioned { !7 } else { !0 };
            card.pci_address()
        });
        let links = gpu.links.iter().map(|link| LinkReport {
            node: link.node_to,
            kind: if link.is_xgmi() { LinkKind::Xgmi } else { LinkKind::Pcie },
            weight: link.weight,
        });
        let properties = node.map(|node| &node.properties);
        Self {
            index: gpu.index(),
            node: gpu.node_id,
            status,
            reason,
            name: gpu.name(),
            target: gpu.target(),
            reported_target: gpu.reported_target(),
            variable: String::new(),
            compute_units: node.map(|node| node.compute_units()).filter(|&units| units != 0),
            memory_bytes: gpu.memory(),
            apu: gpu.is_apu(),
            carve_out_bytes: gpu.carve_out,
            uuid: node.and_then(|node| node.uuid()),
            pci_address,
            pci_id: (properties.filter(|it| it.device_id != 0))
                .map(|it| format!("{:04x}:{:04x}", it.vendor_id, it.device_id)),
            card,
            partition: properties.filter(|_| partitioned).map(|it| it.location_id & 7),
            hive,
            links: links.collect(),
            links_complete: gpu.has_all_links(),
        }
    }
}

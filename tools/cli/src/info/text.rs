//! Lays out the report for a person.

use std::fmt::Display;

use console::style;
use hsa_core::report::Size;

use super::report::{GpuReport, LinkKind, Report, Status};
use crate::table::{self, Column};
use crate::terminal::{count, escape};

pub fn render(report: &Report, width: usize) -> String {
    let sections = [summary(report), gpus(report, width), notes(report), links(report, width)];
    let sections: Vec<String> = sections.into_iter().filter(|it| !it.is_empty()).collect();
    sections.join("\n")
}

fn summary(report: &Report) -> String {
    let mut parts = vec![count(report.gpus.len(), "GPU")];
    if report.cards < report.gpus.len() {
        parts[0] += &format!(" (partitions of {})", count(report.cards, "card"));
    }
    parts.extend((report.hives > 0).then(|| count(report.hives, "xGMI hive")));
    parts.extend((report.cpu_nodes > 0).then(|| count(report.cpu_nodes, "CPU node")));
    parts.extend(report.driver_interface.iter().map(|it| format!("KFD interface {it}")));
    parts.join(", ") + "\n"
}

fn known(value: Option<impl Display>) -> String {
    value.map_or_else(|| "unknown".into(), |value| escape(&value.to_string()).into())
}

fn optional(value: Option<impl Display>) -> String {
    value.map_or_else(|| "-".into(), |value| value.to_string())
}

fn gpus(report: &Report, width: usize) -> String {
    let cells = |cell: fn(&GpuReport) -> String| report.gpus.iter().map(cell);
    let mut columns = vec![
        Column::right("GPU", cells(|gpu| optional(gpu.index))),
        Column::left("Name", cells(|gpu| known(gpu.name.as_ref()))),
        Column::left("Target", cells(|gpu| known(gpu.target.as_ref()))),
        Column::right("CUs", cells(|gpu| known(gpu.compute_units))),
        Column::right("Memory", cells(|gpu| known(gpu.memory_bytes.map(Size)))),
    ];
    if report.gpus.iter().any(|gpu| gpu.apu == Some(true)) {
        let carve_out = |gpu: &GpuReport| match gpu.apu {
            Some(false) => "-".into(),
            _ => known(gpu.carve_out_bytes.map(Size)),
        };
        columns.push(Column::right("Carve-out", cells(carve_out)));
    }
    columns.push(Column::right("Node", cells(|gpu| gpu.node.to_string())));
    columns.push(Column::left("PCI address", cells(|gpu| known(gpu.pci_address.as_ref()))));
    if report.cards < report.gpus.len() {
        columns.push(Column::right("Partition", cells(|gpu| optional(gpu.partition))));
    }
    if report.hives > 0 {
        columns.push(Column::right("Hive", cells(|gpu| optional(gpu.hive))));
    }
    columns.push(Column::left("UUID", cells(|gpu| optional(gpu.uuid.as_ref()))));
    table::render(&columns, width)
}

fn notes(report: &Report) -> String {
    let mut text = String::new();
    let runs = report.gpus.chunk_by(|one, next| one.reason == next.reason);
    for (gpus, reason) in runs.filter_map(|gpus| Some((gpus, gpus[0].reason.as_ref()?))) {
        let nodes = span(gpus.iter().map(|gpu| gpu.node as usize));
        let subject =
            if gpus.len() == 1 { format!("Node {nodes} is") } else { format!("Nodes {nodes} are") };
        let state = if gpus[0].status == Status::Hidden { "hidden" } else { "unusable" };
        text += &format!("{subject} {}: {}\n", style(state).yellow(), escape(reason));
    }
    for gpu in report.gpus.iter().filter(|gpu| gpu.target != gpu.reported_target) {
        let (index, target) = (optional(gpu.index), known(gpu.reported_target.as_ref()));
        text += &format!("{} shows GPU {index} to programs as {target}.\n", gpu.variable);
    }
    if report.gpus.iter().any(|gpu| gpu.status == Status::Unusable) {
        text += "`hsa doctor` says what to do.\n";
    }
    text
}

/// As `4-7`, or as `4,6` if there are gaps.
fn span(numbers: impl Iterator<Item = usize>) -> String {
    let numbers: Vec<usize> = numbers.collect();
    let runs = numbers.chunk_by(|one, next| one + 1 == *next).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    runs.collect::<Vec<_>>().join(",")
}

/// A row and a column for each card, since its partitions share their links.
fn links(report: &Report, width: usize) -> String {
    if report.cards < 2 {
        return String::new();
    }
    let cards: Vec<Vec<&GpuReport>> = (0..report.cards)
        .map(|card| report.gpus.iter().filter(|gpu| gpu.card == card).collect())
        .collect();
    let by_index = report.gpus.iter().all(|gpu| gpu.index.is_some());
    let label = |card: &Vec<&GpuReport>| {
        span(card.iter().map(|gpu| gpu.index.filter(|_| by_index).unwrap_or(gpu.node as usize)))
    };
    let corner = if by_index { "Links by GPU" } else { "Links by node" };
    let mut columns = vec![Column::right(corner, cards.iter().map(label))];
    for to in &cards {
        columns.push(Column::left(&label(to), cards.iter().map(|from| link(from, to).into())));
    }
    table::render(&columns, width)
}

fn link(from: &[&GpuReport], to: &[&GpuReport]) -> &'static str {
    let mut links = from.iter().flat_map(|gpu| &gpu.links);
    match links.find(|link| to.iter().any(|gpu| gpu.node == link.node)).map(|link| link.kind) {
        _ if from[0].card == to[0].card => "-",
        Some(LinkKind::Xgmi) => "xGMI",
        Some(LinkKind::Pcie) => "PCIe",
        None if from.iter().all(|gpu| gpu.links_complete) => "none",
        None => "unknown",
    }
}

//! `hsa info --targets`. Build systems ask often, and on machines whose driver is stuck, so this
//! reads the topology and opens no device.

use std::path::Path;

use anyhow::{Result, ensure};
use hsa_core::machine::config::Config;
use hsa_core::machine::overrides;
use hsa_core::machine::topology::{Node, Topology};
use hsa_core::report::say;
use kfd_sys::DeviceFile;

/// `is_real` says that the topology is of this machine's own GPUs.
pub fn list(topology: &Topology, config: &Config, is_real: bool) -> Result<String> {
    let nodes = numbered_nodes(topology, config, is_real);
    let mut gpus: Vec<(u32, &Node)> =
        (0..).zip(nodes.iter().copied()).filter(|(_, node)| node.is_gpu()).collect();
    let mut complaints = config.complaints.clone();
    complaints.extend(overrides::unmatched(config, nodes).into_iter().map(|(_, it)| it));
    if let Some(visibility) = &config.visibility {
        let uuids: Vec<_> = gpus.iter().map(|(_, node)| node.uuid()).collect();
        let (places, bad) = visibility.choose(&uuids);
        complaints.extend(bad.map(|bad| bad.complaint("ROCR_VISIBLE_DEVICES")));
        gpus = places.into_iter().map(|place| gpus[place]).collect();
    }
    complaints.iter().for_each(|complaint| say(format_args!("warning: {complaint}")));

    let line = |(number, node): (u32, &Node)| {
        let shown = config.override_for(number).filter(|_| node.chip().is_some());
        Some(shown.map(|it| it.to_string()).or_else(|| node.processor())? + "\n")
    };
    let lines: String = gpus.into_iter().filter_map(line).collect();
    ensure!(
        !lines.is_empty(),
        "every GPU is hidden or has an unknown target; `hsa info` lists them"
    );
    Ok(lines)
}

/// A container may have the render nodes of only some GPUs, and the variables then count only those.
fn numbered_nodes<'a>(topology: &'a Topology, config: &Config, is_real: bool) -> Vec<&'a Node> {
    let has_file = |node: &Node| {
        let file = DeviceFile::Render(node.properties.drm_render_minor);
        node.is_gpu() && Path::new(&file.to_string()).exists()
    };
    let uses_numbers = config.visibility.is_some() || config.overrides.keys().any(Option::is_some);
    let mut nodes: Vec<&Node> = topology.nodes.iter().collect();
    if is_real && uses_numbers && topology.nodes.iter().any(has_file) {
        nodes.retain(|node| !node.is_gpu() || has_file(node));
    }
    nodes
}

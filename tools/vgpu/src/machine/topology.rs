//! The topology tree that the kernel publishes for a machine.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};

use super::Machine;
use super::node::{Node, properties};
use crate::host::Errno;

/// The files of the tree. One that the process may not read has no text (Y1).
pub(crate) struct Topology {
    files: BTreeMap<PathBuf, Option<String>>,
    folders: BTreeMap<PathBuf, BTreeSet<OsString>>,
}

impl Topology {
    pub fn new(machine: &Machine) -> Self {
        let mut tree = Self { files: BTreeMap::new(), folders: BTreeMap::new() };
        let cards = machine.cards();
        tree.add_file("generation_id".into(), Some(format!("{}\n", cards.len() + 1)));
        let platform = properties!(platform_oem: 0, platform_id: 0, platform_rev: 0);
        tree.add_file("system_properties".into(), Some(platform.0));
        for (index, node) in machine.nodes().into_iter().enumerate() {
            let id = node.gpu.map_or(0, |gpu| cards[gpu].id);
            let readable = node.gpu.is_none_or(|gpu| machine.allows(gpu));
            tree.add_node(index, node, id, readable);
        }
        tree
    }

    pub fn node_count(&self) -> usize {
        self.folders.get(Path::new("nodes")).map_or(0, BTreeSet::len)
    }

    pub fn read(&self, path: &Path) -> Result<String, Errno> {
        let path = plain(path);
        match self.files.get(&path) {
            Some(text) => text.clone().ok_or(libc::EPERM),
            None if self.folders.contains_key(&path) => Err(libc::EISDIR),
            None => Err(libc::ENOENT),
        }
    }

    pub fn list(&self, path: &Path) -> Result<Vec<OsString>, Errno> {
        let path = plain(path);
        match self.folders.get(&path) {
            // Backwards, because sysfs promises no order.
            Some(names) => Ok(names.iter().rev().cloned().collect()),
            None if self.files.contains_key(&path) => Err(libc::ENOTDIR),
            None => Err(libc::ENOENT),
        }
    }

    fn add_node(&mut self, index: usize, mut node: Node, id: u32, readable: bool) {
        let root = PathBuf::from(format!("nodes/{index}"));
        let mut properties = std::mem::take(&mut node.properties);
        let mut files = vec![
            (root.join("gpu_id"), format!("{id}\n")),
            (root.join("name"), format!("{}\n", node.name)),
        ];
        for (name, entries) in node.folders() {
            let (folder, key) = (root.join(name), format!("{name}_count"));
            // An old kernel has neither the key nor the folder of peer links.
            if entries.is_empty() && properties.get(&key).is_none() {
                continue;
            }
            properties.set(&key, entries.len() as u64);
            let paths = (0..).map(|entry| folder.join(format!("{entry}/properties")));
            files.extend(paths.zip(entries.drain(..).map(|entry| entry.0)));
            self.add_name(&folder);
            self.folders.entry(folder).or_default();
        }
        files.push((root.join("properties"), properties.0));
        for (path, text) in files {
            self.add_file(path, readable.then_some(text));
        }
    }

    fn add_file(&mut self, path: PathBuf, text: Option<String>) {
        self.add_name(&path);
        self.files.insert(path, text);
    }

    fn add_name(&mut self, path: &Path) {
        if let (Some(parent), Some(name)) = (path.parent(), path.file_name())
            && self.folders.entry(parent.into()).or_default().insert(name.into())
        {
            self.add_name(parent);
        }
    }
}

fn plain(path: &Path) -> PathBuf {
    path.components().filter(|part| *part != Component::CurDir).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_match_the_folders() {
        let tree = Topology::new(&"gfx1100,gfx906,gfx1030".parse().unwrap());
        for node in 0..4 {
            let root = PathBuf::from(format!("nodes/{node}"));
            let text = tree.read(&root.join("properties")).unwrap();
            for folder in ["mem_banks", "caches", "io_links", "p2p_links"] {
                let count = tree.list(&root.join(folder)).unwrap().len();
                assert!(text.contains(&format!("\n{folder}_count {count}\n")), "{node} {folder}");
            }
        }
        // As on a real RX 7900 XTX.
        assert_eq!(tree.list("nodes/1/caches".as_ref()).unwrap().len(), 206);
    }

    #[test]
    fn errors_are_those_of_sysfs() {
        let tree = Topology::new(&Machine::default().deny_gpu(0));
        assert_eq!(tree.list(".".as_ref()).unwrap().len(), 3);
        assert_eq!(tree.read("nodes".as_ref()), Err(libc::EISDIR));
        assert_eq!(tree.read("nodes/2/gpu_id".as_ref()), Err(libc::ENOENT));
        assert_eq!(tree.read("nodes/1/gpu_id".as_ref()), Err(libc::EPERM));
        assert_eq!(tree.list("generation_id".as_ref()), Err(libc::ENOTDIR));
    }
}

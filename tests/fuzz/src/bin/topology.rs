//! The input is a topology tree: each file is `@`, its path, a line break and its text.

#![no_main]

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::hint::black_box;
use std::io;
use std::path::Path;

use hsa_core::machine::topology::{Node, Topology, Tree};
use hsa_core::machine::{Chip, SaveArea};

const ENOENT: i32 = 2;

struct Files<'a>(BTreeMap<&'a str, &'a str>);

impl Tree for Files<'_> {
    fn read(&self, path: &Path) -> io::Result<String> {
        let text = path.to_str().and_then(|path| self.0.get(path));
        text.map(|&text| text.into()).ok_or(io::Error::from_raw_os_error(ENOENT))
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<OsString>> {
        let paths = self.0.keys().filter_map(|path| Path::new(path).strip_prefix(folder).ok());
        let names: BTreeSet<_> = paths.filter_map(|path| path.iter().next()).collect();
        Ok(names.into_iter().map(OsString::from).collect())
    }
}

/// Works out all that the runtime derives from a node's numbers.
fn derive(node: &Node, files: &Files<'_>) {
    black_box((node.links(files).unwrap(), node.caches(files).map(Result::unwrap).count()));
    black_box((node.uuid(), node.pci_address(), node.vram_bytes(), node.has_large_bar()));
    let chip = node.processor().and(Chip::find(node.properties.gfx_target_version));
    if let Some((chip, counts)) = chip.zip(node.counts()) {
        let area = SaveArea::compute(chip, counts, 4096);
        assert!(area.headers(0, 0).all(|(offset, _)| offset < area.total_bytes()));
    }
}

fn read(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let files = Files(text.split('@').filter_map(|file| file.split_once('\n')).collect());
    let topology = Topology::read(&files).expect("the tree can be listed, and does not change");
    topology.nodes.iter().for_each(|node| derive(node, &files));
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| read(input));

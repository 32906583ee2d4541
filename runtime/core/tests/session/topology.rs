//! How much of the topology the core reads.

use hsa_core::machine::{Caches, Chip};

use crate::rig::Rig;

#[test]
fn the_sizes_of_caches_come_from_a_few_of_their_files() {
    for chip in Chip::all() {
        let rig = Rig::new(chip.name, "");
        let (node, driver) = (&rig.session.gpus()[0].node, rig.session.connection().kfd().driver());
        let before = rig.gpu.counters().topology_reads;
        let outline = Caches::outline_of_gpu(node, driver).unwrap();
        assert!(rig.gpu.counters().topology_reads - before <= 4, "{}", chip.name);
        let all = Caches::of_gpu(node, driver).unwrap();
        assert_eq!((outline.sizes(), outline.line_bytes()), (all.sizes(), all.line_bytes()));
        assert!(outline.sizes()[0] > 0, "{}", chip.name);
    }
}

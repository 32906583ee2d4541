//! The targets of GPUs whose kernel is too old to name them (Y2). The ids are those of amdgpu's
//! PCI table. Later chips need a kernel that has `gfx_target_version`.

use std::ops::RangeInclusive;

const TARGETS: &[(&str, &[RangeInclusive<u32>])] = &[
    ("gfx700", &[0x1304..=0x131d]),
    ("gfx701", &[0x67a0..=0x67be]),
    ("gfx801", &[0x9870..=0x9877]),
    ("gfx802", &[0x6920..=0x693b]),
    ("gfx803", &[0x67c0..=0x67ff, 0x694c..=0x694f, 0x6980..=0x699f]),
    ("gfx803", &[0x6fdf..=0x6fdf, 0x7300..=0x730f]),
    ("gfx900", &[0x6860..=0x687f]),
    ("gfx902", &[0x15d8..=0x15d8, 0x15dd..=0x15dd]),
    ("gfx904", &[0x69a0..=0x69af]),
    ("gfx906", &[0x66a0..=0x66af]),
    ("gfx908", &[0x7388..=0x7390]),
    ("gfx90a", &[0x7408..=0x7410]),
    ("gfx90c", &[0x15e7..=0x15e7, 0x1636..=0x1638, 0x164c..=0x164c]),
    ("gfx1010", &[0x7310..=0x731f]),
    ("gfx1011", &[0x7360..=0x7362]),
    ("gfx1012", &[0x7340..=0x734f]),
    ("gfx1030", &[0x73a0..=0x73bf]),
    ("gfx1031", &[0x73c0..=0x73df]),
    ("gfx1032", &[0x73e0..=0x73ff]),
    ("gfx1033", &[0x163f..=0x163f]),
    ("gfx1034", &[0x7420..=0x743f]),
    ("gfx1035", &[0x164d..=0x164d, 0x1681..=0x1681]),
];

pub fn target(device_id: u32) -> Option<&'static str> {
    let row = TARGETS.iter().find(|(_, ids)| ids.iter().any(|ids| ids.contains(&device_id)));
    row.map(|&(target, _)| target)
}

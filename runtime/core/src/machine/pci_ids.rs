//! The targets of GPUs whose kernel is too old to name them (Y2). The ids are those of amdgpu's
//! PCI table. Later chips need a kernel that has `gfx_target_version`.

use std::ops::RangeInclusive;

const TARGETS: &[(u32, &[RangeInclusive<u32>])] = &[
    (7_00_00, &[0x1304..=0x131d]),
    (7_00_01, &[0x67a0..=0x67be]),
    (8_00_01, &[0x9870..=0x9877]),
    (8_00_02, &[0x6920..=0x693b]),
    (8_00_03, &[0x67c0..=0x67ff, 0x694c..=0x694f, 0x6980..=0x699f]),
    (8_00_03, &[0x6fdf..=0x6fdf, 0x7300..=0x730f]),
    (9_00_00, &[0x6860..=0x687f]),
    (9_00_02, &[0x15d8..=0x15d8, 0x15dd..=0x15dd]),
    (9_00_04, &[0x69a0..=0x69af]),
    (9_00_06, &[0x66a0..=0x66af]),
    (9_00_08, &[0x7388..=0x7390]),
    (9_00_10, &[0x7408..=0x7410]),
    (9_00_12, &[0x15e7..=0x15e7, 0x1636..=0x1638, 0x164c..=0x164c]),
    (10_01_00, &[0x7310..=0x731f]),
    (10_01_01, &[0x7360..=0x7362]),
    (10_01_02, &[0x7340..=0x734f]),
    (10_01_03, &[0x13f9..=0x13fe, 0x143f..=0x143f]),
    (10_03_00, &[0x73a0..=0x73bf]),
    (10_03_01, &[0x73c0..=0x73df]),
    (10_03_02, &[0x73e0..=0x73ff]),
    (10_03_03, &[0x163f..=0x163f]),
    (10_03_04, &[0x7420..=0x743f]),
    (10_03_05, &[0x164d..=0x164d, 0x1681..=0x1681]),
];

/// What a newer kernel would give as `gfx_target_version`.
pub fn target_version(device_id: u32) -> Option<u32> {
    let row = TARGETS.iter().find(|(_, ids)| ids.iter().any(|ids| ids.contains(&device_id)));
    row.map(|&(version, _)| version)
}

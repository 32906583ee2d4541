//! The versions of a chip's blocks, as its discovery table gives them. Older chips have no table.
//!
//! The graphics core's is the one that the kernel's `kfd_device.c` maps to the target. The other
//! two are versions that `amdgpu_discovery.c` accepts for that generation, and may not be the card's.

use super::chip::Chip;

/// Major, minor and revision.
type Version = [u8; 3];

/// The hardware ids and names of the graphics core, the copy engine and the bus interface.
const BLOCKS: [(u32, &str); 3] = [(11, "GC"), (42, "SDMA0"), (108, "NBIF")];

const VERSIONS: &[(&str, [Version; 3])] = &[
    ("gfx90c", [[9, 3, 0], [4, 1, 2], [2, 5, 0]]),
    ("gfx942", [[9, 4, 3], [4, 4, 2], [7, 9, 0]]),
    ("gfx950", [[9, 5, 0], [4, 4, 4], [7, 9, 0]]),
    ("gfx1010", [[10, 1, 10], [5, 0, 0], [2, 3, 0]]),
    ("gfx1011", [[10, 1, 2], [5, 0, 5], [2, 3, 2]]),
    ("gfx1012", [[10, 1, 1], [5, 0, 2], [2, 3, 1]]),
    ("gfx1013", [[10, 1, 3], [5, 0, 1], [2, 1, 1]]),
    ("gfx1030", [[10, 3, 0], [5, 2, 0], [3, 3, 0]]),
    ("gfx1031", [[10, 3, 2], [5, 2, 2], [3, 3, 1]]),
    ("gfx1032", [[10, 3, 4], [5, 2, 4], [3, 3, 2]]),
    ("gfx1033", [[10, 3, 1], [5, 2, 1], [7, 2, 0]]),
    ("gfx1034", [[10, 3, 5], [5, 2, 5], [3, 3, 3]]),
    ("gfx1035", [[10, 3, 3], [5, 2, 3], [7, 5, 0]]),
    ("gfx1036", [[10, 3, 6], [5, 2, 6], [7, 3, 0]]),
    ("gfx1100", [[11, 0, 0], [6, 0, 0], [4, 3, 0]]),
    ("gfx1101", [[11, 0, 3], [6, 0, 3], [4, 3, 0]]),
    ("gfx1102", [[11, 0, 2], [6, 0, 2], [4, 3, 1]]),
    ("gfx1103", [[11, 0, 1], [6, 0, 1], [7, 7, 0]]),
    ("gfx1150", [[11, 5, 0], [6, 1, 0], [7, 11, 0]]),
    ("gfx1151", [[11, 5, 1], [6, 1, 1], [7, 11, 1]]),
    ("gfx1152", [[11, 5, 2], [6, 1, 2], [7, 11, 3]]),
    ("gfx1153", [[11, 5, 3], [6, 1, 3], [7, 11, 2]]),
    ("gfx1154", [[11, 5, 4], [6, 1, 4], [7, 11, 4]]),
    ("gfx1170", [[11, 7, 0], [6, 4, 0], [7, 11, 4]]),
    ("gfx1171", [[11, 7, 1], [6, 4, 0], [7, 11, 4]]),
    ("gfx1200", [[12, 0, 0], [7, 0, 0], [6, 3, 1]]),
    ("gfx1201", [[12, 0, 1], [7, 0, 1], [6, 3, 1]]),
];

/// Each block's hardware id, name and version.
pub(super) fn of(chip: &Chip) -> impl Iterator<Item = (u32, &'static str, Version)> {
    let row = VERSIONS.iter().find(|(name, _)| *name == chip.name);
    let versions = row.into_iter().flat_map(|&(_, versions)| versions);
    BLOCKS.into_iter().zip(versions).map(|((id, name), version)| (id, name, version))
}

//! What the driver reads before it starts a card. All of it is made up here, and none is AMD's.

mod discovery;
mod firmware;
mod vbios;

use std::os::unix::fs::FileExt;
use std::path::Path;
use std::{fs, io};

use crate::memory::OnBoard;
use crate::slot::Slot;

/// How far below the end of VRAM the driver looks for the discovery table.
const DISCOVERY_FROM_END: u64 = 64 << 10;

/// Puts the tables in VRAM, as a card's own boot does, and the firmware files in `folder`.
pub fn prepare(slot: &Slot, board: &OnBoard, folder: &Path) -> io::Result<()> {
    board.vram_file.write_all_at(&vbios::image(&slot.chip), 0)?;
    if !slot.model.blocks.is_empty() {
        let table = discovery::table(slot.model, &slot.chip);
        board.vram_file.write_all_at(&table, slot.chip.vram_bytes - DISCOVERY_FROM_END)?;
    }
    let folder = folder.join("firmware/amdgpu");
    fs::create_dir_all(&folder)?;
    slot.model.firmware.iter().try_for_each(|&(name, kind)| {
        fs::write(folder.join(format!("{name}.bin")), firmware::file(kind, slot))
    })
}

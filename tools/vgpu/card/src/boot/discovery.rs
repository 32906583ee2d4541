//! The discovery table, which lists a chip's blocks and its shape. The layouts are `discovery.h`'s.

use hsa_vgpu::device::Chip;
use zerocopy::IntoBytes;

use crate::model::Model;

const HEADER_BYTES: usize = 60;
const BLOCK_HEADER_BYTES: usize = 80;

const GRAPHICS: u16 = 11;
const MEMORY_CONTROLLER: u16 = 150;

/// Up to four copy engines each have an id of their own. More are instances of the first.
const SDMA: [u16; 4] = [42, 43, 68, 69];

fn checksum(bytes: &[u8]) -> u16 {
    bytes.iter().fold(0, |sum: u16, &byte| sum.wrapping_add(byte.into()))
}

fn row(id: u16, instance: u8, [major, minor, revision]: [u8; 3], bases: &[u32]) -> Vec<u8> {
    let fields = [instance, bases.len() as u8, major, minor, revision, 0];
    [id.as_bytes(), &fields, bases.as_bytes()].concat()
}

fn blocks(model: &Model) -> Vec<u8> {
    let mut rows = vec![row(MEMORY_CONTROLLER, 0, [0; 3], &[0x14000])];
    for block in model.blocks {
        let instance = |instance| row(block.hardware_id, instance, block.version, block.bases);
        rows.extend((0..block.instances).map(instance));
    }
    let graphics = model.blocks.iter().find(|block| block.hardware_id == GRAPHICS);
    let graphics_bases = graphics.map_or(&[][..], |block| block.bases);
    rows.extend(model.sdma_engines.iter().enumerate().map(|(index, engine)| {
        if model.sdma_engines.len() > SDMA.len() {
            row(SDMA[0], index as u8, model.sdma_version, &[engine.registers])
        } else {
            row(SDMA[index], 0, model.sdma_version, graphics_bases)
        }
    }));
    let die = [[0, rows.len() as u16].as_bytes(), &rows.concat()].concat();
    let (size, die_offset) = (BLOCK_HEADER_BYTES + die.len(), HEADER_BYTES + BLOCK_HEADER_BYTES);
    // The version, the size, an id, and one die.
    let fields = [2, size as u16, 0, 0, 1, 0, die_offset as u16];
    let mut table = [b"IPDS", fields.as_bytes()].concat();
    table.resize(BLOCK_HEADER_BYTES, 0);
    table.extend(die);
    table
}

fn versioned(id: u32, version: [u16; 2], fields: &[u32]) -> Vec<u8> {
    let size = 12 + size_of_val(fields) as u32;
    [id.as_bytes(), version.as_bytes(), size.as_bytes(), fields.as_bytes()].concat()
}

/// `gc_info_v1_2` or `gc_info_v2_1`. The bare numbers describe graphics, which compute never sees.
#[rustfmt::skip]
fn shape(chip: &Chip) -> Vec<u8> {
    let (engines, arrays, units) = (chip.engines_per_xcc(), chip.arrays_per_engine, chip.units_per_array);
    let registers = chip.vgpr_bytes_per_unit / 256;
    let (scratch_slots, code_cache, scalar_cache) = (32, 32, 16);
    let waves = [registers, 32, 32, 1792, 1024, 1, chip.wave_size, chip.waves_per_simd, scratch_slots, chip.lds_kib];
    let caches = &chip.caches;
    if chip.is_rdna() {
        versioned(0x4347, [1, 2], &[
            &[engines, units / 2, 0, 4, 16][..], &waves, &[arrays, arrays, 4, 4, units, 4, chip.compute_units],
            &[2, caches.vector, 1, code_cache, scalar_cache, 1, caches.array, caches.l2],
        ].concat())
    } else {
        versioned(0x4347, [2, 1], &[
            &[engines, units, arrays, 4, 16][..], &waves, &[1, 2, units, caches.vector, 4],
            &[caches.scalar_shared_by, 2 * code_cache, scalar_cache, caches.l2],
        ].concat())
    }
}

pub fn table(model: &Model, chip: &Chip) -> Vec<u8> {
    let nothing_disabled = [&b"HARV"[..], &[0; 4 + 32 * 4]].concat();
    let last_level_cache = versioned(0x4d41_4c4c, [2, 0], &[chip.caches.l3 << 10]);
    let parts = [blocks(model), shape(chip), nothing_disabled, vec![], last_level_cache, vec![]];

    let (mut index, mut end) = (Vec::new(), HEADER_BYTES);
    for part in &parts {
        let offset = if part.is_empty() { 0 } else { end as u16 };
        index.extend([offset, checksum(part), part.len() as u16, 0]);
        end += part.len();
    }
    let summed = [(end as u16).as_bytes(), index.as_bytes(), &parts.concat()].concat();
    [0x2821_1407u32.as_bytes(), [1, 3, checksum(&summed)].as_bytes(), &summed].concat()
}

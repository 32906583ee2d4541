//! The ioctls of a render node.

use hsa_vgpu_shader::ComputeUnit;
use kfd_sys::drm::{DeviceInfo, HeapInfo, IdsFlags, Info, Version, query};
use kfd_sys::sysfs::Capabilities;
use zerocopy::IntoBytes;

use crate::host::{self, ADDRESS_LIMIT, Errno, PAGE, ensure};
use crate::kernel::memory::Gpu;
use crate::kernel::system::System;
use crate::machine::{KfdVersion, tiling};

pub(super) fn version(system: &System, args: &mut Version) -> Result<(), Errno> {
    args.version_major = 3;
    args.version_minor = match system.options().kfd {
        KfdVersion::V1_11 => 49,
        KfdVersion::V1_17 => 61,
        KfdVersion::V1_23 => 64,
    };
    args.patchlevel_and_padding[0] = 0;
    let date = if system.options().kfd == KfdVersion::V1_11 { "20150101" } else { "0" };
    for (text, address, length) in [
        ("amdgpu", args.name, &mut args.name_len),
        (date, args.date, &mut args.date_len),
        ("AMD GPU", args.desc, &mut args.desc_len),
    ] {
        let room = std::mem::replace(length, text.len() as u64) as usize;
        if address != 0 {
            host::write_user(address, &text.as_bytes()[..text.len().min(room)])?;
        }
    }
    Ok(())
}

pub(super) fn info(system: &System, gpu: &Gpu, args: &mut Info) -> Result<(), Errno> {
    ensure(args.return_size != 0 && args.return_pointer != 0, libc::EINVAL)?;
    let answer = |bytes: &[u8]| {
        host::write_user(args.return_pointer, &bytes[..bytes.len().min(args.return_size as usize)])
    };
    match (args.query, args.parameters) {
        (query::ACCEL_WORKING, _) => answer(1u32.as_bytes()),
        (query::DEV_INFO, _) => answer(device_info(system, gpu).as_bytes()),
        (query::MEMORY, _) => answer(vram_heap(system, gpu).as_bytes()),
        (query::NUM_EVICTIONS, _) => {
            let count = system.process.lock().gem.evictions.get(&gpu.index).copied();
            answer(count.unwrap_or(0).as_bytes())
        }
        (query::READ_MMR_REG, [first, count, ..]) => {
            ensure(count <= 128, libc::EINVAL)?;
            let read = |place| tiling::register(&gpu.chip, first.checked_add(place)?);
            answer((0..count).map(read).collect::<Option<Vec<_>>>().ok_or(libc::EFAULT)?.as_bytes())
        }
        _ => Err(libc::EINVAL),
    }
}

/// The first of the answer's three heaps.
fn vram_heap(system: &System, gpu: &Gpu) -> HeapInfo {
    let bytes = gpu.card.own_vram_bytes;
    let used = system.process.lock().per_gpu[gpu.index].vram_used;
    HeapInfo {
        total_heap_size: bytes,
        usable_heap_size: bytes,
        heap_usage: if gpu.card.vram_is_gtt { 0 } else { used },
        max_allocation: bytes * 3 / 4,
    }
}

fn device_info(system: &System, gpu: &Gpu) -> DeviceInfo {
    let (chip, engines) = (&gpu.chip, gpu.chip.engines_per_xcc());
    let arrays = chip.arrays_per_engine;
    let mut cu_bitmap = [[0; 4]; 4];
    for ComputeUnit { engine, array, .. } in chip.units().filter(|unit| unit.xcc == 0) {
        // Engines past the fourth fold into the spare columns.
        let row: &mut [u32; 4] = &mut cu_bitmap[engine as usize % 4];
        if let Some(bits) = row.get_mut((array + engine / 4 * arrays) as usize) {
            *bits = *bits << 1 | 1;
        }
    }
    let [bottom, top] = system.options().kfd.reserved_by_render_node();
    let high_addresses = |address: u64| if chip.is_legacy() { 0 } else { address.wrapping_neg() };
    DeviceInfo {
        device_id: chip.device_id,
        chip_rev: Capabilities::from_bits_retain(chip.capability)
            .field(Capabilities::ASIC_REVISION_MASK),
        external_rev: chip.external_revision,
        pci_rev: chip.pci_revision,
        family: chip.family,
        num_shader_engines: engines,
        num_shader_arrays_per_engine: chip.arrays_per_engine,
        gpu_counter_freq: chip.counter_khz,
        max_engine_clock: u64::from(chip.clock_mhz) * 1000,
        max_memory_clock: u64::from(chip.vram_mhz) * 1000,
        cu_active_number: chip.compute_units,
        cu_bitmap,
        num_rb_pipes: 4 * engines,
        ids_flags: if chip.is_apu { IdsFlags::FUSION } else { IdsFlags::empty() },
        num_hw_gfx_contexts: 8,
        virtual_address_offset: bottom,
        virtual_address_max: gpu.card.address_limit(system.options()),
        virtual_address_alignment: PAGE as u32,
        pte_fragment_size: 2 << 20,
        gart_page_size: PAGE as u32,
        vram_bit_width: chip.vram_width,
        wave_front_size: chip.wave_size,
        num_cu_per_sh: chip.units_per_array,
        high_va_offset: high_addresses(ADDRESS_LIMIT),
        high_va_max: high_addresses(top),
        ..DeviceInfo::default()
    }
}

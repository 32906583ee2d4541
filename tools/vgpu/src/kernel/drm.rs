//! The ioctls of a render node.

use kfd_sys::drm::{DeviceInfo, Info, Version, query};
use kfd_sys::sysfs::capability;
use zerocopy::IntoBytes;

use crate::KfdVersion;
use crate::host::{self, ADDRESS_LIMIT, Errno, PAGE, ensure};
use crate::system::{Gpu, System};

/// The offset by which libdrm asks for `GB_ADDR_CONFIG` on every chip.
const ADDRESS_CONFIG_REGISTER: u32 = 0x263e;

pub(super) fn version(system: &System, args: &mut Version) -> Result<(), Errno> {
    args.version_major = 3;
    args.version_minor = match system.options().kfd {
        KfdVersion::V1_11 => 49,
        KfdVersion::V1_17 => 61,
        KfdVersion::V1_23 => 64,
    };
    args.patchlevel_and_padding[0] = 0;
    for (text, address, length) in [
        ("amdgpu", args.name, &mut args.name_len),
        ("20150101", args.date, &mut args.date_len),
        ("AMD GPU", args.desc, &mut args.desc_len),
    ] {
        if address != 0 {
            host::write_user(address, &text.as_bytes()[..text.len().min(*length as usize)])?;
        }
        *length = text.len() as u64;
    }
    Ok(())
}

pub(super) fn info(gpu: &Gpu, args: &mut Info) -> Result<(), Errno> {
    ensure(args.return_size != 0 && args.return_pointer != 0, libc::EINVAL)?;
    let answer = |bytes: &[u8]| {
        host::write_user(args.return_pointer, &bytes[..bytes.len().min(args.return_size as usize)])
    };
    match (args.query, args.parameters) {
        (query::ACCEL_WORKING, _) => answer(1u32.as_bytes()),
        (query::DEV_INFO, _) => answer(device_info(gpu).as_bytes()),
        (query::READ_MMR_REG, [ADDRESS_CONFIG_REGISTER, 1, ..]) => {
            answer(gpu.chip.address_config.as_bytes())
        }
        (query::READ_MMR_REG, _) => Err(libc::EFAULT),
        _ => Err(libc::EINVAL),
    }
}

fn device_info(gpu: &Gpu) -> DeviceInfo {
    let chip = gpu.chip;
    let units_per_array = chip.compute_units / (chip.engines * chip.arrays_per_engine);
    let mut cu_bitmap = [[0; 4]; 4];
    for engine in 0..chip.engines as usize {
        for array in 0..chip.arrays_per_engine as usize {
            // Engines past the fourth fold into the spare columns.
            cu_bitmap[engine % 4][array + engine / 4 * 2] = (1 << units_per_array) - 1;
        }
    }
    DeviceInfo {
        device_id: chip.device_id,
        chip_rev: (chip.capability & capability::ASIC_REVISION_MASK)
            >> capability::ASIC_REVISION_SHIFT,
        external_rev: chip.external_revision,
        pci_rev: chip.pci_revision,
        family: chip.family,
        num_shader_engines: chip.engines,
        num_shader_arrays_per_engine: chip.arrays_per_engine,
        gpu_counter_freq: chip.counter_khz,
        max_engine_clock: u64::from(chip.clock_mhz) * 1000,
        max_memory_clock: u64::from(chip.vram_mhz) * 1000,
        cu_active_number: chip.compute_units,
        cu_bitmap,
        num_rb_pipes: 4 * chip.engines,
        num_hw_gfx_contexts: 8,
        virtual_address_offset: super::process::LOWEST_ADDRESS,
        virtual_address_max: ADDRESS_LIMIT,
        virtual_address_alignment: PAGE as u32,
        pte_fragment_size: 2 << 20,
        gart_page_size: PAGE as u32,
        vram_bit_width: chip.vram_width,
        wave_front_size: chip.wave_size,
        num_cu_per_sh: chip.units_per_array,
        high_va_offset: ADDRESS_LIMIT.wrapping_neg(),
        high_va_max: (2u64 << 20).wrapping_neg(),
        ..DeviceInfo::default()
    }
}

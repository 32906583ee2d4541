//! Decides whether a queue's scratch serves a dispatch, and checks how it is described (S1 to S11).

use std::sync::atomic::Ordering::Relaxed;

use hsa_vgpu_shader::{Launch, Scratch};

use super::bits::{field, pair};
use super::context::Context;
use crate::device::seam::Memory;
use crate::report::{Stop, log, require};

pub(super) enum Supply {
    Enough { scratch: Scratch, slots: u32 },
    TooLittle { request: i64 },
}

pub(super) fn supply(context: &Context<'_>, queue: u64, launch: &Launch) -> Result<Supply, Stop> {
    let needed = u64::from(launch.dispatch().private_bytes) * u64::from(launch.wave_size());
    let index = launch.dispatch().dispatch_id;
    let fields = context.status.reclaim.lock().fields_for(context.gpu, queue, index, needed)?;
    let (chip, space, promised) = (&context.gpu.chip, context.space()?, fields.wave_bytes());
    if promised < needed {
        return Ok(Supply::TooLittle { request: if launch.wave_size() == 32 { 0x400 } else { 1 } });
    }
    log!(context.hardware, "scratch {context} {fields:x?}");

    let wave_bytes = field(fields.tmpring_size, 12, chip.scratch.size_bits) * chip.scratch.unit;
    require!(
        "S4",
        u64::from(wave_bytes) >= needed,
        "WAVESIZE gives a wave {wave_bytes} bytes of scratch, and it needs {needed}"
    );
    require!(
        "S6",
        promised <= wave_bytes.into(),
        "the lane size promises a wave {promised} bytes of scratch, and WAVESIZE gives {wave_bytes}"
    );
    let waves = field(fields.tmpring_size, 0, 12);
    let engines = chip.engines_per_xcc();
    // For one XCC.
    let slots = if chip.counts_scratch_per_engine() { waves * engines } else { waves };
    require!(
        "S4",
        slots.is_multiple_of(engines),
        "WAVES is {waves}, not a multiple of the {engines} shader engines"
    );
    require!(
        "S9",
        slots / engines >= launch.waves_per_group(),
        "each shader engine has scratch for {} waves, and a work-group has {}",
        slots / engines,
        launch.waves_per_group()
    );

    let [low, high, size, format] = fields.descriptor;
    let (base, flags) = (pair(low, high & 0xffff), high & !0xffff);
    require!(
        "S5",
        (flags, format) == (chip.scratch.swizzle, chip.scratch.format),
        "the scratch descriptor has flags {flags:#x} and format {format:#x}, not {:#x} and {:#x}",
        chip.scratch.swizzle,
        chip.scratch.format
    );
    let origin = if chip.is_legacy() { context.gpu.scratch_base.load(Relaxed) } else { 0 };
    require!(
        "S6",
        origin.wrapping_add(fields.backing_location) == base,
        "the scratch's backing location is {:#x} from {origin:#x}, and its descriptor says {base:#x}",
        fields.backing_location
    );
    let bytes = u64::from(slots) * u64::from(wave_bytes);
    require!(
        "S4",
        bytes <= size.into(),
        "{slots} waves of {wave_bytes} bytes overrun the {size} bytes of scratch"
    );

    // Each further XCC starts where the descriptor of the one before ends.
    let range = base..base + u64::from(chip.xccs - 1) * u64::from(size) + bytes;
    require!(
        "S7",
        space.page_table.find(base).is_some(),
        "the queue's scratch at {base:#x} is not mapped"
    );
    require!(
        "S3",
        space.is_mapped(&range, |found| {
            found.writable && (chip.is_apu || matches!(found.memory, Memory::Vram { .. }))
        }),
        "the scratch at {range:#x?} is not all mapped, writable VRAM"
    );
    // The interpreter knows no XCCs, so its waves count their slots through all of them.
    let descriptor = [low, high, size.saturating_mul(chip.xccs), format];
    let scratch = Scratch { descriptor, backing_address: fields.backing_location, wave_bytes };
    Ok(Supply::Enough { scratch, slots: slots * chip.xccs })
}

/// A cooperative grid's groups wait for each other, so scratch must not keep any of them out. Each
/// shader engine has an equal share of the `slots`, and cannot use another's (S11).
pub(super) fn check_groups_fit(
    context: &Context<'_>,
    launch: &Launch,
    slots: u32,
) -> Result<(), Stop> {
    if context.status.wave_sync().is_none() {
        return Ok(());
    }
    let (chip, waves) = (&context.gpu.chip, launch.waves_per_group());
    let by_lds = (chip.lds_kib << 10).checked_div(launch.dispatch().lds_bytes).unwrap_or(u32::MAX);
    let per_unit = (chip.waves_per_unit() / waves).min(by_lds);
    let per_engine = slots / chip.engines / waves;
    let resident: u32 = chip.units_of_engines().map(|it| (it * per_unit).min(per_engine)).sum();
    let groups = launch.group_count().into_iter().fold(1, u32::saturating_mul);
    // A grid that is too large for the GPU itself is no fault of its scratch.
    require!(
        "S11",
        groups <= resident || groups > chip.compute_units * per_unit,
        "each shader engine has scratch for {per_engine} groups, so only {resident} of a cooperative grid's {groups} are resident"
    );
    Ok(())
}

//! The `amd_queue_t` of a new AQL queue.

use std::mem::offset_of;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use kfd_sys::amd::{self, QueueProperties};

use super::context::Context;
use crate::report::{Stop, log, require};

/// Finds its address from the read pointer, and checks how it was set up (A1, A2).
pub(super) fn find(context: &Context<'_>) -> Result<u64, Stop> {
    let (setup, chip) = (context.setup, &context.gpu.chip);
    let [lds_base, scratch_base] = chip.apertures();
    let read_offset = offset_of!(amd::Queue, read_dispatch_id) as u64;
    let descriptor = setup.read_pointer.wrapping_sub(read_offset);
    require!(
        "A1",
        descriptor.is_multiple_of(64),
        "the amd_queue_t at {descriptor:#x} is not 64-byte aligned"
    );
    let (rule, name, offset) = if chip.is_legacy() {
        let offset = offset_of!(amd::Queue, max_legacy_doorbell_dispatch_id_plus_1);
        ("D3", "max_legacy_doorbell_dispatch_id_plus_1", offset)
    } else {
        ("A1", "write_dispatch_id", offset_of!(amd::Queue, write_dispatch_id))
    };
    require!(
        rule,
        setup.write_pointer == descriptor + offset as u64,
        "the write pointer is not the {name} of the amd_queue_t at {descriptor:#x}"
    );

    let fields = context.space()?.shared(descriptor, false, |fields: &amd::Queue| {
        log!(context.hardware, "amd-queue {context} {fields:x?}");
        let narrow = |field: &AtomicU32| u64::from(field.load(Relaxed));
        let is_64_bit =
            narrow(&fields.queue_properties) & u64::from(QueueProperties::IS_PTR64.bits());
        let written = fields.write_dispatch_id.load(Relaxed);
        [
            (
                "read_dispatch_id_field_base_byte_offset",
                narrow(&fields.read_dispatch_id_field_base_byte_offset),
                read_offset,
            ),
            ("read_dispatch_id", fields.read_dispatch_id.load(Relaxed), 0),
            ("write_dispatch_id", written, if setup.may_be_in_use { written } else { 0 }),
            (
                "group_segment_aperture_base_hi",
                narrow(&fields.group_segment_aperture_base_hi),
                lds_base >> 32,
            ),
            (
                "private_segment_aperture_base_hi",
                narrow(&fields.private_segment_aperture_base_hi),
                scratch_base >> 32,
            ),
            ("max_cu_id", narrow(&fields.max_cu_id), u64::from(chip.compute_units - 1)),
            ("max_wave_id", narrow(&fields.max_wave_id), u64::from(chip.waves_per_unit() - 1)),
            ("64-bit property", is_64_bit, QueueProperties::IS_PTR64.bits().into()),
        ]
    })?;
    for (name, found, expected) in fields {
        require!(
            "A2",
            found == expected,
            "the new queue's {name} is {found:#x}, not {expected:#x}"
        );
    }
    Ok(descriptor)
}

//! Lays out the arguments of a kernel that has no metadata, as they are given.

use anyhow::{Context, Result, ensure};
use hsa_core::report::say;
use hsa_loader::{Kernel, KernelMetadata, ValueKind};

use super::argument::{Argument, Value};

/// Each is aligned to its size, as a compiler has it. `bytes:` is not aligned, so that it can pad.
pub fn assume(kernel: Kernel<'_>, arguments: &[&Argument]) -> Result<KernelMetadata> {
    let mut metadata = KernelMetadata::default();
    (metadata.name, metadata.kernarg_segment_align) = (kernel.name.to_owned(), 16);
    let mut end = 0_u32;
    for argument in arguments {
        let (kind, size) = match argument {
            Argument::Value(value) => (ValueKind::ByValue, value.bytes().try_into()?),
            Argument::Local(_) => (ValueKind::DynamicSharedPointer, 4),
            _ => (ValueKind::GlobalBuffer, 8),
        };
        let alignment = if matches!(argument, Argument::Value(Value::Bytes(_))) { 1 } else { size };
        let offset = end.next_multiple_of(alignment);
        end = offset.checked_add(size).context("the arguments are too long")?;
        metadata.arguments.push(hsa_loader::Argument::assumed(kind, offset, size));
    }
    metadata.kernarg_segment_size = end;

    // Older assemblers leave the size 0, and some round it up.
    let declared = kernel.descriptor.kernarg_size;
    ensure!(
        declared == 0 || end <= declared,
        "the arguments take {end} bytes, and the kernel, which has no metadata, takes {declared}"
    );
    if end.next_multiple_of(8) < declared {
        say(format_args!(
            "warning: the arguments take {end} bytes, and the kernel takes {declared}; the rest are zeros"
        ));
    }
    Ok(metadata)
}

//! Refuses a kernel that uses a hidden argument for which there is no value.
//!
//! A compiler lists every hidden argument unless it can see which a kernel reads, and it cannot
//! without optimisation or past an indirect call. Such a list says nothing, so that kernel is accepted.

use hsa_core::report::shortened;
use hsa_loader::{KernelMetadata, ValueKind};

use crate::Module;
use crate::{Error, ErrorKind, Result};

/// What a kernel is known to need, beyond an ordinary launch.
pub(crate) struct Needs {
    pub grid_barrier: bool,
}

pub(crate) fn check(module: &Module, metadata: &KernelMetadata) -> Result<Needs> {
    // Before version 5 there is no heap, and older compilers always list the grid's barrier.
    let is_old = module.loaded.object.version() < 5;
    let lists = |kind| metadata.arguments.iter().any(|argument| argument.kind == kind);
    let lists_everything = lists(ValueKind::HiddenMultigridSyncArg)
        && (lists(ValueKind::HiddenHostcallBuffer) || lists(ValueKind::HiddenPrintfBuffer))
        && (is_old || lists(ValueKind::HiddenHeapV1));
    if lists_everything {
        return Ok(Needs { grid_barrier: false });
    }
    for argument in &metadata.arguments {
        let reason = match argument.kind {
            ValueKind::HiddenDefaultQueue | ValueKind::HiddenCompletionAction => {
                "there is no device queue on which it could enqueue kernels"
            }
            ValueKind::HiddenHostcallBuffer if !module.device().has_host_atomics()? => {
                "printf, assert and malloc need PCIe atomics, which this GPU's link lacks; \
                 compile with -DNDEBUG and -mprintf-kind=buffered"
            }
            ValueKind::HiddenUnknown => "its compiler is newer than this runtime",
            _ => continue,
        };
        let (name, kind) = (shortened(&metadata.name), argument.kind);
        return Err(Error::new(ErrorKind::CodeObject, format!("{name:?} uses {kind}: {reason}")));
    }
    Ok(Needs { grid_barrier: !is_old && lists(ValueKind::HiddenMultigridSyncArg) })
}

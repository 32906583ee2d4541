//! Runs the constructors and destructors of a module's global variables.
//!
//! The compiler gathers them into kernels of the kinds init and fini, which walk `.init_array` and
//! `.fini_array` themselves. Each runs once, as one work-item, on a queue of its own.

use std::collections::HashSet;

use hsa_core::report::say;
use hsa_loader::{CodeObject, KernelKind};

use crate::dropped_queues::NO_PROGRESS_LIMIT;
use crate::names::shortened;
use crate::timeline::Point;
use crate::{Device, Fence, Kernel, Launch, Module};
use crate::{Error, ErrorKind, Result};

/// Runs the module's constructors and waits for them. Returns its destructors, if it has any.
pub(crate) fn construct(module: &Module) -> Result<Option<Destructors>> {
    let object = &module.loaded.object;
    if !may_name_a_kind(object) {
        return Ok(None);
    }
    let all = object.metadata()?.kernels.into_iter().filter(|it| it.kind != KernelKind::Normal);
    let (mut kernels, unexported): (Vec<_>, Vec<_>) =
        all.partition(|it| object.kernel(&it.symbol).is_some());
    // HIP makes each source's initialisers a kernel that is not exported. The exported one calls it
    // as a function, and it never returns.
    if let [_, second, ..] = &unexported[..] {
        let cause = format!(
            "the compiler's code would end before the constructor {:?}",
            shortened(&second.name)
        );
        let cure = "keep the variables that need -fgpu-allow-device-init in one source file";
        return Err(Error::new(ErrorKind::CodeObject, cause).advice(cure));
    }
    // Each object that was linked in describes its own copy, and the linker has kept one.
    let mut seen = HashSet::new();
    kernels.retain(|kernel| seen.insert(kernel.symbol.clone()));
    let of_kind = |kind| -> Result<Vec<Kernel<()>>> {
        kernels.iter().filter(|it| it.kind == kind).map(|it| module.kernel(&it.symbol)).collect()
    };
    let (constructors, mut destructors) = (of_kind(KernelKind::Init)?, of_kind(KernelKind::Fini)?);
    destructors.reverse();
    if !constructors.is_empty() {
        let outcome = start(module.device(), &constructors, &[]).and_then(|fence| fence.wait());
        module.device().free_unused()?;
        outcome.map_err(|error| error.context("its global constructors failed"))?;
    }
    Ok((!destructors.is_empty()).then(|| Destructors(destructors)))
}

/// Only init and fini kernels have this key. Looking for it costs far less than decoding the metadata.
fn may_name_a_kind(object: &CodeObject<'_>) -> bool {
    let (file, key) = (object.bytes(), b".kind");
    // SAFETY: it reads the two slices.
    !unsafe { libc::memmem(file.as_ptr().cast(), file.len(), key.as_ptr().cast(), key.len()) }
        .is_null()
}

fn start(device: &Device, kernels: &[Kernel<()>], after: &[Point]) -> Result<Fence> {
    let mut queue = device.queue()?;
    let mut batch = queue.batch();
    after.iter().try_for_each(|point| batch.wait_for_other_queue(point.clone()))?;
    for kernel in kernels {
        // SAFETY: the code is trusted as a shared library's is, and is launched as its compiler asks.
        unsafe { batch.dispatch(kernel, Launch::new(1, 1), ()) }?;
    }
    Ok(batch.submit())
}

/// Dropping it runs these kernels, after all work of their module. There is at least one
/// until they have run.
pub(crate) struct Destructors(Vec<Kernel<()>>);

impl Destructors {
    /// Runs them now, and waits however long they take.
    pub fn run(&mut self) -> Result<()> {
        let kernels = std::mem::take(&mut self.0);
        let module = &kernels[0].loaded.module;
        let outcome = start(module.device(), &kernels, &module.loaded.image.uses().unsettled());
        outcome
            .and_then(|fence| fence.wait())
            .map_err(|error| error.context("the global destructors failed"))
    }
}

impl Drop for Destructors {
    fn drop(&mut self) {
        let Some(module) = self.0.first().map(|kernel| &kernel.loaded.module) else { return };
        let device = module.device();
        let in_flight = module.loaded.image.uses().unsettled();
        match start(device, &self.0, &in_flight) {
            Ok(fence) => device.runtime().keep_until(in_flight, DestructorWait(fence.point())),
            Err(error) => report(&error),
        }
    }
}

/// Dropping it waits for destructors that nothing holds up any more. Slow ones are left to run.
struct DestructorWait(Point);

impl Drop for DestructorWait {
    fn drop(&mut self) {
        if let Some(Err(error)) = self.0.wait_for_end(NO_PROGRESS_LIMIT) {
            report(&error);
        }
    }
}

fn report(error: &Error) {
    say(format_args!("a module's global destructors did not finish: {error}"));
}

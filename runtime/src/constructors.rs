//! Runs the constructors and destructors of a module's global variables.
//!
//! The compiler gathers them into kernels of the kinds init and fini, which walk `.init_array` and
//! `.fini_array` themselves. Each runs once, as one work-item, on a queue of its own. They are
//! code from the file like any kernel, so only an `unsafe` call starts them.

use std::collections::HashSet;

use hsa_core::report::say;
use hsa_core::report::shortened;
use hsa_core::sync::{Lazy, rank};
use hsa_loader::{CodeObject, KernelKind};

use crate::dropped_queues::NO_PROGRESS_LIMIT;
use crate::timeline::Point;
use crate::{Device, Fence, Kernel, Launch, Module};
use crate::{Error, ErrorKind, Result};

/// A module's constructors and destructors. Dropping it runs those, after all work of their module,
/// if it has begun.
pub(crate) struct Lifetime {
    constructors: Vec<Kernel<()>>,
    destructors: Vec<Kernel<()>>,
    begun: Lazy<Result<()>, { rank::EXECUTABLE }>,
}

impl Lifetime {
    /// `None` if the module has neither.
    pub fn of(module: &Module) -> Result<Option<Self>> {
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
            kernels
                .iter()
                .filter(|it| it.kind == kind)
                .map(|it| module.kernel(&it.symbol))
                .collect()
        };
        let (constructors, mut destructors) =
            (of_kind(KernelKind::Init)?, of_kind(KernelKind::Fini)?);
        destructors.reverse();
        Ok((!kernels.is_empty()).then(|| Self {
            constructors,
            destructors,
            begun: Lazy::default(),
        }))
    }

    /// Runs the constructors unless they have run, and returns their outcome.
    ///
    /// # Safety
    ///
    /// The constructors and the destructors are safe to run.
    pub unsafe fn begin(&self) -> Result<()> {
        let construct = || {
            let Some(device) = self.constructors.first().map(|it| it.loaded.module.device()) else {
                return Ok(Ok(()));
            };
            // If they cannot even start, a later call tries again.
            // SAFETY: the caller vouches for them.
            let outcome = unsafe { start(device, &self.constructors, &[]) }?.wait();
            _ = device.free_unused();
            Ok::<_, Error>(
                outcome.map_err(|it| it.context("a module's global constructors failed")),
            )
        };
        self.begun.get_or_build(construct)?.clone()
    }

    pub fn check_constructed(&self) -> Result<()> {
        match self.begun.get() {
            Some(outcome) => outcome.clone(),
            None if self.constructors.is_empty() => Ok(()),
            None => Err(Error::invalid("the module's global constructors have not run")
                .advice("call Module::construct first")),
        }
    }

    pub fn has_destructors(&self) -> bool {
        !self.destructors.is_empty()
    }

    /// Runs the destructors now, and waits however long they take.
    pub fn end(&mut self) -> Result<()> {
        let wait = |started: Result<(Fence, _)>| started?.0.wait();
        (self.start_destructors().map_or(Ok(()), wait))
            .map_err(|error| error.context("the global destructors failed"))
    }

    /// Their fence and the work that they follow, unless there are none to run.
    fn start_destructors(&mut self) -> Option<Result<(Fence, Vec<Point>)>> {
        let kernels = std::mem::take(&mut self.destructors);
        let module =
            &kernels.first().filter(|_| matches!(self.begun.get(), Some(Ok(()))))?.loaded.module;
        let in_flight = module.loaded.image.uses().unsettled();
        // SAFETY: the caller of `begin` vouched for them.
        Some(unsafe { start(module.device(), &kernels, &in_flight) }.map(|it| (it, in_flight)))
    }
}

/// Only init and fini kernels have this key. Looking for it costs far less than decoding the metadata.
fn may_name_a_kind(object: &CodeObject<'_>) -> bool {
    let (file, key) = (object.bytes(), b".kind");
    // SAFETY: it reads the two slices.
    !unsafe { libc::memmem(file.as_ptr().cast(), file.len(), key.as_ptr().cast(), key.len()) }
        .is_null()
}

/// # Safety
///
/// The kernels are safe to run, as one work-item each.
unsafe fn start(device: &Device, kernels: &[Kernel<()>], after: &[Point]) -> Result<Fence> {
    let mut queue = device.queue()?;
    let mut batch = queue.batch();
    after.iter().try_for_each(|point| batch.wait_for_other_queue(point))?;
    for kernel in kernels {
        // SAFETY: the caller vouches for the kernel.
        unsafe { batch.dispatch(kernel, Launch::new(1, 1), ()) }?;
    }
    Ok(batch.submit())
}

impl Drop for Lifetime {
    fn drop(&mut self) {
        match self.start_destructors() {
            Some(Ok((fence, in_flight))) => {
                fence.source.runtime.keep_until(in_flight, DestructorWait(fence.point()));
            }
            Some(Err(error)) => report(&error),
            None => {}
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

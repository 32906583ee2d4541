//! The kernels in `suite/`, each with a check that works out its results on the host.

mod arguments;
mod control;
mod floats;
mod groups;
mod integers;
mod table;

use anyhow::{Result, bail, ensure};
use fastrand::Rng;
use hsa_loader::CodeObject;
use hsa_vgpu::Finding;

use crate::compiler::breaks_casts_in_calls;
use crate::gpu::Program;

/// What a check works with.
struct Context<'a> {
    program: Program,
    object: &'a CodeObject<'a>,
    rng: Rng,
}

/// A kernel's name, and the function that runs and checks it.
type Check = (&'static str, fn(&mut Context<'_>) -> Result<()>);

/// Lists checks that are named after their kernels.
macro_rules! checks {
    ($($kernel:ident),+ $(,)?) => {
        pub(super) const CHECKS: &[super::Check] = &[$((stringify!($kernel), $kernel)),+];
    };
}
use checks;

/// OpenCL C has neither recursion nor function pointers.
const ONLY_IN_C: [&str; 2] = ["recursion", "function_pointers"];
/// In C, these make generic pointers in called functions.
const CAST_IN_CALLS: [&str; 4] =
    ["struct_copies", "generic_pointers", "recursion", "function_pointers"];

fn checks_of(object: &CodeObject<'_>) -> Result<Vec<&'static Check>> {
    let is_opencl = object.kernel_metadata("saxpy")?.language.is_some();
    let mut checks: Vec<_> =
        [arguments::CHECKS, control::CHECKS, floats::CHECKS, groups::CHECKS, integers::CHECKS]
            .into_iter()
            .flatten()
            .filter(|(name, _)| !(is_opencl && ONLY_IN_C.contains(name)))
            .collect();
    ensure!(checks.len() == object.kernels().count(), "each kernel must have exactly one check");
    if !is_opencl && breaks_casts_in_calls(object.target().processor(), object.version()) {
        checks.retain(|(name, _)| !CAST_IN_CALLS.contains(name));
    }
    Ok(checks)
}

/// Runs every kernel of one build of the suite on a software GPU of its target, with inputs drawn
/// from `seed`. Returns how many there were, or an error with a line for each that failed.
pub fn run(file: &[u8], seed: u64) -> Result<usize> {
    let object = CodeObject::parse(file)?;
    let checks = checks_of(&object)?;
    let mut context =
        Context { program: Program::load(file)?, object: &object, rng: Rng::with_seed(seed) };
    let mut failures = Vec::new();
    for (name, check) in &checks {
        if let Err(error) = check(&mut context) {
            failures.push(format!("{name}: {error:#}"));
            // A fault ends the queue, and the remaining kernels should still be heard.
            context.program = Program::load(file)?;
        }
    }
    if !failures.is_empty() {
        bail!("{} of {} kernels failed:\n{}", failures.len(), checks.len(), failures.join("\n"));
    }
    Ok(checks.len())
}

/// What the option `check` finds in one of the kernels, or in all. Their results must be right.
pub(crate) fn findings(file: &[u8], only: Option<&str>) -> Result<Vec<Finding>> {
    let (object, program) = (CodeObject::parse(file)?, Program::load_with(file, "check")?);
    let mut context = Context { program, object: &object, rng: Rng::with_seed(1) };
    for (name, check) in checks_of(&object)? {
        if only.is_none_or(|only| only == *name) {
            check(&mut context)?;
        }
    }
    Ok(context.program.gpu.findings())
}

/// Fails at the first element that differs.
fn compare<T: PartialEq + std::fmt::Debug>(
    gpu: &[T],
    host: impl IntoIterator<Item = T>,
) -> Result<()> {
    let host: Vec<_> = host.into_iter().collect();
    ensure!(
        gpu.len() == host.len(),
        "the GPU gave {} elements and the host {}",
        gpu.len(),
        host.len()
    );
    for (index, (gpu, host)) in gpu.iter().zip(&host).enumerate() {
        ensure!(gpu == host, "element {index} is {gpu:x?} on the GPU and {host:x?} on the host");
    }
    Ok(())
}

impl Context<'_> {
    fn draw<T>(&mut self, count: usize, mut one: impl FnMut(&mut Rng) -> T) -> Vec<T> {
        (0..count).map(|_| one(&mut self.rng)).collect()
    }
}

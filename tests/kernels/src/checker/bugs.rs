//! The kernels of `bugs/bugs.cl`, and their mended twins.

use std::fs;

use anyhow::{Context, Result};
use hsa::{AnyArg, Launch, Runtime, Untyped};
use hsa_loader::{CodeObject, Processor};
use hsa_vgpu::{Finding, FindingKind, Machine, Side, SoftwareGpu};

use super::{build, sound_compiler};
use crate::compiler::{Workshop, source};

const ELEMENTS: usize = 1000;

fn expected_kind(kernel: &str) -> Option<FindingKind> {
    Some(match kernel.split('_').next()? {
        "bounds" => FindingKind::OutOfBounds,
        "freed" => FindingKind::UseAfterFree,
        "unwritten" => FindingKind::Uninitialized,
        "race" => FindingKind::Race,
        "barrier" => FindingKind::Barrier,
        "wait" => FindingKind::MissingWait,
        "hazard" => FindingKind::Hazard,
        _ => return None,
    })
}

/// Returns how many were missed, or reported though mended.
pub(super) fn run(workshop: &Workshop, target: Processor) -> Result<usize> {
    let text = fs::read_to_string(source("bugs/bugs.cl"))?;
    let is_marked = |side: &Side| {
        let line = side.source.as_ref().filter(|it| it.file.ends_with("bugs/bugs.cl"));
        line.and_then(|it| text.lines().nth(it.line as usize - 1))
            .is_some_and(|it| it.ends_with("// here"))
    };
    workshop.include("bugs.cl", "bugs/bugs.cl")?;
    let compile = |flag| {
        let flags = [&["-g", flag], sound_compiler(target)].concat();
        workshop.build_for_gpu("bugs.cl", &[build(target, "2")], &flags).map(|mut it| it.remove(0))
    };
    let (buggy, mended) = (compile("-UMENDED")?, compile("-DMENDED")?);
    let (object, mut failures) = (CodeObject::parse(&buggy[..])?, 0);
    for kernel in object.kernels() {
        let name = kernel.name.to_string();
        for finding in findings(&mended, target, &name)? {
            println!("FAILED {name} on {target} is mended, but: {finding}");
            failures += 1;
        }
        let found = findings(&buggy, target, &name)?;
        if name.starts_with("missed_") {
            for finding in found {
                println!("FAILED {name} on {target} is listed as missed, but: {finding}");
                failures += 1;
            }
            continue;
        }
        let kind = expected_kind(&name).with_context(|| format!("{name} names no kind"))?;
        let is_right = |finding: &Finding| {
            let sides = if kind == FindingKind::Race { 2 } else { 1 };
            finding.kind == kind
                && finding.sides[..sides].iter().all(|it| is_marked(it) && it.kernel == name)
        };
        if !found.iter().any(is_right) {
            println!("FAILED {name} on {target} is not reported as {kind} at its line: {found:#?}");
            failures += 1;
        }
    }
    println!(
        "{target}: {} buggy kernels and their twins, {failures} failures",
        object.kernels().count()
    );
    Ok(failures)
}

pub(super) fn findings(file: &[u8], target: Processor, kernel: &str) -> Result<Vec<Finding>> {
    let machine = target.name().parse::<Machine>()?.check();
    let gpu = SoftwareGpu::with_objection_handler(machine, |_| ());
    let device = Runtime::with_driver(gpu.clone())?.device(0)?;
    let (kernel, mut queue) = (device.load(file)?.kernel::<Untyped>(kernel)?, device.queue()?);
    let mut out = device.upload(&[0i32; ELEMENTS])?;
    let input = device.upload(&Vec::from_iter(1..=ELEMENTS as i32))?;
    let mut fresh = device.alloc_unzeroed::<i32>(ELEMENTS)?;
    let (freed, count) = (device.alloc_unzeroed::<i32>(ELEMENTS)?.address(), ELEMENTS as i32);
    let arguments = [
        AnyArg::output(&mut out),
        AnyArg::input(&input),
        AnyArg::output(&mut fresh),
        AnyArg::pointer(hsa::Pointer::<i32>::new(freed)),
        AnyArg::value(&count),
    ];
    // SAFETY: a checked machine gives each buffer pages of its own, and no kernel strays further than those.
    let fence = unsafe { queue.dispatch(&kernel, Launch::new(1024, 256), arguments) }?;
    // Some bugs end in a fault or an objection, after their finding.
    if let Err(error) = fence.wait() {
        anyhow::ensure!(!gpu.findings().is_empty(), error);
    }
    Ok(gpu.findings())
}

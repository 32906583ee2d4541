//! What the option `check` costs, on kernels that do little but use memory.

use anyhow::{Result, ensure};
use hsa::Launch;
use hsa_loader::Processor;

use super::{build, sound_compiler};
use crate::compiler::Workshop;
use crate::gpu::{Program, buffer, value};

const ITEMS: u32 = 1 << 19;
const MATRIX_SIZE: u32 = 256;
const RUNS: usize = 5;

/// Prints the least CPU time of each kernel, with the option and without.
pub fn run(targets: &[Processor]) -> Result<()> {
    let workshop = Workshop::new()?;
    workshop.include("product.c", "bench/product.c")?;
    workshop.include("races.cl", "order/races.cl")?;
    let mut buffers = [1u32, 2, 3].map(|value| vec![value << 23; ITEMS as usize]);
    for &target in targets {
        let flags = [&["-DMENDED"], sound_compiler(target)].concat();
        let compile = |name| workshop.build_for_gpu(name, &[build(target, "2")], &flags);
        let (product, mended) = (compile("product.c")?.remove(0), compile("races.cl")?.remove(0));
        for (what, file, kernel) in [
            ("plain matrix product", &product, "product"),
            ("tiled matrix product", &mended, "product_unfilled"),
            ("reduction in LDS", &mended, "reduce_to_first"),
            ("scan in LDS", &mended, "scan"),
            ("reversal through LDS", &mended, "reverse"),
            ("histogram in LDS", &mended, "histogram_in_lds"),
        ] {
            let mut least = [f64::MAX; 2];
            for (index, options) in ["", "check"].repeat(RUNS).into_iter().enumerate() {
                let mut program = Program::load_with(file, options)?;
                let [a, b, c] = buffers.each_mut().map(|it| buffer(it));
                let times = if kernel == "product" {
                    let launch = Launch::new([MATRIX_SIZE, MATRIX_SIZE, 1], [16, 16, 1]);
                    program.time(kernel, launch, [a, b, c, value(MATRIX_SIZE)])?
                } else {
                    program.time(kernel, Launch::new(ITEMS, 256), [c, a])?
                };
                ensure!(program.gpu.findings().is_empty(), "{kernel} has a finding");
                least[index % 2] = times.cpu.min(least[index % 2]);
            }
            let [plain, checked] = least.map(|seconds| seconds * 1e3);
            let ratio = checked / plain;
            println!(
                "{target} {what}: {plain:.1} ms, and {checked:.1} ms checked: {ratio:.1} times"
            );
        }
    }
    Ok(())
}

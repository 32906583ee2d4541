//! Runs a kernel that `hipcc` compiled, and reads its device global. The kernel prints and asserts.
//!
//! ```sh
//! hipcc --genco --offload-arch=gfx1100 runtime/examples/kernels/histogram.hip -o histogram.co
//! cargo run -p hsa-runtime --example hip -- histogram.co --emulate
//! ```

mod common;

use hsa::{ErrorKind, In, Launch};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let path = std::env::args_os().nth(1).ok_or("usage: hip FILE [--emulate]")?;
    let device = common::device()?;
    let module = device.load(&std::fs::read(path)?)?;
    let count = module.kernel::<(In<u32>,)>("count")?;
    let mut queue = device.queue()?;

    let squares = device.upload(&(0..256).map(|i| i * i % 8).collect::<Vec<u32>>())?;
    // SAFETY: each work-item reads one value, and the kernel checks it.
    unsafe { queue.dispatch(&count, Launch::groups(4, 64), (&squares,)) }?;
    let counts = module.read_global::<u32>("counts")?;
    println!("{device} counted {counts:?}");
    assert_eq!(counts, [64, 128, 0, 0, 64, 0, 0, 0]);

    // A false assertion costs the queue, and the program goes on.
    // SAFETY: as above.
    let fence = unsafe { queue.dispatch(&count, Launch::groups(1, 1), (&device.upload(&[8])?,)) }?;
    let error = fence.wait().expect_err("8 is out of range");
    println!("{error}");
    assert_eq!(error.kind(), ErrorKind::Trap);
    Ok(())
}

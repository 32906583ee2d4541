//! Runs a kernel that is itself written in Rust, in `kernels/primes`.
//!
//! The checked-in build is for gfx1100. Building needs the `rust-src` component and unstable features:
//!
//! ```sh
//! cd runtime/examples/kernels/primes
//! RUSTC_BOOTSTRAP=1 RUSTFLAGS=-Ctarget-cpu=gfx1100 \
//!     cargo build --release --target amdgcn-amd-amdhsa -Zbuild-std=core
//! cp target/amdgcn-amd-amdhsa/release/primes.elf ../primes.hsaco
//! ```

mod common;

use hsa::{Launch, Out};

fn main() -> hsa::Result<()> {
    let device = common::device()?;
    let module = device.load(include_bytes!("kernels/primes.hsaco"))?;
    let smallest_factors = module.kernel::<(Out<u32>,)>("smallest_factors")?;

    let mut factors = device.alloc(10_000)?;
    let launch = Launch::new(10_000, 64);
    // SAFETY: the groups have 64 work-items, and there is an element for each.
    unsafe { device.queue()?.dispatch(&smallest_factors, launch, (&mut factors,)) }?;

    let primes = (0..).zip(factors.to_vec()?).filter(|&(n, factor)| n > 1 && n == factor).count();
    println!("{device} found {primes} primes below 10,000");
    assert_eq!(primes, 1229);
    Ok(())
}

#[test]
fn counts_the_primes() -> hsa::Result<()> {
    main()
}

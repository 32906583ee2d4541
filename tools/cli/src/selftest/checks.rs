//! The checks. Each runs real work on one GPU, and compares the result with the host's.

use std::fmt::Debug;

use anyhow::{Result, bail, ensure};
use hsa::{Device, ErrorKind, In, Launch, Module, Out};

pub struct Check {
    pub name: &'static str,
    pub run: fn(&Device) -> Result<()>,
}

/// Simple ones come first, so that the first failure points at its cause.
pub const CHECKS: &[Check] = &[
    Check { name: "copy-engine", run: copy_engine },
    Check { name: "copy-and-fill-kernels", run: copy_and_fill_kernels },
    Check { name: "saxpy", run: saxpy },
    Check { name: "host-memory", run: host_memory },
    Check { name: "lds-and-barriers", run: lds_and_barriers },
    Check { name: "atomics", run: atomics },
    Check { name: "64-bit-division", run: division },
    Check { name: "partial-groups", run: partial_groups },
    Check { name: "global-variables", run: global_variables },
    Check { name: "code-reload", run: code_reload },
    Check { name: "scratch", run: scratch },
    Check { name: "recursion", run: recursion },
    Check { name: "ring-wrap", run: ring_wrap },
    Check { name: "two-queues", run: two_queues },
    Check { name: "trap", run: trap },
];

fn load(device: &Device) -> Result<Module> {
    Ok(device.load(include_bytes!("../../kernels/selftest.bundle"))?)
}

/// The same scattered numbers every time.
fn noise(count: usize) -> impl Iterator<Item = u64> {
    (1..=count as u64).map(|index| index.wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29))
}

fn words(count: usize) -> Vec<u32> {
    noise(count).map(|bits| bits as u32).collect()
}

fn compare<T: PartialEq + Debug>(got: &[T], expected: impl IntoIterator<Item = T>) -> Result<()> {
    let expected: Vec<T> = expected.into_iter().collect();
    ensure!(
        got.len() == expected.len(),
        "got {} elements, and the host {}",
        got.len(),
        expected.len()
    );
    match got.iter().zip(&expected).position(|(got, expected)| got != expected) {
        Some(at) => bail!("element {at} is {:?}, and on the host {:?}", got[at], expected[at]),
        None => Ok(()),
    }
}

fn copy_engine(device: &Device) -> Result<()> {
    let bytes: Vec<u8> = noise((1 << 20) + 3).map(|bits| bits as u8).collect();
    compare(&device.upload(&bytes)?.to_vec()?, bytes)?;
    compare(&device.alloc::<u8>(70_001)?.to_vec()?, vec![0; 70_001])
}

fn copy_and_fill_kernels(device: &Device) -> Result<()> {
    let values: Vec<u16> = noise(50_003).map(|bits| bits as u16).collect();
    let (mut source, mut copy) = (device.upload(&values)?, device.alloc(values.len())?);
    let mut queue = device.queue()?;
    queue.copy(&mut copy, &source)?;
    queue.fill(&mut source, 0xbeef)?;
    compare(&source.to_vec()?, vec![0xbeef; values.len()])?;
    compare(&copy.to_vec()?, values)
}

fn saxpy(device: &Device) -> Result<()> {
    let kernel = load(device)?.kernel::<(f32, In<f32>, Out<f32>)>("saxpy")?;
    let xs: Vec<f32> = words(10_000).into_iter().map(|word| word as f32 / 1e6).collect();
    let (x, mut y) = (device.upload(&xs)?, device.upload(&vec![0.5; xs.len()])?);
    // SAFETY: there is one work-item for each element.
    unsafe { device.queue()?.dispatch(&kernel, Launch::new(10_000, 256), (2.5, &x, &mut y)) }?;
    compare(&y.to_vec()?, xs.iter().map(|x| 2.5_f32.mul_add(*x, 0.5)))
}

fn host_memory(device: &Device) -> Result<()> {
    let kernel = load(device)?.kernel::<(Out<u32>, u32)>("mix")?;
    let (mut state, mut queue) = (device.alloc_host::<u32>(1000)?, device.queue()?);
    // The second round must not see what the GPU cached in the first.
    for round in 1..=2 {
        state.write()?.fill(round);
        // SAFETY: there is one work-item for each element.
        unsafe { queue.dispatch(&kernel, Launch::new(1000, 64), (&mut state, 7)) }?;
        compare(state.read()?, vec![round * 31 + 7; 1000])?;
    }
    Ok(())
}

fn lds_and_barriers(device: &Device) -> Result<()> {
    let kernel = load(device)?.kernel::<(In<u32>, Out<u32>)>("reduce")?;
    let values = words(32 * 256);
    let (input, mut sums) = (device.upload(&values)?, device.alloc(32)?);
    // SAFETY: there is one work-item for each value, and one group of 256 for each sum.
    unsafe { device.queue()?.dispatch(&kernel, Launch::new(32 * 256, 256), (&input, &mut sums)) }?;
    let sum = |group: &[u32]| group.iter().copied().fold(0, u32::wrapping_add);
    compare(&sums.to_vec()?, values.chunks(256).map(sum))
}

fn atomics(device: &Device) -> Result<()> {
    let kernel = load(device)?.kernel::<(In<u32>, Out<u32>)>("histogram")?;
    let values = words(20_000);
    let (input, mut bins) = (device.upload(&values)?, device.alloc(64)?);
    // SAFETY: there is one work-item for each value, and the kernel uses 64 bins.
    unsafe { device.queue()?.dispatch(&kernel, Launch::new(20_000, 128), (&input, &mut bins)) }?;
    let count = |bin| values.iter().filter(|&value| value % 64 == bin).count() as u32;
    compare(&bins.to_vec()?, (0..64).map(count))
}

fn division(device: &Device) -> Result<()> {
    let kernel = load(device)?.kernel::<(In<u64>, Out<u64>, Out<f64>)>("divide")?;
    let values: Vec<u64> = noise(1025).collect();
    let (input, mut quotients, mut ratios) =
        (device.upload(&values)?, device.alloc(1024)?, device.alloc(1024)?);
    // SAFETY: each work-item reads its value and the next, and writes one of each result.
    unsafe {
        device.queue()?.dispatch(
            &kernel,
            Launch::new(1024, 64),
            (&input, &mut quotients, &mut ratios),
        )
    }?;
    let pairs = (0..1024).map(|i| (values[i], values[i + 1] >> (i % 64) | 1));
    compare(&quotients.to_vec()?, pairs.clone().map(|(top, bottom)| top / bottom))?;
    compare(&ratios.to_vec()?, pairs.map(|(top, bottom)| top as f64 / bottom as f64))
}

fn partial_groups(device: &Device) -> Result<()> {
    let kernel = load(device)?.kernel::<(Out<u32>, u32, u32)>("coordinates")?;
    let mut out = device.alloc(13 * 7 * 5)?;
    // SAFETY: there is one work-item for each element.
    unsafe {
        device.queue()?.dispatch(&kernel, Launch::new([13, 7, 5], [4, 3, 2]), (&mut out, 13, 7))
    }?;
    compare(&out.to_vec()?, (0..13 * 7 * 5).map(|i| (i % 13) | (i / 13 % 7) << 8 | (i / 91) << 16))
}

fn global_variables(device: &Device) -> Result<()> {
    let (module, mut queue) = (load(device)?, device.queue()?);
    let kernel = module.kernel::<()>("visit")?;
    // SAFETY: both variables have four elements.
    let mut visit = || unsafe { queue.dispatch(&kernel, Launch::new(4, 4), ()) };
    visit()?;
    module.write_global::<u32>("primes", &[11, 13, 17, 19])?;
    visit()?;
    compare(&module.read_global::<u32>("visits")?, [13, 16, 22, 26])
}

/// Each object lands where the last one was, so stale code in the GPU's caches would show.
fn code_reload(device: &Device) -> Result<()> {
    let objects: [&[u8]; 2] = [
        include_bytes!("../../kernels/stamp-1.bundle"),
        include_bytes!("../../kernels/stamp-2.bundle"),
    ];
    let (mut out, mut queue) = (device.alloc(1)?, device.queue()?);
    for (object, stamp) in objects.into_iter().zip([1, 2]).cycle().take(4) {
        let kernel = device.load(object)?.kernel::<(Out<u32>,)>("stamp")?;
        // SAFETY: it writes one element.
        unsafe { queue.dispatch(&kernel, Launch::new(1, 1), (&mut out,)) }?;
        compare(&out.to_vec()?, [stamp])?;
    }
    Ok(())
}

fn scratch(device: &Device) -> Result<()> {
    let kernel = load(device)?.kernel::<(Out<u32>,)>("private_array")?;
    let values = words(4096);
    let mut buffer = device.upload(&values)?;
    // SAFETY: there is one work-item for each element.
    unsafe { device.queue()?.dispatch(&kernel, Launch::new(4096, 256), (&mut buffer,)) }?;
    compare(&buffer.to_vec()?, (0..).zip(values).map(|(id, value)| value % 64 * id))
}

/// The default stack is too large to keep, so each dispatch asks for scratch and gives it back.
fn recursion(device: &Device) -> Result<()> {
    const FIBONACCI: [u32; 12] = [0, 1, 1, 2, 3, 5, 8, 13, 21, 34, 55, 89];
    let (kernel, mut queue) = (load(device)?.kernel::<(Out<u32>,)>("recurse")?, device.queue()?);
    for items in [100, 300] {
        let mut out = device.alloc(items)?;
        // SAFETY: there is one work-item for each element, and twelve frames fit the stack.
        unsafe { queue.dispatch(&kernel, Launch::new(items as u32, 64), (&mut out,)) }?;
        compare(&out.to_vec()?, FIBONACCI.into_iter().cycle().take(items))?;
    }
    Ok(())
}

fn mixed(values: impl IntoIterator<Item = u32>) -> u32 {
    values.into_iter().fold(0, |state: u32, value| state.wrapping_mul(31).wrapping_add(value))
}

fn ring_wrap(device: &Device) -> Result<()> {
    let (kernel, mut queue) = (load(device)?.kernel::<(Out<u32>, u32)>("mix")?, device.queue()?);
    let (values, mut state) = (words(5000), device.alloc(1)?);
    for values in values.chunks(100) {
        let mut batch = queue.batch();
        for &value in values {
            // SAFETY: it changes one element.
            unsafe { batch.dispatch(&kernel, Launch::new(1, 1), (&mut state, value)) }?;
        }
        batch.submit();
    }
    compare(&state.to_vec()?, [mixed(values)])
}

fn two_queues(device: &Device) -> Result<()> {
    let kernel = load(device)?.kernel::<(Out<u32>, u32)>("mix")?;
    let (mut queues, mut state) = ([device.queue()?, device.queue()?], device.alloc(4096)?);
    for turn in 0..20 {
        // SAFETY: there is one work-item for each element.
        unsafe {
            queues[turn as usize % 2].dispatch(&kernel, Launch::new(4096, 256), (&mut state, turn))
        }?;
    }
    compare(&state.to_vec()?, vec![mixed(0..20); 4096])
}

fn trap(device: &Device) -> Result<()> {
    let kernel = load(device)?.kernel::<()>("trap")?;
    // SAFETY: it touches no memory.
    match unsafe { device.queue()?.dispatch(&kernel, Launch::new(1, 1), ()) }?.wait() {
        // Only that queue is lost.
        Err(error) if error.kind() == ErrorKind::Trap => saxpy(device),
        Err(error) => Err(error.into()),
        Ok(()) => bail!("a kernel that traps was reported as done"),
    }
}

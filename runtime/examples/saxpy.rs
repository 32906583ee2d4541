//! Computes `y = a * x + y` on the first GPU. Without one, pass `--emulate`.

use hsa::{In, Launch, Out, Runtime};

fn main() -> hsa::Result<()> {
    let runtime = match std::env::args().any(|argument| argument == "--emulate") {
        true => Runtime::with_driver(hsa_vgpu::SoftwareGpu::default())?,
        false => Runtime::new()?,
    };
    let device = runtime.device(0)?;
    let module = device.load(include_bytes!("kernels/saxpy.bundle"))?;
    let saxpy = module.kernel::<(f32, In<f32>, Out<f32>)>("saxpy")?;

    let x = device.upload(&(0..1000).map(|i| i as f32).collect::<Vec<_>>())?;
    let mut y = device.upload(&[1.0; 1000])?;

    let mut queue = device.queue()?;
    // SAFETY: each of the 1,000 work-items touches one element of each buffer.
    unsafe { queue.dispatch(&saxpy, Launch::new(1000, 64), (2.0, &x, &mut y)) }?;

    let y = y.to_vec()?;
    println!("{device} computed y[0] = {} and y[999] = {}", y[0], y[999]);
    Ok(())
}

//! Solves Poisson's equation on a square by conjugate gradients, and times one of its kernels.

mod common;

use hsa::{Device, DeviceBuffer, HostBuffer, In, Kernel, Launch, Local, Out, Queue};

const SIDE: u32 = 32;
const POINTS: u32 = SIDE * SIDE;
const GROUP: u32 = 256;

type Vector = DeviceBuffer<f64>;
type Dot = (In<f64>, In<f64>, Local<f64>, Out<f64>);

/// Safe operations on vectors of `POINTS` elements.
struct Algebra {
    queue: Queue,
    laplacian: Kernel<(In<f64>, Out<f64>)>,
    combine: Kernel<(f64, In<f64>, f64, Out<f64>)>,
    dot: Kernel<Dot>,
    /// Host memory, so that reading a result needs no copy.
    parts: HostBuffer<f64>,
}

impl Algebra {
    fn new(device: &Device) -> hsa::Result<Self> {
        let module = device.load(include_bytes!("kernels/solver.bundle"))?;
        Ok(Self {
            queue: device.queue()?,
            laplacian: module.kernel("laplacian")?,
            combine: module.kernel("combine")?,
            dot: module.kernel("dot")?,
            parts: device.alloc_host((POINTS / GROUP) as usize)?,
        })
    }

    fn laplacian(&mut self, from: &Vector, to: &mut Vector) -> hsa::Result<hsa::Timing> {
        assert_eq!([from.len(), to.len()], [POINTS as usize; 2]);
        let launch = Launch::new([SIDE, SIDE], [16, 16]);
        // SAFETY: the grid has a work-item for each point, and the kernel minds the edges.
        unsafe { self.queue.dispatch_timed(&self.laplacian, launch, (from, to)) }
    }

    /// `y = a * x + b * y`.
    fn combine(&mut self, a: f64, x: &Vector, b: f64, y: &mut Vector) -> hsa::Result<()> {
        assert_eq!([x.len(), y.len()], [POINTS as usize; 2]);
        // SAFETY: each work-item touches one element of each vector.
        unsafe { self.queue.dispatch(&self.combine, Launch::new(POINTS, GROUP), (a, x, b, y)) }?;
        Ok(())
    }

    fn dot(&mut self, x: &Vector, y: &Vector) -> hsa::Result<f64> {
        assert_eq!([x.len(), y.len()], [POINTS as usize; 2]);
        let args = (x, y, Local::new(GROUP as usize), &mut self.parts);
        // SAFETY: as in `combine`, with a sum for each work-item and a part for each group.
        unsafe { self.queue.dispatch(&self.dot, Launch::new(POINTS, GROUP), args) }?;
        Ok(self.parts.read()?.iter().sum())
    }
}

fn main() -> hsa::Result<()> {
    let device = common::device()?;
    let mut algebra = Algebra::new(&device)?;
    let vector = || device.alloc::<f64>(POINTS as usize);

    // The right-hand side comes from a known answer.
    let answer: Vec<f64> = (0..POINTS).map(|i| f64::from(i % 7)).collect();
    let (mut x, mut residual, mut direction, mut image) =
        (vector()?, vector()?, vector()?, vector()?);
    let timing = algebra.laplacian(&device.upload(&answer)?, &mut residual)?;
    println!("the Laplacian took {:?} on {device}", timing.wait()?);
    println!("{:?}", algebra.combine.occupancy(Launch::new(POINTS, GROUP))?);

    algebra.queue.copy(&mut direction, &residual)?;
    let mut error = algebra.dot(&residual, &residual)?;
    let mut steps = 0;
    while error > 1e-16 && steps < POINTS {
        algebra.laplacian(&direction, &mut image)?;
        let length = error / algebra.dot(&direction, &image)?;
        algebra.combine(length, &direction, 1.0, &mut x)?;
        algebra.combine(-length, &image, 1.0, &mut residual)?;
        let before = std::mem::replace(&mut error, algebra.dot(&residual, &residual)?);
        algebra.combine(1.0, &residual, error / before, &mut direction)?;
        steps += 1;
    }

    let errors = x.to_vec()?.into_iter().zip(answer).map(|(x, right)| (x - right).abs());
    let worst = errors.max_by(f64::total_cmp).unwrap();
    println!("after {steps} steps the largest error is {worst:.1e}");
    assert!(worst < 1e-6);
    Ok(())
}

#[test]
fn finds_the_answer() -> hsa::Result<()> {
    main()
}

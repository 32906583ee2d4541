//! Runs kernels on a software GPU through the public API, with buffers copied in and out.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use hsa::{AnyArg, DeviceBuffer, Launch, Module, Queue, Runtime, Untyped};
use hsa_loader::CodeObject;
use hsa_vgpu::{Machine, SoftwareGpu};
use nix::time::{ClockId, clock_gettime};
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// A wrong branch can make a kernel loop for ever, which must fail the test and not hang it.
const PATIENCE: Duration = Duration::from_secs(300);

pub enum Argument<'a> {
    Buffer(&'a mut [u8]),
    Value(Vec<u8>),
    Lds(usize),
}

/// A pointer to a copy of `data`, which is read back after the kernel.
pub fn buffer<T: FromBytes + IntoBytes>(data: &mut [T]) -> Argument<'_> {
    Argument::Buffer(data.as_mut_bytes())
}

pub fn value(value: impl IntoBytes + Immutable) -> Argument<'static> {
    Argument::Value(value.as_bytes().into())
}

/// In seconds. `cpu` counts all threads of the process.
#[derive(Clone, Copy)]
pub struct Times {
    pub wall: f64,
    pub cpu: f64,
}

/// A code object on a software GPU of its own, which has every check on.
pub struct Program {
    module: Module,
    queue: Queue,
    pub gpu: SoftwareGpu,
}

impl Program {
    /// Generic code gets the first GPU of its family.
    pub fn load(file: &[u8]) -> Result<Self> {
        Self::load_with(file, "")
    }

    /// The same, with these options of the machine.
    pub fn load_with(file: &[u8], options: &str) -> Result<Self> {
        let target = CodeObject::parse(file)?.target().processor();
        let machine: Machine = target.members().next().unwrap_or(target).name().parse()?;
        let gpu = SoftwareGpu::new(machine.with_options(options)?);
        let device = Runtime::with_driver(gpu.clone())?.device(0)?;
        Ok(Self { module: device.load(file)?, queue: device.queue()?, gpu })
    }

    pub fn run<const N: usize>(
        &mut self,
        kernel: &str,
        launch: Launch,
        arguments: [Argument<'_>; N],
    ) -> Result<()> {
        self.time(kernel, launch, arguments).map(drop)
    }

    /// Runs a kernel. Returns the time from its dispatch to its end, without the copies.
    pub fn time<const N: usize>(
        &mut self,
        kernel: &str,
        launch: Launch,
        mut arguments: [Argument<'_>; N],
    ) -> Result<Times> {
        let kernel = self.module.kernel::<Untyped>(kernel)?;
        let mut buffers: Vec<DeviceBuffer<u8>> = host_data(&mut arguments)
            .map(|data| self.module.device().upload(data))
            .collect::<Result<_, _>>()?;
        let mut unused = buffers.iter_mut();
        let given = arguments.each_ref().map(|argument| match argument {
            Argument::Buffer(_) => AnyArg::output(unused.next().expect("each was uploaded")),
            Argument::Value(bytes) => AnyArg::value(&bytes[..]),
            Argument::Lds(bytes) => AnyArg::local(*bytes),
        });

        let (start, cpu_start) = (Instant::now(), cpu_seconds()?);
        // SAFETY: the test kernels stay within their buffers, and the software GPU reaches no
        // memory of this process but the runtime's.
        let fence = unsafe { self.queue.dispatch(&kernel, launch, given) }?;
        ensure!(fence.wait_timeout(PATIENCE)?, "the kernel still runs after {PATIENCE:?}");
        let times = Times { wall: start.elapsed().as_secs_f64(), cpu: cpu_seconds()? - cpu_start };

        for (buffer, data) in buffers.iter().zip(host_data(&mut arguments)) {
            buffer.copy_to_slice(data)?;
        }
        Ok(times)
    }
}

fn host_data<'a>(arguments: &'a mut [Argument<'_>]) -> impl Iterator<Item = &'a mut [u8]> {
    arguments.iter_mut().filter_map(|argument| match argument {
        Argument::Buffer(data) => Some(&mut **data),
        _ => None,
    })
}

fn cpu_seconds() -> Result<f64> {
    Ok(Duration::from(clock_gettime(ClockId::CLOCK_PROCESS_CPUTIME_ID)?).as_secs_f64())
}

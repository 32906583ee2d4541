//! `hsa launch`: runs one kernel of a code object.

mod argument;
mod buffer;
mod deadline;
mod layout;
mod lookup;
mod npy;
mod numbers;
mod outputs;
mod shape;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use clap::builder::{OsStringValueParser, TypedValueParser};
use hsa::{AnyArg, Device, Driver, Kernel, Launch, Module, Pointer, Runtime, Untyped};
use hsa_core::report::say;
use hsa_loader::{CodeObject, Error, KernelMetadata};

use self::argument::{Argument, NewContents, Value};
use self::buffer::{GuardedBuffer, Uploader};
use self::npy::Header;
use self::outputs::Outputs;
use self::shape::Shape;
use crate::check::{ENDINGS, EXIT_FINDING};
use crate::emulate::{Emulate, driver_of};
use crate::files;

/// Runs one kernel of a code object, an offload bundle or a program.
#[derive(clap::Args)]
#[command(after_help = "\
Each ARG is one of:
  i32:N  u32:N  i64:N  u64:N   an integer, in decimal or with 0x
  i8:N  u8:N  i16:N  u16:N     a smaller one
  f16:X  bf16:X  f32:X  f64:X  a floating-point number
  bytes:HEX                    any value, as its bytes in memory order
  local:BYTES                  a pointer to that much LDS
  null                         a null pointer
  in:PATH                      a buffer that holds the file
  inout:PATH                   the same, written back afterwards
  out:PATH:BYTES               a zeroed buffer, written to the file afterwards
  out:PATH:SHAPE:TYPE          the same for an array, such as 3x4 of f32
Files are NumPy's .npy or raw bytes, and are written only if the kernel succeeds.

Examples:
  hsa launch --emulate saxpy.hsaco saxpy --grid 1000 --group 64 f32:2 in:x.bin inout:y.bin
  hsa launch saxpy.hsaco saxpy --groups 16 --group 64 f32:2 in:x.npy out:y.npy:1024:f32
  hsa launch ./my-hip-program 'scale<float>' --groups 4 --group 64 --time f32:2 inout:y.npy

The exit status is 124 if the --timeout passes, and 86 if HSA_VGPU_OPTIONS=check finds a bug.")]
pub struct Args {
    #[command(flatten)]
    emulate: Emulate,

    /// The code object or offload bundle, or a program or library that holds some.
    file: PathBuf,

    /// The kernel's symbol, or as much of its name in the source as tells it from the others.
    kernel: String,

    #[command(flatten)]
    shape: Shape,

    /// The GPU to run on, as `hsa info` numbers them.
    #[arg(long, value_name = "INDEX", default_value = "0")]
    gpu: usize,

    /// Print how long the kernel ran, by the GPU's clock, on standard error.
    #[arg(long)]
    time: bool,

    /// Give up if the kernel runs longer than this.
    #[arg(long, value_name = "SECONDS", value_parser = numbers::duration)]
    timeout: Option<Duration>,

    /// The kernel's arguments.
    #[arg(value_name = "ARG", value_parser = OsStringValueParser::new().map(|text| Argument::parse(&text)))]
    arguments: Vec<Result<Argument, String>>,
}

/// An argument whose memory, if it has any, is on the GPU.
enum Prepared<'a> {
    Value(&'a Value),
    Null,
    Local(usize),
    Buffer(Box<GuardedBuffer>, Header),
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let launch = args.shape.launch().unwrap_or_else(|error| error.exit());
    let outputs = Outputs::find(args.arguments.iter().flatten().filter_map(Argument::output))?;
    args.shape.check_not_empty()?;
    let gpu = args.emulate.software_gpu()?;
    let outcome = compute(args, driver_of(gpu.clone()), launch, &outputs);
    let outcome = outcome.and_then(|results| outputs.write(&results));
    let findings = gpu.map(|gpu| gpu.findings()).unwrap_or_default();
    if findings.iter().all(|finding| ENDINGS.contains(&finding.kind)) {
        return outcome.map(|()| ExitCode::SUCCESS);
    }
    if let Err(error) = outcome {
        hsa_core::report::say(crate::terminal::shorten(&format!("{error:#}")));
    }
    Ok(EXIT_FINDING.into())
}

/// The contents of each output.
fn compute(
    args: &Args,
    driver: Arc<dyn Driver>,
    launch: Launch,
    outputs: &Outputs<'_>,
) -> Result<Vec<Vec<u8>>> {
    let path = &args.file;
    let file = files::read_lazily(path)?;
    let buffers = args.arguments.iter().flatten().filter(|it| it.is_buffer()).count();
    // Under `hsa check`, the checker is behind the system calls.
    let is_checked =
        driver.wants_notices() || std::env::var_os(hsa_vgpu::Machine::FINDINGS_VARIABLE).is_some();
    let settings = Runtime::builder().driver(driver).guard_buffers(buffers);
    let device = args.emulate.start(settings)?.device(args.gpu)?;
    let in_file = || format!("cannot load the kernel from {path:?}");
    let (object, symbol) = lookup::find(&file, &args.kernel, &device).with_context(in_file)?;
    let module = device.load(object.bytes()).with_context(in_file)?;
    let (kernel, metadata, arguments) = bind(args, &object, &symbol, &module)?;
    args.shape.check_whole_groups(&metadata)?;

    let uploader = Uploader { device: &device, is_checked };
    let mut prepared =
        arguments.iter().map(|it| prepare(uploader, it)).collect::<Result<Vec<_>>>()?;
    for (position, (given, parameter)) in
        (1..).zip(prepared.iter().zip(metadata.explicit_arguments()))
    {
        if let Prepared::Buffer(_, Header { scalar: Some(scalar), .. }) = given
            && let Some(type_name) = &parameter.type_name
        {
            scalar.check_against(type_name).with_context(|| format!("argument {position}"))?;
        }
    }

    let passed: Vec<AnyArg<'_>> = prepared.iter_mut().map(Prepared::pass).collect();
    deadline::within(args.timeout, outputs, || {
        execute(args, &device, &kernel, launch, passed)?;
        // This runs the destructors, which may write to a buffer whose address the kernel kept.
        drop(kernel);
        anyhow::Ok(module.unload()?)
    })?;

    let mut results = Vec::new();
    for (position, (argument, prepared)) in (1..).zip(arguments.iter().zip(&prepared)) {
        let Prepared::Buffer(buffer, header) = prepared else { continue };
        let mut contents = buffer.contents().with_context(|| format!("argument {position}"))?;
        match argument {
            Argument::In(path) if buffer.has_changed_to(&contents) => say(format_args!(
                "warning: the kernel wrote to argument {position}, and {path:?} does not get that; \
                 to keep it, use inout:"
            )),
            Argument::In(_) => {}
            _ => {
                contents.splice(..0, header.bytes.iter().copied());
                results.push(contents);
            }
        }
    }
    Ok(results)
}

/// The kernel with its metadata, or with that which the arguments imply, and those arguments.
fn bind<'a>(
    args: &'a Args,
    object: &CodeObject<'_>,
    symbol: &str,
    module: &Module,
) -> Result<(Kernel<Untyped>, KernelMetadata, Vec<&'a Argument>)> {
    let arguments: Result<Vec<_>, _> = args.arguments.iter().map(Result::as_ref).collect();
    if let (Err(Error::NoKernelMetadata(_)), Some(found)) =
        (object.kernel_metadata(symbol), object.kernel(symbol))
    {
        let arguments = arguments.map_err(|reason| anyhow!("{reason}"))?;
        let metadata = layout::assume(found, &arguments)?;
        return Ok((module.kernel_with_metadata(metadata.clone())?, metadata, arguments));
    }
    let kernel = module.kernel(symbol)?;
    let arguments = arguments.map_err(|reason| anyhow!("{reason}; the kernel is {kernel}"))?;
    Ok((kernel, object.kernel_metadata(symbol)?, arguments))
}

fn execute(
    args: &Args,
    device: &Device,
    kernel: &Kernel<Untyped>,
    launch: Launch,
    passed: Vec<AnyArg<'_>>,
) -> Result<()> {
    let failed = || format!("{:?} failed", args.kernel);
    // SAFETY: the user vouches for the kernel. Guards make most strays fault, and the process
    // keeps nothing of its own in memory that the kernel is given.
    let timing = unsafe { device.queue()?.dispatch_timed(kernel, launch, passed) }?;
    timing.fence().wait().with_context(failed)?;
    if args.time {
        let microseconds = timing.wait().with_context(failed)?.as_secs_f64() * 1e6;
        say(format_args!("the kernel took {microseconds:.2} us"));
    }
    Ok(())
}

fn prepare<'a>(uploader: Uploader<'_>, argument: &'a Argument) -> Result<Prepared<'a>> {
    Ok(match argument {
        Argument::Value(value) => Prepared::Value(value),
        Argument::Null => Prepared::Null,
        Argument::Local(bytes) => Prepared::Local(*bytes),
        Argument::In(path) | Argument::InOut(path) => {
            let mut contents = files::read(path)?;
            let header = Header::split_off(path, &mut contents);
            let header = header.with_context(|| format!("cannot use {path:?}"))?;
            let buffer = match argument {
                Argument::In(_) => uploader.watched(contents),
                _ => uploader.upload(contents),
            };
            Prepared::Buffer(buffer?.into(), header)
        }
        Argument::Out(_, NewContents { bytes, array }) => {
            let header = array.as_ref().map(|(shape, scalar)| Header::new(shape, *scalar));
            Prepared::Buffer(uploader.zeroed(*bytes)?.into(), header.unwrap_or_default())
        }
    })
}

impl Prepared<'_> {
    fn pass(&mut self) -> AnyArg<'_> {
        match self {
            Self::Value(Value::Bits8(value)) => AnyArg::value(value),
            Self::Value(Value::Bits16(value)) => AnyArg::value(value),
            Self::Value(Value::Half(bits)) => AnyArg::value(std::slice::from_ref(bits)),
            Self::Value(Value::Bits32(value)) => AnyArg::value(value),
            Self::Value(Value::Bits64(value)) => AnyArg::value(value),
            Self::Value(Value::F32(value)) => AnyArg::value(value),
            Self::Value(Value::F64(value)) => AnyArg::value(value),
            Self::Value(Value::Bytes(bytes)) => AnyArg::value(bytes.as_slice()),
            Self::Null => AnyArg::pointer(Pointer::<u8>::null()),
            Self::Local(bytes) => AnyArg::local(*bytes),
            // A kernel may use an input as working space. Its file is left alone all the same.
            Self::Buffer(buffer, _) => AnyArg::output(&mut buffer.memory),
        }
    }
}

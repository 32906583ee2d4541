//! `hsa launch`: runs one kernel of a code object.

mod argument;
mod buffer;
mod npy;
mod numbers;
mod outputs;
mod shape;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow};
use clap::builder::{OsStringValueParser, TypedValueParser};
use hsa::{AnyArg, Device, Launch, Runtime, Untyped};
use hsa_loader::CodeObject;

use self::argument::{Argument, NewContents, Value};
use self::buffer::GuardedBuffer;
use self::npy::Header;
use self::outputs::Outputs;
use self::shape::Shape;
use crate::emulate::Emulate;
use crate::files;

/// Runs one kernel of a code object or offload bundle, on the first GPU.
#[derive(clap::Args)]
#[command(after_help = "\
Each ARG is one of:
  i32:N  u32:N  i64:N  u64:N   an integer, in decimal or with 0x
  f32:X  f64:X                 a floating-point number
  bytes:HEX                    any value, as its bytes in memory order
  local:BYTES                  a pointer to that much LDS
  in:PATH                      a buffer that holds the file
  inout:PATH                   the same, written back afterwards
  out:PATH:BYTES               a zeroed buffer, written to the file afterwards
  out:PATH:SHAPE:TYPE          the same for an array, such as 3x4 of f32
Files are NumPy's .npy or raw bytes, and are written only if the kernel succeeds.

Examples:
  hsa launch --emulate saxpy.hsaco saxpy --grid 1000 --group 64 f32:2 in:x.bin inout:y.bin
  hsa launch saxpy.hsaco saxpy --groups 16 --group 64 f32:2 in:x.npy out:y.npy:1024:f32")]
pub struct Args {
    #[command(flatten)]
    emulate: Emulate,

    /// The code object or offload bundle.
    file: PathBuf,

    /// The kernel's name. A C++ name is given mangled.
    kernel: String,

    #[command(flatten)]
    shape: Shape,

    /// The kernel's arguments.
    #[arg(value_name = "ARG", value_parser = OsStringValueParser::new().map(|text| Argument::parse(&text)))]
    arguments: Vec<Result<Argument, String>>,
}

/// An argument whose memory, if it has any, is on the GPU.
enum Prepared<'a> {
    Value(&'a Value),
    Local(usize),
    Buffer(Box<GuardedBuffer>, Header),
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let launch = args.shape.launch().unwrap_or_else(|error| error.exit());
    let outputs = Outputs::find(args.arguments.iter().flatten().filter_map(Argument::output))?;
    outputs.write(&compute(args, launch)?)?;
    Ok(ExitCode::SUCCESS)
}

/// The contents of each output.
fn compute(args: &Args, launch: Launch) -> Result<Vec<Vec<u8>>> {
    let path = &args.file;
    let code = files::read(path)?;
    let buffers = args.arguments.iter().flatten().filter(|it| it.is_buffer()).count();
    let settings = Runtime::builder().driver(args.emulate.driver()?).guard_buffers(buffers);
    let device = args.emulate.start(settings)?.device(0)?;
    let object = CodeObject::for_gpu(&code, device.target_id().parse()?);
    // If the file is refused, the device says why and what to do.
    let module = device.load(object.as_ref().map_or(&code, CodeObject::bytes));
    let module = module.with_context(|| format!("{path:?}"))?;
    let kernel = module.kernel::<Untyped>(&args.kernel)?;
    let metadata = object?.kernel_metadata(&args.kernel)?;
    args.shape.check_whole_groups(&metadata)?;

    let arguments = (args.arguments.iter())
        .map(|parsed| parsed.as_ref().map_err(|reason| anyhow!("{reason}; the kernel is {kernel}")))
        .collect::<Result<Vec<&Argument>>>()?;
    let mut prepared =
        arguments.iter().map(|it| prepare(&device, it)).collect::<Result<Vec<_>>>()?;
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
    // SAFETY: the user vouches for the kernel. Guards make most strays fault, and the process
    // keeps nothing of its own in memory that the kernel is given.
    let fence = unsafe { device.queue()?.dispatch(&kernel, launch, passed) }?;
    fence.wait().with_context(|| format!("{:?} failed", args.kernel))?;
    // This runs the destructors, which may write to a buffer whose address the kernel kept.
    drop(kernel);
    module.unload()?;

    let mut results = Vec::new();
    for (position, (argument, prepared)) in (1..).zip(arguments.iter().zip(&prepared)) {
        if let Prepared::Buffer(buffer, header) = prepared {
            let mut contents = buffer.contents().with_context(|| format!("argument {position}"))?;
            if argument.output().is_some() {
                contents.splice(..0, header.bytes.iter().copied());
                results.push(contents);
            }
        }
    }
    Ok(results)
}

fn prepare<'a>(device: &Device, argument: &'a Argument) -> Result<Prepared<'a>> {
    Ok(match argument {
        Argument::Value(value) => Prepared::Value(value),
        Argument::Local(bytes) => Prepared::Local(*bytes),
        Argument::In(path) | Argument::InOut(path) => {
            let mut contents = files::read(path)?;
            let header = Header::split_off(path, &mut contents);
            let header = header.with_context(|| format!("cannot use {path:?}"))?;
            Prepared::Buffer(GuardedBuffer::upload(device, contents)?.into(), header)
        }
        Argument::Out(_, NewContents { bytes, array }) => {
            let header = array.as_ref().map(|(shape, scalar)| Header::new(shape, *scalar));
            Prepared::Buffer(
                GuardedBuffer::zeroed(device, *bytes)?.into(),
                header.unwrap_or_default(),
            )
        }
    })
}

impl Prepared<'_> {
    fn pass(&mut self) -> AnyArg<'_> {
        match self {
            Self::Value(Value::Bits32(value)) => AnyArg::value(value),
            Self::Value(Value::Bits64(value)) => AnyArg::value(value),
            Self::Value(Value::F32(value)) => AnyArg::value(value),
            Self::Value(Value::F64(value)) => AnyArg::value(value),
            Self::Value(Value::Bytes(bytes)) => AnyArg::value(bytes.as_slice()),
            Self::Local(bytes) => AnyArg::local(*bytes),
            // A kernel may use an input as working space. Its file is left alone all the same.
            Self::Buffer(buffer, _) => AnyArg::output(&mut buffer.memory),
        }
    }
}

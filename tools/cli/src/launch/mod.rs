//! `hsa launch`: runs one kernel of a code object.

mod argument;
mod buffer;
mod outputs;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow};
use clap::builder::{OsStringValueParser, TypedValueParser};
use hsa::raw::Config;
use hsa::{AnyArg, Device, Extent, Launch, Untyped};

use self::argument::{Argument, Value, parse_bytes, parse_extent};
use self::buffer::GuardedBuffer;
use crate::emulate::Emulate;
use crate::files;

/// The addresses on each side of a buffer that fault: all that a 32-bit index into doubles reaches.
const GUARD_BYTES: usize = 32 << 30;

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
Files are raw bytes, and are written only if the kernel succeeds.

Example:
  hsa launch --emulate saxpy.hsaco saxpy --grid 1000 --group 64 f32:2 in:x.bin inout:y.bin")]
pub struct Args {
    #[command(flatten)]
    emulate: Emulate,

    /// The code object or offload bundle.
    file: PathBuf,

    /// The kernel's name. A C++ name is given mangled.
    kernel: String,

    /// The number of work-items.
    #[arg(long, value_name = "X[,Y[,Z]]", value_parser = parse_extent)]
    grid: Extent,

    /// The number of work-items in a work-group.
    #[arg(long, value_name = "X[,Y[,Z]]", value_parser = parse_extent)]
    group: Extent,

    /// LDS for each work-group, beyond the kernel's own.
    #[arg(long, value_name = "BYTES", default_value = "0", value_parser = parse_bytes::<u32>)]
    lds: u32,

    /// The call stack of each work-item, for a kernel that needs one [default: 16384].
    #[arg(long, value_name = "BYTES", value_parser = parse_bytes::<u32>)]
    stack: Option<u32>,

    /// The kernel's arguments.
    #[arg(value_name = "ARG", value_parser = OsStringValueParser::new().map(|text| Argument::parse(&text)))]
    arguments: Vec<Result<Argument, String>>,
}

/// An argument whose memory, if it has any, is on the GPU.
enum Prepared<'a> {
    Value(&'a Value),
    Local(usize),
    Buffer(GuardedBuffer),
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let path = &args.file;
    let code = files::read(path)?;
    let config = Config { suballocate: false, guard_bytes: GUARD_BYTES, ..Config::from_env() };
    let device = args.emulate.runtime(config)?.device(0)?;
    let module = device.load(&code).with_context(|| format!("{path:?}"))?;
    let kernel = module.kernel::<Untyped>(&args.kernel)?;

    let arguments = (args.arguments.iter())
        .map(|parsed| parsed.as_ref().map_err(|reason| anyhow!("{reason}; the kernel is {kernel}")))
        .collect::<Result<Vec<&Argument>>>()?;
    let destinations = outputs::Destinations::open(arguments.iter().filter_map(|it| it.output()))?;
    let mut prepared =
        arguments.iter().map(|it| prepare(&device, it)).collect::<Result<Vec<_>>>()?;

    let launch = Launch::new(args.grid, args.group).lds(args.lds);
    let launch = args.stack.map_or(launch, |bytes| launch.stack(bytes));
    let passed: Vec<AnyArg<'_>> = prepared.iter_mut().map(Prepared::pass).collect();
    // SAFETY: the user vouches for the kernel. Guards make most strays fault, and the process
    // keeps nothing of its own in memory that the kernel is given.
    let fence = unsafe { device.queue()?.dispatch(&kernel, launch, passed) }?;
    fence.wait().with_context(|| format!("{:?} failed", args.kernel))?;

    let mut results = Vec::new();
    for (position, (argument, prepared)) in (1..).zip(arguments.iter().zip(prepared)) {
        if let Prepared::Buffer(buffer) = prepared {
            let contents =
                buffer.into_contents().with_context(|| format!("argument {position}"))?;
            results.extend(argument.output().map(|_| contents));
        }
    }
    destinations.write(&results)?;
    Ok(ExitCode::SUCCESS)
}

fn prepare<'a>(device: &Device, argument: &'a Argument) -> Result<Prepared<'a>> {
    Ok(match argument {
        Argument::Value(value) => Prepared::Value(value),
        Argument::Local(bytes) => Prepared::Local(*bytes),
        Argument::In(path) | Argument::InOut(path) => {
            Prepared::Buffer(GuardedBuffer::upload(device, files::read(path)?)?)
        }
        Argument::Out(_, bytes) => Prepared::Buffer(GuardedBuffer::zeroed(device, *bytes)?),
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
            Self::Buffer(buffer) => AnyArg::output(&mut buffer.memory),
        }
    }
}

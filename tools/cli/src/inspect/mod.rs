//! `hsa inspect`: describes the GPU code in a file, and says whether it would load.

mod disassembly;
mod printer;
mod report;
mod text;
mod verdict;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use hsa_loader::{BundleEntry, CodeObject, Embedded, Error, Kernel, TargetId};

use self::disassembly::Disassembler;
use self::printer::{Detail, Printer};
use self::report::{KernelReport, ObjectReport, Summary};
use self::verdict::Judge;
use crate::emulate::Emulate;
use crate::names::{Pattern, demangle_counted};
use crate::{files, gpu_code};

const EXIT_WOULD_NOT_LOAD: u8 = 3;

/// Describes the kernels in a code object, bundle, program or library, and whether they would load.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  hsa inspect saxpy.hsaco
  hsa inspect ./my-hip-program --target gfx1032
  hsa inspect librocsparse.so --target gfx906 --kernel 'csrmv*<*double' --json
  hsa inspect ./my-hip-program --target gfx1100 --kernel saxpy --disassemble
  hsa inspect librocsparse.so --target gfx906 --extract objects

The exit status is 0 if the file was read, 1 if it is damaged or has no such kernel,
and 3 if it would not load on the --target.")]
pub struct Args {
    /// A code object, an offload bundle, or a host file with HIP or OpenMP code in it.
    file: PathBuf,

    /// Show only the code for this GPU, such as gfx1100 or gfx906:xnack-, and whether it would load.
    #[arg(long, value_name = "GFX", value_parser = real_target, conflicts_with = "gpus")]
    target: Option<TargetId>,

    /// Show only kernels whose name or symbol contains this. `*` stands for any text.
    #[arg(long, value_name = "PATTERN")]
    kernel: Option<String>,

    /// Describe every kernel, even if that takes more than 1,000 lines.
    #[arg(long)]
    all: bool,

    /// Describe no kernel: print only the targets, and whether the file would load.
    #[arg(long, conflicts_with_all = ["all", "disassemble"])]
    summary: bool,

    /// List each kernel's instructions too.
    #[arg(long, conflicts_with = "json")]
    disassemble: bool,

    /// Write each code object that --target and --kernel choose to a file in this folder.
    #[arg(long, value_name = "DIR")]
    extract: Option<PathBuf>,

    /// Print JSON.
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    emulate: Emulate,
}

fn real_target(text: &str) -> Result<TargetId> {
    let target: TargetId = text.trim().to_ascii_lowercase().parse()?;
    if let Some(member) = target.processor().members().next() {
        bail!("that is a family; name a GPU, such as {member}");
    }
    Ok(target)
}

impl Args {
    fn detail(&self) -> Detail {
        match self {
            Self { summary: true, .. } => Detail::Summary,
            Self { all: false, disassemble: false, json: false, kernel: None, .. } => {
                Detail::IfShort
            }
            _ => Detail::All,
        }
    }
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let context = || format!("cannot inspect {:?}", args.file);
    let file = files::map(&args.file).with_context(context)?;
    let code = gpu_code::find(&file).with_context(context)?;
    let judge = match args.target {
        Some(target) => Judge::for_target(target),
        None => Judge::for_machine(&args.emulate.driver()?),
    };
    let mut inspection = Inspection {
        args,
        pattern: Pattern::new(args.kernel.as_deref().unwrap_or_default()),
        printer: Printer::new(args.json, args.detail(), file.len())?,
        judge,
        summary: Summary::default(),
        has_foreign_code: false,
    };
    for (offset, found) in code {
        inspection.piece(offset, found).with_context(context)?;
    }
    inspection.finish(&file).with_context(context)
}

struct Inspection<'a> {
    args: &'a Args,
    pattern: Pattern<'a>,
    printer: Printer,
    judge: Judge,
    summary: Summary,
    /// Whether there is sound GPU code that the loader does not read.
    has_foreign_code: bool,
}

impl Inspection<'_> {
    fn piece(&mut self, offset: usize, found: hsa_loader::Result<Embedded>) -> Result<()> {
        self.printer.reach(offset);
        match found {
            Ok(Embedded::Bundle(bundle)) => {
                self.judge.bundle(&bundle);
                let mut entries = bundle.entries().filter(|entry| entry.id.contains("amdgcn"));
                return entries.try_for_each(|entry| self.entry(offset, entry));
            }
            Ok(Embedded::CodeObject(bytes)) => match CodeObject::parse(bytes) {
                Ok(object) if gpu_code::is_the_runtimes_own(&object, offset) => {
                    self.summary.skip("the runtime's own kernels".to_owned());
                }
                Ok(object) => {
                    self.judge.alternative(Some(&object));
                    return self.object(offset, &object);
                }
                Err(Error::InvalidTarget(reason)) => {
                    self.judge.alternative(None);
                    self.foreign(reason);
                }
                Err(error) => self.damaged(offset, &error),
            },
            Ok(_) => {}
            Err(error) => self.damaged(offset, &error),
        }
        Ok(())
    }

    fn entry(&mut self, offset: usize, entry: BundleEntry<'_>) -> Result<()> {
        // The label saves reading an unwanted object.
        if let Some(target) = entry.target.filter(|&target| !self.wants(target)) {
            self.summary.add(target, None);
            return Ok(());
        }
        match CodeObject::parse(entry.bytes) {
            Ok(object) => return self.object(offset, &object),
            Err(error) if gpu_code::is_uncompiled(entry.bytes) => {
                self.foreign(format!("{}: {error}", entry.id));
            }
            Err(Error::InvalidTarget(reason)) if entry.target.is_none() => self.foreign(reason),
            Err(_) if entry.target.is_none() => {
                self.foreign(format!("{}: it names no known AMD GPU", entry.id));
            }
            Err(error) => self.summary.add_error(offset, &error),
        }
        Ok(())
    }

    fn foreign(&mut self, reason: String) {
        self.has_foreign_code = true;
        self.summary.skip(reason);
    }

    fn damaged(&mut self, offset: usize, error: &Error) {
        self.judge.unreadable(error);
        self.summary.add_error(offset, error);
    }

    fn wants(&self, target: TargetId) -> bool {
        self.args.target.is_none() || self.judge.could_run(target)
    }

    fn object(&mut self, offset: usize, object: &CodeObject) -> Result<()> {
        if !self.wants(object.target()) {
            self.summary.add(object.target(), None);
            return Ok(());
        }
        let kernels = self.chosen_kernels(object)?;
        let number = self.summary.add(object.target(), Some(kernels.len()));
        if kernels.is_empty() && self.args.kernel.is_some() {
            return Ok(());
        }
        if let Some(folder) = &self.args.extract {
            self.extract(folder, object, number)?;
        }
        match self.printer.shows_kernels() {
            true => self.describe(offset, object, &kernels),
            false => Ok(()),
        }
    }

    fn demangle(&mut self, symbol: &str) -> Result<String> {
        let (name, work) = demangle_counted(symbol);
        self.printer.count(work).map(|()| name)
    }

    fn chosen_kernels<'a>(&mut self, object: &'a CodeObject) -> Result<Vec<Kernel<'a>>> {
        let mut chosen = Vec::new();
        for kernel in object.kernels() {
            if self.pattern.matches(kernel.name) || {
                let name = self.demangle(kernel.name)?;
                self.pattern.matches(&name)
            } {
                chosen.push(kernel);
            }
        }
        chosen.sort_by_key(|kernel| kernel.offset);
        Ok(chosen)
    }

    /// `number` counts the file's objects for this target, so no flag changes a name.
    fn extract(&mut self, folder: &Path, object: &CodeObject, number: usize) -> Result<()> {
        let mut name = self.args.file.file_name().unwrap_or_default().to_owned();
        name.push(format!("-{}-{number}.hsaco", object.target()).replace(':', "_"));
        let path = folder.join(name);
        (fs::create_dir_all(folder).and_then(|()| fs::write(&path, object.bytes())))
            .with_context(|| format!("cannot write {path:?}"))?;
        self.summary.extracted.push(path.to_string_lossy().into_owned());
        Ok(())
    }

    fn describe(&mut self, offset: usize, object: &CodeObject, kernels: &[Kernel]) -> Result<()> {
        let (target, size_bytes) = (object.target(), object.bytes().len() as u64);
        let processor = self.args.target.unwrap_or(target).processor();
        let report = ObjectReport { offset, target, version: object.version(), size_bytes };
        self.printer.start_object(&report, object.imports())?;
        let code = self.args.disassemble.then(|| Disassembler::new(object)).transpose()?;
        for (index, kernel) in kernels.iter().enumerate() {
            let (name, metadata) =
                (self.demangle(kernel.name)?, object.kernel_metadata(kernel.name));
            self.printer.kernel(&KernelReport::new(name, *kernel, metadata, processor), index)?;
            if let Some(code) = &code {
                self.printer.add(&format!("\n{}", code.kernel(kernel)))?;
            }
        }
        let code = code.filter(|_| self.args.kernel.is_none());
        for (symbol, listing) in code.iter().flat_map(Disassembler::other_functions) {
            let name = self.demangle(symbol)?;
            self.printer.add(&text::function(&name, &listing))?;
        }
        self.printer.end_object()
    }

    fn finish(self, file: &[u8]) -> Result<ExitCode> {
        let Self { args, mut summary, judge, printer, has_foreign_code, .. } = self;
        if summary.targets.is_empty() && !has_foreign_code {
            match summary.errors.first() {
                Some(first) => bail!("{}", first.error),
                None if summary.skipped.is_empty() => return Err(gpu_code::absence(file)),
                None => {
                    bail!("its only GPU code is the runtime's own; it may load more from files")
                }
            }
        }
        (summary.verdicts, summary.no_verdict) = judge.finish();
        printer.finish(&summary)?;
        if let Some(first) = summary.errors.first() {
            bail!("at byte {:#x}, {}", first.offset, first.error);
        }
        if args.target.is_some() && !summary.verdicts.iter().any(|verdict| verdict.loads) {
            return Ok(EXIT_WOULD_NOT_LOAD.into());
        }
        let has_kernels =
            summary.targets.iter().any(|it| it.kernels.is_some_and(|count| count > 0));
        match &args.kernel {
            Some(pattern) if !has_kernels => bail!("no kernel's name contains {pattern:?}"),
            _ => Ok(ExitCode::SUCCESS),
        }
    }
}

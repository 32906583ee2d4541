//! `hsa inspect`: describes the GPU code in a file, and says whether it would load.

mod printer;
mod report;
mod text;
mod verdict;

use std::collections::HashMap;
use std::mem::take;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use hsa_loader::{CodeObject, Embedded, EmbeddedCode, Metadata, TargetId};

use self::printer::Printer;
use self::report::{KernelReport, ObjectReport, Summary};
use self::verdict::Judge;
use crate::emulate::Emulate;
use crate::files;
use crate::names::{Pattern, demangle_counted};

const EXIT_WOULD_NOT_LOAD: u8 = 3;

/// Describes the kernels in a code object, bundle, program or library, and whether they would load.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  hsa inspect saxpy.hsaco
  hsa inspect ./my-hip-program --target gfx1032
  hsa inspect librocsparse.so --target gfx906 --kernel 'csrmv*<*double' --json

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

pub fn run(args: &Args) -> Result<ExitCode> {
    let context = || format!("cannot inspect {:?}", args.file);
    let file = files::map(&args.file).with_context(context)?;
    ensure!(!file.is_empty(), "{}: it is empty", context());
    let code = EmbeddedCode::find(&file).with_context(context)?;
    let judge = match args.target {
        Some(target) => Judge::for_target(target),
        None => Judge::for_machine(&args.emulate.driver()?),
    };
    let mut inspection = Inspection {
        args,
        pattern: Pattern::new(args.kernel.as_deref().unwrap_or_default()),
        printer: Printer::new(args.json, file.len())?,
        judge,
        summary: Summary::default(),
    };
    for (offset, found) in code {
        inspection.piece(offset, found).with_context(context)?;
    }
    inspection.finish().with_context(context)
}

struct Inspection<'a> {
    args: &'a Args,
    pattern: Pattern<'a>,
    printer: Printer,
    judge: Judge,
    summary: Summary,
}

impl Inspection<'_> {
    fn piece(&mut self, offset: usize, found: hsa_loader::Result<Embedded>) -> Result<()> {
        self.printer.reach(offset);
        let objects = match &found {
            Ok(Embedded::Bundle(bundle)) => {
                self.judge.bundle(bundle);
                let entries = bundle.entries().filter(|entry| entry.id.contains("amdgcn"));
                entries.map(|entry| (entry.target, entry.bytes)).collect()
            }
            Ok(Embedded::CodeObject(bytes)) => {
                self.judge.alternative(bytes);
                vec![(None, *bytes)]
            }
            Ok(_) => Vec::new(),
            Err(error) => {
                self.judge.unreadable(error);
                self.summary.add_error(offset, error);
                Vec::new()
            }
        };
        objects.into_iter().try_for_each(|(target, bytes)| self.object(offset, target, bytes))
    }

    /// `labelled` is the target that a bundle gives it, which saves reading an unwanted one.
    fn object(&mut self, offset: usize, labelled: Option<TargetId>, bytes: &[u8]) -> Result<()> {
        let is_wanted = |target| self.args.target.is_none() || self.judge.could_run(target);
        if let Some(target) = labelled.filter(|&target| !is_wanted(target)) {
            self.summary.add(target, None);
            return Ok(());
        }
        match CodeObject::parse(bytes).and_then(|object| Ok((object.metadata()?, object))) {
            Err(error) => self.summary.add_error(offset, &error),
            Ok((_, object)) if !is_wanted(object.target()) => {
                self.summary.add(object.target(), None)
            }
            Ok((metadata, object)) => {
                let shown = self.describe(offset, &object, metadata)?;
                self.summary.add(object.target(), Some(shown));
            }
        }
        Ok(())
    }

    /// Returns how many kernels it showed.
    fn describe(
        &mut self,
        offset: usize,
        object: &CodeObject,
        metadata: Metadata,
    ) -> Result<usize> {
        let target = object.target();
        let processor = self.args.target.unwrap_or(target).processor();
        // Of several weak definitions the linker keeps the first.
        let described = metadata.kernels.into_iter().rev();
        let mut metadata: HashMap<_, _> =
            described.map(|mut it| (take(&mut it.symbol), it)).collect();
        let mut kernels: Vec<_> = object.kernels().collect();
        kernels.sort_by_key(|kernel| kernel.offset);

        let size_bytes = object.bytes().len() as u64;
        let report = ObjectReport { offset, target, version: object.version(), size_bytes };
        let mut shown = 0;
        for kernel in kernels {
            let (name, work) = demangle_counted(kernel.name);
            self.printer.count(work)?;
            if self.pattern.matches(&name) || self.pattern.matches(kernel.name) {
                if shown == 0 {
                    self.printer.start_object(&report, object.imports())?;
                }
                let metadata = metadata.remove(&format!("{}.kd", kernel.name));
                self.printer
                    .kernel(&KernelReport::new(name, kernel, metadata, processor), shown)?;
                shown += 1;
            }
        }
        match (shown, &self.args.kernel) {
            (0, Some(_)) => return Ok(0),
            (0, None) => self.printer.start_object(&report, object.imports())?,
            _ => {}
        }
        self.printer.end_object().map(|()| shown)
    }

    fn finish(self) -> Result<ExitCode> {
        let Self { args, mut summary, judge, printer, .. } = self;
        let printed = printer.objects();
        if summary.targets.is_empty() {
            match summary.errors.first() {
                Some(first) => bail!("{}", first.error),
                None => bail!("it holds no linked code for an AMD GPU"),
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
        match &args.kernel {
            Some(pattern) if printed == 0 => bail!("no kernel's name contains {pattern:?}"),
            _ => Ok(ExitCode::SUCCESS),
        }
    }
}

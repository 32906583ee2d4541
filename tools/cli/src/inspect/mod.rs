//! `hsa inspect`: describes the GPU code in a file, and says whether it would load.

mod report;
mod text;
mod verdict;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use hsa_loader::{Embedded, EmbeddedCode, TargetId};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use self::report::{ObjectReport, Summary};
use self::verdict::Judge;
use crate::emulate::Emulate;
use crate::names::Pattern;
use crate::{files, terminal};

const EXIT_WOULD_NOT_LOAD: u8 = 3;

/// Work that ends sooner shows no progress bar.
const PATIENCE: Duration = Duration::from_millis(300);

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
    let style = ProgressStyle::with_template("{wide_bar} {bytes}/{total_bytes}")?;
    let progress = ProgressBar::new(file.len() as u64).with_style(style);
    let mut inspection = Inspection {
        args,
        pattern: Pattern::new(args.kernel.as_deref().unwrap_or_default()),
        progress: progress.with_finish(ProgressFinish::AndClear),
        judge,
        summary: Summary::default(),
        printed: 0,
    };
    for (offset, found) in code {
        inspection.piece(offset, found)?;
    }
    inspection.finish().with_context(context)
}

/// Prints each code object as it is read, since a library's would not fit in memory together.
struct Inspection<'a> {
    args: &'a Args,
    pattern: Pattern<'a>,
    progress: ProgressBar,
    judge: Judge,
    summary: Summary,
    printed: usize,
}

impl Inspection<'_> {
    fn piece(&mut self, offset: usize, found: hsa_loader::Result<Embedded>) -> Result<()> {
        if self.progress.elapsed() > PATIENCE {
            self.progress.set_position(offset as u64);
        }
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
        let gpu = self.args.target.map(TargetId::processor);
        match ObjectReport::read(offset, bytes, &self.pattern, gpu) {
            Err(error) => self.summary.add_error(offset, &error),
            Ok(object) if !is_wanted(object.target) => self.summary.add(object.target, None),
            Ok(object) => {
                self.summary.add(object.target, Some(object.kernels.len()));
                if !object.kernels.is_empty() || self.args.kernel.is_none() {
                    self.print(&object)?;
                }
            }
        }
        Ok(())
    }

    fn print(&mut self, object: &ObjectReport) -> Result<()> {
        let text = match (self.args.json, self.printed) {
            (false, _) => text::object(object),
            (true, 0) => format!("{{\"objects\":[\n{}", terminal::json_line(object)?),
            (true, _) => format!(",\n{}", terminal::json_line(object)?),
        };
        self.printed += 1;
        if self.progress.position() == 0 {
            return terminal::print(&text);
        }
        self.progress.suspend(|| terminal::print(&text))
    }

    fn finish(self) -> Result<ExitCode> {
        let Self { args, mut summary, judge, printed, progress, .. } = self;
        drop(progress);
        if summary.targets.is_empty() {
            match summary.errors.first() {
                Some(first) => bail!("{}", first.error),
                None => bail!("it holds no linked code for an AMD GPU"),
            }
        }
        (summary.verdicts, summary.no_verdict) = judge.finish();
        terminal::print(&if args.json {
            let start = if printed == 0 { "{\"objects\":[" } else { "" };
            // The summary's fields continue the object that `print` opened.
            format!("{start}\n],\n{}\n", &terminal::json_line(&summary)?[1..])
        } else {
            text::summary(&summary, terminal::width())
        })?;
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

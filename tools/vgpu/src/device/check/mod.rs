//! The option `check`: turns what the interpreter's checker sees into findings with names and lines.

mod sources;

use std::collections::HashSet;
use std::io::{Write, stderr};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use hsa_vgpu_shader::{Bug, Checker, FRESH_WORD, Sighting};
use kfd_sys::Notice;

use self::sources::Sources;
use super::gpu::Gpu;
use super::kernel_name::kernel_name;
use super::seam::Memory;
use crate::report::{Finding, FindingKind, Side, SourceLine};
use crate::sync::Mutex;

/// How much of an allocation's start shows whether it has been written.
const FRESH_BYTES: u64 = 256 << 20;

/// How long a queue's last dispatch seems to go on, so that work which does not wait for it overlaps it.
/// A copy starts as much later, since it is seen to race only with a dispatch that has come first.
const LINGERING: Duration = Duration::from_millis(10);
/// All lingering together takes at most this, and half of the machine's time.
const FREE_LINGERING: Duration = Duration::from_secs(1);

pub type FindingHandler = Box<dyn Fn(&Finding) + Send + Sync>;

pub struct Checks {
    pub checker: Arc<Checker>,
    sources: Mutex<Sources>,
    findings: Mutex<Findings>,
    pub on_finding: OnceLock<FindingHandler>,
    started: Instant,
    lingered: Mutex<Duration>,
}

#[derive(Default)]
struct Findings {
    all: Vec<Finding>,
    /// The kind and the lines of each that has lines. An unrolled loop repeats one mistake.
    known: HashSet<(FindingKind, Vec<SourceLine>)>,
}

impl Checks {
    pub fn new() -> Self {
        Self {
            checker: Arc::default(),
            sources: Mutex::default(),
            findings: Mutex::default(),
            on_finding: OnceLock::new(),
            started: Instant::now(),
            lingered: Mutex::default(),
        }
    }

    pub fn findings(&self) -> Vec<Finding> {
        self.findings.lock().all.clone()
    }

    pub fn take_notice(&self, notice: Notice<'_>, gpus: &[Arc<Gpu>]) {
        match notice {
            Notice::Allocated { address, bytes } => {
                self.checker.allocated(address, bytes);
                for space in gpus.iter().map(|gpu| gpu.space.read()) {
                    let found = space.page_table.find(address);
                    if found.is_some_and(|it| matches!(it.memory, Memory::Vram { .. })) {
                        // A fault only means that it cannot be written, by a kernel either.
                        _ = space.fill(
                            address,
                            bytes.next_multiple_of(4).min(FRESH_BYTES),
                            FRESH_WORD.to_le_bytes(),
                        );
                    }
                }
            }
            Notice::Freed { address } => {
                self.checker.freed(address);
                self.sources.lock().remove(address);
            }
            Notice::Loaded { address, file } => self.sources.lock().add(address, file),
            Notice::Managed { address, bytes } => self.checker.managed(address, bytes),
            _ => {}
        }
    }

    /// When a dispatch that has just ended, and that no other follows, should be seen to, or when a copy should start.
    pub fn end_of_lingering(&self) -> Instant {
        let mut lingered = self.lingered.lock();
        let is_allowed = *lingered < FREE_LINGERING + self.started.elapsed() / 2;
        let time = if is_allowed { LINGERING } else { Duration::ZERO };
        *lingered += time;
        Instant::now() + time
    }

    /// The caller must hold no GPU's address space.
    pub fn report(&self, sighting: Sighting, gpus: &[Arc<Gpu>]) {
        let side = |side: hsa_vgpu_shader::Side| {
            let name = gpus.iter().find_map(|gpu| kernel_name(&gpu.space.read(), side.kernel));
            let name = name.unwrap_or_else(|| format!("{:#x}", side.kernel));
            Side {
                action: side.action,
                kernel: addr2line::demangle_auto(name.into(), None).into_owned(),
                group: side.group,
                item: side.item,
                address: side.pc,
                instruction: side.instruction,
                source: self.sources.lock().find(side.pc, &side.calls),
            }
        };
        let sides: Vec<_> = sighting.sides.into_iter().map(side).collect();
        if is_not_the_users(sighting.bug, &sides[0].kernel) {
            return;
        }
        let allocation = sighting.allocation.map(|(start, bytes)| start..start + bytes);
        let finding = Finding {
            kind: FindingKind::of(sighting.bug),
            message: sighting.message,
            allocation,
            sides,
        };

        let lines: Option<Vec<_>> = finding.sides.iter().map(|side| side.source.clone()).collect();
        let mut findings = self.findings.lock();
        if let Some(mut lines) = lines {
            lines.sort();
            if !findings.known.insert((finding.kind, lines)) {
                return;
            }
        }
        _ = stderr().write_all(format!("hsa-check: {finding}\n").as_bytes());
        self.on_finding.get().inspect(|handler| handler(&finding));
        findings.all.push(finding);
    }
}

fn is_not_the_users(bug: Bug, kernel: &str) -> bool {
    match bug {
        // OpenMP's main thread and its workers meet at different barriers, and end apart, by design.
        Bug::SkippedBarrier | Bug::DifferentBarriers => kernel.starts_with("__omp_offloading_"),
        // HIP clears its heap and fills in the heap's header, with no barrier between.
        Bug::Race => kernel == "__amd_rocclr_initHeap",
        _ => false,
    }
}

//! This process's journal. It outlasts shutdowns, and any thread may write to it.

use std::cell::Cell;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use hsa_core::report::journal::{FOLDER_VARIABLE, Record, Writer};
use hsa_core::report::say;
use hsa_core::sync::ProcessLock;
use hsa_core::time;
use nix::sys::prctl;
use nix::unistd::gettid;

/// Relaxed: a client orders its calls after the `hsa_init` that sets it.
static IS_OPEN: AtomicBool = AtomicBool::new(false);
/// A forked child has none until its own `hsa_init`.
static JOURNAL: ProcessLock<Option<Journal>> = ProcessLock::new();

struct Journal {
    writer: Writer,
    process: u32,
}

thread_local! {
    /// The process whose journal knows this thread, and the thread's id there.
    static INTRODUCED: Cell<(u32, u32)> = const { Cell::new((0, 0)) };
    static IS_IN_A_CALL: Cell<bool> = const { Cell::new(false) };
}

#[inline]
pub fn is_open() -> bool {
    IS_OPEN.load(Relaxed)
}

/// Opens this process's journal, if `hsa trace` has asked for one.
pub fn open() {
    let Some(folder) = crate::environment::variable(FOLDER_VARIABLE) else { return };
    let (folder, mut journal) = (OsStr::from_bytes(&folder), JOURNAL.lock());
    if journal.is_some() {
        return;
    }
    match Writer::for_this_process(folder.as_ref()) {
        Ok(writer) => {
            *journal = Some(Journal { writer, process: std::process::id() });
            IS_OPEN.store(true, Relaxed);
        }
        Err(error) => say(format_args!("this process is not traced: {folder:?}: {error}")),
    }
}

fn with_journal(write: impl FnOnce(&mut Journal) -> bool) {
    let mut journal = JOURNAL.lock();
    journal.take_if(|journal| !write(journal));
}

pub(super) fn record(record: Record<'_>) {
    with_journal(|journal| journal.writer.write(record));
}

impl Journal {
    fn thread(&mut self) -> u32 {
        if INTRODUCED.get().0 != self.process {
            let (id, name) = (gettid().as_raw() as u32, prctl::get_name().unwrap_or_default());
            self.writer.write(Record::Thread { id, name: &name.to_string_lossy() });
            INTRODUCED.set((self.process, id));
        }
        INTRODUCED.get().1
    }
}

/// A call that is recorded when this is dropped.
pub struct Call {
    function: &'static str,
    start: u64,
    is_nested: bool,
}

impl Call {
    pub fn begin(function: &'static str) -> Self {
        Self { function, is_nested: IS_IN_A_CALL.replace(true), start: time::now() }
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        let (&mut Self { function, start, is_nested }, end) = (self, time::now());
        IS_IN_A_CALL.set(is_nested);
        with_journal(|journal| {
            let thread = journal.thread();
            journal.writer.write(Record::Call { thread, start, end, is_nested, function })
        });
    }
}

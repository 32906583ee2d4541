//! Work that a host thread does for a client, once the client's signals allow it.
//!
//! Nobody is left to take a status then. So whatever can be acquired is acquired before the work is
//! accepted, and work that fails all the same completes nothing and is reported as a GPU's failure.

use std::sync::atomic::Ordering::AcqRel;

use hsa::raw::Runtime;
use hsa::raw::failure::Failure;

use crate::boundary::client;
use crate::handle::Handle;
use crate::library::Library;
use crate::status::Outcome;

pub struct Deferred<'a> {
    /// What a report calls it.
    pub name: &'static str,
    /// The GPUs that it needs. A report names the first, or else the first visible one.
    pub gpus: Vec<usize>,
    /// It starts once each of these has been zero.
    pub after: &'a [Handle],
    /// It decrements this at its end.
    pub done: Option<Handle>,
}

impl Library {
    pub fn defer(
        &self,
        deferred: Deferred<'_>,
        work: impl FnOnce(&Runtime) -> hsa::Result<()> + Send + 'static,
    ) -> Outcome {
        let Deferred { name, gpus, after, done } = deferred;
        let blamed = *gpus.iter().chain(&self.core.context().view.gpus).next().unwrap_or(&0);
        let handles = (after, done);
        let after = after.iter().map(|&it| self.share_signal(it)).collect::<Outcome<_>>()?;
        let done = done.map(|it| self.share_signal(it)).transpose()?;
        let core = self.core.clone();
        gpus.iter().try_for_each(|&gpu| core.process().gpus[gpu].check())?;
        self.report_if_abandoned(name, blamed, handles.0, handles.1)?;
        let run = move || match work(&core) {
            Ok(()) => {
                done.iter().for_each(|it| _ = it.get().update(|word| word.fetch_sub(1, AcqRel)))
            }
            // That failure has been reported.
            Err(_) if gpus.iter().any(|&gpu| core.process().gpus[gpu].check().is_err()) => {}
            Err(error) => core.context().report(blamed, &Failure::abandoned(name, error)),
        };
        self.copier.with(&self.core, |thread| {
            thread.run_after(after, move || {
                run();
                client::finish_on_own_thread();
            })
        })
    }
}

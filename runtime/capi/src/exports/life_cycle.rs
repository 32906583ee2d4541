//! Starting and stopping: the trace, then the library, then the tools, and back in reverse.

use super::declare::TracedCall;
use super::prelude::*;
use crate::boundary::client;
use crate::trace::journal;
use crate::{library, tools};

/// Lets no further callback of a tool begin. Returns whether no other thread is in one.
///
/// A shutdown comes too late for that. Tools stop before it, and the library outlasts them if
/// another thread's `hsa_init` is under way.
fn end_callbacks() -> bool {
    let Ok(hsa) = library::running() else { return true };
    hsa.queue_notifier.forget() & hsa.queues.forget_handlers()
}

fn shut_down() -> Outcome {
    drop(library::running()?);
    tools::remove_user(end_callbacks);
    library::shut_down()
}

exports!(
    fn hsa_init() -> Outcome {
        let is_recorded = journal::is_open();
        journal::open();
        let _call = (!is_recorded).then(|| TracedCall::begin("hsa_init"));
        tools::note_trace();
        library::init()?;
        tools::add_user(end_callbacks);
        // A caller that gets an exception has no reference to give back.
        if client::has_thrown() { shut_down() } else { Ok(()) }
    }

    fn hsa_shut_down() -> Outcome {
        shut_down()
    }
);

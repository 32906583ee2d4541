//! Every exported function, by subject. A body converts its arguments and calls other modules.

mod agents;
mod batch_copies;
mod code_objects;
mod copies;
mod declare;
mod dmabufs;
mod executables;
mod finalizer;
mod images;
mod ipc;
mod life_cycle;
mod loader;
mod memory;
mod out_of_tree;
mod pointers;
mod profiling;
mod queue_descriptors;
mod queues;
mod samplers;
mod signals;
mod svm;
mod system;
#[cfg(test)]
mod table;
mod tools;
mod unchecked;
mod vmem;

/// What nearly every subject needs.
mod prelude {
    pub(crate) use crate::exports::declare::exports;
    pub use crate::ffi::{Address, Answer, In, Out, Text, iterate, required};
    pub use crate::handle::{Handle, Kind};
    pub use crate::library::Library;
    pub(crate) use crate::signal;
    pub use crate::status::{Outcome, Status};

    /// An iteration's callback, which gets a handle, or also the handle of what that belongs to.
    pub type Visit = Option<extern "C-unwind" fn(Handle, Address) -> Status>;
    pub type VisitPart = Option<extern "C-unwind" fn(Handle, Handle, Address) -> Status>;

    pub fn visit_all(
        handles: impl IntoIterator<Item = Handle>,
        visit: Visit,
        data: Address,
    ) -> Outcome {
        let visit = required(visit)?;
        iterate(handles, |handle| visit(handle, data))
    }

    pub fn visit_parts(
        owner: Handle,
        parts: impl IntoIterator<Item = Handle>,
        visit: VisitPart,
        data: Address,
    ) -> Outcome {
        let visit = required(visit)?;
        iterate(parts, |part| visit(owner, part, data))
    }

    /// Checks an `hsa_profile_t`.
    pub fn check_profile(profile: u32) -> Outcome {
        Status::INVALID_ARGUMENT.unless(profile <= 1)
    }
}

//! Code objects, their readers, and the executables that they are loaded into.

pub mod debugger;
mod definers;
mod executable;
mod loaded;
mod loaded_objects;
mod reader;
mod symbols;
mod uri;

pub use executable::{Definition, Executable};
pub use loaded::LoadedObject;
pub use reader::CodeReader;
pub use symbols::{claims_to_be_kernel, is_listed, qualified};

use std::sync::Arc;

use hsa_loader::CodeObject;

use self::loaded_objects::LoadedObjects;
use crate::handle::{Handle, Kind, Registry};
use crate::status::{Outcome, Status};

pub struct Code {
    pub readers: Registry<CodeReader>,
    /// Those of the deprecated interface.
    pub objects: Registry<CodeObject<'static>>,
    pub executables: Registry<Executable>,
    /// Each belongs to an executable, and leaves with it.
    pub loaded: LoadedObjects,
}

impl Code {
    pub fn new() -> Self {
        Self {
            readers: Registry::new(Kind::Reader, Status::INVALID_CODE_OBJECT_READER),
            objects: Registry::new(Kind::CodeObject, Status::INVALID_CODE_OBJECT),
            executables: Registry::new(Kind::Executable, Status::INVALID_EXECUTABLE),
            loaded: LoadedObjects::new(),
        }
    }

    pub fn create_executable(&self, profile: u32, rounding_mode: u32) -> Arc<Executable> {
        let executable =
            Arc::new(Executable::new(self.executables.reserve(), profile, rounding_mode));
        self.executables.insert(executable.handle, executable.clone());
        executable
    }

    pub fn destroy_executable(&self, handle: Handle) -> Outcome {
        for loaded in self.executables.remove(handle)?.close() {
            self.loaded.remove(&loaded)?;
        }
        Ok(())
    }

    /// The loaded object whose image holds an address.
    pub fn loaded_at(&self, address: u64) -> Outcome<Arc<LoadedObject>> {
        Ok(self.loaded.at(address).ok_or(Status::INVALID_ARGUMENT)?)
    }
}

//! Code objects, their readers, and the executables that they are loaded into.

pub mod debugger;
mod executable;
mod loaded;
mod reader;
mod uri;

pub use executable::{Definition, Executable};
pub use loaded::Loaded;
pub use reader::Reader;

use std::sync::Arc;

use hsa_loader::{CodeObject, Symbol, SymbolKind};

use crate::handle::{Handle, Kind, Registry};
use crate::status::{Outcome, Status};

pub struct Code {
    pub readers: Registry<Reader>,
    /// Those of the deprecated interface.
    pub objects: Registry<CodeObject<'static>>,
    pub executables: Registry<Executable>,
    /// Each belongs to an executable, and leaves with it.
    pub loaded: Registry<Loaded>,
}

impl Code {
    pub fn new() -> Self {
        Self {
            readers: Registry::new(Kind::Reader, Status::INVALID_CODE_OBJECT_READER),
            objects: Registry::new(Kind::CodeObject, Status::INVALID_CODE_OBJECT),
            executables: Registry::new(Kind::Executable, Status::INVALID_EXECUTABLE),
            loaded: Registry::new(Kind::LoadedObject, Status::INVALID_CODE_OBJECT),
        }
    }

    pub fn destroy_executable(&self, handle: Handle) -> Outcome {
        for loaded in self.executables.remove(handle)?.close() {
            self.loaded.remove(loaded.handle)?;
        }
        Ok(())
    }

    /// The loaded object whose image holds an address.
    pub fn loaded_at(&self, address: u64) -> Outcome<Arc<Loaded>> {
        let holds = |it: &Loaded| address.wrapping_sub(it.address()) < it.code.object.image_size();
        Ok(self.loaded.find(holds).ok_or(Status::INVALID_ARGUMENT)?)
    }
}

/// Whether clients are shown a symbol: it is a kernel or a variable, and has a handle.
pub fn is_listed(symbol: &Symbol<'_>) -> bool {
    matches!(symbol.kind, SymbolKind::Kernel | SymbolKind::Variable)
        && symbol.offset.is_some()
        && symbol.index < Handle::PARTS
}

/// The name under which a module's symbol is stored.
pub fn qualified(module: Option<&str>, name: &str) -> String {
    match module {
        None | Some("") => name.to_owned(),
        Some(module) => format!("{module}::{name}"),
    }
}

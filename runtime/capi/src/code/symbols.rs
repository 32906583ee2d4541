//! Which symbols clients are shown, and under which names.

use hsa_loader::{Symbol, SymbolKind};

use crate::handle::Handle;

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

//! Which symbols clients are shown, and under which names.

use hsa_loader::{Symbol, SymbolKind, limits};

use crate::handle::Handle;

// Every symbol's index fits into a handle.
const _: () = assert!(limits::SYMBOLS <= Handle::PARTS as u64);

/// Whether clients are shown a symbol: it is a kernel or a variable in the image.
pub fn is_listed(symbol: &Symbol<'_>) -> bool {
    matches!(symbol.kind, SymbolKind::Kernel | SymbolKind::Variable) && symbol.offset.is_some()
}

/// The name under which a module's symbol is stored.
pub fn qualified(module: Option<&str>, name: &str) -> String {
    match module {
        None | Some("") => name.to_owned(),
        Some(module) => format!("{module}::{name}"),
    }
}

//! Which symbols clients are shown, and under which names.

use hsa_loader::{Symbol, SymbolKind, limits};

use crate::handle::{Handle, Kind};

/// Set in the handle of a loaded kernel, beside its index.
pub(super) const KERNEL_BIT: u32 = Handle::PARTS / 2;
const _: () = assert!(limits::SYMBOLS <= KERNEL_BIT as u64);

/// Whether a handle is a loaded kernel's, if it is valid at all.
#[inline]
pub fn claims_to_be_kernel(symbol: Handle) -> bool {
    symbol.parts(Kind::Symbol).is_some_and(|(_, part)| part & KERNEL_BIT != 0)
}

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

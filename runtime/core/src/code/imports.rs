//! Links a code object to the symbols that it does not define (L3).

use std::collections::BTreeMap;

use hsa_loader::CodeObject;

use crate::error::Result;

/// The addresses of one code object's imports.
#[derive(Default)]
pub struct Imports(BTreeMap<String, u64>);

impl Imports {
    /// Asks `find` for each import. Only a weak one may be missing, and is then null.
    pub fn link(
        object: &CodeObject<'_>,
        mut find: impl FnMut(&str) -> Option<u64>,
    ) -> Result<Self> {
        let mut addresses = BTreeMap::new();
        for symbol in object.imports() {
            match find(symbol.name) {
                Some(address) => _ = addresses.insert(symbol.name.to_owned(), address),
                None if symbol.weak => {}
                None => return Err(hsa_loader::Error::UndefinedSymbol(symbol.name.into()).into()),
            }
        }
        Ok(Self(addresses))
    }

    /// Writes the start of the image that `object` has at `address`.
    pub fn write_image(
        &self,
        object: &CodeObject<'_>,
        image: &mut [u8],
        address: u64,
    ) -> Result<()> {
        Ok(object.write_image(image, address, |name| self.0.get(name).copied())?)
    }
}

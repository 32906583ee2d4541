//! What the loader promises about any input. The fuzz targets check the same.

use hsa_loader::{CodeObject, Error};

pub fn assert_printable(error: Error) {
    assert!(!error.to_string().contains(char::is_control), "{error:?}");
    assert!(error.to_string().len() < 5000);
}

/// Uses all that an object offers, and checks the promises that a runtime relies on.
pub fn exercise(object: &CodeObject<'_>) -> hsa_loader::Result<()> {
    let kept = object.image_symbols();
    assert!(kept.kernels().eq(object.kernels()));
    for symbol in object.symbols().chain(object.imports()) {
        assert_eq!(kept.symbol_at(symbol.index), Some(symbol));
        let by_name = object.symbol(symbol.name).map(|found| found.index);
        assert_eq!(kept.symbol_index(symbol.name.as_bytes()), by_name);
        assert!(symbol.offset.is_none_or(|offset| offset <= object.image_size()));
        assert!(object.symbol(symbol.name).is_none_or(|found| found.name == symbol.name));
    }
    if object.initialized_size() < 1 << 20 {
        let mut image = vec![0; object.initialized_size() as usize];
        object.write_image(&mut image, 1 << 40, |_| Some(u64::MAX)).unwrap();
    }
    for kernel in object.kernels() {
        assert!(kernel.offset + 64 <= object.initialized_size());
    }
    let first = object.kernels().next().map(|kernel| object.kernel_metadata(kernel.name));
    for kernel in object.metadata()?.kernels.into_iter().chain(first.transpose()?) {
        assert!(kernel.arguments.iter().all(|a| a.offset + a.size <= kernel.kernarg_segment_size));
    }
    Ok(())
}

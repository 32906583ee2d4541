//! Finds the code object that has a kernel, among the many that a program may hold.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow, bail};
use hsa::Device;
use hsa_core::report::{SourceNames, say};
use hsa_loader::{Bundle, CodeObject, Embedded, TargetId};

use crate::gpu_code;

/// The object that suits `device` and defines the kernel, and the kernel's symbol.
pub fn find(file: &[u8], name: &str, device: &Device) -> Result<(CodeObject<'static>, String)> {
    let gpu: TargetId = device.target_id().parse()?;
    let (mut objects, mut refusal) = (Vec::new(), None);
    for (offset, piece) in gpu_code::find(file)? {
        let bytes = match piece? {
            Embedded::Bundle(bundle) => &file[offset..][..bundle.file_size()],
            Embedded::CodeObject(bytes) => bytes,
            _ => continue,
        };
        let is_own = |object: CodeObject| gpu_code::is_the_runtimes_own(&object, offset);
        match CodeObject::for_gpu(bytes, gpu) {
            _ if CodeObject::parse(bytes).is_ok_and(is_own) => {}
            Ok(object) => objects.push(object),
            Err(_) => refusal = refusal.or(Some(bytes)),
        }
    }

    // Each symbol, with the objects that define it.
    let mut symbols = BTreeMap::<&str, Vec<usize>>::new();
    for (index, object) in objects.iter().enumerate() {
        object.kernels().for_each(|kernel| symbols.entry(kernel.name).or_default().push(index));
    }
    let exact = symbols.get_key_value(name.strip_suffix(".kd").unwrap_or(name));
    let found = match exact {
        Some(found) => Some(found),
        None => {
            let names = SourceNames::of(symbols.keys().copied());
            let symbol = names.symbol(name).map_err(|error| anyhow!("{error}"))?;
            symbol.and_then(|symbol| symbols.get_key_value(symbol))
        }
    };
    let Some((&symbol, places)) = found else {
        // The runtime's own errors say what to do about a target, and which names are near.
        // Of code objects outside bundles, only one need suit.
        if let Some(bytes) = refusal.filter(|it| objects.is_empty() || Bundle::is_bundle(it)) {
            device.load(bytes)?;
        }
        match &objects[..] {
            [] => return Err(gpu_code::absence(file)),
            [only] => drop(device.load(only.bytes())?.kernel::<hsa::Untyped>(name)?),
            _ => {}
        }
        bail!("it has no kernel {name:?} for {gpu}; `hsa inspect --kernel` searches the names");
    };
    if places.len() > 1 {
        say(format_args!(
            "warning: {} code objects define this kernel, and the first is used; \
             `hsa inspect --extract` gives you the others",
            places.len()
        ));
    }
    let (place, symbol) = (places[0], symbol.to_owned());
    Ok((objects.swap_remove(place).into_owned(), symbol))
}

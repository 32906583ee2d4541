//! The API table of `hsa_api_trace.h`, whose slots tools overwrite with functions of their own.
//!
//! A tool may write a slot at any time, so a call reads it anew. The table is never freed.

use std::collections::BTreeMap;
use std::ptr::null_mut;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU64};

use hsa_core::sync::rank;

use super::calls::InWrapper;

/// The root's major version, which `OnLoad` is also told, and its step.
pub const MAJOR_VERSION: u32 = 3;
const STEP: u32 = 1;

/// An `ApiTableVersion` starts each part.
const VERSION_WORDS: usize = 2;

/// Every function that `exports!` has declared.
#[linkme::distributed_slice]
pub static FUNCTIONS: [Function];

pub struct Function {
    pub name: &'static str,
    own_code: AtomicPtr<()>,
    /// Null until there is a table, and for good if the table has no slot for it.
    slot: AtomicPtr<AtomicU64>,
}

impl Function {
    pub const fn new(name: &'static str, own_code: *mut ()) -> Self {
        Self { name, own_code: AtomicPtr::new(own_code), slot: AtomicPtr::new(null_mut()) }
    }

    /// The code that a client's call goes to. The call is counted if that is a tool's.
    pub fn enter(&self) -> (*mut (), Option<InWrapper>) {
        rank::assert_none_held();
        let own_code = self.own_code.load(Relaxed);
        // SAFETY: it is null, or a slot of the table, which is never freed.
        let slot = unsafe { self.slot.load(Acquire).as_ref() };
        // Counted first, or the slot's wrapper could be that of a tool which has stopped since.
        let entered =
            slot.and_then(|slot| Some((InWrapper::enter()?, slot.load(Acquire) as *mut ())));
        match entered {
            Some((call, code)) if !code.is_null() && code != own_code => (code, Some(call)),
            _ => (own_code, None),
        }
    }
}

/// A struct of the header: its version, then pointers.
struct TablePart {
    words: Box<[AtomicU64]>,
    original: Vec<u64>,
}

impl TablePart {
    fn new(major: u32, step: u32, pointers: impl ExactSizeIterator<Item = u64>) -> Self {
        // The minor version is the struct's size.
        let bytes = (VERSION_WORDS + pointers.len()) * size_of::<u64>();
        let version: [u64; VERSION_WORDS] = zerocopy::transmute!([major, bytes as u32, step, 0]);
        let original: Vec<u64> = version.into_iter().chain(pointers).collect();
        Self { words: original.iter().copied().map(AtomicU64::new).collect(), original }
    }

    fn address(&self) -> u64 {
        self.words.as_ptr() as u64
    }
}

/// The parts, and last of them the root.
static TABLE: OnceLock<Vec<TablePart>> = OnceLock::new();

/// Each part's major version, step and slots.
fn layout() -> impl Iterator<Item = (u32, u32, Vec<&'static str>)> {
    include_str!("layout.txt").split("\n\n").skip(1).map(|part| {
        let mut words = part.split_whitespace().skip(1);
        let mut number = || words.next().and_then(|it| it.parse().ok()).expect("a version");
        (number(), number(), words.collect())
    })
}

/// The memory orders of HSA 1.0 share the slots of their successors.
fn slot_name(function: &str) -> String {
    [("_acquire", "_scacquire"), ("_release", "_screlease"), ("_acq_rel", "_scacq_screl")]
        .into_iter()
        .filter(|_| function.starts_with("hsa_signal_") || function.starts_with("hsa_queue_"))
        .find_map(|(old, new)| Some(function.strip_suffix(old)?.to_owned() + new))
        .unwrap_or_else(|| function.to_owned())
}

fn build() -> Vec<TablePart> {
    let code: BTreeMap<_, _> =
        FUNCTIONS.iter().map(|it| (it.name, it.own_code.load(Relaxed) as u64)).collect();
    let (mut parts, mut slots) = (Vec::new(), BTreeMap::new());
    for (major, step, names) in layout() {
        let part = TablePart::new(major, step, names.iter().map(|it| *code.get(it).unwrap_or(&0)));
        let places = part.words[VERSION_WORDS..].iter().map(std::ptr::from_ref);
        slots.extend(names.into_iter().zip(places));
        parts.push(part);
    }
    for function in FUNCTIONS {
        if let Some(slot) = slots.get(slot_name(function.name).as_str()) {
            function.slot.store(slot.cast_mut(), Release);
        }
    }
    let root = TablePart::new(MAJOR_VERSION, STEP, parts.iter().map(TablePart::address));
    parts.push(root);
    parts
}

/// The address of the `HsaApiTable`.
pub fn address() -> u64 {
    TABLE.get_or_init(build).last().map_or(0, TablePart::address)
}

/// Undoes whatever tools have written.
pub fn reset() {
    for part in TABLE.get().into_iter().flatten() {
        part.words.iter().zip(&part.original).for_each(|(word, &value)| word.store(value, Release));
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn every_slot_has_a_function_and_every_function_but_a_few_has_a_slot() {
        let slots: BTreeSet<_> = layout().flat_map(|part| part.2).map(str::to_owned).collect();
        let functions: BTreeSet<_> = FUNCTIONS.iter().map(|it| slot_name(it.name)).collect();
        // Tools fill these in, to be told of events.
        let empty = slots.difference(&functions).filter(|it| !it.starts_with("hsa_amd_tool_"));
        assert_eq!(empty.collect::<Vec<_>>(), [""; 0]);
        let outside = functions.difference(&slots).filter(|it| !it.contains("_ven_amd_loader_"));
        let expected = [
            "hsa_amd_image_get_info_max_dim",
            "hsa_ext_image_create_v2",
            "hsa_ext_image_data_get_info_v2",
            "hsa_ext_image_destroy_v2",
            "hsa_ext_image_mipmap_array_get_level",
            "hsa_ext_sampler_create_v3",
        ];
        assert_eq!(outside.collect::<Vec<_>>(), expected);
    }
}

//! `_amdgpu_r_debug`: the list of loaded code objects, in the form of the dynamic loader's (L6).
//!
//! A debugger reads it from outside, while the process is stopped at `r_brk`. One lock orders all
//! changes.

use std::ffi::CString;
use std::ptr::null_mut;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI32, AtomicPtr};

use hsa_core::sync::ProcessLock;

use crate::boundary::versioned_symbol;

const CONSISTENT: i32 = 0;
const ADDING: i32 = 1;
const DELETING: i32 = 2;

/// `struct r_debug`.
#[repr(C)]
struct DebuggerList {
    version: i32,
    first: AtomicPtr<LinkMap>,
    breakpoint: extern "C" fn(),
    state: AtomicI32,
    loader_base: u64,
}

/// `struct link_map`.
#[repr(C)]
struct LinkMap {
    delta: u64,
    name: AtomicPtr<libc::c_char>,
    dynamic_section: u64,
    next: AtomicPtr<LinkMap>,
    previous: AtomicPtr<LinkMap>,
}

#[unsafe(no_mangle)]
static _amdgpu_r_debug: DebuggerList = DebuggerList {
    // It promises the record that `trap_handler.S` leaves in a stopped wave.
    version: 10,
    first: AtomicPtr::new(null_mut()),
    breakpoint,
    state: AtomicI32::new(CONSISTENT),
    loader_base: 0,
};
versioned_symbol!("implemented", _amdgpu_r_debug);

/// The last link.
static LAST: ProcessLock<AtomicPtr<LinkMap>> = ProcessLock::new();

#[inline(never)]
extern "C" fn breakpoint() {
    // Keeps the call, and keeps this apart from other empty functions.
    std::hint::black_box(&_amdgpu_r_debug);
}

pub fn address() -> u64 {
    &raw const _amdgpu_r_debug as u64
}

/// Empties the list in a forked child, which has none of the code.
pub fn forget_all() {
    _amdgpu_r_debug.first.store(null_mut(), Relaxed);
    LAST.lock().store(null_mut(), Relaxed);
}

/// Objects that are on the list until this is dropped. The links' places never change.
pub struct Listing(Vec<(LinkMap, CString)>);

/// Lists objects, each given by its load delta and URI.
pub fn list<'a>(objects: impl Iterator<Item = (u64, &'a str)>) -> Listing {
    let link = |(delta, uri)| {
        let uri = CString::new(uri).unwrap_or_default();
        let (name, (next, previous)) =
            (AtomicPtr::new(uri.as_ptr().cast_mut()), Default::default());
        (LinkMap { delta, name, dynamic_section: 0, next, previous }, uri)
    };
    let listing = Listing(objects.map(link).collect());
    listing.change(ADDING, |link, last| {
        let this = std::ptr::from_ref(link).cast_mut();
        link.previous.store(last.swap(this, Relaxed), Relaxed);
        neighbour(&link.previous)
            .map_or(&_amdgpu_r_debug.first, |it| &it.next)
            .store(this, Relaxed);
    });
    listing
}

impl Drop for Listing {
    fn drop(&mut self) {
        self.change(DELETING, |link, last| {
            let forward = neighbour(&link.previous).map_or(&_amdgpu_r_debug.first, |it| &it.next);
            forward.store(link.next.load(Relaxed), Relaxed);
            let backward = neighbour(&link.next).map_or(last, |it| &it.previous);
            backward.store(link.previous.load(Relaxed), Relaxed);
        });
    }
}

impl Listing {
    fn change(&self, state: i32, each: impl Fn(&LinkMap, &AtomicPtr<LinkMap>)) {
        let last = LAST.lock();
        _amdgpu_r_debug.state.store(state, Relaxed);
        breakpoint();
        self.0.iter().for_each(|(link, _)| each(link, &last));
        _amdgpu_r_debug.state.store(CONSISTENT, Relaxed);
        breakpoint();
    }
}

fn neighbour(pointer: &AtomicPtr<LinkMap>) -> Option<&LinkMap> {
    // SAFETY: this runs under the lock, and a link leaves the list under it before it is freed.
    unsafe { pointer.load(Relaxed).as_ref() }
}

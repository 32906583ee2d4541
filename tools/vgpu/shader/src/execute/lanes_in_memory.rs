//! The loops that load and store each lane's words at a host address.
//!
//! Other threads use that memory at the same time, so every access is atomic. Loads acquire and stores
//! release: that costs nothing on x86, and elsewhere it gives the order that a GPU's waits would. Two words
//! that are one aligned 64-bit word never tear, even within a wider access: RCCL passes data beside its flag
//! that way.

use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64};

use super::host::{Places, Request};
use crate::bits::{join, set_bits};
use crate::row::{LANES, Row};

/// Calls `access` with each of the request's lanes and its host address.
#[inline(always)]
fn each_lane(base: *mut u8, places: &Places, lanes: u32, mut access: impl FnMut(usize, *mut u8)) {
    if lanes == u32::MAX {
        for (lane, &place) in places.iter().enumerate() {
            access(lane, base.wrapping_add(place as usize));
        }
    } else {
        for lane in set_bits(lanes) {
            access(lane % LANES, base.wrapping_add(places[lane % LANES] as usize));
        }
    }
}

/// The `bytes` at `host`, which are at most 8, from the one or two aligned words that they lie in. Bytes that
/// follow them fill the rest.
///
/// # Safety
///
/// Those words are readable.
#[inline(always)]
unsafe fn load_anywhere(host: *mut u8, bytes: usize) -> u64 {
    let word = |host: *mut u8| {
        // SAFETY: the word is aligned, and the caller's promise covers both that we ask for.
        unsafe { AtomicU64::from_ptr(host.map_addr(|address| address & !7).cast()) }.load(Acquire)
    };
    let (low, high, shift) = (word(host), word(host.wrapping_add(bytes - 1)), host.addr() % 8 * 8);
    low >> shift | high << 1 << (63 - shift)
}

/// # Safety
///
/// For each lane of the request, the aligned 64-bit words around its bytes at `base` plus its place must be readable.
/// Interleaved words must be aligned.
#[inline(always)]
pub(super) unsafe fn load_direct(
    base: *mut u8,
    places: &Places,
    request: Request,
    rows: &mut [Row],
) {
    let (lanes, stride) = (request.lanes, request.stride as usize);
    // Places of other lanes can only make this choose a slower loop.
    let low_bits = places.iter().fold(base.addr() as u64, |bits, place| bits | place);
    let is_aligned = |bytes: u64| low_bits.is_multiple_of(bytes);
    // SAFETY: the caller's words are readable, and each wider load follows a test of alignment.
    unsafe {
        match (request.bytes, rows) {
            (1, [row]) => each_lane(base, places, lanes, |lane, host| {
                row[lane] = AtomicU8::from_ptr(host).load(Acquire).into()
            }),
            (2, [row]) if is_aligned(2) => each_lane(base, places, lanes, |lane, host| {
                row[lane] = AtomicU16::from_ptr(host.cast()).load(Acquire).into();
            }),
            (2, [row]) => each_lane(base, places, lanes, |lane, host| {
                row[lane] = load_anywhere(host, 2) as u32 & 0xffff;
            }),
            (_, rows) => {
                let together = if stride == 4 { 2 } else { 1 };
                for (index, rows) in rows.chunks_mut(together).enumerate() {
                    let base = base.wrapping_add(together * index * stride);
                    load_words(base, places, lanes, low_bits, rows);
                }
            }
        }
    }
}

/// Loads one row or two. `low_bits` has each bit that any lane's address has.
///
/// # Safety
///
/// As for [`load_direct`].
#[inline(always)]
unsafe fn load_words(base: *mut u8, places: &Places, lanes: u32, low_bits: u64, rows: &mut [Row]) {
    // SAFETY: the caller's words are readable, and each plain load follows a test of alignment.
    unsafe {
        match rows {
            [low, high] => {
                let mut pairs = [0; LANES];
                if low_bits.is_multiple_of(8) {
                    each_lane(base, places, lanes, |lane, host| {
                        pairs[lane] = AtomicU64::from_ptr(host.cast()).load(Acquire);
                    });
                } else {
                    each_lane(base, places, lanes, |lane, host| {
                        pairs[lane] = load_anywhere(host, 8)
                    });
                }
                low.merge(&Row::from_fn(|lane| pairs[lane] as u32), lanes, u32::MAX);
                high.merge(&Row::from_fn(|lane| (pairs[lane] >> 32) as u32), lanes, u32::MAX);
            }
            [row] if low_bits.is_multiple_of(4) => each_lane(base, places, lanes, |lane, host| {
                row[lane] = AtomicU32::from_ptr(host.cast()).load(Acquire);
            }),
            _ => each_lane(base, places, lanes, |lane, host| {
                rows[0][lane] = load_anywhere(host, 4) as u32;
            }),
        }
    }
}

/// # Safety
///
/// For each lane of the request, `base` plus its place must be aligned to the access's size or to 4, and writable.
pub(super) unsafe fn store_direct(base: *mut u8, places: &Places, request: Request, rows: &[Row]) {
    let (lanes, stride) = (request.lanes, request.stride as usize);
    // SAFETY: the caller's places are aligned and writable, and pairs are tested for 64-bit alignment.
    unsafe {
        let word = |host: *mut u8, value| AtomicU32::from_ptr(host.cast()).store(value, Release);
        match (request.bytes, rows) {
            (1, [row]) => each_lane(base, places, lanes, |lane, host| {
                AtomicU8::from_ptr(host).store(row[lane] as u8, Release)
            }),
            (2, [row]) => each_lane(base, places, lanes, |lane, host| {
                AtomicU16::from_ptr(host.cast()).store(row[lane] as u16, Release);
            }),
            (_, [row]) => each_lane(base, places, lanes, |lane, host| word(host, row[lane])),
            (_, rows) => each_lane(base, places, lanes, |lane, host| {
                for (index, rows) in rows.chunks(2).enumerate() {
                    let host = host.add(2 * index * stride);
                    match rows {
                        [low, high] if stride == 4 && host.cast::<u64>().is_aligned() => {
                            let pair = join(low[lane], high[lane]);
                            AtomicU64::from_ptr(host.cast()).store(pair, Release);
                        }
                        _ => (rows.iter().enumerate())
                            .for_each(|(index, row)| word(host.add(index * stride), row[lane])),
                    }
                }
            }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::execute::host::Space;

    #[test]
    fn a_wide_access_tears_none_of_its_pairs() {
        let memory: [AtomicU64; 2 * LANES] = std::array::from_fn(|_| AtomicU64::new(0));
        let places: Places = std::array::from_fn(|lane| 16 * lane as u64);
        let request = Request::linear(Space::Global, u32::MAX, 16);
        let base = || memory.as_ptr().cast_mut().cast();
        std::thread::scope(|scope| {
            let writer = scope.spawn(|| {
                for round in 0..100_000 {
                    // SAFETY: the places lie in `memory`, which is all atomics.
                    unsafe { store_direct(base(), &places, request, &[Row::splat(round); 4]) };
                }
            });
            let mut rows = [Row::default(); 4];
            while !writer.is_finished() {
                // SAFETY: the places lie in `memory`, which is all atomics.
                unsafe { load_direct(base(), &places, request, &mut rows) };
                let is_whole =
                    |lane| rows[0][lane] == rows[1][lane] && rows[2][lane] == rows[3][lane];
                assert!((0..LANES).all(is_whole));
            }
        });
    }
}

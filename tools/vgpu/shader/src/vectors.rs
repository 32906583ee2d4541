//! Compiles hot loops twice: for any host, and for the AVX2, FMA and F16C of today's x86-64.
//!
//! Both copies come from one source and give the same bits, but for which NaN survives a sum of two.

use crate::float::Half;

/// Which copy of a loop this is. Only this module can say that it is the wide one.
#[derive(Clone, Copy)]
pub(crate) struct Vectors {
    #[cfg_attr(not(target_arch = "x86_64"), expect(dead_code))]
    are_wide: bool,
}

impl Vectors {
    pub(crate) const BASELINE: Self = Self { are_wide: false };

    /// A bit for each lane, from lanes that are all ones or zero.
    #[inline(always)]
    pub(crate) fn mask(self, flags: &[u32; 32]) -> u32 {
        #[cfg(target_arch = "x86_64")]
        if self.are_wide {
            // SAFETY: only the wide copy gets here.
            let eight = |at: usize| unsafe { x86::signs(flags.as_chunks().0[at]) } << (8 * at);
            return eight(0) | eight(1) | eight(2) | eight(3);
        }
        (0..32).fold(0, |mask, lane| mask | flags[lane] & 1 << lane)
    }

    /// Converts half precision to single, eight at a time. A signalling NaN becomes quiet.
    #[inline(always)]
    pub(crate) fn widen<const N: usize>(self, halves: &[u16; N]) -> [f32; N] {
        let mut singles = [0.0; N];
        for (singles, halves) in singles.as_chunks_mut::<8>().0.iter_mut().zip(halves.as_chunks().0)
        {
            #[cfg(target_arch = "x86_64")]
            if self.are_wide {
                // SAFETY: only the wide copy gets here.
                *singles = unsafe { x86::widen(*halves) };
                continue;
            }
            *singles = halves.map(|bits| Half(bits).quiet_single());
        }
        singles
    }

    /// The reverse, as [`Half::from_single`] does it.
    #[inline(always)]
    pub(crate) fn narrow<const N: usize>(self, singles: &[f32; N], saturate: bool) -> [u16; N] {
        let mut halves = [0; N];
        #[cfg(target_arch = "x86_64")]
        if self.are_wide && !saturate {
            for (halves, singles) in halves.as_chunks_mut().0.iter_mut().zip(singles.as_chunks().0)
            {
                // SAFETY: only the wide copy gets here.
                *halves = unsafe { x86::narrow(*singles) };
            }
            return halves;
        }
        for (half, &single) in halves.iter_mut().zip(singles) {
            *half = Half::from_single(single, saturate).0;
        }
        halves
    }
}

/// Runs `work` on `target`, with the host's widest vectors.
///
/// `work` is compiled twice, so this is for hot loops only. It must be an `#[inline(always)]` closure. What it
/// writes is an argument and not a capture, because only then is it known to overlap nothing that is read.
#[inline(always)]
pub(crate) fn with_wide_vectors<T, R>(
    target: &mut T,
    work: impl FnOnce(&mut T, Vectors) -> R,
) -> R {
    #[inline(never)]
    fn narrow<T, R>(target: &mut T, work: impl FnOnce(&mut T, Vectors) -> R) -> R {
        work(target, Vectors::BASELINE)
    }
    #[cfg(target_arch = "x86_64")]
    if x86::is_wide() {
        // SAFETY: the host has the features.
        return unsafe { x86::run(target, work) };
    }
    narrow(target, work)
}

/// A function of three arguments, whose safety is that of the closure that it was made from.
pub(crate) type Compiled<A, B, C> = unsafe fn(&A, B, &mut C);

/// The copy of `work` for the host's widest vectors, chosen once instead of at each call.
///
/// `work` must be an `#[inline(always)]` closure that captures nothing.
pub(crate) fn widest<A, B, C, F>(work: F) -> Compiled<A, B, C>
where
    F: Fn(&A, B, &mut C, Vectors) + Copy,
{
    #[cfg(target_arch = "x86_64")]
    if x86::is_wide() {
        return x86::compiled::<A, B, C, F>;
    }
    baseline(work)
}

/// The copy for any host, for what is not worth compiling twice.
pub(crate) fn baseline<A, B, C, F>(_work: F) -> Compiled<A, B, C>
where
    F: Fn(&A, B, &mut C, Vectors) + Copy,
{
    // SAFETY: the caller has shown an `F`.
    |a, b, c| unsafe { another::<F>()(a, b, c, Vectors::BASELINE) }
}

/// # Safety
///
/// A value of `F` has existed, of which this is a copy.
#[inline(always)]
unsafe fn another<F: Copy>() -> F {
    const { assert!(size_of::<F>() == 0) };
    // SAFETY: a type of no size has at most one value, and the caller has seen it.
    unsafe { std::mem::zeroed() }
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;
    use std::mem::transmute;
    use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

    use super::{Vectors, another};

    const WIDE: Vectors = Vectors { are_wide: true };

    /// Set once the features have been found, so that asking again is one load.
    static IS_WIDE: AtomicBool = AtomicBool::new(false);

    #[inline(always)]
    pub(super) fn is_wide() -> bool {
        IS_WIDE.load(Relaxed) || detect()
    }

    #[cold]
    fn detect() -> bool {
        let is_wide = is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("fma")
            && is_x86_feature_detected!("f16c")
            && is_x86_feature_detected!("bmi2");
        if is_wide {
            IS_WIDE.store(true, Relaxed);
        }
        is_wide
    }

    #[target_feature(enable = "avx2,fma,f16c,bmi2")]
    pub(super) fn run<T, R>(target: &mut T, work: impl FnOnce(&mut T, Vectors) -> R) -> R {
        work(target, WIDE)
    }

    /// # Safety
    ///
    /// A value of `F` has existed.
    #[target_feature(enable = "avx2,fma,f16c,bmi2")]
    pub(super) unsafe fn compiled<A, B, C, F>(a: &A, b: B, c: &mut C)
    where
        F: Fn(&A, B, &mut C, Vectors) + Copy,
    {
        // SAFETY: the caller has seen an `F`.
        unsafe { another::<F>()(a, b, c, WIDE) }
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    pub(super) fn signs(words: [u32; 8]) -> u32 {
        // SAFETY: the vector and the array have the same size, and any bits are valid in both.
        _mm256_movemask_ps(unsafe { transmute::<[u32; 8], __m256>(words) }) as u32
    }

    #[inline]
    #[target_feature(enable = "f16c")]
    pub(super) fn widen(halves: [u16; 8]) -> [f32; 8] {
        // SAFETY: the vectors and the arrays have the same sizes, and any bits are valid in both.
        unsafe { transmute(_mm256_cvtph_ps(transmute::<[u16; 8], __m128i>(halves))) }
    }

    #[inline]
    #[target_feature(enable = "f16c")]
    pub(super) fn narrow(singles: [f32; 8]) -> [u16; 8] {
        // SAFETY: the vectors and the arrays have the same sizes, and any bits are valid in both.
        unsafe {
            let singles = transmute::<[f32; 8], __m256>(singles);
            transmute(_mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(singles))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hosts_conversions_give_the_bits_of_the_portable_ones() {
        with_wide_vectors(&mut (), |(), host| {
            for first in (0..=u16::MAX).step_by(8) {
                let halves: [u16; 8] = std::array::from_fn(|index| first + index as u16);
                let singles = Vectors::BASELINE.widen(&halves);
                assert_eq!(host.widen(&halves).map(f32::to_bits), singles.map(f32::to_bits));
                // On each side of the middle between normal values, and at ties of denormal ones.
                for more in [0, 1, 0xfff, 0x1000, 0x1001, 0x2000, 0x10000, 0x20_0000] {
                    let values = singles.map(|value| f32::from_bits(value.to_bits() ^ more));
                    let expected = Vectors::BASELINE.narrow(&values, false);
                    assert_eq!(host.narrow(&values, false), expected, "{values:?}");
                }
            }
        });
    }
}

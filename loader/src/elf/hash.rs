//! The GNU hash table, which finds a symbol with no index of our own to build.

use std::mem::replace;
use std::ops::Range;

use object::{LittleEndian, U32};

use super::{LE, records};

#[derive(Clone, Debug)]
pub(super) struct GnuHash {
    /// The index of the first hashed symbol. Undefined ones come before it.
    first: usize,
    buckets: Range<usize>,
    chains: Range<usize>,
}

#[inline]
fn words<'a>(file: &'a [u8], range: &Range<usize>) -> &'a [U32<LittleEndian>] {
    records(&file[range.clone()])
}

impl GnuHash {
    /// Reads the table at the start of `range`. Returns it with the number of dynamic symbols.
    pub fn parse(file: &[u8], range: Range<usize>) -> Option<(Self, usize)> {
        let [buckets, first, bloom_words, _] =
            words(file, &range).first_chunk::<4>()?.map(|word| word.get(LE) as usize);
        let start = range.start + 16 + bloom_words * 8;
        let end = start + buckets * 4;
        if buckets == 0 || end > range.end {
            return None;
        }
        let table = Self { first, buckets: start..end, chains: end..range.end };
        let count = match words(file, &table.buckets).iter().map(|b| b.get(LE)).max()? {
            0 => first,
            last => table.chain(file, last).last()?.0 + 1,
        };
        Some((table, count))
    }

    /// The same table for `count` symbols, with its parts wherever `place` puts them.
    pub fn moved(
        &self,
        count: usize,
        place: &mut impl FnMut(Range<usize>) -> Range<usize>,
    ) -> Self {
        let Range { start, end } = self.chains;
        let chains = start..end.min(start + 4 * count.saturating_sub(self.first));
        Self { first: self.first, buckets: place(self.buckets.clone()), chains: place(chains) }
    }

    /// The indices of the symbols that may have this name.
    #[inline]
    pub fn candidates(&self, file: &[u8], name: &[u8]) -> impl Iterator<Item = usize> {
        let hash = gnu_hash(name);
        let buckets = words(file, &self.buckets);
        let chain = self.chain(file, buckets[(hash % buckets.len() as u32) as usize].get(LE));
        chain.filter(move |(_, stored)| stored | 1 == hash | 1).map(|(index, _)| index)
    }

    /// The index and hash of each symbol from `start` to the one whose hash has bit 0 set.
    #[inline]
    fn chain(&self, file: &[u8], start: u32) -> impl Iterator<Item = (usize, u32)> {
        let position = (start as usize).checked_sub(self.first).filter(|_| start != 0);
        let rest = position.and_then(|p| words(file, &self.chains).get(p..)).unwrap_or_default();
        let mut previous = 0;
        let hashes = rest.iter().map(|hash| hash.get(LE));
        (start as usize..)
            .zip(hashes.take_while(move |&hash| replace(&mut previous, hash) & 1 == 0))
    }
}

/// The usual hash, four bytes to a step. C++ kernels' names have hundreds.
#[inline]
fn gnu_hash(name: &[u8]) -> u32 {
    let step = |hash: u32, &byte: &u8| hash.wrapping_mul(33).wrapping_add(byte.into());
    let (words, rest) = name.as_chunks::<4>();
    let hash = words.iter().fold(5381_u32, |hash, word| {
        hash.wrapping_mul(33_u32.pow(4)).wrapping_add(word.iter().fold(0, step))
    });
    rest.iter().fold(hash, step)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_hash_is_gnus_at_every_length() {
        let name = "_Z5saxpy\u{ff}fPKfPfj.kd".as_bytes();
        for name in (0..=name.len()).map(|length| &name[..length]) {
            assert_eq!(super::gnu_hash(name), object::elf::gnu_hash(name));
        }
    }
}

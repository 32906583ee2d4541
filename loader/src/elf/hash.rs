//! The GNU hash table, which finds a symbol with no index of our own to build.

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

    /// The indices of the symbols that may have this name.
    pub fn candidates(&self, file: &[u8], name: &str) -> impl Iterator<Item = usize> {
        let hash = object::elf::gnu_hash(name.as_bytes());
        let buckets = words(file, &self.buckets);
        let chain = self.chain(file, buckets[hash as usize % buckets.len()].get(LE));
        chain.filter(move |(_, stored)| stored | 1 == hash | 1).map(|(index, _)| index)
    }

    /// The index and hash of each symbol from `start` to the one whose hash has bit 0 set.
    fn chain(&self, file: &[u8], start: u32) -> impl Iterator<Item = (usize, u32)> {
        let position = (start as usize).checked_sub(self.first).filter(|_| start != 0);
        let rest = position.and_then(|p| words(file, &self.chains).get(p..)).unwrap_or_default();
        let chain = rest.split_inclusive(|hash| hash.get(LE) & 1 != 0).next().unwrap_or_default();
        (start as usize..).zip(chain.iter().map(|hash| hash.get(LE)))
    }
}

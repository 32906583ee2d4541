//! Clang's offload bundles: one file with a code object for each of several targets.

mod compressed;

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

pub(crate) use compressed::{find_compressed, unpacking_tally};

use crate::error::{ensure, file_range, range_within};
use crate::limits::Tally;
use crate::{Error, Result, TargetId, limits};

const MAGIC: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";

/// The magic, the number of entries, and for each its three integers and its id.
const LONGEST_HEADER: u64 =
    MAGIC.len() as u64 + 8 + limits::BUNDLE_ENTRIES * (24 + limits::ENTRY_ID_SIZE);

/// A checked offload bundle. A plain one borrows the file; a compressed one is unpacked.
///
/// ```
/// use hsa_loader::{Bundle, CodeObject};
///
/// let file = std::fs::read("tests/objects/zstd.bundle")?;
/// let bundle = Bundle::parse(&file)?;
/// let entry = bundle.best_entry("gfx906:sramecc+:xnack-".parse()?)?;
/// assert_eq!(CodeObject::parse(entry.bytes)?.target().to_string(), "gfx906:xnack-");
/// assert!(bundle.best_entry("gfx1030".parse()?).is_err());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Bundle<'a> {
    contents: Cow<'a, [u8]>,
    entries: Vec<EntryRanges>,
    file_size: usize,
}

#[derive(Clone)]
struct EntryRanges {
    id: Range<usize>,
    bytes: Range<usize>,
}

/// One entry of a bundle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BundleEntry<'a> {
    /// The id, such as `hipv4-amdgcn-amd-amdhsa--gfx906:xnack-`. It may hold control characters.
    pub id: &'a str,
    /// The target in the id. `None` for the host's entry and for an unknown processor.
    pub target: Option<TargetId>,
    /// The contents, usually a code object.
    pub bytes: &'a [u8],
}

impl<'a> Bundle<'a> {
    /// Whether `file` starts as a plain or a compressed bundle does.
    pub fn is_bundle(file: &[u8]) -> bool {
        file.starts_with(MAGIC) || file.starts_with(compressed::MAGIC)
    }

    /// Reads the bundle at the start of `file`. Other bytes may follow it.
    pub fn parse(file: &'a [u8]) -> Result<Self> {
        Self::parse_counted(file, &mut unpacking_tally(file))
    }

    /// For one of several bundles in a file, which share the limit on what it unpacks to.
    pub(crate) fn parse_counted(file: &'a [u8], unpacked: &mut Tally) -> Result<Self> {
        if file.starts_with(compressed::MAGIC) {
            compressed::unpack(file, unpacked)
        } else {
            let (entries, file_size) = read_entries(file, file.len() as u64)?;
            Ok(Self { contents: file.into(), entries, file_size })
        }
    }

    /// How many bytes of the file the bundle takes, for walking a section that holds several.
    pub fn file_size(&self) -> usize {
        self.file_size
    }

    /// Whether the file was compressed.
    pub fn is_compressed(&self) -> bool {
        matches!(self.contents, Cow::Owned(_))
    }

    /// The entries, in the file's order.
    pub fn entries(&self) -> impl Iterator<Item = BundleEntry<'_>> {
        self.entries.iter().map(|ranges| self.entry(ranges))
    }

    /// The entry that suits `gpu` best: its own processor before a generic one, then the most
    /// features set, then the first.
    pub fn best_entry(&self, gpu: TargetId) -> Result<BundleEntry<'_>> {
        self.best(gpu).map(|ranges| self.entry(ranges))
    }

    pub(crate) fn into_best_entry(self, gpu: TargetId) -> Result<Cow<'a, [u8]>> {
        let range = self.best(gpu)?.bytes.clone();
        Ok(match self.contents {
            Cow::Borrowed(file) => file[range].into(),
            Cow::Owned(mut unpacked) => {
                unpacked.truncate(range.end);
                unpacked.drain(..range.start);
                unpacked.shrink_to_fit();
                unpacked.into()
            }
        })
    }

    fn entry(&self, ranges: &EntryRanges) -> BundleEntry<'_> {
        let id = str::from_utf8(&self.contents[ranges.id.clone()]).unwrap_or_default();
        BundleEntry { id, target: target_in(id), bytes: &self.contents[ranges.bytes.clone()] }
    }

    fn best(&self, gpu: TargetId) -> Result<&EntryRanges> {
        let suitable = self.entries.iter().filter_map(|ranges| {
            let target = self.entry(ranges).target.filter(|target| target.runs_on(gpu).is_ok())?;
            let open = [target.xnack(), target.sramecc()].iter().filter(|f| !f.is_set()).count();
            Some(((target.processor().is_generic(), open), ranges))
        });
        suitable.min_by_key(|(rank, _)| *rank).map(|(_, ranges)| ranges).ok_or_else(|| {
            Error::NoBundleEntry { gpu, entries: self.entries().map(|e| e.id.into()).collect() }
        })
    }
}

impl fmt::Debug for Bundle<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.entries().map(|entry| entry.id)).finish()
    }
}

/// Where the first plain bundle in any data starts. Programs that read bundles hold the magic too.
pub(crate) fn find_plain(data: &[u8]) -> Option<usize> {
    const MOST_FALSE_STARTS: usize = 16;
    memchr::memmem::find_iter(data, MAGIC).take(MOST_FALSE_STARTS).find(|&start| {
        let bundle = Bundle::parse(&data[start..]);
        bundle.is_ok_and(|bundle| bundle.entries().any(|entry| entry.id.contains("amdgcn")))
    })
}

/// An id is `KIND-TRIPLE-TARGET`, where the triple has three parts or four.
fn target_in(id: &str) -> Option<TargetId> {
    let (_kind, rest) = id.split_once('-')?;
    let rest = rest.strip_prefix("amdgcn-amd-amdhsa-")?;
    rest[rest.find("gfx")?..].parse().ok()
}

/// Returns the entries and where the last of them ends. Of the bundle's `length` bytes, `file` needs
/// to hold only the header.
fn read_entries(file: &[u8], length: u64) -> Result<(Vec<EntryRanges>, usize)> {
    let mut header = Fields { file, position: 0 };
    if file[header.bytes(MAGIC.len() as u64)?] != *MAGIC {
        return Err(Error::WrongFormat("it lacks the magic string of an offload bundle".into()));
    }
    let mut entries = Vec::new();
    let (mut end, mut total) = (0, 0_u64);
    let count = header.integer(8)?;
    limits::check("the number of the bundle's entries", count, limits::BUNDLE_ENTRIES)?;
    for index in 0..count {
        let (offset, size, id_size) = (header.integer(8)?, header.integer(8)?, header.integer(8)?);
        limits::check("the length of an entry's id", id_size, limits::ENTRY_ID_SIZE)?;
        let id = header.bytes(id_size)?;
        ensure!(
            str::from_utf8(&file[id.clone()]).is_ok_and(|id| !id.is_empty()),
            "the id of bundle entry {index} is empty or not UTF-8"
        );
        let bytes = range_within(length, "an entry of the bundle", offset, size)?;
        total += size;
        end = end.max(bytes.end);
        entries.push(EntryRanges { id, bytes });
    }
    // Entries that repeat one object would make a small file take long to read.
    ensure!(total <= end as u64, "the bundle's entries overlap");
    Ok((entries, end.max(header.position)))
}

/// Reads the consecutive fields of a bundle's header.
struct Fields<'a> {
    file: &'a [u8],
    position: usize,
}

impl Fields<'_> {
    fn bytes(&mut self, size: u64) -> Result<Range<usize>> {
        let range = file_range(self.file, "the bundle's header", self.position as u64, size)?;
        self.position = range.end;
        Ok(range)
    }

    /// A little-endian integer of `width` bytes.
    fn integer(&mut self, width: u64) -> Result<u64> {
        let bytes = &self.file[self.bytes(width)?];
        Ok(bytes.iter().rfold(0, |value, &byte| value << 8 | u64::from(byte)))
    }
}

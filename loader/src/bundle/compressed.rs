//! Compressed bundles (`CCOB`), versions 1 to 3.
//!
//! The header holds the magic, a 16-bit version and method, the file's size (not in version 1), the
//! unpacked size, and the first 8 bytes of the unpacked bundle's MD5. The two sizes have 32 bits, or
//! 64 from version 3 on.

use std::fmt::Display;
use std::io::Read;

use flate2::bufread::ZlibDecoder;
use md5::{Digest, Md5};
use ruzstd::decoding::StreamingDecoder;

use super::{Bundle, Fields, LONGEST_HEADER, read_entries};
use crate::error::{ensure, file_range};
use crate::limits::Tally;
use crate::{Error, Result, limits};

pub(super) const MAGIC: &[u8] = b"CCOB";

const ZLIB: u64 = 0;
const ZSTD: u64 = 1;

/// Counts what the bundles of `file` unpack to, so that a small file cannot cost much.
pub(crate) fn unpacking_tally(file: &[u8]) -> Tally {
    let earned = limits::UNPACKING_RATIO.saturating_mul(file.len() as u64);
    let limit = earned.saturating_add(limits::UNPACKING_BASE);
    Tally::new("what a compressed file of this size unpacks to", limit)
}

/// Where the first compressed bundle in any data starts: the magic, a version and a method.
pub(crate) fn find_compressed(data: &[u8]) -> Option<usize> {
    memchr::memmem::find_iter(data, MAGIC)
        .find(|&start| matches!(data[start + MAGIC.len()..], [1..=3, 0, 0 | 1, 0, ..]))
}

pub(super) fn unpack(file: &[u8], unpacked: &mut Tally) -> Result<Bundle<'static>> {
    let unsupported = |what| Error::Unsupported(format!("it is a compressed bundle of {what}"));
    let mut header = Fields { file, position: MAGIC.len() };
    let (version, method) = (header.integer(2)?, header.integer(2)?);
    let (file_size, size) = match version {
        1 => (file.len() as u64, header.integer(4)?),
        2 => (header.integer(4)?, header.integer(4)?),
        3 => (header.integer(8)?, header.integer(8)?),
        _ => return Err(unsupported(format!("version {version}; 1 to 3 are read"))),
    };
    let hash = &file[header.bytes(8)?];
    limits::check("the bundle's decompressed size", size, limits::DECOMPRESSED_SIZE)?;
    let end = file_range(file, "the compressed bundle", 0, file_size)?.end;
    ensure!(header.position <= end, "the compressed bundle is smaller than its own header");

    unpacked.add(size)?;

    let mut stream = &file[header.position..end];
    let mut decoder: Box<dyn Read> = match method {
        ZLIB => Box::new(ZlibDecoder::new(&mut stream)),
        ZSTD => Box::new(StreamingDecoder::new(&mut stream).map_err(undecodable)?),
        _ => return Err(unsupported(format!("method {method}, neither zlib nor zstd"))),
    };
    // Memory grows with what arrives, not with what a header claims, and the list of entries is
    // judged before their contents are unpacked. One byte too many shows a false size.
    let mut contents = Vec::new();
    let mut read_up_to = |length: u64, contents: &mut Vec<u8>| {
        let mut part = decoder.by_ref().take(length.min(size + 1) - contents.len() as u64);
        part.read_to_end(contents).map_err(undecodable)?;
        ensure!(
            contents.len() as u64 == length.min(size),
            "the bundle does not decompress to the {size} bytes that its header states"
        );
        Ok(())
    };
    read_up_to(LONGEST_HEADER, &mut contents)?;
    let (entries, _) = read_entries(&contents, size)?;
    read_up_to(u64::MAX, &mut contents)?;
    drop(decoder);
    // Clang writes no checksum into the zstd stream, so only this shows a changed instruction.
    ensure!(
        Md5::digest(&contents).starts_with(hash),
        "the bundle's contents do not match the hash in its header"
    );
    let file_size = if version == 1 { end - stream.len() } else { end };
    Ok(Bundle { contents: contents.into(), entries, file_size })
}

fn undecodable(error: impl Display) -> Error {
    let reason: String = error.to_string().chars().take(300).collect();
    Error::Damaged(format!("the bundle does not decompress: {reason}"))
}

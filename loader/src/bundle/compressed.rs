//! Compressed bundles (`CCOB`), versions 1 to 3.
//!
//! The header holds the magic, a 16-bit version and method, the file's size (not in version 1), the
//! unpacked size and a 64-bit hash. The two sizes have 32 bits, or 64 from version 3 on.

use std::io::{self, Read};

use flate2::bufread::ZlibDecoder;
use ruzstd::decoding::StreamingDecoder;

use super::Fields;
use crate::error::{ensure, file_range};
use crate::{Error, Result, limits};

pub(super) const MAGIC: &[u8] = b"CCOB";

const ZLIB: u64 = 0;
const ZSTD: u64 = 1;

/// Returns the plain bundle, and how many bytes of `file` the compressed one takes.
pub(super) fn unpack(file: &[u8]) -> Result<(Vec<u8>, usize)> {
    let unsupported = |what| Error::Unsupported(format!("it is a compressed bundle of {what}"));
    let mut header = Fields { file, position: MAGIC.len() };
    let (version, method) = (header.integer(2)?, header.integer(2)?);
    let (file_size, size) = match version {
        1 => (file.len() as u64, header.integer(4)?),
        2 => (header.integer(4)?, header.integer(4)?),
        3 => (header.integer(8)?, header.integer(8)?),
        _ => return Err(unsupported(format!("version {version}; 1 to 3 are read"))),
    };
    let _hash = header.integer(8)?;
    limits::check("the bundle's decompressed size", size, limits::DECOMPRESSED_SIZE)?;
    let end = file_range(file, "the compressed bundle", 0, file_size)?.end;
    ensure!(header.position <= end, "the compressed bundle is smaller than its own header");

    let mut stream = &file[header.position..end];
    let contents = match method {
        ZLIB => read_past(ZlibDecoder::new(&mut stream), size),
        ZSTD => StreamingDecoder::new(&mut stream)
            .map_err(io::Error::other)
            .and_then(|decoder| read_past(decoder, size)),
        _ => return Err(unsupported(format!("method {method}, neither zlib nor zstd"))),
    }
    .map_err(|error| Error::Damaged(format!("the bundle does not decompress: {error}")))?;
    ensure!(
        contents.len() as u64 == size,
        "the bundle does not decompress to the {size} bytes that its header states"
    );
    Ok((contents, if version == 1 { end - stream.len() } else { end }))
}

/// Reads one byte more than `size` at most. Memory grows with what arrives, not with what a header
/// claims.
fn read_past(decoder: impl Read, size: u64) -> io::Result<Vec<u8>> {
    let mut contents = Vec::new();
    decoder.take(size + 1).read_to_end(&mut contents)?;
    Ok(contents)
}

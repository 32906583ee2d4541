//! Reads MessagePack in place, so that what is skipped costs no memory.

use rmp::{Marker, decode};

use crate::error::Quoted;
use crate::limits::Tally;
use crate::{Error, Result, limits};

pub(super) struct Reader<'a> {
    rest: &'a [u8],
    depth: u64,
    /// The key that was read last, for messages.
    key: &'a str,
    /// What has been decoded, which can take far more memory than its encoding.
    text: Tally,
    pub arguments: Tally,
}

impl<'a> Reader<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        let text = Tally::new("the total length of the metadata's strings", limits::TEXT_SIZE);
        let arguments = Tally::new("the number of the kernels' arguments", limits::ARGUMENTS);
        Self { rest: bytes, depth: 0, key: "", text, arguments }
    }

    /// Moves to another document, which counts towards the same limits.
    pub fn continue_with(&mut self, bytes: &'a [u8]) {
        (self.rest, self.key) = (bytes, "");
    }

    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }

    pub fn expected(&self, what: &str) -> Error {
        Error::Metadata(match self.key {
            "" => format!("expected {what} at its start"),
            key => format!("expected {what} after the key {}", Quoted(key)),
        })
    }

    fn take(&mut self, count: usize) -> Result<&'a [u8]> {
        self.rest.split_off(..count).ok_or_else(|| self.expected("more bytes"))
    }

    fn str_bytes(&mut self) -> Result<&'a [u8]> {
        let length = decode::read_str_len(&mut self.rest).map_err(|_| self.expected("a string"))?;
        self.take(length as usize)
    }

    pub fn str(&mut self) -> Result<&'a str> {
        str::from_utf8(self.str_bytes()?).map_err(|_| self.expected("UTF-8 text"))
    }

    /// Owned text. A `printf` format may be in any encoding, which is no reason to refuse a file.
    pub fn string(&mut self) -> Result<String> {
        let bytes = self.str_bytes()?;
        limits::check(
            "the length of a string in the metadata",
            bytes.len() as u64,
            limits::NAME_SIZE,
        )?;
        let text = String::from_utf8_lossy(bytes).into_owned();
        self.text.add(text.len() as u64)?;
        Ok(text)
    }

    pub fn integer(&mut self) -> Result<u32> {
        decode::read_int(&mut self.rest).map_err(|_| self.expected("an unsigned 32-bit integer"))
    }

    /// Compilers write some flags as booleans and others as 0 or 1.
    pub fn flag(&mut self) -> Result<bool> {
        match Marker::from_u8(self.take(1)?[0]) {
            Marker::True | Marker::FixPos(1) => Ok(true),
            Marker::False | Marker::FixPos(0) => Ok(false),
            _ => Err(self.expected("a boolean")),
        }
    }

    pub fn integers<const N: usize>(&mut self) -> Result<[u32; N]> {
        if decode::read_array_len(&mut self.rest).ok() != Some(N as u32) {
            return Err(self.expected(&format!("{N} integers")));
        }
        let mut integers = [0; N];
        for integer in &mut integers {
            *integer = self.integer()?;
        }
        Ok(integers)
    }

    /// Calls `item` to read each element.
    pub fn array(&mut self, item: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        let count =
            decode::read_array_len(&mut self.rest).map_err(|_| self.expected("an array"))?;
        self.nested(count, item)
    }

    /// Calls `field` to read the value of each key.
    pub fn map(&mut self, mut field: impl FnMut(&'a str, &mut Self) -> Result<()>) -> Result<()> {
        let count = decode::read_map_len(&mut self.rest).map_err(|_| self.expected("a map"))?;
        self.nested(count, |reader| {
            reader.key = reader.str()?;
            field(reader.key, reader)
        })
    }

    fn nested(&mut self, count: u32, mut item: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        self.depth += 1;
        limits::check("the metadata's nesting depth", self.depth, limits::METADATA_NESTING)?;
        (0..count).try_for_each(|_| item(self))?;
        self.depth -= 1;
        Ok(())
    }

    /// Passes over one value of any type.
    pub fn skip(&mut self) -> Result<()> {
        use Marker::*;
        let marker = Marker::from_u8(self.take(1)?[0]);
        let length = match marker {
            FixPos(_) | FixNeg(_) | Null | True | False => 0,
            U8 | I8 => 1,
            U16 | I16 | FixExt1 => 2,
            FixExt2 => 3,
            U32 | I32 | F32 => 4,
            FixExt4 => 5,
            U64 | I64 | F64 => 8,
            FixExt8 => 9,
            FixExt16 => 17,
            FixStr(length) | FixArray(length) | FixMap(length) => length.into(),
            Str8 | Bin8 | Ext8 => self.length(1)?,
            Str16 | Bin16 | Ext16 | Array16 | Map16 => self.length(2)?,
            Str32 | Bin32 | Ext32 | Array32 | Map32 => self.length(4)?,
            Reserved => return Err(self.expected("a value")),
        };
        match marker {
            FixArray(_) | Array16 | Array32 => self.nested(length, Self::skip),
            FixMap(_) | Map16 | Map32 => self.nested(length, |r| r.skip().and_then(|()| r.skip())),
            Ext8 | Ext16 | Ext32 => self.take(length as usize + 1).map(drop),
            _ => self.take(length as usize).map(drop),
        }
    }

    fn length(&mut self, width: usize) -> Result<u32> {
        Ok(self.take(width)?.iter().fold(0, |length, &byte| length << 8 | u32::from(byte)))
    }
}

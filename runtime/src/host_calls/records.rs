//! Turns the records of a `printf` buffer into the messages that a call to the host would send.
//!
//! A record names its format, which is in the code object's metadata. There OpenCL's compiler writes
//! `id:count:size:...:format`, with the size of each argument, and HIP's writes `0:0:hash,format`.

use std::collections::HashMap;
use std::os::fd::RawFd;

use zerocopy::IntoBytes;

use super::opencl_format::OpenClFormat;
use super::printf::take_while;

/// The bits of the word that starts a record of HIP's. The record's size lies above them.
const TO_STANDARD_ERROR: u32 = 1;
const HAS_HASH: u32 = 2;

/// A code object's formats.
#[derive(Default)]
pub struct Formats {
    /// `None` if objects that were linked together gave the id to different formats.
    by_id: HashMap<u32, Option<OpenClFormat>>,
    by_hash: HashMap<u64, String>,
}

impl Formats {
    /// A line that cannot be read is left out, so only a record that names it is an error.
    pub fn new(lines: &[String]) -> Self {
        let mut formats = Self::default();
        lines.iter().for_each(|line| _ = formats.add(line));
        formats
    }

    fn add(&mut self, line: &str) -> Option<()> {
        if let Some(rest) = line.strip_prefix("0:0:") {
            let (hash, text) = rest.split_once(',')?;
            self.by_hash.insert(u64::from_str_radix(hash, 16).ok()?, text.into());
            return Some(());
        }
        let (numbers, text) = line.rsplit_once(':')?;
        let mut numbers = numbers.split(':');
        let id = numbers.next()?.parse().ok()?;
        let sizes: Vec<_> = numbers.skip(1).map(|size| size.parse().ok()).collect::<Option<_>>()?;
        let format = Some(OpenClFormat::new(text, &sizes));
        let is_clash = self.by_id.get(&id).is_some_and(|earlier| *earlier != format);
        self.by_id.insert(id, format.filter(|_| !is_clash));
        Some(())
    }

    /// Consumes a record. Returns where its text goes, and its message.
    pub fn take_record(&self, records: &mut &[u8]) -> Option<(RawFd, Vec<u64>)> {
        let first = number(records.split_off(..4)?) as u32;
        if self.by_hash.is_empty() {
            let format = self.by_id.get(&first)?.as_ref()?;
            return Some((
                libc::STDOUT_FILENO,
                format.message(records.split_off(..format.bytes)?)?,
            ));
        }
        let mut body = records.split_off(..(first as usize >> 2).checked_sub(4)?)?;
        let mut message = match first & HAS_HASH {
            0 => Vec::new(),
            _ => string(self.by_hash.get(&number(body.split_off(..8)?))?.as_bytes()),
        };
        message.extend(body.chunks(8).map(number));
        let is_error = first & TO_STANDARD_ERROR != 0;
        Some((if is_error { libc::STDERR_FILENO } else { libc::STDOUT_FILENO }, message))
    }
}

pub(super) fn number(bytes: &[u8]) -> u64 {
    bytes.iter().rfold(0, |number, &byte| number << 8 | u64::from(byte))
}

/// The text up to any NUL, padded to whole words with at least one.
pub(super) fn string(mut text: &[u8]) -> Vec<u64> {
    let text = take_while(&mut text, |byte| byte != 0);
    let mut words = vec![0; text.len() / 8 + 1];
    words.as_mut_bytes()[..text.len()].copy_from_slice(text);
    words
}

#[cfg(test)]
mod tests {
    use super::super::printf;
    use super::*;

    fn printed(lines: &[&str], mut record: &[u8]) -> Option<(RawFd, String)> {
        let formats = Formats::new(&lines.iter().map(|&line| line.into()).collect::<Vec<_>>());
        let (descriptor, message) = formats.take_record(&mut record)?;
        assert!(record.is_empty());
        Some((descriptor, String::from_utf8(printf::format(&message)?).unwrap()))
    }

    #[test]
    fn hips_records_carry_a_hash_or_the_format() {
        let lines = ["0:0:700000005,a: %d\n"];
        let hashed = [20 << 2 | HAS_HASH, 5, 7, -3_i32 as u32, 0];
        assert_eq!(printed(&lines, hashed.as_bytes()), Some((1, "a: -3\n".into())));
        let spelt = [20 << 2 | TO_STANDARD_ERROR, u32::from_le_bytes(*b"%x\0\0"), 0, 255, 0];
        assert_eq!(printed(&lines, spelt.as_bytes()), Some((2, "ff".into())));
        for damaged in [[0, 0, 0], [12 << 2 | HAS_HASH, 1, 1], [16 << 2, 0, 0]] {
            assert_eq!(printed(&lines, damaged.as_bytes()), None);
        }
    }

    #[test]
    fn a_string_that_fills_its_words_is_read_with_or_without_its_nul() {
        let expect = |record: &[u8], text: &str| {
            let record = [&[1, 0, 0, 0], record].concat();
            assert_eq!(printed(&["1:3:8:4:8:%s %d %s"], &record), Some((1, text.into())));
        };
        expect(b"four\0\0\0\0A\0\0\0more\0\0\0\0", "four 65 more");
        expect(b"fourA\0\0\0more\xa5\xa5\xa5\xa5\xa5\xa5\xa5\xa5", "four 65 more");
        expect(b"fourA\0\0\0hello\0\0\0\xa5\xa5\xa5\xa5", "four 65 hello");
        expect(b"fourA\0\0\0B\0\0\0more\xa5\xa5\xa5\xa5", "fourA 66 more");
    }

    #[test]
    fn a_record_of_opencls_needs_exactly_one_format_that_suits_it() {
        let record = [1_u32, 9];
        assert_eq!(printed(&["1:1:4:%d", "1:1:4:%d"], record.as_bytes()), Some((1, "9".into())));
        for lines in [
            &["1:1:4:%d", "1:1:4:%x", "1:1:4:%d"][..],
            &["2:1:4:%d"],
            &["1:1:8:%ld"],
            &["1:1:4:%d %d"],
            &["1:1:4:%v8hhd"],
        ] {
            assert_eq!(printed(lines, record.as_bytes()), None, "{lines:?}");
        }
    }
}

//! Carries records from each traced process to `hsa trace`, through a ring in a file that both map.
//!
//! A record is published by the store of the write position, so a crash at any point leaves whole
//! records. A full ring makes the writer wait. Each side holds a file lock for as long as it lives:
//! the writer on its ring, and the reader on the folder.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;

use memmap2::{MmapOptions, MmapRaw};

use super::record::{Numbers, Record};
use crate::time;

/// Names the folder in which a process makes its ring.
pub const FOLDER_VARIABLE: &str = "HSA_TRACE_FOLDER";

/// It changes with the format.
const EXTENSION: &str = "ring1";
const RING_WORDS: usize = 1 << 19;
/// Longer text is cut.
const LONGEST_TEXT: usize = 64 << 10;
const PAUSE_WHEN_FULL: Duration = Duration::from_micros(200);

/// The positions count words, and never wrap. A record is its text's length, numbers and text.
#[repr(C)]
struct RecordRing {
    written: AtomicU64,
    _apart: [AtomicU64; 15],
    read: AtomicU64,
    words: [AtomicU64; RING_WORDS],
}

fn record_words(text_bytes: usize) -> u64 {
    (size_of::<u64>() + size_of::<Numbers>() + text_bytes).div_ceil(8) as u64
}

struct MappedRing(MmapRaw);

impl MappedRing {
    fn new(file: &File) -> io::Result<Self> {
        if file.metadata()?.len() != size_of::<RecordRing>() as u64 {
            return Err(io::ErrorKind::InvalidData.into());
        }
        MmapOptions::new().len(size_of::<RecordRing>()).map_raw(file).map(Self)
    }

    fn ring(&self) -> &RecordRing {
        // SAFETY: the mapping is as long as a ring, which is all atomics, so any bytes are valid.
        unsafe { &*self.0.as_ptr().cast() }
    }

    fn word(&self, position: u64) -> &AtomicU64 {
        &self.ring().words[position as usize % RING_WORDS]
    }
}

pub struct Writer {
    mapping: MappedRing,
    folder: PathBuf,
}

impl Writer {
    pub fn create(folder: &Path) -> io::Result<Self> {
        let path = folder.join(format!("{}-{}", time::now(), std::process::id()));
        let file = File::create_new(&path)?;
        file.lock()?;
        // On a full disk, a store to a hole in the file would be a bus error.
        nix::fcntl::posix_fallocate(&file, 0, size_of::<RecordRing>() as i64)?;
        // The mapping keeps the file open, and so locked, whatever descriptors the program closes.
        let mapping = MappedRing::new(&file)?;
        fs::rename(&path, path.with_extension(EXTENSION))?;
        Ok(Self { mapping, folder: folder.to_owned() })
    }

    /// As [`Self::create`], with the record that names this process.
    pub fn for_this_process(folder: &Path) -> io::Result<Self> {
        let (mut writer, name) =
            (Self::create(folder)?, fs::read("/proc/self/comm").unwrap_or_default());
        let name = String::from_utf8_lossy(&name);
        writer.write(Record::Process { id: std::process::id(), name: name.trim_end() });
        Ok(writer)
    }

    /// Returns false if the ring is full and its reader has gone.
    pub fn write(&mut self, record: Record<'_>) -> bool {
        let (numbers, text) = record.encode();
        let text = &text.as_bytes()[..text.floor_char_boundary(LONGEST_TEXT)];
        let ring = self.mapping.ring();
        let start = ring.written.load(Relaxed);
        let end = start.wrapping_add(record_words(text.len()));
        // Acquire: the reader is done with the words that are about to be overwritten.
        while end.wrapping_sub(ring.read.load(Acquire)) > RING_WORDS as u64 {
            match File::open(&self.folder) {
                Ok(folder) if folder.try_lock_shared().is_ok() => return false,
                Err(error) if error.kind() == io::ErrorKind::NotFound => return false,
                _ => std::thread::sleep(PAUSE_WHEN_FULL),
            }
        }
        let pack = |bytes: &[u8]| bytes.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte));
        let words = [text.len() as u64].into_iter().chain(numbers).chain(text.chunks(8).map(pack));
        for (offset, word) in (0..).zip(words) {
            self.mapping.word(start.wrapping_add(offset)).store(word, Relaxed);
        }
        ring.written.store(end, Release);
        true
    }
}

/// Where writers put their rings. They wait for room only while this lives.
pub struct Folder {
    path: PathBuf,
    _lock: File,
}

impl Folder {
    pub fn new(path: &Path) -> io::Result<Self> {
        let lock = File::open(path)?;
        lock.lock()?;
        Ok(Self { path: path.to_owned(), _lock: lock })
    }

    /// Takes the rings that have appeared out of the folder.
    pub fn take_new(&self) -> io::Result<Vec<io::Result<Reader>>> {
        let entries = fs::read_dir(&self.path)?.flatten().map(|entry| entry.path());
        let mut paths: Vec<_> =
            entries.filter(|it| it.extension() == Some(EXTENSION.as_ref())).collect();
        paths.sort();
        let open = |path| {
            let file = File::options().read(true).write(true).open(&path);
            fs::remove_file(&path)?;
            let file = file?;
            Ok(Reader { mapping: MappedRing::new(&file)?, file, position: 0 })
        };
        Ok(paths.into_iter().map(open).collect())
    }
}

pub struct Reader {
    mapping: MappedRing,
    file: File,
    position: u64,
}

/// The traced program has written over its ring.
#[derive(Debug, PartialEq)]
pub struct Damaged;

impl Reader {
    /// Whether no more can come than is in the ring now.
    pub fn has_ended(&self) -> bool {
        self.file.try_lock_shared().is_ok()
    }

    /// Visits the records that are there now, and returns their number. After an error the rest of
    /// those are skipped.
    pub fn read(&mut self, mut visit: impl FnMut(Record<'_>)) -> Result<usize, Damaged> {
        let ring = self.mapping.ring();
        let end = ring.written.load(Acquire);
        let (mut count, mut text) = (0, Vec::new());
        while self.position != end {
            let (start, left) = (self.position, end.wrapping_sub(self.position));
            let word =
                |offset: usize| self.mapping.word(start.wrapping_add(offset as u64)).load(Relaxed);
            let bytes = word(0) as usize;
            let fits =
                left <= RING_WORDS as u64 && bytes <= LONGEST_TEXT && record_words(bytes) <= left;
            let numbers: Numbers = std::array::from_fn(|position| word(1 + position));
            let record = fits.then(|| {
                text.clear();
                text.extend(
                    (1 + numbers.len()..).flat_map(|it| word(it).to_le_bytes()).take(bytes),
                );
                Record::decode(numbers, str::from_utf8(&text).ok()?)
            });
            let record = record.flatten();
            self.position = record.map_or(end, |_| start.wrapping_add(record_words(bytes)));
            ring.read.store(self.position, Release);
            visit(record.ok_or(Damaged)?);
            count += 1;
        }
        Ok(count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Rig {
        path: PathBuf,
        folder: Option<Folder>,
    }

    impl Rig {
        fn new(name: &str) -> (Self, Writer, Reader) {
            let path =
                std::env::temp_dir().join(format!("hsa-journal-{}-{name}", std::process::id()));
            fs::create_dir_all(&path).unwrap();
            let (folder, writer) = (Folder::new(&path).unwrap(), Writer::create(&path).unwrap());
            let reader = folder.take_new().unwrap().pop().unwrap().unwrap();
            (Self { path, folder: Some(folder) }, writer, reader)
        }
    }

    impl Drop for Rig {
        fn drop(&mut self) {
            fs::remove_dir(&self.path).unwrap();
        }
    }

    fn sample(number: u64, text: &str) -> Record<'_> {
        let (small, text) = (number as u32, &text[..number as usize % text.len()]);
        let (work, time, end) = (number, number + 1, number + 2);
        let (grid, group) = ([small, u32::MAX, 1], [1, 2, u16::MAX]);
        match number % 7 {
            0 => Record::Process { id: small, name: text },
            1 => Record::Thread { id: small, name: text },
            2 => Record::Call { thread: small, start: time, end, is_nested: true, function: text },
            3 => Record::Kernel { work, time, gpu: 3, queue: end, grid, group, symbol: text },
            4 => Record::Copy { work, time, bytes: end, from: None, to: Some(0) },
            5 => Record::Finished { work, start: time, end },
            _ => Record::Abandoned { work },
        }
    }

    #[test]
    fn records_arrive_whole_and_in_order_around_the_ring() {
        const COUNT: u64 = 20_000;
        let (_rig, mut writer, mut reader) = Rig::new("order");
        let text = &"0123456789".repeat(100);
        assert!(!reader.has_ended());
        let mut next = 0;
        std::thread::scope(|scope| {
            scope.spawn(move || (0..COUNT).for_each(|it| assert!(writer.write(sample(it, text)))));
            loop {
                let has_ended = reader.has_ended();
                let check = |record: Record<'_>| {
                    assert_eq!(record, sample(next, text));
                    next += 1;
                };
                reader.read(check).unwrap();
                if has_ended {
                    break;
                }
                std::thread::yield_now();
            }
        });
        assert_eq!(next, COUNT);
        assert!(reader.position > RING_WORDS as u64);
    }

    #[test]
    fn a_writer_does_not_wait_for_a_reader_that_has_gone() {
        let (mut rig, mut writer, _reader) = Rig::new("gone");
        rig.folder = None;
        let name = &"é".repeat(LONGEST_TEXT);
        let accepted = (0..).take_while(|_| writer.write(Record::Thread { id: 1, name })).count();
        assert_eq!(accepted as u64, RING_WORDS as u64 / record_words(LONGEST_TEXT));
    }

    #[test]
    fn damage_costs_only_the_records_that_were_waiting() {
        let (_rig, mut writer, mut reader) = Rig::new("damage");
        for (offset, value) in [(0, u64::MAX), (0, 100), (1, 99), (9, u64::MAX)] {
            let record = Record::Thread { id: 1, name: "main" };
            assert!(writer.write(record));
            writer.mapping.word(reader.position + offset).store(value, Relaxed);
            assert_eq!(reader.read(|_| panic!()), Err(Damaged));
            assert!(writer.write(record));
            assert_eq!(reader.read(|it| assert_eq!(it, record)), Ok(1));
        }
    }
}

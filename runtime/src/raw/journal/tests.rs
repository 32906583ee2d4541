use super::*;

struct Rig {
    path: PathBuf,
    folder: Option<Folder>,
}

impl Rig {
    fn new(name: &str) -> (Self, Writer, Reader) {
        let path = std::env::temp_dir().join(format!("hsa-journal-{}-{name}", std::process::id()));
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

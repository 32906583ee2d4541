//! Writes an offload bundle. It is not compressed, so that loading it copies nothing.

use hsa_loader::TargetId;

const MAGIC: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
/// An entry's offset, its size and the length of its id.
const ENTRY_HEADER: usize = 3 * size_of::<u64>();

pub(crate) fn pack(objects: &[(TargetId, Vec<u8>)]) -> Vec<u8> {
    let ids: Vec<_> = objects.iter().map(|(it, _)| format!("hipv4-{}", it.isa_name())).collect();
    let mut file = [MAGIC, &(objects.len() as u64).to_le_bytes()].concat();
    let mut offset = file.len() + ids.iter().map(|id| ENTRY_HEADER + id.len()).sum::<usize>();
    for (id, (_, object)) in ids.iter().zip(objects) {
        for number in [offset, object.len(), id.len()] {
            file.extend((number as u64).to_le_bytes());
        }
        file.extend(id.as_bytes());
        offset += object.len();
    }
    objects.iter().for_each(|(_, object)| file.extend(object));
    file
}

#[test]
fn the_loader_finds_each_gpus_entry() -> hsa_loader::Result<()> {
    let file = pack(&[("gfx90a:xnack-".parse()?, vec![1]), ("gfx11-generic".parse()?, vec![2, 3])]);
    let bundle = hsa_loader::Bundle::parse(&file)?;
    assert_eq!(bundle.best_entry("gfx90a:sramecc+:xnack-".parse()?)?.bytes, [1]);
    assert_eq!(bundle.best_entry("gfx1102".parse()?)?.bytes, [2, 3]);
    Ok(())
}

//! Copies of rows and slices.

use hsa_core::HostAddress;
use hsa_core::context::Pitched;
use hsa_core::machine::{Coherence, GpuIndex};
use hsa_core::memory::Pinned;
use hsa_core::transfer::{BoxSize, End, Place, Request};

use crate::rig::{Rig, VRAM};

#[test]
fn pinned_memory_takes_rows_at_any_alignment() {
    let rig = Rig::new("gfx1100", "");
    let session = &rig.session;
    let pattern: Vec<u8> = (0..200).collect();
    let (source, mut target) = (session.memory().allocate(VRAM, 200).unwrap(), vec![0_u8; 100]);
    // SAFETY: the memory is new, and this long.
    unsafe { session.gpus()[0].write(source.address(), &pattern) }.unwrap();
    // SAFETY: the vector outlives the pin, and the rows lie within both sides.
    unsafe {
        let host = HostAddress(target.as_mut_ptr().add(1) as u64);
        let pin = Pinned::new(session.connection(), host, 99, Coherence::Fine, &[GpuIndex::FIRST])
            .unwrap();
        let to = End::unknown(Pitched { address: 0, row: 20, slice: 50 });
        let to = End { place: Place::Host { address: host, gpu_address: pin.gpu_address() }, ..to };
        let from = End::unknown(Pitched { address: source.address() + 3, row: 30, slice: 100 });
        let mut request = Request { to, from, extent: BoxSize { bytes: 18, rows: 2, slices: 2 } };
        session.transfers().locate(&mut request).unwrap();
        session.transfers().copy(&request).unwrap();
    }
    let mut expected = vec![0; 100];
    for (to, from) in [(1, 3), (21, 33), (51, 103), (71, 133)] {
        expected[to..to + 18].copy_from_slice(&pattern[from..from + 18]);
    }
    assert_eq!(target, expected);
}

#[test]
fn gfx12_copies_more_rows_than_it_has_group_ids_in_parts() {
    let rig = Rig::new("gfx1201", "fast");
    let (session, buffer) = (&rig.session, rig.session.memory().allocate(VRAM, 1 << 20).unwrap());
    let [to, from] = [0, 1].map(|at| Pitched { address: buffer.address() + at, row: 2, slice: 0 });
    let extent = BoxSize { bytes: 1, rows: 140_000, slices: 1 };
    let mut request = Request { to: End::unknown(to), from: End::unknown(from), extent };
    session.transfers().locate(&mut request).unwrap();
    let before = rig.gpu.counters().dispatches;
    // SAFETY: the rows lie within the buffer, and apart.
    unsafe { session.transfers().copy(&request) }.unwrap();
    assert_eq!(rig.gpu.counters().dispatches - before, 3);
}

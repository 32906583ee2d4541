//! What `hsa trace` is told.

use std::sync::Arc;

use hsa::{Graph, Launch, Out, Runtime};
use hsa_core::report::journal::{FOLDER_VARIABLE, Folder, Record};

use crate::rig::{CODE, mixed, single, software_gpu};

#[test]
fn each_kernel_and_copy_is_recorded_with_its_end() {
    let path = std::env::temp_dir().join(format!("hsa-test-trace-{}", std::process::id()));
    std::fs::create_dir(&path).unwrap();
    let folder = Folder::new(&path).unwrap();
    let builder = Runtime::builder().driver(Arc::new(software_gpu("gfx1100", "")));
    let runtime = builder.variable(FOLDER_VARIABLE, path.to_str().unwrap()).build().unwrap();
    let device = runtime.device(0).unwrap();
    let module = device.load(CODE).unwrap();
    let mix = module.kernel::<(Out<u32>, u32)>("mix").unwrap();
    let (mut queue, mut state) = (device.queue().unwrap(), device.upload(&[0; 40_000]).unwrap());
    let mut graph = Graph::new(&device);
    graph.dispatch(&mix, single(), (&mut state, 2)).unwrap();
    // SAFETY: `mix` changes one word, which is not borrowed, and `trap` none.
    unsafe {
        queue
            .dispatch_timed(&mix, Launch::new([1, 1], [4, 2]), (&mut state, 1))
            .unwrap()
            .wait()
            .unwrap();
        queue.replay(&graph).unwrap();
        queue.download(&state.slice(..1)).unwrap();
        assert_eq!(queue.download(&state).unwrap().read().unwrap()[0], mixed([1, 2]));
        queue.dispatch(&module.kernel::<()>("trap").unwrap(), single(), ()).unwrap();
    }
    drop((queue, graph, state, mix, module, device, runtime));

    let mut lines = Vec::new();
    let mut reader = folder.take_new().unwrap().remove(0).unwrap();
    std::fs::remove_dir_all(path).unwrap();
    let visit = |record: Record<'_>| match record {
        Record::Kernel { symbol, group, .. } => lines.push(format!("{symbol} {group:?}")),
        Record::Copy { bytes, from, to, .. } => lines.push(format!("{bytes} {from:?} {to:?}")),
        Record::Finished { work, start, end } if start < end => lines[work as usize - 1] += " ran",
        Record::Abandoned { work } => lines[work as usize - 1] += " failed",
        _ => {}
    };
    assert!(reader.read(visit).is_ok());
    let expected = [
        "160000 None Some(0) ran",
        "mix [4, 2, 1] ran",
        "mix [1, 1, 1] ran",
        "4 Some(0) None ran",
        "160000 Some(0) None ran",
        "trap [1, 1, 1] failed",
    ];
    assert_eq!(lines, expected);
}

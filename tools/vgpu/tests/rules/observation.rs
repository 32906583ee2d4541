//! What a machine shows of itself: objections, the log, counters and threads.

use std::sync::mpsc;
use std::{fs, thread};

use hsa_vgpu::{Counters, SoftwareGpu};
use kfd_sys::aql;

use crate::harness::*;

fn start(driver: SoftwareGpu) -> Process {
    Process::open(driver).with_address_spaces().with_events()
}

#[test]
fn the_log_has_each_call_and_packet_in_a_file_or_in_memory() {
    let path = format!("{}/log-{}", env!("CARGO_TARGET_TMPDIR"), std::process::id());
    fs::write(&path, "earlier\n").unwrap();
    let process = start(SoftwareGpu::new(Process::machine("gfx1100", "").keep_log().log_to(&path)));
    process.gpu_store(process.buffer(SYSTEM, PAGE).address, 1);
    process.sdma();
    process.free(Buffer::default()).unwrap_err();

    let log = process.driver.log();
    let lines = |start: &str, end: &str| {
        log.iter().filter(|l| l.starts_with(start) && l.ends_with(end)).count()
    };
    assert_eq!(log[..2], ["open /dev/kfd = ok", "open /dev/dri/renderD128 = ok"]);
    assert_eq!(lines("ioctl ", "") as u64, process.driver.counters().ioctls);
    assert_eq!(lines("ioctl CREATE_QUEUE ", " = ok"), 2);
    assert_eq!(lines("ioctl FREE_MEMORY_OF_GPU ", " = EINVAL"), 1);
    assert_eq!(lines("mmap /dev/kfd ", " = ok"), 2);
    assert_eq!(lines("aql gpu=0 queue=0 index=0 Barrier ", ""), 1);
    assert_eq!(lines("aql gpu=0 queue=0 index=1 Dispatch ", ""), 1);
    assert_eq!(lines("sdma gpu=0 queue=1 Fence ", ""), 1);

    // Two threads may reach the two logs in different orders.
    let text = fs::read_to_string(&path).unwrap();
    fs::remove_file(&path).unwrap();
    let mut in_file: Vec<_> = text.strip_prefix("earlier\n").unwrap().lines().collect();
    let mut in_memory = log;
    in_file.sort_unstable();
    in_memory.sort_unstable();
    assert_eq!(in_file, in_memory);
}

#[test]
fn counters_count_the_work() {
    for (target, waves) in TARGETS.into_iter().zip([6, 12, 12]) {
        let process = Process::start(target, "");
        let (to, (signal, _)) = (process.buffer(SYSTEM, PAGE), process.interrupting_signal());
        let dispatch = aql::Dispatch {
            workgroup_size: [128, 1, 1],
            grid_size: [384, 1, 1],
            completion_signal: signal.address(),
            ..process.code().dispatch("store", &[to.address, 1])
        };
        process.queue().submit(dispatch);
        assert_eq!(process.outcome(|| process.driver.counters().interrupts == 1), Done);
        assert_eq!(process.sdma().run(&[0, 0]), Done);
        let Counters { aql_packets, dispatches, workgroups, sdma_packets, .. } =
            process.driver.counters();
        assert_eq!([aql_packets, dispatches, workgroups, sdma_packets], [2, 1, 3, 2]);

        assert_eq!(process.sdma().transfer(&packet::fill(to, 0, 400)), Done);
        let counters = process.driver.counters();
        assert_eq!([counters.waves, counters.sdma_bytes], [waves, 400]);
        assert!(counters.instructions > 0 && counters.instructions.is_multiple_of(waves));
        assert!(counters.to_string().contains("\ndispatches 1\n"));
    }
}

#[test]
fn counters_show_what_is_alive() {
    let process = Process::start("gfx1100", "");
    let alive = || {
        let now = process.driver.counters();
        [now.live_buffers, now.live_vram_bytes, now.live_queues, now.live_events]
    };
    // The event page, the event that came with it, and the memory event.
    assert_eq!(alive(), [1, 0, 0, 2]);
    let queue = Plan::new(&process).create(&process).unwrap();
    assert_eq!(alive(), [6, PAGE, 1, 3]);
    queue.destroy();
    for part in [queue.ring, queue.descriptor, queue.end_of_pipe, queue.save_area, queue.inactive.0]
    {
        process.unmap(part, 0).and(process.free(part)).unwrap();
    }
    process.destroy_event(queue.error_event);
    assert_eq!(alive(), [1, 0, 0, 2]);
}

/// A process whose first GPU has objected, the objection's text, and the folder in `/proc` of the
/// thread that made it. Other tests' machines have threads of the same names.
fn after_an_objection() -> (Process, String, String) {
    let (sender, receiver) = mpsc::channel();
    let process = start(SoftwareGpu::with_objection_handler(
        Process::machine("gfx1100", ""),
        move |objection| {
            let thread = fs::canonicalize("/proc/thread-self").unwrap();
            sender.send((objection.to_string(), thread.display().to_string())).unwrap();
        },
    ));
    process.queue().ring_doorbell(5);
    assert_eq!(process.wait_for_trouble(), Objected("D2"));
    let (text, thread) = receiver.recv().unwrap();
    (process, text, thread)
}

#[test]
fn an_objection_names_its_rule_and_resets_the_gpu() {
    let (process, text, _) = after_an_objection();
    assert!(text.starts_with("D2: queue 0 was rung with 5") && text.ends_with("(GPU 0)"), "{text}");
    wait_until(|| process.driver.counters().resets == 1);
}

#[test]
fn threads_are_named_and_sleep_and_end_with_the_machine() {
    let (process, _, thread) = after_an_objection();
    let status = |key: &str| {
        let text = fs::read_to_string(format!("{thread}/status")).unwrap();
        text.lines().find_map(|line| line.strip_prefix(key)).unwrap().trim().to_owned()
    };
    assert_eq!(status("Name:"), "vgpu-0");
    let blocked = u64::from_str_radix(&status("SigBlk:"), 16).unwrap();
    assert!(
        [libc::SIGINT, libc::SIGTERM, libc::SIGALRM]
            .iter()
            .all(|signal| blocked >> (signal - 1) & 1 == 1)
    );

    // A thread that spins or yields is never in this state.
    wait_until(|| status("State:").starts_with('S'));
    // With no doorbell to watch it stops waking, so a long run of looks finds it unchanged.
    process.call(kfd::DestroyQueue { queue_id: 0, pad: 0 }).unwrap();
    wait_until(|| {
        let before = status("voluntary_ctxt_switches:");
        thread::sleep(std::time::Duration::from_millis(120));
        status("State:").starts_with('S') && status("voluntary_ctxt_switches:") == before
    });

    drop(process);
    wait_until(|| !fs::exists(&thread).unwrap());
}

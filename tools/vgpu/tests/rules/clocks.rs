//! C: clocks. The tests compare readings by their order, and never by how long something took.

use kfd_sys::amd::QueueProperties;

use crate::harness::*;

fn counters(process: &Process, gpu_id: u32) -> kfd::GetClockCounters {
    process.call(kfd::GetClockCounters { gpu_id, ..Default::default() }).unwrap()
}

fn ticks(process: &Process) -> u64 {
    counters(process, process.gpus[0].id).gpu_clock_counter
}

fn nanoseconds(clock: libc::clockid_t) -> u64 {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `now` is valid for writing.
    assert_eq!(unsafe { libc::clock_gettime(clock, &raw mut now) }, 0);
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}

#[test]
fn c1_an_unknown_gpu_reads_as_zero_without_an_error() {
    let process = Process::opened("gfx1100", "");
    let host = || [libc::CLOCK_MONOTONIC_RAW, libc::CLOCK_BOOTTIME].map(nanoseconds);
    let (before, sample, after) = (host(), counters(&process, process.gpus[0].id), host());
    assert!([before[0], sample.cpu_clock_counter, after[0]].is_sorted());
    assert!([before[1], sample.system_clock_counter, after[1]].is_sorted());
    assert_eq!(sample.system_clock_freq, 1_000_000_000);
    assert_ne!(sample.gpu_clock_counter, 0);
    assert_eq!(counters(&process, 1).gpu_clock_counter, 0);
}

#[test]
fn c2_only_a_profiled_queue_stamps_its_signals() {
    for target in TARGETS {
        let process = Process::start(target, "");
        let (queue, to) = (process.queue(), process.buffer(SYSTEM, PAGE));
        let dispatch = process.code().dispatch("store", &[to.address, 1]);
        let stamps = || {
            let signal = queue.submit(dispatch);
            assert_eq!(process.completion(signal), Done);
            [signal.start_ts.load(SeqCst), signal.end_ts.load(SeqCst)]
        };
        queue.fields().queue_properties.fetch_or(QueueProperties::ENABLE_PROFILING.bits(), SeqCst);
        let (before, [start, end], after) = (ticks(&process), stamps(), ticks(&process));
        assert!([before, start, end, after].is_sorted());
        queue
            .fields()
            .queue_properties
            .fetch_and(!QueueProperties::ENABLE_PROFILING.bits(), SeqCst);
        queue.update(|_| ()).unwrap();
        assert_eq!(stamps(), [0, 0]);
    }
}

#[test]
fn c2_ticks_come_at_the_render_nodes_rate() {
    for target in TARGETS {
        let process = Process::opened(target, "");
        let khz = u64::from(crate::topology::device_info(&process).gpu_counter_freq);
        let host = || nanoseconds(libc::CLOCK_MONOTONIC_RAW);
        let (outer_start, start, inner_start) = (host(), ticks(&process), host());
        wait_until(|| host() > inner_start + 1_000_000);
        let (inner_end, end, outer_end) = (host(), ticks(&process), host());
        let in_ticks = |nanoseconds| nanoseconds * khz / 1_000_000;
        let bounds = in_ticks(inner_end - inner_start) - 1..=in_ticks(outer_end - outer_start) + 1;
        assert!(bounds.contains(&(end - start)));
    }
}

#[test]
fn c3_an_sdma_timestamp_is_aligned() {
    for target in TARGETS {
        let process = Process::start(target, "");
        let (sdma, stamps, before) =
            (process.sdma(), process.buffer(SYSTEM, PAGE), ticks(&process));
        assert_eq!(sdma.run(&packet::timestamp(stamps.from(8))), Done);
        assert!([before, stamps.read(8), ticks(&process)].is_sorted());
        assert_eq!(sdma.run(&packet::timestamp(stamps.from(4))), Objected("C3"));
    }
}

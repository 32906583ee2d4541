//! Faults and queue errors, with and without someone to take them.

use std::os::unix::process::ExitStatusExt;
use std::ptr::null;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use crate::client::*;

static HEARD: AtomicU64 = AtomicU64::new(0);

/// Dispatches with unmapped operands. With 0 dimensions the packet is refused before that matters.
fn fail(callback: *const (), dimensions: u16) -> u64 {
    let [cpu, gpu] = start()[..] else { panic!() };
    saxpy(cpu, queue(gpu, callback, 0), load(gpu).1, [0x5000; 2], dimensions)
}

fn assert_aborts(report: &str, body: impl FnOnce()) {
    let output = attempt(&[], body);
    assert_eq!(output.status.signal(), Some(libc::SIGABRT), "{output:?}");
    assert!(String::from_utf8_lossy(&output.stderr).contains(report), "{output:?}");
}

#[test]
fn a_fault_that_nobody_takes_is_reported_and_aborts() {
    assert_aborts("0x5000", || wait_for_zero(fail(null(), 1)));
}

#[test]
fn a_fault_that_the_handler_declines_aborts() {
    extern "C" fn decline() -> u32 {
        0x1000
    }
    assert_aborts("memory fault", || {
        start();
        ok!(hsa_amd_register_system_event_handler(decline as *const (), 0));
        wait_for_zero(fail(null(), 1));
    });
}

#[test]
fn a_queue_error_without_a_callback_aborts() {
    assert_aborts("invalid dimensions", || wait_for_zero(fail(null(), 0)));
}

#[test]
fn a_fault_that_is_taken_completes_nothing_and_allows_a_shutdown() {
    extern "C" fn take(&[_, _, address]: &[u64; 3]) -> u32 {
        HEARD.store(address, SeqCst);
        0
    }
    isolated(&[], || {
        let gpu = start()[1];
        ok!(hsa_amd_register_system_event_handler(take as *const (), 0));
        let done = fail(null(), 1);
        eventually(|| HEARD.load(SeqCst) == 0x5000);
        assert_eq!(value!(hsa_signal_load_scacquire(done)), 1);
        let mut queue = 0_u64;
        assert_ne!(status!(hsa_queue_create(gpu, 64, 0, 0, 0, 0, 0, &raw mut queue)), 0);
        ok!(hsa_shut_down());
        ok!(hsa_shut_down());
    });
}

#[test]
fn an_error_is_heard_though_its_queue_is_destroyed_at_once() {
    extern "C" fn count(status: u32) {
        HEARD.fetch_add((status == 0x100D).into(), SeqCst);
    }
    for kernel in ["kfd=1.11", "kfd=newest"] {
        isolated(&[("HSA_VGPU_OPTIONS", kernel)], || {
            let [cpu, gpu] = start()[..] else { panic!() };
            let code = load(gpu).1;
            for destroyed in 1..=20 {
                let queue = queue(gpu, count as *const (), 0);
                // The software GPU looks at an idle queue ever more rarely.
                std::thread::sleep(std::time::Duration::from_millis(5));
                saxpy(cpu, queue, code, [0x5000; 2], 0);
                ok!(hsa_queue_destroy(queue));
                assert_eq!(HEARD.load(SeqCst), destroyed);
            }
        });
    }
}

#[test]
fn a_callback_may_destroy_its_queue_and_the_gpu_works_on() {
    extern "C" fn destroy(status: u32, queue: u64) {
        ok!(hsa_queue_destroy(queue));
        HEARD.store(status.into(), SeqCst);
    }
    isolated(&[], || {
        let done = fail(destroy as *const (), 0);
        eventually(|| HEARD.load(SeqCst) == 0x100D);
        assert_eq!(value!(hsa_signal_load_scacquire(done)), 1);
        let agents = start();
        compute(agents[0], agents[1]);
    });
}

#[test]
fn the_cooperative_queue_tells_its_users_of_an_error() {
    extern "C" fn add(status: u32, _: u64, weight: u64) {
        HEARD.fetch_add(u64::from(status) * weight, SeqCst);
    }
    isolated(&[], || {
        let [cpu, gpu] = start()[..] else { panic!() };
        let share =
            |weight: u64| get!(hsa_queue_create(gpu, 64, 2, add as *const (), weight, 0, 0));
        let [queue, ..] = [1, 2, 2].map(share);
        saxpy(cpu, queue, load(gpu).1, [0x5000; 2], 0);
        eventually(|| HEARD.load(SeqCst) == 3 * 0x100D);
        ok!(hsa_shut_down());
        assert_eq!(HEARD.load(SeqCst), 3 * 0x100D);
    });
}

//! Times that are asked for only after a queue has run kernels (A6).

use crate::client::*;

#[test]
fn a_queue_is_profiled_from_any_dispatch_on() {
    isolated(&[], || {
        let [cpu, gpu] = start()[..] else { panic!() };
        let (x, y) = (allocate(gpu, 256), allocate(gpu, 256));
        let (queue, kernel) = (queue(gpu, std::ptr::null(), 0), load(gpu).1);
        for on in [false, true, false, true] {
            ok!(hsa_amd_profiling_set_profiler_enabled(queue, on));
            let (done, mut times) = (saxpy(cpu, queue, kernel, [x, y], 1), [0_u64; 2]);
            wait_for_zero(done);
            ok!(hsa_amd_profiling_get_dispatch_time(gpu, done, times.as_mut_ptr()));
            assert_eq!(times != [0, 0], on);
        }
    });
}

#[test]
fn a_copy_by_kernel_is_timed_after_one_that_was_not() {
    // On gfx803 the driver refuses `UPDATE_QUEUE` (Q13).
    isolated(&[("HSA_VGPU", "gfx1100,gfx803")], || {
        for &gpu in &start()[1..] {
            let (memory, mut times) = (allocate(gpu, 8), [0_u64; 2]);
            let [_, timed] = [false, true].map(|on| {
                let done = signal(1);
                ok!(hsa_amd_profiling_async_copy_enable(on));
                ok!(hsa_amd_memory_async_copy(memory + 4, gpu, memory, gpu, 4, 0, 0, done));
                wait_for_zero(done);
                done
            });
            ok!(hsa_amd_profiling_get_async_copy_time(timed, times.as_mut_ptr()));
            assert!(0 < times[0] && times.is_sorted());
        }
    });
}

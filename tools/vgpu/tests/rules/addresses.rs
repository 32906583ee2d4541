//! V: addresses.

use crate::harness::*;

fn map_at(process: &Process, address: u64) -> Outcome {
    let place = Buffer { address, bytes: PAGE, ..Buffer::default() };
    process.judge(process.map(process.allocate_at(0, SYSTEM, place).unwrap(), 0))
}

#[test]
fn v1_buffers_lie_inside_the_aperture() {
    for outside in [|a: kfd::Apertures| a.gpuvm_base - PAGE, |a: kfd::Apertures| a.gpuvm_limit + 1]
    {
        let process = Process::acquired("gfx1100", "");
        assert_eq!(map_at(&process, process.host_memory(PAGE).address), Done);
        assert_eq!(map_at(&process, outside(process.apertures())), Objected("V1"));
    }
}

#[test]
fn v1_there_are_no_more_apertures_than_nodes() {
    for kernel in KERNELS {
        let process = Process::opened("gfx906,gfx1100", kernel);
        let mut list = [kfd::Apertures::default(); 4];
        let apertures_ptr = list.as_mut_ptr() as u64;
        let ask = |num_of_nodes| {
            let answer =
                process.call(kfd::GetProcessApertures { apertures_ptr, num_of_nodes, pad: 0 });
            answer.map(|answer| answer.num_of_nodes)
        };
        let too_many = if kernel == OLD_KERNEL { Ok(2) } else { Err(EINVAL) };
        assert_eq!([0, 3, 4].map(ask), [Ok(2), Ok(2), too_many]);
        assert_eq!(list[0].gpuvm_base, if kernel == OLD_KERNEL { 16 << 10 } else { 64 << 10 });
        assert_eq!(list.map(|entry| entry.gpu_id), [process.gpus[0].id, process.gpus[1].id, 0, 0]);
    }
}

#[test]
fn v2_a_gpu_range_is_reserved_for_the_cpu_too() {
    let process = Process::acquired("gfx1100", "");
    assert_eq!(map_at(&process, process.host_memory(PAGE).address), Done);
    assert_eq!(map_at(&process, unused_address(PAGE)), Objected("V2"));
}

#[test]
fn v3_the_apertures_are_those_that_the_kernel_reports() {
    for target in TARGETS {
        let process = Process::start(target, "");
        let apertures = process.apertures();
        assert_eq!([apertures.lds_base, apertures.scratch_base], [1 << 48, 2 << 48]);
        let as_on_gfx8 = process.try_queue(|_, plan| {
            plan.fields().group_segment_aperture_base_hi.store(1 << 29, SeqCst);
        });
        assert_eq!(as_on_gfx8, Objected("A2"));
    }
}

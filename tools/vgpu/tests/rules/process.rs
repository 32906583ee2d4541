//! P: the process, and I: sharing.

use kfd_sys::{Driver, Ioctl, Mapping};

use crate::harness::*;

#[test]
fn p1_nothing_works_before_acquire_vm() {
    for kernel in KERNELS {
        let process = Process::opened("gfx1100", kernel);
        let gpu_id = process.gpus[0].id;
        let handler = kfd::SetTrapHandler { gpu_id, ..Default::default() };
        assert_eq!(process.allocate(SYSTEM, PAGE), Err(ENODEV));
        assert_eq!(process.call(kfd::CreateQueue { gpu_id, ..Default::default() }), Err(ESRCH));
        assert_eq!(process.call(handler), Err(ESRCH));
        let buffer = Buffer { handle: u64::from(gpu_id) << 32, ..Buffer::default() };
        assert_eq!(process.map(buffer, 0), Err(ENODEV));
        assert_eq!(process.adopt_event_page(buffer).err(), Some(ENODEV));

        let process = process.with_address_spaces().with_events();
        assert_eq!(process.call(handler), Ok(handler));
        process.queue();
    }
}

#[test]
fn p1_a_render_node_serves_its_own_gpu() {
    let process = Process::opened("gfx906,gfx1030,gfx1100", "");
    assert_eq!(process.judge(process.acquire(0, process.gpus[0].render)), Done);
    assert_eq!(process.acquire(1, process.kfd), Err(EINVAL));
    assert_eq!(process.acquire(1, process.gpus[0].render), Err(EINVAL));
    assert_eq!(process.judge(process.acquire(1, process.gpus[2].render)), Objected("P1"));
}

#[test]
fn p2_the_drivers_state_outlives_its_descriptors() {
    let mut process = Process::start("gfx1100", "");
    let buffer = process.buffer(SYSTEM, PAGE);
    assert_eq!(process.acquire(0, process.gpus[0].render), Ok(()));

    process.close(process.kfd);
    process.close(process.gpus[0].render);
    process.kfd = process.driver.open(kfd_sys::DeviceFile::Kfd).unwrap();
    process.gpus[0].render = process.open_render(0);
    assert_eq!(process.acquire(0, process.gpus[0].render), Err(EBUSY));
    assert_eq!(process.adopt_event_page(process.event_page.unwrap()), Err(EINVAL));
    assert_eq!(process.unmap(buffer, 0), Ok(()));
}

#[test]
fn p3_a_forked_child_cannot_use_the_descriptor() {
    let process = Process::start("gfx1100", "");
    let offset = process.queue().args.doorbell_offset & !0x1fff;
    let (protection, flags, fd) = (libc::PROT_WRITE, libc::MAP_SHARED, process.kfd);
    let doorbells = Mapping { address: 0, length: 8192, protection, flags, fd, offset };
    let calls = || {
        // SAFETY: the mapping replaces nothing.
        let mapped = errno(unsafe { process.driver.mmap(doorbells) });
        [process.call(kfd::GetVersion::default()).err(), mapped.err()]
    };
    assert_eq!(calls(), [None; 2]);
    assert!(holds_in_a_child(|| calls() == [Some(EBADF); 2]));
    process.queue();
}

#[test]
fn p4_runtime_enable_comes_once_and_before_any_queue() {
    for kernel in RECENT_KERNELS {
        let process = Process::start("gfx1100", kernel);
        assert_eq!(process.enable_runtime(true), Ok(()));
        assert_eq!(process.enable_runtime(true), Err(EBUSY));
        assert_eq!(process.enable_runtime(false), Ok(()));
        process.queue();
        assert_eq!(process.enable_runtime(true), Err(EEXIST));
    }
    assert_eq!(Process::start("gfx1100", OLD_KERNEL).enable_runtime(true), Err(ENOTTY));
}

#[test]
fn p5_xnack_is_off_and_is_chosen_before_any_queue() {
    for target in TARGETS {
        let process = Process::start(target, "");
        let set = |xnack_enabled| {
            process.call(kfd::SetXnackMode { xnack_enabled }).map(|mode| mode.xnack_enabled)
        };
        assert_eq!([set(-1), set(0), set(1)], [Ok(0), Ok(0), Err(EPERM)]);
        process.queue();
        assert_eq!([set(-1), set(0), set(1)], [Ok(0), Err(EBUSY), Err(EBUSY)]);
    }
}

#[test]
fn p6_calls_go_by_number_whatever_their_size() {
    let process = Process::start("gfx1100", "");
    // Sized for its first field alone, a call leaves the second as it was.
    let mut version = [0, 77u32];
    let short = kfd::GetVersion::REQUEST - (4 << 16);
    assert_eq!((process.request(process.kfd, short, &mut version), version), (Ok(()), [1, 77]));

    // Sized for more, a call that reads nothing fills the rest with zeros.
    let (mut longer, long) = ([77u32; 4], kfd::GetVersion::REQUEST + (4 << 16));
    assert_eq!((process.request(process.kfd, long, &mut longer), longer), (Ok(()), [1, 23, 0, 77]));

    // With Linux 6.1's 88 bytes the engine counts as 0. With all 96, engine 9 is out of range.
    let queue_type = kfd::queue_type::SDMA_BY_ENG_ID;
    let mut args = kfd::CreateQueue { queue_type, sdma_engine_id: 9, ..Plan::sdma(&process).args };
    assert_eq!(process.call(args), Err(EINVAL));
    assert_eq!(
        process.request(process.kfd, kfd::CreateQueue::REQUEST - (8 << 16), &mut args),
        Ok(())
    );

    let unknown = kfd::GetVersion::REQUEST | 0x7f;
    assert_eq!(process.request(process.kfd, unknown, &mut version), Err(ENOTTY));

    let mut wait = kfd::WaitEvents { num_events: 1, ..Default::default() };
    assert_eq!(process.call_in_place(&mut wait), Err(EFAULT));
    assert_eq!(wait.wait_result, kfd::wait_result::FAIL);
}

#[test]
fn i1_the_ipc_calls_of_amds_own_kernel_are_missing() {
    for kernel in KERNELS {
        let process = Process::acquired("gfx1100", kernel);
        let call = |number: u32| process.request(process.kfd, 0xc028_4b00 | number, &mut [0u64; 5]);
        assert_eq!(call(kfd::GetVersion::NUMBER.into()), Ok(()));
        assert_eq!([call(0x80), call(0x81)], [Err(ENOTTY); 2]);
    }
    let old = Process::acquired("gfx1100", OLD_KERNEL);
    let handle = old.buffer(SYSTEM, PAGE).handle;
    assert_eq!(old.call(kfd::ExportDmabuf { handle, ..Default::default() }), Err(ENOTTY));
}

//! Each driver call of each operation fails in turn. The operation then succeeds or gives an error,
//! a second attempt works, and nothing is left behind, unless it was a queue that could not be destroyed.

use hsa::{Device, Out, Runtime};
use hsa_vgpu::{Machine, SoftwareGpu};

use crate::rig::{CODE, single};

const MACHINES: [(&str, &str); 2] = [("gfx1100,gfx906", ""), ("gfx906", "kfd=1.11,small-bar")];

/// Runs `operation` on a new machine for each of its calls, with that call failing.
fn sweep<S>(setup: impl Fn(&SoftwareGpu) -> S, operation: impl Fn(&S) -> hsa::Result<()>) {
    let errors = [(libc::ENOMEM, "ENOMEM"), (libc::EIO, "EIO")];
    for ((gpus, options), (errno, name)) in MACHINES.into_iter().zip(errors) {
        // A shortage may be survived, so what counts is that a call of the operation failed.
        let mut injected = 0;
        for nth in 1.. {
            let machine = gpus.parse::<Machine>().unwrap().with_options(options).unwrap();
            let gpu = SoftwareGpu::new(machine.keep_log());
            let state = setup(&gpu);
            let failing = gpu.counters().driver_calls + nth;
            gpu.fail_call(nth, errno);
            let outcome = operation(&state);
            injected += usize::from(gpu.log().iter().any(|line| line.ends_with(name)));
            if let Err(error) = outcome {
                assert!(error.to_string().contains(&format!("(os error {errno})")), "{error}");
                operation(&state).unwrap_or_else(|again| panic!("after \"{error}\": {again}"));
            }
            drop(state);
            let left = gpu.counters();
            assert_eq!(gpu.objections(), [], "call {nth}");
            // Such a queue is not asked for again, and keeps what it may still use (Q11).
            let is_refusal = |line: &String| line.contains("DESTROY_QUEUE") && line.ends_with(name);
            if gpu.log().iter().any(is_refusal) {
                assert!(left.live_queues > 0 && left.live_buffers > 1, "call {nth}: {left:?}");
                continue;
            }
            // The driver never gives the event page back (E1).
            assert!(
                left.live_queues == 0 && left.live_events == 0 && left.live_buffers <= 1,
                "call {nth}: {left:?}"
            );
            if left.driver_calls < failing {
                break;
            }
        }
        assert!(injected > 0);
    }
}

fn device(gpu: &SoftwareGpu) -> Device {
    Runtime::with_driver(gpu.clone()).unwrap().device(0).unwrap()
}

#[test]
fn starting() {
    sweep(SoftwareGpu::clone, |gpu| Runtime::with_driver(gpu.clone()).map(drop));
}

#[test]
fn allocating() {
    sweep(device, |device| {
        assert_eq!(device.alloc_host::<u8>(3)?.read()?, [0; 3]);
        device.alloc::<u8>(1_100_000).map(drop)
    });
}

#[test]
fn copying() {
    sweep(device, |device| {
        assert_eq!(device.upload(&[1_u8, 2, 3])?.to_vec()?, [1, 2, 3]);
        Ok(())
    });
}

#[test]
fn loading() {
    sweep(device, |device| device.load(CODE).map(drop));
}

#[test]
fn creating_a_queue_and_growing_its_scratch() {
    let setup = |gpu: &SoftwareGpu| device(gpu).load(CODE).unwrap();
    sweep(setup, |module| {
        let mut state = module.device().alloc_host(1)?;
        let kernel = module.kernel::<(Out<u32>,)>("small_scratch")?;
        // SAFETY: it changes one word.
        unsafe { module.device().queue()?.dispatch(&kernel, single(), (&mut state,)) }?;
        assert_eq!(state.read()?, [7]);
        Ok(())
    });
}

//! Kernels timed by the GPU's clock.

use std::time::{Duration, Instant};

use hsa::Out;

use crate::rig::{Rig, mixed, single};

#[test]
fn each_timing_is_its_own_kernels_and_leaves_out_the_queue() {
    let rig = Rig::default();
    let (mut queue, mut gated_word, mut word) = (rig.queue(), rig.word(), rig.word());
    let mix = rig.module.kernel::<(Out<u32>, u32)>("mix").unwrap();
    let (gate, _) = rig.gated(&mut queue, &mut gated_word);
    // SAFETY: it changes one word.
    let mut timed = |value| unsafe { queue.dispatch_timed(&mix, single(), (&mut word, value)) };
    let timings = [1, 2, 3].map(|value| timed(value).unwrap());
    assert!(!timings[0].fence().is_done().unwrap());

    std::thread::sleep(Duration::from_millis(20));
    let opened = Instant::now();
    gate.open();
    let times = timings.map(|timing| timing.wait().unwrap());
    let since_opening = opened.elapsed();
    assert!(!times.contains(&Duration::ZERO), "{times:?}");
    // The two clocks may differ a little in rate.
    assert!(times.iter().sum::<Duration>() <= since_opening.mul_f64(1.1), "{times:?}");
    assert_eq!(word.to_vec().unwrap(), [mixed([1, 2, 3])]);
}

//! The driver events behind signals.

use std::sync::Arc;

use hsa_core::driver::Connection;
use hsa_core::signal::{Notify, SignalPool};
use hsa_vgpu::{Machine, SoftwareGpu};

#[test]
fn no_event_is_asked_for_past_the_last_that_interrupts_reach() {
    let gpu = SoftwareGpu::new(Machine::default().keep_log());
    let signals = SignalPool::new(
        Connection::open(Arc::new(gpu.clone()), &Default::default()).unwrap().into(),
    );
    let _all: Vec<_> = (0..4100).map(|_| signals.create(0, Notify::Interrupt).unwrap()).collect();
    assert_eq!(gpu.log().iter().filter(|line| line.contains("CREATE_EVENT")).count(), 4095);
}

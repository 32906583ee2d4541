//! Counts driver calls, and fails those that the user chose.

use std::collections::BTreeMap;

use crate::host::{Errno, ensure};
use crate::machine::Options;
use crate::report::{AtomicCounters, count};
use crate::sync::Mutex;

pub(crate) struct Injector {
    failures: Mutex<BTreeMap<u64, Errno>>,
    eintr: Option<u64>,
}

impl Injector {
    pub fn new(options: &Options) -> Self {
        Self { failures: Mutex::new(options.failed_calls.clone()), eintr: options.eintr }
    }

    pub fn fail_call(&self, number: u64, errno: Errno) {
        self.failures.lock().insert(number, errno);
    }

    pub fn admit_call(&self, counters: &AtomicCounters) -> Result<(), Errno> {
        self.failures.lock().remove(&count(&counters.driver_calls, 1)).map_or(Ok(()), Err)
    }

    pub fn admit_ioctl(&self, counters: &AtomicCounters) -> Result<(), Errno> {
        let number = count(&counters.ioctls, 1);
        self.admit_call(counters)?;
        ensure(!self.eintr.is_some_and(|period| number.is_multiple_of(period)), libc::EINTR)
    }
}

//! The signals with which a queue's submissions complete.
//!
//! A barrier packet can only wait for zero on most chips. So each submission has a signal to itself,
//! which the GPU takes from one to zero, and another queue can wait for that with no help from the
//! host. The signals lie in a ring. One that such a barrier may still read when its turn comes round
//! again is exchanged for a spare.
//!
//! Only the queue's owner prepares and retires signals. Any thread may read and borrow them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};

use hsa_core::SignalHandle;
use hsa_core::memory::{Allocation, Location, Memory, Pool, Usage};
use hsa_core::sync::{Mutex, prepare_to_store};
use kfd_sys::amd::{self, signal_kind};

use crate::Result;
use crate::timeline::Point;

pub(crate) const SIGNALS: u64 = 4096;
const SPARES_AT_ONCE: u64 = 64;
const SIGNAL_BYTES: u64 = size_of::<amd::Signal>() as u64;

pub(crate) struct Completions {
    /// The address of each signal, by its submission's number.
    ring: Box<[AtomicU64; SIGNALS as usize]>,
    /// The submissions up to this one have completed, and their signals may serve later ones.
    retired: AtomicU64,
    is_lending: AtomicBool,
    loans: Mutex<Loans>,
    memory: Arc<Memory>,
}

#[derive(Default)]
struct Loans {
    /// For some submissions that are not retired, the work of other queues that waits for them.
    borrowers: BTreeMap<u64, Vec<Point>>,
    /// Signals that have left the ring, and the work that may still read each.
    displaced: Vec<(u64, Vec<Point>)>,
    spares: Vec<u64>,
    allocations: Vec<Allocation>,
}

fn allocate(memory: &Arc<Memory>, count: u64) -> Result<(impl Iterator<Item = u64>, Allocation)> {
    let pool = Pool { location: Location::Host, usage: Usage::CONTROL };
    let allocation = memory.allocate(pool, (count * SIGNAL_BYTES) as usize)?;
    let first = allocation.address();
    Ok(((0..count).map(move |index| first + index * SIGNAL_BYTES), allocation))
}

impl Completions {
    pub fn new(memory: &Arc<Memory>) -> Result<Self> {
        let (addresses, allocation) = allocate(memory, SIGNALS)?;
        let ring = addresses.map(AtomicU64::new).collect::<Box<[_]>>().try_into();
        Ok(Self {
            ring: ring.expect("it has that many"),
            retired: AtomicU64::new(0),
            is_lending: AtomicBool::new(false),
            loans: Mutex::new(Loans { allocations: vec![allocation], ..Loans::default() }),
            memory: memory.clone(),
        })
    }

    #[inline(always)]
    fn slot(&self, number: u64) -> &AtomicU64 {
        &self.ring[(number % SIGNALS) as usize]
    }

    /// Relaxed: a slot changes only once its submission is retired, and then any signal will do.
    #[inline(always)]
    pub fn handle(&self, number: u64) -> SignalHandle {
        SignalHandle(self.slot(number).load(Relaxed))
    }

    #[inline(always)]
    pub fn signal(&self, number: u64) -> &amd::Signal {
        // SAFETY: the allocations last as long as this, and a signal is all atomics.
        unsafe { &*(self.handle(number).0 as *const amd::Signal) }
    }

    /// Makes the signal ready for a submission, with no interrupt. Its previous one is retired.
    #[inline(always)]
    pub fn prepare(&self, number: u64, event_id: u32) {
        let signal = self.signal(number);
        prepare_to_store(std::ptr::from_ref(signal) as u64 + 8 * SIGNAL_BYTES);
        // Relaxed: the packet's header publishes them.
        signal.kind.store(signal_kind::USER, Relaxed);
        signal.event_mailbox_ptr.store(0, Relaxed);
        signal.event_id.store(event_id, Relaxed);
        // Release: whoever takes this for the previous submission's value then sees that retired.
        signal.value.store(1, Release);
    }

    #[inline]
    pub fn retired(&self) -> u64 {
        self.retired.load(Acquire)
    }

    /// Whether a submission has completed. Its signal has been prepared.
    #[inline]
    pub fn is_complete(&self, number: u64) -> bool {
        self.signal(number).value.load(Acquire) == 0 || number <= self.retired()
    }

    /// Frees the signals of the submissions up to `completed`, for later ones.
    pub fn retire(&self, completed: u64) -> Result<()> {
        // SeqCst, here and in `lend`: this sees the loan, or the borrower sees no need for one.
        self.retired.store(completed, SeqCst);
        while self.is_lending.load(SeqCst) && !self.end_loans(completed) {
            let (spares, allocation) = allocate(&self.memory, SPARES_AT_ONCE)?;
            let mut loans = self.loans.lock();
            loans.spares.extend(spares);
            loans.allocations.push(allocation);
        }
        Ok(())
    }

    /// Returns false if it ran out of spares.
    fn end_loans(&self, completed: u64) -> bool {
        // Declared first: a point may be the last owner of a timeline, which is freed under no lock.
        let mut ended = Vec::new();
        let Loans { borrowers, displaced, spares, .. } = &mut *self.loans.lock();
        let have_passed = |points: &[Point]| points.iter().all(Point::is_settled);
        for (address, points) in displaced.extract_if(.., |(_, points)| have_passed(points)) {
            spares.push(address);
            ended.push(points);
        }
        while let Some(loan) = borrowers.first_entry().filter(|loan| *loan.key() <= completed) {
            if have_passed(loan.get()) {
                ended.push(loan.remove());
                continue;
            }
            let Some(spare) = spares.pop() else { return false };
            displaced.push((self.slot(*loan.key()).swap(spare, Relaxed), loan.remove()));
        }
        self.is_lending.store(!borrowers.is_empty(), SeqCst);
        true
    }

    /// The signal of a submission, which stays at zero from its end until `borrower` has settled.
    /// `None` if it is long complete.
    pub fn lend(&self, number: u64, borrower: &Point) -> Option<SignalHandle> {
        let mut loans = self.loans.lock();
        self.is_lending.store(true, SeqCst);
        (number > self.retired.load(SeqCst)).then(|| {
            loans.borrowers.entry(number).or_default().push(borrower.clone());
            self.handle(number)
        })
    }

    /// The work that waits for submissions after `completed`.
    pub fn borrowers_after(&self, completed: u64) -> Vec<Point> {
        let loans = self.loans.lock();
        loans.borrowers.range(completed + 1..).flat_map(|(_, points)| points).cloned().collect()
    }

    /// No signal will be prepared again. Queues that waited for each other now let go of each other.
    pub fn forget_borrowers(&self) {
        let mut loans = self.loans.lock();
        let _ended = (std::mem::take(&mut loans.borrowers), std::mem::take(&mut loans.displaced));
        drop(loans);
    }
}

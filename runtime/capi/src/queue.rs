//! The queues that clients hold. A queue's handle is the address of its `amd_queue_t`.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use hsa_core::Gpu;
use hsa_core::queue::{ComputeQueue, QueueOptions, SoftQueue};
use hsa_core::signal::{Next, SharedSignals, SignalPool, Watcher};
use hsa_core::sync::lock;
use kfd_sys::amd;

use crate::dead_peers::{self, Pace};
use crate::failures::{ErrorCallback, Reporter};
use crate::ffi::Address;
use crate::library::Library;
use crate::status::{Outcome, Status};
use crate::tools::intercept::{self, Intercepted};
use crate::trace;

/// The size of a GPU's cooperative queue, whatever its first user asks for: others share it.
const COOPERATIVE_PACKETS: u32 = 16384;

#[derive(Default)]
pub struct Queues {
    live: Arc<Mutex<BTreeMap<Address, Held>>>,
    /// Held while a cooperative queue is created or destroyed, since a GPU has only one (Q15).
    cooperative: Mutex<()>,
    barriers_are_watched: OnceLock<()>,
}

struct Held {
    queue: Arc<Queue>,
    users: usize,
}

pub enum Queue {
    Hardware(Hardware),
    Soft(SoftQueue),
    Intercepted(Arc<Intercepted>),
}

pub struct Hardware {
    pub queue: ComputeQueue,
    /// What the client set last, if it has.
    pub cu_mask: Mutex<Option<Vec<u32>>>,
    is_cooperative: bool,
    is_stopping: AtomicBool,
    reporter: Arc<Reporter>,
}

impl Queue {
    pub fn abi(&self) -> &amd::Queue {
        match self {
            Self::Hardware(hardware) => hardware.queue.ring().abi(),
            Self::Soft(soft) => soft.abi(),
            Self::Intercepted(intercepted) => intercepted.abi(),
        }
    }

    pub fn address(&self) -> Address {
        std::ptr::from_ref(self.abi()) as Address
    }

    pub fn hardware(&self) -> Outcome<&Hardware> {
        match self {
            Self::Hardware(hardware) => Ok(hardware),
            Self::Soft(_) => Err(Status::INVALID_QUEUE.into()),
            Self::Intercepted(intercepted) => intercepted.back.hardware(),
        }
    }

    fn is_cooperative_on(&self, gpu: &Gpu) -> bool {
        matches!(self, Self::Hardware(it) if it.is_cooperative && it.queue.gpu().index == gpu.index)
    }
}

impl Queues {
    pub fn add(&self, queue: Queue) -> Address {
        let address = queue.address();
        lock(&self.live).insert(address, Held { queue: Arc::new(queue), users: 1 });
        address
    }

    pub fn get(&self, address: Address) -> Outcome<Arc<Queue>> {
        Ok(lock(&self.live).get(&address).ok_or(Status::INVALID_QUEUE)?.queue.clone())
    }

    fn all(&self) -> Vec<Arc<Queue>> {
        lock(&self.live).values().map(|held| held.queue.clone()).collect()
    }

    pub fn intercepted(&self) -> impl Iterator<Item = Arc<Intercepted>> + use<> {
        self.all().into_iter().filter_map(|queue| match &*queue {
            Queue::Intercepted(front) => Some(front.clone()),
            _ => None,
        })
    }

    /// Closes the intercepted queues in front of the chosen ones, and waits for their handlers.
    pub fn close_fronts(&self, is_chosen: impl Fn(&Hardware) -> bool) {
        let chosen = self.intercepted().filter(|it| it.back.hardware().is_ok_and(&is_chosen));
        chosen.for_each(|front| front.close());
    }

    /// Ends a queue's work, and that of all who share the GPU's queue with it.
    pub fn stop(&self, queue: &Queue) -> hsa_core::Result<()> {
        let Ok(hardware) = queue.hardware() else { return Ok(()) };
        // Whoever began first waits for every handler, so a handler leaves the rest to that thread.
        // Relaxed: the flag orders nothing.
        if hardware.is_stopping.swap(true, Relaxed) && intercept::is_in_a_handler() {
            return Ok(());
        }
        // Tools must stop ringing a doorbell before its queue goes.
        self.close_fronts(|back| std::ptr::eq(back, hardware));
        hardware.queue.stop().inspect_err(|_| hardware.is_stopping.store(false, Relaxed))
    }

    /// One that does not stop is tried again when it is dropped.
    pub fn stop_all(&self) {
        self.close_fronts(|_| true);
        for queue in self.all() {
            if let Queue::Hardware(hardware) = &*queue {
                _ = hardware.queue.stop();
            }
        }
    }

    /// Reports each queue that has come to a barrier which only dead processes could lift.
    fn watch_barriers(&self, monitor: &Watcher, signals: &Arc<SignalPool>) {
        let (live, signals, mut pace) = (self.live.clone(), signals.clone(), Pace::start());
        let stuck = move |held: &Held| match &*held.queue {
            Queue::Hardware(Hardware { queue, reporter, .. }) => {
                let is_running = !queue.is_stopped() && !reporter.has_reported();
                (is_running && dead_peers::has_hopeless_barrier(queue.ring(), &signals))
                    .then(|| (reporter.clone(), queue.gpu().to_string()))
            }
            _ => None,
        };
        monitor.watch_regularly(move || {
            if pace.is_due() {
                let found: Vec<_> = lock(&live).values().filter_map(&stuck).collect();
                for (reporter, gpu) in found {
                    let why = SharedSignals::ABANDONED;
                    reporter.report(
                        Status::ERROR,
                        format_args!("a queue on {gpu} cannot pass a barrier: {why}"),
                    );
                }
            }
            Next::Wait
        });
    }

    pub fn destroy(&self, address: Address) -> Outcome {
        let queue = self.get(address)?;
        if let Queue::Intercepted(intercepted) = &*queue {
            let held = lock(&self.live).remove(&address).ok_or(Status::INVALID_QUEUE)?;
            intercepted.close();
            let keep = |_: &_| _ = lock(&self.live).insert(address, held);
            return self.destroy(intercepted.back.address()).inspect_err(keep);
        }
        let hardware = queue.hardware().ok();
        let cooperative = hardware.filter(|it| it.is_cooperative).map(|_| lock(&self.cooperative));
        let mut live = lock(&self.live);
        let held = live.get_mut(&address).ok_or(Status::INVALID_QUEUE)?;
        held.users -= 1;
        if held.users > 0 {
            hardware.inspect(|it| it.reporter.remove_user());
            return Ok(());
        }
        let held = live.remove(&address);
        drop(live);
        let Some(hardware) = hardware else { return Ok(()) };
        if let Err(error) = hardware.queue.stop() {
            // The GPU may still run it, so the client keeps it, and can try again.
            lock(&self.live).extend(held.map(|held| (address, Held { users: 1, ..held })));
            return Err(Status::RESOURCE_FREE.because(error));
        }
        drop(cooperative);
        hardware.reporter.close();
        if trace::is_on() {
            trace::queue_has_stopped(&hardware.queue);
        }
        Ok(())
    }
}

impl Drop for Queues {
    fn drop(&mut self) {
        let live = std::mem::take(&mut *lock(&self.live));
        live.values()
            .filter_map(|held| held.queue.hardware().ok())
            .for_each(|it| it.reporter.close());
    }
}

impl Library {
    pub fn create_queue(
        &self,
        gpu: &Gpu,
        packets: u32,
        callback: Option<(ErrorCallback, Address)>,
    ) -> Outcome<Address> {
        Ok(self.queues.add(Queue::Hardware(self.hardware_queue(gpu, packets, callback)?)))
    }

    /// Lets the event thread serve an error that the queue has met, which stopping it would discard.
    pub fn collect_error(&self, queue: &Queue) {
        const LIMIT: Duration = Duration::from_secs(1);
        let was_used = |it: &&Hardware| it.queue.ring().abi().write_dispatch_id.load(Relaxed) != 0;
        let Some(hardware) = queue.hardware().ok().filter(was_used) else { return };
        if let Ok(monitor) = self.session.monitor()
            && !hardware.reporter.has_reported()
        {
            monitor.catch_up(LIMIT);
        }
    }

    /// Puts a ring for the client in front of a new queue, or else destroys that.
    pub fn intercept(&self, back: Address) -> Outcome<Address> {
        let wrap = || {
            let back = self.queues.get(back)?;
            let (reporter, queue) =
                (&back.hardware()?.reporter, Intercepted::new(self, back.clone())?);
            if trace::is_on() {
                back.hardware()?.queue.set_profiling(true)?;
            }
            let address = self.queues.add(Queue::Intercepted(queue));
            reporter.set_address(address);
            Ok(address)
        };
        wrap().inspect_err(|_| _ = self.queues.destroy(back))
    }

    /// All of a GPU's users share one queue.
    pub fn share_cooperative_queue(
        &self,
        gpu: &Gpu,
        callback: Option<(ErrorCallback, Address)>,
    ) -> Outcome<Address> {
        Status::INVALID_QUEUE_CREATION.unless(gpu.node.properties.num_gws != 0)?;
        let _cooperative = lock(&self.queues.cooperative);
        let mut live = lock(&self.queues.live);
        if let Some((&address, held)) =
            live.iter_mut().find(|(_, it)| it.queue.is_cooperative_on(gpu))
        {
            held.users += 1;
            held.queue.hardware()?.reporter.add_user(callback);
            return Ok(address);
        }
        drop(live);
        let hardware = self.hardware_queue(gpu, COOPERATIVE_PACKETS, callback)?;
        hardware.queue.make_cooperative()?;
        Ok(self.queues.add(Queue::Hardware(Hardware { is_cooperative: true, ..hardware })))
    }

    fn hardware_queue(
        &self,
        gpu: &Gpu,
        packets: u32,
        callback: Option<(ErrorCallback, Address)>,
    ) -> Outcome<Hardware> {
        let reporter = Arc::<Reporter>::default();
        reporter.add_user(callback);
        let options =
            QueueOptions { on_failure: Some(reporter.handler()), ..QueueOptions::new(packets) };
        let queue = gpu.create_queue(options)?;
        queue.share()?;
        reporter.set_address(std::ptr::from_ref(queue.ring().abi()) as Address);
        let (monitor, signals) = (self.session.monitor()?, self.session.signals());
        self.queues
            .barriers_are_watched
            .get_or_init(|| self.queues.watch_barriers(monitor, signals));
        let (cu_mask, is_stopping) = Default::default();
        Ok(Hardware { queue, cu_mask, is_cooperative: false, is_stopping, reporter })
    }
}

/// A queue's address in a call that has no status, and so trusts it. Only C can make one.
#[repr(transparent)]
pub struct Trusted(*const amd::Queue);

impl Trusted {
    /// Gives 0 for a null pointer, and in a forked child, which lacks the queues' memory.
    #[inline]
    pub fn with<T: Default>(&self, operation: impl FnOnce(&amd::Queue) -> T) -> T {
        if crate::library::signals().is_some_and(|pool| pool.connection().kfd.is_inherited()) {
            return T::default();
        }
        // SAFETY: the header's promise, and the struct is all atomics.
        unsafe { self.0.as_ref() }.map(operation).unwrap_or_default()
    }
}

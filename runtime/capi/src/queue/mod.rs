//! The queues that clients hold. A queue's handle is the address of its `amd_queue_t`.

mod counted;
mod errors;
mod hardware;
mod intercept;
mod notifier;

pub use errors::ErrorCallback;
pub use intercept::PacketHandler;
pub use notifier::{Notifier, QueueNotifier};

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use hsa_core::queue::{ClientSdmaQueue, InVram, QueueOptions, SoftQueue};
use hsa_core::signal::{Next, SharedSignals, SignalPool, Watcher};
use hsa_core::sync::{Mutex, rank};
use hsa_core::{Gpu, Session};
use kfd_sys::amd;

use self::counted::{CountedHandle, CountedQueues};
use self::hardware::HardwareQueue;
use self::intercept::InterceptedQueue;
use crate::ffi::Address;
use crate::signal::dead_peers::{self, CheckTimer};
use crate::status::{Outcome, Status};
use crate::trace::Trace;

/// The size of a cooperative or counted queue, whatever its first user asks for: others share it.
const SHARED_PACKETS: u32 = 16384;

pub struct Queues {
    live: Arc<Mutex<BTreeMap<Address, LiveQueue>, { rank::CLIENT_QUEUES }>>,
    /// Held while a cooperative queue is created or destroyed, since a GPU has only one (Q15).
    cooperative: Mutex<(), { rank::COOPERATIVE_QUEUE }>,
    counted: CountedQueues,
    /// Spreads over the engines the copy queues for which clients name none.
    next_engine: AtomicU32,
    barriers_are_watched: OnceLock<()>,
    trace: Option<Arc<Trace>>,
}

struct LiveQueue {
    queue: ClientQueue,
    users: usize,
}

#[derive(Clone)]
pub enum ClientQueue {
    Hardware(Arc<HardwareQueue>),
    Soft(Arc<SoftQueue>),
    Intercepted(Arc<InterceptedQueue>),
    Counted(Arc<CountedHandle>),
    Sdma(Arc<ClientSdmaQueue>),
}

impl ClientQueue {
    pub fn abi(&self) -> &amd::Queue {
        match self {
            Self::Hardware(hardware) => hardware.queue.ring().abi(),
            Self::Soft(soft) => soft.abi(),
            Self::Intercepted(intercepted) => intercepted.abi(),
            Self::Counted(counted) => counted.alias.abi(),
            Self::Sdma(sdma) => sdma.abi(),
        }
    }

    pub fn hardware(&self) -> Outcome<&Arc<HardwareQueue>> {
        match self {
            Self::Hardware(hardware) => Ok(hardware),
            Self::Soft(_) | Self::Sdma(_) => Err(Status::INVALID_QUEUE.into()),
            Self::Intercepted(intercepted) => Ok(&intercepted.hardware),
            Self::Counted(counted) => Ok(&counted.hardware),
        }
    }

    fn is_cooperative_on(&self, gpu: &Gpu) -> bool {
        matches!(self, Self::Hardware(it) if it.is_cooperative && it.queue.gpu().index == gpu.index)
    }
}

impl Queues {
    pub fn new(trace: Option<Arc<Trace>>) -> Self {
        let (live, cooperative, counted, next_engine, barriers_are_watched) = Default::default();
        Self { live, cooperative, counted, next_engine, barriers_are_watched, trace }
    }

    pub fn add(&self, queue: ClientQueue) -> Address {
        let address = std::ptr::from_ref(queue.abi()) as Address;
        self.live.lock().insert(address, LiveQueue { queue, users: 1 });
        address
    }

    pub fn get(&self, address: Address) -> Outcome<ClientQueue> {
        Ok(self.live.lock().get(&address).ok_or(Status::INVALID_QUEUE)?.queue.clone())
    }

    fn all(&self) -> Vec<ClientQueue> {
        self.live.lock().values().map(|live| live.queue.clone()).collect()
    }

    pub fn create(
        &self,
        session: &Session,
        gpu: &Gpu,
        options: QueueOptions,
        callback: Option<(ErrorCallback, Address)>,
    ) -> Outcome<Address> {
        Ok(self.add_hardware(session, HardwareQueue::new(gpu, options, callback)?)?.address())
    }

    pub fn create_sdma(
        &self,
        gpu: &Gpu,
        engine: Option<u32>,
        bytes: u32,
        in_vram: InVram,
    ) -> Outcome<Address> {
        let engines =
            gpu.sdma_engines().map_err(|it| Status::INVALID_QUEUE_CREATION.because(it))?;
        // Relaxed: it orders nothing.
        let engine = engine.unwrap_or_else(|| self.next_engine.fetch_add(1, Relaxed) % engines);
        Ok(self.add(ClientQueue::Sdma(Arc::new(gpu.create_sdma_queue(engine, bytes, in_vram)?))))
    }

    /// All of a GPU's users share one queue.
    pub fn share_cooperative(
        &self,
        session: &Session,
        gpu: &Gpu,
        callback: Option<(ErrorCallback, Address)>,
    ) -> Outcome<Address> {
        Status::INVALID_QUEUE_CREATION.unless(gpu.node.properties.num_gws != 0)?;
        let _cooperative = self.cooperative.lock();
        if let Some((&address, live)) =
            self.live.lock().iter_mut().find(|(_, it)| it.queue.is_cooperative_on(gpu))
        {
            live.users += 1;
            live.queue.hardware()?.errors.add_user(callback);
            return Ok(address);
        }
        let mut hardware = HardwareQueue::new(gpu, QueueOptions::new(SHARED_PACKETS), callback)?;
        hardware.queue.make_cooperative()?;
        hardware.is_cooperative = true;
        Ok(self.add_hardware(session, hardware)?.address())
    }

    /// `priority` is the driver's.
    pub fn acquire_counted(
        &self,
        session: &Session,
        gpu: &Gpu,
        priority: u32,
        callback: Option<(ErrorCallback, Address)>,
    ) -> Outcome<Address> {
        let hardware =
            self.counted.join((gpu.index, priority), session.config().counted_queues, || {
                let options = QueueOptions { priority, ..QueueOptions::new(SHARED_PACKETS) };
                let mut hardware = HardwareQueue::new(gpu, options, None)?;
                hardware.counted_users = Some(AtomicU32::new(0));
                // As in ROCr, whose clients rely on it.
                hardware.queue.set_profiling(true)?;
                self.add_hardware(session, hardware)
            })?;
        let for_user = |hardware: Arc<HardwareQueue>| {
            Outcome::Ok(match self.trace.as_ref() {
                None => {
                    let alias = hardware.queue.alias()?;
                    ClientQueue::Counted(Arc::new(CountedHandle { alias, hardware }))
                }
                trace => ClientQueue::Intercepted(InterceptedQueue::new(session, hardware, trace)?),
            })
        };
        let queue = for_user(hardware.clone()).inspect_err(|_| self.leave_counted(&hardware))?;
        let address = self.add(queue);
        hardware.errors.add_user_at(address, callback);
        Ok(address)
    }

    /// The user's work that is in the queue goes on.
    pub fn release_counted(&self, session: &Session, address: Address) -> Outcome {
        let unknown = || Status::ERROR.because("that is no counted queue, or it was released");
        let queue = self.get(address).ok().filter(|it| !matches!(it, ClientQueue::Hardware(_)));
        let hardware = queue.as_ref().and_then(|it| it.hardware().ok());
        let hardware = hardware.filter(|it| it.counted_users.is_some()).ok_or_else(unknown)?;
        hardware.collect_error(session);
        let removed = self.live.lock().remove(&address).ok_or_else(unknown)?;
        if let ClientQueue::Intercepted(intercepted) = &removed.queue {
            intercepted.close();
        }
        hardware.errors.remove_user_at(address);
        self.leave_counted(hardware);
        Ok(())
    }

    fn leave_counted(&self, hardware: &HardwareQueue) {
        if self.counted.leave(hardware) {
            // If it cannot be stopped, the shutdown tries again. The user is rid of it either way.
            _ = self.remove(hardware.address());
        }
    }

    fn add_hardware(
        &self,
        session: &Session,
        hardware: HardwareQueue,
    ) -> Outcome<Arc<HardwareQueue>> {
        let monitor = session.event_thread()?;
        self.barriers_are_watched.get_or_init(|| self.watch_barriers(monitor, session.signals()));
        let hardware = Arc::new(hardware);
        self.add(ClientQueue::Hardware(hardware.clone()));
        Ok(hardware)
    }

    /// Reports each queue that has come to a barrier which only dead processes could lift.
    fn watch_barriers(&self, monitor: &Watcher, signals: &Arc<SignalPool>) {
        let (live, signals, mut timer) = (self.live.clone(), signals.clone(), CheckTimer::start());
        let stuck = move |live: &LiveQueue| {
            let ClientQueue::Hardware(hardware) = &live.queue else { return None };
            let HardwareQueue { queue, errors, .. } = &**hardware;
            let is_running = !queue.is_stopped() && !errors.has_reported();
            (is_running && dead_peers::is_at_impassable_barrier(queue.ring(), &signals))
                .then(|| (errors.clone(), queue.gpu().to_string()))
        };
        monitor.watch_regularly(move || {
            if timer.is_due() {
                let found: Vec<_> = live.lock().values().filter_map(&stuck).collect();
                for (errors, gpu) in found {
                    let why = SharedSignals::ABANDONED;
                    let reason = format_args!("a queue on {gpu} cannot pass a barrier: {why}");
                    errors.report(Status::ERROR, reason);
                }
            }
            Next::Wait
        });
    }

    /// Gives the client a ring whose packets reach a new queue through tools, or else destroys that.
    pub fn intercept(&self, session: &Session, created: Address) -> Outcome<Address> {
        let wrap = || {
            let hardware = self.get(created)?.hardware()?.clone();
            let queue = InterceptedQueue::new(session, hardware.clone(), self.trace.as_ref())?;
            let address = self.add(ClientQueue::Intercepted(queue));
            hardware.errors.set_address(address);
            Ok(address)
        };
        wrap().inspect_err(|_| _ = self.remove(created))
    }

    fn intercepted(&self) -> impl Iterator<Item = Arc<InterceptedQueue>> + use<> {
        self.all().into_iter().filter_map(|queue| match queue {
            ClientQueue::Intercepted(intercepted) => Some(intercepted),
            _ => None,
        })
    }

    /// Lets no further packet handler begin. Returns whether no other thread is in one.
    pub fn forget_handlers(&self) -> bool {
        self.intercepted().filter(|queue| !queue.forget_handlers()).count() == 0
    }

    /// Passes on no more intercepted packets, and waits for the handlers.
    pub fn close_intercepted(&self) {
        self.intercepted().for_each(|queue| queue.close());
    }

    /// Ends a queue's work, and that of all who share the GPU's queue with it.
    pub fn stop(&self, session: &Session, address: Address) -> Outcome {
        let queue = self.get(address)?;
        if let ClientQueue::Sdma(sdma) = &queue {
            return Ok(sdma.stop()?);
        }
        let Ok(hardware) = queue.hardware() else { return Ok(()) };
        hardware.collect_error(session);
        // Whoever began first waits for every handler, so a handler leaves the rest to that thread.
        // Relaxed: the flag orders nothing.
        if hardware.is_stopping.swap(true, Relaxed) && intercept::is_in_a_handler() {
            return Ok(());
        }
        // Tools must stop ringing a doorbell before its queue goes.
        self.intercepted()
            .filter(|it| Arc::ptr_eq(&it.hardware, hardware))
            .for_each(|it| it.close());
        Ok(hardware
            .queue
            .stop_and_report()
            .inspect_err(|_| hardware.is_stopping.store(false, Relaxed))?)
    }

    /// One that does not stop is tried again when it is dropped.
    pub fn stop_all(&self) {
        self.close_intercepted();
        for queue in self.all() {
            match queue {
                ClientQueue::Hardware(hardware) => _ = hardware.queue.stop(),
                ClientQueue::Sdma(sdma) => _ = sdma.stop(),
                _ => {}
            }
        }
    }

    pub fn destroy(&self, session: &Session, address: Address) -> Outcome {
        let queue = self.get(address)?;
        if let ClientQueue::Sdma(sdma) = &queue {
            sdma.stop().map_err(|error| Status::RESOURCE_FREE.because(error))?;
        }
        if let Ok(hardware) = queue.hardware() {
            if hardware.counted_users.is_some() {
                return self.release_counted(session, address);
            }
            hardware.collect_error(session);
        }
        self.remove(address)
    }

    fn remove(&self, address: Address) -> Outcome {
        let queue = self.get(address)?;
        if let ClientQueue::Intercepted(intercepted) = &queue {
            self.live.lock().remove(&address).ok_or(Status::INVALID_QUEUE)?;
            intercepted.close();
            let keep = |_: &_| _ = self.add(queue.clone());
            return self.remove(intercepted.hardware.address()).inspect_err(keep);
        }
        let hardware = queue.hardware().ok();
        let cooperative = hardware.filter(|it| it.is_cooperative).map(|_| self.cooperative.lock());
        let mut live = self.live.lock();
        let users = &mut live.get_mut(&address).ok_or(Status::INVALID_QUEUE)?.users;
        *users -= 1;
        if *users > 0 {
            hardware.inspect(|it| it.errors.remove_user());
            return Ok(());
        }
        live.remove(&address);
        drop(live);
        let Some(hardware) = hardware else { return Ok(()) };
        if let Err(error) = hardware.queue.stop_and_report() {
            // The GPU may still run it, so the client keeps it, and can try again.
            self.add(queue.clone());
            return Err(Status::RESOURCE_FREE.because(error));
        }
        drop(cooperative);
        hardware.errors.close();
        self.trace.iter().for_each(|trace| trace.queue_has_stopped(&hardware.queue));
        Ok(())
    }
}

impl Drop for Queues {
    fn drop(&mut self) {
        let live = std::mem::take(&mut *self.live.lock());
        live.values().filter_map(|it| it.queue.hardware().ok()).for_each(|it| it.errors.close());
    }
}

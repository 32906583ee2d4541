//! The entry point.

use std::ffi::OsString;
use std::fmt;
use std::sync::{Arc, Weak};
use std::time::Duration;

use hsa_core::Session;
use hsa_core::context::Hooks;
use hsa_core::driver::ParentOnly;
use hsa_core::machine::config::Config;
use hsa_core::report::journal::FOLDER_VARIABLE;
use hsa_core::sync::{Lazy, Mutex, ProcessLock, rank};
use kfd_sys::Driver;

use crate::caches::Caches;
use crate::dropped_queues::{DroppedQueues, EndOnDrop};
use crate::host_calls::DeviceHeap;
use crate::queue::CooperativeSlot;
use crate::timeline::Point;
use crate::trace::Trace;
use crate::{Device, Error, ErrorKind, Result, RuntimeBuilder};

/// A connection to the GPU driver.
///
/// Clones are cheap, and everything made from a runtime keeps it alive. Dropping the last of them
/// waits for work that is still running. If that makes no progress for ten seconds, the rest is ended, and
/// a line on standard error says so.
///
/// ```
/// # let runtime = hsa::Runtime::with_driver(hsa_vgpu::SoftwareGpu::default())?;
/// # /*
/// let runtime = hsa::Runtime::new()?;
/// # */
/// for device in runtime.devices() {
///     println!("{device} has {} compute units", device.compute_units());
/// }
/// # Ok::<(), hsa::Error>(())
/// ```
#[derive(Clone)]
pub struct Runtime(pub(crate) Arc<RuntimeState>);

pub(crate) struct RuntimeState {
    /// Declared first: queues end before their session.
    dropped_queues: ParentOnly<EndOnDrop>,
    /// One for each visible GPU.
    pub heaps: Vec<Lazy<Arc<DeviceHeap>, { rank::CLEARING }>>,
    /// One for each visible GPU.
    pub cooperative: Vec<Mutex<CooperativeSlot>>,
    caches: Arc<Caches>,
    trace: Option<ParentOnly<Trace>>,
    session: Session,
    /// Declared last: it goes once the runtime has let go of the driver.
    holds_driver: Arc<()>,
}

impl Drop for RuntimeState {
    fn drop(&mut self) {
        if let Some(trace) = &self.trace
            && !self.session.connection().kfd().is_inherited()
        {
            self.dropped_queues.0.wait_for_queues();
            trace.record_finished(&self.session);
        }
    }
}

impl Runtime {
    /// Connects to the running kernel's amdgpu driver. All calls in a process share one runtime.
    ///
    /// It fails with [`ErrorKind::NoDriver`] or [`ErrorKind::NoGpu`], and the reason, on a machine
    /// that has no usable GPU.
    pub fn new() -> Result<Self> {
        static SYSTEM: ProcessLock<(Weak<RuntimeState>, Weak<()>), { rank::START }> =
            ProcessLock::new();
        hsa_core::driver::look_for_libdrm();
        let mut system = SYSTEM.lock();
        if let Some(shared) =
            system.0.upgrade().filter(|it| !it.session.connection().kfd().is_inherited())
        {
            return Ok(Self(shared));
        }
        // A connection serves one runtime at a time, and another thread may be dropping the last.
        while system.0.strong_count() == 0 && system.1.strong_count() > 0 {
            std::thread::sleep(Duration::from_millis(1));
        }
        let runtime = Self::on(
            Session::system(Config::from_env(), Hooks::default())?,
            std::env::var_os(FOLDER_VARIABLE),
        )?;
        *system = (Arc::downgrade(&runtime.0), Arc::downgrade(&runtime.0.holds_driver));
        Ok(runtime)
    }

    /// Connects to another driver, such as a software GPU in a test.
    ///
    /// A driver gives a process its GPUs once, so it serves only one such call.
    ///
    /// ```
    /// let gpu = hsa_vgpu::SoftwareGpu::new("gfx906,gfx1030".parse()?);
    /// let runtime = hsa::Runtime::with_driver(gpu.clone())?;
    /// assert_eq!(runtime.device(1)?.target(), "gfx1030");
    /// assert_eq!(gpu.objections(), []);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn with_driver(driver: impl Driver) -> Result<Self> {
        Self::builder().driver(Arc::new(driver)).build()
    }

    /// Starts a runtime with settings of its own.
    pub fn builder() -> RuntimeBuilder {
        RuntimeBuilder::new()
    }

    pub(crate) fn on(session: Session, trace_folder: Option<OsString>) -> Result<Self> {
        if session.gpus().is_empty() {
            let reason = session
                .config()
                .complaints
                .iter()
                .find(|it| it.starts_with("ROCR_VISIBLE_DEVICES"));
            let reason =
                reason.map_or("ROCR_VISIBLE_DEVICES hides every usable GPU", String::as_str);
            return Err(Error::new(ErrorKind::NoGpu, reason));
        }
        let heaps = session.gpus().iter().map(|_| Lazy::default()).collect();
        let caches = Caches::new(&session);
        let queues =
            EndOnDrop(Arc::new(DroppedQueues::new(session.deferred().clone(), caches.clone())));
        let mark = session.connection().kfd().fork_mark();
        Ok(Self(Arc::new(RuntimeState {
            dropped_queues: ParentOnly::new(mark.clone(), queues),
            heaps,
            cooperative: session.gpus().iter().map(|_| Mutex::default()).collect(),
            caches,
            trace: trace_folder.and_then(Trace::open).map(|trace| ParentOnly::new(mark, trace)),
            session,
            holds_driver: Arc::default(),
        })))
    }

    /// The usable GPUs, in the order of `ROCR_VISIBLE_DEVICES` or else the driver's. There is at least one.
    pub fn devices(&self) -> impl ExactSizeIterator<Item = Device> + use<> {
        let runtime = self.clone();
        (0..self.session().gpus().len()).map(move |index| Device::new(runtime.clone(), index))
    }

    /// What was wrong with the environment variables that it read. Each line names one.
    pub fn warnings(&self) -> impl Iterator<Item = &str> {
        self.session().config().complaints.iter().map(String::as_str)
    }

    /// The GPU at this place in [`Self::devices`].
    pub fn device(&self, index: usize) -> Result<Device> {
        self.devices().nth(index).ok_or_else(|| {
            let count = self.devices().len();
            Error::new(ErrorKind::NotFound, format!("there is no GPU {index}: {count} can be used"))
        })
    }

    /// The GPUs that the driver lists and this runtime cannot use: each one's
    /// [node](Device::node), and the reason.
    pub fn unusable_gpus(&self) -> impl Iterator<Item = (u32, Error)> {
        self.session().connection().unusable().iter().map(|(node, why)| (*node, why.clone().into()))
    }

    /// The major and minor version of the interface that the kernel's driver offers.
    pub fn driver_interface(&self) -> (u32, u32) {
        (1, self.session().connection().interface().0)
    }

    #[inline]
    pub(crate) fn session(&self) -> &Session {
        &self.0.session
    }

    #[inline]
    pub(crate) fn caches(&self) -> &Arc<Caches> {
        &self.0.caches
    }

    /// Present under `hsa trace`.
    #[inline]
    pub(crate) fn trace(&self) -> Option<&Trace> {
        self.0.trace.as_deref()
    }

    #[inline]
    pub(crate) fn trace_finished_work(&self) {
        if let Some(trace) = self.trace() {
            trace.record_finished(self.session());
        }
    }

    pub(crate) fn dropped_queues(&self) -> &Arc<DroppedQueues> {
        &self.0.dropped_queues.0
    }

    /// Drops `thing` now if there are no points, and else at the first sweep after all have settled.
    pub(crate) fn keep_until(&self, points: Vec<Point>, thing: impl Send + 'static) {
        let work = points.into_iter().map(|point| (point.timeline as _, point.number));
        self.session().deferred().keep_until(work.collect(), thing);
    }

    #[inline]
    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl fmt::Debug for Runtime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Runtime").field(&self.devices().collect::<Vec<_>>()).finish()
    }
}

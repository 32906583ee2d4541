//! Starting a runtime with settings of its own.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use hsa_core::Session;
use hsa_core::context::Hooks;
use hsa_core::driver::{Connection, look_for_libdrm};
use hsa_core::machine::config::Config;
use hsa_core::report::journal::FOLDER_VARIABLE;
use kfd_sys::{Driver, Linux};

use crate::{Result, Runtime};

/// The settings of a new [`Runtime`], from [`Runtime::builder`].
///
/// ```
/// use std::sync::Arc;
///
/// let runtime = hsa::Runtime::builder()
///     .driver(Arc::new(hsa_vgpu::SoftwareGpu::new("gfx906,gfx1030".parse()?)))
///     .variable("ROCR_VISIBLE_DEVICES", "1")
///     .guard_buffers(4)
///     .build()?;
/// assert_eq!(runtime.device(0)?.target(), "gfx1030");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use]
pub struct RuntimeBuilder {
    driver: Arc<dyn Driver>,
    variables: BTreeMap<String, String>,
    guarded_buffers: Option<usize>,
}

impl RuntimeBuilder {
    pub(crate) fn new() -> Self {
        let variables = std::env::vars_os().filter_map(|(name, value)| {
            Some((name.into_string().ok()?, value.to_string_lossy().into_owned()))
        });
        Self { driver: Arc::new(Linux), variables: variables.collect(), guarded_buffers: None }
    }

    /// Uses another driver than the running kernel's, such as a software GPU.
    pub fn driver(self, driver: Arc<dyn Driver>) -> Self {
        Self { driver, ..self }
    }

    /// Acts as if this environment variable had this value. A value that cannot be understood is
    /// left out, and [`Runtime::warnings`] says so.
    pub fn variable(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.variables.insert(name.into(), value.into());
        self
    }

    /// Gives each buffer pages of its own with unmapped addresses on both sides, so that a kernel
    /// that strays from those pages faults. Allocating becomes slower.
    ///
    /// `count` is about how many buffers will exist at once. The guards are 32 GiB wide, or less if
    /// that many would take over a quarter of a GPU's addresses.
    pub fn guard_buffers(self, count: usize) -> Self {
        Self { guarded_buffers: Some(count), ..self }
    }

    /// Connects to the driver, and fails as [`Runtime::new`] does.
    ///
    /// A driver gives a process its GPUs once. So it serves only one such call, and for the kernel's
    /// driver that call takes the place of every [`Runtime::new`] in the process.
    pub fn build(self) -> Result<Runtime> {
        look_for_libdrm();
        let trace_folder = self.variables.get(FOLDER_VARIABLE).map(Into::into);
        let mut config = Config::from_variables(self.variables);
        let connection = Connection::open(self.driver, &config)?;
        if let Some(count) = self.guarded_buffers {
            config.suballocate = false;
            config.guard_bytes = guard_bytes(&connection, count);
        }
        Runtime::on(Session::start(connection, config, Hooks::default()), trace_folder)
    }
}

/// Before gfx9 a GPU may have only 64 GiB of addresses.
fn guard_bytes(connection: &Connection, buffers: usize) -> usize {
    /// Queues, code and the like, which get guards too.
    const RUNTIME_BUFFERS: u64 = 32;
    const PAGE: u64 = 4096;
    /// All that a 32-bit index into doubles reaches.
    const WIDEST: u64 = 32 << 30;
    let limits = connection.gpus().iter().map(|gpu| gpu.apertures.gpuvm_limit);
    let addresses = limits.fold(1 << 47, u64::min);
    let share = addresses / 4 / 2 / RUNTIME_BUFFERS.saturating_add(buffers as u64);
    1 << share.clamp(PAGE, WIDEST).ilog2()
}

/// It leaves out the variables, which are the whole environment and may hold secrets.
impl fmt::Debug for RuntimeBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RuntimeBuilder")
            .field("guarded_buffers", &self.guarded_buffers)
            .finish_non_exhaustive()
    }
}

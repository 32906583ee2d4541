//! A session on a software GPU.

use std::sync::Arc;

use hsa_core::Session;
use hsa_core::context::Hooks;
use hsa_core::driver::Connection;
use hsa_core::machine::config::Config;
use hsa_core::machine::{Coherence, GpuIndex};
use hsa_core::memory::{Location, Pool, Usage};
use hsa_vgpu::{Machine, SoftwareGpu};

pub const TARGETS: [&str; 3] = ["gfx906", "gfx1030", "gfx1100"];
pub const HOST: Pool = Pool { location: Location::Host, usage: Usage::data(Coherence::Fine) };
pub const VRAM: Pool =
    Pool { location: Location::Gpu(GpuIndex::FIRST), usage: Usage::data(Coherence::Coarse) };

pub struct Rig {
    pub gpu: SoftwareGpu,
    pub session: Session,
}

impl Rig {
    pub fn new(gpus: &str, options: &str) -> Self {
        let gpu = SoftwareGpu::new(gpus.parse::<Machine>().unwrap().with_options(options).unwrap());
        let connection = Connection::open(Arc::new(gpu.clone()), &Default::default()).unwrap();
        Self { session: Session::start(connection, Config::default(), Hooks::default()), gpu }
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            assert_eq!(self.gpu.objections(), []);
        }
    }
}

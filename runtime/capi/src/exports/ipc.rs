//! Memory and signals that several processes hold.

use hsa_core::memory::{GRANULE, IpcHandle, Location};

use super::prelude::*;
use crate::notes::Origin;

exports!(
    fn hsa_amd_ipc_memory_create(
        hsa: &Library,
        address: Address,
        bytes: usize,
        handle: Option<Out<IpcHandle>>,
    ) -> Outcome {
        let (handle, memory) = (required(handle)?, hsa.session.memory());
        let record = required(memory.find(address))?.placement;
        // Older versions of HIP round the length up.
        let is_whole = [record.bytes, record.bytes.next_multiple_of(GRANULE)].contains(&bytes);
        Status::INVALID_ARGUMENT.unless(record.address == address && is_whole)?;
        if record.pool.location == Location::Host {
            return Err(Status::INVALID_ARGUMENT.because("only a GPU's memory can be shared"));
        }
        handle.set(hsa.session.ipc().share(hsa.session.exporter(), address)?)
    }

    fn hsa_amd_ipc_memory_attach(
        hsa: &Library,
        handle: In<IpcHandle>,
        bytes: usize,
        count: u32,
        agents: In<Handle>,
        address: Option<Out<Address>>,
    ) -> Outcome {
        let (address, handle) = (required(address)?, handle.get()?);
        let users = hsa.agents.gpus_among(&hsa.session, agents.list(count as usize)?)?;
        let allocation = hsa.session.importer().attach(&handle, bytes, &users)?;
        let names_cpu = users.len() != count as usize;
        if let Location::Gpu(gpu) = allocation.pool().location
            && names_cpu
            && !hsa.session.connection().gpus()[gpu].node.has_large_bar()
        {
            return Err(Status::INVALID_ARGUMENT.because("the CPU cannot reach that GPU's memory"));
        }
        address.set(hsa.imported.keep(&hsa.session, allocation, Origin::Process, Box::default()))
    }

    fn hsa_amd_ipc_memory_detach(hsa: &Library, address: Address) -> Outcome {
        Status::INVALID_ARGUMENT.unless(hsa.imported.end(&hsa.session, address, Origin::Process))
    }

    fn hsa_amd_ipc_signal_create(
        hsa: &Library,
        signal: Handle,
        handle: Option<Out<IpcHandle>>,
    ) -> Outcome {
        let (handle, signal) = (required(handle)?, signal::find(&hsa.session, signal)?);
        handle.set(hsa.session.signals().shared.offer(hsa.session.ipc(), signal)?)
    }

    fn hsa_amd_ipc_signal_attach(
        hsa: &Library,
        handle: In<IpcHandle>,
        signal: Option<Out<Handle>>,
    ) -> Outcome {
        let (signal, handle) = (required(signal)?, handle.get()?);
        signal.set(Handle(hsa.session.signals().shared.attach(hsa.session.ipc(), &handle)?.0))
    }
);

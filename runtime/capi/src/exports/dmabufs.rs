//! Memory as descriptors, for network cards and graphics drivers.

use std::ffi::c_int;
use std::os::fd::IntoRawFd;

use hsa_core::ErrorKind;
use hsa_core::machine::Coherence;
use hsa_core::memory::{Dmabuf, ImportRequest, Location};

use super::prelude::*;
use crate::notes::Origin;

/// `HSA_AMD_DMABUF_MAPPING_TYPE_PCIE`.
const FOR_PCIE_DEVICE: u64 = 1;

fn export(
    hsa: &Library,
    (address, bytes): (Address, usize),
    fd: Option<Out<c_int>>,
    offset: Option<Out<u64>>,
    flags: u64,
) -> Outcome {
    let (fd, offset) = (required(fd)?, required(offset)?);
    Status::INVALID_ARGUMENT.unless(address != 0 && bytes != 0 && flags & !FOR_PCIE_DEVICE == 0)?;
    let record = hsa.session.memory().find(address).map(|found| found.placement);
    let record = record.filter(|it| it.covers(address, bytes as u64));
    let Location::Gpu(gpu) = record.ok_or(Status::INVALID_ALLOCATION)?.pool.location else {
        return Err(Status::INVALID_AGENT.into());
    };
    let gpu = &hsa.session.connection().gpus()[gpu];
    if flags & FOR_PCIE_DEVICE != 0 && !gpu.node.has_large_bar() {
        let reason = format_args!("other devices cannot reach {gpu}, which has a small BAR");
        return Err(Status::NOT_SUPPORTED.because(reason));
    }
    // UCX and RCCL try an export to learn whether the kernel has them.
    let exported = hsa.session.exporter().export(address);
    let (dmabuf, found) =
        exported.map_err(|error| match hsa.session.connection().interface().exports_dmabufs() {
            true => error.into(),
            false => Status::OUT_OF_RESOURCES.because(error).routine(),
        })?;
    fd.set(dmabuf.into_raw_fd()).and(offset.set(found))
}

/// Where the size of some bytes goes, and where their address does.
type SizeAndAddress = (Option<Out<usize>>, Option<Out<Address>>);

fn map_foreign(
    hsa: &Library,
    agents: &[Handle],
    fd: c_int,
    flags: u32,
    (size, address): SizeAndAddress,
    (metadata_size, metadata): SizeAndAddress,
) -> Outcome {
    let (size, address) = (required(size)?, required(address)?);
    Status::INVALID_ARGUMENT.unless(!agents.is_empty() && flags == 0)?;
    let users = &hsa.agents.gpus_among(&hsa.session, agents)?;
    if users.len() != agents.len() {
        return Err(Status::INVALID_AGENT.because("a dmabuf is mapped only for GPUs"));
    }
    // SAFETY: the client keeps its descriptor open during the call.
    let dmabuf = unsafe { Dmabuf::describe(hsa.session.connection(), fd) }?;
    let (bytes, coherence) = (dmabuf.bytes(), Coherence::Coarse);
    let whole = ImportRequest { offset: 0, bytes, coherence, users, for_cpu: false };
    let allocation = hsa.session.importer().import(&dmabuf, &whole)?;
    metadata_size.map_or(Ok(()), |it| it.set(dmabuf.metadata().len()))?;
    // Clients read it as words.
    let words = dmabuf.metadata().chunks(8).map(|bytes| {
        let mut word = [0; 8];
        word[..bytes.len()].copy_from_slice(bytes);
        u64::from_ne_bytes(word)
    });
    let words: Box<[u64]> = words.collect();
    let first = words.first().map_or(0, |first| std::ptr::from_ref(first) as Address);
    metadata.map_or(Ok(()), |it| it.set(first))?;
    size.set(bytes).and(address.set(hsa.imported.keep(
        &hsa.session,
        allocation,
        Origin::Graphics,
        words,
    )))
}

exports!(
    fn hsa_amd_portable_export_dmabuf(
        hsa: &Library,
        address: Address,
        bytes: usize,
        fd: Option<Out<c_int>>,
        offset: Option<Out<u64>>,
    ) -> Outcome {
        export(hsa, (address, bytes), fd, offset, 0)
    }

    fn hsa_amd_portable_export_dmabuf_v2(
        hsa: &Library,
        address: Address,
        bytes: usize,
        fd: Option<Out<c_int>>,
        offset: Option<Out<u64>>,
        flags: u64,
    ) -> Outcome {
        export(hsa, (address, bytes), fd, offset, flags)
    }

    fn hsa_amd_portable_close_dmabuf(hsa: &Library, fd: c_int) -> Outcome {
        // A zeroed variable, or a second call, would otherwise close some other file.
        // SAFETY: the client keeps its descriptor open during the call.
        let described = unsafe { Dmabuf::describe(hsa.session.connection(), fd) };
        if let Some(error) = described.err().filter(|it| it.kind() == ErrorKind::InvalidInput) {
            return Err(Status::RESOURCE_FREE.because(error));
        }
        Status::RESOURCE_FREE.unless(nix::unistd::close(fd).is_ok())
    }

    fn hsa_amd_interop_map_buffer(
        hsa: &Library,
        count: u32,
        agents: In<Handle>,
        fd: c_int,
        flags: u32,
        size: Option<Out<usize>>,
        address: Option<Out<Address>>,
        metadata_size: Option<Out<usize>>,
        metadata: Option<Out<Address>>,
    ) -> Outcome {
        map_foreign(
            hsa,
            agents.list(count as usize)?,
            fd,
            flags,
            (size, address),
            (metadata_size, metadata),
        )
    }

    // The driver knows every dmabuf's size, so it needs no hint.
    fn hsa_amd_interop_map_buffer_with_size(
        hsa: &Library,
        count: u32,
        agents: In<Handle>,
        fd: c_int,
        flags: u32,
        _size_hint: usize,
        size: Option<Out<usize>>,
        address: Option<Out<Address>>,
        metadata_size: Option<Out<usize>>,
        metadata: Option<Out<Address>>,
    ) -> Outcome {
        map_foreign(
            hsa,
            agents.list(count as usize)?,
            fd,
            flags,
            (size, address),
            (metadata_size, metadata),
        )
    }

    // The header has no status for memory that is not mapped, and ROCr's clients pass such.
    fn hsa_amd_interop_unmap_buffer(hsa: &Library, address: Address) -> Outcome {
        match hsa.session.memory().with_note(address, |placement, _| placement.address) {
            Some(start)
                if hsa.imported.holds(start)
                    && !hsa.imported.end(&hsa.session, start, Origin::Graphics) =>
            {
                Err(Status::INVALID_ARGUMENT.because("an attachment is detached, not unmapped"))
            }
            _ => Ok(()),
        }
    }
);

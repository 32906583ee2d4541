//! Finds an ioctl's handler, and moves its argument in and out (P6).

use std::fmt::Debug;
use std::os::fd::RawFd;

use kfd_sys::{DeviceFile, Ioctl, drm, kfd};

use super::{buffers, coherence, dmabuf, events, gem, process, queues, svm, xnack};
use crate::host::{self, Errno};
use crate::kernel::state::process::Process;
use crate::kernel::system::System;
use crate::machine::KfdVersion;
use crate::report::{log, outcome};

/// The direction bits of a request.
const COPIES_IN: u32 = 1 << 30;
const COPIES_OUT: u32 = 1 << 31;

struct Call<'a> {
    system: &'a System,
    /// The argument's address, and its size according to the caller.
    address: u64,
    size: usize,
    admitted: Result<(), Errno>,
}

impl Call<'_> {
    fn serve<T: Ioctl + Debug>(
        &self,
        handler: impl FnOnce(&mut T) -> Result<(), Errno>,
    ) -> Result<(), Errno> {
        let mut argument = T::new_zeroed();
        let shared = ..self.size.min(size_of::<T>());
        if T::REQUEST & COPIES_IN != 0 {
            host::read_user(self.address, &mut argument.as_mut_bytes()[shared])?;
        }
        let result = self.admitted.and_then(|()| handler(&mut argument));
        log!(self.system, "ioctl {} {argument:x?} = {}", T::NAME, outcome(&result));
        if T::REQUEST & COPIES_OUT != 0 {
            host::write_user(self.address, &argument.as_bytes()[shared])?;
        }
        // What the kernel has not read of a longer struct, it hands back as zeros.
        if T::REQUEST & COPIES_IN == 0 {
            host::write_user(
                self.address + shared.end as u64,
                &vec![0u8; self.size - shared.end][..],
            )?;
        }
        result
    }

    /// Leaves an injected `EINTR` to a handler that can stop halfway (M11).
    fn serve_resumable<T: Ioctl + Debug>(
        &self,
        handler: fn(&System, &mut Process, &mut T, bool) -> Result<(), Errno>,
    ) -> Result<(), Errno> {
        let interrupted = self.admitted == Err(libc::EINTR);
        let call = Call { admitted: if interrupted { Ok(()) } else { self.admitted }, ..*self };
        call.serve(|args| handler(self.system, &mut self.system.process.lock(), args, interrupted))
    }

    fn refuse(&self, request: u32, errno: Errno) -> Result<(), Errno> {
        let result = self.admitted.and(Err(errno));
        log!(self.system, "ioctl {request:#x} = {}", outcome(&result));
        result
    }
}

pub(crate) fn ioctl(system: &System, fd: RawFd, request: u32, address: u64) -> Result<(), Errno> {
    let admitted = system.injector.admit_ioctl(&system.counters);
    let call = Call { system, address, size: (request >> 16 & 0x3fff) as usize, admitted };
    // A process that calls the driver may have just rung a doorbell, or be about to.
    if !system.options().fast {
        system.engines.poll_now();
    }
    let file = system.files.find(fd)?;
    match file.device {
        DeviceFile::Kfd => {
            kfd_ioctl(system, &call, request).map(|()| xnack::follow(system, request))
        }
        DeviceFile::Render(minor) => {
            let gpu = system.gpu_of_minor(minor)?;
            match request.to_le_bytes() {
                [drm::Version::NUMBER, drm::IOCTL_TYPE, ..] => {
                    call.serve(|args| super::drm::version(system, args))
                }
                [drm::Info::NUMBER, drm::IOCTL_TYPE, ..] => {
                    call.serve(|args| super::drm::info(system, gpu, args))
                }
                [_, drm::IOCTL_TYPE, ..] => {
                    gem_ioctl(&call, request, gem::RenderFile { system, gpu, file: file.id })
                }
                _ => call.refuse(request, libc::ENOTTY),
            }
        }
        _ => call.refuse(request, libc::ENOTTY),
    }
}

fn gem_ioctl(call: &Call<'_>, request: u32, file: gem::RenderFile<'_>) -> Result<(), Errno> {
    macro_rules! serve {
        ($handler:ident) => {
            call.serve(|args| file.$handler(&mut call.system.process.lock(), args))
        };
    }
    match request as u8 {
        drm::GemCreate::NUMBER => serve!(create),
        drm::GemClose::NUMBER => serve!(close),
        drm::PrimeExport::NUMBER => serve!(export),
        drm::PrimeImport::NUMBER => serve!(import),
        drm::GemMetadata::NUMBER => serve!(metadata),
        drm::GemMmap::NUMBER => serve!(mmap_offset),
        drm::GemOp::NUMBER => serve!(describe),
        drm::GemVa::NUMBER => serve!(change_mapping),
        _ => call.refuse(request, libc::EINVAL),
    }
}

fn kfd_ioctl(system: &System, call: &Call<'_>, request: u32) -> Result<(), Errno> {
    macro_rules! with_process {
        ($handler:path) => {
            call.serve(|args| $handler(system, &mut system.process.lock(), args))
        };
    }
    macro_rules! with_system {
        ($handler:path) => {
            call.serve(|args| $handler(system, args))
        };
    }
    let recent = system.options().kfd >= KfdVersion::V1_17;
    match request as u8 {
        kfd::GetVersion::NUMBER => with_system!(process::version),
        kfd::AcquireVm::NUMBER => with_process!(process::acquire_vm),
        kfd::GetProcessApertures::NUMBER => with_system!(process::apertures),
        kfd::SetMemoryPolicy::NUMBER => with_process!(coherence::set_policy),
        kfd::GetClockCounters::NUMBER => with_system!(process::clock_counters),
        kfd::SetScratchBackingVa::NUMBER => with_process!(process::set_scratch_backing),
        kfd::GetTileConfig::NUMBER => with_system!(process::tile_config),
        kfd::SetTrapHandler::NUMBER => with_process!(process::set_trap_handler),
        kfd::SetXnackMode::NUMBER => with_process!(xnack::set_mode),
        kfd::RuntimeEnable::NUMBER if recent => with_process!(process::runtime_enable),

        kfd::AllocMemory::NUMBER => with_process!(buffers::allocate),
        kfd::FreeMemory::NUMBER => with_process!(buffers::free),
        kfd::MapMemory::NUMBER => call.serve_resumable(buffers::map),
        kfd::UnmapMemory::NUMBER => call.serve_resumable(buffers::unmap),
        kfd::AvailableMemory::NUMBER => with_process!(buffers::available),
        kfd::GetDmabufInfo::NUMBER => with_process!(dmabuf::describe),
        kfd::ImportDmabuf::NUMBER => with_process!(dmabuf::import),
        kfd::ExportDmabuf::NUMBER if recent => with_process!(dmabuf::export),
        kfd::Svm::NUMBER => call.serve(|args| {
            svm::ioctl(system, &mut system.process.lock(), args, call.address, call.size)
        }),

        kfd::CreateEvent::NUMBER => with_process!(events::create),
        kfd::DestroyEvent::NUMBER => with_system!(events::destroy),
        kfd::SetEvent::NUMBER => with_system!(events::set),
        kfd::ResetEvent::NUMBER => with_system!(events::reset),
        kfd::WaitEvents::NUMBER => with_system!(events::wait),

        kfd::CreateQueue::NUMBER => with_process!(queues::create),
        kfd::DestroyQueue::NUMBER => Call { admitted: Ok(()), ..*call }
            .serve(|args| queues::destroy(system, &mut system.process.lock(), args, call.admitted)),
        kfd::UpdateQueue::NUMBER => with_process!(queues::update),
        kfd::SetCuMask::NUMBER => with_process!(queues::set_cu_mask),
        kfd::AllocQueueGws::NUMBER => with_process!(queues::allocate_gws),

        kfd::GetQueueWaveState::NUMBER => not_emulated::<kfd::GetQueueWaveState>(call),
        _ => call.refuse(request, libc::ENOTTY),
    }
}

fn not_emulated<T: Ioctl + Debug>(call: &Call<'_>) -> Result<(), Errno> {
    call.serve(|_: &mut T| {
        Err(call.system.not_emulated(&call.system.gpus[0], format_args!("the ioctl {}", T::NAME)))
    })
}

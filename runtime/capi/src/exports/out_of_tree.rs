//! PC sampling, streamed performance counters, storage transfers, a persisting cache, semaphores and
//! fabric handles. Their ioctls are only in AMD's own builds of the driver, so each call ends as ROCr's
//! does on a mainline kernel.

use super::prelude::*;
use crate::status::Refusal;

/// `hsa_ven_amd_pcs_method_kind_t` and `hsa_ven_amd_pcs_units_t` have this many values.
const SAMPLING_METHODS: u32 = 2;
const SAMPLING_UNITS: u32 = 3;
/// A session's buffer has two halves, each of whole 64-byte samples.
const SAMPLE_PAIR_BYTES: usize = 128;

const SEMAPHORES: &str = "way for a compute queue to use a graphics driver's semaphores";
const FABRIC: &str = "sharing of memory across a fabric of several computers";

/// `hsa_fabric_handle_t`.
#[derive(Clone, Copy)]
#[repr(C)]
struct FabricHandle([u8; 16]);

fn lacking(feature: &str) -> Outcome {
    lacking_with(Status::ERROR, feature)
}

fn lacking_with(status: Status, feature: &str) -> Outcome {
    let reason = format_args!("this runtime has no {feature}, as the mainline kernel has none");
    Err(status.because(reason))
}

fn use_semaphore(hsa: &Library, queue: Address, semaphore: Handle) -> Outcome {
    hsa.queues.get(queue)?.hardware()?;
    Status::INVALID_ARGUMENT.unless(semaphore != Handle::NULL)?;
    lacking_with(Status::NOT_SUPPORTED, SEMAPHORES)
}

fn check_gpu(hsa: &Library, agent: Handle) -> Outcome {
    hsa.agents.get(agent)?.gpu(&hsa.session).map(drop)
}

fn stream_counters(hsa: &Library, agent: Handle) -> Outcome {
    check_gpu(hsa, agent)?;
    lacking("streaming of performance counters")
}

fn create_session(method: u32, units: u32, interval: usize, buffer_bytes: usize) -> Outcome {
    let is_known = method < SAMPLING_METHODS && units < SAMPLING_UNITS;
    let has_room = buffer_bytes != 0 && buffer_bytes.is_multiple_of(SAMPLE_PAIR_BYTES);
    Status::INVALID_ARGUMENT.unless(is_known && interval != 0 && has_room)?;
    lacking("PC sampling")
}

fn no_such_session() -> Outcome {
    Err(Status::INVALID_ARGUMENT.into())
}

/// `file` is an `hsa_amd_ais_file_handle_t`, whose first half is a descriptor.
fn transfer(
    file: u64,
    memory: Address,
    bytes: u64,
    copied: Option<Out<u64>>,
    error: Option<Out<i32>>,
) -> Outcome {
    Status::INVALID_ARGUMENT.unless(file as i32 >= 0 && memory != 0 && bytes != 0)?;
    copied.map_or(Ok(()), |copied| copied.set(0))?;
    error.map_or(Ok(()), |error| error.set(-libc::ENOTTY))?;
    lacking("direct transfers between files and VRAM")
}

exports!(
    #[state("not in Linux")]
    fn hsa_amd_spm_acquire(hsa: &Library, agent: Handle) -> Outcome {
        stream_counters(hsa, agent)
    }

    #[state("not in Linux")]
    fn hsa_amd_spm_release(hsa: &Library, agent: Handle) -> Outcome {
        stream_counters(hsa, agent)
    }

    #[state("not in Linux")]
    fn hsa_amd_spm_set_dest_buffer(
        hsa: &Library,
        agent: Handle,
        _bytes: usize,
        timeout: Option<Out<u32>>,
        copied: Option<Out<u32>>,
        _buffer: Address,
        has_lost_data: Option<Out<bool>>,
    ) -> Outcome {
        check_gpu(hsa, agent)?;
        required(timeout)?;
        required(copied)?.set(0)?;
        required(has_lost_data)?.set(false)?;
        stream_counters(hsa, agent)
    }

    #[state("not in Linux")]
    fn hsa_ven_amd_pcs_iterate_configuration(
        hsa: &Library,
        agent: Handle,
        visit: Address,
        _data: Address,
    ) -> Outcome {
        check_gpu(hsa, agent)?;
        Status::INVALID_ARGUMENT.unless(visit != 0)?;
        // Profilers ask this to learn whether they can sample.
        lacking("PC sampling").map_err(Refusal::routine)
    }

    #[state("not in Linux")]
    fn hsa_ven_amd_pcs_create(
        hsa: &Library,
        agent: Handle,
        method: u32,
        units: u32,
        interval: usize,
        _latency: usize,
        buffer_bytes: usize,
        on_data: Address,
        _data: Address,
        session: Address,
    ) -> Outcome {
        check_gpu(hsa, agent)?;
        Status::INVALID_ARGUMENT.unless(on_data != 0 && session != 0)?;
        create_session(method, units, interval, buffer_bytes)
    }

    #[state("not in Linux")]
    fn hsa_ven_amd_pcs_create_from_id(
        hsa: &Library,
        _drivers_session: u32,
        agent: Handle,
        method: u32,
        units: u32,
        interval: usize,
        _latency: usize,
        buffer_bytes: usize,
        on_data: Address,
        _data: Address,
        session: Address,
    ) -> Outcome {
        check_gpu(hsa, agent)?;
        Status::INVALID_ARGUMENT.unless(on_data != 0 && session != 0)?;
        create_session(method, units, interval, buffer_bytes)
    }

    #[state("not in Linux")]
    fn hsa_ven_amd_pcs_destroy(_hsa: &Library, _session: Handle) -> Outcome {
        no_such_session()
    }

    #[state("not in Linux")]
    fn hsa_ven_amd_pcs_start(_hsa: &Library, _session: Handle) -> Outcome {
        no_such_session()
    }

    #[state("not in Linux")]
    fn hsa_ven_amd_pcs_stop(_hsa: &Library, _session: Handle) -> Outcome {
        no_such_session()
    }

    #[state("not in Linux")]
    fn hsa_ven_amd_pcs_flush(_hsa: &Library, _session: Handle) -> Outcome {
        no_such_session()
    }

    #[state("not in Linux")]
    fn hsa_amd_ais_file_read(
        _hsa: &Library,
        file: u64,
        memory: Address,
        bytes: u64,
        _offset: i64,
        copied: Option<Out<u64>>,
        error: Option<Out<i32>>,
    ) -> Outcome {
        transfer(file, memory, bytes, copied, error)
    }

    #[state("not in Linux")]
    fn hsa_amd_ais_file_write(
        _hsa: &Library,
        file: u64,
        memory: Address,
        bytes: u64,
        _offset: i64,
        copied: Option<Out<u64>>,
        error: Option<Out<i32>>,
    ) -> Outcome {
        transfer(file, memory, bytes, copied, error)
    }

    // The one attribute is how much of the L2 cache keeps what is marked as persisting.
    #[state("not in Linux")]
    fn hsa_amd_agent_set_attribute(
        hsa: &Library,
        agent: Handle,
        attribute: u32,
        value: In<usize>,
    ) -> Outcome {
        Status::INVALID_ARGUMENT.unless(!value.is_null())?;
        check_gpu(hsa, agent)?;
        Status::INVALID_ARGUMENT.unless(attribute == 0)?;
        match value.get()? {
            0 => Ok(()),
            _ => lacking_with(Status::INVALID_ARGUMENT, "persisting part of the L2 cache"),
        }
    }

    #[state("not in Linux")]
    fn hsa_amd_external_semaphore_handle_open(
        hsa: &Library,
        agent: Handle,
        description: Address,
        semaphore: Address,
    ) -> Outcome {
        Status::INVALID_ARGUMENT.unless(description != 0 && semaphore != 0)?;
        check_gpu(hsa, agent)?;
        lacking_with(Status::NOT_SUPPORTED, SEMAPHORES)
    }

    #[state("not in Linux")]
    fn hsa_amd_external_semaphore_handle_close(_hsa: &Library, _semaphore: Handle) -> Outcome {
        lacking(SEMAPHORES)
    }

    #[state("not in Linux")]
    fn hsa_amd_queue_signal_external_semaphore(
        hsa: &Library,
        queue: Address,
        semaphore: Handle,
        _value: u64,
    ) -> Outcome {
        use_semaphore(hsa, queue, semaphore)
    }

    #[state("not in Linux")]
    fn hsa_amd_queue_wait_external_semaphore(
        hsa: &Library,
        queue: Address,
        semaphore: Handle,
        _value: u64,
    ) -> Outcome {
        use_semaphore(hsa, queue, semaphore)
    }

    #[state("not in Linux")]
    fn hsa_amd_vmem_export_fabric_handle(
        hsa: &Library,
        fabric_handle: Address,
        memory: Handle,
        flags: u64,
    ) -> Outcome {
        Status::INVALID_ARGUMENT.unless(fabric_handle != 0 && flags == 0)?;
        hsa.physical.get(memory).ok_or(Status::INVALID_ALLOCATION)?;
        lacking_with(Status::RESOURCE_NOT_READY, FABRIC)
    }

    #[state("not in Linux")]
    fn hsa_amd_vmem_import_fabric_handle(
        _hsa: &Library,
        _fabric_handle: FabricHandle,
        memory: Address,
    ) -> Outcome {
        Status::INVALID_ARGUMENT.unless(memory != 0)?;
        lacking_with(Status::INVALID_ALLOCATION, FABRIC)
    }
);

//! PC sampling, streamed performance counters and storage transfers. Their ioctls are only in AMD's
//! own build of the driver, so each call ends as ROCr's does on a mainline kernel.

use super::prelude::*;
use crate::status::Refusal;

/// `hsa_ven_amd_pcs_method_kind_t` and `hsa_ven_amd_pcs_units_t` have this many values.
const SAMPLING_METHODS: u32 = 2;
const SAMPLING_UNITS: u32 = 3;
/// A session's buffer has two halves, each of whole 64-byte samples.
const SAMPLE_PAIR_BYTES: usize = 128;

fn lacking(feature: &str) -> Outcome {
    let reason = format_args!("this runtime has no {feature}, as the mainline kernel has none");
    Err(Status::ERROR.because(reason))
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
);

//! Copies and fills.

use hsa_core::Gpu;
use hsa_core::context::Pitched;
use hsa_core::transfer::{BoxSize, End, Place, Request, Route};

use super::prelude::*;
use crate::copies::ClientOrder;

/// `hsa_pitched_ptr_t`: a base, and the distances between rows and between slices.
pub type PitchedPointer = [u64; 3];
pub type Dimensions = [u32; 3];

/// `hsa_amd_copy_direction_t`, from host-to-device to device-to-device.
const GPU_DIRECTIONS: std::ops::RangeInclusive<u32> = 1..=3;

/// The GPU that makes a copy between two agents: the source if that is one.
pub fn copying_gpu(hsa: &Library, to: Handle, from: Handle) -> Outcome<Option<&Gpu>> {
    let (to, from) = (hsa.agents.get(to)?, hsa.agents.get(from)?);
    Ok(from.gpu(&hsa.session).or_else(|_| to.gpu(&hsa.session)).ok())
}

/// The engines that a client may name, a bit each. Kernels stand in for those that cannot be had,
/// since HIP and OpenCL drop a GPU that has none.
fn all_engines(gpu: &Gpu) -> u32 {
    let all = (1 << Route::count(&gpu.node)) - 1;
    if gpu.node.properties.num_sdma_engines > 1 { all } else { all & !bit(Route::ToHost) }
}

fn bit(route: Route) -> u32 {
    route.engine().map_or(0, |number| 1 << number)
}

/// The GPU that copies between two agents, and its best engine for that.
fn best_route(hsa: &Library, to: Handle, from: Handle) -> Outcome<(&Gpu, Route)> {
    let gpu = copying_gpu(hsa, to, from)?.ok_or(Status::INVALID_AGENT)?;
    let route = match hsa.agents.get(to)?.gpu(&hsa.session) {
        Ok(to) if to.index == gpu.index => Route::ToDevice,
        Ok(peer) => Route::between(gpu, peer)?,
        Err(_) => Route::ToHost,
    };
    Ok((gpu, if all_engines(gpu) & bit(route) == 0 { Route::ToDevice } else { route }))
}

/// The idle engines that suit a copy, or all that suit it if none is idle. HIP takes the lowest.
fn offered_engines(hsa: &Library, to: Handle, from: Handle) -> Outcome<u32> {
    let (gpu, best) = best_route(hsa, to, from)?;
    let unsuitable = match best {
        Route::Xgmi(_) => bit(Route::ToDevice) | bit(Route::ToHost),
        Route::ToHost if Route::ToDevice.unless_upload_only(gpu) == best => bit(Route::ToDevice),
        _ => 0,
    };
    let suitable = all_engines(gpu) & !unsuitable;
    let routes = (0..Route::count(&gpu.node)).map(Route::of_engine);
    let idle: u32 = routes.filter(|&it| hsa.copies.asynchronous.is_idle(gpu, it)).map(bit).sum();
    Ok(if suitable & idle == 0 { suitable } else { suitable & idle })
}

#[inline(always)]
pub fn line(to: Address, from: Address, bytes: usize) -> Request {
    Request::line(Place::unknown(to), Place::unknown(from), bytes as u64)
}

fn start_line(
    hsa: &Library,
    to: Address,
    from: Address,
    bytes: usize,
    order: &ClientOrder<'_>,
) -> Outcome {
    Status::INVALID_ARGUMENT.unless(to != 0 && from != 0)?;
    // SAFETY: the header has the client keep both ends until the completion signal changes.
    unsafe { hsa.copies.start(&hsa.session, &mut line(to, from, bytes), order) }
}

/// One end of a box, which must fit in its rows and slices.
fn corner(
    ([base, row, slice], offset): (PitchedPointer, Dimensions),
    range: Dimensions,
) -> Outcome<Pitched> {
    let ([x, y, z], [width, height, depth]) = (offset.map(u128::from), range.map(u128::from));
    let (wide_row, wide_slice) = (u128::from(row), u128::from(slice));
    let fits_slice = if slice == 0 { depth <= 1 } else { (y + height) * wide_row <= wide_slice };
    Status::INVALID_ARGUMENT.unless(base != 0 && x + width <= wide_row && fits_slice)?;
    let address = u128::from(base) + x + y * wide_row + z * wide_slice;
    Ok(Pitched { address: required(address.try_into().ok())?, row, slice })
}

/// Each end has its memory, and where the box starts in that.
pub fn rectangle(
    to: (PitchedPointer, Dimensions),
    from: (PitchedPointer, Dimensions),
    range @ [bytes, rows, slices]: Dimensions,
) -> Outcome<Request> {
    let (to, from) = (End::unknown(corner(to, range)?), End::unknown(corner(from, range)?));
    Ok(Request { to, from, extent: BoxSize { bytes: bytes.into(), rows, slices } })
}

exports!(
    fn hsa_memory_copy(hsa: &Library, to: Address, from: Address, bytes: usize) -> Outcome {
        Status::INVALID_ARGUMENT.unless(to != 0 && from != 0)?;
        if bytes == 0 {
            return Ok(());
        }
        // SAFETY: the header has the client keep both ranges valid during the call.
        unsafe { hsa.copies.run(&hsa.session, &mut line(to, from, bytes)) }
    }

    fn hsa_amd_memory_fill(hsa: &Library, address: Address, value: u32, count: usize) -> Outcome {
        Status::INVALID_ARGUMENT.unless(address != 0 && address.is_multiple_of(4))?;
        if count == 0 {
            return Ok(());
        }
        let (transfers, bytes) = (hsa.session.transfers(), (count as u64).saturating_mul(4));
        let is_known = |place: &Place| {
            !matches!(place, Place::Pageable { .. })
                || hsa.session.locks().find(address, bytes).is_some()
        };
        let place = transfers.place(address, bytes, true).ok().filter(is_known);
        let place = place.ok_or(Status::INVALID_ALLOCATION)?;
        // SAFETY: the range lies in memory that the client has allocated or locked.
        Ok(unsafe { transfers.fill(&place, zerocopy::transmute!([value; 4]), bytes) }?)
    }

    fn hsa_amd_memory_async_copy(
        hsa: &Library,
        to: Address,
        to_agent: Handle,
        from: Address,
        from_agent: Handle,
        bytes: usize,
        count: u32,
        after: In<Handle>,
        done: Handle,
    ) -> Outcome {
        let after = after.list_or_null(count as usize)?;
        let gpu = copying_gpu(hsa, to_agent, from_agent)?.map(|gpu| gpu.index);
        start_line(hsa, to, from, bytes, &ClientOrder { gpu, route: None, after, done })
    }

    fn hsa_amd_memory_async_copy_on_engine(
        hsa: &Library,
        to: Address,
        to_agent: Handle,
        from: Address,
        from_agent: Handle,
        bytes: usize,
        count: u32,
        after: In<Handle>,
        done: Handle,
        engine: u32,
        force_sdma: bool,
    ) -> Outcome {
        let after = after.list_or_null(count as usize)?;
        let gpu = copying_gpu(hsa, to_agent, from_agent)?.ok_or(Status::INVALID_AGENT)?;
        Status::INVALID_ARGUMENT
            .unless(engine.is_power_of_two() && engine & all_engines(gpu) != 0)?;
        let route = match to_agent == from_agent && !force_sdma {
            true => Route::Shader,
            false => Route::of_engine(engine.trailing_zeros()),
        };
        start_line(
            hsa,
            to,
            from,
            bytes,
            &ClientOrder { gpu: Some(gpu.index), route: Some(route), after, done },
        )
    }

    fn hsa_amd_memory_copy_engine_status(
        hsa: &Library,
        to: Handle,
        from: Handle,
        engines: Option<Out<u32>>,
    ) -> Outcome {
        let offered = offered_engines(hsa, to, from)?;
        required(engines)?.set(offered)
    }

    fn hsa_amd_memory_get_preferred_copy_engine(
        hsa: &Library,
        to: Handle,
        from: Handle,
        engines: Option<Out<u32>>,
    ) -> Outcome {
        let (_, best) = best_route(hsa, to, from)?;
        required(engines)?.set(bit(best))
    }

    fn hsa_amd_memory_async_copy_rect(
        hsa: &Library,
        to: In<PitchedPointer>,
        to_offset: In<Dimensions>,
        from: In<PitchedPointer>,
        from_offset: In<Dimensions>,
        range: In<Dimensions>,
        agent: Handle,
        direction: u32,
        count: u32,
        after: In<Handle>,
        done: Handle,
    ) -> Outcome {
        let (range, after) = (range.get()?, after.list_or_null(count as usize)?);
        Status::INVALID_ARGUMENT.unless(GPU_DIRECTIONS.contains(&direction))?;
        let gpu = Some(hsa.agents.get(agent)?.gpu(&hsa.session)?.index);
        let (to, from) = ((to.get()?, to_offset.get()?), (from.get()?, from_offset.get()?));
        let mut request = rectangle(to, from, range)?;
        // SAFETY: the header has the client keep both ends until the completion signal changes.
        unsafe {
            hsa.copies.start(
                &hsa.session,
                &mut request,
                &ClientOrder { gpu, route: None, after, done },
            )
        }
    }
);

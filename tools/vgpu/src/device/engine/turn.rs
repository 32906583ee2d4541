//! One turn of one runner: its work-groups run for a bounded time, and what they raised is delivered.

use std::mem::offset_of;
use std::sync::atomic::Ordering;

use hsa_vgpu_shader::{Access, CodeCache, Halt, HaltCause, Sighting, Status};
use kfd_sys::amd;

use super::bus::{WaveBus, WaveMessage};
use super::scheduler::{Job, Outcome, Runner};
use crate::device::gpu::Gpu;
use crate::device::hardware::Hardware;
use crate::device::kernel_name::blame;
use crate::device::memory::AddressSpace;
use crate::device::seam::Interrupt;
use crate::report::{Fault, FaultCause, Stop, count, log, objection};

/// Wave instructions in a turn. Mapping memory and other queues wait for up to this long.
const BUDGET: u64 = 40_000;

/// What starting a wave counts as, so that a turn of tiny groups ends too.
const START_COST: u64 = 8;

/// A group that sleeps after fewer instructions than this for each wave was only looking at a flag.
const POLLING_INSTRUCTIONS: u64 = 128;

/// A thread's decoded instructions for one GPU.
#[derive(Default)]
pub(super) struct DecodedCode {
    cache: CodeCache,
    epoch: u64,
}

pub(super) fn take_turn(
    hardware: &Hardware,
    runner: &mut Runner,
    code: &mut DecodedCode,
) -> Outcome {
    let gpu = &hardware.gpus[runner.job.gpu];
    let (mut interrupts, mut sightings) = (Vec::new(), Vec::new());
    let ran = run(hardware, gpu, runner, code, &mut interrupts, &mut sightings);
    if let Some(checks) = &hardware.checks {
        sightings.into_iter().for_each(|sighting| checks.report(sighting, &hardware.gpus));
    }
    if interrupts.iter().any(|interrupt| interrupt.is_privileged) {
        runner.job.queue.interrupted.store(true, Ordering::SeqCst);
    }
    if let Some(last) = interrupts.last() {
        let is_event = hardware.interrupts.is_signal_event(last.data);
        runner.job.queue.named_an_event.store(is_event, Ordering::SeqCst);
    }
    let delivered =
        interrupts.into_iter().try_for_each(|interrupt| deliver(hardware, gpu, interrupt));
    let outcome = delivered.and(ran).and_then(|(outcome, halt)| {
        halt.map_or(Ok(()), |halt| check_halt(hardware, &runner.job, halt))?;
        Ok(outcome)
    });
    outcome.unwrap_or_else(|stop| {
        hardware.stop(gpu, blame(stop, gpu, runner.job.launch.dispatch().descriptor_address));
        Outcome::Stuck
    })
}

fn run(
    hardware: &Hardware,
    gpu: &Gpu,
    runner: &mut Runner,
    code: &mut DecodedCode,
    interrupts: &mut Vec<WaveMessage>,
    sightings: &mut Vec<Sighting>,
) -> Result<(Outcome, Option<Halt>), Stop> {
    let Runner { job, workgroup, number, is_occupied } = runner;
    let space = gpu.space.read();
    // Whoever stops the GPU or the queue then waits for the address space, so this check is enough.
    if gpu.is_stopped() || !job.queue.is_active() {
        return Ok((Outcome::Worked, None));
    }
    let epoch = gpu.code.epoch();
    if std::mem::replace(&mut code.epoch, epoch) != epoch {
        code.cache.clear();
    }
    let mut bus = WaveBus {
        gpu,
        space: &space,
        doorbell: job.queue.doorbell,
        is_debugged: hardware.options.debugger,
        wave_sync: job.queue.wave_sync(),
        interrupts,
        answers: Default::default(),
    };

    let waves = u64::from(job.launch.waves_per_group());
    let (mut started, mut executed) = (0, 0);
    let mut status = Status::Finished;
    while status == Status::Finished && executed + started * waves * START_COST < BUDGET {
        if !*is_occupied {
            let Some((id, unit, order)) = job.claim_group() else { break };
            workgroup.start(&job.launch, id, *number * waves as u32);
            workgroup.place_on(unit);
            workgroup.take_turns_in(order);
            job.checked.iter().for_each(|checked| workgroup.check_as(checked.clone()));
            started += 1;
        }
        let before = workgroup.instructions();
        status = workgroup.run(&mut bus, &mut code.cache, BUDGET as u32);
        executed += workgroup.instructions() - before;
        sightings.append(&mut workgroup.take_sightings());
        *is_occupied = status != Status::Finished;
    }
    count(&hardware.counters.workgroups, started);
    count(&hardware.counters.waves, started * waves);
    count(&hardware.counters.instructions, executed);

    match status {
        Status::Sleeping if executed < waves * POLLING_INSTRUCTIONS => Ok((Outcome::Polled, None)),
        Status::Finished | Status::Yielded | Status::Sleeping => Ok((Outcome::Worked, None)),
        Status::Holding => Ok((Outcome::Holding, None)),
        Status::Halted(halt) => {
            log!(hardware, "wave-registers pc: {:x}, {:x?}", halt.pc, workgroup.halted_registers());
            Ok((Outcome::Stuck, Some(halt)))
        }
        Status::Faulted(fault) => {
            let explained = explain(&space, fault.address, fault.access);
            let writes = matches!(fault.access, Access::Write | Access::Atomic);
            if explained.cause != FaultCause::NoExecute
                && space.page_table.will_be_served(fault.address, writes)
            {
                return Ok((Outcome::Polled, None));
            }
            log!(hardware, "wave-fault gpu={} {fault:x?}", gpu.index);
            Err(explained.into())
        }
        Status::Objected(objection) => Err(Stop::Objection {
            rule: objection.rule,
            message: format!("{} (pc {:#x})", objection.message, objection.pc),
        }),
    }
}

fn explain(space: &AddressSpace, address: u64, access: Access) -> Fault {
    let refusal = match access {
        Access::Execute => space.check_executable(address).err(),
        _ => space.lookup(address, access != Access::Read).err(),
    };
    refusal.unwrap_or(Fault { address, cause: FaultCause::NotPresent })
}

fn deliver(
    hardware: &Hardware,
    gpu: &Gpu,
    WaveMessage { data, is_privileged }: WaveMessage,
) -> Result<(), Stop> {
    count(&hardware.counters.interrupts, 1);
    log!(hardware, "wave-interrupt gpu={} data={data:#x}", gpu.index);
    hardware.interrupts.post(gpu.index, Interrupt::Wave { data, is_privileged })
}

/// Whether the queue's inactive signal is set, which is how AMD's older trap handlers report (X1).
fn is_inactive(hardware: &Hardware, job: &Job) -> bool {
    let space = hardware.gpus[job.gpu].space.read();
    let handle =
        job.launch.dispatch().queue_address + offset_of!(amd::Queue, queue_inactive_signal) as u64;
    let value = |handle| {
        space.shared(handle, false, |signal: &amd::Signal| signal.value.load(Ordering::SeqCst))
    };
    space.load::<u64>(handle).and_then(value).is_ok_and(|value| value != 0)
}

/// A halted wave hangs its queue. That is in order only if the runtime has been told.
fn check_halt(hardware: &Hardware, job: &Job, Halt { pc, cause }: Halt) -> Result<(), Stop> {
    log!(hardware, "wave-halt gpu={} pc={pc:#x} {cause:?}", job.gpu);
    let has_relayed = || hardware.interrupts.has_relayed(job.gpu, job.queue.doorbell);
    let what = match cause {
        HaltCause::Trap(id) => format!("trap {id}"),
        HaltCause::IllegalInstruction => "an illegal instruction".to_owned(),
        HaltCause::MemoryViolation => "a memory violation".to_owned(),
        // Where traps are disabled, compiled code reports an abort for itself and then halts.
        _ if has_relayed() || job.queue.is_destroyed() => return Ok(()),
        // Where the kernel relays nothing, that takes an event of the runtime's.
        _ if job.queue.named_an_event.load(Ordering::SeqCst)
            && !hardware.interrupts.relays_exceptions(job.gpu) =>
        {
            return Ok(());
        }
        _ => {
            return Err(objection!(
                "X3",
                "a wave halted itself at {pc:#x}, and the runtime has not been told"
            ));
        }
    };
    if job.launch.dispatch().trap_handler.is_none() {
        return Err(objection!(
            "X3",
            "{what} at {pc:#x} halted a wave, with no trap handler to report it"
        ));
    }
    let is_reported = if hardware.interrupts.relays_exceptions(job.gpu) {
        has_relayed()
    } else {
        job.queue.interrupted.load(Ordering::SeqCst) || is_inactive(hardware, job)
    };
    if !is_reported && !job.queue.is_destroyed() {
        return Err(objection!(
            "X5",
            "{what} at {pc:#x} halted a wave, and the trap handler did not report it to its queue"
        ));
    }
    Ok(())
}

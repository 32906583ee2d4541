//! One turn of one seat: its work-groups run for a bounded time, and what they raised is delivered.

use std::mem::offset_of;
use std::sync::atomic::Ordering;

use hsa_vgpu_shader::{Access, CodeCache, Halt, HaltCause, Status};
use kfd_sys::amd;

use super::bus::{Interrupt, WaveBus};
use super::field;
use super::scheduler::{Job, Outcome, Seat};
use crate::memory::{AddressSpace, Fault, FaultCause};
use crate::report::{Stop, count, log, objection};
use crate::system::{Gpu, System};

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

pub(super) fn take_turn(system: &System, seat: &mut Seat, code: &mut DecodedCode) -> Outcome {
    let gpu = &system.gpus[seat.job.gpu];
    let mut interrupts = Vec::new();
    let ran = run(system, gpu, seat, code, &mut interrupts);
    if interrupts.iter().any(|interrupt| interrupt.is_privileged) {
        seat.job.queue.interrupted.store(true, Ordering::SeqCst);
    }
    if let Some(last) = interrupts.last() {
        let is_event = system.events.has_signal_event(last.data);
        seat.job.queue.named_an_event.store(is_event, Ordering::SeqCst);
    }
    let delivered =
        interrupts.into_iter().try_for_each(|interrupt| deliver(system, gpu, interrupt));
    let outcome = delivered.and(ran).and_then(|(outcome, halt)| {
        halt.map_or(Ok(()), |halt| check_halt(system, &seat.job, halt))?;
        Ok(outcome)
    });
    outcome.map_err(|stop| system.stop(gpu, stop)).unwrap_or(Outcome::Stuck)
}

fn run(
    system: &System,
    gpu: &Gpu,
    seat: &mut Seat,
    code: &mut DecodedCode,
    interrupts: &mut Vec<Interrupt>,
) -> Result<(Outcome, Option<Halt>), Stop> {
    let Seat { job, workgroup, number, is_occupied } = seat;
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
        is_debugged: system.options().debugger,
        wave_sync: job.queue.wave_sync(),
        interrupts,
    };

    let waves = u64::from(job.launch.waves_per_group());
    let (mut started, mut executed) = (0, 0);
    let mut status = Status::Finished;
    while status == Status::Finished && executed + started * waves * START_COST < BUDGET {
        if !*is_occupied {
            let Some(id) = job.claim_group() else { break };
            workgroup.start(&job.launch, id, *number * waves as u32);
            started += 1;
        }
        let before = workgroup.instructions();
        status = workgroup.run(&mut bus, &mut code.cache, BUDGET as u32);
        executed += workgroup.instructions() - before;
        *is_occupied = status != Status::Finished;
    }
    count(&system.tally.workgroups, started);
    count(&system.tally.waves, started * waves);
    count(&system.tally.instructions, executed);

    match status {
        Status::Sleeping if executed < waves * POLLING_INSTRUCTIONS => Ok((Outcome::Slept, None)),
        Status::Finished | Status::Yielded | Status::Sleeping => Ok((Outcome::Worked, None)),
        Status::Halted(halt) => {
            log!(system, "wave-registers pc: {:x}, {:x?}", halt.pc, workgroup.halted_registers());
            Ok((Outcome::Stuck, Some(halt)))
        }
        Status::Faulted(fault) => {
            log!(system, "wave-fault gpu={} {fault:x?}", gpu.index);
            Err(explain(&space, fault.address, fault.access).into())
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
        _ => space.entry(address, access != Access::Read).err(),
    };
    refusal.unwrap_or(Fault { address, cause: FaultCause::NotPresent })
}

/// The kernel's interrupt handler: a trap handler's report (X5), or else an event's id.
fn deliver(
    system: &System,
    gpu: &Gpu,
    Interrupt { data, is_privileged }: Interrupt,
) -> Result<(), Stop> {
    count(&system.tally.interrupts, 1);
    log!(system, "wave-interrupt gpu={} data={data:#x}", gpu.index);
    let (doorbell, exceptions) = (field(data, 0, 10), u64::from(data >> 10));
    if is_privileged && exceptions != 0 {
        for queue in system.queues.lock().iter() {
            if queue.take_report(system, gpu, doorbell, exceptions)? {
                count(&system.tally.queue_errors, 1);
                return Ok(());
            }
        }
    }
    system.events.interrupt(data);
    Ok(())
}

/// Whether the queue's inactive signal is set, which is how AMD's older trap handlers report (X1).
fn is_inactive(system: &System, job: &Job) -> bool {
    let space = system.gpus[job.gpu].space.read();
    let handle =
        job.launch.dispatch().queue_address + offset_of!(amd::Queue, queue_inactive_signal) as u64;
    let value = |handle| {
        space.shared(handle, false, |signal: &amd::Signal| signal.value.load(Ordering::SeqCst))
    };
    space.load::<u64>(handle).and_then(value).is_ok_and(|value| value != 0)
}

/// A halted wave hangs its queue. That is in order only if the runtime has been told.
fn check_halt(system: &System, job: &Job, Halt { pc, cause }: Halt) -> Result<(), Stop> {
    log!(system, "wave-halt gpu={} pc={pc:#x} {cause:?}", job.gpu);
    let what = match cause {
        HaltCause::Trap(id) => format!("trap {id}"),
        HaltCause::IllegalInstruction => "an illegal instruction".to_owned(),
        HaltCause::MemoryViolation => "a memory violation".to_owned(),
        // Where traps are disabled, compiled code reports an abort for itself and then halts.
        _ if job.queue.has_reported() || job.queue.is_destroyed() => return Ok(()),
        // Where the kernel relays nothing, that takes an event of the runtime's.
        _ if job.queue.named_an_event.load(Ordering::SeqCst)
            && !system.reports_exceptions(&system.gpus[job.gpu]) =>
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
    let is_reported = if system.reports_exceptions(&system.gpus[job.gpu]) {
        job.queue.has_reported()
    } else {
        job.queue.interrupted.load(Ordering::SeqCst) || is_inactive(system, job)
    };
    if !is_reported && !job.queue.is_destroyed() {
        return Err(objection!(
            "X5",
            "{what} at {pc:#x} halted a wave, and the trap handler did not report it to its queue"
        ));
    }
    Ok(())
}

//! Tells from the code around a plain read whether it is meant to race.

use super::Inspector;
use crate::check::effects::Effects;
use crate::check::ordering::Purpose;
use crate::decode::decode;
use crate::instruction::{Addressing, Instruction, Kind, Memory};
use crate::operation::memory::Action;
use crate::operation::scalar::{Control, Effect};

/// How many instructions after a read are looked at, and the most bytes of a loop that only polls.
const LOOK_AHEAD: usize = 160;
const POLLING_BYTES: u64 = 96;

/// Whether it goes to LDS, unless its address decides.
fn is_lds(memory: &Memory) -> Option<bool> {
    match memory.addressing {
        Addressing::Flat { .. } => None,
        Addressing::Lds { .. } | Addressing::LdsPair { .. } => Some(true),
        _ => Some(false),
    }
}

fn control(instruction: &Instruction) -> Option<(Control, u16)> {
    match &instruction.kind {
        Kind::Scalar(it) if let Effect::Control(control) = it.operation.effect => {
            Some((control, it.immediate))
        }
        _ => None,
    }
}

impl Inspector<'_, '_> {
    pub(super) fn purpose_of_read(&mut self, pc: u64) -> Purpose {
        let known = self.watch.purposes.iter().find(|it| it.0 == pc).map(|it| it.1);
        known.unwrap_or_else(|| {
            let purpose = self.find_purpose(pc);
            self.watch.purposes.push((pc, purpose));
            purpose
        })
    }

    /// The instructions from `pc` on, each with the address of the next.
    fn code_from(&mut self, mut pc: u64) -> impl Iterator<Item = (Instruction, u64)> {
        let (target, bus) = (self.executor.launch.dispatch.target, &mut *self.executor.bus);
        std::iter::repeat_with(move || {
            let instruction = decode(target, &mut |at| bus.fetch(pc.wrapping_add(at.into())));
            pc = pc.wrapping_add(instruction.size.into());
            (instruction, pc)
        })
        .take(LOOK_AHEAD)
    }

    #[cold]
    fn find_purpose(&mut self, pc: u64) -> Purpose {
        let is_last = |it| matches!(it, Control::End | Control::Barrier | Control::AwaitBarrier);
        let after: Vec<_> = (self.code_from(pc))
            .take_while(|(it, _)| !control(it).is_some_and(|(control, _)| is_last(control)))
            .collect();
        let Some((read, _)) = after.first() else { return Purpose::Data };
        let innermost_loop = after.iter().find_map(|(it, next)| {
            let (Control::Branch(_), words) = control(it)? else { return None };
            let start = next.wrapping_add_signed(4 * i64::from(words as i16));
            (start <= pc).then_some(start..*next)
        });
        let body: Vec<_> = innermost_loop.clone().map_or_else(Vec::new, |range| {
            self.code_from(range.start).take_while(|(_, next)| *next <= range.end).collect()
        });

        let setting = self.executor.wave.setting();
        let effects = Effects::of(read, setting);
        let addresses = &effects.reads[..effects.addresses];
        let only_waits = |(it, next): &(Instruction, u64)| {
            (*next == after[0].1 || !matches!(it.kind, Kind::Memory(_) | Kind::ScalarMemory(_)))
                && !Effects::of(it, setting).writes.iter().any(|it| addresses.contains(it))
        };
        if innermost_loop.is_some_and(|it| it.end - it.start <= POLLING_BYTES)
            && body.iter().all(only_waits)
        {
            return Purpose::Flag;
        }

        let space =
            if let Kind::Memory(memory) = &read.kind { is_lds(memory) } else { Some(false) };
        let may_update = |(it, _): &(Instruction, u64)| match &it.kind {
            Kind::Memory(memory @ Memory { action: Action::Atomic(_), .. }) => {
                // A compiler that knows a place to be in LDS for the read knows it for the atomic too.
                space.is_none_or(|ours| is_lds(memory).unwrap_or(false) == ours)
            }
            // Without optimisation, an atomic is a call.
            _ => it.name.starts_with("s_swappc"),
        };
        if after.iter().chain(&body).any(may_update) { Purpose::Guess } else { Purpose::Data }
    }
}

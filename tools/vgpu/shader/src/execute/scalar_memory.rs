//! Scalar loads, stores and atomics.

use super::host::{Request, Space};
use super::{Executor, Step};
use crate::bits::signed_field;
use crate::instruction::ScalarMemory;
use crate::operation::memory::{Action, ScalarAction, ScalarBase};
use crate::row::{Row, Rows};
use crate::{Access, CacheOperation, Fault, Status};

impl Executor<'_> {
    #[inline(never)]
    pub(super) fn scalar_memory(&mut self, memory: &ScalarMemory) -> Step {
        match memory.action {
            ScalarAction::Transfer(Action::Load { bytes: bytes @ ..4, signed, .. }) => {
                return self.load_part(memory, bytes, signed);
            }
            ScalarAction::Transfer(Action::Load { bytes, .. })
                if memory.base_kind == ScalarBase::Address
                    && self.load_in_place(memory, bytes)? => {}
            ScalarAction::Transfer(action) => {
                return self
                    .with_data(|executor, data| executor.scalar_transfer(memory, action, data));
            }
            ScalarAction::Clock(clock) => self.wave.set_pair(memory.data, self.bus.clock(clock)),
            ScalarAction::Discard => self.cache(CacheOperation::InvalidateScalar),
            ScalarAction::WaveNumber => self.wave.set_sgpr(memory.data, self.wave.index),
            ScalarAction::Probe | ScalarAction::Prefetch => {}
        }
        Ok(())
    }

    pub(super) fn scalar_offset(&self, memory: &ScalarMemory) -> u64 {
        let register = memory
            .register_offset
            .map_or(0, |operand| u64::from(self.wave.uniform(operand, self.launch) as u32));
        let scale = if memory.base_kind == ScalarBase::Scratch { 64 } else { 1 };
        (register * scale).wrapping_add_signed(memory.offset.unwrap_or(0).into())
    }

    /// The usual load, from one span. Returns false, having done nothing, for any other.
    fn load_in_place(&mut self, memory: &ScalarMemory, bytes: u8) -> Step<bool> {
        let address = self.wave.pair(memory.base).wrapping_add(self.scalar_offset(memory)) & !3;
        self.load_sgprs(address, memory.data, bytes)
    }

    /// The base address, and a buffer's size.
    fn scalar_base(&self, memory: &ScalarMemory) -> (u64, Option<u64>) {
        match memory.base_kind {
            ScalarBase::Buffer => {
                let resource = self.resource(memory.base);
                (resource.base(), Some(resource.bytes()))
            }
            _ => (self.wave.pair(memory.base), None),
        }
    }

    /// A load of one byte or two.
    fn load_part(&mut self, memory: &ScalarMemory, bytes: u8, signed: bool) -> Step {
        let ((base, limit), size) = (self.scalar_base(memory), u64::from(bytes));
        let offset = self.scalar_offset(memory);
        let is_in_range =
            limit.is_none_or(|limit| (offset & !(size - 1)).saturating_add(size) <= limit);
        self.workspace.places[0] = base.wrapping_add(offset) & !(size - 1);
        let mut rows = [Row::default()];
        self.load(Request::linear(Space::Global, is_in_range.into(), bytes), &mut rows)?;
        let value = rows[0][0];
        let extended = signed_field(value, 0, 8 * u32::from(bytes)) as u32;
        self.wave.set_sgpr(memory.data, if signed { extended } else { value });
        Ok(())
    }

    /// Reads the kernel arguments that the wave should find in its user SGPRs.
    #[cold]
    pub(super) fn preload_arguments(&mut self) -> Result<(), Status> {
        let launch = self.launch;
        for (register, word) in
            (launch.first_preloaded_sgpr() as u8..).zip(launch.preloaded_words())
        {
            let address = launch.dispatch.kernarg_address.wrapping_add(4 * u64::from(word));
            if !matches!(self.load_sgprs(address, register, 4), Ok(true)) {
                return Err(Status::Faulted(Fault {
                    pc: self.wave.pc,
                    address,
                    access: Access::Read,
                }));
            }
        }
        self.wave.awaits_arguments = false;
        Ok(())
    }

    /// Up to 8 bytes go as one lane's access, which does not tear. More go as one lane for each word.
    fn scalar_transfer(
        &mut self,
        memory: &ScalarMemory,
        action: Action,
        [rows, second]: &mut [Rows; 2],
    ) -> Step {
        let offset = self.scalar_offset(memory);
        let (base, limit) = self.scalar_base(memory);

        let dwords = usize::from(action.dwords());
        let is_pair = dwords == 2 && (limit.is_none() || matches!(action, Action::Atomic(_)));
        let place = |word: usize| if is_pair { (word, 0) } else { (0, word) };
        let (lanes, bytes) = if is_pair { (1, 8) } else { (dwords, 4) };
        let mut request = Request::linear(Space::Global, 0, bytes);
        for lane in 0..lanes {
            let offset = offset.wrapping_add(4 * lane as u64);
            self.workspace.places[lane] = base.wrapping_add(offset) & !3;
            request.lanes |= u32::from(
                limit.is_none_or(|limit| (offset & !3).saturating_add(bytes.into()) <= limit),
            ) << lane;
        }
        let first = usize::from(memory.data);
        for word in 0..dwords {
            let (row, lane) = place(word);
            (rows[row][lane], second[row][lane]) =
                (self.wave.sgprs[first + word], self.wave.sgprs[first + dwords + word]);
        }
        match action {
            Action::Store { .. } => self.store(request, rows)?,
            Action::Atomic(atomic) => self.update(request, atomic, rows, second)?,
            _ => self.load(request, rows)?,
        }
        if action.returns(memory.policy.glc) {
            for word in 0..dwords {
                let (row, lane) = place(word);
                self.wave.sgprs[first + word] =
                    if request.lanes >> lane & 1 != 0 { rows[row][lane] } else { 0 };
            }
        }
        Ok(())
    }
}

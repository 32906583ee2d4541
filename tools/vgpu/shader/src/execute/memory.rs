//! Vector memory and LDS instructions, half a wave at a time.

use super::host::{Request, Space};
use super::{Executor, Step, object};
use crate::Access;
use crate::bits::{field, ones, set_bits, signed_field};
use crate::instruction::{Addressing, Memory};
use crate::matrix::Transposition;
use crate::operation::lanes::Lane;
use crate::operation::memory::{Action, Atomic, Exchange, Part};
use crate::operation::texel::{Texel, unselect};
use crate::row::{Row, Rows};
use crate::vectors::with_wide_vectors;
use crate::wave::half_of;

/// The active lanes of one half of a wave.
#[derive(Clone, Copy)]
pub(super) struct Half {
    pub index: usize,
    pub lanes: u32,
}

impl Executor<'_> {
    #[inline(always)]
    pub(super) fn memory(&mut self, memory: &Memory) -> Step {
        match memory.action {
            Action::Exchange(exchange) => return self.exchange(memory, exchange),
            Action::Transposed(load) => return self.load_transposed(memory, load),
            _ => {}
        }
        if self.replays_faults {
            self.translate_every_lane(memory)?;
        }
        for index in 0..self.wave.halves {
            let half = Half { index, lanes: half_of(self.wave.exec(), index) };
            if half.lanes == 0 {
                continue;
            }
            let is_done = with_wide_vectors(
                self,
                #[inline(always)]
                move |executor, _| executor.plain_transfer(memory, half),
            )?;
            if !is_done {
                self.with_data(|executor, data| executor.any_access(memory, half, data))?;
            }
        }
        Ok(())
    }

    /// Meets the instruction's faults before any lane has changed memory or its own address.
    #[cold]
    fn translate_every_lane(&mut self, memory: &Memory) -> Step {
        let (bytes, access) = match memory.action {
            Action::Load { bytes, .. } => (bytes, Access::Read),
            Action::Store { bytes, .. } => (bytes, Access::Write),
            Action::Atomic(atomic) => (atomic.bytes, Access::Atomic),
            Action::Formatted { store: true, .. } => (1, Access::Write),
            _ => (1, Access::Read),
        };
        // A buffer's range is checked word by word.
        let is_buffer = matches!(memory.addressing, Addressing::Buffer(_));
        let (words, bytes) = if is_buffer && bytes > 4 { (bytes / 4, 4) } else { (1, bytes) };
        for (index, word) in
            (0..self.wave.halves).flat_map(|it| (0..words).map(move |word| (it, word)))
        {
            let half = Half { index, lanes: half_of(self.wave.exec(), index) };
            let requests = self.requests(memory, memory.offset + 4 * i32::from(word), bytes, half);
            for request in requests.into_iter().flatten().filter(|it| it.space == Space::Global) {
                for lane in set_bits(request.lanes) {
                    let first = self.workspace.places[lane];
                    self.translate(first, access)?;
                    self.translate(request.byte(first, usize::from(bytes) - 1), access)?;
                }
            }
        }
        Ok(())
    }

    /// The usual load or store, straight between registers and memory. Returns false for any other.
    #[inline(always)]
    fn plain_transfer(&mut self, memory: &Memory, half: Half) -> Step<bool> {
        let (bytes, access, first) = match (memory.action, memory.result, memory.data) {
            (Action::Load { bytes, signed: false, part: Part::Whole }, Some(first), _) => {
                (bytes, Access::Read, first)
            }
            (Action::Store { bytes, part: Part::Whole }, _, [Some(first), None]) => {
                (bytes, Access::Write, first)
            }
            _ => return Ok(false),
        };
        if matches!(memory.addressing, Addressing::LdsPair { .. }) {
            return Ok(false);
        }
        let request = self.locate(memory, memory.offset, bytes, half.index, half.lanes);
        if request.lanes != half.lanes {
            return Ok(false);
        }
        if matches!(memory.addressing, Addressing::Flat { .. }) {
            self.transfer_flat(request, access, first, half.index)?;
        } else {
            self.transfer_in_place(request, access, first, half.index)?;
        }
        Ok(true)
    }

    #[inline(never)]
    fn transfer_flat(&mut self, request: Request, access: Access, first: u16, half: usize) -> Step {
        for request in self.resolve_apertures(request, half).iter().filter(|it| it.lanes != 0) {
            with_wide_vectors(
                self,
                #[inline(always)]
                move |executor, _| executor.transfer_in_place(*request, access, first, half),
            )?;
        }
        Ok(())
    }

    /// Lends out the workspace's data rows, so that `work` can use the executor beside them.
    #[inline(always)]
    pub(super) fn with_data(
        &mut self,
        work: impl FnOnce(&mut Self, &mut [Rows; 2]) -> Step,
    ) -> Step {
        let mut data = self.workspace.data.take().unwrap_or_default();
        let result = work(self, &mut data);
        self.workspace.data = Some(data);
        result
    }

    #[inline(never)]
    fn any_access(&mut self, memory: &Memory, half: Half, data: &mut [Rows; 2]) -> Step {
        let (offsets, accesses) = match memory.addressing {
            Addressing::LdsPair { offsets, unit, .. } => {
                (offsets.map(|offset| i32::from(offset) * i32::from(unit)), 2)
            }
            _ => ([memory.offset; 2], 1),
        };
        let dwords = memory.action.dwords();
        for (register, rows) in memory.data.iter().zip(&mut *data) {
            let Some(first) = register else { break };
            for (dword, row) in (0..dwords).zip(rows) {
                *row = *self.wave.row(first + u16::from(dword), half.index);
            }
        }
        // Results are written last, since they may replace the address.
        for (access, &offset) in offsets[..accesses].iter().enumerate() {
            let [first, second] = &mut *data;
            let (rows, other) = if access == 0 { (first, second) } else { (second, first) };
            self.access(memory, offset, half, rows, other)?;
        }
        if let Some(first) = memory.result {
            for (access, rows) in (0..accesses as u8).zip(data) {
                self.write_result(memory.action, first + u16::from(access * dwords), half, rows);
            }
        }
        Ok(())
    }

    /// `rows` holds the first operand and takes the result. `second` is an atomic's other operand.
    fn access(
        &mut self,
        memory: &Memory,
        offset: i32,
        half: Half,
        rows: &mut Rows,
        second: &Rows,
    ) -> Step {
        if memory.action.operands() > 0 && memory.data[0].is_none() {
            let request = self.locate_operand(memory, half.index, half.lanes);
            self.load(request, rows)?;
        }
        match memory.action {
            Action::Load { bytes, signed, .. } => {
                self.transfer(memory, offset, bytes, half, rows, false)?;
                if signed {
                    rows[0].update(|value| signed_field(value, 0, 8 * u32::from(bytes)) as u32);
                }
            }
            Action::Store { bytes, part } => {
                if part == Part::High {
                    rows[0].update(|value| value >> 16);
                }
                self.transfer(memory, offset, bytes, half, rows, true)?;
            }
            Action::Atomic(atomic) => {
                let mut missed = half.lanes;
                for request in
                    self.requests(memory, offset, atomic.bytes, half).into_iter().flatten()
                {
                    self.update(request, atomic, rows, second)?;
                    missed &= !request.lanes;
                }
                clear(rows, missed);
            }
            Action::Formatted { store, components, part } => {
                self.formatted(memory, half, rows, store, components.into(), part)?;
            }
            Action::Exchange(_) | Action::Transposed(_) => {
                unreachable!("these take the whole wave")
            }
        }
        if memory.action.operands() == 0 && memory.result.is_none() {
            let request =
                self.locate_lds_by_lane(offset, memory.action.dwords() * 4, half.index, half.lanes);
            self.store(request, rows)?;
        }
        Ok(())
    }

    /// A flat access has three requests, and the others one.
    #[inline(never)]
    pub(super) fn requests(
        &mut self,
        memory: &Memory,
        offset: i32,
        bytes: u8,
        half: Half,
    ) -> [Option<Request>; 3] {
        let request = with_wide_vectors(
            self,
            #[inline(always)]
            move |executor, _| executor.locate(memory, offset, bytes, half.index, half.lanes),
        );
        match memory.addressing {
            Addressing::Flat { .. } => self.resolve_apertures(request, half.index).map(Some),
            _ => [Some(request), None, None],
        }
    }

    fn transfer(
        &mut self,
        memory: &Memory,
        offset: i32,
        bytes: u8,
        half: Half,
        rows: &mut [Row],
        store: bool,
    ) -> Step {
        // A buffer's range is checked word by word.
        if let Addressing::Buffer(address) = memory.addressing
            && matches!(memory.action, Action::Load { .. } | Action::Store { .. })
            && bytes > 4
            && !self.is_scratch(&self.resource(address.resource))
        {
            return (0..bytes / 4).try_for_each(|word| {
                self.transfer(
                    memory,
                    offset + 4 * i32::from(word),
                    4,
                    half,
                    &mut rows[word.into()..][..1],
                    store,
                )
            });
        }
        let mut missed = half.lanes;
        for request in self.requests(memory, offset, bytes, half).into_iter().flatten() {
            if store { self.store(request, rows) } else { self.load(request, rows) }?;
            missed &= !request.lanes;
        }
        clear(rows, missed);
        Ok(())
    }

    fn write_result(&mut self, action: Action, first: u16, half: Half, rows: &mut Rows) {
        let dwords = action.dwords();
        let mut last_bits = match action {
            Action::Load { part: Part::High, .. } | Action::Formatted { part: Part::High, .. } => {
                rows[0].update(|value| value << 16);
                0xffff_0000
            }
            Action::Load { part: Part::Low, .. }
            | Action::Formatted { part: Part::Low, components: 1 | 3, .. } => 0xffff,
            _ => u32::MAX,
        };
        // rocBLAS counts on the zeros: it joins two such loads with an OR.
        if last_bits != u32::MAX && self.launch.dispatch.has_sram_ecc {
            rows[usize::from(dwords) - 1].update(|value| value & last_bits);
            last_bits = u32::MAX;
        }
        with_wide_vectors(
            self.wave.rows_mut(first, half.index),
            #[inline(always)]
            move |registers, _| {
                for (dword, (register, row)) in (1..=dwords).zip(registers.iter_mut().zip(rows)) {
                    let bits = if dword == dwords { last_bits } else { u32::MAX };
                    register.merge(row, half.lanes, bits);
                }
            },
        );
    }

    #[inline(never)]
    fn formatted(
        &mut self,
        memory: &Memory,
        half: Half,
        rows: &mut Rows,
        store: bool,
        count: usize,
        part: Part,
    ) -> Step {
        let Addressing::Buffer(address) = memory.addressing else {
            unreachable!("only buffers have formats")
        };
        let resource = self.resource(address.resource);
        let code = address.format.map_or(resource.format(), u32::from);
        let Some(texel) = Texel::new(self.launch.family(), code, part != Part::Whole) else {
            return object(format!("uses buffer format {code}, which does not exist"));
        };
        let selects =
            if address.format.is_some() { [4, 5, 6, 7] } else { resource.component_selects() };
        if store {
            for lane in set_bits(half.lanes) {
                let registers: [u32; 4] = Lane::read(rows, lane);
                let mut values = std::array::from_fn(|index| match part {
                    Part::Whole => registers[index],
                    Part::Spread => registers[index] & 0xffff,
                    Part::Low => field(registers[index / 2], index as u32 % 2 * 16, 16),
                    Part::High => registers[0] >> 16,
                });
                let missing =
                    if self.launch.family().repeats_first_channel() { values[0] } else { 0 };
                values[count..].fill(missing);
                texel.pack(unselect(selects, values)).write(rows, lane);
            }
            return self.transfer(memory, memory.offset, texel.bytes(), half, rows, true);
        }
        self.transfer(memory, memory.offset, texel.bytes(), half, rows, false)?;
        for lane in set_bits(half.lanes) {
            let components = texel.unpack(Lane::read(rows, lane));
            let [x, y, z, w] = selects.map(|select| match select {
                1 => texel.one(),
                4.. => components[select as usize - 4],
                _ => 0,
            });
            let packed = |low: u32, high: u32| low & 0xffff | high << 16;
            match part {
                Part::Whole => [x, y, z, w],
                Part::Spread => [x, y, z, w].map(|component| component & 0xffff),
                Part::Low | Part::High => [packed(x, y), packed(z, w), 0, 0],
            }
            .write(rows, lane);
        }
        Ok(())
    }

    #[inline(never)]
    fn load_transposed(&mut self, memory: &Memory, load: &Transposition) -> Step {
        let (first, halves) = (memory.result.expect("a load has a result"), self.wave.halves);
        let dwords = usize::from(load.dwords(halves));
        let last = first + dwords as u16 - 1;
        match self.wave.exec() {
            _ if !memory.accumulators && last >= self.wave.vgpr_count => {
                return self.beyond_vgprs(last.into());
            }
            0 => return Ok(()),
            exec if exec == ones(self.wave.lanes() as u32) => {}
            exec => return object(format!("needs all lanes, but the execution mask is {exec:#x}")),
        }
        self.with_data(|executor, loaded| {
            for (index, rows) in loaded.iter_mut().enumerate().take(load.loading_halves) {
                let half = Half { index, lanes: u32::MAX };
                executor.transfer(memory, memory.offset, load.bytes, half, rows, false)?;
            }
            for (half, rows) in load.apply(loaded, halves).iter().enumerate().take(halves) {
                executor.wave.rows_from_mut(first, half)[..dwords].copy_from_slice(&rows[..dwords]);
            }
            Ok(())
        })
    }

    #[inline(never)]
    fn exchange(&mut self, memory: &Memory, exchange: Exchange) -> Step {
        let (Some(to), Addressing::Lds { vector }) = (memory.result, memory.addressing) else {
            unreachable!("an exchange is an LDS instruction with a result")
        };
        let (offset, exec) = (memory.offset as u32, self.wave.exec());
        match (vector, memory.data[0]) {
            (Some(from), None) => self.swizzle(to, from.into(), offset),
            (Some(address), Some(from)) => {
                self.permute_by_address(exchange, [to, address.into(), from], offset)
            }
            (None, _) if exec == 0 => {}
            (None, _) => {
                let count = exec.count_ones();
                let counter = &mut [Row::splat(if exchange == Exchange::Append {
                    count
                } else {
                    count.wrapping_neg()
                })];
                let add = Atomic { combine: |old, a, _| old + a, bytes: 4, operands: 1 };
                self.locate_lds_by_lane(memory.offset, 4, 0, 1);
                self.update(Request::linear(Space::Lds, 1, 4), add, counter, &[Row::default()])?;
                set_bits(exec).for_each(|lane| self.wave.set_lane(to, lane, counter[0][0]));
            }
        }
        Ok(())
    }
}

/// Lanes that are out of a buffer's range get zero.
fn clear(rows: &mut [Row], lanes: u32) {
    for lane in set_bits(lanes) {
        rows.iter_mut().for_each(|row| row[lane] = 0);
    }
}

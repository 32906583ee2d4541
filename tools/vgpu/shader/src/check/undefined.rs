//! Which bits of a wave's registers and scratch come from memory that nothing wrote.

use super::effects::Register;

/// A read of such memory.
#[derive(Clone, Copy)]
pub(crate) struct Origin {
    pub pc: u64,
    pub wave: u32,
    pub lane: usize,
    pub region: Region,
    pub byte: u64,
}

#[derive(Clone, Copy)]
pub(crate) enum Region {
    Lds,
    Private,
    /// Its address and its size.
    Allocation(u64, u64),
}

impl Origin {
    /// A scalar load may reach past its allocation.
    pub(crate) fn is_beyond(&self) -> bool {
        matches!(self.region, Region::Allocation(_, size) if self.byte >= size)
    }
}

/// Where undefined bits come from.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Past {
    /// An index of the group's origins. Memory that nothing has read yet has none.
    pub origin: Option<u16>,
    /// Arithmetic has been done on them. Until then they are only copied, like a struct's padding.
    pub is_computed: bool,
}

/// The undefined bytes of a word in memory.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Mark {
    /// A bit for each.
    pub bytes: u8,
    pub past: Past,
}

impl Mark {
    pub(crate) const UNWRITTEN: Self =
        Self { bytes: 0xf, past: Past { origin: None, is_computed: false } };

    /// Replaces the `bytes` with those of `written`.
    #[inline(always)]
    pub(crate) fn overwrite(&mut self, bytes: u8, written: Self) {
        self.bytes = self.bytes & !bytes | written.bytes & bytes;
        if written.bytes & bytes != 0 {
            self.past = written.past;
        }
    }
}

#[derive(Clone)]
pub(crate) struct Doubt {
    /// The undefined bits of each lane. A scalar register has only the first.
    pub bits: [u32; 64],
    pub past: Past,
}

#[derive(Default)]
pub(crate) struct Undefined {
    /// By register. Few have any.
    registers: Vec<Option<Box<Doubt>>>,
    count: usize,
    /// Each word of the wave's scratch, up to the last that it has used, and the bits of its marked bytes that are
    /// defined all the same. With those, a register comes back from a spill as it went.
    pub scratch: Vec<(Mark, u32)>,
}

impl Undefined {
    #[inline]
    pub(crate) fn has_none(&self) -> bool {
        self.count == 0
    }

    #[inline]
    pub(crate) fn get(&self, register: Register) -> Option<&Doubt> {
        self.registers.get(usize::from(register))?.as_deref()
    }

    pub(crate) fn bits(&self, register: Register) -> [u32; 64] {
        self.get(register).map_or([0; 64], |doubt| doubt.bits)
    }

    pub(crate) fn set(&mut self, register: Register, bits: [u32; 64], past: Past) {
        let (register, is_doubtful) = (usize::from(register), bits != [0; 64]);
        if register >= self.registers.len() {
            self.registers.resize(register + 1, None);
        }
        let place = &mut self.registers[register];
        self.count = self.count + usize::from(is_doubtful) - usize::from(place.is_some());
        *place = is_doubtful.then(|| Box::new(Doubt { bits, past }));
    }

    /// The `lanes` of a register have been given defined values.
    #[inline]
    pub(crate) fn define(&mut self, register: Register, lanes: u64) {
        if let Some(&Doubt { mut bits, past }) = self.get(register) {
            crate::bits::set_bits(lanes).for_each(|lane| bits[lane] = 0);
            self.set(register, bits, past);
        }
    }

    pub(crate) fn forget_registers(&mut self) {
        (self.registers, self.count) = (Vec::new(), 0);
    }
}

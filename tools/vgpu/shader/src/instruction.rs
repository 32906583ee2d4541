//! Decoded instructions: the one form into which every family's encodings are turned.

use crate::bus::CacheOperation;
use crate::execute::Inspection;
use crate::float::{Float, Format, Half};
use crate::image::Image;
use crate::matrix::Matrix;
use crate::operation::{memory, narrow, scalar, vector};

/// Scalar register numbers, the same for every family.
pub(crate) mod sgpr {
    /// On gfx8 and gfx9 only. Later families keep the flat scratch base in a hardware register.
    pub(crate) const FLAT_SCRATCH: u8 = 102;
    pub(crate) const VCC: u8 = 106;
    /// gfx8 has twelve trap temporaries, and its codes for them start four later.
    pub(crate) const TTMP: u8 = 108;
    pub(crate) const M0: u8 = 124;
    pub(crate) const EXEC: u8 = 126;
    /// Where writes to `null` go. No instruction reads it.
    pub(crate) const DISCARD: u8 = 160;
    /// A pair that is always zero. Nothing writes it.
    pub(crate) const ZERO: u8 = 200;
    /// Always all ones.
    pub(crate) const ONES: u8 = 202;
}

pub(crate) struct Instruction {
    /// The mnemonic on this target, without an encoding suffix. Flat instructions leave out their segment.
    pub name: &'static str,
    /// The length in bytes.
    pub size: u8,
    /// How many vector registers a wave needs for it.
    pub vgprs: u16,
    /// How many general scalar registers a wave needs for it.
    pub sgprs: u8,
    pub kind: Kind,
}

#[repr(u8)]
pub(crate) enum Kind {
    Scalar(Scalar),
    ScalarMemory(ScalarMemory),
    Vector(Box<Vector>),
    /// The low and the high half of a packed operation. Both read before either writes.
    Packed(Box<[Vector; 2]>),
    /// Two operations issued together, and the second's mnemonic.
    Dual(Box<[Vector; 2]>, &'static str),
    /// A vector operation on scalar operands, whatever the execution mask. A comparison sets the condition code.
    Uniform(Box<Vector>),
    Accumulator(AccumulatorMove),
    Matrix(Box<Matrix>),
    Conversion(Box<Conversion>),
    Memory(Memory),
    Image(Box<Image>),
    /// `value` is a vector register, and `offset` is added to the resource's number.
    WaveSync {
        action: memory::WaveSync,
        value: Option<u8>,
        offset: u16,
    },
    Cache(CacheOperation, Policy),
    /// Not an instruction, but the checker's look at the next one.
    Inspection(Box<Inspection>),
    /// Has no operands and no effect.
    Nothing,
    /// Valid on this chip, but not implemented.
    Unsupported,
    /// Not an instruction of this chip.
    Illegal,
    /// The word this many bytes in could not be fetched.
    Unfetchable(u8),
}

/// How an operation interprets an operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Type {
    B16,
    F16,
    Bf16,
    B32,
    F32,
    PackedF16,
    PackedBf16,
    /// Two registers, of which each half of a packed operation selects one.
    PackedF32,
    U64,
    I64,
    F64,
    B128,
    /// One bit for each lane, in scalar registers.
    Mask,
}

impl Type {
    /// The registers that it takes. A mask takes one less in a wave of 32.
    #[inline(always)]
    pub(crate) fn dwords(self) -> u8 {
        match self {
            Self::U64 | Self::I64 | Self::F64 | Self::PackedF32 | Self::Mask => 2,
            Self::B128 => 4,
            _ => 1,
        }
    }

    pub(crate) fn is_16_bit(self) -> bool {
        matches!(self, Self::B16 | Self::F16 | Self::Bf16)
    }

    /// Its format, if the mode register and the output modifiers apply to it.
    pub(crate) fn format(self) -> Option<Format> {
        match self {
            Self::F16 => Some(Half::FORMAT),
            Self::F32 => Some(f32::FORMAT),
            Self::F64 => Some(f64::FORMAT),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum Operand {
    Vgpr(u8),
    Sgpr(u8),
    /// A value, already converted to the operand's type, and the code that stood for it.
    Constant {
        low: u32,
        high: u32,
        code: u8,
    },
    State(State),
}

impl Operand {
    pub(crate) const NULL_CODE: u8 = 125;
    pub(crate) const LITERAL_CODE: u8 = 255;
    pub(crate) const NULL: Self = Self::Constant { low: 0, high: 0, code: Self::NULL_CODE };

    pub(crate) fn literal(value: u32) -> Self {
        Self::Constant { low: value, high: 0, code: Self::LITERAL_CODE }
    }
}

/// Read-only wave state that can be a source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum State {
    SharedBase,
    SharedLimit,
    PrivateBase,
    PrivateLimit,
    VccIsZero,
    ExecIsZero,
    Scc,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ScalarEncoding {
    /// SOP1, SOP2 or SOPC.
    Registers,
    /// SOPK.
    Immediate,
    /// SOPP.
    Program,
}

pub(crate) struct Scalar {
    pub operation: scalar::Operation,
    pub encoding: ScalarEncoding,
    pub destination: u8,
    pub sources: [Operand; 2],
    pub immediate: u16,
}

/// Cache policy bits. The bus has one view of memory, so only `glc` on an atomic changes anything.
#[derive(Clone, Copy, Default)]
pub(crate) struct Policy {
    /// Also `sc0`, and the lowest bit of `th`.
    pub glc: bool,
    /// Also `nt`, and the second bit of `th`.
    pub slc: bool,
    /// Also `scc`, `sc1`, and the third bit of `th`.
    pub dlc: bool,
    /// From gfx12 on.
    pub scope: u8,
}

pub(crate) struct ScalarMemory {
    pub action: memory::ScalarAction,
    pub base_kind: memory::ScalarBase,
    pub data: u8,
    pub base: u8,
    pub register_offset: Option<Operand>,
    pub offset: Option<i32>,
    pub policy: Policy,
}

/// The part of a register that an operand uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Select {
    Dword,
    Byte(u8),
    /// Of [`Type::PackedF32`], a whole register.
    Word(u8),
    /// Two halves, for the low and the high element of a dot product's source.
    Words(u8, u8),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Modifiers {
    pub select: Select,
    pub sign_extend: bool,
    pub abs: bool,
    pub neg: bool,
    /// Negates the high element of a dot product's source.
    pub neg_high: bool,
}

impl Modifiers {
    pub(crate) const NONE: Self =
        Self { select: Select::Dword, sign_extend: false, abs: false, neg: false, neg_high: false };
}

#[derive(Clone, Copy)]
pub(crate) struct Source {
    pub operand: Operand,
    /// The operation's own type, but for the half-precision sources of a mixed-precision one.
    pub ty: Type,
    pub modifiers: Modifiers,
}

/// What becomes of the bits of a destination that the result does not cover.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Unused {
    Zero,
    SignExtend,
    Preserve,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum VectorEncoding {
    /// VOP1, VOP2 or VOPC.
    Short,
    /// The same with sub-dword addressing.
    Sdwa,
    /// VOP3.
    Long,
    /// VOP3P.
    Packed,
    /// SOP1, SOP2 or SOPC.
    Scalar,
}

/// A permutation of the first source's lanes.
#[derive(Clone, Copy)]
pub(crate) enum Dpp {
    Rows {
        control: RowControl,
        row_mask: u8,
        bank_mask: u8,
        zero_invalid: bool,
        fetch_inactive: bool,
    },
    Eights {
        selectors: u32,
        fetch_inactive: bool,
    },
}

/// Where a lane reads from. A row has 16 lanes.
#[derive(Clone, Copy)]
pub(crate) enum RowControl {
    Quad(u8),
    ShiftLeft(u8),
    ShiftRight(u8),
    RotateRight(u8),
    WaveShiftLeft,
    WaveRotateLeft,
    WaveShiftRight,
    WaveRotateRight,
    Mirror,
    HalfMirror,
    Broadcast15,
    Broadcast31,
    Share(u8),
    Xor(u8),
}

#[derive(Clone)]
pub(crate) struct Vector {
    pub operation: vector::Operation,
    pub encoding: VectorEncoding,
    pub sources: [Option<Source>; 4],
    pub destination: u8,
    /// The destination is a scalar register.
    pub writes_scalar: bool,
    pub select: Select,
    pub unused: Unused,
    /// The scalar register that takes the carries or comparisons.
    pub mask_destination: Option<u8>,
    pub clamp: bool,
    /// 1, 2 and 3 multiply the result by 2, 4 and a half.
    pub output_modifier: u8,
    pub dpp: Option<Dpp>,
    /// The encoding's `op_sel` and `op_sel_hi`. Only printing uses them, for operands that have no halves to select.
    pub op_sel: [u8; 2],
}

impl Vector {
    /// Whether a floating-point result is kept between zero and one. Dot products ignore the clamp, which AMD's
    /// device library sets on every one.
    pub(crate) fn clamps_float(&self) -> bool {
        self.clamp
            && self.operation.result.and_then(Type::format).is_some()
            && self.operation.sources[0] != Type::PackedF16
    }
}

/// A copy to or from an accumulation register.
#[derive(Clone, Copy)]
pub(crate) struct AccumulatorMove {
    pub source: Operand,
    pub destination: u8,
    /// The source's number is that of an accumulation register.
    pub reads_accumulator: bool,
    pub writes_accumulator: bool,
}

/// A conversion that scales or rounds stochastically.
pub(crate) struct Conversion {
    pub operation: narrow::Operation,
    pub sources: Vec<Source>,
    pub destination: u8,
    /// The slot of the first element in each source of values, and in the destination.
    pub first_read: usize,
    pub first_written: usize,
    /// Only printing uses it.
    pub op_sel: u8,
}

#[derive(Clone, Copy)]
pub(crate) struct BufferAddress {
    pub resource: u8,
    pub index: Option<u8>,
    pub offset: Option<u8>,
    pub scalar_offset: Operand,
    /// A typed instruction's own format, in place of the descriptor's.
    pub format: Option<u8>,
}

/// Where a memory instruction's lanes point. Without a vector register, global and LDS addresses count lanes.
#[derive(Clone, Copy)]
pub(crate) enum Addressing {
    Flat {
        vector: u8,
    },
    Global {
        vector: Option<u8>,
        scalar: Option<u8>,
    },
    Scratch {
        vector: Option<u8>,
        scalar: Option<u8>,
    },
    Buffer(BufferAddress),
    Lds {
        vector: Option<u8>,
    },
    /// An atomic's operand is `distance` words further on in LDS. If its top bit is set, the address's upper bits say how far.
    LdsToLds {
        vector: u8,
        distance: u16,
    },
    /// Two accesses, at `unit` bytes times each of the offsets.
    LdsPair {
        vector: u8,
        offsets: [u8; 2],
        unit: u16,
    },
}

#[derive(Clone, Copy)]
pub(crate) struct Memory {
    pub action: memory::Action,
    pub addressing: Addressing,
    pub offset: i32,
    /// The first registers of the values to store or combine. A store or atomic without one reads it from LDS.
    pub data: [Option<u16>; 2],
    /// The first register of the result. A load without one writes to LDS.
    pub result: Option<u16>,
    /// `data` and `result` are accumulation registers.
    pub accumulators: bool,
    pub policy: Policy,
}

impl Memory {
    pub(crate) fn result_dwords(&self) -> u8 {
        self.action.dwords()
            * if matches!(self.addressing, Addressing::LdsPair { .. }) { 2 } else { 1 }
    }
}

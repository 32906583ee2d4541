//! Turns a function of one lane into a loop over a row of them.

use crate::bits::join;
use crate::float::{Brain, Float, Half};
use crate::instruction::Type;
use crate::mode::Mode;
use crate::row::{Row, Rows};

/// The inputs and outputs of a vector operation, for half a wave. Modifiers are applied around it.
#[derive(Default)]
pub(crate) struct Alu {
    pub sources: [Rows; 4],
    pub result: Rows,
    /// Carries or comparisons: all ones or zero in each lane.
    pub flags: Row,
    pub context: Context,
}

/// What an operation may need beside its sources.
#[derive(Clone, Copy, Default)]
pub(crate) struct Context {
    pub mode: Mode,
    /// Integer results saturate.
    pub clamp: bool,
    /// [`Operation::parameter`](super::vector::Operation::parameter).
    pub parameter: u8,
    /// The lane's number in its wave.
    pub lane: u32,
}

/// A value that one lane holds.
pub(crate) trait Lane: Copy {
    const TYPE: Type;

    fn read(rows: &Rows, lane: usize) -> Self;
    fn write(self, rows: &mut Rows, lane: usize);
}

/// What an operation gives for one lane: a value, a flag or both.
pub(crate) trait Output {
    const VALUE: Option<Type>;
    const FLAG: bool;

    fn put(self, alu: &mut Alu, lane: usize);
}

/// One lane's bit of a mask that an operation produces.
pub(crate) struct Flag(pub bool);

impl<T: Lane> Output for T {
    const VALUE: Option<Type> = Some(T::TYPE);
    const FLAG: bool = false;

    #[inline(always)]
    fn put(self, alu: &mut Alu, lane: usize) {
        self.write(&mut alu.result, lane);
    }
}

impl Output for Flag {
    const VALUE: Option<Type> = None;
    const FLAG: bool = true;

    #[inline(always)]
    fn put(self, alu: &mut Alu, lane: usize) {
        alu.flags[lane] = if self.0 { u32::MAX } else { 0 };
    }
}

impl<T: Lane> Output for (T, bool) {
    const VALUE: Option<Type> = Some(T::TYPE);
    const FLAG: bool = true;

    #[inline(always)]
    fn put(self, alu: &mut Alu, lane: usize) {
        self.0.put(alu, lane);
        Flag(self.1).put(alu, lane);
    }
}

macro_rules! one_register {
    ($($type:ty: $name:ident, $read:expr, $write:expr;)*) => {$(
        impl Lane for $type {
            const TYPE: Type = Type::$name;

            #[inline(always)]
            fn read(rows: &Rows, lane: usize) -> Self {
                $read(rows[0][lane])
            }

            #[inline(always)]
            fn write(self, rows: &mut Rows, lane: usize) {
                rows[0][lane] = $write(self);
            }
        }
    )*};
}

one_register! {
    bool: Mask, |bits| bits != 0, u32::from;
    u16: B16, |bits| bits as u16, u32::from;
    i16: B16, |bits| bits as i16, |value| u32::from(value as u16);
    u32: B32, |bits| bits, |value| value;
    i32: B32, |bits| bits as i32, |value| value as u32;
    f32: F32, f32::from_bits, f32::to_bits;
    Half: F16, |bits| Half(bits as u16), |value: Half| u32::from(value.0);
    Brain: Bf16, |bits| Brain(bits as u16), |value: Brain| u32::from(value.0);
    [Half; 2]: PackedF16, unpack, pack;
    [Brain; 2]: PackedBf16, unpack, pack;
}

fn unpack<F: Float>(bits: u32) -> [F; 2] {
    [F::with_bits(bits.into()), F::with_bits((bits >> 16).into())]
}

fn pack<F: Float>([low, high]: [F; 2]) -> u32 {
    (low.bits() | high.bits() << 16) as u32
}

macro_rules! two_registers {
    ($($type:ty: $name:ident, $read:expr, $write:expr;)*) => {$(
        impl Lane for $type {
            const TYPE: Type = Type::$name;

            #[inline(always)]
            fn read(rows: &Rows, lane: usize) -> Self {
                $read(join(rows[0][lane], rows[1][lane]))
            }

            #[inline(always)]
            fn write(self, rows: &mut Rows, lane: usize) {
                let bits: u64 = $write(self);
                (rows[0][lane], rows[1][lane]) = (bits as u32, (bits >> 32) as u32);
            }
        }
    )*};
}

two_registers! {
    u64: U64, |bits| bits, |value| value;
    i64: I64, |bits| bits as i64, |value| value as u64;
    f64: F64, f64::from_bits, f64::to_bits;
}

impl Lane for [u32; 4] {
    const TYPE: Type = Type::B128;

    fn read(rows: &Rows, lane: usize) -> Self {
        rows.each_ref().map(|row| row[lane])
    }

    fn write(self, rows: &mut Rows, lane: usize) {
        for (row, value) in rows.iter_mut().zip(self) {
            row[lane] = value;
        }
    }
}

/// A vector [`Operation`](super::vector::Operation), from what looks like a closure over one lane.
///
/// The closure's types are the operands' types. `[name]` before it binds the [`Context`], and `hot` also
/// compiles the loop for wider host vectors.
macro_rules! lanewise {
    (hot $([$context:ident])? |$($source:ident: $type:ty),*| -> $output:ty $body:block) => {
        $crate::operation::lanes::lanewise!(@operation $($type),* => $output, |alu| {
            $crate::row::with_wide_vectors(
                #[inline(always)]
                || $crate::operation::lanes::lanewise!(@loop alu $([$context])? $($source: $type),* => $output, $body),
            )
        })
    };
    ($([$context:ident])? |$($source:ident: $type:ty),*| -> $output:ty $body:block) => {
        $crate::operation::lanes::lanewise!(@operation $($type),* => $output, |alu| {
            $crate::operation::lanes::lanewise!(@loop alu $([$context])? $($source: $type),* => $output, $body)
        })
    };
    (@operation $($type:ty),* => $output:ty, $run:expr) => {
        $crate::operation::vector::Operation::new(
            &[$(<$type as $crate::operation::lanes::Lane>::TYPE),*],
            <$output as $crate::operation::lanes::Output>::VALUE,
            <$output as $crate::operation::lanes::Output>::FLAG,
            $run,
        )
    };
    (@loop $alu:ident $([$context:ident])? $($source:ident: $type:ty),* => $output:ty, $body:block) => {
        for lane in 0..$crate::row::LANES {
            $(let $context =
                $crate::operation::lanes::Context { lane: $alu.context.lane + lane as u32, ..$alu.context };)?
            let [$($source,)* ..] = &$alu.sources;
            $(let $source = <$type as $crate::operation::lanes::Lane>::read($source, lane);)*
            let output: $output = $body;
            $crate::operation::lanes::Output::put(output, $alu, lane);
        }
    };
}
pub(crate) use lanewise;

//! Turns a function of one lane into a loop over a row of them.

use crate::bits::join;
use crate::float::{Brain, Float, Half};
use crate::instruction::Type;
use crate::mode::Mode;
use crate::row::{Row, Rows};

/// Room for a vector operation on half a wave: for the sources that need building, and for what it gives.
#[derive(Default)]
pub(crate) struct Alu {
    pub sources: [Rows; 4],
    pub outputs: Outputs,
}

/// The sources, after their modifiers.
pub(crate) struct Inputs<'a> {
    pub sources: [&'a Rows; 4],
    pub context: Context,
}

#[derive(Default)]
pub(crate) struct Outputs {
    pub result: Rows,
    /// Carries or comparisons: all ones or zero in each lane.
    pub flags: Row,
}

/// What an operation may need beside its sources.
#[derive(Clone, Copy)]
pub(crate) struct Context {
    pub mode: Mode,
    /// Integer results saturate.
    pub clamp: bool,
    /// [`Operation::parameter`](super::vector::Operation::parameter).
    pub parameter: u8,
    /// The lane's number in its wave.
    pub lane: u32,
}

/// The types of an operation's sources and result, and whether it produces flags.
pub(crate) type Signature = (&'static [Type], Option<Type>, bool);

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

    fn put(self, outputs: &mut Outputs, lane: usize);
}

/// One lane's bit of a mask that an operation produces.
pub(crate) struct Flag(pub bool);

impl<T: Lane> Output for T {
    const VALUE: Option<Type> = Some(T::TYPE);
    const FLAG: bool = false;

    #[inline(always)]
    fn put(self, outputs: &mut Outputs, lane: usize) {
        self.write(&mut outputs.result, lane);
    }
}

impl Output for Flag {
    const VALUE: Option<Type> = None;
    const FLAG: bool = true;

    #[inline(always)]
    fn put(self, outputs: &mut Outputs, lane: usize) {
        outputs.flags[lane] = if self.0 { u32::MAX } else { 0 };
    }
}

impl<T: Lane> Output for (T, bool) {
    const VALUE: Option<Type> = Some(T::TYPE);
    const FLAG: bool = true;

    #[inline(always)]
    fn put(self, outputs: &mut Outputs, lane: usize) {
        self.0.put(outputs, lane);
        Flag(self.1).put(outputs, lane);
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

#[inline(always)]
fn unpack<F: Float>(bits: u32) -> [F; 2] {
    [F::with_bits(bits.into()), F::with_bits((bits >> 16).into())]
}

#[inline(always)]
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
/// The closure's types are the operands' types. `[name]` before it binds the [`Context`]. `hot` also compiles
/// the loop for the host's wide vectors.
macro_rules! lanewise {
    (hot $([$context:ident])? |$($source:ident: $type:ty),*| -> $output:ty $body:block) => {
        $crate::operation::vector::Operation::new(const { lanewise!(@signature $($type),* => $output) }, |inputs, outputs| {
            $crate::row::with_wide_vectors(outputs, #[inline(always)] move |outputs| {
                lanewise!(@loop inputs outputs $([$context])? $($source: $type),* => $output, $body)
            })
        })
    };
    ($([$context:ident])? |$($source:ident: $type:ty),*| -> $output:ty $body:block) => {
        $crate::operation::vector::Operation::new(
            const { lanewise!(@signature $($type),* => $output) },
            |inputs, outputs| lanewise!(@loop inputs outputs $([$context])? $($source: $type),* => $output, $body),
        )
    };
    (@signature $($type:ty),* => $output:ty) => {
        (
            [$(<$type as $crate::operation::lanes::Lane>::TYPE),*].as_slice(),
            <$output as $crate::operation::lanes::Output>::VALUE,
            <$output as $crate::operation::lanes::Output>::FLAG,
        )
    };
    (@loop $inputs:ident $outputs:ident $([$context:ident])? $($source:ident: $type:ty),* => $output:ty, $body:block) => {{
        let [$($source,)* ..] = $inputs.sources;
        for lane in 0..$crate::row::LANES {
            $(let $context =
                $crate::operation::lanes::Context { lane: $inputs.context.lane + lane as u32, ..$inputs.context };)?
            $(let $source = <$type as $crate::operation::lanes::Lane>::read($source, lane);)*
            let output: $output = $body;
            $crate::operation::lanes::Output::put(output, $outputs, lane);
        }
    }};
}
pub(crate) use lanewise;

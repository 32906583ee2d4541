//! Turns a function of one lane into a loop over a row of them.

use crate::bits::join;
use crate::float::{Brain, Float, Half};
use crate::instruction::Type;
use crate::mode::Mode;
use crate::row::{Row, Rows};
use crate::vectors::Vectors;

/// Where an operation on half a wave finds its sources, after their modifiers, and leaves what it gives.
#[derive(Clone, Copy)]
pub(crate) struct Wiring {
    /// The first row of each. Any row serves as a source that the operation does not read.
    pub sources: [u16; 4],
    pub result: u16,
    /// The scalar register that has the active lanes, and two that get their flags.
    pub lanes: u8,
    pub flags: [u8; 2],
    pub context: Context,
}

impl Wiring {
    pub(crate) fn rows_needed(&self) -> usize {
        usize::from(self.sources.into_iter().fold(self.result, u16::max)) + 4
    }

    /// Runs `compute`, and writes what the `signature` says that it gives.
    ///
    /// # Safety
    ///
    /// `rows` points to as many as this needs, and nothing else uses them.
    #[inline(always)]
    pub(crate) unsafe fn apply(
        &self,
        (_, result, has_flags): Signature,
        rows: *mut Row,
        sgprs: &mut [u32; 256],
        vectors: Vectors,
        compute: impl FnOnce([&Rows; 4], &mut Outputs),
    ) {
        let lanes = sgprs[usize::from(self.lanes)];
        let mut give_flags = |flags: u32| {
            if has_flags {
                self.flags.iter().for_each(|&register| sgprs[usize::from(register)] = flags);
            }
        };
        if lanes == 0 {
            return give_flags(0);
        }
        let mut outputs = Outputs::default();
        // SAFETY: the caller has four rows from each source on, and nothing writes them meanwhile.
        let source =
            |index: usize| unsafe { &*rows.add(self.sources[index].into()).cast::<Rows>() };
        compute([source(0), source(1), source(2), source(3)], &mut outputs);
        // SAFETY: likewise for the result, and the sources are no longer borrowed.
        let registers = unsafe { &mut *rows.add(self.result.into()).cast::<Rows>() };
        let dwords = result.map_or(0, Type::dwords).into();
        for (register, row) in registers.iter_mut().zip(&outputs.result[..dwords]) {
            register.merge(row, lanes, u32::MAX);
        }
        give_flags(vectors.mask(&outputs.flags) & lanes);
    }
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
    pub lane: u16,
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

/// One lane's bit of a mask that an operation reads, as all ones or zero.
#[derive(Clone, Copy)]
pub(crate) struct Choice(pub u32);

impl Choice {
    /// Without a comparison, which the compiler would not vectorise here.
    #[inline(always)]
    pub(crate) fn between(self, clear: u32, set: u32) -> u32 {
        clear & !self.0 | set & self.0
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
    Choice: Mask, Choice, |choice: Choice| choice.0;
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

/// A vector [`Operation`](super::vector::Operation), from what looks like a closure over whole rows.
///
/// `$compiled` is [`widest`](crate::vectors::widest) or [`baseline`](crate::vectors::baseline).
macro_rules! rowwise {
    ($compiled:ident $signature:expr, |$sources:pat_param, $outputs:ident, $context:pat_param, $vectors:pat_param| $body:expr) => {
        $crate::operation::vector::Operation::new(
            const { $signature },
            $crate::vectors::$compiled(
                #[inline(always)]
                |wiring: &$crate::operation::lanes::Wiring, rows, sgprs, vectors| {
                    let ($context, $vectors) = (wiring.context, vectors);
                    let compute = $crate::operation::lanes::of_rows(
                        #[inline(always)]
                        |$sources, $outputs| $body,
                    );
                    // SAFETY: whoever calls a `Run` has the rows.
                    unsafe { wiring.apply(const { $signature }, rows, sgprs, vectors, compute) }
                },
            ),
        )
    };
}
pub(crate) use rowwise;

/// Gives a closure its types.
#[inline(always)]
pub(crate) fn of_rows<F: FnOnce([&Rows; 4], &mut Outputs)>(compute: F) -> F {
    compute
}

/// A vector [`Operation`](super::vector::Operation), from what looks like a closure over one lane.
///
/// The closure's types are the operands' types. `[name]` before it binds the [`Context`]. `hot` also compiles
/// the loop for the host's wide vectors.
macro_rules! lanewise {
    (hot $($closure:tt)*) => { lanewise!(@compiled widest $($closure)*) };
    (@compiled $compiled:ident $([$context:ident])? |$($source:ident: $type:ty),*| -> $output:ty $body:block) => {
        $crate::operation::lanes::rowwise!(
            $compiled lanewise!(@signature $($type),* => $output),
            |[$($source,)* ..], outputs, _of_row, _| for lane in 0..$crate::row::LANES {
                $(let $context =
                    $crate::operation::lanes::Context { lane: _of_row.lane + lane as u16, .._of_row };)?
                $(let $source = <$type as $crate::operation::lanes::Lane>::read($source, lane);)*
                let output: $output = $body;
                $crate::operation::lanes::Output::put(output, outputs, lane);
            }
        )
    };
    (@signature $($type:ty),* => $output:ty) => {
        (
            [$(<$type as $crate::operation::lanes::Lane>::TYPE),*].as_slice(),
            <$output as $crate::operation::lanes::Output>::VALUE,
            <$output as $crate::operation::lanes::Output>::FLAG,
        )
    };
    ($($closure:tt)*) => { lanewise!(@compiled baseline $($closure)*) };
}
pub(crate) use lanewise;

//! What memory instructions do with the data, wherever it is.

use crate::bus::{CacheOperation, Clock};
use crate::float::{Brain, Float, Half};
use crate::matrix::Transposition;

/// The part of a register that a transfer of at most 16 bits uses.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Part {
    Whole,
    Low,
    High,
    /// gfx8 gives each 16-bit component of a format the low half of a register of its own.
    Spread,
}

#[derive(Clone, Copy)]
pub(crate) enum Action {
    Load {
        bytes: u8,
        signed: bool,
        part: Part,
    },
    Store {
        bytes: u8,
        part: Part,
    },
    Atomic(Atomic),
    /// A load or store through a buffer's data format. Parts other than the whole hold 16-bit components.
    Formatted {
        store: bool,
        components: u8,
        part: Part,
    },
    Exchange(Exchange),
    Transposed(&'static Transposition),
}

/// What the LDS unit does for a whole wave at once.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Exchange {
    Swizzle,
    /// Each lane sends its value to the lane that it addresses.
    Push,
    /// Each lane reads the value of the lane that it addresses.
    Pull,
    /// The same, from inactive lanes too.
    PullAny,
    Append,
    Consume,
}

#[derive(Clone, Copy)]
pub(crate) struct Atomic {
    /// The new contents, from the old and up to two operands, all zero-extended.
    pub combine: fn(u64, u64, u64) -> u64,
    pub bytes: u8,
    pub operands: u8,
}

impl Action {
    /// The registers that each operand and the result take.
    pub(crate) fn dwords(self) -> u8 {
        match self {
            Self::Load { bytes, .. }
            | Self::Store { bytes, .. }
            | Self::Atomic(Atomic { bytes, .. }) => bytes.div_ceil(4),
            Self::Formatted { components, part: Part::Whole | Part::Spread, .. } => components,
            Self::Formatted { components, .. } => components.div_ceil(2),
            Self::Exchange(_) => 1,
            // A wave of 32 lanes may need more, which is checked when it runs.
            Self::Transposed(load) => load.dwords(2),
        }
    }

    /// How many operands it takes from vector registers, the address aside.
    pub(crate) fn operands(self) -> u8 {
        match self {
            Self::Atomic(atomic) => atomic.operands,
            Self::Store { .. } | Self::Formatted { store: true, .. } => 1,
            Self::Exchange(Exchange::Push | Exchange::Pull | Exchange::PullAny) => 1,
            _ => 0,
        }
    }

    /// Whether it has a result. An atomic has one only if the instruction asks.
    pub(crate) fn returns(self, asked: bool) -> bool {
        match self {
            Self::Atomic(_) => asked,
            Self::Store { .. } | Self::Formatted { store: true, .. } => false,
            _ => true,
        }
    }
}

/// The action of the instruction called `name`. Words that describe its addressing are ignored.
pub(crate) fn find(name: &str) -> Option<Action> {
    const ADDRESSING: [&str; 10] = [
        "buffer", "tbuffer", "ds", "scratch", "atomic", "rtn", "2addr", "stride64", "addtid", "lds",
    ];
    let words: Vec<&str> = name.split('_').filter(|word| !ADDRESSING.contains(word)).collect();
    let has = |word| words.contains(&word);
    let part = match (has("d16"), has("hi")) {
        (false, _) => Part::Whole,
        _ if has("spread") => Part::Spread,
        (true, false) => Part::Low,
        (true, true) => Part::High,
    };
    let ty = words.iter().rfind(|word| !["d16", "hi"].contains(word))?;
    let bytes = || Some((ty.get(1..)?.parse::<u16>().ok()? / 8) as u8);
    Some(match *words.first()? {
        _ if has("tr") => Action::Transposed(Transposition::find(name)?),
        "pkadd" => Action::Atomic(atomic("pkadd", ty, 4)?),
        "bpermute" if has("fi") => Action::Exchange(Exchange::PullAny),
        "store" if has("src2") => Action::Atomic(atomic("swap", ty, bytes()?)?),
        verb @ ("load" | "store") if has("format") => {
            Action::Formatted { store: verb == "store", components: ty.len() as u8, part }
        }
        "load" => Action::Load { bytes: bytes()?, signed: ty.starts_with('i'), part },
        "store" => Action::Store { bytes: bytes()?, part },
        "swizzle" => Action::Exchange(Exchange::Swizzle),
        "permute" => Action::Exchange(Exchange::Push),
        "bpermute" => Action::Exchange(Exchange::Pull),
        "append" => Action::Exchange(Exchange::Append),
        "consume" => Action::Exchange(Exchange::Consume),
        verb => Action::Atomic(atomic(verb, ty, bytes()?)?),
    })
}

fn atomic(verb: &str, ty: &str, bytes: u8) -> Option<Atomic> {
    fn single(bits: u64) -> f32 {
        f32::from_bits(bits as u32)
    }
    fn add_pairs<F: Float>(a: u64, b: u64) -> u64 {
        let sum =
            |low: u32| F::nearest(F::with_bits(a >> low).wide() + F::with_bits(b >> low).wide());
        sum(0).bits() | sum(16).bits() << 16
    }
    fn pick(take: bool, new: u64, old: u64) -> u64 {
        if take { new } else { old }
    }
    let combine: fn(u64, u64, u64) -> u64 = match (verb, ty) {
        ("swap" | "storexchg", _) => |_, a, _| a,
        ("add", "f32") => |old, a, _| (single(old) + single(a)).to_bits().into(),
        ("add", "f64") => |old, a, _| (f64::from_bits(old) + f64::from_bits(a)).to_bits(),
        ("pkadd", "f16") => |old, a, _| add_pairs::<Half>(old, a),
        ("pkadd", "bf16") => |old, a, _| add_pairs::<Brain>(old, a),
        ("condsub", _) => |old, a, _| old.checked_sub(a).unwrap_or(old),
        ("add", _) => |old, a, _| old.wrapping_add(a),
        ("sub", _) => |old, a, _| old.wrapping_sub(a),
        ("rsub", _) => |old, a, _| a.wrapping_sub(old),
        ("csub", _) => |old, a, _| old.saturating_sub(a),
        ("inc", _) => |old, limit, _| if old >= limit { 0 } else { old + 1 },
        ("dec", _) => |old, limit, _| if old == 0 || old > limit { limit } else { old - 1 },
        ("and", _) => |old, a, _| old & a,
        ("or", _) => |old, a, _| old | a,
        ("xor", _) => |old, a, _| old ^ a,
        ("mskor", _) => |old, mask, b| old & !mask | b,
        ("wrap", _) => |old, a, b| if old >= a { old - a } else { old + b },
        ("min", "i32") => |old, a, _| pick((a as i32) < old as i32, a, old),
        ("max", "i32") => |old, a, _| pick(a as i32 > old as i32, a, old),
        ("min", "i64") => |old, a, _| pick((a as i64) < old as i64, a, old),
        ("max", "i64") => |old, a, _| pick(a as i64 > old as i64, a, old),
        ("min", "f32") => |old, a, _| single(old).min(single(a)).to_bits().into(),
        ("max", "f32") => |old, a, _| single(old).max(single(a)).to_bits().into(),
        ("min", "f64") => |old, a, _| f64::from_bits(old).min(f64::from_bits(a)).to_bits(),
        ("max", "f64") => |old, a, _| f64::from_bits(old).max(f64::from_bits(a)).to_bits(),
        ("min", _) => |old, a, _| old.min(a),
        ("max", _) => |old, a, _| old.max(a),
        ("cmpswap" | "cmpstore", "f32") => {
            |old, new, expected| pick(single(old) == single(expected), new, old)
        }
        ("cmpswap" | "cmpstore", "f64") => {
            |old, new, expected| pick(f64::from_bits(old) == f64::from_bits(expected), new, old)
        }
        ("cmpswap" | "cmpstore", _) => |old, new, expected| pick(old == expected, new, old),
        // Before gfx11, LDS takes the operands in the other order.
        ("cmpst", "f32") => |old, expected, new| pick(single(old) == single(expected), new, old),
        ("cmpst", "f64") => {
            |old, expected, new| pick(f64::from_bits(old) == f64::from_bits(expected), new, old)
        }
        ("cmpst", _) => |old, expected, new| pick(old == expected, new, old),
        // Each half is written if its top bit says so.
        ("condxchg32", _) => |old, a, _| {
            let written = (a >> 31 & 0x1_0000_0001) * 0xffff_ffff;
            old & !written | a & written & 0x7fff_ffff_7fff_ffff
        },
        _ => return None,
    };
    let operands = if verb.starts_with("cmp") || matches!(verb, "mskor" | "wrap") { 2 } else { 1 };
    Some(Atomic { combine, bytes, operands })
}

/// An operation of the global wave sync unit.
#[derive(Clone, Copy)]
pub(crate) enum WaveSync {
    Init,
    Barrier,
    Acquire,
    Release,
    ReleaseMany,
    ReleaseAll,
}

impl WaveSync {
    pub(crate) fn find(name: &str) -> Option<Self> {
        Some(match name.strip_prefix("ds_gws_")? {
            "init" => Self::Init,
            "barrier" => Self::Barrier,
            "sema_p" => Self::Acquire,
            "sema_v" => Self::Release,
            "sema_br" => Self::ReleaseMany,
            "sema_release_all" => Self::ReleaseAll,
            _ => return None,
        })
    }

    pub(crate) fn takes_value(self) -> bool {
        matches!(self, Self::Init | Self::Barrier | Self::ReleaseMany)
    }
}

#[derive(Clone, Copy)]
pub(crate) enum ScalarAction {
    /// A load, store or atomic.
    Transfer(Action),
    Clock(Clock),
    /// Takes an address, and changes nothing that a wave can see.
    Probe,
    /// The same, with the operands in another order.
    Prefetch,
    /// The wave's number in its work-group.
    WaveNumber,
    /// Takes an address, and drops its cache lines.
    Discard,
}

/// What the base registers of a scalar memory instruction hold.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ScalarBase {
    Address,
    Buffer,
    /// An address, to which the offset register adds 64 bytes for each unit.
    Scratch,
}

/// The scalar memory instruction called `name`.
pub(crate) fn find_scalar(name: &str) -> Option<(ScalarAction, ScalarBase)> {
    let name = name.strip_prefix("s_")?;
    let action = match name {
        "memtime" => ScalarAction::Clock(Clock::Shader),
        "memrealtime" => ScalarAction::Clock(Clock::RealTime),
        "atc_probe" | "atc_probe_buffer" => ScalarAction::Probe,
        "get_waveid_in_workgroup" => ScalarAction::WaveNumber,
        _ if name.contains("prefetch") => ScalarAction::Prefetch,
        "dcache_discard" | "dcache_discard_x2" => ScalarAction::Discard,
        _ => ScalarAction::Transfer(find(name)?),
    };
    let base = match name {
        _ if name.contains("buffer") => ScalarBase::Buffer,
        _ if name.starts_with("scratch") => ScalarBase::Scratch,
        _ => ScalarBase::Address,
    };
    Some((action, base))
}

/// The instruction called `name`, if it acts on a whole cache.
pub(crate) fn find_cache(name: &str) -> Option<CacheOperation> {
    Some(match name {
        "buffer_wbinvl1" | "buffer_wbinvl1_vol" | "buffer_gl0_inv" | "buffer_gl1_inv"
        | "buffer_invl2" | "buffer_inv" | "global_inv" | "global_wbinv" => {
            CacheOperation::InvalidateVector
        }
        "buffer_wbl2" | "global_wb" => CacheOperation::WriteBackVector,
        "s_dcache_inv" | "s_dcache_inv_vol" | "s_gl1_inv" => CacheOperation::InvalidateScalar,
        "s_dcache_wb" | "s_dcache_wb_vol" => CacheOperation::WriteBackScalar,
        _ => return None,
    })
}

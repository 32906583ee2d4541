//! The conversions that scale or round stochastically, to and from the narrow formats that matrices use.

use crate::element::Element;

/// What a mnemonic says about one. Its sources are the values, then the random bits, then the scale.
#[derive(Clone, Copy)]
pub(crate) struct Operation {
    pub from: Element,
    pub to: Element,
    /// The elements that a lane converts.
    pub count: usize,
    /// One, or two that give an element in turn.
    pub value_sources: usize,
    pub is_stochastic: bool,
    /// The narrower side's elements are multiples of two to the power of the scale's exponent.
    pub is_scaled: bool,
}

pub(crate) fn find(name: &str) -> Option<Operation> {
    let words: Vec<&str> = name.strip_prefix("v_cvt_")?.split('_').collect();
    let [ref kinds @ .., to, from] = words[..] else { return None };
    let (is_scaled, is_stochastic) = (kinds.contains(&"scalef32"), kinds.contains(&"sr"));
    let (from, to) = (Element::find(from)?, Element::find(to)?);
    let (count, value_sources) = match *kinds.last()? {
        "pk" if from == Element::F32 && !is_stochastic => (2, 2),
        "pk" => (2, 1),
        "pk32" => (32, 1),
        "2xpk16" => (32, 2),
        _ => (1, 1),
    };
    (is_scaled || is_stochastic).then_some(Operation {
        from,
        to,
        count,
        value_sources,
        is_stochastic,
        is_scaled,
    })
}

impl Operation {
    /// The registers of each source of values.
    pub(crate) fn source_dwords(&self) -> u8 {
        self.from.dwords(self.count / self.value_sources)
    }

    pub(crate) fn result_dwords(&self) -> u8 {
        self.to.dwords(self.count)
    }
}

/// The random bits that follow `bits`, for the next element and for `v_prng_b32`.
pub(crate) fn next_random(bits: u32) -> u32 {
    bits << 1 ^ if bits >> 31 != 0 { 197 } else { 0 }
}

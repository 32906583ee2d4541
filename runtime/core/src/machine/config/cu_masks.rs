//! Parses `HSA_CU_MASK`, such as `0,2-3:0-15,32-47;1:0xff00`.

use std::collections::{BTreeMap, BTreeSet};

use super::values::Parsed;

/// Higher than any GPU's or compute unit's number. Ranges are cut here.
const LIMIT: usize = 4096;

pub fn parse(text: &str) -> Parsed<BTreeMap<usize, Vec<u32>>> {
    let text: String = text.split_whitespace().collect::<String>().to_ascii_lowercase();
    let mut masks = BTreeMap::new();
    for set in text.split(';').filter(|set| !set.is_empty()) {
        let (gpus, mask) = set
            .split_once(':')
            .and_then(|(gpus, units)| Some((numbers(gpus)?, mask(units)?)))
            .ok_or("GPUS:UNITS, as 0,2:0-15;1:0xff00")?;
        if gpus.into_iter().any(|gpu| masks.insert(gpu, mask.clone()).is_some()) {
            return Err("each GPU once");
        }
    }
    Ok(masks)
}

fn mask(text: &str) -> Option<Vec<u32>> {
    let mut units = BTreeSet::new();
    match text.strip_prefix("0x") {
        None => units = numbers(text)?,
        Some(digits) => {
            for (place, digit) in digits.chars().rev().enumerate().take(LIMIT / 4) {
                let digit = digit.to_digit(16)?;
                units.extend((0..4).filter(|bit| digit >> bit & 1 != 0).map(|bit| place * 4 + bit));
            }
        }
    }
    let mut words = vec![0; units.last()? / 32 + 1];
    for unit in units {
        words[unit / 32] |= 1 << (unit % 32);
    }
    Some(words)
}

/// A list such as `0,2-3`, with at least one number.
fn numbers(text: &str) -> Option<BTreeSet<usize>> {
    let mut numbers = BTreeSet::new();
    for item in text.split(',').filter(|item| !item.is_empty()) {
        let (first, last) = item.split_once('-').unwrap_or((item, item));
        let (first, last): (usize, usize) = (first.parse().ok()?, last.parse().ok()?);
        if first > last {
            return None;
        }
        numbers.extend(first..=last.min(LIMIT));
    }
    (!numbers.is_empty()).then_some(numbers)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_and_hexadecimal_give_the_same_words() {
        let masks = parse(" 0,2-3, : 0-15,32-35 ; 1:0XF0000FFFF;").unwrap();
        assert_eq!(masks.keys().copied().collect::<Vec<_>>(), [0, 1, 2, 3]);
        assert!(masks.values().all(|mask| mask == &[0xffff, 0xf]));
    }

    #[test]
    fn empty_backward_and_repeated_sets_are_refused() {
        for text in ["0", "0:0x0", "0:0x", "0:5-2", ":1", "0:1;0:2", "0:0xg"] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}

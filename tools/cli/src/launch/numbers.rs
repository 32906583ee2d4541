//! Reads numbers as people type them. One that could mean two things is refused.

use std::str::FromStr;
use std::time::Duration;

/// Without the spaces around it, the underscores in it, capitals, or a typeset minus sign.
fn plain(text: &str) -> String {
    text.trim().replace('\u{2212}', "-").replace('_', "").to_ascii_lowercase()
}

/// In decimal, with `0x`, or with an exponent as in `1e6`.
pub fn integer<T: TryFrom<i128>>(text: &str) -> Result<T, String> {
    let written = plain(text);
    let number = match written.split_once("0x") {
        Some((sign @ ("" | "-" | "+"), digits)) if !digits.starts_with(['-', '+']) => {
            i128::from_str_radix(&format!("{sign}{digits}"), 16).ok()
        }
        _ => written.parse().ok().or_else(|| with_exponent(&written)),
    };
    narrow(number.ok_or_else(|| {
        format!("{text:?} is not a whole number; write one as 1024, 1_024, 0x400 or 1e6")
    })?)
}

fn with_exponent(text: &str) -> Option<i128> {
    let (mantissa, exponent) = text.split_once('e')?;
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let fraction = fraction.trim_end_matches('0');
    let zeros = exponent.parse::<u32>().ok()?.checked_sub(fraction.len().try_into().ok()?)?;
    format!("{whole}{fraction}").parse::<i128>().ok()?.checked_mul(10_i128.checked_pow(zeros)?)
}

fn narrow<T: TryFrom<i128>>(number: i128) -> Result<T, String> {
    T::try_from(number)
        .map_err(|_| format!("{number} does not fit in {}", std::any::type_name::<T>()))
}

/// It may end in C's `f`.
pub fn float<T: FromStr + Into<f64> + Copy>(text: &str) -> Result<T, String> {
    let written = plain(text);
    let number: T = (written.parse().ok().or_else(|| written.strip_suffix('f')?.parse().ok()))
        .ok_or_else(|| format!("{text:?} is not a number; write one as 1234.5 or 1e-3"))?;
    // Parsing rounds a number that is too large to infinity, and one that is too small to 0.
    let mantissa = written.split('e').next().unwrap_or_default();
    if (number.into().is_infinite() || number.into() == 0.0)
        && mantissa.contains(|c| matches!(c, '1'..='9'))
    {
        return Err(format!("{text} does not fit in {}", std::any::type_name::<T>()));
    }
    Ok(number)
}

/// A float of the type `name`, to which `round` converts.
pub fn rounded<T: Into<f64> + Copy>(
    text: &str,
    name: &str,
    round: fn(f64) -> T,
) -> Result<T, String> {
    let exact: f64 = float(text)?;
    let class = |number: f64| (number.is_infinite(), number == 0.0);
    match class(round(exact).into()) == class(exact) {
        true => Ok(round(exact)),
        false => Err(format!("{text} does not fit in {name}")),
    }
}

/// A time above zero, in seconds or with a unit.
pub fn duration(text: &str) -> Result<Duration, String> {
    let written = plain(text);
    let scaled = |(unit, seconds): (&str, f64)| Some((written.strip_suffix(unit)?, seconds));
    let units = [("ms", 1e-3), ("s", 1.0), ("m", 60.0), ("h", 3600.0)];
    let (number, seconds) = units.into_iter().find_map(scaled).unwrap_or((&written, 1.0));
    (float::<f64>(number).ok().and_then(|it| Duration::try_from_secs_f64(it * seconds).ok()))
        .filter(|time| !time.is_zero())
        .ok_or_else(|| format!("{text:?} is not a time above 0; write one as 2.5, 500ms or 10m"))
}

/// A number of bytes, which may have a binary unit.
pub fn bytes<T: TryFrom<i128>>(text: &str) -> Result<T, String> {
    let written = plain(text);
    for (prefix, shift) in [("k", 10), ("m", 20), ("g", 30)] {
        let Some((count, rest)) = written.split_once(prefix) else { continue };
        let unit = prefix.to_uppercase();
        match (integer::<u64>(count), rest) {
            (Ok(count), "" | "i" | "ib") => return narrow(i128::from(count) << shift),
            (Ok(count), "b") => {
                return Err(format!(
                    "{text:?} may count in 1000s or in 1024s; write {count}{unit}iB, or the bytes"
                ));
            }
            _ => {}
        }
    }
    integer(text).map_err(|reason| format!("a size counts bytes, KiB, MiB or GiB: {reason}"))
}

/// Sizes along several axes, as `16x16` or `16,16`.
#[derive(Clone, Debug, PartialEq)]
pub struct Sizes<T> {
    pub sizes: Vec<T>,
    /// Why it is ambiguous, if it also reads as one number with commas, as `65,536` does.
    pub ambiguity: Option<String>,
}

pub fn sizes<T: TryFrom<i128>>(text: &str) -> Result<Sizes<T>, String> {
    // The x of a size that starts with 0x is no separator.
    let mut parts = vec![String::new()];
    for character in text.trim().chars() {
        let last = parts.len() - 1;
        match character {
            'x' | 'X' if parts[last].trim() == "0" => parts[last].push(character),
            ',' | 'x' | 'X' | '\u{d7}' => parts.push(String::new()),
            _ => parts[last].push(character),
        }
    }
    let sizes = parts.iter().map(|part| integer(part)).collect::<Result<_, _>>()?;

    let has_digits = |part: &str, least| {
        (least..=3).contains(&part.len()) && part.bytes().all(|it| it.is_ascii_digit())
    };
    let groups: Vec<&str> = text.trim().split(',').collect();
    let (first, rest) = (groups[0], &groups[1..]);
    if rest.is_empty() || !has_digits(first, 1) || !rest.iter().all(|part| has_digits(part, 3)) {
        return Ok(Sizes { sizes, ambiguity: None });
    }
    let apart: Vec<&str> = groups
        .iter()
        .map(|part| &part[part.find(|it| it != '0').unwrap_or(part.len() - 1)..])
        .collect();
    let ambiguity = format!(
        "{text:?} is ambiguous, since a comma separates dimensions; write {} for one size, or {} for {}",
        groups.concat(),
        apart.join("x"),
        groups.len(),
    );
    // Nobody writes a dimension with a leading zero.
    match rest.iter().any(|part| part.starts_with('0')) {
        true => Err(ambiguity),
        false => Ok(Sizes { sizes, ambiguity: Some(ambiguity) }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_spelling_gives_its_value() {
        for text in ["1500", " +1_500 ", "0X5dc", "1.5e3", "1.500E+3", "15e2"] {
            assert_eq!(integer(text), Ok(1500_u32), "{text}");
        }
        for text in ["1,500", "1.500", "1 500", "1.5e0", "1e99", "0x-5", "2k", ""] {
            assert!(integer::<i64>(text).is_err(), "{text}");
        }
        assert_eq!(["\u{2212}2.5f", "-25E-1", "-0"].map(float), [Ok(-2.5_f32), Ok(-2.5), Ok(0.0)]);
        assert!(float::<f32>("1e-60").is_err() && float::<f32>("0e-60").is_ok());
        assert_eq!(
            ["4K", "4 KiB", "0x1b", "2mib"].map(bytes),
            [4096_u32, 4096, 27, 2 << 20].map(Ok)
        );
        assert_eq!(
            ["1.5", "1500MS", "0.025 m"].map(duration),
            [1500; 3].map(Duration::from_millis).map(Ok)
        );
        assert!(["0", "-1", "inf", "1,5"].into_iter().all(|text| duration(text).is_err()));
        assert!(bytes::<u32>("4kB").unwrap_err().contains("write 4KiB"));
        assert!(bytes::<u32>("4G").unwrap_err().contains("does not fit"));
    }

    #[test]
    fn commas_that_may_group_digits_are_noticed() {
        for text in ["16x256", "16, 256", "0x10x0x100", "0x10,256", "16 \u{d7} 256"] {
            assert_eq!(sizes(text), Ok(Sizes { sizes: vec![16_u32, 256], ambiguity: None }));
        }
        assert!(
            sizes::<u32>("65,536")
                .unwrap()
                .ambiguity
                .unwrap()
                .contains("65536 for one size, or 65x536")
        );
        assert!(sizes::<u32>("1,024").unwrap_err().contains("1024 for one size, or 1x24"));
        assert!(sizes::<u32>("1,048,576").is_err());
        assert_eq!(sizes::<u32>("1920,1080").unwrap().ambiguity, None);
    }
}

//! Formats a kernel's `printf`.
//!
//! The message is the format, then its arguments. A number takes a word, and a string is padded to
//! whole words. libc formats each conversion, once it has been checked and its types fixed.

use std::ffi::{CStr, CString, c_int};

use zerocopy::IntoBytes;

/// The most bytes that one call may print.
const MAX_OUTPUT: usize = 1 << 20;

/// The text, unless the format is malformed, lacks an argument or prints too much.
pub fn format(message: &[u64]) -> Option<Vec<u8>> {
    let mut arguments = Arguments(message);
    let mut rest = arguments.string()?.to_bytes();
    let mut output = Vec::new();
    loop {
        output.extend(take_while(&mut rest, |byte| byte != b'%'));
        if output.len() > MAX_OUTPUT {
            return None;
        }
        if rest.split_off_first().is_none() {
            return Some(output);
        }
        output.extend(convert(&mut rest, &mut arguments)?);
    }
}

/// Says why [`format`] gave nothing.
pub fn complaint(message: &[u64]) -> String {
    let format = Arguments(message).string().unwrap_or_default().to_string_lossy();
    let start: String = format.chars().take(80).collect();
    format!("the format {start:?} is malformed, lacks an argument or gives more than 1 MiB")
}

struct Arguments<'a>(&'a [u64]);

impl<'a> Arguments<'a> {
    fn word(&mut self) -> Option<u64> {
        self.0.split_off_first().copied()
    }

    fn string(&mut self) -> Option<&'a CStr> {
        let string = CStr::from_bytes_until_nul(self.0.as_bytes()).ok()?;
        self.0 = &self.0[string.count_bytes() / 8 + 1..];
        Some(string)
    }

    /// A width or a precision, which is digits or `*`.
    fn amount(&mut self, format: &mut &[u8]) -> Option<c_int> {
        let amount = match format.strip_prefix(b"*") {
            Some(rest) => {
                *format = rest;
                self.word()? as c_int
            }
            None => match take_while(format, |byte| byte.is_ascii_digit()) {
                [] => 0,
                digits => str::from_utf8(digits).ok()?.parse().ok()?,
            },
        };
        (amount.unsigned_abs() as usize <= MAX_OUTPUT).then_some(amount)
    }
}

pub fn take_while<'a>(text: &mut &'a [u8], wanted: impl Fn(u8) -> bool) -> &'a [u8] {
    let taken;
    (taken, *text) = text.split_at(text.iter().take_while(|&&byte| wanted(byte)).count());
    taken
}

/// Consumes one conversion, from after its `%`.
fn convert(format: &mut &[u8], arguments: &mut Arguments<'_>) -> Option<Vec<u8>> {
    let flags = take_while(format, |byte| b"-+ #0".contains(&byte));
    let width = arguments.amount(format)?;
    let precision = match take_while(format, |byte| byte == b'.') {
        b"" => -1,
        b"." => arguments.amount(format)?,
        _ => return None,
    };
    // The kernel's types decide, whatever the host's are. Its `long double` is a `double`.
    let unused_bits = match take_while(format, |byte| b"hljztL".contains(&byte)) {
        b"hh" => 56,
        b"h" => 48,
        b"" => 32,
        _ => 0,
    };
    let conversion = *format.split_off_first()?;

    macro_rules! print {
        ($length:literal, $value:expr) => {{
            let value = $value;
            let spec = CString::new([b"%", flags, b"*.*", $length, &[conversion]].concat()).ok()?;
            // SAFETY: the format has one conversion, which takes two `int`s and a value of this
            // type. The buffer has `size` bytes.
            measured(|buffer, size| unsafe {
                libc::snprintf(buffer.cast(), size, spec.as_ptr(), width, precision, value)
            })
        }};
    }
    match conversion {
        b'%' => Some(b"%".to_vec()),
        b'd' | b'i' => print!(b"ll", (arguments.word()? << unused_bits) as i64 >> unused_bits),
        b'o' | b'u' | b'x' | b'X' => print!(b"ll", arguments.word()? << unused_bits >> unused_bits),
        b'a' | b'A' | b'e' | b'E' | b'f' | b'F' | b'g' | b'G' => {
            print!(b"", f64::from_bits(arguments.word()?))
        }
        b'c' => print!(b"", arguments.word()? as c_int),
        b's' => print!(b"", arguments.string()?.as_ptr()),
        b'p' => print!(b"", arguments.word()? as *const u8),
        // It would write through a pointer of the kernel's.
        b'n' => arguments.word().map(|_| Vec::new()),
        _ => None,
    }
}

/// Calls `snprintf` for the length, and again for the text.
fn measured(snprintf: impl Fn(*mut u8, usize) -> c_int) -> Option<Vec<u8>> {
    let length = usize::try_from(snprintf(std::ptr::null_mut(), 0)).ok()?;
    let mut text = vec![0; length + 1];
    snprintf(text.as_mut_ptr(), text.len());
    text.pop();
    Some(text)
}

#[cfg(test)]
mod tests {
    use super::super::records::string;
    use super::*;

    fn printed(text: &str, arguments: &[u64]) -> Option<String> {
        format(&[&string(text.as_bytes()), arguments].concat())
            .map(|text| String::from_utf8(text).unwrap())
    }

    #[test]
    fn conversions_take_the_kernels_types() {
        let (minus_seven, half) = (u64::from(-7_i32 as u32), 0.5_f64.to_bits());
        let long_string = [string(b"sixteen letters!"), vec![5]].concat();
        for (text, arguments, expected) in [
            ("100%% plain", &[][..], "100% plain"),
            ("%d %ld %hhu %#06x", &[minus_seven, minus_seven, 258, 255], "-7 4294967289 2 0x00ff"),
            ("%+.2f|%-6g|%Le", &[half; 3], "+0.50|0.5   |5.000000e-01"),
            ("%*d|%.*f", &[minus_seven, 1, 0, half], "1      |0"),
            ("%.3s %d", &long_string, "six 5"),
            ("%c%n%p", &[65, 8, 0x1000], "A0x1000"),
        ] {
            assert_eq!(printed(text, arguments).as_deref(), Some(expected), "{text}");
        }
    }

    #[test]
    fn a_bad_format_prints_nothing() {
        for text in ["%", "%5", "%q", "%1$s", "%..2d", "%d %d", "%s", "%99999999999d", "%2000000d"]
        {
            assert_eq!(printed(text, &[u64::MAX]), None, "{text}");
        }
        assert_eq!(printed(&"%1000000d".repeat(2), &[1, 2]), None);
        assert_eq!(format(&[u64::MAX]), None);
    }
}

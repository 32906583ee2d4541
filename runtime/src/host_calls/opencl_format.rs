//! A format of OpenCL's `printf`, and how the compiler lays out its arguments.

use super::printf::take_while;
use super::records::{number, string};

/// What a `printf` buffer holds where no kernel has written.
pub const UNWRITTEN: u8 = 0xa5;

/// How OpenCL's compiler spells characters. It leaves a backslash as it is.
const ESCAPES: [(&str, &str); 7] = [
    ("\\a", "\x07"),
    ("\\b", "\x08"),
    ("\\f", "\x0c"),
    ("\\n", "\n"),
    ("\\r", "\r"),
    ("\\v", "\x0b"),
    ("\\72", ":"),
];

#[derive(PartialEq)]
pub struct OpenClFormat {
    /// The same format in C, where a vector is its elements with commas between.
    text: Vec<u8>,
    arguments: Vec<Argument>,
    /// The size of a record, without its id.
    pub bytes: usize,
}

#[derive(PartialEq)]
struct Argument {
    bytes: usize,
    conversion: u8,
    elements: usize,
}

impl OpenClFormat {
    /// What is malformed stays so, and is reported if it is ever printed.
    pub fn new(text: &str, sizes: &[u16]) -> Self {
        let text = ESCAPES.iter().fold(text.to_owned(), |text, (from, to)| text.replace(from, to));
        let (mut rest, mut text, mut uses) = (text.as_bytes(), Vec::new(), Vec::new());
        loop {
            text.extend(take_while(&mut rest, |byte| byte != b'%'));
            if rest.split_off_first().is_none() {
                break;
            }
            let layout = take_while(&mut rest, |byte| b"-+ #.*0123456789".contains(&byte));
            let vectors = [("v2", 2), ("v3", 3), ("v4", 4), ("v8", 8), ("v16", 16)];
            let vector = vectors.into_iter().find(|(name, _)| rest.starts_with(name.as_bytes()));
            let (name, elements) = vector.unwrap_or(("", 1));
            rest = &rest[name.len()..];
            rest = rest.strip_prefix(b"hl").unwrap_or(rest);
            let length = take_while(&mut rest, |byte| b"hljzt".contains(&byte));
            let conversion = rest.split_off(..1).unwrap_or_default();
            text.extend(vec![[b"%", layout, length, conversion].concat(); elements].join(&b','));
            uses.extend(layout.iter().filter(|&&byte| byte == b'*').map(|_| (b'd', 1)));
            uses.extend(conversion.iter().filter(|&&it| it != b'%').map(|&it| (it, elements)));
        }
        uses.resize(sizes.len(), (b'd', 1));
        let sizes = sizes.iter().map(|&bytes| usize::from(bytes));
        let arguments = (sizes.clone().zip(uses)).map(|(bytes, (conversion, elements))| Argument {
            bytes,
            conversion,
            elements,
        });
        Self { text, arguments: arguments.collect(), bytes: sizes.sum() }
    }

    /// The format and its arguments, as a call to the host would send them.
    pub fn message(&self, record: &[u8]) -> Option<Vec<u64>> {
        let mut message = string(&self.text);
        for (argument, value) in self.arguments.iter().zip(self.split(record)?) {
            // Three elements take the room of four.
            let bytes = (value.len() / argument.elements.next_power_of_two()).max(1);
            for element in value.chunks(bytes).take(argument.elements) {
                match argument.conversion.to_ascii_lowercase() {
                    b's' => message.extend(string(element)),
                    b'a' | b'e' | b'f' | b'g' => message.push(float(element).to_bits()),
                    _ => message.push(number(element)),
                }
            }
        }
        Some(message)
    }

    /// LLVM 19 and 21 count a string's NUL, but do not store one that would begin a word. The later
    /// arguments then move up, and the record ends in unwritten bytes. So this follows each way to
    /// read the strings, and takes the one that ends where those bytes begin.
    fn split<'a>(&self, record: &'a [u8]) -> Option<Vec<&'a [u8]>> {
        let mut readings = vec![(Vec::new(), record)];
        for argument in &self.arguments {
            let extend = |(values, rest): &(Vec<&'a [u8]>, &'a [u8])| -> Vec<_> {
                let take = |bytes| ([values, &[&rest[..bytes]][..]].concat(), &rest[bytes..]);
                argument.possible_sizes(rest).into_iter().flatten().map(take).collect()
            };
            readings = readings.iter().flat_map(extend).collect();
            readings.dedup_by_key(|(_, rest)| rest.len());
        }
        let is_whole = |(_, rest): &(_, &[u8])| rest.iter().all(|&byte| byte == UNWRITTEN);
        readings.into_iter().find(is_whole).map(|(values, _)| values)
    }
}

impl Argument {
    /// The shorter comes first. `rest` has room for the longer.
    fn possible_sizes(&self, rest: &[u8]) -> [Option<usize>; 2] {
        if self.conversion != b's' || self.bytes <= 4 {
            return [None, Some(self.bytes)];
        }
        let (start, last_word) = rest[..self.bytes].split_at(self.bytes - 4);
        let is_text = !start.contains(&0);
        let is_ended = last_word.ends_with(&[0]) && last_word.is_sorted_by_key(|&byte| byte == 0);
        [is_text.then_some(start.len()), (is_text && is_ended).then_some(self.bytes)]
    }
}

fn float(bytes: &[u8]) -> f64 {
    match bytes.len() {
        2 => half::f16::from_bits(number(bytes) as u16).into(),
        4 => f32::from_bits(number(bytes) as u32).into(),
        _ => f64::from_bits(number(bytes)),
    }
}
